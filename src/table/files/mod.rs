//! Tables that are folders and globs of files.

mod inference;
mod inferred;
mod mapping;
mod partitions;
mod prune;
mod serialize;
mod source;

pub use inference::{SchemaNeeds, Wildcard, take_snapshot};
pub use inferred::{InferredSchema, Reading};
pub use serialize::FileAccess;
