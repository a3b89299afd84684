//! What a table is.

mod definition;
mod files;
mod schema;
mod statistics;

pub use definition::{SMALL_FILE_BYTES, Table};
pub use files::{FileAccess, Findings, FolderPruner, Needs, Survey, Wildcard};
pub use statistics::{Profile, as_numbers};
