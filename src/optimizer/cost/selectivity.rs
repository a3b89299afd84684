//! The fraction of rows that a condition keeps, if values are spread evenly and columns are independent.

use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{
    BinaryExpr, Column, InListExpr, IsNotNullExpr, IsNullExpr, LikeExpr, Literal, NotExpr,
};
use datafusion::physical_expr::{PhysicalExprRef, ScalarFunctionExpr, split_conjunction};

use super::{Estimate, Facts};
use alula_core::kernels::equality::CANONICAL;
use alula_core::table::{ColumnStats, as_numbers};

/// Of a condition that nothing is known about.
const UNKNOWN: f64 = 0.3;
const LIKE: f64 = 0.1;
/// Only a sample of the files may have been seen, so a range beyond theirs is not taken to be empty.
const LEAST_OF_A_RANGE: f64 = 0.001;

pub(super) fn filter(estimate: &mut Estimate, conditions: &[PhysicalExprRef]) {
    let before = estimate.columns.clone();
    let conditions = conditions.iter().flat_map(split_conjunction);
    let fraction: f64 = conditions.map(|condition| narrow(condition, &mut estimate.columns)).product();
    for (after, before) in estimate.columns.iter_mut().zip(before) {
        // A value stays if any of its rows does.
        let staying = 1.0 - (1.0 - fraction).powf((estimate.rows / before.values.distinct).max(1.0));
        after.values.distinct = after.values.distinct.min(before.values.distinct * staying).max(1.0);
    }
    estimate.rows *= fraction;
}

pub fn selectivity(condition: &PhysicalExprRef, columns: &[Facts]) -> f64 {
    judge(condition, columns).0
}

/// Also notes what is left of the column that the condition is about, so that two bounds make one range.
fn narrow(condition: &PhysicalExprRef, columns: &mut [Facts]) -> f64 {
    let (fraction, narrowed) = judge(condition, columns);
    if let Some((column, values)) = narrowed {
        columns[column].values = values;
    }
    fraction
}

type Judgement = (f64, Option<(usize, ColumnStats)>);

fn judge(condition: &PhysicalExprRef, columns: &[Facts]) -> Judgement {
    let values_of = |expr| Facts::of(expr, columns).values;
    let fraction = if let Some(binary) = condition.downcast_ref::<BinaryExpr>() {
        match binary.op() {
            Operator::And => {
                let mut columns = columns.to_vec();
                split_conjunction(condition).into_iter().map(|part| narrow(part, &mut columns)).product()
            }
            Operator::Or => {
                1.0 - (1.0 - selectivity(binary.left(), columns)) * (1.0 - selectivity(binary.right(), columns))
            }
            operator => match operator.swap().filter(|_| binary.left().is::<Literal>()) {
                Some(swapped) => return compare(binary.right(), swapped, binary.left(), columns),
                None => return compare(binary.left(), *operator, binary.right(), columns),
            },
        }
    } else if let Some(list) = condition.downcast_ref::<InListExpr>() {
        let listed = (list.len() as f64 / values_of(list.expr()).distinct).min(1.0);
        return keep(list.expr(), if list.negated() { (1.0 - listed).max(LIKE) } else { listed }, None, columns);
    } else if let Some(like) = condition.downcast_ref::<LikeExpr>() {
        if like.negated() { 1.0 - LIKE } else { LIKE }
    } else if let Some(call) =
        condition.downcast_ref::<ScalarFunctionExpr>().filter(|call| call.name().ends_with("like"))
    {
        if call.name().starts_with("not_") { 1.0 - LIKE } else { LIKE }
    } else if let Some(not) = condition.downcast_ref::<NotExpr>() {
        (1.0 - selectivity(not.arg(), columns)).max(LIKE)
    } else if let Some(test) = condition.downcast_ref::<IsNullExpr>() {
        // An outer join makes NULLs that no footer counts.
        Some(values_of(test.arg()).null_fraction).filter(|fraction| *fraction > 0.0).unwrap_or(LIKE)
    } else if let Some(test) = condition.downcast_ref::<IsNotNullExpr>() {
        1.0 - values_of(test.arg()).null_fraction
    } else {
        UNKNOWN
    };
    (fraction, None)
}

fn compare(left: &PhysicalExprRef, operator: Operator, right: &PhysicalExprRef, columns: &[Facts]) -> Judgement {
    use Operator::*;
    let values = Facts::of(left, columns).values;
    let equal = 1.0 / values.distinct.max(Facts::of(right, columns).values.distinct);
    let bound = || {
        let number = as_numbers(&right.downcast_ref::<Literal>()?.value().to_array().ok()?)?.iter().next()??;
        values.range.zip(Some(number).filter(|number| number.is_finite()))
    };
    match (operator, bound()) {
        (Eq | IsNotDistinctFrom, _) if right.is::<Literal>() => keep(left, equal, None, columns),
        (Eq | IsNotDistinctFrom, _) => (equal, None),
        (NotEq | IsDistinctFrom, _) => ((1.0 - equal).max(0.5), None),
        (Lt | LtEq | Gt | GtEq, Some(((least, most), bound))) if least < most => {
            let bound = bound.clamp(least, most);
            let range = if matches!(operator, Lt | LtEq) { (least, bound) } else { (bound, most) };
            let fraction = (range.1 - range.0) / (most - least) * (1.0 - equal);
            let fraction = fraction + if matches!(operator, LtEq | GtEq) { equal } else { 0.0 };
            keep(left, fraction.max(LEAST_OF_A_RANGE), Some(range), columns)
        }
        _ => (UNKNOWN, None),
    }
}

/// Keeps a `fraction` of the values of `expr`, and none of its NULLs.
fn keep(expr: &PhysicalExprRef, fraction: f64, range: Option<(f64, f64)>, columns: &[Facts]) -> Judgement {
    let values = Facts::of(expr, columns).values;
    let distinct = (values.distinct * fraction).max(1.0);
    let left = ColumnStats { distinct, range: range.or(values.range), null_fraction: 0.0, ..values };
    let canonical = expr.downcast_ref::<ScalarFunctionExpr>().filter(|call| CANONICAL.is_named(call.name()));
    let expr = canonical.map_or(expr, |call| &call.args()[0]);
    (fraction * (1.0 - values.null_fraction), expr.downcast_ref::<Column>().map(|column| (column.index(), left)))
}
