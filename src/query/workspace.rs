//! Lets only so many large queries run at once as the memory has room for.
//!
//! An operator that spills still holds a few batches and the rows that it is splitting, and a scan holds a page of each
//! column. That cannot be refused, so it is set aside before the query starts. A small query needs none of it, and
//! never waits here.

use std::sync::Arc;

use datafusion::physical_plan::ExecutionPlan;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::optimizer::Estimator;
use alula_core::batch::BATCH_BYTES;
use alula_core::exec::{step_bytes, walk};

/// What the usual writers put in a page, and half as much for it as it is stored.
const PAGE_BYTES: f64 = 1.5e6;
/// So many run at once under any limit, so that one that runs for hours does not hold up all others.
const LEAST_QUERIES: usize = 4;
const UNIT_BYTES: usize = 1 << 20;

pub struct Workspace {
    units: Arc<Semaphore>,
    most_units_of_one: usize,
    threads: usize,
    /// What a thread holds, whichever columns it reads.
    thread_bytes: usize,
}

impl Workspace {
    pub(super) fn new(memory_limit: Option<usize>, threads: usize) -> Self {
        let limit = memory_limit.unwrap_or(usize::MAX);
        let most_units_of_one = (limit / UNIT_BYTES / LEAST_QUERIES).clamp(1, 1 << 24);
        let units = Arc::new(Semaphore::new(most_units_of_one * LEAST_QUERIES));
        // A step's rows are held as they came, and once more in the order of their buckets.
        let thread_bytes = 4 * BATCH_BYTES + 2 * step_bytes(limit, threads);
        Self { units, most_units_of_one, threads, thread_bytes }
    }

    /// By the largest of its sources, since few of a plan's are read at the same time.
    pub(super) fn units_for(&self, plan: &Arc<dyn ExecutionPlan>) -> u32 {
        let mut estimator = Estimator::default();
        let need_of = |source| {
            let estimate = estimator.of(source);
            // What a filter reads does not show.
            let row_bytes = estimate.columns.iter().map(|column| column.values.bytes).sum::<f64>().max(8.0);
            let of_thread = estimate.columns.len() as f64 * PAGE_BYTES + self.thread_bytes as f64;
            (estimate.source_rows * row_bytes).min(self.threads as f64 * of_thread) as usize
        };
        let sources = walk(plan, |_| true).map(|(_, node)| node).filter(|node| node.children().is_empty());
        self.units_for_bytes(sources.map(need_of).max().unwrap_or(0))
    }

    pub(super) fn units_for_bytes(&self, bytes: usize) -> u32 {
        if bytes < BATCH_BYTES { 0 } else { (bytes / UNIT_BYTES).min(self.most_units_of_one) as u32 }
    }

    /// In the order of asking.
    pub(super) async fn take(&self, units: u32) -> Option<OwnedSemaphorePermit> {
        // The semaphore is never closed.
        Arc::clone(&self.units).acquire_many_owned(units).await.ok()
    }
}
