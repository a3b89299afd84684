//! Gives DataFusion's operators and expressions SQL's meaning where their own would be wrong: its integers wrap around,
//! for example, and it tells `0.0` from `-0.0`.
//!
//! ```sql
//! SELECT i + j FROM t WHERE x = y    -- integers i and j, floats x and y
//! -- becomes
//! SELECT (i + j, failing on overflow) FROM t WHERE $canonical(x) = $canonical(y)
//! ```
//!
//! It applies to every query, after the rules that optimize, which know only the plain operators. `overflow` checks
//! arithmetic, `equality` compares floats and intervals, `guards` keeps a failing expression from rows that are ruled
//! out, and `sorted_sets` orders distinct values.

mod equality;
mod guards;
mod overflow;
mod sorted_sets;

use arrow::datatypes::DataType::{self, Interval, Time32, Time64};
use datafusion::common::ScalarValue;
use datafusion::common::tree_node::{Transformed, TransformedResult};
use datafusion::logical_expr::{BinaryExpr, Expr, ExprSchemable, Operator, lit};

use super::each_node;
use crate::algebra::{BoundQuery, ColumnTable, Rel};
use alula_core::error::Result;
use alula_core::exec::aggregate::check_state_size;
use alula_core::kernels::casts::CAST;
use alula_core::kernels::intervals::{ADD_TO_TIME, SHIFT, SUBTRACT_FROM_TIME};
use alula_core::kernels::nulls::MASK_FIELDS;
use alula_core::kernels::quick_casts::has_quick_cast;
use alula_core::kernels::zones::{has_fixed_offset, without_note};
use alula_core::runtime::checkpoint;
use alula_core::tree::TreeWalk;
pub(super) use overflow::WIDE_INTEGER;

pub(super) fn make_exact(query: &mut BoundQuery) -> Result<()> {
    overflow::widen_differences_in_keys(query)?;
    each_node(query, rewrite_node)
}

fn rewrite_node(node: &mut Rel, columns: &mut ColumnTable) -> Result<()> {
    for expr in node.exprs_mut() {
        *expr = exact_expr(std::mem::take(expr), columns)?;
        match expr {
            Expr::AggregateFunction(call) => check_state_size(call.func.name(), &call.params.args)?,
            Expr::WindowFunction(call) => check_state_size(call.fun.name(), &call.params.args)?,
            _ => {}
        }
    }
    guards::guard_arguments(node, columns)?;
    cast_quickly(node, columns)?;
    let sorted = sorted_sets::sort_afterwards(node, columns)?;
    equality::compare_in_operator(node, columns)?;
    node.replace(|node| node.map(sorted));
    Ok(())
}

pub(super) fn exact_expr(expr: Expr, columns: &ColumnTable) -> Result<Expr> {
    if matches!(expr, Expr::Column(_) | Expr::Literal(..)) {
        return Ok(without_note(expr));
    }
    let rewrite = |part| {
        checkpoint::check()?;
        let part = overflow::check(mask_fields(part), columns)?;
        let part = move_time(part, columns)?;
        Ok(Transformed::yes(equality::compare_in_expr(part, columns)?))
    };
    Ok(expr.transform_up(rewrite).data()?)
}

/// `get_field` would show what lies under a NULL, and a cast could fail on it.
fn mask_fields(mut expr: Expr) -> Expr {
    let operand = match &mut expr {
        Expr::ScalarFunction(call) if call.name() == "get_field" => &mut call.args[0],
        Expr::Cast(cast) if cast.field.data_type().is_nested() => cast.expr.as_mut(),
        _ => return expr,
    };
    *operand = MASK_FIELDS.call([std::mem::take(operand)]);
    expr
}

/// DataFusion panics when it works out the range of a constant time of day that an interval moves. It is also slow to
/// move timestamps.
fn move_time(expr: Expr, columns: &ColumnTable) -> Result<Expr> {
    let Expr::BinaryExpr(BinaryExpr { left, op: op @ (Operator::Plus | Operator::Minus), right }) = expr else {
        return Ok(expr);
    };
    let kernel = if op == Operator::Plus { ADD_TO_TIME } else { SUBTRACT_FROM_TIME };
    // The left operand of a long chain is slow to type.
    Ok(match right.get_type(columns)? {
        Interval(_) if matches!(left.get_type(columns)?, Time32(_) | Time64(_)) => kernel.call([*left, *right]),
        Interval(_)
            if let Some(span) = fixed_span(&right, op)
                && has_equal_days(&left.get_type(columns)?) =>
        {
            SHIFT.call([*left, span])
        }
        Time32(_) | Time64(_) if matches!(left.get_type(columns)?, Interval(_)) => kernel.call([*right, *left]),
        _ => Expr::BinaryExpr(BinaryExpr { left, op, right }),
    })
}

/// What is added, if it is a constant without months.
fn fixed_span(interval: &Expr, operator: Operator) -> Option<Expr> {
    let ScalarValue::IntervalMonthDayNano(Some(span)) = interval.as_literal()? else { return None };
    let span = if operator == Operator::Minus { span.checked_neg()? } else { *span };
    (span.months == 0).then(|| lit(ScalarValue::IntervalMonthDayNano(Some(span))))
}

fn has_equal_days(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Timestamp(_, zone) if zone.as_deref().is_none_or(has_fixed_offset))
}

/// DataFusion's operator computes the arguments of an aggregate without keys, and so would use Arrow's casts.
fn cast_quickly(node: &mut Rel, columns: &ColumnTable) -> Result<()> {
    let Rel::Aggregate(aggregate) = node else { return Ok(()) };
    for call in aggregate.calls.iter_mut().filter(|_| aggregate.keys.is_empty()) {
        if let Expr::AggregateFunction(call) = &mut call.expr
            && matches!(call.func.name(), "sum" | "avg")
            && let [argument] = &mut call.params.args[..]
            && let Expr::Cast(cast) = argument
            && has_quick_cast(&cast.expr.get_type(columns)?, cast.field.data_type())
        {
            *argument = CAST.call_as(std::mem::take(&mut cast.expr), cast.field.data_type())?;
        }
    }
    Ok(())
}
