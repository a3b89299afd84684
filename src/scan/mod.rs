//! From files to record batches.
//!
//! `survey` opens a table for one query. `queue` turns its files into pruned row groups, and each partition of
//! `exec` takes its next row group from there and has `decode` read it.

mod columns;
mod decode;
mod exec;
mod prune;
mod queue;
mod schema;
mod statistics;
mod survey;

pub use survey::{OpenTable, Table};
