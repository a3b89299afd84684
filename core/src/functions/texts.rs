//! String functions that are quicker on views than DataFusion's.

use std::sync::Arc;

use arrow::array::{Array, AsArray, Int32Array, MAX_INLINE_VIEW_LEN, StringViewArray};
use arrow::datatypes::DataType;
use datafusion::logical_expr::{ColumnarValue, ScalarFunctionArgs, ScalarUDF};

use crate::error::Result;

const HIGH_BITS: u128 = u128::MAX / 0xff * 0x80;

/// How many of these bytes continue a character.
#[inline(always)]
fn continuations(bytes: u128) -> u32 {
    (bytes & !(bytes << 1) & HIGH_BITS).count_ones()
}

pub(super) fn character_length(builtin: &ScalarUDF, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
    let [ColumnarValue::Array(texts)] = &call.args[..] else { return Ok(builtin.invoke_with_args(call)?) };
    match texts.as_string_view_opt().filter(|_| *call.return_type() == DataType::Int32) {
        Some(texts) => {
            Ok(ColumnarValue::Array(Arc::new(Int32Array::new(lengths(texts).into(), texts.nulls().cloned()))))
        }
        None => Ok(builtin.invoke_with_args(call)?),
    }
}

#[multiversion::multiversion(targets("x86_64+avx2+bmi2+popcnt"))]
fn lengths(texts: &StringViewArray) -> Vec<i32> {
    // One pass over the buffers is quicker than one for each text, unless they hold far more than the texts.
    let held_bytes: usize = texts.data_buffers().iter().map(|buffer| buffer.len()).sum();
    let is_ascii = held_bytes <= 64 * texts.len() && texts.data_buffers().iter().all(|buffer| buffer.is_ascii());
    let mut lengths = vec![0; texts.len()];
    for (row, (length, view)) in lengths.iter_mut().zip(texts.views()).enumerate() {
        let (bytes, mut continuing) = (*view as u32, 0);
        if bytes <= MAX_INLINE_VIEW_LEN {
            continuing = continuations(view >> 32);
        } else if !is_ascii {
            let text = texts.value(row).as_bytes();
            let (words, rest) = text.as_chunks::<16>();
            for word in words {
                continuing += continuations(u128::from_le_bytes(*word));
            }
            continuing += match text.last_chunk() {
                Some(last) => continuations(u128::from_le_bytes(*last).unbounded_shr(8 * (16 - rest.len() as u32))),
                None => rest.iter().map(|byte| continuations((*byte).into())).sum(),
            };
        }
        *length = (bytes - continuing) as i32;
    }
    lengths
}
