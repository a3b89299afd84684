//! Tables that are folders and globs of files.

mod inference;
mod inferred;
mod mapping;
mod partitions;
mod prune;
mod serialize;

pub use inference::{Needs, Survey, Wildcard};
pub use inferred::{Findings, Reading};
pub use prune::FolderPruner;
pub use serialize::FileAccess;
