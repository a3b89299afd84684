//! Leaves a bare column on the left of a comparison with a constant, since that is what statistics can answer.

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::expr::InList;
use datafusion::logical_expr::preimage::PreimageResult;
use datafusion::logical_expr::{BinaryExpr, Expr, ExprSchemable, Like, Operator, binary_expr, lit};

use super::{Rewriter, is_null};
use crate::algebra::expr::exactly_as;
use crate::error::Result;
use crate::kernels::numbers::scale_of;
use crate::kernels::zones::is_utc;

/// So many comparisons are quicker than a lookup.
pub(super) const SHORT_LIST: usize = 3;

impl Rewriter<'_> {
    pub(super) fn comparison(&self, BinaryExpr { left, op, right }: BinaryExpr) -> Result<Expr> {
        use Operator::*;
        let (left, op, right) = match (&*left, &*right, op.swap()) {
            (Expr::Literal(..), _, Some(swapped)) => (*right, swapped, *left),
            // So that `a = b` and `b = a` are one condition.
            (Expr::Column(first), Expr::Column(second), Some(swapped)) if second > first => (*right, swapped, *left),
            _ => (*left, op, *right),
        };
        if let (Eq | NotEq, Some(ScalarValue::Boolean(Some(value)))) = (op, right.as_literal()) {
            return Ok(if *value == (op == Eq) { left } else { self.not(left) });
        }
        if !matches!(op, AtArrow | ArrowAt)
            && let Some((operand, mut values)) =
                self.without_cast(&left, std::slice::from_ref(&right), matches!(op, Eq | NotEq))
        {
            return self.node(binary_expr(operand, op, values.remove(0)));
        }
        Ok(self.as_range(&left, op, &right)?.unwrap_or_else(|| binary_expr(left, op, right)))
    }

    /// What is cast, and the constants in its type, if comparing those gives the same.
    fn without_cast(&self, tested: &Expr, constants: &[Expr], is_equality: bool) -> Option<(Expr, Vec<Expr>)> {
        let Expr::Cast(cast) = tested else { return None };
        let (from, to) = (cast.expr.get_type(self.columns).ok()?, cast.field.data_type());
        if !(keeps_order(&from, to) || is_equality && from.is_integer() && to.is_string()) {
            return None;
        }
        let uncast =
            |constant: &Expr| exactly_as(constant.as_literal().filter(|it| it.data_type() == *to)?, &from).map(lit);
        let constants = constants.iter().map(uncast).collect::<Option<_>>()?;
        Some((Expr::clone(&cast.expr), constants))
    }

    /// `date_part('year', d) = 2024` becomes `d >= '2024-01-01' AND d < '2025-01-01'`.
    fn as_range(&self, tested: &Expr, operator: Operator, constant: &Expr) -> Result<Option<Expr>> {
        use Operator::*;
        let Expr::ScalarFunction(call) = tested else { return Ok(None) };
        if constant.as_literal().is_none() || tested.is_volatile() {
            return Ok(None);
        }
        let PreimageResult::Range { expr, interval } = call.func.preimage(&call.args, constant, &self.context)? else {
            return Ok(None);
        };
        let (start, end) = interval.into_bounds();
        // A bound is NULL if its type cannot hold it.
        if start.is_null() || end.is_null() || start.data_type().is_floating() {
            return Ok(None);
        }
        let test = |operator, bound: &ScalarValue| self.node(binary_expr(expr.clone(), operator, lit(bound.clone())));
        Ok(Some(match operator {
            Lt | GtEq => test(operator, &start)?,
            LtEq => test(Lt, &end)?,
            Gt => test(GtEq, &end)?,
            Eq => self.junction(And, vec![test(GtEq, &start)?, test(Lt, &end)?]),
            NotEq => self.junction(Or, vec![test(Lt, &start)?, test(GtEq, &end)?]),
            _ => return Ok(None),
        }))
    }

    pub(super) fn in_list(&self, InList { expr: tested, list, negated }: InList) -> Result<Expr> {
        if is_null(&tested) && !list.is_empty() {
            return Ok(lit(ScalarValue::Boolean(None)));
        }
        if let Some((operand, list)) = self.without_cast(&tested, &list, true) {
            return self.node(operand.in_list(list, negated));
        }
        let is_cheap = |item: &Expr| {
            tested.try_as_col().is_some() || matches!(self.as_range(&tested, Operator::Eq, item), Ok(Some(_)))
        };
        if list.len() > SHORT_LIST || list.len() > 1 && !list.iter().all(is_cheap) {
            return Ok(tested.in_list(list, negated));
        }
        let tests = list.into_iter().map(|item| self.node(Expr::clone(&tested).eq(item))).collect::<Result<_>>()?;
        let is_in = self.junction(Operator::Or, tests);
        Ok(if negated { self.not(is_in) } else { is_in })
    }

    /// Without a wildcard it is an equality.
    pub(super) fn like(&self, test: Like) -> Result<Expr> {
        if is_null(&test.expr) || is_null(&test.pattern) {
            return Ok(lit(ScalarValue::Boolean(None)));
        }
        let pattern = test.pattern.as_literal().and_then(ScalarValue::try_as_str).flatten();
        let is_plain = pattern.is_some_and(|pattern| !pattern.contains(['%', '_', test.escape_char.unwrap_or('\\')]));
        let have_one_type = test.expr.get_type(self.columns)? == test.pattern.get_type(self.columns)?;
        if !is_plain || test.case_insensitive || !have_one_type {
            return Ok(Expr::Like(test));
        }
        self.node(binary_expr(*test.expr, if test.negated { Operator::NotEq } else { Operator::Eq }, *test.pattern))
    }
}

/// Whether the cast, where it succeeds, leaves each value less than those that it was less than.
fn keeps_order(from: &DataType, to: &DataType) -> bool {
    use DataType::*;
    match (from, to) {
        _ if from == to => true,
        (Dictionary(_, values), _) => **values == *to || keeps_order(values, to),
        (Date32, Date64) => true,
        (Date32, Timestamp(_, zone)) => zone.as_deref().is_none_or(is_utc),
        (Timestamp(unit, own_zone), Timestamp(new_unit, zone)) => {
            unit <= new_unit && (own_zone.is_some() || zone.as_deref().is_none_or(is_utc))
        }
        _ => {
            from.is_string() && to.is_string() || scale_of(from).zip(scale_of(to)).is_some_and(|(old, new)| old <= new)
        }
    }
}
