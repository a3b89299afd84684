//! Values that are equal in SQL and differ in their bits: `0.0` and `-0.0`, the NaNs, and intervals of one length,
//! such as `1 day` and `24 hours`.
//!
//! Arrow compares, sorts and hashes bits. So it is given each value's canonical form, whose order is SQL's: NaN is
//! the greatest float, and an interval's length counts a month as 30 days and a day as 24 hours.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, ArrowNativeTypeOp, ArrowPrimitiveType, AsArray, LargeBinaryArray, UInt32Array, new_null_array,
};
use arrow::compute::{SortOptions, cast, nullif, take};
use arrow::datatypes::{
    DECIMAL256_MAX_PRECISION, DataType, Decimal256Type, Float16Type, Float32Type, Float64Type, Int64Type,
    IntervalMonthDayNano, IntervalUnit, i256,
};
use arrow::row::{RowConverter, SortField};
use datafusion::physical_expr_common::datum::compare_with_eq;

use super::intervals::{as_intervals, justified, length_of, to_type};
use super::nested::map_children;
use super::{Kernel, on_arrays, type_of_first, type_of_second};
use crate::error::Result;

pub const CANONICAL: Kernel =
    Kernel::new("$canonical", type_of_first, |arguments, _| on_arrays(arguments, |it| canonical(&it[0])));
/// A number or bytes in SQL's order, from which the value can be made again, as `min` and `max` need.
pub const ORDINAL: Kernel =
    Kernel::new("$ordinal", ordinal_type, |arguments, to| on_arrays(arguments, |it| ordinals(&it[0], to)));
pub const FROM_ORDINAL: Kernel = Kernel::new("$from_ordinal", type_of_second, |arguments, to| {
    on_arrays(&arguments[..1], |it| from_ordinals(&it[0], to))
});
pub const NULL_IF: Kernel =
    Kernel { makes_nulls: true, ..Kernel::new("$nullif", type_of_first, |arguments, _| on_arrays(arguments, null_if)) };

/// Gives its first argument. The second tells two calls of a volatile function apart, whose columns DataFusion would
/// take to be equal, and so to be in one order.
pub const LABELLED: Kernel = Kernel::new("$labelled", type_of_first, |arguments, _| Ok(arguments[0].clone()));

pub(super) const KERNELS: [Kernel; 5] = [CANONICAL, ORDINAL, FROM_ORDINAL, NULL_IF, LABELLED];

/// Whether two values of the type can be equal and differ in their bits.
pub fn has_equal_forms(data_type: &DataType) -> bool {
    holds(data_type, DataType::is_floating) || holds_intervals(data_type)
}

/// Whether it has an order that only its ordinals keep. In a list or a struct, a NULL is the greatest.
pub fn has_ordinals(data_type: &DataType) -> bool {
    match data_type {
        DataType::List(_) | DataType::LargeList(_) | DataType::FixedSizeList(..) | DataType::Struct(_) => {
            RowConverter::supports_fields(&[SortField::new(data_type.clone())])
        }
        _ => data_type.is_primitive() && has_equal_forms(data_type),
    }
}

/// If so, a canonical form cannot stand in for the value: a month is 30 days long, but adding it is not adding those.
pub fn holds_intervals(data_type: &DataType) -> bool {
    holds(data_type, |it| matches!(it, DataType::Interval(IntervalUnit::DayTime | IntervalUnit::MonthDayNano)))
}

fn holds(data_type: &DataType, test: fn(&DataType) -> bool) -> bool {
    use DataType::*;
    match data_type {
        List(item) | LargeList(item) | ListView(item) | LargeListView(item) | FixedSizeList(item, _) => {
            holds(item.data_type(), test)
        }
        Map(item, _) | RunEndEncoded(_, item) => holds(item.data_type(), test),
        Struct(fields) => fields.iter().any(|field| holds(field.data_type(), test)),
        Dictionary(_, values) => holds(values, test),
        other => test(other),
    }
}

pub fn canonical(values: &ArrayRef) -> Result<ArrayRef> {
    Ok(match values.data_type() {
        data_type if !has_equal_forms(data_type) => Arc::clone(values),
        DataType::Float16 => canonical_floats::<Float16Type>(values, <Float16Type as ArrowPrimitiveType>::Native::NAN),
        DataType::Float32 => canonical_floats::<Float32Type>(values, f32::NAN),
        DataType::Float64 => canonical_floats::<Float64Type>(values, f64::NAN),
        DataType::Interval(_) => justified(values)?,
        _ => map_children(values, canonical)?,
    })
}

