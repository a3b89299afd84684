//! Tables: a table gives a snapshot, and a snapshot gives a stream of file tasks.
//!
//! `definition` is a table as the catalog holds it, and `snapshot` is the table as one statement sees it. `files` makes
//! the snapshots of folders and globs. `schema` unites the files' columns into the table's, and `statistics` estimates
//! each column's values from sampled footers. `lake` holds the stores, caches and read-ahead budget that all tables
//! share.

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
