//! What a query's plan shows of it: how far it has come, what it has read, and each operator's rows and time.

use std::sync::{Arc, Weak};

use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::metrics::MetricsSet;
use serde::Serialize;

use super::completion::fraction_done;
use crate::cluster::Dispatch;
use crate::query::lifecycle::{Query, State};
use alula_core::error::Result;
use alula_core::exec::{caption, walk};
use alula_core::scan::ScanExec;
use alula_core::tree::Plan;

const SHOWN_OPERATORS: usize = 500;

#[derive(Default)]
pub struct Progress {
    /// A statement has a plan for each run. The newest is last.
    running: Vec<Weak<dyn ExecutionPlan>>,
    /// The plan after which nothing more runs, while it does.
    last: Option<Weak<dyn ExecutionPlan>>,
    highest: f64,
    /// Of the plans that are gone.
    read: ReadCounts,
    pub operators: Vec<OperatorReport>,
}

#[derive(Clone, Copy, Default, Serialize)]
pub struct ReadCounts {
    pub files_read: usize,
    pub files_pruned: usize,
    pub row_groups_read: usize,
    pub row_groups_pruned: usize,
    pub bytes_read: usize,
}

/// A plan is a list of these, each before its children.
#[derive(Clone, Serialize)]
pub struct OperatorReport {
    depth: usize,
    text: String,
    rows: Option<usize>,
    time_ms: f64,
    spilled_bytes: usize,
}

/// Keeps a plan in view while it runs, and its last figures afterwards. It is dropped off the query threads.
pub struct Watched {
    query: Arc<Query>,
    plan: Plan,
}

impl Drop for Watched {
    fn drop(&mut self) {
        let operators = operators_of(&self.plan);
        let progress = &mut *self.query.progress.lock();
        progress.running.retain(|plan| !std::ptr::addr_eq(plan.as_ptr(), Arc::as_ptr(&self.plan)));
        progress.read.add(&self.plan);
        progress.operators = operators;
        if progress.last.take_if(|last| std::ptr::addr_eq(last.as_ptr(), Arc::as_ptr(&self.plan))).is_some() {
            progress.highest = progress.highest.max(fraction_done(&self.plan));
        }
    }
}

impl Query {
    /// Only a plan that `is_last` counts as progress, since nothing tells how long the later ones will take.
    pub fn watch(self: &Arc<Self>, plan: Plan, is_last: bool) -> Watched {
        let progress = &mut *self.progress.lock();
        progress.running.push(Arc::downgrade(&plan));
        progress.last = is_last.then(|| Arc::downgrade(&plan));
        Watched { query: Arc::clone(self), plan }
    }

    /// From 0 to 1. It never falls.
    pub fn progress(&self) -> f64 {
        if self.state() == State::Finished {
            return 1.0;
        }
        // Under the lock `Watched` is alive, so no plan is freed here.
        let progress = &mut *self.progress.lock();
        if let Some(plan) = progress.last.as_ref().and_then(Weak::upgrade) {
            progress.highest = progress.highest.max(fraction_done(&plan));
        }
        progress.highest
    }

    pub fn read_counts(&self) -> ReadCounts {
        let progress = self.progress.lock();
        let mut read = progress.read;
        progress.running.iter().filter_map(Weak::upgrade).for_each(|plan| read.add(&plan));
        read
    }

    /// The latest plan, with its figures so far. Printing expressions takes a query thread's stack.
    pub async fn operators(self: Arc<Self>) -> Result<Vec<OperatorReport>> {
        let cpu = self.scope.pools().cpu.clone();
        let describe = move || {
            let running = self.progress.lock().running.last().and_then(Weak::upgrade);
            Ok(running.map_or_else(|| self.progress.lock().operators.clone(), |plan| operators_of(&plan)))
        };
        alula_core::runtime::Task::from(cpu.spawn_blocking(describe)).await
    }
}

/// The nodes that run in this process, but for those within a distributed plan.
fn own_nodes(plan: &Plan) -> impl Iterator<Item = (usize, &Plan)> {
    walk(plan, |node| Dispatch::of(node).is_none())
}

fn scans(plan: &Plan) -> impl Iterator<Item = &ScanExec> {
    own_nodes(plan)
        .flat_map(|(_, node)| Dispatch::of(node).into_iter().flat_map(|it| &it.scans).chain(node.downcast_ref()))
}

fn sum(metrics: &MetricsSet, name: &str) -> usize {
    metrics.sum_by_name(name).map_or(0, |value| value.as_usize())
}

impl ReadCounts {
    fn add(&mut self, plan: &Plan) {
        for metrics in scans(plan).filter_map(ScanExec::metrics) {
            let pruned = sum(&metrics, "files_pruned");
            self.files_read += sum(&metrics, "files").saturating_sub(pruned);
            self.files_pruned += pruned;
            self.row_groups_read += sum(&metrics, "row_groups_read");
            self.row_groups_pruned += sum(&metrics, "row_groups_pruned");
            self.bytes_read += sum(&metrics, "bytes_read");
        }
    }
}

fn operators_of(plan: &Plan) -> Vec<OperatorReport> {
    let describe = |depth: usize, node: &Plan| {
        let metrics = node.metrics().unwrap_or_default();
        OperatorReport {
            depth,
            text: caption(node),
            rows: metrics.output_rows(),
            time_ms: sum(&metrics, "time") as f64 / 1e6,
            spilled_bytes: metrics.spilled_bytes().unwrap_or(0),
        }
    };
    let mut operators = Vec::new();
    for (depth, node) in own_nodes(plan).take(SHOWN_OPERATORS) {
        operators.push(describe(depth, node));
        if let Some(view) = Dispatch::of(node).map(Dispatch::view) {
            operators.extend(walk(&view, |_| true).map(|(below, node)| describe(depth + 1 + below, node)));
        }
    }
    operators.truncate(SHOWN_OPERATORS);
    operators
}
