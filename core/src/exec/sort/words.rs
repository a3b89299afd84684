//! Values as 64-bit words that compare as the values do.

use arrow::array::{Array, ArrayRef, AsArray, BinaryViewArray};
use arrow::buffer::ScalarBuffer;
use arrow::compute::cast;
use arrow::datatypes::{DataType, Decimal128Type, Float64Type};

use crate::error::{Error, Result};
use crate::kernels::equality::flip_if_negative;
use crate::kernels::numbers::integers_of;

const WORD_BYTES: usize = size_of::<i64>();

pub fn is_text(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Utf8View | DataType::BinaryView | DataType::Utf8)
}

pub fn has_words(data_type: &DataType) -> bool {
    let is_number = data_type.is_primitive()
        && !matches!(data_type, DataType::Interval(_) | DataType::Decimal256(..) | DataType::Float16);
    is_number || is_text(data_type) || *data_type == DataType::Boolean
}

pub fn as_bytes(texts: &ArrayRef) -> Result<BinaryViewArray> {
    Ok(match texts.as_binary_view_opt() {
        Some(bytes) => bytes.clone(),
        None => cast(texts, &DataType::Utf8View)?.as_string_view().clone().to_binary_view(),
    })
}

/// The most significant word comes first. No text may have more than `text_bytes`. A NULL's words are arbitrary.
pub fn words_of(values: &ArrayRef, text_bytes: usize) -> Result<Vec<ScalarBuffer<i64>>> {
    Ok(match values.data_type() {
        text if is_text(text) => {
            let texts = as_bytes(values)?;
            let words = (0..text_bytes).step_by(WORD_BYTES).map(|start| text_words(&texts, start));
            // The lengths tell a text that ends in zeros from one that was padded.
            words.chain([texts.lengths().map(i64::from).collect()]).collect()
        }
        DataType::Decimal128(..) => {
            // The bias gives all values that fit 64 bits the same high word.
            let biased =
                || values.as_primitive::<Decimal128Type>().values().iter().map(|it| it.saturating_add(1 << 63));
            vec![biased().map(|it| (it >> 64) as i64).collect(), biased().map(|it| it as i64 ^ i64::MIN).collect()]
        }
        DataType::Float32 => {
            let bits = integers_of(values).ok_or_else(|| Error::internal("a float has no bits"))?;
            vec![bits.iter().map(|bits| flip_if_negative(bits << 32) >> 32).collect()]
        }
        other => {
            let bits = integers_of(values).ok_or_else(|| Error::internal(format!("{other} has no words")))?;
            vec![match other {
                DataType::UInt64 => bits.iter().map(|bits| bits ^ i64::MIN).collect(),
                DataType::Float64 => bits.iter().map(|bits| flip_if_negative(*bits)).collect(),
                _ => bits,
            }]
        }
    })
}

/// One word for each value, which never falls as the value rises. Different values may have the same.
pub fn rough_words(values: &ArrayRef) -> Result<ScalarBuffer<i64>> {
    Ok(match values.data_type() {
        text if is_text(text) => text_words(&as_bytes(values)?, 0),
        DataType::Decimal128(..) => {
            let clamp = |value: &i128| (*value).clamp(i64::MIN.into(), i64::MAX.into()) as i64;
            values.as_primitive::<Decimal128Type>().values().iter().map(clamp).collect()
        }
        DataType::Float64 => {
            // Adding zero drops the sign of a zero.
            let word = |value: &f64| flip_if_negative((value + 0.0).to_bits() as i64);
            values.as_primitive::<Float64Type>().values().iter().map(word).collect()
        }
        DataType::Float32 => return rough_words(&cast(values, &DataType::Float64)?),
        _ => words_of(values, 0)?.swap_remove(0),
    })
}

fn text_words(texts: &BinaryViewArray, start: usize) -> ScalarBuffer<i64> {
    let signed = |word: u64| word as i64 ^ i64::MIN;
    if texts.data_buffers().is_empty() {
        // Each view has its text after its length, padded with zeros.
        let word = |view: &u128| signed(((view >> 32).unbounded_shr(8 * start as u32) as u64).swap_bytes());
        return texts.views().iter().map(word).collect();
    }
    texts.bytes_iter().map(|text| signed(word_at(text, start))).collect()
}

/// Eight bytes from `start` on, padded with zeros.
#[inline]
pub fn word_at(bytes: &[u8], start: usize) -> u64 {
    let rest = bytes.get(start..).unwrap_or_default();
    match (rest.first_chunk(), bytes.last_chunk()) {
        (Some(word), _) => u64::from_be_bytes(*word),
        (None, Some(last)) => u64::from_be_bytes(*last).unbounded_shl(8 * (WORD_BYTES - rest.len()) as u32),
        (None, None) => rest.iter().rev().fold(0, |word, byte| word >> 8 | u64::from(*byte) << 56),
    }
}
