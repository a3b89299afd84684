//! From the time on a clock to an instant, in a zone whose offset changes.
//!
//! Arrow refuses a time that the clocks skipped or showed twice. As in PostgreSQL, a skipped time takes the offset
//! from before the change, and a repeated one the offset from after it.

use std::sync::Arc;

use arrow::array::timezone::Tz;
use arrow::array::{Array, ArrayRef, AsArray, Int64Array, make_array};
use arrow::compute::cast;
use arrow::compute::kernels::cast_utils::string_to_datetime;
use arrow::datatypes::{DataType, Int64Type, IntervalMonthDayNano};
use chrono::{
    DateTime, FixedOffset, LocalResult, Months, NaiveDate, NaiveDateTime, NaiveTime, Offset, TimeDelta, TimeZone, Utc,
};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::Expr;

use super::intervals::{SECOND, as_intervals, nanoseconds_in};
use super::nested::{cast_parts, parts_cast};
use super::numbers::overflow;
use super::{Kernel, casts, on_arrays, type_of_first, type_of_second};
use crate::error::{Error, Result};

/// Reads a timestamp without a zone in that of the result, whose unit it must have.
pub const TO_INSTANT: Kernel = Kernel::new("$to_instant", type_of_second, |arguments, to| {
    on_arrays(&arguments[..1], |it| Clock::of(to)?.instants_of_timestamps(&it[0]))
});
/// Reads a text in the zone of the result, unless it names its own.
pub const PARSE_INSTANT: Kernel = Kernel::new("$parse_instant", type_of_second, |arguments, to| {
    on_arrays(&arguments[..1], |it| Clock::of(to)?.instants_of_texts(&it[0], false))
});
pub const TRY_PARSE_INSTANT: Kernel = Kernel {
    makes_nulls: true,
    ..Kernel::new("$try_parse_instant", type_of_second, |arguments, to| {
        on_arrays(&arguments[..1], |it| Clock::of(to)?.instants_of_texts(&it[0], true))
    })
};
/// Adds an interval to an instant. Its months and days move the clock, and the rest moves the instant.
pub const ADD_INTERVAL: Kernel = Kernel::new("$add_interval", type_of_first, |arguments, to| {
    on_arrays(arguments, |it| Clock::of(to)?.add_intervals(&it[0], &it[1]))
});

/// Casts a list, a struct or a map, and reads the times within it in the zone that a third argument names.
pub const CAST_IN_ZONE: Kernel = Kernel::new("$cast_in_zone", type_of_second, |arguments, to| {
    let zone = arguments[2].to_array(1)?.as_string::<i32>().value(0).into();
    on_arrays(&arguments[..1], |it| cast_in_zone(&it[0], to, &zone))
});

pub(super) const KERNELS: [Kernel; 5] = [CAST_IN_ZONE, TO_INSTANT, PARSE_INSTANT, TRY_PARSE_INSTANT, ADD_INTERVAL];

pub fn is_utc(zone: &str) -> bool {
    matches!(zone, "UTC" | "+00:00")
}

pub fn has_fixed_offset(zone: &str) -> bool {
    is_utc(zone) || zone.starts_with(['+', '-'])
}

pub fn parse(zone: &str) -> Result<Tz> {
    let unknown = |_| Error::invalid(format!("'{zone}' is not a time zone, such as 'Asia/Tokyo' or '+09:00'"));
    zone.parse().map_err(unknown)
}

/// DataFusion takes two literals of one instant for equal, whatever their zones, and so would compute only one of two
/// expressions that differ in just that. It does compare their metadata, so the zone is noted there.
pub fn with_zone_noted(expr: Expr) -> Expr {
    let zone = match expr.as_literal().map(ScalarValue::data_type) {
        Some(DataType::Timestamp(_, zone)) => zone.filter(|zone| !is_utc(zone)),
        _ => None,
    };
    replace_note(expr, zone.as_deref())
}

/// For a literal that is a whole column, whose metadata a client would see.
pub fn without_note(expr: Expr) -> Expr {
    replace_note(expr, None)
}

