//! Keys as 64-bit numbers, and back. Different keys give different numbers.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, StringViewBuilder};
use arrow::datatypes::{DataType, Decimal128Type};

use crate::error::{Error, Result};
use crate::kernels::collect::collect_inline;
use crate::kernels::numbers::{from_integers, integers_of};

/// `None` if some value does not fit.
pub fn to_numbers(keys: &ArrayRef) -> Option<Int64Array> {
    use DataType::*;
    let numbers = match keys.data_type() {
        Int8 | Int16 | Int32 | Int64 | UInt8 | UInt16 | UInt32 | Boolean | Date32 | Date64 | Timestamp(..) => {
            return Some(Int64Array::new(integers_of(keys)?, keys.nulls().cloned()));
        }
        Decimal128(..) => {
            let values = keys.as_primitive::<Decimal128Type>().values();
            let fits = values.iter().fold(true, |fits, value| fits & (*value == i128::from(*value as i64)));
            fits.then(|| values.iter().map(|value| *value as i64).collect())?
        }
        Utf8View => short_strings(keys.as_string_view().views())?,
        _ => return None,
    };
    Some(Int64Array::new(Vec::into(numbers), keys.nulls().cloned()))
}

/// Up to seven bytes, with a set bit after them that tells how many. A view holds them after its length, padded with zeros.
#[multiversion::multiversion(targets("x86_64+avx2+bmi2+popcnt"))]
fn short_strings(views: &[u128]) -> Option<Vec<i64>> {
    let mut lengths = 0;
    let numbers = collect_inline(views.iter().map(|view| {
        lengths |= *view as u32;
        (view >> 32) as i64 | 1 << (8 * (*view as u32 & 7))
    }));
    (lengths < 8).then_some(numbers)
}

pub fn from_numbers(numbers: &Int64Array, data_type: &DataType) -> Result<ArrayRef> {
    Ok(match data_type {
        DataType::Decimal128(..) => {
            Arc::new(numbers.unary::<_, Decimal128Type>(i128::from).with_data_type(data_type.clone()))
        }
        DataType::Utf8View => {
            let mut strings = StringViewBuilder::with_capacity(numbers.len());
            for number in numbers {
                let bytes = number.map(|number| (number.to_le_bytes(), number.ilog2() as usize / 8));
                let text = bytes.as_ref().map(|(bytes, length)| str::from_utf8(&bytes[..*length])).transpose();
                strings.append_option(text.map_err(|_| Error::internal("a packed key is not text"))?);
            }
            Arc::new(strings.finish())
        }
        _ => from_integers(numbers.values().clone(), numbers.nulls().cloned(), data_type)?,
    })
}
