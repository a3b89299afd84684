//! An external radix sort. DataFusion's sort can work for long without seeing a cancel, and merges on one thread.
//!
//! ```sql
//! SELECT * FROM t ORDER BY a, b
//! ```
//!
//! It is chosen for every sort, except where the input is already in order, or where a small `LIMIT` suits DataFusion's
//! top-k heap.
//!
//! `exec` is the plan node, and `sorter` collects its rows. In memory they make one `run`: `keys` packs the `words` of
//! their keys into bits, and `radix` splits them by those into jobs that all threads sort. When memory runs out, runs go
//! to disk, and `merge` merges those a few at a time. `buckets` is the plan node that sorts for a window.

mod buckets;
mod exec;
mod keys;
mod merge;
mod radix;
mod run;
mod sorter;
mod words;

pub use buckets::BucketSortExec;
pub use exec::SortExec;
pub(super) use merge::RunMerge;
pub(super) use radix::RadixSort;
pub(super) use sorter::Sorter;
pub(super) use words::{has_words, rough_words};

use datafusion::physical_expr::LexOrdering;

/// What a sort or a merge is to give.
#[derive(Clone)]
pub(super) struct Goal {
    pub order: LexOrdering,
    /// Only so many of the first rows.
    pub fetch: Option<usize>,
    pub batch_rows: usize,
}
