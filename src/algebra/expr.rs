//! Going through expressions whose columns are ids, and making the few that plans are glued with.

use std::collections::{BTreeSet, HashMap, HashSet};

use arrow::datatypes::{DataType, FieldRef};
use datafusion::common::tree_node::{Transformed, TreeNodeRecursion};
use datafusion::common::{Column, ScalarValue};
use datafusion::functions_window::row_number::row_number_udwf;
use datafusion::logical_expr::expr::{AggregateFunction, WindowFunction};
use datafusion::logical_expr::utils::split_conjunction_owned;
use datafusion::logical_expr::{
    BinaryExpr, Case, Expr, ExprSchemable, Operator, SortExpr, WindowFrame, binary_expr, lit,
};

use super::{ColumnTable, Id, Item};
use alula_core::kernels::equality::has_equal_forms;
use alula_core::tree::TreeWalk;

/// An expression that uses a computed column twice doubles with each one that is written out in it.
const MOST_INLINED_PARTS: usize = 1000;
/// One that uses it once still gets deeper, and is gone through again at each step.
const MOST_INLINED_DEPTH: usize = 32;

pub fn column(id: &str) -> Expr {
    Expr::Column(Column::new_unqualified(id))
}

pub fn as_column(expr: &Expr) -> Option<&Id> {
    expr.try_as_col().map(|column| &column.name)
}

/// The value of a subplan of one column, which is found before the query runs.
pub fn scalar_subquery(subplan: usize, field: FieldRef) -> Expr {
    Expr::ScalarVariable(field, vec![subplan.to_string()])
}

pub fn as_scalar_subquery(expr: &Expr) -> Option<usize> {
    if let Expr::ScalarVariable(_, name) = expr { name[0].parse().ok() } else { None }
}

pub fn for_each_part<'a>(expr: &'a Expr, mut visit: impl FnMut(&'a Expr)) {
    // The closure never fails.
    let _ = expr.apply(|part| {
        visit(part);
        Ok(TreeNodeRecursion::Continue)
    });
}

pub fn any_part(expr: &Expr, mut test: impl FnMut(&Expr) -> bool) -> bool {
    expr.exists(|part| Ok(test(part))).unwrap_or(true)
}

pub fn for_each_column<'a>(expr: &'a Expr, mut visit: impl FnMut(&'a Id)) {
    for_each_part(expr, |part| as_column(part).into_iter().for_each(&mut visit));
}

pub fn any_column(expr: &Expr, mut test: impl FnMut(&Id) -> bool) -> bool {
    any_part(expr, |part| as_column(part).is_some_and(&mut test))
}

pub fn columns_of<'a>(exprs: impl IntoIterator<Item = &'a Expr>) -> BTreeSet<&'a str> {
    let mut columns = BTreeSet::new();
    exprs.into_iter().for_each(|expr| for_each_column(expr, |id| _ = columns.insert(id.as_str())));
    columns
}

pub fn size_of(expr: &Expr) -> usize {
    let mut parts = 0;
    for_each_part(expr, |_| parts += 1);
    parts
}

/// Replaces each outermost part for which `replacement` has something.
pub fn replace_parts(expr: &mut Expr, mut replacement: impl FnMut(&Expr) -> Option<Expr>) {
    let replace = |part: Expr| match replacement(&part) {
        Some(new) => Ok(Transformed::new(new, true, TreeNodeRecursion::Jump)),
        None => Ok(Transformed::no(part)),
    };
    // The closure never fails.
    *expr = std::mem::take(expr).transform_down(replace).map(|done| done.data).unwrap_or_default();
}

pub fn substitute(expr: &mut Expr, mut replacement: impl FnMut(&Id) -> Option<Expr>) {
    replace_parts(expr, |part| replacement(as_column(part)?));
}

pub fn rename(expr: &mut Expr, new_ids: &HashMap<Id, Id>) {
    substitute(expr, |id| new_ids.get(id).map(|new| column(new)));
}

