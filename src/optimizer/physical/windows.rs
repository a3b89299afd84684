//! Gives a window with `PARTITION BY` its rows more cheaply than by sorting all of them.
//!
//! ```text
//! Filter(rank <= 3, Window(Sort(k, a, Repartition(hash(k), t))))    before
//! Filter(rank <= 3, Window(BucketSort(k, a, Leaders(3, t))))        after
//! ```
//!
//! `LeadersExec` goes in where a filter keeps only the first rows of each partition by `row_number` or `rank`, and the
//! window computes nothing else. `BucketSortExec` goes in where no operator above relies on the order of the window's
//! partitions, or on which thread has which.

use std::sync::Arc;

use datafusion::common::ScalarValue;
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{BinaryExpr, Column, Literal};
use datafusion::physical_expr::window::WindowExpr;
use datafusion::physical_expr::{PhysicalExprRef, split_conjunction};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::analyze::AnalyzeExec;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};
use datafusion::physical_plan::{ExecutionPlanProperties, Partitioning};

use super::rebuild::map_inputs;
use alula_core::exec::aggregate::HashAggregateExec;
use alula_core::exec::join::{Algorithm, JoinExec};
use alula_core::exec::{BucketSortExec, LeadersExec, WindowKind};
use alula_core::tree::Plan;

/// What the operators above want of a plan's rows.
#[derive(Clone, Copy, Default)]
struct Wanted<'a> {
    /// Nothing above relies on their order.
    any_order: bool,
    /// Nothing above relies on which thread has which.
    any_partition: bool,
    /// Only those with at most this value in this column.
    most: Option<(&'a str, usize)>,
}

impl Wanted<'_> {
    fn anyhow(is_free: bool) -> Self {
        Self { any_order: is_free, any_partition: is_free, most: None }
    }
}

/// It runs just before `UseOurSortsAndWindows`, and not on workers, whose exchanges rely on their input's properties.
#[derive(Debug)]
pub(super) struct FeedWindows;

impl PhysicalOptimizerRule for FeedWindows {
    fn optimize(&self, plan: Plan, _config: &ConfigOptions) -> Result<Plan> {
        // A result that has an order has one partition.
        feed_windows(&plan, Wanted::anyhow(plan.output_partitioning().partition_count() > 1))
    }

    fn name(&self) -> &str {
        "FeedWindows"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

fn feed_windows(plan: &Plan, wanted: Wanted) -> Result<Plan> {
    if let Some(calls) = window_calls(plan)
        && let Some(fed) = feed(plan, calls, wanted)?
    {
        return Ok(fed);
    }
    let of_input = wanted_below(plan, wanted)?;
    map_inputs(plan, |_, input| feed_windows(input, of_input))
}

fn window_calls(plan: &Plan) -> Option<&[Arc<dyn WindowExpr>]> {
    let bounded = plan.downcast_ref().map(BoundedWindowAggExec::window_expr);
    bounded.or_else(|| plan.downcast_ref().map(WindowAggExec::window_expr))
}

fn wanted_below<'a>(plan: &'a Plan, wanted: Wanted<'a>) -> Result<Wanted<'a>> {
    if let Some(filter) = plan.downcast_ref::<FilterExec>() {
        let most = split_conjunction(filter.predicate()).into_iter().find_map(upper_bound);
        return Ok(Wanted { most, ..wanted });
    }
    if let Some(projection) = plan.downcast_ref::<ProjectionExec>() {
        let source = |(name, most): (&str, usize)| {
            let item = projection.expr().iter().find(|item| item.alias == name)?;
            Some((item.expr.downcast_ref::<Column>()?.name(), most))
        };
        return Ok(Wanted { most: wanted.most.and_then(source), ..wanted });
    }
    if plan.is::<SortPreservingMergeExec>() {
        return Ok(Wanted { any_partition: true, ..Wanted::default() });
    }
    if let Some(sort) = plan.downcast_ref::<SortExec>() {
        // DataFusion's top-k uses any order that its input claims.
        let (known, _) = sort.input().equivalence_properties().extract_common_sort_prefix(sort.expr().clone())?;
        return Ok(Wanted { any_order: known.is_empty(), most: None, ..wanted });
    }
    Ok(Wanted::anyhow(if let Some(join) = plan.downcast_ref::<JoinExec>() {
        !matches!(join.algorithm(), Algorithm::SortMerge | Algorithm::SymmetricHash)
    } else if let Some(aggregate) = plan.downcast_ref::<AggregateExec>() {
        aggregate.group_expr().is_empty() && aggregate.aggr_expr().iter().all(|call| call.order_bys().is_empty())
    } else if let Some(split) = plan.downcast_ref::<RepartitionExec>() {
        !split.preserve_order() && split.input().output_partitioning().partition_count() > 1
    } else {
        plan.is::<CoalescePartitionsExec>()
            || plan.is::<AnalyzeExec>() && plan.children()[0].output_partitioning().partition_count() > 1
            || plan.is::<HashAggregateExec>() && plan.required_input_ordering()[0].is_none()
    }))
}

/// `column <= 3`, `column < 4` or `column = 3`.
fn upper_bound(condition: &PhysicalExprRef) -> Option<(&str, usize)> {
    let test = condition.downcast_ref::<BinaryExpr>()?;
    let ScalarValue::UInt64(Some(bound)) = test.right().downcast_ref::<Literal>()?.value() else { return None };
    let most = match test.op() {
        Operator::LtEq | Operator::Eq => *bound,
        Operator::Lt => bound.checked_sub(1)?,
        _ => return None,
    };
    Some((test.left().downcast_ref::<Column>()?.name(), usize::try_from(most).ok()?))
}

/// `None` unless the window has a sort of its own.
fn feed(window: &Plan, calls: &[Arc<dyn WindowExpr>], wanted: Wanted) -> Result<Option<Plan>> {
    let sort_node = window.children()[0];
    let Some(sort) = sort_node.downcast_ref::<SortExec>().filter(|sort| sort.fetch().is_none()) else {
        return Ok(None);
    };
    let split = sort.input().downcast_ref::<RepartitionExec>().filter(|split| !split.preserve_order());
    let Some((split, Partitioning::Hash(keys, _))) = split.map(|split| (split, split.partitioning())) else {
        return Ok(None);
    };
    let columns: Option<Vec<_>> = keys.iter().map(|key| key.downcast_ref().map(Column::index)).collect();
    let Some(columns) = columns.filter(|_| wanted.any_order && wanted.any_partition && keys == calls[0].partition_by())
    else {
        return Ok(None);
    };

    let mut rows = feed_windows(split.input(), Wanted::anyhow(true))?;
    let ranks = |call: &Arc<dyn WindowExpr>| {
        matches!(WindowKind::of(call.as_ref()), Some(WindowKind::Standard(_, "row_number" | "rank")))
    };
    let most = wanted.most.filter(|(name, _)| calls.iter().all(ranks) && calls.iter().any(|call| call.name() == *name));
    if let Some(leaders) = most.and_then(|(_, count)| LeadersExec::new(&rows, calls[0].as_ref(), count)) {
        rows = Arc::new(leaders);
    }
    let sorted: Plan = Arc::new(BucketSortExec::replacing(sort, rows, columns));
    map_inputs(window, |_, _| Ok(Arc::clone(&sorted))).map(Some)
}
