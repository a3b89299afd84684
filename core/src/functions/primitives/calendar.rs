//! Differences of times by the calendar, intervals times a number, and zones that differ from row to row.

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, IntervalMonthDayNanoArray};
use arrow::datatypes::{DataType, IntervalMonthDayNano, IntervalMonthDayNanoType, IntervalUnit, TimeUnit};
use chrono::{Datelike, NaiveDateTime, NaiveTime};

use super::columns::{Latest, doubles, each_pair, integers, kernel, texts};
use crate::error::{Error, Result};
use crate::kernels::Kernel;
use crate::kernels::intervals::{DAY, SECOND};
use crate::kernels::numbers::overflow;
use crate::kernels::zones::{Clock, with_type};

const INTERVAL: DataType = DataType::Interval(IntervalUnit::MonthDayNano);
const MICROS_IN_A_DAY: i64 = DAY / 1000;

pub(super) const KERNELS: [Kernel; 7] = [
    // These two take a unit, two times on a clock, and the same two in microseconds since 1970.
    kernel!("$date_diff", DataType::Int64, |it| difference(it, boundaries_between)),
    kernel!("$date_sub", DataType::Int64, |it| difference(it, whole_units_between)),
    kernel!("$age", INTERVAL, |it| {
        each_pair::<_, _, _, IntervalMonthDayNanoArray>(times(&it[0])?, times(&it[1])?, |a, b| Ok(Some(age(a, b))))
    }),
    kernel!("$multiply_interval", INTERVAL, |it| scale(it, false)),
    kernel!("$divide_interval", INTERVAL, |it| scale(it, true)),
    kernel!("$to_clock", |types| in_zone(&types[0], None), |it| convert_zones(it, None)),
    kernel!("$from_clock", |types| in_zone(&types[0], Some("UTC")), |it| convert_zones(it, Some("UTC"))),
];

/// Of timestamps without a zone.
fn times(timestamps: &ArrayRef) -> Result<Vec<Option<NaiveDateTime>>> {
    let clock = Clock::of(timestamps.data_type())?;
    let time = |units| Ok(clock.decode(units).ok_or_else(|| overflow("a time", timestamps.data_type()))?.naive_utc());
    integers(timestamps)?.iter().map(|units| units.map(time).transpose()).collect()
}

#[derive(Clone, Copy)]
enum Unit {
    Months(i64),
    Days(i64),
    Microseconds(i64),
}

fn unit_named(name: &str) -> Result<Unit> {
    Ok(match name.to_lowercase().as_str() {
        "millennium" | "millennia" => Unit::Months(12_000),
        "century" | "centuries" => Unit::Months(1200),
        "decade" | "decades" => Unit::Months(120),
        "year" | "years" | "yr" | "y" => Unit::Months(12),
        "quarter" | "quarters" => Unit::Months(3),
        "month" | "months" | "mon" => Unit::Months(1),
        "week" | "weeks" | "w" => Unit::Days(7),
        "day" | "days" | "d" => Unit::Days(1),
        "hour" | "hours" | "hr" | "h" => Unit::Microseconds(3_600_000_000),
        "minute" | "minutes" | "min" | "m" => Unit::Microseconds(60_000_000),
        "second" | "seconds" | "sec" | "s" => Unit::Microseconds(1_000_000),
        "millisecond" | "milliseconds" | "ms" => Unit::Microseconds(1000),
        "microsecond" | "microseconds" | "us" => Unit::Microseconds(1),
        _ => {
            return Err(Error::invalid(format!("'{name}' is no unit, such as year, month, week, day, hour or second")));
        }
    })
}

/// A time on a clock, and its instant in microseconds.
type Moment = (NaiveDateTime, i64);

fn difference(arguments: &[ArrayRef], count: fn(Unit, Moment, Moment) -> i64) -> Result<ArrayRef> {
    let moments = |position: usize| -> Result<Vec<_>> {
        let instants = integers(&arguments[position + 2])?;
        Ok(times(&arguments[position])?.into_iter().zip(&instants).map(|(time, micros)| time.zip(micros)).collect())
    };
    let spans = moments(1)?.into_iter().zip(moments(2)?).map(|(start, end)| start.zip(end));
    let mut units = Latest::NONE;
    each_pair::<_, _, _, Int64Array>(&texts(&arguments[0])?, spans, |unit, (start, end)| {
        Ok(Some(count(*units.get(unit, unit_named)?, start, end)))
    })
}

fn months_of(time: NaiveDateTime) -> i64 {
    12 * i64::from(time.year()) + i64::from(time.month0())
}

fn boundaries_between(unit: Unit, (start, start_micros): Moment, (end, end_micros): Moment) -> i64 {
    match unit {
        Unit::Months(months) => months_of(end).div_euclid(months) - months_of(start).div_euclid(months),
        // Weeks are whole ones, as in DuckDB.
        Unit::Days(days) => (end.date() - start.date()).num_days() / days,
        Unit::Microseconds(step) => {
            // Some zones are half an hour from UTC, so the boundaries are those of the first clock.
            let offset = start.and_utc().timestamp_micros() - start_micros;
            (end_micros + offset).div_euclid(step) - (start_micros + offset).div_euclid(step)
        }
    }
}

