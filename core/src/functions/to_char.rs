//! `to_char`, with PostgreSQL's patterns such as `YYYY-MM-DD`. A pattern that has a `%` is left to DataFusion's.

use std::fmt::Write;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StringBuilder};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Int64Type};
use chrono::{DateTime, Datelike, NaiveDateTime, Offset, TimeZone, Timelike};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{ColumnarValue, ScalarFunctionArgs, ScalarUDF};

use crate::error::{Error, Result};
use crate::kernels::intervals::{SECOND, step_of};
use crate::kernels::zones;

pub(super) fn to_char(builtin: &ScalarUDF, mut call: ScalarFunctionArgs) -> Result<ColumnarValue> {
    // DataFusion would write a constant by the first row's pattern alone.
    if matches!(call.args[1], ColumnarValue::Array(_)) {
        call.args[0] = call.args[0].to_array(call.number_rows)?.into();
    }
    let patterns = call.args[1].to_array(1)?;
    let are_all_builtin =
        patterns.as_string_opt::<i32>().is_none_or(|it| it.iter().flatten().all(|pattern| pattern.contains('%')));
    // A duration has styles, and no patterns.
    if are_all_builtin || matches!(call.args[0].data_type(), DataType::Duration(_)) {
        return Ok(builtin.invoke_with_args(call)?);
    }
    let values = ColumnarValue::values_to_arrays(&call.args)?.swap_remove(0);
    let (patterns, moments) = (patterns.as_string::<i32>(), moments_of(&values)?);
    let has_date = !matches!(values.data_type(), DataType::Time32(_) | DataType::Time64(_));
    let (mut texts, mut parsed, mut text) = (StringBuilder::new(), ("", Vec::new()), String::new());
    for (row, moment) in moments.iter().enumerate() {
        let position = row.min(patterns.len() - 1);
        let (Some(moment), true) = (moment, patterns.is_valid(position)) else {
            texts.append_null();
            continue;
        };
        let pattern = patterns.value(position);
        if pattern.contains('%') {
            let args = vec![values.slice(row, 1).into(), ScalarValue::from(pattern).into()];
            let text = builtin.invoke_with_args(ScalarFunctionArgs { args, number_rows: 1, ..call.clone() })?;
            texts.extend(text.into_array(1)?.as_string::<i32>());
            continue;
        }
        if parsed.0 != pattern {
            parsed = (pattern, parse(pattern, has_date)?);
        }
        text.clear();
        parsed.1.iter().for_each(|piece| piece.write(moment, &mut text));
        texts.append_value(&text);
    }
    let texts = texts.finish();
    if call.args.iter().all(|argument| matches!(argument, ColumnarValue::Scalar(_))) {
        return Ok(ScalarValue::try_from_array(&texts, 0)?.into());
    }
    Ok(ColumnarValue::Array(Arc::new(texts)))
}

/// What a clock shows, and in which zone.
struct Moment {
    time: NaiveDateTime,
    offset_seconds: i32,
    /// It gives the zone's abbreviation.
    named_offset: Option<chrono_tz::TzOffset>,
}

fn moments_of(values: &ArrayRef) -> Result<Vec<Option<Moment>>> {
    let data_type = values.data_type();
    let name = if let DataType::Timestamp(_, zone) = data_type { zone.as_deref() } else { None };
    let (zone, named_zone) =
        (name.map(zones::parse).transpose()?, name.and_then(|it| it.parse::<chrono_tz::Tz>().ok()));
    let step = if *data_type == DataType::Date64 { 1_000_000 } else { step_of(data_type).unwrap_or(1) };
    let moment = |units: i64| {
        let (nanoseconds, second) = (i128::from(units) * i128::from(step), i128::from(SECOND));
        let seconds = nanoseconds.div_euclid(second).try_into().ok()?;
        let in_utc = DateTime::from_timestamp(seconds, nanoseconds.rem_euclid(second) as u32)?.naive_utc();
        let offset = zone.map_or(chrono::Utc.fix(), |zone| zone.offset_from_utc_datetime(&in_utc).fix());
        let named_offset = named_zone.map(|zone| zone.offset_from_utc_datetime(&in_utc));
        Some(Moment {
            time: in_utc.checked_add_offset(offset)?,
            offset_seconds: offset.local_minus_utc(),
            named_offset,
        })
    };
    let too_far = || Error::invalid("to_char takes the years from -262143 to 262142");
    let units = cast(values, &DataType::Int64)?;
    let units = units.as_primitive::<Int64Type>().iter();
    units.map(|units| units.map(|units| moment(units).ok_or_else(too_far)).transpose()).collect()
}

