//! From the time on a clock to an instant, in a zone whose offset changes.
//!
//! Arrow refuses a time that the clocks skipped or showed twice. As in PostgreSQL, a skipped time takes the offset
//! from before the change, and a repeated one the offset from after it.

use arrow::array::timezone::Tz;
use arrow::array::{Array, ArrayRef, AsArray, Int64Array, make_array};
use arrow::compute::cast;
use arrow::compute::kernels::cast_utils::string_to_datetime;
use arrow::datatypes::{DataType, Int64Type, IntervalMonthDayNano};
use chrono::{DateTime, FixedOffset, LocalResult, Months, NaiveDateTime, Offset, TimeDelta, TimeZone, Utc};

use super::intervals::{SECOND, as_intervals, nanoseconds_in};
use super::numbers::overflow;
use super::{Kernel, on_arrays, type_of_first, type_of_second};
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

pub(super) const KERNELS: [Kernel; 4] = [TO_INSTANT, PARSE_INSTANT, TRY_PARSE_INSTANT, ADD_INTERVAL];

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

/// The zone and unit of one type of timestamp.
struct Clock<'a> {
    data_type: &'a DataType,
    zone: Tz,
    /// The nanoseconds in a unit.
    step: i64,
}

impl<'a> Clock<'a> {
    fn of(data_type: &'a DataType) -> Result<Self> {
        let DataType::Timestamp(unit, Some(zone)) = data_type else {
            return Err(Error::internal("an instant has no zone"));
        };
        Ok(Self { data_type, zone: parse(zone)?, step: nanoseconds_in(*unit) })
    }

    fn instant_at(&self, time: NaiveDateTime) -> Option<DateTime<Utc>> {
        let offset = match self.zone.offset_from_local_datetime(&time) {
            LocalResult::Single(offset) | LocalResult::Ambiguous(_, offset) => offset,
            LocalResult::None => self.zone.offset_from_utc_datetime(&time.checked_sub_signed(TimeDelta::days(1))?),
        };
        Some(time.checked_sub_offset(offset.fix())?.and_utc())
    }

    fn time_at(&self, instant: DateTime<Utc>) -> Option<NaiveDateTime> {
        let in_utc = instant.naive_utc();
        in_utc.checked_add_offset(self.zone.offset_from_utc_datetime(&in_utc).fix())
    }

    fn decode(&self, units: i64) -> Option<DateTime<Utc>> {
        let in_a_second = SECOND / self.step;
        DateTime::from_timestamp(units.div_euclid(in_a_second), (units.rem_euclid(in_a_second) * self.step) as u32)
    }

    fn encode(&self, instant: Option<DateTime<Utc>>) -> Result<i64> {
        let units = |instant: DateTime<Utc>| {
            let whole = i128::from(instant.timestamp()) * i128::from(SECOND / self.step);
            i64::try_from(whole + i128::from(i64::from(instant.timestamp_subsec_nanos()) / self.step)).ok()
        };
        instant.and_then(units).ok_or_else(|| overflow("a time", self.data_type))
    }

    fn finish(&self, units: Int64Array) -> Result<ArrayRef> {
        Ok(make_array(units.into_data().into_builder().data_type(self.data_type.clone()).build()?))
    }

    fn instants_of_timestamps(&self, timestamps: &ArrayRef) -> Result<ArrayRef> {
        let instant = |units| self.encode(self.decode(units).and_then(|time| self.instant_at(time.naive_utc())));
        self.finish(cast(timestamps, &DataType::Int64)?.as_primitive::<Int64Type>().try_unary(instant)?)
    }

    fn instants_of_texts(&self, texts: &ArrayRef, gives_null: bool) -> Result<ArrayRef> {
        let instant = |text: &str| {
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

    fn add_interval(&self, mut instant: DateTime<Utc>, interval: IntervalMonthDayNano) -> Option<DateTime<Utc>> {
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
