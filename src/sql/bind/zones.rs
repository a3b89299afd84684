//! The zone in which a time without one becomes an instant, and an instant the time on a clock.
//!
//! It is the session's. Arrow would use the zone of the instant's type in one direction, and UTC in the other.
//!
//! `instant AT TIME ZONE zone` is the exception. In SQL it is the time on that zone's clocks, but its type here is an
//! instant in that zone. So its field is marked, and whatever it meets is read in its zone.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, IntervalUnit, TimeUnit};
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::functions::datetime::expr_fn::to_local_time;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator, cast, try_cast};
use datafusion::sql::sqlparser::ast::{self, Value, ValueWithSpan};

use super::Binder;
use super::coerce::Bound;
use super::error::{Result, unsupported};
use super::floats::type_of;
use crate::catalog::DEFAULT_TIME_ZONE;
use crate::kernels::zones::{
    self, ADD_INTERVAL, PARSE_INSTANT, TO_INSTANT, TRY_PARSE_INSTANT, has_fixed_offset, is_utc,
};

/// The key of the mark in a field's metadata. It does not outlast the binder.
pub(super) const CLOCK_TIME: &str = "alula:clock_time";

fn zone_of(data_type: &DataType) -> Option<&Arc<str>> {
    if let DataType::Timestamp(_, zone) = data_type { zone.as_ref() } else { None }
}

/// The zone of the first operand that is marked.
pub(super) fn clock_zone(operands: &[Bound]) -> Option<Arc<str>> {
    let mut marked = operands.iter().filter(|operand| operand.field.metadata().contains_key(CLOCK_TIME));
    marked.find_map(|operand| zone_of(operand.data_type())).cloned()
}

/// Marks a timestamp in the zone of a marked operand, and nothing else.
pub(super) fn pass_mark(result: &mut FieldRef, clock_zone: &Arc<str>) {
    let mut metadata = result.metadata().clone();
    metadata.remove(CLOCK_TIME);
    if zone_of(result.data_type()) == Some(clock_zone) {
        metadata.insert(CLOCK_TIME.to_owned(), String::new());
    }
    Arc::make_mut(result).set_metadata(metadata);
}

impl Binder<'_> {
    pub(super) fn time_zone(&self) -> Arc<str> {
        self.session.time_zone.clone().unwrap_or_else(|| DEFAULT_TIME_ZONE.into())
    }

    pub(super) fn at_time_zone(&mut self, timestamp: &ast::Expr, zone: &ast::Expr) -> Result<Bound> {
        let ast::Expr::Value(ValueWithSpan { value: Value::SingleQuotedString(zone), span: _ }) = zone else {
            return Err(unsupported("AT TIME ZONE with a computed zone", "write a quoted zone, such as 'Asia/Tokyo'"));
        };
        zones::parse(zone)?;
        let zone: Arc<str> = zone.as_str().into();
        let mut timestamp = self.expr(timestamp)?;
        if clock_zone(std::slice::from_ref(&timestamp)).is_some() {
            let written = timestamp.written.clone();
            let clock_time = DataType::Timestamp(TimeUnit::Nanosecond, None);
            timestamp = self.apply([timestamp], |[timestamp]| cast(timestamp, clock_time))?.written_as(written);
        }
        let is_instant = zone_of(timestamp.data_type()).is_some();
        let zoned = DataType::Timestamp(TimeUnit::Nanosecond, Some(Arc::clone(&zone)));
        let mut result = self.combine_in_zone(vec![timestamp], &zone, |mut it| cast(it.remove(0), zoned))?;
        if is_instant {
            let field = Field::clone(&result.field);
            result.field = Arc::new(field.with_metadata(HashMap::from([(CLOCK_TIME.to_owned(), String::new())])));
        }
        Ok(result)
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
    Ok(shape.transform_up(rewrite).data()?)
}

/// `None` if Arrow's cast is right.
fn cast_in_zone(
    operand: &Expr,
    to: &DataType,
    zone: &Arc<str>,
    gives_null: bool,
) -> crate::error::Result<Option<Expr>> {
    use DataType::*;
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