/// The expression with the `items` written out, unless one of them is volatile or that makes it far larger.
pub fn inlined(expr: &Expr, items: &[Item]) -> Option<Expr> {
    let (mut inlined, mut added, mut is_volatile) = (expr.clone(), 0, false);
    substitute(&mut inlined, |id| {
        let item = items.iter().find(|item| item.id == *id)?;
        added += size_of(&item.expr) - 1;
        is_volatile |= item.expr.is_volatile();
        (added <= MOST_INLINED_PARTS).then(|| item.expr.clone())
    });
    let depth_of = |expr| super::nesting::nesting_of(expr, &|_| true);
    let is_shallow = || depth_of(&inlined) <= MOST_INLINED_DEPTH.max(depth_of(expr));
    let is_small =
        added == 0 || added <= MOST_INLINED_PARTS && size_of(&inlined) <= 10 * MOST_INLINED_PARTS && is_shallow();
    (is_small && !is_volatile).then_some(inlined)
}

pub fn conjuncts(expr: Expr) -> Vec<Expr> {
    let mut conjuncts = split_conjunction_owned(expr);
    conjuncts.retain(|conjunct| *conjunct != lit(true));
    conjuncts
}

/// Two calls of a volatile function are not repeats.
pub fn without_repeats(conditions: Vec<Expr>) -> Vec<Expr> {
    let mut seen = HashSet::new();
    let is_new: Vec<bool> = conditions.iter().map(|it| seen.insert(it) || it.is_volatile()).collect();
    conditions.into_iter().zip(is_new).filter_map(|(condition, is_new)| is_new.then_some(condition)).collect()
}

/// `AND` or `OR` of any number of terms, as a balanced tree.
pub fn chain(operator: Operator, mut terms: Vec<Expr>) -> Expr {
    if terms.len() < 2 {
        return terms.pop().unwrap_or(lit(operator == Operator::And));
    }
    let right = terms.split_off(terms.len().div_ceil(2));
    binary_expr(chain(operator, terms), operator, chain(operator, right))
}

pub fn all(conditions: Vec<Expr>) -> Expr {
    chain(Operator::And, conditions)
}

/// Whether a pair of rows matches in a mark join: false unless all `conditions` are true, and else the `comparison`.
pub fn verdict(conditions: Vec<Expr>, comparison: Vec<Expr>) -> Expr {
    let is_pair = (!conditions.is_empty()).then(|| all(conditions).is_true());
    all(is_pair.into_iter().chain(comparison).collect())
}

pub fn same(left: Expr, right: Expr) -> Expr {
    binary_expr(left, Operator::IsNotDistinctFrom, right)
}

/// `CASE WHEN condition THEN value ELSE otherwise END`.
pub fn choose(condition: Expr, value: Expr, otherwise: Option<Expr>) -> Expr {
    Expr::Case(Case::new(None, vec![(Box::new(condition), Box::new(value))], otherwise.map(Box::new)))
}

/// It counts from 1, as an unsigned number.
pub fn row_number(partition_by: Vec<Expr>, order_by: Vec<SortExpr>) -> Expr {
    let mut call = WindowFunction::new(row_number_udwf(), Vec::new());
    call.params.window_frame = WindowFrame::new((!order_by.is_empty()).then_some(true));
    (call.params.partition_by, call.params.order_by) = (partition_by, order_by);
    call.into()
}

pub fn as_aggregate(expr: &Expr) -> Option<&AggregateFunction> {
    if let Expr::AggregateFunction(call) = expr { Some(call) } else { None }
}

/// The values that one node compares with each other. The one that is likely to be the largest comes last.
pub fn compared_operands(expr: &mut Expr) -> Vec<&mut Expr> {
    use Operator::*;
    match expr {
        Expr::BinaryExpr(BinaryExpr {
            left,
            op: Eq | NotEq | Lt | LtEq | Gt | GtEq | IsDistinctFrom | IsNotDistinctFrom,
            right,
        }) => vec![right, left],
        Expr::Between(test) => vec![&mut test.low, &mut test.high, &mut test.expr],
        Expr::InList(test) => test.list.iter_mut().chain([&mut *test.expr]).collect(),
        Expr::Case(Case { expr: Some(subject), when_then_expr: branches, .. }) => {
            branches.iter_mut().map(|(test, _)| test).chain([subject]).map(|it| &mut **it).collect()
        }
        _ => Vec::new(),
    }
}

/// A comparison whose operands are each of one side alone.
pub struct Comparison<'a> {
    pub left: &'a Expr,
    pub operator: Operator,
    pub right: &'a Expr,
}

