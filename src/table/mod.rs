//! What a table is.

mod definition;
mod files;
mod lake;
mod schema;
mod snapshot;
mod statistics;

pub use definition::Table;
pub use files::{FileAccess, SchemaNeeds, Wildcard};
pub use lake::Lake;
pub use snapshot::{AssignedSplits, FileTasks, Sample, Snapshot, SortOrder, TaskFilter};
pub use statistics::{ColumnStats, as_numbers};
