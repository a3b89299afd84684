//! Arithmetic on integers and decimals that is exact, or else fails with "overflow".
//!
//! Arrow's integers wrap around, and its decimals may get more digits than their type has, which are then cut from
//! their text.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayData, ArrayRef, ArrowPrimitiveType, AsArray, Datum, PrimitiveArray, downcast_integer, make_array,
};
use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer, ScalarBuffer};
use arrow::compute::cast;
use arrow::compute::kernels::numeric;
use arrow::datatypes::{
    ArrowNativeType, DECIMAL128_MAX_PRECISION, DECIMAL256_MAX_PRECISION, DataType, Decimal32Type, Decimal64Type,
    Decimal128Type, Decimal256Type, Int64Type,
};
use datafusion::logical_expr::binary::BinaryTypeCoercer;
use datafusion::logical_expr::{ColumnarValue, Operator};
use datafusion::physical_expr_common::datum::apply;

use super::collect::collect_inline;
use super::{Kernel, casts, on_arrays, type_of_first};
use crate::error::{Error, Result};
use crate::text::type_name;

pub const ADD: Kernel = Kernel::new(
    "$add",
    |operands| result_type(Operator::Plus, operands),
    |operands, result| compute(Operator::Plus, operands, result),
);
pub const SUBTRACT: Kernel = Kernel::new(
    "$subtract",
    |operands| result_type(Operator::Minus, operands),
    |operands, result| compute(Operator::Minus, operands, result),
);
pub const MULTIPLY: Kernel = Kernel::new(
    "$multiply",
    |operands| result_type(Operator::Multiply, operands),
    |operands, result| compute(Operator::Multiply, operands, result),
);

/// Gives back by how many bits a value is shifted, or fails if its type has fewer. Arrow would shift by the remainder.
pub const SHIFT_COUNT: Kernel = Kernel::new("$shift_count", type_of_first, shift_count);

pub(super) const KERNELS: [Kernel; 4] = [ADD, SUBTRACT, MULTIPLY, SHIFT_COUNT];

/// The digits after the point, for an integer or a decimal.
pub fn scale_of(data_type: &DataType) -> Option<i8> {
    digits_of(data_type).map(|(_, scale)| scale)
}

/// The most digits before the point, for an integer or a decimal.
pub fn whole_digits_of(data_type: &DataType) -> Option<i16> {
    digits_of(data_type).map(|(precision, scale)| i16::from(precision) - i16::from(scale))
}

fn digits_of(data_type: &DataType) -> Option<(u8, i8)> {
    use DataType::*;
    Some(match *data_type {
        Decimal32(precision, scale)
        | Decimal64(precision, scale)
        | Decimal128(precision, scale)
        | Decimal256(precision, scale) => (precision, scale),
        Int8 | UInt8 => (3, 0),
        Int16 | UInt16 => (5, 0),
        Int32 | UInt32 => (10, 0),
        Int64 => (19, 0),
        UInt64 => (20, 0),
        _ => return None,
    })
}

/// A decimal that holds the integers and decimals of all these types, if 38 digits do not.
pub fn wide_decimal_for(types: &[DataType]) -> Option<DataType> {
    let whole = types.iter().try_fold(0, |most, it| Some(whole_digits_of(it)?.max(most)))?;
    let scale = types.iter().filter_map(scale_of).fold(0, i8::max);
    let digits = (whole + i16::from(scale)).min(DECIMAL256_MAX_PRECISION.into()) as u8;
    (digits > DECIMAL128_MAX_PRECISION).then_some(DataType::Decimal256(digits, scale))
}

/// Whether some number of the one type is too large for the other, which is an integer or a decimal.
pub fn can_overflow(from: &DataType, to: &DataType) -> bool {
    if from == to || !from.is_numeric() || digits_of(to).is_none() {
        return false;
    }
    if to.is_integer() {
        let loses_sign = from.is_signed_integer() && to.is_unsigned_integer();
        return !from.is_integer() || loses_sign || from.primitive_width() >= to.primitive_width();
    }
    let may_round_up = scale_of(from) > scale_of(to);
    whole_digits_of(from).is_none_or(|digits| Some(digits + i16::from(may_round_up)) > whole_digits_of(to))
}

/// `what` names the value that is too large.
pub fn overflow(what: &str, data_type: &DataType) -> Error {
    // Its name in SQL is that of the wider type.
    if matches!(data_type, DataType::Duration(_)) {
        return Error::invalid(format!("overflow: {what} is too long for a duration; cast to INTERVAL first"));
    }
    Error::invalid(format!("overflow: {what} does not fit {}; cast to a wider type first", type_name(data_type)))
}

