//! The casts that Arrow gets wrong, and what the optimizer may assume of any cast.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, IntervalMonthDayNanoArray, StringViewArray};
use arrow::compute::kernels::cast_utils::{self, IntervalParseConfig, parse_interval_month_day_nano_config};
use arrow::compute::kernels::zip::zip;
use arrow::compute::{CastOptions, cast, cast_with_options, is_null, nullif, take};
use arrow::datatypes::{
    DECIMAL128_MAX_PRECISION, DataType, Decimal128Type, Decimal256Type, Float32Type, Float64Type, Int64Type,
    IntervalMonthDayNano, IntervalUnit, i256,
};
use arrow::util::display::{FormatOptions, array_value_to_string};

use super::intervals::{of_durations, step_of};
use super::nested::{cast_parts, parts_cast};
use super::numbers::{can_overflow, overflow, scale_of};
use super::quick_casts::quick_cast;
use super::zones::{has_fixed_offset, is_utc, with_type};
use super::{Kernel, on_arrays, type_of_second};
use crate::error::Result;

pub const CAST: Kernel =
    Kernel::new("$cast", type_of_second, |arguments, to| on_arrays(&arguments[..1], |it| checked(&it[0], to)));
pub const TRY_CAST: Kernel = Kernel {
    makes_nulls: true,
    ..Kernel::new("$try_cast", type_of_second, |arguments, to| on_arrays(&arguments[..1], |it| lenient(&it[0], to)))
};

/// Fails on a value that does not fit, where the default would make it NULL.
pub const EXACT: CastOptions<'static> = CastOptions { safe: false, format_options: FormatOptions::new() };

/// A double holds every integer up to this.
const EXACT_IN_A_DOUBLE: u64 = 1 << f64::MANTISSA_DIGITS;
/// The length of `2024-03-05`.
const DATE_BYTES: usize = 10;

/// It gives NULL for a value that it cannot convert.
type Conversion = fn(&ArrayRef, &DataType) -> Result<ArrayRef>;

/// Whether a cast needs our kernel, for its values or for its error.
pub fn is_ours(from: &DataType, to: &DataType) -> bool {
    can_overflow(from, to) || own_conversion(from, to).is_some()
}

fn own_conversion(from: &DataType, to: &DataType) -> Option<Conversion> {
    use DataType::*;
    Some(match (from, to) {
        (Dictionary(_, values), _) if is_ours(values, to) => of_dictionary,
        _ if parts_cast(from, to).into_iter().any(|(from, to)| is_ours(from, to)) => {
            |values, to| cast_parts(values, to, &lenient)
        }
        (Float32 | Float64, _) if to.is_decimal() => floats_as_decimals,
        (Decimal128(16.., 0..=31), Float64) => decimals_as_floats,
        (Decimal256(_, 0..), _) if to.is_integer() => wide_decimals_as_integers,
        (Float64, Float32) => doubles_as_reals,
        (Timestamp(unit, _), Timestamp(coarser, _)) if coarser < unit => with_coarser_unit,
        (Duration(_), Interval(IntervalUnit::MonthDayNano)) => |durations, _| of_durations(durations),
        (_, Interval(IntervalUnit::MonthDayNano)) if from.is_string() => texts_as_intervals,
        (_, Date32) if from.is_string() => texts_as_dates,
        (_, Timestamp(..)) if from.is_string() => texts_as_timestamps,
        _ => return None,
    })
}

fn lenient(values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    if let Some(converted) = quick_cast(values, to) {
        return Ok(converted);
    }
    own_conversion(values.data_type(), to).map_or_else(|| Ok(cast(values, to)?), |convert| convert(values, to))
}

