//! From one file to batches.

mod conform;
mod matching;
pub mod parquet;
mod prune;
mod row_filter;
mod task;

pub use matching::{id_of, ids_of, live, live_positions, locate, pair, with_id, without_ids};
pub use prune::Pruner;
pub use row_filter::{KeySet, RowFilter, can_apply, has_nested_keys, is_dynamic};
pub use task::{FileTask, Partition, Split};
