//! An external merge sort. DataFusion's sort can work for long without seeing a cancel; here every step is one batch
//! long.
//!
//! ```sql
//! SELECT * FROM t ORDER BY a, b
//! ```
//!
//! It is chosen for every sort, except where the input is already in order, or where a small `LIMIT` suits DataFusion's
//! top-k heap.
//!
//! `exec` is the plan node. `sorter` sorts each batch alone into a run, and writes runs to disk when memory runs out.
//! `merge` merges runs a few at a time.

mod exec;
mod merge;
mod sorter;

pub use exec::SortExec;
pub(super) use merge::RunMerge;
pub(super) use sorter::Sorter;

use datafusion::physical_expr::LexOrdering;

/// What a sort or a merge is to give.
#[derive(Clone)]
pub(super) struct Goal {
    pub order: LexOrdering,
    /// Only so many of the first rows.
    pub fetch: Option<usize>,
    pub batch_rows: usize,
}
