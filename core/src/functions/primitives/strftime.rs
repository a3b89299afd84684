//! `strftime` and `strptime`, with DuckDB's directives. Where `chrono` means something else by one, it is respelled.

use std::fmt::Write;

use arrow::array::{Array, ArrayRef, Int64Array};
use arrow::datatypes::{DataType, TimeUnit};
use chrono::format::{Item, Parsed, StrftimeItems};
use chrono::{DateTime, FixedOffset, Utc};

use super::columns::{Latest, check_length, each_pair, integers, kernel, texts, written};
use crate::error::{Error, Result};
use crate::kernels::Kernel;
use crate::kernels::numbers::overflow;
use crate::kernels::zones::{Clock, with_type};
use crate::text::abridge;

/// A text with an offset gives the time in UTC.
const PARSED: DataType = DataType::Timestamp(TimeUnit::Microsecond, None);

pub(super) const KERNELS: [Kernel; 3] = [
    kernel!("$strftime", DataType::Utf8View, strftime),
    kernel!("$strptime", PARSED, |it| strptime(it, false)),
    kernel!("$try_strptime", PARSED, |it| strptime(it, true)),
];

/// With the `zone` of the times to write, or else for reading.
fn compile(format: &str, zone: Option<&str>) -> Result<Vec<Item<'static>>> {
    let mut respelled = String::new();
    let mut letters = format.chars();
    while let Some(letter) = letters.next() {
        if letter != '%' {
            respelled.push(letter);
            continue;
        }
        match (letters.next(), zone) {
            // A fraction that is read may have any number of digits.
            (Some('f' | 'g' | 'n'), None) if respelled.ends_with('.') => {
                respelled.pop();
                respelled.push_str("%.f");
            }
            (Some('f'), _) => respelled.push_str("%6f"),
            (Some('g'), _) => respelled.push_str("%3f"),
            (Some('n'), _) => respelled.push_str("%9f"),
            (Some('c'), _) => respelled.push_str("%F %T"),
            (Some('x'), _) => respelled.push_str("%F"),
            (Some('X'), _) => respelled.push_str("%T"),
            (Some('z'), None) => respelled.push_str("%#z"),
            (Some('z'), Some(_)) => respelled.push_str("%:z"),
            (Some('Z'), Some(zone)) => respelled.push_str(zone),
            (Some('Z'), None) => {
                return Err(Error::invalid("strptime reads an offset by %z, and no zone's name by %Z"));
            }
            (other, _) => respelled.extend(['%'].into_iter().chain(other)),
        }
    }
    let wrong = |_| Error::invalid(format!("'{}' is no format such as '%Y-%m-%d %H:%M:%S'", abridge(format, 80)));
    StrftimeItems::new(&respelled).parse_to_owned().map_err(wrong)
}

fn strftime(arguments: &[ArrayRef]) -> Result<ArrayRef> {
    let data_type = arguments[0].data_type();
    let zone = if let DataType::Timestamp(_, Some(zone)) = data_type { zone } else { "" };
    let (clock, units, formats) = (Clock::of(data_type)?, integers(&arguments[0])?, texts(&arguments[1])?);
    let on_clock = |units| {
        let instant = clock.decode(units)?;
        let offset = (clock.time_at(instant)? - instant.naive_utc()).num_seconds();
        Some(instant.with_timezone(&FixedOffset::east_opt(offset as i32)?))
    };
    let mut compiled = Latest::NONE;
    written(units.len(), |row, text| {
        if units.is_null(row) || formats.is_null(row) {
            return Ok(false);
        }
        let time = on_clock(units.value(row)).ok_or_else(|| overflow("a time", data_type))?;
        for item in compiled.get(formats.value(row), |format| compile(format, Some(zone)))? {
            let unwritable = |_| Error::invalid("the format has a directive that only strptime takes");
            write!(text, "{}", time.format_with_items([&*item].into_iter())).map_err(unwritable)?;
            if matches!(item, Item::Fixed(chrono::format::Fixed::TimezoneOffsetColon)) && text.ends_with(":00") {
                text.truncate(text.len() - 3);
            }
            check_length(text)?;
        }
        Ok(true)
    })
}

/// What the text leaves out is that of 1900-01-01 00:00:00.
fn instant_of(text: &str, items: &[Item<'_>]) -> Option<DateTime<Utc>> {
    let mut parts = Parsed::new();
    chrono::format::parse(&mut parts, text.trim(), items.iter()).ok()?;
    if parts.timestamp().is_none() {
        let has_week = [parts.isoweek(), parts.week_from_sun(), parts.week_from_mon()].iter().any(Option::is_some);
        // Each setter refuses to change what is set.
        if parts.year_mod_100().is_none() && parts.isoyear().is_none() {
            _ = parts.set_year(1900);
        }
        if has_week {
            _ = parts.set_weekday(chrono::Weekday::Mon);
        } else if parts.ordinal().is_none() {
            _ = (parts.set_month(1), parts.set_day(1));
        }
        _ = (parts.set_ampm(false), parts.set_hour12(12), parts.set_minute(0), parts.set_second(0));
    }
    _ = parts.set_offset(0);
    Some(parts.to_datetime().ok()?.to_utc())
}

fn strptime(arguments: &[ArrayRef], gives_null: bool) -> Result<ArrayRef> {
    let mut compiled = Latest::NONE;
    let micros =
        each_pair::<_, _, _, Int64Array>(
            &texts(&arguments[0])?,
            &texts(&arguments[1])?,
            |text, format| match instant_of(text, compiled.get(format, |format| compile(format, None))?) {
                None if !gives_null => Err(Error::invalid(format!(
                    "'{}' is no time in the format '{}'; try_strptime gives NULL for such texts",
                    abridge(text, 80),
                    abridge(format, 80)
                ))),
                instant => Ok(instant.map(|instant| instant.timestamp_micros())),
            },
        )?;
    with_type(integers(&micros)?, &PARSED)
}