#[derive(Clone, Copy)]
enum Field {
    /// Padded with zeros to so many digits.
    Number(usize, fn(&NaiveDateTime) -> i64),
    /// Padded with spaces to so many letters, in the case of the pattern's own.
    Word(usize, fn(&Moment) -> String),
    /// So many digits of the second's fraction, which keep their zeros.
    Fraction(usize),
}

/// A longer name comes before its prefix.
const TIME_FIELDS: [(&str, Field); 23] = {
    use Field::*;
    [
        ("HH24", Number(2, |it| it.hour().into())),
        ("HH12", Number(2, |it| it.hour12().1.into())),
        ("HH", Number(2, |it| it.hour12().1.into())),
        ("MI", Number(2, |it| it.minute().into())),
        ("SSSSS", Number(1, |it| it.num_seconds_from_midnight().into())),
        ("SSSS", Number(1, |it| it.num_seconds_from_midnight().into())),
        ("SS", Number(2, |it| it.second().into())),
        ("MS", Fraction(3)),
        ("US", Fraction(6)),
        ("FF1", Fraction(1)),
        ("FF2", Fraction(2)),
        ("FF3", Fraction(3)),
        ("FF4", Fraction(4)),
        ("FF5", Fraction(5)),
        ("FF6", Fraction(6)),
        ("A.M.", Word(0, |it| either(it.time.hour() < 12, "A.M.", "P.M."))),
        ("P.M.", Word(0, |it| either(it.time.hour() < 12, "A.M.", "P.M."))),
        ("AM", Word(0, |it| either(it.time.hour() < 12, "AM", "PM"))),
        ("PM", Word(0, |it| either(it.time.hour() < 12, "AM", "PM"))),
        ("TZH", Word(0, offset_hours)),
        ("TZM", Word(0, |it| format!("{:02}", offset_minutes(it)))),
        ("TZ", Word(0, zone_name)),
        ("OF", Word(0, offset)),
    ]
};

const DATE_FIELDS: [(&str, Field); 30] = {
    use Field::*;
    const ROMAN: [&str; 12] = ["I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX", "X", "XI", "XII"];
    [
        ("Y,YYY", Word(0, |it| format!("{},{:03}", year(&it.time) / 1000, year(&it.time) % 1000))),
        ("YYYY", Number(4, year)),
        ("YYY", Number(3, |it| year(it) % 1000)),
        ("YY", Number(2, |it| year(it) % 100)),
        ("Y", Number(1, |it| year(it) % 10)),
        ("IYYY", Number(4, iso_year)),
        ("IYY", Number(3, |it| iso_year(it) % 1000)),
        ("IY", Number(2, |it| iso_year(it) % 100)),
        ("IDDD", Number(3, |it| (it.iso_week().week0() * 7 + it.weekday().number_from_monday()).into())),
        ("ID", Number(1, |it| it.weekday().number_from_monday().into())),
        ("IW", Number(2, |it| it.iso_week().week().into())),
        ("I", Number(1, |it| iso_year(it) % 10)),
        ("MONTH", Word(9, |it| it.time.format("%B").to_string())),
        ("MON", Word(0, |it| it.time.format("%b").to_string())),
        ("MM", Number(2, |it| it.month().into())),
        ("DAY", Word(9, |it| it.time.format("%A").to_string())),
        ("DY", Word(0, |it| it.time.format("%a").to_string())),
        ("DDD", Number(3, |it| it.ordinal().into())),
        ("DD", Number(2, |it| it.day().into())),
        ("D", Number(1, |it| it.weekday().number_from_sunday().into())),
        ("WW", Number(2, |it| (it.ordinal0() / 7 + 1).into())),
        ("W", Number(1, |it| (it.day0() / 7 + 1).into())),
        ("CC", Number(2, |it| (year(it) + 99) / 100 * if it.year() > 0 { 1 } else { -1 })),
        ("J", Number(1, |it| i64::from(it.num_days_from_ce()) + 1_721_425)),
        ("Q", Number(1, |it| (it.month0() / 3 + 1).into())),
        ("RM", Word(4, |it| ROMAN[it.time.month0() as usize].to_owned())),
        ("A.D.", Word(0, |it| either(it.time.year() > 0, "A.D.", "B.C."))),
        ("B.C.", Word(0, |it| either(it.time.year() > 0, "A.D.", "B.C."))),
        ("AD", Word(0, |it| either(it.time.year() > 0, "AD", "BC"))),
        ("BC", Word(0, |it| either(it.time.year() > 0, "AD", "BC"))),
    ]
};

fn either(condition: bool, if_so: &str, otherwise: &str) -> String {
    if condition { if_so } else { otherwise }.to_owned()
}

/// Within its era.
fn year(time: &NaiveDateTime) -> i64 {
    time.year_ce().1.into()
}

