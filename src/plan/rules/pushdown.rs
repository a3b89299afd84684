//! DataFusion's pushdown of filters and projections, where it is valid.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::filter_pushdown::FilterPushdown;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::projection::{ProjectionExec, remove_unnecessary_projections, try_embed_projection};

use crate::plan::physical::{is_movable, map_inputs};

type Plan = Arc<dyn ExecutionPlan>;

/// Hands a filter that stands on a scan to that scan. The logical rules have moved down all that may move.
///
/// On a whole plan, DataFusion's rule would also test `r < 0.5` on a second `random()`, and merge two filters so that
/// the guard comes last.
#[derive(Debug)]
pub(super) struct HandFiltersToScans;

impl PhysicalOptimizerRule for HandFiltersToScans {
    fn optimize(&self, plan: Plan, config: &ConfigOptions) -> Result<Plan> {
        let hand_over = |plan: Plan| match plan.downcast_ref::<FilterExec>() {
            Some(filter) if is_scan(filter.input()) => {
                FilterPushdown::new().optimize(plan, config).map(Transformed::yes)
            }
            _ => Ok(Transformed::no(plan)),
        };
        plan.transform_up(hand_over).data()
    }

    fn name(&self) -> &str {
        "HandFiltersToScans"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

/// Under any projections that can be written out in a condition.
fn is_scan(plan: &Plan) -> bool {
    match plan.downcast_ref::<ProjectionExec>() {
        Some(projection) => projection.expr().iter().all(|item| is_movable(&item.expr)) && is_scan(projection.input()),
        None => plan.name() == "ScanExec",
    }
}

/// Merges projections, and moves those down that drop columns.
///
/// DataFusion's rule would also compute `(a + b) / n` before the filter `n <> 0`, or before a sort with a limit.
#[derive(Debug)]
pub(super) struct PushProjections;

impl PhysicalOptimizerRule for PushProjections {
    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> Result<Plan> {
        plan.transform_down(push).data()
    }

    fn name(&self) -> &str {
        "PushProjections"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

fn push(plan: Plan) -> Result<Transformed<Plan>> {
    let (mut input, mut computes) = (&plan, false);
    while let Some(projection) = input.downcast_ref::<ProjectionExec>() {
        computes |= projection.expr().iter().any(|item| !item.expr.is::<Column>());
        input = projection.input();
    }
    if !computes || !(input.is::<FilterExec>() || input.fetch().is_some()) {
        return remove_unnecessary_projections(plan);
    }
    // They are merged on a stand-in, below which nothing can move.
    let stand_in: Plan = Arc::new(EmptyExec::new(input.schema()));
    let merged = on_input(&remove_unnecessary_projections(on_input(&plan, &stand_in)?)?.data, input)?;
    let narrowed = match merged.downcast_ref::<ProjectionExec>() {
        Some(projection) if let Some(filter) = projection.input().downcast_ref::<FilterExec>() => {
            try_embed_projection(projection, filter)?
        }
        _ => None,
    };
    Ok(Transformed::yes(narrowed.unwrap_or(merged)))
}

/// The same stack of projections, on another input.
fn on_input(projections: &Plan, input: &Plan) -> Result<Plan> {
    if !projections.is::<ProjectionExec>() {
        return Ok(Arc::clone(input));
    }
    map_inputs(projections, |_, below| on_input(below, input))
}