fn canonical_floats<T: ArrowPrimitiveType>(values: &ArrayRef, nan: T::Native) -> ArrayRef {
    let canonical = |value: T::Native| {
        let is_nan = value.partial_cmp(&value).is_none();
        // Adding zero drops the sign of a zero, and changes nothing else.
        if is_nan { nan } else { value.add_wrapping(T::Native::ZERO) }
    };
    let floats = values.as_primitive::<T>();
    let are_canonical = floats.values().iter().fold(true, |all, value| all & canonical(*value).is_eq(*value));
    if are_canonical { Arc::clone(values) } else { Arc::new(floats.unary::<_, T>(canonical)) }
}

fn null_if(arguments: &[ArrayRef]) -> Result<ArrayRef> {
    let (left, right) = (canonical(&arguments[0])?, canonical(&arguments[1])?);
    let are_equal = compare_with_eq(&left, &right, left.data_type().is_nested())?;
    // Arrow's `nullif` would leave a list's items under its NULL, where some functions find them.
    let kept = nullif(&UInt32Array::from_iter_values(0..left.len() as u32), &are_equal)?;
    Ok(take(&arguments[0], &kept, None)?)
}

fn ordinal_type(arguments: &[DataType]) -> Result<DataType> {
    Ok(match &arguments[0] {
        float if float.is_floating() => DataType::Int64,
        nested if nested.is_nested() => DataType::LargeBinary,
        _ => DataType::Decimal256(DECIMAL256_MAX_PRECISION, 0),
    })
}

fn row_format(data_type: &DataType) -> Result<RowConverter> {
    let nulls_last = SortOptions { descending: false, nulls_first: false };
    Ok(RowConverter::new(vec![SortField::new_with_options(data_type.clone(), nulls_last)])?)
}

pub fn ordinal_of_float(value: f64) -> i64 {
    flip_if_negative(if value.is_nan() { f64::NAN } else { value }.to_bits() as i64)
}

/// A negative float's bits grow as it falls, so they are flipped. Doing so again gives them back.
pub fn flip_if_negative(bits: i64) -> i64 {
    bits ^ ((bits >> 63) as u64 >> 1) as i64
}

pub fn ordinals(values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    if values.data_type().is_floating() {
        let floats = cast(values, &DataType::Float64)?;
        return Ok(Arc::new(floats.as_primitive::<Float64Type>().unary::<_, Int64Type>(ordinal_of_float)));
    }
    if values.data_type().is_nested() {
        let rows = row_format(values.data_type())?.convert_columns(&[canonical(values)?])?;
        let bytes = rows.iter().enumerate().map(|(position, row)| values.is_valid(position).then(|| row.data()));
        return Ok(Arc::new(bytes.collect::<LargeBinaryArray>()));
    }
    let ordinal = |interval: IntervalMonthDayNano| {
        let months_and_days = u128::from(interval.months as u32) << 32 | u128::from(interval.days as u32);
        i256::from_parts(months_and_days, length_of(interval))
    };
    Ok(Arc::new(as_intervals(values)?.unary::<_, Decimal256Type>(ordinal).with_data_type(to.clone())))
}

pub fn from_ordinals(ordinals: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    if to.is_floating() {
        let float = |ordinal: i64| f64::from_bits(flip_if_negative(ordinal) as u64);
        return Ok(cast(&ordinals.as_primitive::<Int64Type>().unary::<_, Float64Type>(float), to)?);
    }
    if to.is_nested() {
        let format = row_format(to)?;
        let (parser, null) = (format.parser(), format.convert_columns(&[new_null_array(to, 1)])?);
        let rows = ordinals.as_binary::<i64>().iter().map(|bytes| bytes.map_or(null.row(0), |it| parser.parse(it)));
        return Ok(cast(&format.convert_rows(rows)?[0], to)?);
    }
    let interval = |ordinal: i256| {
        let (months_and_days, length) = ordinal.to_parts();
        let whole_days = IntervalMonthDayNano::new((months_and_days >> 32) as i32, months_and_days as i32, 0);
        IntervalMonthDayNano { nanoseconds: length.wrapping_sub(length_of(whole_days)) as i64, ..whole_days }
    };
    Ok(to_type(ordinals.as_primitive::<Decimal256Type>().unary(interval), to))
}
