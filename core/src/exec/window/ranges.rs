//! One end of a `RANGE` frame with an offset.
//!
//! DataFusion adds the offset in the key's own type, and takes the frame to be unbounded where that fails: beyond the
//! type's range, and in an hour that the clocks skipped. Here keys and bounds are points on one wide line.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef};
use arrow::compute::SortOptions;
use arrow::datatypes::{DataType, TimeUnit, i256};
use chrono::DateTime;
use datafusion::common::ScalarValue;
use datafusion::physical_expr::PhysicalSortExpr;

use super::STEP_ROWS;
use super::tape::{Tape, TapeCursor};
use crate::error::{Error, Result};
use crate::kernels::equality::ordinal_of_float;
use crate::kernels::intervals::{DAY, SECOND, step_of};
use crate::kernels::numbers::integers_of;
use crate::kernels::zones::{Clock, has_fixed_offset};
use crate::runtime::checkpoint;

pub struct RangeEdge {
    /// The key, among the tape's columns.
    column: usize,
    order: SortOptions,
    offset: ScalarValue,
    /// Whether the offset is taken from the key, and not added to it.
    subtracts: bool,
    /// For an interval's months and days.
    clock: Clock,
    is_end: bool,
    pub position: usize,
    /// The batch that has the position, and its keys.
    cursor: TapeCursor,
    points: Vec<i256>,
}

impl RangeEdge {
    pub fn new(
        key: &PhysicalSortExpr,
        offset: ScalarValue,
        precedes: bool,
        is_end: bool,
        tape: &mut Tape,
    ) -> Result<Self> {
        let (column, order) = (tape.keep(&key.expr)?, key.options);
        let key_type = tape.schema().field(column).data_type();
        let zone = if let DataType::Timestamp(_, zone) = key_type { zone.clone() } else { None };
        let clock = Clock::of(&DataType::Timestamp(TimeUnit::Nanosecond, zone))?;
        let (subtracts, cursor) = (precedes != order.descending, TapeCursor::default());
        Ok(Self { column, order, offset, subtracts, clock, is_end, position: 0, cursor, points: Vec::new() })
    }

    /// For each of the next batch's rows, which have these `partitions`.
    pub async fn positions(
        &mut self,
        rows: Range<usize>,
        partitions: &[Range<usize>],
        tape: &mut Tape,
    ) -> Result<Vec<usize>> {
        let mut own = TapeCursor::default();
        own.seek(tape, rows.start).await?;
        let bounds = self.line(&own.slice(self.column, &rows), true).await?;
        let mut positions = Vec::with_capacity(rows.len());
        for (bound, partition) in bounds.into_iter().zip(partitions) {
            self.position = self.position.max(partition.start);
            loop {
                if !self.cursor.rows.contains(&self.position) {
                    if self.position == tape.rows && !tape.read().await? {
                        break;
                    }
                    self.cursor.seek(tape, self.position).await?;
                    self.points = self.line(&Arc::clone(&self.cursor.columns[self.column]), false).await?;
                }
                let has_ended = self.position >= partition.end && tape.partitions.has(self.position);
                let point = self.points[self.position - self.cursor.rows.start];
                if has_ended || point > bound || point == bound && !self.is_end {
                    break;
                }
                self.position += 1;
            }
            positions.push(self.position);
        }
        Ok(positions)
    }

    /// Where the keys lie, or if `are_moved`, their bounds.
    async fn line(&self, keys: &ArrayRef, are_moved: bool) -> Result<Vec<i256>> {
        let distance = if are_moved { self.fixed_distance(keys.data_type()) } else { Some(0) };
        if let Some((distance, (unit, numbers))) = distance.zip(unit_of(keys.data_type()).zip(integers_of(keys))) {
            let point = |row: usize| i256::from_i128(i128::from(numbers[row]) * i128::from(unit) + distance);
            let is_valid = |row: usize| keys.nulls().is_none_or(|nulls| nulls.is_valid(row));
            return Ok((0..keys.len()).map(|row| self.in_order(is_valid(row).then(|| point(row)))).collect());
        }
        let mut points = Vec::with_capacity(keys.len());
        for row in 0..keys.len() {
            let point = |key: ScalarValue| if are_moved { self.moved(&key) } else { point_of(&key) };
            points.push(self.in_order(key_at(keys, row)?.map(point).transpose()?));
            if row % STEP_ROWS == 0 {
                checkpoint::pass().await;
            }
        }
        Ok(points)
    }

