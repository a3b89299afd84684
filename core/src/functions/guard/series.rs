//! How many items `range` and `generate_series` may give for one row.

use arrow::array::{Array, AsArray};
use arrow::datatypes::{
    DataType, Date32Type, Date64Type, Int64Type, IntervalMonthDayNano, IntervalMonthDayNanoType, TimeUnit,
    TimestampMicrosecondType, TimestampMillisecondType, TimestampNanosecondType, TimestampSecondType,
};

use super::cost::Row;
use crate::error::{Error, Result};

const HOUR: i128 = 3_600_000_000_000;
const DAY: i128 = 24 * HOUR;

/// An integer as it is, and a time in nanoseconds.
fn position((values, index): (&dyn Array, usize)) -> Option<i128> {
    let (value, unit) = match values.data_type() {
        _ if values.is_null(index) => return None,
        DataType::Int64 => (values.as_primitive::<Int64Type>().value(index), 1),
        DataType::Date32 => (values.as_primitive::<Date32Type>().value(index).into(), DAY),
        DataType::Date64 => (values.as_primitive::<Date64Type>().value(index), 1_000_000),
        DataType::Timestamp(unit, _) => match unit {
            TimeUnit::Second => (values.as_primitive::<TimestampSecondType>().value(index), 1_000_000_000),
            TimeUnit::Millisecond => (values.as_primitive::<TimestampMillisecondType>().value(index), 1_000_000),
            TimeUnit::Microsecond => (values.as_primitive::<TimestampMicrosecondType>().value(index), 1000),
            TimeUnit::Nanosecond => (values.as_primitive::<TimestampNanosecondType>().value(index), 1),
        },
        _ => return None,
    };
    Some(i128::from(value) * unit)
}

/// The least by which the step moves a time, with its sign. A series of dates takes only its months and days.
fn least_move(step: IntervalMonthDayNano, is_of_dates: bool) -> Result<i128> {
    let IntervalMonthDayNano { months, days, nanoseconds } = step;
    let nanoseconds = if is_of_dates { 0 } else { i128::from(nanoseconds) };
    let (months, days) = (i128::from(months), i128::from(days));
    let signs = [months.signum(), days.signum(), nanoseconds.signum()];
    if !(signs.contains(&1) && signs.contains(&-1)) {
        return Ok(months * 28 * DAY + days * DAY + nanoseconds);
    }
    // A month has 28 to 31 days, and a day on which the clocks change has an hour more or less.
    let middle = months * 59 * DAY / 2 + days * DAY + nanoseconds;
    let margin = months.abs() * 3 * DAY / 2 + if is_of_dates { 0 } else { HOUR };
    // DataFusion takes a step of dates to go back if either part does.
    if middle.abs() <= margin || (is_of_dates && middle > 0) {
        return Err(Error::invalid("the parts of the series' step go in both directions; give them one sign"));
    }
    Ok(middle - middle.signum() * margin)
}

pub(super) fn most_items(row: &Row) -> Result<u64> {
    let (start, end) = match (row.value(0), row.value(1)) {
        (Some(end), None) => (Some(0), position(end)),
        (start, end) => (start.and_then(position), end.and_then(position)),
    };
    let is_of_dates = row.value(0).is_some_and(|(it, _)| matches!(it.data_type(), DataType::Date32 | DataType::Date64));
    let step = match row.value(2) {
        None => Some(1),
        Some((steps, index)) => match steps.as_primitive_opt::<IntervalMonthDayNanoType>() {
            Some(steps) if steps.is_valid(index) => Some(least_move(steps.value(index), is_of_dates)?),
            _ => position((steps, index)),
        },
    };
    let steps = start.zip(end).zip(step).and_then(|((start, end), step)| (end - start).checked_div(step));
    Ok(steps.unwrap_or(0).clamp(0, u64::MAX.into()) as u64)
}
