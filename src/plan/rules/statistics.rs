//! Answers an aggregate with no keys from exact statistics, by DataFusion's rule.
//!
//! That rule passes over an aggregate with a `FILTER`, and gives it the answer of one further down. So it is not run on
//! a plan that has a `FILTER`.

use std::sync::Arc;

use datafusion::common::tree_node::TreeNode;
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::aggregate_statistics::AggregateStatistics;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::aggregates::AggregateExec;

#[derive(Debug)]
pub(super) struct AnswerFromStatistics;

impl PhysicalOptimizerRule for AnswerFromStatistics {
    fn optimize(&self, plan: Arc<dyn ExecutionPlan>, config: &ConfigOptions) -> Result<Arc<dyn ExecutionPlan>> {
        let has_filter = |aggregate: &AggregateExec| aggregate.filter_expr().iter().any(Option::is_some);
        if plan.exists(|node| Ok(node.downcast_ref().is_some_and(has_filter)))? {
            return Ok(plan);
        }
        AggregateStatistics::new().optimize(plan, config)
    }

    fn name(&self) -> &str {
        "AnswerFromStatistics"
    }

    /// A constant is not nullable, although the aggregate was.
    fn schema_check(&self) -> bool {
        false
    }
}
