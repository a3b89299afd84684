//! What a query's plan shows of it: how far it has come, what it has read, and each operator's rows and time.

use std::collections::{HashMap, HashSet};
use std::fmt::{self, Write};
use std::sync::{Arc, Weak};

use datafusion::physical_plan::metrics::MetricsSet;
use datafusion::physical_plan::{DisplayFormatType, ExecutionPlan};
use serde::Serialize;

use super::{Query, State};
use crate::error::Result;
use crate::scan::ScanExec;

/// Sorts and joins may have much left to do when the last row has been read.
const MOST_BY_READING: f64 = 0.99;
const SHOWN_OPERATORS: usize = 500;
const SHOWN_DETAIL_BYTES: usize = 400;

type Plan = Arc<dyn ExecutionPlan>;

#[derive(Default)]
pub(super) struct Progress {
    /// A statement has a plan for each run. The newest is last.
    running: Vec<Weak<dyn ExecutionPlan>>,
    highest: f64,
    /// Of the plans that are gone.
    read: Reading,
    pub operators: Vec<Operator>,
}

#[derive(Clone, Copy, Default, Serialize)]
pub struct Reading {
    pub files_read: usize,
    pub files_pruned: usize,
    pub row_groups_read: usize,
    pub row_groups_pruned: usize,
    pub bytes_read: usize,
}

/// A plan is a list of these, each before its children.
#[derive(Clone, Serialize)]
pub struct Operator {
    depth: usize,
    text: String,
    rows: Option<usize>,
    time_ms: f64,
    spilled_bytes: usize,
}

/// Keeps a plan in view while it runs, and its last figures afterwards. It is dropped off the query threads.
pub(super) struct Watched {
    query: Arc<Query>,
    plan: Plan,
}

impl Drop for Watched {
    fn drop(&mut self) {
        let (operators, share) = (operators_of(&self.plan), share_read(&self.plan));
        let progress = &mut *self.query.progress.lock();
        progress.running.retain(|plan| !std::ptr::addr_eq(plan.as_ptr(), Arc::as_ptr(&self.plan)));
        progress.read.add(&self.plan);
        (progress.operators, progress.highest) = (operators, progress.highest.max(share));
    }
}

impl Query {
    pub(super) fn watch(self: &Arc<Self>, plan: Plan) -> Watched {
        self.progress.lock().running.push(Arc::downgrade(&plan));
        Watched { query: Arc::clone(self), plan }
    }

    /// From 0 to 1. It never falls, and stays 0 for a query that reads no files.
    pub fn progress(&self) -> f64 {
        if self.state() == State::Finished {
            return 1.0;
        }
        // Under the lock `Watched` is alive, so no plan is freed here.
        let progress = &mut *self.progress.lock();
        if let Some(plan) = progress.running.last().and_then(Weak::upgrade) {
            progress.highest = progress.highest.max(share_read(&plan));
        }
        progress.highest
    }

    pub fn reading(&self) -> Reading {
        let progress = self.progress.lock();
        let mut read = progress.read;
        progress.running.iter().filter_map(Weak::upgrade).for_each(|plan| read.add(&plan));
        read
    }

    /// The latest plan, with its figures so far. Printing expressions takes a query thread's stack.
    pub async fn operators(self: Arc<Self>) -> Result<Vec<Operator>> {
        let cpu = self.scope.pools().cpu.clone();
        let describe = move || {
            let running = self.progress.lock().running.last().and_then(Weak::upgrade);
            Ok(running.map_or_else(|| self.progress.lock().operators.clone(), |plan| operators_of(&plan)))
        };
        crate::runtime::Task::from(cpu.spawn_blocking(describe)).await
    }
}

/// Each node with its depth, before its children. One that several parents share comes once.
fn walk(plan: &Plan) -> impl Iterator<Item = (usize, &Plan)> {
    let (mut pending, mut seen) = (vec![(0, plan)], HashSet::new());
    std::iter::from_fn(move || {
        let (depth, node) = pending.pop()?;
        let unseen = node.children().into_iter().rev().filter(|child| seen.insert(Arc::as_ptr(child).addr()));
        pending.extend(unseen.map(|child| (depth + 1, child)));
        Some((depth, node))
    })
}

fn scans(plan: &Plan) -> impl Iterator<Item = &ScanExec> {
    walk(plan).filter_map(|(_, node)| node.downcast_ref())
}

fn sum(metrics: &MetricsSet, name: &str) -> usize {
    metrics.sum_by_name(name).map_or(0, |value| value.as_usize())
}

impl Reading {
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

fn share_read(plan: &Plan) -> f64 {
    let mut distinct = HashMap::new();
    for scan in scans(plan) {
        // Of the copies of a shared subplan, only one runs.
        let (done, all) = scan.progress();
        let same = distinct.entry(scan.source()).or_insert((0.0, all));
        same.0 = done.max(same.0);
    }
    let (done, all) = distinct.into_values().fold((0.0, 0.0), |sum, scan| (sum.0 + scan.0, sum.1 + scan.1));
    done / f64::max(all, 1.0) * MOST_BY_READING
}

fn operators_of(plan: &Plan) -> Vec<Operator> {
    let describe = |(depth, node): (usize, &Plan)| {
        let (metrics, mut text) = (node.metrics().unwrap_or_default(), Start(String::new()));
        let _ = write!(text, "{}", fmt::from_fn(|f| node.fmt_as(DisplayFormatType::Default, f)));
        Operator {
            depth,
            text: crate::text::abridge(&text.0, SHOWN_DETAIL_BYTES),
            rows: metrics.output_rows(),
            time_ms: sum(&metrics, "time") as f64 / 1e6,
            spilled_bytes: metrics.spilled_bytes().unwrap_or(0),
        }
    };
    walk(plan).take(SHOWN_OPERATORS).map(describe).collect()
}

/// Keeps the start of what is written, which may be megabytes.
struct Start(String);

impl Write for Start {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.push_str(if self.0.len() > SHOWN_DETAIL_BYTES { "" } else { text });
        Ok(())
    }
}
