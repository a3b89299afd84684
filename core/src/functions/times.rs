//! Corrections of the functions on timestamps and intervals.
//!
//! DataFusion computes in nanoseconds, which end in 2262, rounds times before 1970 forwards, and takes a difference of
//! timestamps apart into totals that may wrap around.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array};
use arrow::compute::cast;
use arrow::compute::kernels::cast_utils::IntervalUnit as Unit;
use arrow::datatypes::{
    DataType, Decimal128Type, Float64Type, Int32Type, Int64Type, IntervalMonthDayNano, IntervalMonthDayNanoType,
    TimeUnit,
};
use chrono::{Datelike, Days, NaiveDate, NaiveTime, TimeDelta, Timelike};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{ColumnarValue, ScalarFunctionArgs, ScalarUDF};

use crate::error::{Error, Result};
use crate::kernels::intervals::{DAY, SECOND, as_intervals, in_days, step_of};
use crate::kernels::numbers::overflow;
use crate::kernels::zones::{self, Clock, is_utc, with_type};
use crate::kernels::{casts, on_arrays};

const MINUTE: i64 = 60 * SECOND;
const HOUR: i64 = 60 * MINUTE;

fn constant(argument: &ColumnarValue) -> Option<&ScalarValue> {
    if let ColumnarValue::Scalar(value) = argument { Some(value) } else { None }
}

/// The name of a part of a time, in small letters.
fn name_of_part(argument: &ColumnarValue) -> Option<String> {
    Some(constant(argument)?.try_as_str()??.trim_matches(['\'', '"']).to_lowercase())
}

/// The parts that DataFusion lacks. The first century and millennium start with the year 1.
fn part_of_year(part: &str) -> Option<fn(i32) -> i32> {
    Some(match part {
        "decade" => |year| year.div_euclid(10),
        "century" => |year| if year > 0 { (year + 99) / 100 } else { year / 100 - 1 },
        "millennium" => |year| if year > 0 { (year + 999) / 1000 } else { year / 1000 - 1 },
        _ => return None,
    })
}

pub(super) fn date_part(builtin: &ScalarUDF, mut call: ScalarFunctionArgs) -> Result<ColumnarValue> {
    let is_span = matches!(call.args[1].data_type(), DataType::Duration(_) | DataType::Interval(_));
    if let Some(of_year) = name_of_part(&call.args[0]).and_then(|part| part_of_year(&part)).filter(|_| !is_span) {
        call.args[0] = ScalarValue::from("year").into();
        let years = builtin.invoke_with_args(call)?;
        return on_arrays(&[years], |years| {
            Ok(Arc::new(years[0].as_primitive::<Int32Type>().unary::<_, Int32Type>(of_year)))
        });
    }
    let Some(part) = name_of_part(&call.args[0]).filter(|_| is_span) else {
        return Ok(builtin.invoke_with_args(call)?);
    };
    on_arrays(&call.args[1..], |spans| {
        let intervals = match spans[0].data_type() {
            DataType::Duration(_) => with_days(&spans[0])?,
            _ => as_intervals(&spans[0])?,
        };
        if part == "epoch" {
            return Ok(Arc::new(intervals.unary::<_, Float64Type>(seconds_in)));
        }
        let unknown = || Error::invalid(format!("an interval has no '{part}'; try year, month, day, hour or epoch"));
        let parts = intervals.unary::<_, Int64Type>(part_of_interval(&part).ok_or_else(unknown)?);
        Ok(cast(&parts, call.return_type())?)
    })
}

/// As PostgreSQL gives a difference of timestamps: in days, and less than a day.
fn with_days(durations: &ArrayRef) -> Result<arrow::array::IntervalMonthDayNanoArray> {
    let step = step_of(durations.data_type()).unwrap_or(1);
    let interval = |count| in_days(count, step);
    cast(durations, &DataType::Int64)?.as_primitive::<Int64Type>().try_unary::<_, IntervalMonthDayNanoType, _>(interval)
}

/// A year has 365.25 days here, as in PostgreSQL and DuckDB.
fn seconds_in(interval: IntervalMonthDayNano) -> f64 {
    let days =
        f64::from(interval.months / 12) * 365.25 + f64::from(interval.months % 12 * 30) + f64::from(interval.days);
    days * 86_400.0 + interval.nanoseconds as f64 / SECOND as f64
}

fn part_of_interval(name: &str) -> Option<fn(IntervalMonthDayNano) -> i64> {
    Some(match name.parse().ok()? {
        Unit::Year => |it| (it.months / 12).into(),
        Unit::Month => |it| (it.months % 12).into(),
        Unit::Week => |it| (it.days / 7).into(),
        Unit::Day => |it| it.days.into(),
        Unit::Hour => |it| it.nanoseconds / HOUR,
        Unit::Minute => |it| it.nanoseconds % HOUR / MINUTE,
        Unit::Second => |it| it.nanoseconds % MINUTE / SECOND,
        Unit::Millisecond => |it| it.nanoseconds % MINUTE / 1_000_000,
        Unit::Microsecond => |it| it.nanoseconds % MINUTE / 1_000,
        Unit::Nanosecond => |it| it.nanoseconds % MINUTE,
        Unit::Century | Unit::Decade => return None,
    })
}

