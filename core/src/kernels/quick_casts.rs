//! The common casts for which Arrow checks, or consults a calendar, at each value. These do a whole array at once.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, Decimal128Array, Int32Array, MAX_INLINE_VIEW_LEN, StringArray, StringViewArray, make_view,
};
use arrow::buffer::ScalarBuffer;
use arrow::datatypes::{ArrowNativeType, ArrowPrimitiveType, DataType, Int8Type, Int16Type, Int32Type, TimeUnit};

use super::intervals::DAY;
use super::numbers::{can_overflow, from_integers, integers_of, scale_of};
use super::zones::is_utc;

/// Arrow's calendar reaches further than this from 1970, in both directions.
pub(super) const CALENDAR_DAYS: i64 = 90_000_000;

pub fn has_quick_cast(from: &DataType, to: &DataType) -> bool {
    let is_narrow = from.is_integer() && *from != DataType::UInt64;
    match (from, to) {
        (DataType::Timestamp(_, zone), DataType::Date32) => zone.as_deref().is_none_or(is_utc),
        (_, DataType::Decimal128(_, 0..=18)) => is_narrow && !can_overflow(from, to),
        _ => is_narrow && to.is_integer(),
    }
}

/// `None` for any other cast, and if some value may not fit.
pub fn quick_cast(values: &ArrayRef, to: &DataType) -> Option<ArrayRef> {
    let from = values.data_type();
    match (values.as_primitive_opt::<Int32Type>(), to) {
        // Parquet stores these in 32 bits.
        (Some(values), DataType::Int16) => return narrowed::<Int16Type>(values),
        (Some(values), DataType::Int8) => return narrowed::<Int8Type>(values),
        _ if *from == DataType::Utf8 && *to == DataType::Utf8View => {
            return Some(Arc::new(as_views(values.as_string())));
        }
        _ => {}
    }
    let numbers = has_quick_cast(from, to).then(|| integers_of(values))??;
    let nulls = values.nulls().cloned();
    match from {
        DataType::Timestamp(unit, _) => {
            // A division by a constant is a multiplication.
            let days = match unit {
                TimeUnit::Second => days_of::<{ DAY / 1_000_000_000 }>(&numbers),
                TimeUnit::Millisecond => days_of::<{ DAY / 1_000_000 }>(&numbers),
                TimeUnit::Microsecond => days_of::<{ DAY / 1000 }>(&numbers),
                TimeUnit::Nanosecond => days_of::<DAY>(&numbers),
            };
            are_within(&days, -CALENDAR_DAYS, CALENDAR_DAYS).then(|| from_integers(days, nulls, to).ok())?
        }
        _ if to.is_decimal() => {
            let factor = i128::from(10_i64.pow(scale_of(to)?.try_into().ok()?));
            let decimals = numbers.iter().map(|number| i128::from(*number) * factor).collect();
            let decimals = Decimal128Array::new(decimals, nulls);
            Some(Arc::new(decimals.with_data_type(to.clone())))
        }
        _ => {
            let most = i64::MAX >> (64 - 8 * to.primitive_width()?).saturating_sub(to.is_unsigned_integer().into());
            let fits =
                !can_overflow(from, to) || are_within(&numbers, if to.is_signed_integer() { !most } else { 0 }, most);
            fits.then(|| from_integers(numbers, nulls, to).ok())?
        }
    }
}

fn narrowed<T: ArrowPrimitiveType<Native: Into<i32>>>(values: &Int32Array) -> Option<ArrayRef> {
    let narrow = values.unary::<_, T>(|value| T::Native::usize_as(value as usize));
    let lost_bits =
        values.values().iter().zip(narrow.values()).fold(0, |lost, (wide, narrow)| lost | wide ^ (*narrow).into());
    (lost_bits == 0).then(|| Arc::new(narrow) as ArrayRef)
}

/// The long ones point into the same buffer. If there is none, the result has no buffer.
pub fn as_views(texts: &StringArray) -> StringViewArray {
    let (bytes, mut has_long) = (texts.value_data(), false);
    let view = |span: &[i32]| {
        let (start, length) = (span[0] as usize, (span[1] - span[0]) as u32);
        has_long |= length > MAX_INLINE_VIEW_LEN;
        match bytes[start..].first_chunk() {
            Some(word) if length <= MAX_INLINE_VIEW_LEN => {
                (u128::from_le_bytes(*word) & ((1 << (8 * length)) - 1)) << 32 | u128::from(length)
            }
            _ => make_view(&bytes[start..][..length as usize], 0, start as u32),
        }
    };
    let views = texts.value_offsets().windows(2).map(view).collect();
    let buffers = Vec::from_iter(has_long.then(|| texts.values().clone()));
    // SAFETY: each view holds or points at one of the strings. Arrow's check would read them all again.
    unsafe { StringViewArray::new_unchecked(views, buffers, texts.nulls().cloned()) }
}

fn days_of<const UNITS_IN_A_DAY: i64>(units: &[i64]) -> ScalarBuffer<i64> {
    units.iter().map(|units| units.div_euclid(UNITS_IN_A_DAY)).collect()
}

#[multiversion::multiversion(targets("x86_64+avx2+bmi2+popcnt"))]
pub(super) fn are_within(numbers: &[i64], least: i64, most: i64) -> bool {
    let mut are_within = true;
    for number in numbers {
        are_within &= (*number >= least) & (*number <= most);
    }
    are_within
}