fn result_type(operator: Operator, operands: &[DataType]) -> Result<DataType> {
    match operands {
        [left, right] if left.is_integer() && left == right => Ok(left.clone()),
        _ => Ok(BinaryTypeCoercer::new(&operands[0], &operator, &operands[1]).get_result_type()?),
    }
}

fn shift_count(arguments: &[ColumnarValue], data_type: &DataType) -> Result<ColumnarValue> {
    let bits = 8 * data_type.primitive_width().unwrap_or_default() as i64;
    let counts = casts::checked(&arguments[0].to_array(1)?, &DataType::Int64)?;
    match counts.as_primitive::<Int64Type>().iter().flatten().find(|count| !(0..bits).contains(count)) {
        Some(count) => Err(overflow(&format!("a shift by {count} bits"), data_type)),
        None => Ok(arguments[0].clone()),
    }
}

/// Tries three ways, from the quickest to the one that cannot overflow on the way to the result.
fn compute(operator: Operator, operands: &[ColumnarValue], result: &DataType) -> Result<ColumnarValue> {
    if let Some(values) = compute_quickly(operator, operands, result) {
        return Ok(values.into());
    }
    let checked: fn(&dyn Datum, &dyn Datum) -> _ = match operator {
        Operator::Plus => numeric::add,
        Operator::Minus => numeric::sub,
        _ => numeric::mul,
    };
    match apply(&operands[0], &operands[1], checked) {
        Ok(values) if has_only_its_digits(&values.to_array(1)?) => return Ok(values),
        Err(error) if digits_of(result).is_none() => return Err(error.into()),
        _ => {}
    }
    on_arrays(operands, |operands| {
        let widen = |operand: &ArrayRef| {
            let scale = scale_of(operand.data_type()).unwrap_or(0);
            cast(operand, &DataType::Decimal256(DECIMAL256_MAX_PRECISION, scale))
        };
        let wide = checked(&widen(&operands[0])?, &widen(&operands[1])?).ok().filter(has_only_its_digits);
        casts::checked(&wide.ok_or_else(|| overflow(&format!("the result of {operator}"), result))?, result)
    })
}

fn has_only_its_digits(values: &ArrayRef) -> bool {
    let validity = match *values.data_type() {
        DataType::Decimal32(digits, _) => values.as_primitive::<Decimal32Type>().validate_decimal_precision(digits),
        DataType::Decimal64(digits, _) => values.as_primitive::<Decimal64Type>().validate_decimal_precision(digits),
        DataType::Decimal128(digits, _) => values.as_primitive::<Decimal128Type>().validate_decimal_precision(digits),
        DataType::Decimal256(digits, _) => values.as_primitive::<Decimal256Type>().validate_decimal_precision(digits),
        _ => Ok(()),
    };
    validity.is_ok()
}

/// `None` if it is in doubt about any value, even one that lies under a NULL.
fn compute_quickly(operator: Operator, operands: &[ColumnarValue], result: &DataType) -> Option<ArrayRef> {
    macro_rules! of_integers {
        ($type:ty) => {
            match operator {
                Operator::Plus => combine::<$type>(operands, result, |a, b| a.overflowing_add(b)),
                Operator::Minus => combine::<$type>(operands, result, |a, b| a.overflowing_sub(b)),
                _ => combine::<$type>(operands, result, |a, b| a.overflowing_mul(b)),
            }
        };
    }
    downcast_integer! {
        result => (of_integers),
        DataType::Decimal128(..) => of_small_decimals(operator, operands, result),
        _ => None,
    }
}

/// Nearly all decimals fit 64 bits, and two of those make no more than 38 digits.
fn of_small_decimals(operator: Operator, operands: &[ColumnarValue], result: &DataType) -> Option<ArrayRef> {
    #[inline(always)]
    fn on_low_halves(left: i128, right: i128, operation: impl Fn(i128, i128) -> i128) -> (i128, bool) {
        let (low_left, low_right) = (i128::from(left as i64), i128::from(right as i64));
        (operation(low_left, low_right), ((left ^ low_left) | (right ^ low_right)) >> 64 != 0)
    }

    let (left, right) = (scale_of(&operands[0].data_type())?, scale_of(&operands[1].data_type())?);
    if operator == Operator::Multiply {
        return combine::<Decimal128Type>(operands, result, |a, b| on_low_halves(a, b, |a, b| a * b));
    }
    // These bring each operand to the result's scale.
    let factor = |scale: i8| 10_i64.checked_pow(scale_of(result)?.abs_diff(scale).into());
    let sign = if operator == Operator::Minus { -1 } else { 1 };
    let (left, right) = (factor(left)?, sign * factor(right)?);
    if (left, right) == (1, sign) {
        // The usual case needs no multiplication.
        return match operator {
            Operator::Minus => combine::<Decimal128Type>(operands, result, |a, b| on_low_halves(a, b, |a, b| a - b)),
            _ => combine::<Decimal128Type>(operands, result, |a, b| on_low_halves(a, b, |a, b| a + b)),
        };
    }
    let add = |a: i128, b: i128| a * i128::from(left) + b * i128::from(right);
    combine::<Decimal128Type>(operands, result, |a, b| on_low_halves(a, b, add))
}

