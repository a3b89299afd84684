//! Finds the repeats among a call's texts, so that a slow function sees each only once.
//!
//! The rows of one entry of a Parquet dictionary have the very same view, so no text has to be read to find them.

use arrow::array::{Array, AsArray, StringViewArray, UInt32Array};
use arrow::compute::take;
use datafusion::common::HashMap;
use datafusion::logical_expr::ColumnarValue;

use crate::error::Result;

/// It gives up if so many of the first rows have no repeat among them, or if more than half of all rows differ.
const SAMPLED_ROWS: usize = 256;

pub(super) struct Repeats {
    /// With one row for each text.
    pub arguments: Vec<ColumnarValue>,
    pub count: usize,
    /// Of each row of the call, among those.
    pub positions: UInt32Array,
}

impl Repeats {
    /// `None` unless all arguments but one are constants, and that one has texts that repeat.
    pub fn among(arguments: &[ColumnarValue]) -> Result<Option<Self>> {
        let mut varying = arguments.iter().enumerate().filter_map(|(position, argument)| match argument {
            ColumnarValue::Array(values) => Some((position, values)),
            ColumnarValue::Scalar(_) => None,
        });
        let (Some((position, values)), None) = (varying.next(), varying.next()) else { return Ok(None) };
        let Some((first_rows, positions)) = values.as_string_view_opt().and_then(number_views) else { return Ok(None) };
        let (mut arguments, count) = (arguments.to_vec(), first_rows.len());
        arguments[position] = take(values, &UInt32Array::from(first_rows), None)?.into();
        Ok(Some(Self { arguments, count, positions: positions.into() }))
    }
}

/// The first row of each view, and each row's position among those.
fn number_views(texts: &StringViewArray) -> Option<(Vec<u32>, Vec<u32>)> {
    let (mut known, mut first_rows, mut positions) = (HashMap::new(), Vec::new(), Vec::with_capacity(texts.len()));
    for (row, view) in texts.views().iter().enumerate() {
        positions.push(*known.entry(texts.is_valid(row).then_some(*view)).or_insert_with(|| {
            first_rows.push(row as u32);
            first_rows.len() as u32 - 1
        }));
        if first_rows.len() > texts.len() / 2 || first_rows.len() == SAMPLED_ROWS && row < SAMPLED_ROWS {
            return None;
        }
    }
    Some((first_rows, positions))
}
