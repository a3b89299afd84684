//! Whether rows are known to come in an order.
//!
//! DataFusion also infers orders for computed columns, and misplaces NULLs in them: it takes a running `max` for sorted
//! with NULLs last, and `f OR NULL` for sorted if `f` is. We believe it only of columns that are passed on as they were
//! sorted, and of the few computations below.
//!
//! It also takes a merge to keep every order of its partitions, and not just the one by which it merges.

use std::sync::Arc;

use arrow::datatypes::{DataType, Schema};
use datafusion::error::Result;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{BinaryExpr, CastExpr, Column, Literal};
use datafusion::physical_expr::{
    AcrossPartitions, LexOrdering, PhysicalExprRef, ScalarFunctionExpr, split_conjunction,
};
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::union::UnionExec;
use datafusion::physical_plan::windows::BoundedWindowAggExec;

use alula_core::exec::WindowKind;
use alula_core::kernels::casts::never_decreases;
use alula_core::tree::Plan;

pub(super) fn is_in_order(plan: &Plan, order: &LexOrdering) -> Result<bool> {
    Ok(plan.output_ordering().is_some()
        && plan.equivalence_properties().ordering_satisfy(order.clone())?
        && !may_be_misjudged(plan, order)?)
}

/// Whether DataFusion's sort would skip a key that it should not.
pub(super) fn may_be_misjudged(plan: &Plan, order: &LexOrdering) -> Result<bool> {
    if plan.output_ordering().is_none() {
        return Ok(false);
    }
    let (skipped, _) = plan.equivalence_properties().extract_common_sort_prefix(order.clone())?;
    let skipped: Vec<_> = skipped.into_iter().map(|key| key.expr).collect();
    // A window infers the order in another way, and fails if that finds less.
    let (confirmed, _) = plan.equivalence_properties().find_longest_permutation(&skipped)?;
    Ok(confirmed.len() < skipped.len() || skipped.iter().any(|key| is_doubtful(plan, key)))
}

/// Whether DataFusion may be wrong in what it says of this key's order in the plan's rows.
pub(super) fn is_doubtful(plan: &Plan, key: &PhysicalExprRef) -> bool {
    if plan.output_ordering().is_none() || key.is::<Literal>() {
        return false;
    }
    let Some(column) = key.downcast_ref::<Column>() else {
        return !keeps_sorted(key, &plan.schema()) || key.children().into_iter().any(|it| is_doubtful(plan, it));
    };
    // A filter that makes two values equal gives each the orders of the other.
    if let Some(filter) = plan.downcast_ref::<FilterExec>()
        && equated(filter, column)
            .any(|other| claims_order(filter.input(), other) && is_doubtful(filter.input(), other))
    {
        return true;
    }
    // It is constant only until an exchange mixes the partitions.
    if plan.equivalence_properties().is_expr_constant(key) == Some(AcrossPartitions::Heterogeneous) {
        return true;
    }
    if merge_order(plan).is_some_and(|order| order.first().expr != Arc::clone(key) && claims_more_than(plan, order)) {
        return true;
    }
    if let Some(projection) = plan.downcast_ref::<ProjectionExec>() {
        return is_doubtful(projection.input(), &projection.expr()[column.index()].expr);
    }
    let in_input = |input: &Plan| {
        let column: PhysicalExprRef = Arc::new(Column::new_with_schema(column.name(), &input.schema()).ok()?);
        Some(is_doubtful(input, &column))
    };
    match plan.children().into_iter().filter_map(in_input).max() {
        Some(is_doubtful) => is_doubtful,
        None => !plan.children().is_empty() && !is_rank(plan, column),
    }
}

/// Whether the computation never decreases, and makes no NULLs of its own.
fn keeps_sorted(key: &PhysicalExprRef, input: &Schema) -> bool {
    if let Some(cast) = key.downcast_ref::<CastExpr>() {
        return cast.expr().data_type(input).is_ok_and(|from| never_decreases(&from, cast.cast_type()));
    }
    key.downcast_ref::<ScalarFunctionExpr>().is_some_and(|call| match call.name() {
        "date_trunc" => never_decreases(call.return_type(), &DataType::Date32),
        name => name == "date_bin",
    })
}

/// The operands of all the filter's equalities, if the column is among them.
fn equated<'a>(filter: &'a FilterExec, column: &Column) -> impl Iterator<Item = &'a PhysicalExprRef> {
    let is_equality =
        |it: &&PhysicalExprRef| it.downcast_ref::<BinaryExpr>().is_some_and(|it| *it.op() == Operator::Eq);
    let equalities = split_conjunction(filter.predicate()).into_iter().filter(is_equality);
    let operands: Vec<_> = equalities.flat_map(|equality| equality.children()).collect();
    let is_among = operands.iter().any(|it| it.downcast_ref::<Column>().is_some_and(|it| it.name() == column.name()));
    if is_among { operands } else { Vec::new() }.into_iter()
}

fn claims_order(plan: &Plan, value: &PhysicalExprRef) -> bool {
    let properties = plan.equivalence_properties();
    let mut claimed = properties.oeq_class().iter().flat_map(|order| order.iter());
    !value.is::<Column>() || claimed.any(|key| properties.eq_group().exprs_equal(&key.expr, value))
}

pub(super) fn has_doubtful_order(plan: &Plan) -> bool {
    plan.output_ordering().is_some_and(|order| order.iter().any(|key| is_doubtful(plan, &key.expr)))
}

fn merge_order(plan: &Plan) -> Option<&LexOrdering> {
    match plan.downcast_ref::<RepartitionExec>() {
        Some(split) => split.input().output_ordering().filter(|_| split.preserve_order()),
        // An exchange between workers may merge its partitions.
        None if plan.is::<UnionExec>() => plan.output_ordering(),
        None => plan.downcast_ref().map(SortPreservingMergeExec::expr),
    }
}

/// Whether the plan claims an order that does not follow from this one.
fn claims_more_than(plan: &Plan, order: &LexOrdering) -> bool {
    let claims = plan.equivalence_properties();
    let mut facts = claims.clone();
    facts.clear_orderings();
    facts.add_ordering(order.clone());
    claims.oeq_class().iter().any(|claim| !facts.ordering_satisfy(claim.clone()).unwrap_or(false))
}

fn is_rank(plan: &Plan, column: &Column) -> bool {
    let mut calls = plan.downcast_ref().into_iter().flat_map(BoundedWindowAggExec::window_expr);
    let kind = calls.find(|call| call.name() == column.name()).and_then(|call| WindowKind::of(call.as_ref()));
    matches!(kind, Some(WindowKind::Standard(_, "row_number" | "rank" | "dense_rank")))
}