fn whole_units_between(unit: Unit, start: Moment, end: Moment) -> i64 {
    if start.1 > end.1 {
        return -whole_units_between(unit, end, start);
    }
    let ((start, start_micros), (end, end_micros)) = (start, end);
    match unit {
        Unit::Months(months) => {
            // The last day of a month is as good as any later one.
            let start_day = start.day().min(end.num_days_in_month().into());
            let is_short = (end.day(), end.time()) < (start_day, start.time());
            (months_of(end) - months_of(start) - i64::from(is_short)) / months
        }
        Unit::Days(days) => (end - start).num_days() / days,
        Unit::Microseconds(step) => (end_micros - start_micros) / step,
    }
}

/// Subtracts field by field, and borrows the days of the earlier time's month, as PostgreSQL does.
fn age(end: NaiveDateTime, start: NaiveDateTime) -> IntervalMonthDayNano {
    if end < start {
        return age(start, end).wrapping_neg();
    }
    let nanoseconds = |time: NaiveDateTime| (time.time() - NaiveTime::MIN).num_nanoseconds().unwrap_or(0);
    let time = nanoseconds(end) - nanoseconds(start);
    let days = end.day() as i32 - start.day() as i32 - i32::from(time < 0);
    let months = (months_of(end) - months_of(start)) as i32 - i32::from(days < 0);
    let borrowed = if days < 0 { start.num_days_in_month().into() } else { 0 };
    IntervalMonthDayNano::new(months, days + borrowed, time.rem_euclid(DAY))
}

fn scale(arguments: &[ArrayRef], divides: bool) -> Result<ArrayRef> {
    let intervals = arguments[0].as_primitive::<IntervalMonthDayNanoType>();
    each_pair::<_, _, _, IntervalMonthDayNanoArray>(intervals, &doubles(&arguments[1])?, |interval, number| {
        if divides && number == 0.0 {
            return Err(Error::invalid("an interval cannot be divided by zero"));
        }
        scaled(interval, number, divides).map(Some).ok_or_else(|| overflow("the product", &INTERVAL))
    })
}

/// A part of a month goes into the days, at 30 to a month, and a part of a day into the time.
fn scaled(interval: IntervalMonthDayNano, number: f64, divides: bool) -> Option<IntervalMonthDayNano> {
    let apply = |value: f64| if divides { value / number } else { value * number };
    let to_millionths = |value: f64| (value * 1e6).round() / 1e6;
    let whole = |value: f64| (value.abs() <= f64::from(i32::MAX)).then_some(value as i32);
    let (months, days) = (apply(interval.months.into()), apply(interval.days.into()));
    let spilled_days = to_millionths(months.fract() * 30.0);
    let spilled_micros = ((days.fract() + spilled_days.fract()) * MICROS_IN_A_DAY as f64).round() as i64;
    let nanoseconds = if !divides && number.fract() == 0.0 && number.abs() < 1e18 {
        interval.nanoseconds.checked_mul(number as i64)?
    } else {
        let micros = apply(interval.nanoseconds as f64 / 1000.0).round();
        (micros.abs() < (i64::MAX / SECOND * 1_000_000) as f64).then(|| micros as i64 * 1000)?
    };
    let days = whole(days.trunc() + spilled_days.trunc() + (spilled_micros / MICROS_IN_A_DAY) as f64)?;
    let nanoseconds = nanoseconds.checked_add(spilled_micros % MICROS_IN_A_DAY * 1000)?;
    Some(IntervalMonthDayNano::new(whole(months)?, days, nanoseconds))
}

fn in_zone(timestamp: &DataType, zone: Option<&str>) -> DataType {
    let unit = if let DataType::Timestamp(unit, _) = timestamp { *unit } else { TimeUnit::Microsecond };
    DataType::Timestamp(unit, zone.map(Into::into))
}

/// Takes timestamps and each one's zone. With a `result_zone`, they are times on its clocks, and become instants.
fn convert_zones(arguments: &[ArrayRef], result_zone: Option<&str>) -> Result<ArrayRef> {
    let data_type = arguments[0].data_type();
    let mut clocks = Latest::NONE;
    let units = each_pair::<_, _, _, Int64Array>(&integers(&arguments[0])?, &texts(&arguments[1])?, |units, zone| {
        let clock = clocks.get(zone, |zone| Clock::of(&in_zone(data_type, Some(zone))))?;
        let converted = clock.decode(units).and_then(|time| match result_zone {
            Some(_) => clock.instant_at(time.naive_utc()),
            None => Some(clock.time_at(time)?.and_utc()),
        });
        clock.encode(converted).map(Some)
    })?;
    with_type(integers(&units)?, &in_zone(data_type, result_zone))
}
