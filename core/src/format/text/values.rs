//! Reads numbers, dates and times as people write them. Each function takes a cell's text without quotes or padding.

use std::borrow::Cow;

use chrono::{NaiveDate, NaiveTime, Timelike};

const MICROS_IN_A_SECOND: i64 = 1_000_000;
const MICROS_IN_A_DAY: i64 = 86_400 * MICROS_IN_A_SECOND;

/// What a value alone may not tell. One table has one of each.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Conventions {
    pub has_decimal_comma: bool,
    /// In `01/02/2026`. While it is not known, no such date is read.
    pub is_month_first: Option<bool>,
}

pub(super) fn boolean(text: &str) -> Option<bool> {
    [false, true].into_iter().find(|value| text.eq_ignore_ascii_case(if *value { "true" } else { "false" }))
}

/// Whether a text would lose something as a number, as `01234` and `+4712345678` would.
pub(super) fn is_code(text: &str) -> bool {
    matches!(text.as_bytes(), [b'+', ..] | [b'0', b'0'..=b'9', ..] | [b'-', b'0', b'0'..=b'9', ..])
}

/// With a decimal point and a plain minus sign, and without marks between thousands. `None` if such marks are out of place.
pub(super) fn plain_number(text: &str, has_decimal_comma: bool) -> Option<Cow<'_, str>> {
    if let Some(magnitude) = text.strip_prefix('−').filter(|rest| !rest.starts_with('−')) {
        return Some(format!("-{}", plain_number(magnitude, has_decimal_comma)?).into());
    }
    let (point, other) = if has_decimal_comma { (',', '.') } else { ('.', ',') };
    let (whole, fraction) = text.split_at(text.find(point).unwrap_or(text.len()));
    let is_mark = |letter| [other, ' ', '\u{a0}', '\u{202f}', '\'', '’'].contains(&letter);
    if !whole.contains(is_mark) {
        return Some(if has_decimal_comma { text.replace(',', ".").into() } else { text.into() });
    }
    let mut groups = whole.strip_prefix('-').unwrap_or(whole).split(is_mark);
    let are_digits = |group: &str| group.bytes().all(|byte| byte.is_ascii_digit());
    let is_first = |group: &str| (1..=3).contains(&group.len()) && are_digits(group) && !group.starts_with('0');
    // An address such as 10.100.100.100 is no number.
    let may_be_address = has_decimal_comma && fraction.is_empty() && whole.matches('.').count() == 3;
    let is_grouped = groups.next().is_some_and(is_first) && groups.all(|group| group.len() == 3 && are_digits(group));
    (is_grouped && !may_be_address).then(|| (whole.replace(is_mark, "") + &fraction.replace(',', ".")).into())
}

#[inline(always)]
pub(super) fn double(text: &str, has_decimal_comma: bool) -> Option<f64> {
    short_decimal(text, if has_decimal_comma { b',' } else { b'.' }).or_else(|| any_double(text, has_decimal_comma))
}

fn any_double(text: &str, has_decimal_comma: bool) -> Option<f64> {
    let quickly = if has_decimal_comma { None } else { text.parse().ok() };
    quickly.or_else(|| plain_number(text, has_decimal_comma)?.parse().ok())
}

/// Up to 15 digits are exact as a double, and so is their power of ten. So one division rounds rightly.
#[inline(always)]
fn short_decimal(text: &str, point: u8) -> Option<f64> {
    const POWERS: [f64; 15] = [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14];
    let (sign, magnitude) = text.strip_prefix('-').map_or((1.0, text), |magnitude| (-1.0, magnitude));
    if !(1..=POWERS.len()).contains(&magnitude.len()) {
        return None;
    }
    if let Some((number, decimals)) = decimal_in_a_word(magnitude.as_bytes(), point) {
        return Some(sign * f64::from(number) / POWERS[decimals]);
    }
    let mut number = 0;
    let mut decimals = 0;
    for (position, byte) in magnitude.bytes().enumerate() {
        let rest = magnitude.len() - position - 1;
        match byte {
            b'0'..=b'9' => number = 10 * number + i64::from(byte - b'0'),
            _ if byte == point && decimals == 0 && rest > 0 => decimals = rest,
            _ => return None,
        }
    }
    Some(sign * number as f64 / POWERS[decimals])
}

/// The digits of a decimal of four to eight bytes, and how many follow its point. It has no branch on the length, which
/// would often be mispredicted.
#[inline(always)]
fn decimal_in_a_word(text: &[u8], point: u8) -> Option<(u32, usize)> {
    const ONES: u64 = 0x0101_0101_0101_0101;
    const ZEROS: u64 = ONES * b'0' as u64;
    let (first, last) = (u32::from_le_bytes(*text.first_chunk()?), u32::from_le_bytes(*text.last_chunk()?));
    let padding = 8 * 8_usize.checked_sub(text.len())?;
    // The last byte is the highest, and zeros lead the first.
    let word = u64::from(last) << 32 | u64::from(first) << padding | ZEROS & ((1 << padding) - 1);
    let differences = word ^ (ONES * u64::from(point));
    let points = differences.wrapping_sub(ONES) & !differences & (ONES << 7);
    let (word, decimals) = if points == 0 {
        (word, 0)
    } else {
        // What comes before the first point moves up into its place.
        let up_to_point = points ^ (points - 1);
        (word & !up_to_point | (word << 8 | u64::from(b'0')) & up_to_point, up_to_point.leading_zeros() as usize / 8)
    };
    let digits = word ^ ZEROS;
    if (digits | digits.wrapping_add(ONES * 6)) & (ONES * 0xf0) != 0 {
        return None;
    }
    let pairs = (digits * 10 + (digits >> 8)) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs * 100 + (pairs >> 16)) & 0x0000_ffff_0000_ffff;
    Some(((fours as u32) * 10_000 + (fours >> 32) as u32, decimals))
}