/// `operation` also says whether its result may be wrong.
fn combine<T: ArrowPrimitiveType>(
    operands: &[ColumnarValue],
    result: &DataType,
    operation: impl Fn(T::Native, T::Native) -> (T::Native, bool),
) -> Option<ArrayRef> {
    use ColumnarValue::{Array, Scalar};
    let constant = |operand: &ColumnarValue| operand.to_array(1).ok()?.as_primitive_opt::<T>()?.iter().next()?;
    let ((values, is_doubtful), nulls) = match operands {
        [Array(left), Array(right)] => {
            let pairs = left.as_primitive_opt::<T>()?.values().iter().zip(right.as_primitive_opt::<T>()?.values());
            let results = pairs.map(|(left, right)| operation(*left, *right));
            (collect_results(results), NullBuffer::union(left.nulls(), right.nulls()))
        }
        [left @ Scalar(_), Array(right)] => {
            let (left, values) = (constant(left)?, right.as_primitive_opt::<T>()?.values());
            (collect_results(values.iter().map(|right| operation(left, *right))), right.nulls().cloned())
        }
        [Array(left), right @ Scalar(_)] => {
            let (values, right) = (left.as_primitive_opt::<T>()?.values(), constant(right)?);
            (collect_results(values.iter().map(|left| operation(*left, right))), left.nulls().cloned())
        }
        _ => return None,
    };
    let values = PrimitiveArray::<T>::new(values.into(), nulls).with_data_type(result.clone());
    if is_doubtful { None } else { Some(Arc::new(values)) }
}

/// Also returns whether any is in doubt.
#[inline(always)]
fn collect_results<N: Copy>(results: impl ExactSizeIterator<Item = (N, bool)>) -> (Vec<N>, bool) {
    let mut is_doubtful = false;
    let values = collect_inline(results.map(|(value, may_be_wrong)| {
        is_doubtful |= may_be_wrong;
        value
    }));
    (values, is_doubtful)
}

/// The bits of values of at most eight bytes, widened to 64. All but unsigned integers keep their sign.
pub fn integers_of(values: &dyn Array) -> Option<ScalarBuffer<i64>> {
    fn native<T: ArrowNativeType>(values: &dyn Array) -> ScalarBuffer<T> {
        let data = values.to_data();
        ScalarBuffer::new(data.buffers()[0].clone(), data.offset(), data.len())
    }
    fn widened<T: ArrowNativeType + Into<i64>>(values: &dyn Array) -> ScalarBuffer<i64> {
        widen(&native::<T>(values)).into()
    }
    #[multiversion::multiversion(targets("x86_64+avx2+bmi2+popcnt"))]
    fn widen<T: Copy + Into<i64>>(values: &[T]) -> Vec<i64> {
        collect_inline(values.iter().map(|value| (*value).into()))
    }
    Some(match (values.data_type(), values.data_type().primitive_width()) {
        (DataType::Boolean, _) => values.as_boolean().values().iter().map(i64::from).collect(),
        (DataType::Interval(_), _) => return None,
        (DataType::UInt8, _) => widened::<u8>(values),
        (DataType::UInt16, _) => widened::<u16>(values),
        (DataType::UInt32, _) => widened::<u32>(values),
        (_, Some(1)) => widened::<i8>(values),
        (_, Some(2)) => widened::<i16>(values),
        (_, Some(4)) => widened::<i32>(values),
        (_, Some(8)) => native(values),
        _ => return None,
    })
}

/// The reverse of `integers_of`.
pub fn from_integers(bits: ScalarBuffer<i64>, nulls: Option<NullBuffer>, data_type: &DataType) -> Result<ArrayRef> {
    let rows = bits.len();
    let values = match data_type.primitive_width() {
        Some(1) => Buffer::from_vec(bits.iter().map(|bits| *bits as i8).collect()),
        Some(2) => Buffer::from_vec(bits.iter().map(|bits| *bits as i16).collect()),
        Some(4) => Buffer::from_vec(bits.iter().map(|bits| *bits as i32).collect()),
        Some(_) => bits.into_inner(),
        None => BooleanBuffer::collect_bool(rows, |row| bits[row] != 0).into_inner(),
    };
    Ok(make_array(ArrayData::builder(data_type.clone()).len(rows).add_buffer(values).nulls(nulls).build()?))
}
