//! File formats: turns one file into batches.
//!
//! A `task` names the file to read, and `parquet` or `text` reads it. `matching` pairs the file's fields with the table's, and
//! `conform` converts its values to the table's types. A scan's conditions apply twice: `prune` skips row groups by
//! their statistics, with `float_ranges` for floats, and `row_filter` drops rows while they are decoded. `write`
//! goes the other way, from batches to a file.

mod conform;
mod float_ranges;
mod matching;
pub mod parquet;
mod prune;
mod row_filter;
mod task;
pub mod text;
pub mod write;

pub use matching::{id_of, ids_of, live, live_positions, locate, pair, with_id, without_ids};
pub use prune::{Pruner, Statistics};
pub use row_filter::{KeySet, RowFilter, can_apply, has_nested_keys, is_dynamic};
pub use task::{FileTask, Partition, Split};
