//! The zone in which a time without one becomes an instant, and an instant the time on a clock.
//!
//! It is the session's. Arrow would use the zone of the instant's type in one direction, and UTC in the other.
//!
//! `instant AT TIME ZONE zone` is the exception. In SQL it is the time on that zone's clocks, but its type here is an
//! instant in that zone. So its field is marked, and whatever it meets is read in its zone.
//!
//! `timestamp AT TIME ZONE zone` is an instant whose type names that zone too. Another mark has it taken apart in the
//! session's zone all the same. A file's column has no mark, and keeps its own zone until the session's is set.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, IntervalUnit, TimeUnit};
use datafusion::common::ScalarValue;
use datafusion::common::tree_node::{Transformed, TransformedResult};
use datafusion::functions::datetime::expr_fn::to_local_time;
use datafusion::logical_expr::{BinaryExpr, Cast, Expr, Operator, TryCast, cast, lit, try_cast};
use datafusion::sql::sqlparser::ast::{self, Value, ValueWithSpan};

use super::Binder;
use super::coerce::Bound;
use super::error::Result;
use super::floats::type_of;
use crate::algebra::expr::{any_part, replace_parts};
use crate::catalog::DEFAULT_TIME_ZONE;
use alula_core::kernels::zones::{
    self, ADD_INTERVAL, CAST_IN_ZONE, PARSE_INSTANT, TO_INSTANT, TRY_PARSE_INSTANT, has_fixed_offset, is_utc,
    reads_clock,
};
use alula_core::tree::TreeWalk;

/// The key of the mark in a field's metadata. It does not outlast the binder.
pub(super) const CLOCK_TIME: &str = "alula:clock_time";
const IS_CLOCK_TIME: &str = "true";
const IS_INSTANT: &str = "false";

fn zone_of(data_type: &DataType) -> Option<&Arc<str>> {
    if let DataType::Timestamp(_, zone) = data_type { zone.as_ref() } else { None }
}

fn mark_of(field: &Field) -> Option<&str> {
    field.metadata().get(CLOCK_TIME).map(String::as_str)
}

/// The zone of the first operand that is the time on a clock.
pub(super) fn clock_zone(operands: &[Bound]) -> Option<Arc<str>> {
    zone_of(first_marked(operands).filter(|field| mark_of(field) == Some(IS_CLOCK_TIME))?.data_type()).cloned()
}

/// A time on a clock comes before an instant.
pub(super) fn first_marked(operands: &[Bound]) -> Option<&FieldRef> {
    let with = |mark| operands.iter().map(|operand| &operand.field).find(|field| mark_of(field) == Some(mark));
    with(IS_CLOCK_TIME).or_else(|| with(IS_INSTANT))
}

/// Marks a timestamp in the zone of a marked operand, and nothing else.
pub(super) fn pass_mark(result: &mut FieldRef, marked: &Field) {
    let mut metadata = result.metadata().clone();
    metadata.remove(CLOCK_TIME);
    if zone_of(result.data_type()) == zone_of(marked.data_type()) {
        metadata.extend(mark_of(marked).map(|mark| (CLOCK_TIME.to_owned(), mark.to_owned())));
    }
    Arc::make_mut(result).set_metadata(metadata);
}

impl Binder<'_> {
    pub(super) fn time_zone(&self) -> Arc<str> {
        self.session.time_zone.clone().unwrap_or_else(|| DEFAULT_TIME_ZONE.into())
    }

    pub(super) fn at_time_zone(&mut self, timestamp: &ast::Expr, zone: &ast::Expr) -> Result<Bound> {
        let ast::Expr::Value(ValueWithSpan { value: Value::SingleQuotedString(zone), span: _ }) = zone else {
            let arguments = self.exprs([zone, timestamp])?;
            return self.call_macro("timezone", arguments);
        };
        zones::parse(zone)?;
        let zone: Arc<str> = zone.as_str().into();
        let timestamp = self.expr(timestamp)?;
        let timestamp = self.without_clock_zone(timestamp)?;
        let is_instant = zone_of(timestamp.data_type()).is_some();
        let zoned = DataType::Timestamp(TimeUnit::Nanosecond, Some(Arc::clone(&zone)));
        let mut result = self.combine_in_zone(vec![timestamp], &zone, |mut it| cast(it.remove(0), zoned))?;
        let mark = if is_instant { IS_CLOCK_TIME } else { IS_INSTANT };
        Arc::make_mut(&mut result.field).set_metadata(HashMap::from([(CLOCK_TIME.to_owned(), mark.to_owned())]));
        if self.session.is_inserting { self.without_clock_zone(result) } else { Ok(result) }
    }

    /// Gives a time on a clock its type in SQL, which has no zone.
    pub(super) fn without_clock_zone(&mut self, value: Bound) -> Result<Bound> {
        if clock_zone(std::slice::from_ref(&value)).is_none() {
            return Ok(value);
        }
        let written = value.written.clone();
        let clock_time = DataType::Timestamp(TimeUnit::Nanosecond, None);
        Ok(self.apply([value], |[value]| cast(value, clock_time))?.written_as(written))
    }
}

