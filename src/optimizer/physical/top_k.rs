//! Gives `ORDER BY … LIMIT` one heap instead of one for each thread. A thread's own heap sees only some of the rows, so
//! the bound by which it prunes the scan tightens slowly.
//!
//! ```text
//! SortPreservingMerge(Sort(Scan, fetch=10), fetch=10)    before: a heap for each partition
//! Sort(CoalescePartitions(Scan), fetch=10)               after
//! ```
//!
//! It applies where the sort stands directly on a scan, its keys are plain columns, and the limit is at most
//! [`SHARED_HEAP_ROWS`].

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;

use alula_core::scan::ScanExec;
use alula_core::tree::{Plan, TreeWalk};

/// A larger heap takes in so many rows that one thread would fall behind.
const SHARED_HEAP_ROWS: usize = 1000;

/// Gives a top-k one heap. Its bound then tightens as fast as rows arrive, and the scan, which applies the bound on all
/// threads, lets few rows through.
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