pub(super) fn date_trunc(builtin: &ScalarUDF, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
    let (Some(part), DataType::Timestamp(_, zone)) = (name_of_part(&call.args[0]), call.args[1].data_type()) else {
        return Ok(builtin.invoke_with_args(call)?);
    };
    let in_utc = zone.as_deref().is_none_or(is_utc);
    let clock = Clock::of(call.return_type())?;
    let floor = |stride: i64| on_arrays(&call.args[1..], |it| bins(&it[0], stride.into(), 0));
    // As in PostgreSQL, an hour keeps its offset, and a day has that of its midnight.
    let start_of = |first_day: fn(NaiveDate) -> Option<NaiveDate>| {
        let start = |instant| clock.instant_at(first_day(clock.time_at(instant)?.date())?.and_time(NaiveTime::MIN));
        on_arrays(&call.args[1..], |it| clock.map(&it[0], start))
    };
    match part.as_str() {
        "microsecond" => floor(1_000),
        "millisecond" => floor(1_000_000),
        "second" => floor(SECOND),
        "minute" => floor(MINUTE),
        "hour" if in_utc => floor(HOUR),
        "day" if in_utc => floor(DAY),
        "hour" => on_arrays(&call.args[1..], |it| {
            clock.map(&it[0], |instant| {
                let time = clock.time_at(instant)?;
                let past = TimeDelta::new((time.num_seconds_from_midnight() % 3600).into(), time.nanosecond())?;
                instant.checked_sub_signed(past)
            })
        }),
        "day" => start_of(Some),
        "week" => start_of(|day| day.checked_sub_days(Days::new(day.weekday().num_days_from_monday().into()))),
        "month" => start_of(|day| day.with_day(1)),
        "quarter" => start_of(|day| day.with_day(1)?.with_month0(day.month0() / 3 * 3)),
        "year" => start_of(|day| day.with_ordinal(1)),
        _ => Ok(builtin.invoke_with_args(call)?),
    }
}

/// The start of each timestamp's bin. The `stride` and the `origin` are in nanoseconds.
fn bins(timestamps: &ArrayRef, stride: i128, origin: i128) -> Result<ArrayRef> {
    let data_type = timestamps.data_type();
    let step = i128::from(step_of(data_type).unwrap_or(1));
    let units = cast(timestamps, &DataType::Int64)?;
    let units = units.as_primitive::<Int64Type>();
    let too_early = || overflow("a time", data_type);
    // Dividing 64 bits is much quicker.
    let starts = match i64::try_from(stride / step) {
        Ok(width) if origin == 0 && stride % step == 0 => {
            units.try_unary(|units| units.checked_sub(units.rem_euclid(width)).ok_or_else(too_early))?
        }
        _ => units.try_unary(|units| {
            let time = i128::from(units) * step;
            i64::try_from((time - (time - origin).rem_euclid(stride)).div_euclid(step)).map_err(|_| too_early())
        })?,
    };
    with_type(starts, data_type)
}

pub(super) fn date_bin(builtin: &ScalarUDF, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
    let origin = match call.args.get(2).map(constant) {
        None => Some(0),
        Some(Some(ScalarValue::TimestampNanosecond(origin, _))) => *origin,
        Some(_) => None,
    };
    let (Some(ScalarValue::IntervalMonthDayNano(Some(stride))), Some(origin), DataType::Timestamp(..)) =
        (constant(&call.args[0]), origin, call.return_type())
    else {
        return Ok(builtin.invoke_with_args(call)?);
    };
    let length = i128::from(stride.days) * i128::from(DAY) + i128::from(stride.nanoseconds);
    if stride.months == 0 && length > 0 {
        return on_arrays(&call.args[1..2], |it| bins(&it[0], length, origin.into()));
    }
    // DataFusion gives NULL for a month that nanoseconds do not reach.
    let nulls = call.args[1].to_array(1)?.null_count();
    let months = builtin.invoke_with_args(call)?;
    if months.to_array(1)?.null_count() > nulls {
        return Err(Error::invalid("overflow: date_bin by months takes the years from 1678 to 2261; use date_trunc"));
    }
    Ok(months)
}

pub(super) fn to_timestamp(builtin: &ScalarUDF, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
    if !matches!(&call.args[..], [seconds] if seconds.data_type().is_numeric() && !seconds.data_type().is_integer()) {
        return Ok(builtin.invoke_with_args(call)?);
    }
    on_arrays(&call.args, |seconds| {
        let exact = casts::checked(&seconds[0], &DataType::Decimal128(38, 9))?;
        let narrow = |nanoseconds| i64::try_from(nanoseconds).map_err(|_| overflow("a time", call.return_type()));
        let nanoseconds: Int64Array = exact.as_primitive::<Decimal128Type>().try_unary(narrow)?;
        with_type(nanoseconds, call.return_type())
    })
}

pub(super) fn to_unixtime(builtin: &ScalarUDF, mut call: ScalarFunctionArgs) -> Result<ColumnarValue> {
    if let Some(DataType::Timestamp(_, zone)) = call.args.first().map(ColumnarValue::data_type) {
        let in_seconds = DataType::Timestamp(TimeUnit::Second, zone);
        call.args[0] = on_arrays(&call.args[..1], |it| casts::checked(&it[0], &in_seconds))?;
    }
    Ok(builtin.invoke_with_args(call)?)
}

/// DataFusion takes any text for a zone.
pub(super) fn from_unixtime(builtin: &ScalarUDF, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
    if let DataType::Timestamp(_, Some(zone)) = call.return_type() {
        zones::parse(zone)?;
    }
    Ok(builtin.invoke_with_args(call)?)
}
