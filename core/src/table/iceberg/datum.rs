//! A single value, without its type. A column's type may have widened since a manifest was written.

use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryArray, BooleanArray, Decimal128Array, Float64Array, Int64Array};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;

use super::record::Value;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Datum {
    /// An integer, a boolean, a time, or the digits of a decimal.
    Number(i128),
    /// The bits of a double.
    Float(u64),
    Bytes(Vec<u8>),
}

impl Datum {
    /// A bound as manifests store it. `None` where it is of no use.
    pub fn from_bytes(bytes: &[u8], data_type: &DataType) -> Option<Self> {
        let (four, eight) = (<[u8; 4]>::try_from(bytes).ok(), <[u8; 8]>::try_from(bytes).ok());
        let wide = eight.map(i64::from_le_bytes);
        Some(match data_type {
            // Four bytes are a date, from before the column became a timestamp.
            DataType::Timestamp(..) | DataType::Time64(_) => Self::Number(wide?.into()),
            DataType::Int32 | DataType::Int64 | DataType::Date32 => {
                Self::Number(wide.or(four.map(|four| i32::from_le_bytes(four).into()))?.into())
            }
            DataType::Float32 | DataType::Float64 => Self::Float(
                eight.map(f64::from_le_bytes).or(four.map(|four| f32::from_le_bytes(four).into()))?.to_bits(),
            ),
            DataType::Decimal128(..) => Self::of_digits(bytes),
            DataType::Utf8View | DataType::BinaryView => Self::Bytes(bytes.to_vec()),
            _ => return None,
        })
    }

    /// Too many stay bytes, which fit no decimal.
    fn of_digits(bytes: &[u8]) -> Self {
        match bytes {
            [highest, ..] if bytes.len() <= size_of::<i128>() => {
                let sign = i128::from(*highest as i8 >> 7);
                Self::Number(bytes.iter().fold(sign, |number, byte| number << 8 | i128::from(*byte)))
            }
            _ => Self::Bytes(bytes.to_vec()),
        }
    }

    /// A partition's value. `None` for NULL.
    pub fn of_avro(value: Value<'_>) -> Option<Self> {
        Some(match value {
            Value::Null => return None,
            Value::Number(number) => Self::Number(number.into()),
            Value::Float(number) => Self::Float(number.to_bits()),
            Value::Decimal(digits) => Self::of_digits(digits),
            Value::Bytes(bytes) | Value::Nested(_, bytes) => Self::Bytes(bytes.to_vec()),
        })
    }

    /// A constant of a query. `None` for NULL, and for a type that has no buckets.
    pub fn of(value: &ScalarValue) -> Option<Self> {
        use ScalarValue::*;
        Some(match value {
            Int32(number) | Date32(number) => Self::Number((*number)?.into()),
            Int64(number)
            | Time64Microsecond(number)
            | TimestampMicrosecond(number, _)
            | TimestampNanosecond(number, _) => Self::Number((*number)?.into()),
            Decimal128(digits, ..) => Self::Number((*digits)?),
            Binary(bytes) | BinaryView(bytes) | FixedSizeBinary(_, bytes) => Self::Bytes(bytes.clone()?),
            text => Self::Bytes(text.try_as_str()??.into()),
        })
    }

    pub fn number(&self) -> Option<i128> {
        if let Self::Number(number) = self { Some(*number) } else { None }
    }

    pub fn bytes(&self) -> Option<&[u8]> {
        if let Self::Bytes(bytes) = self { Some(bytes) } else { None }
    }

    /// A value that does not fit the type becomes NULL.
    pub fn to_array(values: &[Option<Self>], data_type: &DataType) -> Option<ArrayRef> {
        let numbers = values.iter().map(|value| value.as_ref()?.number());
        let values: ArrayRef = match data_type {
            DataType::Boolean => Arc::new(numbers.map(|number| Some(number? != 0)).collect::<BooleanArray>()),
            DataType::Decimal128(..) => {
                Arc::new(numbers.collect::<Decimal128Array>().with_data_type(data_type.clone()))
            }
            DataType::Utf8View | DataType::BinaryView => {
                let bytes: BinaryArray = values.iter().map(|value| value.as_ref()?.bytes()).collect();
                if data_type.is_string() { cast(&bytes, &DataType::Utf8).ok()? } else { Arc::new(bytes) }
            }
            DataType::Float32 | DataType::Float64 => {
                let float = |value: &Option<Self>| match value {
                    Some(Self::Float(bits)) => Some(f64::from_bits(*bits)),
                    _ => None,
                };
                Arc::new(values.iter().map(float).collect::<Float64Array>())
            }
            _ if data_type.is_integer() || data_type.is_temporal() => {
                let numbers: Int64Array = numbers.map(|number| i64::try_from(number?).ok()).collect();
                if *data_type == DataType::Date32 { cast(&numbers, &DataType::Int32).ok()? } else { Arc::new(numbers) }
            }
            _ => return None,
        };
        cast(&values, data_type).ok()
    }
}
