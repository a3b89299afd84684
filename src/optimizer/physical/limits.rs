//! Two rules for a `LIMIT` above a window or an aggregate.
//!
//! A window sorts all its input, even for `SELECT rank() OVER (ORDER BY a) FROM t LIMIT 10`. [`LimitWindowSorts`] makes
//! that sort a top-k:
//!
//! ```text
//! Limit(10, Window(Sort(t)))              before
//! Limit(10, Window(Sort(t, fetch=10)))    after
//! ```
//!
//! It applies where the window runs as one stream, and each value depends on a known number of later rows at most.
//! [`DropStaleLimits`] takes the limit off a `DISTINCT` aggregate that can no longer stop early.

use std::sync::Arc;

use datafusion::common::ScalarValue;
use datafusion::common::tree_node::{Transformed, TransformedResult};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::logical_expr::{WindowFrameBound, WindowFrameUnits};
use datafusion::physical_expr::window::WindowExpr;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::limit::{GlobalLimitExec, LocalLimitExec};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::windows::BoundedWindowAggExec;
use datafusion::physical_plan::{ExecutionPlanProperties, InputOrderMode};

use super::rebuild::map_inputs;
use alula_core::exec::WindowKind;
use alula_core::tree::{Plan, TreeWalk};

/// Makes a top-k of a window's sort, if the rows that are read depend only on the first few.
///
/// DataFusion's rule gives stacked windows too few rows, and lets the last rows overtake the first.
#[derive(Debug)]
pub(super) struct LimitWindowSorts;

impl PhysicalOptimizerRule for LimitWindowSorts {
    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> Result<Plan> {
        limit_sorts(&plan, None)
    }

    fn name(&self) -> &str {
        "LimitWindowSorts"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

/// Of each partition, only the first so many `rows` are read.
fn limit_sorts(plan: &Plan, rows: Option<usize>) -> Result<Plan> {
    let least = |own: Option<usize>| rows.into_iter().chain(own).min();
    let input_rows = if let Some(limit) = plan.downcast_ref::<GlobalLimitExec>() {
        least(limit.fetch()).and_then(|rows| rows.checked_add(limit.skip()))
    } else if let Some(window) = plan.downcast_ref::<BoundedWindowAggExec>() {
        let ahead = window.window_expr().iter().try_fold(0, |most, it| Some(rows_ahead(it.as_ref())?.max(most)));
        // The partitions of a top-k share one bound, so each by itself may have gaps.
        let is_one_stream = plan.output_partitioning().partition_count() == 1;
        let is_sorted = window.input_order_mode == InputOrderMode::Sorted;
        ahead.filter(|_| is_one_stream && is_sorted).and_then(|ahead| rows?.checked_add(ahead))
    } else {
        let keeps_order = plan.is::<SortPreservingMergeExec>() || plan.is::<ProjectionExec>();
        least(plan.fetch()).filter(|_| keeps_order || plan.is::<LocalLimitExec>())
    };
    let plan = map_inputs(plan, |_, input| limit_sorts(input, input_rows))?;
    let is_unlimited_sort = plan.is::<SortExec>() && plan.fetch().is_none();
    Ok(rows.filter(|_| is_unlimited_sort).and_then(|rows| plan.with_fetch(Some(rows))).unwrap_or(plan))
}

/// How many rows after its own a value depends on, if that is known.
fn rows_ahead(window: &dyn WindowExpr) -> Option<usize> {
    let frame = window.get_window_frame();
    match WindowKind::of(window)? {
        WindowKind::Standard(_, "row_number" | "rank" | "dense_rank") => Some(0),
        WindowKind::Aggregate(_) | WindowKind::Standard(_, "first_value" | "last_value" | "nth_value")
            if frame.units == WindowFrameUnits::Rows =>
        {
            match frame.end_bound {
                WindowFrameBound::Preceding(_) | WindowFrameBound::CurrentRow => Some(0),
                WindowFrameBound::Following(ScalarValue::UInt64(rows)) => rows?.try_into().ok(),
                WindowFrameBound::Following(_) => None,
            }
        }
        _ => None,
    }
}

/// `SELECT DISTINCT … LIMIT n` lets an aggregate stop at `n` groups. If its input has since come to be sorted,
/// DataFusion would take it for a top-k without a direction, and fail. This drops such a limit.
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
    let is_stale = aggregate.limit_options().is_some() && !aggregate.is_unordered_unfiltered_group_by_distinct();
    is_stale.then(|| Arc::new(aggregate.with_new_limit_options(None)) as Plan)
}
