//! `ORDER BY … LIMIT` straight over a scan.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;

use crate::scan::ScanExec;

type Plan = Arc<dyn ExecutionPlan>;

/// A larger heap takes in so many rows that one thread would fall behind.
const SHARED_HEAP_ROWS: usize = 1000;

/// Gives it one heap in place of one for each thread. The bound that it hands down then
/// tightens as fast as rows arrive, and the scan, which applies it on all threads, lets few of them through.
#[derive(Debug)]
pub struct ShareTopK;

impl PhysicalOptimizerRule for ShareTopK {
    fn optimize(&self, plan: Plan, _config: &ConfigOptions) -> Result<Plan> {
        let share = |plan: Plan| {
            let sort = plan.downcast_ref::<SortPreservingMergeExec>().and_then(|merge| {
                let sort = merge.input().downcast_ref::<SortExec>()?;
                let is_small = sort.fetch() == merge.fetch() && sort.fetch()? <= SHARED_HEAP_ROWS;
                let is_on_columns = sort.expr().iter().all(|key| key.expr.is::<Column>());
                (is_small && is_on_columns && sort.input().is::<ScanExec>()).then_some(sort)
            });
            Ok(match sort {
                Some(sort) => {
                    let rows = Arc::new(CoalescePartitionsExec::new(Arc::clone(sort.input())));
                    Transformed::yes(Arc::new(SortExec::new(sort.expr().clone(), rows).with_fetch(sort.fetch())) as Plan)
                }
                None => Transformed::no(plan),
            })
        };
        plan.transform_down(share).data()
    }

    fn name(&self) -> &str {
        "ShareTopK"
    }

    fn schema_check(&self) -> bool {
        true
    }
}