    /// How far the offset moves any key of this type, if all alike.
    fn fixed_distance(&self, key: &DataType) -> Option<i128> {
        let has_equal_days = !matches!(key, DataType::Timestamp(_, Some(zone)) if !has_fixed_offset(zone));
        let distance = match &self.offset {
            ScalarValue::IntervalMonthDayNano(Some(it)) if it.months == 0 && (it.days == 0 || has_equal_days) => {
                i128::from(it.days) * i128::from(DAY) + i128::from(it.nanoseconds)
            }
            integer if integer.data_type().is_integer() => point_of(integer).ok()?.as_i128(),
            _ => return None,
        };
        Some(if self.subtracts { -distance } else { distance })
    }

    /// The same point, on a line that grows from the first row to the last.
    fn in_order(&self, point: Option<i256>) -> i256 {
        match point {
            None if self.order.nulls_first => i256::MIN,
            None => i256::MAX,
            Some(point) if self.order.descending => point.wrapping_neg(),
            Some(point) => point,
        }
    }

    fn moved(&self, key: &ScalarValue) -> Result<i256> {
        let sign = if self.subtracts { -1 } else { 1 };
        if let (Some(key), Some(offset)) = (as_float(key), as_float(&self.offset)) {
            return point_of(&(key + f64::from(sign) * offset).into());
        }
        let point = point_of(key)?;
        let ScalarValue::IntervalMonthDayNano(Some(interval)) = self.offset else {
            return Ok(point.wrapping_add(point_of(&self.offset)?.wrapping_mul(sign.into())));
        };
        let moved = || {
            let (nanoseconds, second) = (point.as_i128(), i128::from(SECOND));
            let seconds = nanoseconds.div_euclid(second).try_into().ok()?;
            let instant = DateTime::from_timestamp(seconds, nanoseconds.rem_euclid(second) as u32)?;
            let moved =
                self.clock.add_interval(instant, if self.subtracts { interval.checked_neg()? } else { interval })?;
            Some(i128::from(moved.timestamp()) * second + i128::from(moved.timestamp_subsec_nanos()))
        };
        Ok(i256::from_i128(moved().unwrap_or(i128::from(sign) * i128::MAX)))
    }
}

fn key_at(keys: &ArrayRef, row: usize) -> Result<Option<ScalarValue>> {
    Ok(match ScalarValue::try_from_array(keys, row)? {
        null if null.is_null() => None,
        ScalarValue::Dictionary(_, key) => Some(*key),
        key => Some(key),
    })
}

/// How far apart on the line two neighbouring values are, for the types that are stored as signed integers.
fn unit_of(key: &DataType) -> Option<i64> {
    match key {
        DataType::Date32 => Some(DAY),
        DataType::Timestamp(..) => step_of(key),
        _ => key.is_signed_integer().then_some(1),
    }
}

fn as_float(value: &ScalarValue) -> Option<f64> {
    match value {
        ScalarValue::Float16(float) => float.map(f64::from),
        ScalarValue::Float32(float) => float.map(f64::from),
        ScalarValue::Float64(float) => *float,
        _ => None,
    }
}

/// A time counts nanoseconds. A decimal and its offset have one scale.
fn point_of(value: &ScalarValue) -> Result<i256> {
    use ScalarValue::*;
    Ok(i256::from_i128(match *value {
        Int8(Some(number)) => number.into(),
        Int16(Some(number)) => number.into(),
        Int32(Some(number)) | Decimal32(Some(number), ..) => number.into(),
        Int64(Some(number)) | Decimal64(Some(number), ..) => number.into(),
        UInt8(Some(number)) => number.into(),
        UInt16(Some(number)) => number.into(),
        UInt32(Some(number)) => number.into(),
        UInt64(Some(number)) => number.into(),
        Decimal128(Some(number), ..) => number,
        Decimal256(Some(number), ..) => return Ok(number),
        Date32(Some(days)) => i128::from(days) * i128::from(DAY),
        Date64(Some(milliseconds)) => i128::from(milliseconds) * 1_000_000,
        TimestampSecond(Some(units), _)
        | TimestampMillisecond(Some(units), _)
        | TimestampMicrosecond(Some(units), _)
        | TimestampNanosecond(Some(units), _) => {
            i128::from(units) * i128::from(step_of(&value.data_type()).unwrap_or(1))
        }
        // Adding zero drops the sign of a zero.
        _ => ordinal_of_float(as_float(value).ok_or_else(|| Error::internal("a frame's key has no offsets"))? + 0.0)
            .into(),
    }))
}
