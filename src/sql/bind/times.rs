//! Dates and times of different types that meet, where DataFusion refuses them or cuts one short.

use arrow::datatypes::{DataType, IntervalUnit, TimeUnit};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{BinaryExpr, Expr, ExprSchemable, Operator, cast};

use super::Binder;
use super::coerce::Bound;
use super::error::Result;
use super::expr::needs_microseconds;
use super::floats::type_of;
use crate::algebra::expr::{compared_operands, for_each_part};
use alula_core::kernels::intervals::{DAY, WHOLE_STEPS, nanoseconds_in, step_of};

/// Casts the operands of one node.
pub(super) fn align_times(expr: &mut Expr) {
    match expr {
        Expr::BinaryExpr(binary) if binary.op == Operator::Minus => {
            align_difference([&mut binary.left, &mut binary.right]);
        }
        _ => align(compared_operands(expr)),
    }
}

fn is_time(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Time32(_) | DataType::Time64(_))
}

/// A date becomes a timestamp like the one that it meets, and so do texts if one is beyond nanoseconds' years. A time of
/// day that meets text gets the finest unit.
fn align(operands: Vec<&mut Expr>) {
    let types: Vec<_> = operands.iter().map(|operand| type_of(operand)).collect();
    let timestamp = types.iter().find(|data_type| matches!(data_type, DataType::Timestamp(..)));
    let has_text = types.iter().any(DataType::is_string);
    let mut texts = operands.iter().filter_map(|operand| operand.as_literal()?.try_as_str()?);
    let stays_in_microseconds =
        matches!(timestamp, Some(DataType::Timestamp(TimeUnit::Microsecond, _))) && texts.any(needs_microseconds);
    for (operand, data_type) in operands.into_iter().zip(&types) {
        let wanted = match data_type {
            DataType::Date32 | DataType::Date64 => timestamp.cloned(),
            text if text.is_string() && stays_in_microseconds => timestamp.cloned(),
            time => (has_text && is_time(time)).then_some(DataType::Time64(TimeUnit::Nanosecond)),
        };
        if let Some(wanted) = wanted.filter(|wanted| wanted != data_type) {
            *operand = cast(std::mem::take(operand), wanted);
        }
    }
}

/// If one operand is an instant, the other becomes one. Arrow would take it to be in UTC.
fn align_difference(operands: [&mut Expr; 2]) {
    let types = [type_of(operands[0]), type_of(operands[1])];
    let zone = types.iter().find_map(|it| if let DataType::Timestamp(_, zone) = it { zone.clone() } else { None });
    for (operand, data_type) in operands.into_iter().zip(types) {
        let unit = match data_type {
            DataType::Timestamp(unit, own) if own != zone => unit,
            DataType::Date32 | DataType::Date64 if zone.is_some() => TimeUnit::Nanosecond,
            _ => continue,
        };
        *operand = cast(std::mem::take(operand), DataType::Timestamp(unit, zone.clone()));
    }
}

impl Binder<'_> {
    /// For `moved + span` and `moved - span`, whose result has the unit of what is moved. If the span is a finer
    /// duration or literal, as in `date + INTERVAL '36 hours'`, that unit is made finer too. Other intervals are checked.
    pub(super) fn keep_whole_span(&mut self, mut moved: Bound, mut span: Bound) -> Result<(Bound, Bound)> {
        let step = match moved.data_type() {
            DataType::Duration(_) => None,
            other => step_of(other),
        };
        let Some(step) = step.filter(|step| *step > 1) else { return Ok((moved, span)) };
        let unit = match span.data_type() {
            DataType::Duration(unit) if nanoseconds_in(*unit) < step && !self.is_whole(&span.expr, step) => Some(*unit),
            DataType::Interval(_) => unit_for_literals(&span.expr, step),
            _ => None,
        };
        if let Some(unit) = unit {
            let finer = match moved.data_type() {
                DataType::Timestamp(_, zone) => DataType::Timestamp(unit, zone.clone()),
                time if is_time(time) => DataType::Time64(TimeUnit::Nanosecond),
                _ => DataType::Timestamp(unit, None),
            };
            moved = self.cast_to(moved, &finer)?;
        }
        if matches!(span.data_type(), DataType::Interval(_)) && span.expr.as_literal().is_none() {
            span.expr = WHOLE_STEPS.call_as(span.expr, moved.data_type())?;
        }
        Ok((moved, span))
    }

    /// The `operator` is `*` or `/`.
    pub(super) fn scale_interval(&mut self, span: Bound, operator: Operator, number: Bound) -> Result<Bound> {
        let span = self.cast_to(span, &DataType::Interval(IntervalUnit::MonthDayNano))?;
        let arguments = vec![span, self.cast_to(number, &DataType::Float64)?];
        self.call_primitive(
            if operator == Operator::Divide { "$divide_interval" } else { "$multiply_interval" },
            arguments,
        )
    }

    /// Whether a time or a duration is known to be a multiple of so many nanoseconds, though its type may be finer.
    fn is_whole(&self, value: &Expr, step: i64) -> bool {
        let is_whole_literal = |literal: &ScalarValue| {
            let nanoseconds = literal.cast_to(&DataType::Timestamp(TimeUnit::Nanosecond, None));
            matches!(nanoseconds, Ok(ScalarValue::TimestampNanosecond(count, _)) if count.unwrap_or(0) % step == 0)
        };
        match value {
            Expr::Cast(cast) if step < DAY => self.is_whole(&cast.expr, step),
            Expr::Literal(literal, _) if literal.data_type().is_string() => is_whole_literal(literal),
            Expr::Negative(operand) => self.is_whole(operand, step),
            Expr::BinaryExpr(BinaryExpr { left, op: Operator::Plus | Operator::Minus, right }) if step < DAY => {
                self.is_whole(right, step) && self.is_whole(left, step)
            }
            _ => value.get_type(&self.columns).ok().and_then(|it| step_of(&it)).is_some_and(|own| own >= step),
        }
    }
}

/// A unit that holds the intervals that are written in the expression, unless steps of so many nanoseconds do.
fn unit_for_literals(span: &Expr, step: i64) -> Option<TimeUnit> {
    let mut unit = None;
    for_each_part(span, |part| {
        if let Some(ScalarValue::IntervalMonthDayNano(Some(interval))) = part.as_literal()
            && interval.nanoseconds % step != 0
        {
            // Nanoseconds do not reach the year 9999.
            let needed = if interval.nanoseconds % 1000 == 0 { TimeUnit::Microsecond } else { TimeUnit::Nanosecond };
            unit = unit.max(Some(needed));
        }
    });
    unit
}