fn iso_year(time: &NaiveDateTime) -> i64 {
    let year = i64::from(time.iso_week().year());
    if year > 0 { year } else { 1 - year }
}

fn offset_hours(moment: &Moment) -> String {
    format!("{}{:02}", if moment.offset_seconds < 0 { '-' } else { '+' }, moment.offset_seconds.abs() / 3600)
}

fn offset_minutes(moment: &Moment) -> i32 {
    moment.offset_seconds.abs() / 60 % 60
}

fn offset(moment: &Moment) -> String {
    match offset_minutes(moment) {
        0 => offset_hours(moment),
        minutes => format!("{}:{minutes:02}", offset_hours(moment)),
    }
}

fn zone_name(moment: &Moment) -> String {
    match moment.named_offset {
        Some(named) => named.to_string(),
        None if moment.offset_seconds == 0 => String::new(),
        None => offset(moment),
    }
}

enum Piece<'a> {
    Text(char),
    Field { field: Field, written: &'a str, is_padded: bool, ordinal_suffix: Option<&'a str> },
}

/// Takes the `word` from the front of the text, if it is there in capitals or in small letters.
fn take<'a>(text: &mut &'a str, word: &str) -> Option<&'a str> {
    let (front, rest) = text.split_at_checked(word.len()).filter(|(front, _)| front.eq_ignore_ascii_case(word))?;
    let is_small = |letters: &str| !letters.contains(|letter: char| letter.is_ascii_uppercase());
    let may_have_one_capital = matches!(word, "MONTH" | "MON" | "DAY" | "DY");
    (front == word || is_small(front) || may_have_one_capital && is_small(&front[1..])).then(|| {
        *text = rest;
        front
    })
}

fn parse(mut pattern: &str, has_date: bool) -> Result<Vec<Piece<'_>>> {
    let (mut pieces, mut is_quoted) = (Vec::new(), false);
    loop {
        if !is_quoted {
            take(&mut pattern, "FX");
            let is_padded = take(&mut pattern, "FM").is_none();
            // It asks for translated names, which are not padded.
            let is_translated = take(&mut pattern, "TM").is_some();
            let mut fields = TIME_FIELDS.iter().chain(&DATE_FIELDS).enumerate();
            let found = fields.find_map(|(index, (name, field))| Some((index, *field, take(&mut pattern, name)?)));
            if let Some((index, field, written)) = found {
                if !has_date && index >= TIME_FIELDS.len() {
                    return Err(Error::invalid(format!("to_char cannot give {written} of a TIME, which has no date")));
                }
                let is_padded = is_padded && !(is_translated && matches!(field, Field::Word(..)));
                pieces.push(Piece::Field { field, written, is_padded, ordinal_suffix: take(&mut pattern, "TH") });
                continue;
            }
        }
        let mut letters = pattern.chars();
        match letters.next() {
            None => return Ok(pieces),
            Some('"') => is_quoted = !is_quoted,
            Some('\\') if is_quoted || letters.as_str().starts_with('"') => {
                pieces.push(Piece::Text(letters.next().unwrap_or('\\')));
            }
            Some(letter) => pieces.push(Piece::Text(letter)),
        }
        pattern = letters.as_str();
    }
}

impl Piece<'_> {
    fn write(&self, moment: &Moment, text: &mut String) {
        let (field, written, is_padded, ordinal_suffix) = match *self {
            Self::Text(letter) => return text.push(letter),
            Self::Field { field, written, is_padded, ordinal_suffix } => (field, written, is_padded, ordinal_suffix),
        };
        let padded = |width| if is_padded { width } else { 0 };
        let (number, width) = match field {
            Field::Number(digits, value) => (value(&moment.time), padded(digits)),
            Field::Fraction(digits) => (i64::from(moment.time.nanosecond()) / 10_i64.pow(9 - digits as u32), digits),
            Field::Word(letters, value) => {
                return text.push_str(&format!("{:1$}", in_case_of(written, value(moment)), padded(letters)));
            }
        };
        // Writing to a string cannot fail.
        let _ = write!(text, "{}{:0width$}", if number < 0 { "-" } else { "" }, number.abs());
        if let Some(written) = ordinal_suffix {
            let suffix = match (number.abs() / 10 % 10, number.abs() % 10) {
                (1, _) | (_, 0 | 4..) => "th",
                (_, 1) => "st",
                (_, 2) => "nd",
                _ => "rd",
            };
            text.push_str(&in_case_of(written, suffix.to_owned()));
        }
    }
}

fn in_case_of(written: &str, word: String) -> String {
    match (written.contains(char::is_uppercase), written.contains(char::is_lowercase)) {
        (true, true) => word,
        (true, false) => word.to_uppercase(),
        _ => word.to_lowercase(),
    }
}