/// Takes up to `most` digits off the text, and also returns how many there were.
fn digits(text: &mut &[u8], most: usize) -> Option<(u32, usize)> {
    let count = text.iter().take(most).take_while(|byte| byte.is_ascii_digit()).count();
    let number = text.split_off(..count)?.iter().fold(0, |number, digit| 10 * number + u32::from(digit - b'0'));
    (count > 0).then_some((number, count))
}

fn skip(text: &mut &[u8], prefix: &[u8]) -> bool {
    text.strip_prefix(prefix).map(|rest| *text = rest).is_some()
}

/// Takes a date off the text, as days since 1970. The year has four digits, and with dots the day comes first.
fn take_date(text: &mut &[u8], is_month_first: Option<bool>) -> Option<i32> {
    let (first, first_digits) = digits(text, 4)?;
    let mark = *text.split_off_first().filter(|mark| b"-/.".contains(mark))?;
    let (second, _) = digits(text, 2)?;
    let (third, third_digits) = skip(text, &[mark]).then(|| digits(text, 4))??;
    let (year, month, day) = match (first_digits, third_digits) {
        (4, ..=2) => (first, second, third),
        (..=2, 4) if mark != b'.' && is_month_first? => (third, first, second),
        (..=2, 4) => (third, second, first),
        _ => return None,
    };
    Some(NaiveDate::from_ymd_opt(year as i32, month, day)?.to_epoch_days())
}

/// Takes a time of day off the text, in microseconds. Finer digits must be zeros.
fn take_time(text: &mut &[u8]) -> Option<i64> {
    let (mut hour, _) = digits(text, 2)?;
    let two_digits = |text: &mut &[u8]| digits(text, 2).filter(|(_, count)| *count == 2).map(|(number, _)| number);
    let minute = skip(text, b":").then(|| two_digits(text))??;
    let second = if skip(text, b":") { two_digits(text)? } else { 0 };
    let mut micros = 0;
    if skip(text, b".") {
        let (fraction, count) = digits(text, 6)?;
        micros = fraction * 10_u32.pow(6 - count as u32);
        while skip(text, b"0") {}
    }
    for (suffix, added) in [(b" AM", 0), (b" PM", 12)] {
        if (1..=12).contains(&hour) && (skip(text, suffix) || skip(text, &suffix.to_ascii_lowercase())) {
            hour = hour % 12 + added;
        }
    }
    let seconds = NaiveTime::from_hms_opt(hour, minute, second)?.num_seconds_from_midnight();
    Some(i64::from(seconds) * MICROS_IN_A_SECOND + i64::from(micros))
}

/// Takes an offset from UTC off the text, in microseconds.
fn take_offset(text: &mut &[u8]) -> Option<i64> {
    skip(text, b" ");
    if skip(text, b"Z") || skip(text, b"UTC") {
        return Some(0);
    }
    let sign = if skip(text, b"+") { 1 } else { skip(text, b"-").then_some(-1)? };
    let (hours, _) = digits(text, 2).filter(|(hours, _)| *hours < 24)?;
    skip(text, b":");
    let minutes = digits(text, 2).map_or(0, |(minutes, _)| minutes);
    Some(sign * i64::from(60 * hours + minutes) * 60 * MICROS_IN_A_SECOND)
}

pub(super) fn date(text: &str, is_month_first: Option<bool>) -> Option<i32> {
    let mut text = text.as_bytes();
    take_date(&mut text, is_month_first).filter(|_| text.is_empty())
}

pub(super) fn time(text: &str) -> Option<i64> {
    let mut text = text.as_bytes();
    take_time(&mut text).filter(|_| text.is_empty())
}

/// In microseconds, with whether it has an offset. It is then in UTC. A date alone is its midnight.
pub(super) fn timestamp(text: &str, is_month_first: Option<bool>) -> Option<(i64, bool)> {
    let text = &mut text.as_bytes();
    let mut micros = i64::from(take_date(text, is_month_first)?) * MICROS_IN_A_DAY;
    if text.is_empty() {
        return Some((micros, false));
    }
    micros += (skip(text, b" ") || skip(text, b"T")).then(|| take_time(text))??;
    let has_offset = !text.is_empty();
    if has_offset {
        micros -= take_offset(text)?;
    }
    text.is_empty().then_some((micros, has_offset))
}
