//! One end of a `RANGE` frame with an offset.
//!
//! DataFusion adds the offset in the key's own type, and takes the frame to be unbounded where that fails: beyond the
//! type's range, and in an hour that the clocks skipped. Here keys and bounds are points on one wide line.

use arrow::array::ArrayRef;
use arrow::compute::SortOptions;
use arrow::datatypes::{DataType, TimeUnit, i256};
use chrono::DateTime;
use datafusion::common::ScalarValue;

use super::STEP_ROWS;
use crate::error::{Error, Result};
use crate::kernels::equality::ordinal_of_float;
use crate::kernels::intervals::{DAY, SECOND, step_of};
use crate::kernels::zones::Clock;
use crate::runtime::checkpoint;

pub struct RangeEdge {
    keys: ArrayRef,
    order: SortOptions,
    offset: ScalarValue,
    /// Whether the offset is taken from the key, and not added to it.
    subtracts: bool,
    /// For an interval's months and days.
    clock: Clock,
    is_end: bool,
    position: usize,
}

impl RangeEdge {
    pub fn new(keys: ArrayRef, order: SortOptions, offset: ScalarValue, precedes: bool, is_end: bool) -> Result<Self> {
        let zone = if let DataType::Timestamp(_, zone) = keys.data_type() { zone.clone() } else { None };
        let clock = Clock::of(&DataType::Timestamp(TimeUnit::Nanosecond, zone))?;
        Ok(Self { keys, order, offset, subtracts: precedes != order.descending, clock, is_end, position: 0 })
    }

    /// Rows must be asked for in order.
    pub async fn of(&mut self, row: usize) -> Result<usize> {
        let key = self.key(row)?;
        let bound = self.in_order(key.map(|key| self.moved(&key)).transpose()?);
        while self.position < self.keys.len() {
            let point = self.in_order(self.key(self.position)?.as_ref().map(point_of).transpose()?);
            if point > bound || point == bound && !self.is_end {
                break;
            }
            self.position += 1;
            if self.position.is_multiple_of(STEP_ROWS) {
                checkpoint::pass().await;
            }
        }
        Ok(self.position)
    }

    fn key(&self, row: usize) -> Result<Option<ScalarValue>> {
        Ok(match ScalarValue::try_from_array(&self.keys, row)? {
            null if null.is_null() => None,
            ScalarValue::Dictionary(_, key) => Some(*key),
            key => Some(key),
        })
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