/// For a shape whose casts are explicit.
pub(super) fn read_in_zone(shape: Expr, zone: &Arc<str>) -> Result<Expr> {
    let rewrite = |part: Expr| {
        let replacement = match &part {
            Expr::Cast(it) => cast_in_zone(&it.expr, it.field.data_type(), zone, false)?,
            Expr::TryCast(it) => cast_in_zone(&it.expr, it.field.data_type(), zone, true)?,
            Expr::BinaryExpr(binary) => add_interval(binary),
            _ => None,
        };
        Ok(replacement.map_or(Transformed::no(part), Transformed::yes))
    };
    let shape = shape.transform_up(|part| Ok(Transformed::yes(take_apart_in_zone(part, zone)))).data()?;
    Ok(shape.transform_up(rewrite).data()?)
}

/// Hands a marked instant over in the `zone`, if the node looks at its calendar.
fn take_apart_in_zone(mut node: Expr, zone: &Arc<str>) -> Expr {
    let is_marked =
        |part: &Expr| matches!(part, Expr::OuterReferenceColumn(field, _) if mark_of(field) == Some(IS_INSTANT));
    let is_calendar_part =
        |to: &Field| matches!(to.data_type(), DataType::Date32 | DataType::Time32(_) | DataType::Time64(_));
    let looks_at_calendar = match &node {
        Expr::Cast(Cast { field, .. }) | Expr::TryCast(TryCast { field, .. }) => is_calendar_part(field),
        Expr::ScalarFunction(call) => matches!(call.name(), "date_part" | "date_trunc" | "to_char" | "to_date"),
        Expr::BinaryExpr(binary) => matches!(binary.op, Operator::Plus | Operator::Minus),
        _ => false,
    };
    if !looks_at_calendar || !any_part(&node, is_marked) {
        return node;
    }
    let result = type_of(&node);
    replace_parts(&mut node, |part| match type_of(part) {
        DataType::Timestamp(unit, _) if is_marked(part) => {
            Some(cast(part.clone(), DataType::Timestamp(unit, Some(Arc::clone(zone)))))
        }
        _ => None,
    });
    if type_of(&node) == result { node } else { cast(node, result) }
}

/// `None` if Arrow's cast is right.
fn cast_in_zone(
    operand: &Expr,
    to: &DataType,
    zone: &Arc<str>,
    gives_null: bool,
) -> alula_core::error::Result<Option<Expr>> {
    use DataType::*;
    if to.is_nested() && reads_clock(&type_of(operand), to, !gives_null) {
        let any_value = lit(ScalarValue::try_new_null(to)?);
        return Ok(Some(CAST_IN_ZONE.call([operand.clone(), any_value, lit(&**zone)])));
    }
    let Timestamp(unit, target_zone) = to else { return Ok(None) };
    let cast = if gives_null { try_cast } else { cast };
    let from = match type_of(operand) {
        Dictionary(_, values) => *values,
        other => other,
    };
    let (operand, in_zone) = (operand.clone(), Timestamp(*unit, Some(Arc::clone(zone))));
    let is_local = from.is_string() || matches!(from, Timestamp(_, None) | Date32 | Date64);
    let converted = match target_zone {
        None if zone_of(&from).is_some() && !is_utc(zone) => to_local_time(vec![cast(operand, in_zone)]),
        Some(target) if is_local && has_fixed_offset(zone) => {
            if target == zone || is_utc(target) && is_utc(zone) {
                return Ok(None);
            }
            cast(operand, in_zone)
        }
        Some(_) if from.is_string() => {
            if gives_null { TRY_PARSE_INSTANT } else { PARSE_INSTANT }.call_as(operand, &in_zone)?
        }
        Some(_) if is_local => TO_INSTANT.call_as(cast(operand, Timestamp(*unit, None)), &in_zone)?,
        _ => return Ok(None),
    };
    Ok(Some(if type_of(&converted) == *to { converted } else { cast(converted, to.clone()) }))
}

/// Arrow's fails where the clock lands on a skipped or repeated hour.
fn add_interval(BinaryExpr { left, op, right }: &BinaryExpr) -> Option<Expr> {
    if !matches!(op, Operator::Plus | Operator::Minus) {
        return None;
    }
    let is_interval = |operand: &Expr| matches!(type_of(operand), DataType::Interval(_));
    let (instant, interval) = if is_interval(left) { (right, left) } else { (left, right) };
    if !is_interval(interval) || zone_of(&type_of(instant)).is_none_or(|zone| has_fixed_offset(zone)) {
        return None;
    }
    let interval = cast(Expr::clone(interval), DataType::Interval(IntervalUnit::MonthDayNano));
    Some(ADD_INTERVAL.call([Expr::clone(instant), if *op == Operator::Minus { -interval } else { interval }]))
}
