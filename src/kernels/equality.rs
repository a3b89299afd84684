//! Values that are equal in SQL and differ in their bits: `0.0` and `-0.0`, the NaNs, and intervals of one length,
//! such as `1 day` and `24 hours`.
//!
//! Arrow compares, sorts and hashes bits. So it is given each value's canonical form, whose order is SQL's: NaN is
//! the greatest float, and an interval's length counts a month as 30 days and a day as 24 hours.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, ArrowNativeTypeOp, ArrowPrimitiveType, AsArray, make_array};
use arrow::compute::{cast, nullif};
use arrow::datatypes::{
    DECIMAL256_MAX_PRECISION, DataType, Decimal256Type, Float16Type, Float32Type, Float64Type, Int64Type,
    IntervalMonthDayNano, IntervalUnit, i256,
};
use datafusion::physical_expr_common::datum::compare_with_eq;

use super::intervals::{as_intervals, justified, length_of, to_type};
use super::{Kernel, on_arrays, type_of_first, type_of_second};
use crate::error::Result;

pub const CANONICAL: Kernel =
    Kernel::new("$canonical", type_of_first, |arguments, _| on_arrays(arguments, |it| canonical(&it[0])));
/// A number in SQL's order from which the float or interval can be made again, as `min` and `max` need.
pub const ORDINAL: Kernel =
    Kernel::new("$ordinal", ordinal_type, |arguments, to| on_arrays(arguments, |it| ordinals(&it[0], to)));
pub const FROM_ORDINAL: Kernel = Kernel::new("$from_ordinal", type_of_second, |arguments, to| {
    on_arrays(&arguments[..1], |it| from_ordinals(&it[0], to))
});
pub const NULL_IF: Kernel =
    Kernel { makes_nulls: true, ..Kernel::new("$nullif", type_of_first, |arguments, _| on_arrays(arguments, null_if)) };

pub(super) const KERNELS: [Kernel; 4] = [CANONICAL, ORDINAL, FROM_ORDINAL, NULL_IF];

/// Whether two values of the type can be equal and differ in their bits.
pub fn has_equal_forms(data_type: &DataType) -> bool {
    holds(data_type, DataType::is_floating) || holds_intervals(data_type)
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
        _ => {
            let data = values.to_data();
            let children = data.child_data().iter().map(|child| Ok(canonical(&make_array(child.clone()))?.to_data()));
            let children = children.collect::<Result<_>>()?;
            make_array(data.into_builder().child_data(children).build()?)
        }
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
    Ok(nullif(&arguments[0], &compare_with_eq(&left, &right, left.data_type().is_nested())?)?)
}

fn ordinal_type(arguments: &[DataType]) -> Result<DataType> {
    Ok(if arguments[0].is_floating() { DataType::Int64 } else { DataType::Decimal256(DECIMAL256_MAX_PRECISION, 0) })
}

/// A negative float's bits grow as it falls, so they are flipped. Doing so again gives them back.
fn flip_if_negative(bits: i64) -> i64 {
    bits ^ ((bits >> 63) as u64 >> 1) as i64
}

fn ordinals(values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    if values.data_type().is_floating() {
        let ordinal = |value: f64| flip_if_negative(if value.is_nan() { f64::NAN } else { value }.to_bits() as i64);
        let floats = cast(values, &DataType::Float64)?;
        return Ok(Arc::new(floats.as_primitive::<Float64Type>().unary::<_, Int64Type>(ordinal)));
    }
    let ordinal = |interval: IntervalMonthDayNano| {
        let months_and_days = u128::from(interval.months as u32) << 32 | u128::from(interval.days as u32);
        i256::from_parts(months_and_days, length_of(interval))
    };
    Ok(Arc::new(as_intervals(values)?.unary::<_, Decimal256Type>(ordinal).with_data_type(to.clone())))
}

fn from_ordinals(ordinals: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    if to.is_floating() {
        let float = |ordinal: i64| f64::from_bits(flip_if_negative(ordinal) as u64);
        return Ok(cast(&ordinals.as_primitive::<Int64Type>().unary::<_, Float64Type>(float), to)?);
    }
    let interval = |ordinal: i256| {
        let (months_and_days, length) = ordinal.to_parts();
        let whole_days = IntervalMonthDayNano::new((months_and_days >> 32) as i32, months_and_days as i32, 0);
        IntervalMonthDayNano { nanoseconds: length.wrapping_sub(length_of(whole_days)) as i64, ..whole_days }
    };
    Ok(to_type(ordinals.as_primitive::<Decimal256Type>().unary(interval), to))
}
