//! Tables that are folders and globs of files.

mod inference;
mod inferred;
mod mapping;
mod partitions;
mod prune;
mod serialize;

pub use inference::{SchemaNeeds, Snapshot, Wildcard};
pub use inferred::{InferredSchema, Reading};
pub use prune::FolderPruner;
pub use serialize::FileAccess;