pub fn checked(values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    if values.data_type().is_nested() && to.is_nested() {
        return cast_parts(values, to, &exact);
    }
    let converted = lenient(values, to)?;
    if converted.null_count() == values.logical_null_count() {
        return Ok(converted);
    }
    let were_null = is_null(values)?;
    let row = (0..values.len()).find(|row| converted.is_null(*row) && !were_null.value(*row)).unwrap_or(0);
    if !to.is_numeric() {
        // Arrow says what is wrong with a text.
        cast_with_options(&values.slice(row, 1), to, &EXACT)?;
    }
    Err(overflow(&array_value_to_string(values, row)?, to))
}

/// As `CAST` does it, but for time zones.
pub fn exact(values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    if is_ours(values.data_type(), to) { checked(values, to) } else { Ok(cast_with_options(values, to, &EXACT)?) }
}

fn of_dictionary(values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    let dictionary = values.as_any_dictionary();
    Ok(take(&lenient(dictionary.values(), to)?, dictionary.keys(), None)?)
}

/// Arrow scales the float, which makes up digits if the decimal has more than a float. Those go by the float's text.
fn floats_as_decimals(values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    let floats = cast(values, &DataType::Float64)?;
    let floats = floats.as_primitive::<Float64Type>();
    let limit = EXACT_IN_A_DOUBLE as f64 / 10_f64.powi(scale_of(to).unwrap_or(0).into());
    let are_long = BooleanArray::from_unary(floats, |value| value.abs() >= limit);
    let scaled = cast(values, to)?;
    if are_long.true_count() == 0 {
        return Ok(scaled);
    }
    let texts: StringViewArray = floats.iter().map(|value| Some(value?.to_string())).collect();
    Ok(zip(&are_long, &cast(&texts, to)?, &scaled)?)
}

/// Arrow rounds twice, so that a `DECIMAL(38, 18)` of 590.31 would not equal the float 590.31.
fn decimals_as_floats(values: &ArrayRef, _: &DataType) -> Result<ArrayRef> {
    let decimals = values.as_primitive::<Decimal128Type>();
    let scale = u32::from(decimals.scale().unsigned_abs());
    let fives = 5_u128.pow(scale);
    let divisor = (fives < EXACT_IN_A_DOUBLE.into()).then_some((fives << scale) as f64);
    let nearest = |value: i128| {
        let magnitude = value.unsigned_abs();
        if let Some(divisor) = divisor
            && magnitude <= EXACT_IN_A_DOUBLE.into()
        {
            return value as i64 as f64 / divisor;
        }
        // The quotient has more bits than a double. Its last says whether any were cut, so it rounds rightly.
        let shift = (magnitude | 1).leading_zeros();
        let dividend = magnitude << shift;
        let quotient = (dividend / fives) | u128::from(!dividend.is_multiple_of(fives));
        value.signum() as f64 * quotient as f64 * 0.5_f64.powi((shift + scale) as i32)
    };
    Ok(Arc::new(decimals.unary::<_, Float64Type>(nearest)))
}

/// Arrow keeps the low 64 bits of some that are too large.
fn wide_decimals_as_integers(values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    let decimals = values.as_primitive::<Decimal256Type>();
    let one = i256::from_i128(10).wrapping_pow(decimals.scale().unsigned_abs().into());
    let wholes = decimals.unary_opt::<_, Decimal128Type>(|value| value.checked_div(one)?.to_i128());
    Ok(cast(&wholes.with_precision_and_scale(DECIMAL128_MAX_PRECISION, 0)?, to)?)
}

fn doubles_as_reals(values: &ArrayRef, _: &DataType) -> Result<ArrayRef> {
    let real = |double: f64| Some(double as f32).filter(|real| real.is_finite() == double.is_finite());
    Ok(Arc::new(values.as_primitive::<Float64Type>().unary_opt::<_, Float32Type>(real)))
}

/// Arrow divides towards zero, which moves a time before 1970 forwards.
fn with_coarser_unit(values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    let ratio = step_of(to).unwrap_or(1) / step_of(values.data_type()).unwrap_or(1);
    let units = cast(values, &DataType::Int64)?;
    let floors = units.as_primitive::<Int64Type>().unary(|units| units.saturating_sub(units.rem_euclid(ratio)));
    Ok(cast(&with_type(floors, values.data_type())?, to)?)
}