fn replace_note(expr: Expr, zone: Option<&str>) -> Expr {
    const KEY: &str = "zone";
    let Expr::Literal(value, metadata) = expr else { return expr };
    let mut notes = metadata.map(|metadata| metadata.inner().clone()).unwrap_or_default();
    notes.remove(KEY);
    notes.extend(zone.map(|zone| (KEY.to_owned(), zone.to_owned())));
    Expr::Literal(value, (!notes.is_empty()).then(|| notes.into()))
}

/// The same numbers, as timestamps of the type.
pub fn with_type(units: Int64Array, data_type: &DataType) -> Result<ArrayRef> {
    Ok(make_array(units.into_data().into_builder().data_type(data_type.clone()).build()?))
}

/// Whether a cast takes some part of a value from a clock's time to an instant, or back.
pub fn reads_clock(from: &DataType, to: &DataType, counts_text: bool) -> bool {
    match to {
        DataType::Timestamp(_, zone) => {
            let is_time = from.is_temporal() || from.is_string() && counts_text;
            is_time && matches!(from, DataType::Timestamp(_, Some(_))) != zone.is_some()
        }
        _ => parts_cast(from, to).into_iter().any(|(from, to)| reads_clock(from, to, counts_text)),
    }
}

/// Reads and shows times in the `zone`, as the binder's casts do. It is for uploads, and for the parts of a value.
pub fn cast_in_zone(values: &ArrayRef, to: &DataType, zone: &Arc<str>) -> Result<ArrayRef> {
    use DataType::*;
    if to.is_nested() && reads_clock(values.data_type(), to, true) {
        return cast_parts(values, to, &|part, to| cast_in_zone(part, to, zone));
    }
    let Timestamp(unit, target_zone) = to else { return casts::exact(values, to) };
    let zoned = Timestamp(*unit, Some(Arc::clone(zone)));
    let clock = Clock::of(&zoned)?;
    let converted = match (values.data_type(), target_zone) {
        (Dictionary(_, plain), _) => return cast_in_zone(&cast(values, plain)?, to, zone),
        (Timestamp(_, Some(_)), None) => {
            clock.map(&casts::exact(values, &zoned)?, |instant| Some(clock.time_at(instant)?.and_utc()))?
        }
        (Timestamp(_, None) | Date32 | Date64, Some(_)) => {
            clock.instants_of_timestamps(&casts::exact(values, &Timestamp(*unit, None))?)?
        }
        (text, Some(_)) if text.is_string() => clock.instants_of_texts(values, false)?,
        _ => return casts::exact(values, to),
    };
    Ok(cast(&converted, to)?)
}

/// The zone and unit of one type of timestamp. One without a zone counts as being in UTC.
pub struct Clock {
    data_type: DataType,
    zone: Tz,
    /// The nanoseconds in a unit.
    step: i64,
}

impl Clock {
    pub fn of(data_type: &DataType) -> Result<Self> {
        let DataType::Timestamp(unit, zone) = data_type else {
            return Err(Error::internal("only a timestamp has a clock"));
        };
        let zone = parse(zone.as_deref().filter(|zone| !is_utc(zone)).unwrap_or("+00:00"))?;
        Ok(Self { data_type: data_type.clone(), zone, step: nanoseconds_in(*unit) })
    }

    /// The first instant of a day, unless the clocks skipped its midnight or showed it twice.
    pub fn start_of_day(&self, days_since_1970: i32) -> Option<i64> {
        let midnight = NaiveDate::from_epoch_days(days_since_1970)?.and_time(NaiveTime::MIN);
        self.encode(Some(self.zone.from_local_datetime(&midnight).single()?.to_utc())).ok()
    }

    /// What the clocks show at an instant, unless they change within a day of it. Other times then lie on the same
    /// side of that time as their instants do of this one.
    pub fn steady_time_at(&self, units: i64) -> Option<i64> {
        let instant = self.decode(units)?;
        let offset_after = |days: i64| {
            let nearby = instant.checked_add_signed(TimeDelta::days(days))?;
            Some(self.zone.offset_from_utc_datetime(&nearby.naive_utc()).fix())
        };
        if offset_after(-1)? != offset_after(1)? {
            return None;
        }
        self.encode(Some(self.time_at(instant)?.and_utc())).ok()
    }

