//! The physical rules that put our operators and the checkpoints into a plan.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::sorts::sort as builtin;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties, InputOrderMode};

use super::rebuild::map_inputs;
use super::sortedness::is_doubtful;
use crate::exec::aggregate::HashAggregateExec;
use crate::exec::{CheckpointedExec, Consumer, SharedExec, SortExec, WindowExec};
use crate::optimizer::RuleOptions;
use crate::optimizer::cost::Estimator;

type Plan = Arc<dyn ExecutionPlan>;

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
        && input.name() == "ScanExec"
        && input.output_ordering().is_some()
        && !aggregate.group_expr().expr().iter().any(|(key, _)| is_doubtful(aggregate.input(), key))
}

/// Wraps every operator in checkpoints, whoever wrote it. Sorts and windows, which can work for long between two
/// batches, are first replaced by ours: only now, since the rules that place them know only DataFusion's.
#[derive(Debug)]
pub struct AddCheckpoints {
    /// Not within a distributed plan, whose library would take a subplan's stages for its own.
    pub shows_subplans: bool,
}

impl PhysicalOptimizerRule for AddCheckpoints {
    fn optimize(&self, plan: Plan, config: &ConfigOptions) -> Result<Plan> {
        let mut estimator = RuleOptions::of(config).shows_estimates.then(Estimator::default);
        add_checkpoints(&plan, &Arc::default(), self.shows_subplans, &mut estimator)
    }

    fn name(&self) -> &str {
        "AddCheckpoints"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

fn add_checkpoints(
    plan: &Plan,
    consumer: &Arc<Consumer>,
    shows_subplans: bool,
    estimator: &mut Option<Estimator>,
) -> Result<Plan> {
    let estimated_rows = estimator.as_mut().map(|estimator| estimator.of(plan).rows as usize);
    let own = Arc::new(Consumer::of(plan)?);
    let plan = map_inputs(plan, |_, input| add_checkpoints(input, &own, shows_subplans, estimator))?;
    let properties = Arc::clone(plan.properties());
    if let Some(shared) =
        plan.downcast_ref::<SharedExec>().filter(|shared| shows_subplans && shared.hidden_input().is_some())
    {
        return CheckpointedExec::wrap(Arc::new(shared.shown_if_first()), properties, consumer, estimated_rows);
    }
    let ours = match plan.downcast_ref::<builtin::SortExec>() {
        Some(sort) if needs_merge_sort(sort)? => Some(Arc::new(SortExec::replacing(sort)) as Plan),
        _ => WindowExec::replacing(&plan).map(|window| Arc::new(window) as Plan),
    };
    CheckpointedExec::wrap(ours.unwrap_or(plan), properties, consumer, estimated_rows)
}

fn needs_merge_sort(sort: &builtin::SortExec) -> Result<bool> {
    let is_sorted = sort.input().equivalence_properties().ordering_satisfy(sort.expr().clone())?;
    let suits_heap = sort.fetch().is_some_and(|fetch| fetch <= SMALL_LIMIT) && sort.expr().len() <= MOST_HEAP_KEYS;
    Ok(!is_sorted && !suits_heap)
}
