//! What a table is.

mod definition;
mod files;
mod schema;
mod statistics;

pub use definition::{SMALL_FILE_BYTES, Table};
pub use files::{FileAccess, FolderPruner, InferredSchema, SchemaNeeds, Snapshot, Wildcard};
pub use statistics::{ColumnStats, as_numbers};
