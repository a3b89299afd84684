//! Tables: a table gives a snapshot, and a snapshot gives a stream of file tasks.
//!
//! `definition` is a table as the catalog holds it, and `snapshot` is the table as one statement sees it. `detect` finds
//! its format. `files` makes the snapshots of folders and globs. `delta` and `iceberg` read the metadata of those
//! formats, and `versioned` makes snapshots of what they find. `write` says which files new rows go into.
//!
//! `schema` unites the files' columns into the table's, `partition_filter` rules out partitions, and `statistics`
//! estimates each column's values from sampled footers. `lake` holds the stores, caches and read-ahead budget that all
//! tables share.

mod definition;
mod delta;
mod detect;
mod files;
mod iceberg;
mod lake;
mod partition_filter;
mod schema;
mod snapshot;
mod statistics;
mod versioned;
pub mod write;

pub use definition::Table;
pub use delta::write::{ChangedRows, Committed, Draft, ROW_ID};
pub use files::{FileAccess, SchemaNeeds, Wildcard};
pub use iceberg::rest::{Namespace, RestCatalog, RestTable};
pub use lake::Lake;
pub use snapshot::{AssignedSplits, FileTasks, Sample, Snapshot, SortOrder, TaskFilter};
pub use statistics::{ColumnStats, as_numbers};
pub use versioned::{AsOf, Commit};
