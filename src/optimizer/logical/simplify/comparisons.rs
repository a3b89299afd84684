//! Leaves a bare column on the left of a comparison with a constant, since that is what statistics can answer.

use std::cmp::Ordering;

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::expr::InList;
use datafusion::logical_expr::preimage::PreimageResult;
use datafusion::logical_expr::{BinaryExpr, Expr, ExprSchemable, Like, Operator, binary_expr, cast, lit};

use super::{Rewriter, is_null};
use crate::algebra::expr::{exactly_as, size_of};
use crate::algebra::nesting::MOST_COPIED_PARTS;
use alula_core::error::Result;
use alula_core::kernels::casts::keeps_order;
use alula_core::kernels::zones::{Clock, TO_INSTANT, with_type};

/// So many comparisons are quicker than a lookup.
pub(super) const SHORT_LIST: usize = 3;

/// The values of an operand for which a function gives one result.
struct Preimage {
    expr: Expr,
    start: ScalarValue,
    /// It is left out.
    end: ScalarValue,
}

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
        if let Some(constant) = right.as_literal()
            && let Some(test) = self.with_nearest(&left, op, constant).or_else(|| self.on_clock(&left, op, constant))
        {
            return self.node(test);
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

    /// For a constant that lies between two values of what is cast: `CAST(n AS DECIMAL) < 1.5` becomes `n <= 1`.
    fn with_nearest(&self, tested: &Expr, operator: Operator, constant: &ScalarValue) -> Option<Expr> {
        use Operator::*;
        let Expr::Cast(cast) = tested else { return None };
        let (from, to) = (cast.expr.get_type(self.columns).ok()?, cast.field.data_type());
        if !from.is_primitive() || !keeps_order(&from, to) || constant.data_type() != *to {
            return None;
        }
        // The cast gives an instant's time in UTC, and Arrow's cast back would read that time in the instant's zone.
        let nearest = match (&from, to) {
            (DataType::Timestamp(_, Some(_)), DataType::Timestamp(unit, None)) => {
                constant.cast_to(&DataType::Timestamp(*unit, Some("UTC".into()))).ok()?.cast_to(&from).ok()?
            }
            _ => constant.cast_to(&from).ok()?,
        };
        let operator = match (operator, nearest.cast_to(to).ok()?.partial_cmp(constant)?) {
            (Eq | NotEq | Lt | LtEq | Gt | GtEq, Ordering::Equal) => operator,
            (Lt | LtEq, Ordering::Less) => LtEq,
            (Gt | GtEq, Ordering::Less) => Gt,
            (Lt | LtEq, Ordering::Greater) => Lt,
            (Gt | GtEq, Ordering::Greater) => GtEq,
            _ => return None,
        };
        Some(binary_expr(Expr::clone(&cast.expr), operator, lit(nearest)))
    }

    /// A time that is read in a zone is compared with what that zone's clocks show at the constant instant.
    fn on_clock(&self, tested: &Expr, operator: Operator, instant: &ScalarValue) -> Option<Expr> {
        let zoned @ DataType::Timestamp(unit, Some(_)) = tested.get_type(self.columns).ok()? else { return None };
        let time = match tested {
            Expr::Cast(cast) => &cast.expr,
            Expr::ScalarFunction(call) if TO_INSTANT.is_named(call.name()) => &call.args[0],
            _ => return None,
        };
        let is_local = matches!(time.get_type(self.columns).ok()?, DataType::Timestamp(_, None) | DataType::Date32);
        if !is_local || instant.data_type() != zoned {
            return None;
        }
        let (units, local) = (instant.cast_to(&DataType::Int64).ok()?, DataType::Timestamp(unit, None));
        let shown = timestamp(Clock::of(&zoned).ok()?.steady_time_at(units.try_into().ok()?)?, &local)?;
        Some(binary_expr(cast(time.clone(), local), operator, lit(shown)))
    }

    /// The timestamps that have a date.
    fn day_of(&self, timestamps: &Expr, date: &ScalarValue) -> Option<Preimage> {
        let ScalarValue::Date32(Some(days)) = *date else { return None };
        let data_type = timestamps.get_type(self.columns).ok()?;
        let clock = Clock::of(&data_type).ok()?;
        let start_of = |days: i32| timestamp(clock.start_of_day(days)?, &data_type);
        Some(Preimage { expr: timestamps.clone(), start: start_of(days)?, end: start_of(days.checked_add(1)?)? })
    }

    fn preimage(&self, tested: &Expr, constant: &Expr) -> Result<Option<Preimage>> {
        let Some(value) =
            constant.as_literal().filter(|_| size_of(tested) <= MOST_COPIED_PARTS && !tested.is_volatile())
        else {
            return Ok(None);
        };
        let call = match tested {
            Expr::Cast(cast) if *cast.field.data_type() == DataType::Date32 && cast.expr.try_as_col().is_some() => {
                return Ok(self.day_of(&cast.expr, value));
            }
            Expr::ScalarFunction(call) => call,
            _ => return Ok(None),
        };
        let PreimageResult::Range { expr, interval } = call.func.preimage(&call.args, constant, &self.context)? else {
            return Ok(None);
        };
        let (start, end) = interval.into_bounds();
        // A bound is NULL if its type cannot hold it.
        let is_usable = !start.is_null() && !end.is_null() && !start.data_type().is_floating();
        Ok(is_usable.then_some(Preimage { expr, start, end }))
    }

    /// `date_part('year', d) = 2024` becomes `d >= '2024-01-01' AND d < '2025-01-01'`.
    fn as_range(&self, tested: &Expr, operator: Operator, constant: &Expr) -> Result<Option<Expr>> {
        use Operator::*;
        let Some(Preimage { expr, start, end }) = self.preimage(tested, constant)? else { return Ok(None) };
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

/// A timestamp of the type.
fn timestamp(units: i64, data_type: &DataType) -> Option<ScalarValue> {
    ScalarValue::try_from_array(&with_type(vec![units].into(), data_type).ok()?, 0).ok()
}
