//! An external merge sort whose every step is one batch long.
//!
//! `sorter` sorts each batch alone into a run. `merge` unites runs a few at a time, and they are written to disk when
//! memory runs out. `exec` is the plan node.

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
