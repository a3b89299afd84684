//! How much of a running plan is done. Where that cannot be known, the answer is too low and never too high.
//!
//! ```sql
//! SELECT count(*) FROM lineitem a, lineitem b WHERE a.l_tax < b.l_discount
//! ```
//!
//! Reading one side is half of the rows here, and nothing of the work. So an operator is only as far as its slowest
//! input, and a row counts only when the next operator has finished with it.

use std::sync::atomic::Ordering::Relaxed;

use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::unnest::UnnestExec;

use crate::cluster::Dispatch;
use crate::optimizer::rows_of_source;
use alula_core::exec::aggregate::HashAggregateExec;
use alula_core::exec::join::{AsofJoinExec, JoinExec};
use alula_core::exec::{
    BucketSortExec, CheckpointedExec, LeadersExec, RecursiveExec, SharedExec, SortExec, WindowExec,
};
use alula_core::scan::ScanExec;
use alula_core::tree::Plan;

/// Something is left to do as long as the query runs.
const MOST_WHILE_RUNNING: f64 = 0.99;
/// Of the work of an operator that keeps all its input, the part that is over when the last row has gone in.
const INTAKE_SHARE: f64 = 1.0 / 3.0;

/// From 0 to 1.
pub(super) fn fraction_done(plan: &Plan) -> f64 {
    fraction_of(plan, false) * MOST_WHILE_RUNNING
}

/// `is_multiplied` says that an operator above may do any amount of work for each row of this one.
fn fraction_of(node: &Plan, is_multiplied: bool) -> f64 {
    let (made, used) = match CheckpointedExec::output_of(node) {
        Some(output) if output.ended_partitions.load(Relaxed) >= node.output_partitioning().partition_count() => {
            return 1.0;
        }
        Some(output) => (output.made_rows.load(Relaxed) as f64, output.used_rows.load(Relaxed) as f64),
        None => (0.0, 0.0),
    };
    // A thread's stack may be small, and a plan deep.
    let fraction_made = stacker::maybe_grow(64 << 10, 1 << 20, || fraction_made(node, made, is_multiplied));
    if made > 0.0 { fraction_made * ratio(used, made) } else { fraction_made }
}

fn fraction_made(node: &Plan, made_rows: f64, is_multiplied: bool) -> f64 {
    if let Some(dispatch) = Dispatch::of(node) {
        return least(dispatch.scans.iter().map(fraction_read));
    }
    if let Some(scan) = node.downcast_ref() {
        return fraction_read(scan);
    }
    let inputs = node.children();
    if inputs.is_empty() {
        return rows_of_source(node).map_or(0.0, |rows| ratio(made_rows, rows));
    }
    let is_aggregate = node.is::<HashAggregateExec>() || node.is::<AggregateExec>() || node.is::<LeadersExec>();
    let is_sort = node.is::<SortExec>() || node.is::<BucketSortExec>();
    let reduces = is_aggregate || (is_sort && node.fetch().is_some());
    // Nothing tells how many rows these have yet to give.
    if node.is::<RecursiveExec>() || (reduces && is_multiplied) {
        return 0.0;
    }
    let multiplies = node.is::<JoinExec>() || node.is::<UnnestExec>();
    let intake = least(inputs.iter().map(|input| fraction_of(input, is_multiplied || multiplies)));
    let keeps_input = is_sort || node.is::<WindowExec>() || node.is::<SharedExec>() || node.is::<AsofJoinExec>();
    if reduces || !(keeps_input || has_spilled(node)) {
        return intake;
    }
    // Unlike the others, a join does not give one row for each that it takes.
    let taken_rows = match inputs[..] {
        [input] => CheckpointedExec::output_of(input).map_or(0, |output| output.made_rows.load(Relaxed)),
        _ => 0,
    };
    let intake_share = if is_multiplied || multiplies { 0.0 } else { INTAKE_SHARE };
    intake * (intake_share + (1.0 - intake_share) * ratio(made_rows, taken_rows as f64))
}

fn fraction_read(scan: &ScanExec) -> f64 {
    let (done, all) = scan.progress();
    ratio(done, all)
}

fn has_spilled(node: &Plan) -> bool {
    node.metrics().and_then(|metrics| metrics.spilled_bytes()).is_some_and(|bytes| bytes > 0)
}

fn least(fractions: impl Iterator<Item = f64>) -> f64 {
    fractions.reduce(f64::min).unwrap_or(0.0)
}

fn ratio(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { (part / whole).min(1.0) } else { 0.0 }
}
