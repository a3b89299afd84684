//! Lets a top-k sort, or a `min` or `max`, prune its scans by the best value so far. Without that,
//! `SELECT * FROM t ORDER BY a LIMIT 10` would decode every row.
//!
//! ```text
//! before                  after
//! SortExec: a, fetch=10   SortExec: a, fetch=10
//!   ScanExec: t             ScanExec: t, prune=(a < the tenth least value so far)
//! ```
//!
//! The bound is one of DataFusion's dynamic filters, and its rule pushes it down. This rule keeps the bound from
//! passing a limit, and turns off the aggregates' bounds in a plan where one aggregate has several `min` or `max`
//! calls.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::filter_pushdown::FilterPushdown;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::limit::LocalLimitExec;

use alula_core::tree::{Plan, TreeWalk};

#[derive(Debug)]
pub struct PassBounds;

impl PhysicalOptimizerRule for PassBounds {
    fn optimize(&self, plan: Plan, config: &ConfigOptions) -> Result<Plan> {
        let plan = plan.transform_up(show_limit).data()?;
        let rule = FilterPushdown::new_post_optimization();
        if !plan.exists(|node| Ok(has_several_extremes(node)))? {
            return rule.optimize(plan, config);
        }
        let mut config = config.clone();
        config.optimizer.enable_aggregate_dynamic_filter_pushdown = false;
        rule.optimize(plan, &config)
    }

    fn name(&self) -> &str {
        "PassBounds"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

/// A bound would pass a filter that has taken over a limit, and let later rows in place of the first.
fn show_limit(plan: Plan) -> Result<Transformed<Plan>> {
    Ok(match plan.fetch().filter(|_| plan.is::<FilterExec>()) {
        Some(rows) => Transformed::yes(Arc::new(LocalLimitExec::new(plan, rows))),
        None => Transformed::no(plan),
    })
}

/// DataFusion would prune by the calls for which it has a bound, and lose the rows of the others. It has none for a
/// computed value, and none for a `min` that has once been NULL.
fn has_several_extremes(plan: &Plan) -> bool {
    plan.downcast_ref::<AggregateExec>().is_some_and(|aggregate| {
        let calls = aggregate.aggr_expr();
        aggregate.group_expr().is_empty()
            && calls.len() > 1
            && calls.iter().all(|call| matches!(call.fun().name(), "min" | "max"))
    })
}
