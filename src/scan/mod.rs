//! From files to record batches.
//!
//! `survey` opens a `table` for one query and settles its `layout`. `feed` turns its files into pruned row groups,
//! and each partition of `exec` takes its next one from the `queue` and has `decode` read it.

mod columns;
mod decode;
mod estimate;
mod exec;
mod feed;
mod folders;
mod layout;
mod partitions;
mod provider;
mod prune;
mod queue;
mod schema;
mod statistics;
mod summary;
mod survey;
mod table;

pub use provider::OpenTable;
pub use summary::Part;
pub use survey::{Needs, Wildcard};
pub use table::Table;