/// A number without a unit counts seconds. Arrow's cast takes it for months, and refuses a plus sign.
pub fn parse_interval(text: &str) -> Option<IntervalMonthDayNano> {
    let unsigned = |word| str::strip_prefix(word, '+').filter(|it| !it.starts_with('-')).unwrap_or(word);
    let text = text.split_whitespace().map(unsigned).collect::<Vec<_>>().join(" ");
    parse_interval_month_day_nano_config(&text, IntervalParseConfig::new(cast_utils::IntervalUnit::Second)).ok()
}

fn texts_as_intervals(values: &ArrayRef, _: &DataType) -> Result<ArrayRef> {
    let texts = cast(values, &DataType::Utf8View)?;
    let intervals = texts.as_string_view().iter().map(|text| parse_interval(text?));
    Ok(Arc::new(intervals.collect::<IntervalMonthDayNanoArray>()))
}

/// Arrow reads no time without seconds, such as `2024-02-01 10:00`, and none with spaces around it.
pub(super) fn with_seconds(text: &str) -> Cow<'_, str> {
    let text = text.trim();
    match text.split_at_checked(DATE_BYTES + " 10:00".len()) {
        Some((start, rest)) if start.as_bytes()[DATE_BYTES + 3] == b':' && !rest.starts_with(':') => {
            format!("{start}:00{rest}").into()
        }
        _ => text.into(),
    }
}

fn texts_as_timestamps(values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    let timestamps = cast(values, to)?;
    if timestamps.null_count() == values.null_count() {
        return Ok(timestamps);
    }
    let texts = cast(values, &DataType::Utf8View)?;
    Ok(cast(&texts.as_string_view().iter().map(|text| text.map(with_seconds)).collect::<StringViewArray>(), to)?)
}

/// Of a text with a time and an offset, Arrow takes the date in UTC, and not the one that is written.
fn texts_as_dates(values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    let has_time = |text: &str| matches!(text.as_bytes().get(DATE_BYTES), Some(b' ' | b'T' | b't'));
    let texts = cast(values, &DataType::Utf8View)?;
    let texts = texts.as_string_view();
    if !texts.iter().flatten().any(has_time) {
        return Ok(cast(values, to)?);
    }
    let dates = cast(&texts.iter().map(|text| text.map(with_seconds)).collect::<StringViewArray>(), to)?;
    let written = texts.iter().map(|text| text.map(|text| if has_time(text) { &text[..DATE_BYTES] } else { text }));
    Ok(nullif(&cast(&written.collect::<StringViewArray>(), to)?, &is_null(&dates)?)?)
}

/// Whether the cast, where it succeeds, leaves each value less than those that it was less than.
pub fn keeps_order(from: &DataType, to: &DataType) -> bool {
    use DataType::*;
    match (from, to) {
        _ if from == to => true,
        (Dictionary(_, values), _) => keeps_order(values, to),
        (_, Dictionary(_, values)) => keeps_order(from, values),
        (Date32, Date64) => true,
        (Date32, Timestamp(_, zone)) => zone.as_deref().is_none_or(is_utc),
        (Timestamp(unit, own_zone), Timestamp(new_unit, zone)) => {
            unit <= new_unit && (own_zone.is_some() || zone.as_deref().is_none_or(is_utc))
        }
        _ => {
            from.is_string() && to.is_string() || scale_of(from).zip(scale_of(to)).is_some_and(|(old, new)| old <= new)
        }
    }
}

/// Whether the cast leaves sorted values sorted, though it may make some equal. Clocks have gone back across midnight,
/// so a date in a named zone does not.
pub fn never_decreases(from: &DataType, to: &DataType) -> bool {
    match (from, to) {
        (DataType::Timestamp(_, zone), DataType::Date32) => zone.as_deref().is_none_or(has_fixed_offset),
        _ => keeps_order(from, to),
    }
}
