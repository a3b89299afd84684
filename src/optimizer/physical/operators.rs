//! Puts our aggregate, sort and window in the place of DataFusion's, which can work for long between two batches and
//! hold more memory than they report.
//!
//! `SELECT k, sum(v) FROM t GROUP BY k ORDER BY 2` is planned as `AggregateExec` (partial), `AggregateExec` (final) and
//! `SortExec`. It becomes one `HashAggregateExec` under a `RadixSortExec`.
//!
//! DataFusion's operator stays where it holds little: under a small `LIMIT`, and on input that is already in order.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::sorts::sort as builtin;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::{ExecutionPlanProperties, InputOrderMode};

use super::rebuild::map_inputs;
use super::sortedness::is_doubtful;
use alula_core::exec::aggregate::HashAggregateExec;
use alula_core::exec::{SortExec, WindowExec};
use alula_core::scan::ScanExec;
use alula_core::tree::{Plan, TreeWalk};

/// DataFusion's operators that stop at a limit this small never hold much, and end early or prune the scan.
const SMALL_LIMIT: usize = 10_000;
/// The bound that DataFusion's top-k hands down grows with the square of its keys.
const MOST_HEAP_KEYS: usize = 32;

/// Replaces every aggregate with keys.
#[derive(Debug)]
pub struct UseOurAggregates;

impl PhysicalOptimizerRule for UseOurAggregates {
    fn optimize(&self, plan: Plan, config: &ConfigOptions) -> Result<Plan> {
        let replace = |plan: Plan| {
            let ours = our_aggregate(&plan, config.execution.target_partitions)?;
            Ok(ours.map_or(Transformed::no(plan), Transformed::yes))
        };
        plan.transform_down(replace).data()
    }

    fn name(&self) -> &str {
        "UseOurAggregates"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

fn our_aggregate(plan: &Plan, partitions: usize) -> Result<Option<Plan>> {
    let Some(last) = plan.downcast_ref::<AggregateExec>() else {
        return Ok(None);
    };
    let is_final = matches!(last.mode(), AggregateMode::Final | AggregateMode::FinalPartitioned);
    let has_small_limit = last.limit_options().is_some_and(|options| options.limit() <= SMALL_LIMIT);
    match last.input().downcast_ref::<AggregateExec>() {
        Some(partial) if is_final && !has_small_limit && !streams(partial) => {
            HashAggregateExec::replacing(partial, last, partitions)
        }
        _ => Ok(None),
    }
}

/// Whether an ordered scan brings each group's rows together, so that DataFusion's aggregate holds one group at a time.
fn streams(aggregate: &AggregateExec) -> bool {
    let mut input = aggregate.input();
    while let [only] = input.children()[..] {
        input = only;
    }
    *aggregate.input_order_mode() == InputOrderMode::Sorted
        && input.is::<ScanExec>()
        && input.output_ordering().is_some()
        && !aggregate.group_expr().expr().iter().any(|(key, _)| is_doubtful(aggregate.input(), key))
}

/// Runs last but for the checkpoints, since the rules that place sorts and windows know only DataFusion's.
#[derive(Debug)]
pub struct UseOurSortsAndWindows;

impl PhysicalOptimizerRule for UseOurSortsAndWindows {
    fn optimize(&self, plan: Plan, _config: &ConfigOptions) -> Result<Plan> {
        with_our_sorts_and_windows(&plan)
    }

    fn name(&self) -> &str {
        "UseOurSortsAndWindows"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

fn with_our_sorts_and_windows(plan: &Plan) -> Result<Plan> {
    let plan = map_inputs(plan, |_, input| with_our_sorts_and_windows(input))?;
    if let Some(merge) = plan.downcast_ref::<SortPreservingMergeExec>()
        && let Some(whole) = merge.input().downcast_ref::<SortExec>().and_then(|sort| sort.absorbing(merge))
    {
        return Ok(Arc::new(whole));
    }
    let ours = match plan.downcast_ref::<builtin::SortExec>() {
        Some(sort) if needs_our_sort(sort)? => Some(Arc::new(SortExec::replacing(sort)) as Plan),
        _ => WindowExec::replacing(&plan).map(|window| Arc::new(window) as Plan),
    };
    Ok(ours.unwrap_or(plan))
}

fn needs_our_sort(sort: &builtin::SortExec) -> Result<bool> {
    let is_sorted = sort.input().equivalence_properties().ordering_satisfy(sort.expr().clone())?;
    let suits_heap = sort.fetch().is_some_and(|fetch| fetch <= SMALL_LIMIT) && sort.expr().len() <= MOST_HEAP_KEYS;
    Ok(!is_sorted && !suits_heap)
}
