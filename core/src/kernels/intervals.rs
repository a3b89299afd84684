//! The length of an interval, the check that adding one loses none of it, and how one moves a time of day.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, IntervalMonthDayNanoArray, Time64NanosecondArray};
use arrow::compute::kernels::numeric;
use arrow::compute::{binary, cast};
use arrow::datatypes::{DataType, IntervalDayTime, IntervalDayTimeType, IntervalMonthDayNano, IntervalUnit, TimeUnit};
use arrow::util::display::array_value_to_string;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::ColumnarValue;
use datafusion::physical_expr_common::datum::apply;

use super::numbers::overflow;
use super::numbers::{from_integers, integers_of};
use super::quick_casts::{CALENDAR_DAYS, are_within};
use super::{Kernel, on_arrays, type_of_first};
use crate::error::{Error, Result};
use crate::text::type_name;

pub const SECOND: i64 = 1_000_000_000;
pub const DAY: i64 = 86_400 * SECOND;
const DAYS_IN_A_MONTH: i128 = 30;

/// Gives an interval back, or fails if it has a part that is too fine for the type of the second argument.
pub const WHOLE_STEPS: Kernel = Kernel::new("$whole_steps", type_of_first, whole_steps);

/// These take a time of day and an interval, and go round the clock.
pub const ADD_TO_TIME: Kernel = Kernel::new("$add_to_time", type_of_first, move_times::<1>);
pub const SUBTRACT_FROM_TIME: Kernel = Kernel::new("$subtract_from_time", type_of_first, move_times::<-1>);

/// Adds a constant interval without months to timestamps whose days all have one length. Arrow would go by the calendar.
pub const SHIFT: Kernel = Kernel::new("$shift", type_of_first, shift);

pub(super) const KERNELS: [Kernel; 4] = [WHOLE_STEPS, ADD_TO_TIME, SUBTRACT_FROM_TIME, SHIFT];

fn shift(arguments: &[ColumnarValue], data_type: &DataType) -> Result<ColumnarValue> {
    let quickly = || {
        let [ColumnarValue::Array(times), ColumnarValue::Scalar(ScalarValue::IntervalMonthDayNano(span))] = arguments
        else {
            return None;
        };
        let (length, step) = (length_of((*span)?), i128::from(step_of(data_type)?));
        // Neither a time nor the span may be half as long as the calendar or the type allows.
        let most = (i128::from(CALENDAR_DAYS) * i128::from(DAY) / step).min(i64::MAX.into()) as i64 / 2;
        let distance =
            i64::try_from(length / step).ok().filter(|it| (-most..=most).contains(it) && length % step == 0)?;
        let units = integers_of(times).filter(|units| are_within(units, -most, most))?;
        from_integers(units.iter().map(|units| units + distance).collect(), times.nulls().cloned(), data_type).ok()
    };
    quickly().map_or_else(|| Ok(apply(&arguments[0], &arguments[1], numeric::add_wrapping)?), |times| Ok(times.into()))
}

pub fn nanoseconds_in(unit: TimeUnit) -> i64 {
    match unit {
        TimeUnit::Second => SECOND,
        TimeUnit::Millisecond => 1_000_000,
        TimeUnit::Microsecond => 1_000,
        TimeUnit::Nanosecond => 1,
    }
}

/// The nanoseconds between two neighbouring values of a date, time, timestamp or duration.
pub fn step_of(data_type: &DataType) -> Option<i64> {
    use DataType::*;
    match data_type {
        Date32 | Date64 => Some(DAY),
        Timestamp(unit, _) | Time32(unit) | Time64(unit) | Duration(unit) => Some(nanoseconds_in(*unit)),
        _ => None,
    }
}

/// In nanoseconds.
pub(super) fn length_of(interval: IntervalMonthDayNano) -> i128 {
    let days = i128::from(interval.months) * DAYS_IN_A_MONTH + i128::from(interval.days);
    days * i128::from(DAY) + i128::from(interval.nanoseconds)
}

pub fn as_intervals(values: &ArrayRef) -> Result<IntervalMonthDayNanoArray> {
    Ok(cast(values, &DataType::Interval(IntervalUnit::MonthDayNano))?.as_primitive().clone())
}

