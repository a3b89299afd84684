//! `SELECT DISTINCT … LIMIT n` lets an aggregate stop at `n` groups. If its input has since come to be sorted,
//! DataFusion would take it for a top-k without a direction, and fail. This drops such a limit.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::aggregates::AggregateExec;

type Plan = Arc<dyn ExecutionPlan>;

#[derive(Debug)]
pub(super) struct DropStaleLimits;

impl PhysicalOptimizerRule for DropStaleLimits {
    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> Result<Plan> {
        let mend = |plan: Plan| {
            let mended = plan.downcast_ref().and_then(without_stale_limit);
            Ok(mended.map_or(Transformed::no(plan), Transformed::yes))
        };
        plan.transform_up(mend).data()
    }

    fn name(&self) -> &str {
        "DropStaleLimits"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

fn without_stale_limit(aggregate: &AggregateExec) -> Option<Plan> {
    let is_for_distinct = aggregate.aggr_expr().is_empty() && aggregate.limit_options()?.descending.is_none();
    let is_stale = is_for_distinct && !aggregate.is_unordered_unfiltered_group_by_distinct();
    is_stale.then(|| Arc::new(aggregate.with_new_limit_options(None)) as Plan)
}