/// The operands are turned so that the `right` one has the columns that are `on_right`, and the `left` one the others.
pub fn as_comparison<'a>(condition: &'a Expr, on_right: impl Fn(&Id) -> bool) -> Option<Comparison<'a>> {
    use Operator::*;
    let Expr::BinaryExpr(BinaryExpr { left, op, right }) = condition else { return None };
    if !matches!(op, Eq | NotEq | Lt | LtEq | Gt | GtEq | IsNotDistinctFrom) || condition.is_volatile() {
        return None;
    }
    let sides = |operand| (any_column(operand, |id| !on_right(id)), any_column(operand, &on_right));
    match (sides(left), sides(right)) {
        ((true, false), (false, true)) => Some(Comparison { left, operator: *op, right }),
        ((false, true), (true, false)) => Some(Comparison { left: right, operator: op.swap()?, right: left }),
        _ => None,
    }
}

/// Whether some value of a column could make it raise an error. If so, it is not evaluated on rows that the query
/// does not ask it of.
pub fn may_fail(expr: &Expr, columns: &ColumnTable) -> bool {
    let is_safe_divisor = |divisor: &Expr| match divisor {
        Expr::Cast(cast) => cast.expr.as_literal().is_some(),
        other => other.as_literal().is_some(),
    };
    any_part(expr, |part| match part {
        Expr::BinaryExpr(BinaryExpr { op: Operator::Divide | Operator::Modulo, right, .. }) => !is_safe_divisor(right),
        Expr::Cast(cast) if cast.expr.as_literal().is_none() => {
            !cast.expr.get_type(columns).is_ok_and(|from| is_safe_cast(&from, cast.field.data_type()))
        }
        Expr::ScalarFunction(call) => {
            !matches!(call.name(), "coalesce" | "nullif" | "get_field") && any_column(part, |_| true)
        }
        _ => false,
    })
}

fn is_safe_cast(from: &DataType, to: &DataType) -> bool {
    let widens = from.primitive_width() < to.primitive_width();
    from == to
        || from.is_null()
        || to.is_string() && (from.is_string() || from.is_primitive())
        || from.is_numeric() && to.is_floating()
        || from.is_integer() && widens && (to.is_signed_integer() || to.is_decimal())
        || from.is_decimal() && to.is_decimal()
}

/// The value in another type, if a cast back gives it again.
pub fn exactly_as(value: &ScalarValue, data_type: &DataType) -> Option<ScalarValue> {
    value.cast_to(data_type).ok().filter(|it| it.cast_to(&value.data_type()).is_ok_and(|back| back == *value))
}

pub fn is_false_or_null(expr: &Expr) -> bool {
    expr.as_literal().is_some_and(|value| value.is_null() || *value == ScalarValue::from(false))
}

/// Whether nothing can tell the two apart where they are equal. `0.0 = -0.0`, and two lists may differ likewise.
pub fn are_interchangeable(left: &Expr, right: &Expr, columns: &ColumnTable) -> bool {
    let (Ok(left), Ok(right)) = (left.get_type(columns), right.get_type(columns)) else { return false };
    left == right && !has_equal_forms(&left) && !left.is_nested()
}

/// Columns of which each makes it NULL by being NULL.
pub fn strict_columns(expr: &Expr) -> Vec<&Id> {
    use Operator::*;
    match expr {
        Expr::Column(column) => vec![&column.name],
        Expr::BinaryExpr(BinaryExpr { left, op: Eq | NotEq | Lt | LtEq | Gt | GtEq, right })
        | Expr::BinaryExpr(BinaryExpr { left, op: Plus | Minus | Multiply | Divide | Modulo, right }) => {
            [strict_columns(left), strict_columns(right)].concat()
        }
        Expr::Not(operand) | Expr::Negative(operand) => strict_columns(operand),
        Expr::Cast(cast) => strict_columns(&cast.expr),
        Expr::Like(like) => strict_columns(&like.expr),
        Expr::InList(test) if !test.list.is_empty() => strict_columns(&test.expr),
        _ => Vec::new(),
    }
}

/// Columns of which each keeps the condition from being true by being NULL.
pub fn rejected_columns(condition: &Expr) -> Vec<&Id> {
    match condition {
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::And, right }) => {
            [rejected_columns(left), rejected_columns(right)].concat()
        }
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Or, right }) => {
            let on_right = BTreeSet::from_iter(rejected_columns(right));
            rejected_columns(left).into_iter().filter(|id| on_right.contains(id)).collect()
        }
        Expr::IsTrue(operand) => rejected_columns(operand),
        Expr::IsNotNull(operand) | Expr::IsFalse(operand) => strict_columns(operand),
        _ => strict_columns(condition),
    }
}