/// The reverse of `as_intervals`.
pub(super) fn to_type(intervals: IntervalMonthDayNanoArray, to: &DataType) -> ArrayRef {
    if *to != DataType::Interval(IntervalUnit::DayTime) {
        return Arc::new(intervals);
    }
    let day_time = |it: IntervalMonthDayNano| IntervalDayTime::new(it.days, (it.nanoseconds / 1_000_000) as i32);
    Arc::new(intervals.unary::<_, IntervalDayTimeType>(day_time))
}

/// The same lengths, with as much as can be in the larger fields, and one sign. They compare field by field.
pub(super) fn justified(values: &ArrayRef) -> Result<ArrayRef> {
    let data_type = values.data_type();
    let has_months = *data_type != DataType::Interval(IntervalUnit::DayTime);
    let justify = |interval| {
        let length = length_of(interval);
        let days = length / i128::from(DAY);
        let months = if has_months { days / DAYS_IN_A_MONTH } else { 0 };
        let field = |count: i128| i32::try_from(count).map_err(|_| overflow("the length of an interval", data_type));
        let nanoseconds = (length - days * i128::from(DAY)) as i64;
        Ok::<_, Error>(IntervalMonthDayNano::new(field(months)?, field(days - months * DAYS_IN_A_MONTH)?, nanoseconds))
    };
    Ok(to_type(as_intervals(values)?.try_unary(justify)?, data_type))
}

/// Arrow's cast holds only 292 years. Only what the nanoseconds cannot hold becomes days, since
/// adding a day is not always adding 24 hours.
pub(super) fn of_durations(durations: &ArrayRef) -> Result<ArrayRef> {
    let step = step_of(durations.data_type()).unwrap_or(1);
    let interval = |count: i64| {
        if let Some(nanoseconds) = count.checked_mul(step) {
            return Ok(IntervalMonthDayNano::new(0, 0, nanoseconds));
        }
        in_days(count, step)
    };
    let counts = cast(durations, &DataType::Int64)?;
    let intervals: IntervalMonthDayNanoArray =
        counts.as_primitive::<arrow::datatypes::Int64Type>().try_unary(interval)?;
    Ok(Arc::new(intervals))
}

/// So many steps of so many nanoseconds, as days and less than a day.
pub fn in_days(count: i64, step: i64) -> Result<IntervalMonthDayNano> {
    let too_long = |_| overflow("a duration", &DataType::Interval(IntervalUnit::MonthDayNano));
    let days = i32::try_from(count / (DAY / step)).map_err(too_long)?;
    Ok(IntervalMonthDayNano::new(0, days, count % (DAY / step) * step))
}

fn whole_steps(arguments: &[ColumnarValue], _: &DataType) -> Result<ColumnarValue> {
    let (intervals, moved) = (as_intervals(&arguments[0].to_array(1)?)?, arguments[1].data_type());
    let step = step_of(&moved).unwrap_or(1);
    let Some(row) = intervals.iter().position(|it| it.is_some_and(|it| it.nanoseconds % step != 0)) else {
        return Ok(arguments[0].clone());
    };
    let (interval, name) = (array_value_to_string(&intervals, row)?, type_name(&moved));
    let finer = if step == DAY { "TIMESTAMP".to_owned() } else { format!("{name}(9)") };
    Err(Error::invalid(format!("this {name} is too coarse to be moved by '{interval}'; cast it to {finer} first")))
}

fn move_times<const SIGN: i64>(arguments: &[ColumnarValue], to: &DataType) -> Result<ColumnarValue> {
    on_arrays(arguments, |arguments| {
        let times = cast(&arguments[0], &DataType::Time64(TimeUnit::Nanosecond))?;
        let times: &Time64NanosecondArray = times.as_primitive();
        let moved: Time64NanosecondArray = binary(times, &as_intervals(&arguments[1])?, |time, interval| {
            (time % DAY + SIGN * (interval.nanoseconds % DAY)).rem_euclid(DAY)
        })?;
        Ok(cast(&moved, to)?)
    })
}
