//! The physical rules that put our operators and the checkpoints into a plan.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::filter::{FilterExec, FilterExecBuilder};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::sorts::sort as stock;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties, InputOrderMode};

use super::sortedness::is_doubtful;
use crate::exec::aggregate::HashAggregateExec;
use crate::exec::{CheckpointedExec, SharedExec, SortExec, WindowExec};
use crate::kernels::short_circuit::{Purpose, has_junction, with_retry};
use crate::plan::Options;
use crate::plan::cost::Estimator;
use crate::plan::physical::map_inputs;

type Plan = Arc<dyn ExecutionPlan>;

/// DataFusion's operators that stop at a limit this small never hold much, and end early or prune the scan.
const SMALL_LIMIT: usize = 10_000;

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
        let mut estimator =
            config.extensions.get::<Options>().filter(|options| options.shows_estimates).map(|_| Estimator::default());
        add_checkpoints(&plan, self.shows_subplans, &mut estimator)
    }

    fn name(&self) -> &str {
        "AddCheckpoints"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

fn add_checkpoints(plan: &Plan, shows_subplans: bool, estimator: &mut Option<Estimator>) -> Result<Plan> {
    let estimated_rows = estimator.as_mut().map(|estimator| estimator.of(plan).rows as usize);
    let plan = map_inputs(plan, |_, input| add_checkpoints(input, shows_subplans, estimator))?;
    let properties = Arc::clone(plan.properties());
    if let Some(shared) =
        plan.downcast_ref::<SharedExec>().filter(|shared| shows_subplans && shared.hidden_input().is_some())
    {
        return Ok(CheckpointedExec::wrap(Arc::new(shared.shown_if_first()), properties, estimated_rows));
    }
    let plan = with_short_circuits(&plan)?.unwrap_or(plan);
    let ours = match plan.downcast_ref::<stock::SortExec>() {
        Some(sort) if needs_merge_sort(sort)? => Some(Arc::new(SortExec::replacing(sort)) as Plan),
        _ => WindowExec::replacing(&plan).map(|window| Arc::new(window) as Plan),
    };
    Ok(CheckpointedExec::wrap(ours.unwrap_or(plan), properties, estimated_rows))
}

/// A filter or projection in which a term of `AND` or `OR` guards those after it.
fn with_short_circuits(plan: &Plan) -> Result<Option<Plan>> {
    if let Some(filter) = plan.downcast_ref::<FilterExec>().filter(|filter| has_junction(filter.predicate())) {
        let predicate = with_retry(filter.predicate(), Purpose::Filter);
        return Ok(Some(Arc::new(FilterExecBuilder::from(filter).with_predicate(predicate).build()?)));
    }
    let Some(projection) = plan.downcast_ref::<ProjectionExec>() else { return Ok(None) };
    if !projection.expr().iter().any(|item| has_junction(&item.expr)) {
        return Ok(None);
    }
    let items = projection.expr().iter().map(|item| (with_retry(&item.expr, Purpose::Value), item.alias.clone()));
    Ok(Some(Arc::new(ProjectionExec::try_new(items, Arc::clone(projection.input()))?)))
}

fn needs_merge_sort(sort: &stock::SortExec) -> Result<bool> {
    let is_sorted = sort.input().equivalence_properties().ordering_satisfy(sort.expr().clone())?;
    Ok(!is_sorted && sort.fetch().is_none_or(|fetch| fetch > SMALL_LIMIT))
}
