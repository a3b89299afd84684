//! How far a query has come, by the rows that its scans have read or ruled out.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::Weak;

use datafusion::physical_plan::ExecutionPlan;

use super::{Query, State};
use crate::scan::ScanExec;

/// Sorts and joins may have much left to do when the last row has been read.
const MOST_BY_READING: f64 = 0.99;

#[derive(Default)]
pub(super) struct Progress {
    pub plan: Option<Weak<dyn ExecutionPlan>>,
    highest: f64,
}

impl Query {
    /// From 0 to 1. It never falls, and stays 0 for a query that reads no files.
    pub fn progress(&self) -> f64 {
        if self.state() == State::Finished {
            return 1.0;
        }
        let progress = &mut *self.progress.lock();
        if let Some(plan) = progress.plan.as_ref().and_then(Weak::upgrade) {
            progress.highest = progress.highest.max(share_read(&plan) * MOST_BY_READING);
            self.scope.discard(plan);
        }
        progress.highest
    }
}

fn share_read(plan: &Arc<dyn ExecutionPlan>) -> f64 {
    let (mut pending, mut scans) = (vec![plan], HashMap::new());
    while let Some(node) = pending.pop() {
        pending.extend(node.children());
        if let Some(scan) = node.downcast_ref::<ScanExec>() {
            // Of the copies of a shared subplan, only one runs.
            let (done, all) = scan.progress();
            let same = scans.entry(scan.identity().unwrap_or_else(|| format!("{scan:p}"))).or_insert((0.0, all));
            same.0 = done.max(same.0);
        }
    }
    let (done, all) = scans.into_values().fold((0.0, 0.0), |sum, scan| (sum.0 + scan.0, sum.1 + scan.1));
    done / f64::max(all, 1.0)
}
