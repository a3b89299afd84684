//! What the sampled footers suggest of a column's values. It only steers the planner, so no answer depends on it.

use std::collections::HashSet;

use arrow::array::{Array, AsArray, Float64Array};
use arrow::compute::{cast, max, min};
use arrow::datatypes::DataType;
use parquet::basic::{Encoding, Type};
use parquet::file::metadata::ColumnChunkMetaData;

use crate::format::parquet::ColumnMap;

/// Of each file, this many row groups are asked how many values they have.
const SAMPLED_ROW_GROUPS: usize = 3;
const SAMPLED_FILES: usize = 8;
const VIEW_BYTES: f64 = 16.0;

#[derive(Clone, Copy, Debug)]
pub struct ColumnStats {
    pub distinct: f64,
    /// The least and the greatest value, as `as_numbers` gives them.
    pub range: Option<(f64, f64)>,
    pub null_fraction: f64,
    /// Of one decoded value.
    pub bytes: f64,
}

/// Numbers and times on one scale for each type.
pub fn as_numbers(values: &dyn Array) -> Option<Float64Array> {
    let numbers = match values.data_type() {
        number if number.is_numeric() => cast(values, &DataType::Float64),
        time if time.is_temporal() => cast(&cast(values, &DataType::Int64).ok()?, &DataType::Float64),
        _ => return None,
    };
    Some(numbers.ok()?.as_primitive().clone())
}

impl ColumnStats {
    pub fn unknown(data_type: &DataType, rows: f64) -> Self {
        let bytes = data_type.primitive_width().map_or(2.0 * VIEW_BYTES, |width| width as f64);
        let distinct = if *data_type == DataType::Boolean { 2.0 } else { rows };
        Self { distinct: distinct.max(1.0), range: None, null_fraction: 0.0, bytes }
    }

    /// `files` are a sample of a table with `rows` in all, which is `scale` times as large.
    pub fn of(files: &[ColumnMap], column: usize, data_type: &DataType, rows: f64, scale: f64) -> Self {
        let mut column_stats = Self::unknown(data_type, rows);
        if data_type.is_nested() {
            return column_stats;
        }
        let spans: Vec<_> = files.iter().filter_map(|file| Span::of(file, column)).collect();
        column_stats.range = spans.iter().map(|span| span.range).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
        let chunks = sampled_chunks(files, column);
        let sum = |of: fn(&ColumnChunkMetaData) -> f64| chunks.iter().map(|chunk| of(chunk)).sum::<f64>();
        let values = sum(|chunk| chunk.num_values() as f64);
        if values > 0.0 {
            let nulls = sum(|chunk| chunk.statistics().and_then(|known| known.null_count_opt()).unwrap_or(0) as f64);
            column_stats.null_fraction = (nulls / values).clamp(0.0, 1.0);
            if data_type.primitive_width().is_none() {
                let stored = sum(|chunk| chunk.uncompressed_size() as f64) / values;
                column_stats.bytes = VIEW_BYTES + if stored > 12.0 { stored } else { 0.0 };
            }
            // Values that repeat within a row group either recur in the others, or are clustered by range.
            let (repeats, widths) = (sum(distinct_in) / values, spans.iter().map(|span| span.mean_width));
            let row_groups = rows * chunks.len() as f64 / values;
            let clusters = column_stats.range.map_or(1.0, |(least, most)| {
                (most - least) / (widths.sum::<f64>() / spans.len() as f64).max(f64::MIN_POSITIVE)
            });
            let in_one = chunks.iter().map(|chunk| distinct_in(chunk)).fold(1.0, f64::max);
            column_stats.distinct = if repeats > 0.5 { rows } else { in_one * clusters.min(row_groups).max(1.0) };
        } else {
            let constants = files.iter().filter_map(|file| file.constant(column));
            let distinct = constants.collect::<HashSet<_>>().len();
            column_stats.distinct = distinct as f64 * if 2 * distinct > files.len() { scale } else { 1.0 };
        }
        if let Some((least, most)) =
            column_stats.range.filter(|_| data_type.is_integer() || *data_type == DataType::Date32)
        {
            column_stats.distinct = column_stats.distinct.min(most - least + 1.0);
        }
        column_stats.distinct = column_stats.distinct.min(rows).max(1.0);
        column_stats
    }
}