    pub fn instant_at(&self, time: NaiveDateTime) -> Option<DateTime<Utc>> {
        let offset = match self.zone.offset_from_local_datetime(&time) {
            LocalResult::Single(offset) | LocalResult::Ambiguous(_, offset) => offset,
            LocalResult::None => self.zone.offset_from_utc_datetime(&time.checked_sub_signed(TimeDelta::days(1))?),
        };
        Some(time.checked_sub_offset(offset.fix())?.and_utc())
    }

    pub fn time_at(&self, instant: DateTime<Utc>) -> Option<NaiveDateTime> {
        let in_utc = instant.naive_utc();
        in_utc.checked_add_offset(self.zone.offset_from_utc_datetime(&in_utc).fix())
    }

    pub fn decode(&self, units: i64) -> Option<DateTime<Utc>> {
        let in_a_second = SECOND / self.step;
        DateTime::from_timestamp(units.div_euclid(in_a_second), (units.rem_euclid(in_a_second) * self.step) as u32)
    }

    pub fn encode(&self, instant: Option<DateTime<Utc>>) -> Result<i64> {
        let units = |instant: DateTime<Utc>| {
            let whole = i128::from(instant.timestamp()) * i128::from(SECOND / self.step);
            i64::try_from(whole + i128::from(i64::from(instant.timestamp_subsec_nanos()) / self.step)).ok()
        };
        instant.and_then(units).ok_or_else(|| overflow("a time", &self.data_type))
    }

    fn finish(&self, units: Int64Array) -> Result<ArrayRef> {
        with_type(units, &self.data_type)
    }

    /// Fails where `change` gives nothing, or a time that the type cannot hold.
    pub fn map(
        &self,
        timestamps: &ArrayRef,
        change: impl Fn(DateTime<Utc>) -> Option<DateTime<Utc>>,
    ) -> Result<ArrayRef> {
        let changed = |units| self.encode(self.decode(units).and_then(&change));
        self.finish(cast(timestamps, &DataType::Int64)?.as_primitive::<Int64Type>().try_unary(changed)?)
    }

    fn instants_of_timestamps(&self, timestamps: &ArrayRef) -> Result<ArrayRef> {
        self.map(timestamps, |time| self.instant_at(time.naive_utc()))
    }

    fn instants_of_texts(&self, texts: &ArrayRef, gives_null: bool) -> Result<ArrayRef> {
        let instant = |text: &str| {
            let text = &*casts::with_seconds(text);
            let in_utc = string_to_datetime(&Utc, text)?;
            // A text that names its zone means the same, in whichever it is read.
            let elsewhere = FixedOffset::east_opt(1).map(|zone| string_to_datetime(&zone, text)).transpose()?;
            let names_zone = elsewhere.is_some_and(|elsewhere| elsewhere == in_utc);
            self.encode(if names_zone { Some(in_utc) } else { self.instant_at(in_utc.naive_utc()) })
        };
        let texts = cast(texts, &DataType::Utf8View)?;
        let instants = texts.as_string_view().iter().map(|text| match text.map(instant) {
            Some(Err(_)) if gives_null => Ok(None),
            other => other.transpose(),
        });
        self.finish(instants.collect::<Result<_>>()?)
    }

    fn add_intervals(&self, instants: &ArrayRef, intervals: &ArrayRef) -> Result<ArrayRef> {
        let (instants, intervals) = (cast(instants, &DataType::Int64)?, as_intervals(intervals)?);
        let rows = instants.as_primitive::<Int64Type>().iter().zip(&intervals);
        let add = |(units, interval)| self.encode(self.decode(units).and_then(|it| self.add_interval(it, interval)));
        self.finish(rows.map(|(units, interval)| units.zip(interval).map(add).transpose()).collect::<Result<_>>()?)
    }

    pub fn add_interval(&self, mut instant: DateTime<Utc>, interval: IntervalMonthDayNano) -> Option<DateTime<Utc>> {
        if interval.months != 0 {
            let (time, months) = (self.time_at(instant)?, Months::new(interval.months.unsigned_abs()));
            let moved =
                if interval.months > 0 { time.checked_add_months(months) } else { time.checked_sub_months(months) };
            instant = self.instant_at(moved?)?;
        }
        if interval.days != 0 {
            let days = TimeDelta::try_days(interval.days.into())?;
            instant = self.instant_at(self.time_at(instant)?.checked_add_signed(days)?)?;
        }
        instant.checked_add_signed(TimeDelta::nanoseconds(interval.nanoseconds))
    }
}