/// One file's values.
struct Span {
    range: (f64, f64),
    /// Of its row groups' ranges.
    mean_width: f64,
}

impl Span {
    fn of(file: &ColumnMap, column: usize) -> Option<Self> {
        let data_type = file.wanted.field(column).data_type();
        let row_groups = file.footer.metadata().row_groups();
        let bounds = match file.constant(column) {
            _ if !data_type.is_primitive() => return None,
            Some(value) => [value.to_array().ok()?, value.to_array().ok()?],
            None => {
                let stored = file.trusted_bounds(column)?;
                let (mins, maxes) = (stored.row_group_mins(row_groups).ok()?, stored.row_group_maxes(row_groups).ok()?);
                [file.widen(column, &mins).ok()?, file.widen(column, &maxes).ok()?]
            }
        };
        let (mins, maxes) = (as_numbers(&bounds[0])?, as_numbers(&bounds[1])?);
        let range = (min(&mins)?, max(&maxes)?);
        let widths = mins.iter().zip(&maxes).filter_map(|(least, most)| Some(most? - least?));
        let mean_width = widths.sum::<f64>() / mins.len() as f64;
        (range.0 <= range.1 && (range.1 - range.0).is_finite()).then_some(Self { range, mean_width })
    }
}

fn sampled_chunks(files: &[ColumnMap], column: usize) -> Vec<&ColumnChunkMetaData> {
    let files = files.iter().step_by(files.len().div_ceil(SAMPLED_FILES).max(1));
    let chunks = files.flat_map(|file| {
        let row_groups = file.footer.metadata().row_groups();
        let sample = row_groups.iter().step_by(row_groups.len().div_ceil(SAMPLED_ROW_GROUPS).max(1));
        sample.flat_map(move |group| &group.columns()[file.leaves_of(column)])
    });
    chunks.filter(|chunk| chunk.num_values() > 0).collect()
}

/// Few writers count a chunk's values. But a dictionary of `n` takes `n` values, and `log2(n)` bits for each row, so
/// the chunk's size gives them away.
fn distinct_in(chunk: &ColumnChunkMetaData) -> f64 {
    let (rows, statistics) = (chunk.num_values() as f64, chunk.statistics());
    if let Some(counted) = statistics.and_then(|known| known.distinct_count_opt()).filter(|counted| *counted > 0) {
        return counted as f64;
    }
    let value_bytes = match chunk.column_type() {
        Type::BOOLEAN => return 2.0,
        Type::INT32 | Type::FLOAT => 4.0,
        Type::BYTE_ARRAY => {
            let bounds = statistics.and_then(|known| Some(known.min_bytes_opt()?.len() + known.max_bytes_opt()?.len()));
            4.0 + bounds.map_or(VIEW_BYTES, |bytes| bytes as f64 / 2.0)
        }
        _ => 8.0,
    };
    if !chunk.encodings().any(|encoding| matches!(encoding, Encoding::RLE_DICTIONARY | Encoding::PLAIN_DICTIONARY)) {
        return rows;
    }
    // Runs take fewer bits, which the dictionary's own size corrects.
    let dictionary = chunk.dictionary_page_offset().filter(|start| *start > 0);
    let least = dictionary.map_or(0.0, |start| (chunk.data_page_offset() as f64 - start as f64 - 16.0) / value_bytes);
    let size = chunk.uncompressed_size() as f64;
    let bits =
        (1..32).rev().find(|bits| (1_u64 << (bits - 1)) as f64 * value_bytes + rows * f64::from(*bits) / 8.0 <= size);
    let most =
        bits.map_or(1.0, |bits| ((size - rows * f64::from(bits) / 8.0) / value_bytes).min((1_u64 << bits) as f64));
    most.max(least).min(rows)
}
