//! A new file's statistics, as the log has them. A bound that some reader would get wrong is left out.

use std::collections::BTreeMap;

use arrow::array::{Array, ArrayRef};
use arrow::compute::{SortOptions, sort_limit};
use arrow::datatypes::{DataType, Schema};
use chrono::{DateTime, Datelike};
use datafusion::common::ScalarValue;
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::file::metadata::ParquetMetaData;
use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};

use crate::table::delta::statistics::EXACT_DIGITS;

/// As Delta's other writers do by default.
const INDEXED_COLUMNS: usize = 32;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Statistics<'a> {
    num_records: i64,
    min_values: BTreeMap<&'a str, Box<RawValue>>,
    max_values: BTreeMap<&'a str, Box<RawValue>>,
    null_count: BTreeMap<&'a str, u64>,
}

pub fn of_file(stored: &Schema, footer: &ParquetMetaData) -> String {
    let (parquet, row_groups) = (footer.file_metadata().schema_descr(), footer.row_groups());
    let mut statistics = Statistics { num_records: footer.file_metadata().num_rows(), ..Statistics::default() };
    for leaf in 0..parquet.num_columns() {
        let column = parquet.get_column_root_idx(leaf);
        let field = stored.field(column);
        let is_indexed = column < INDEXED_COLUMNS && !field.data_type().is_nested();
        let Some(reader) =
            is_indexed.then(|| StatisticsConverter::from_column_index(leaf, field, parquet).ok()).flatten()
        else {
            continue;
        };
        let Ok(nulls) = reader.row_group_null_counts(row_groups) else { continue };
        statistics.null_count.insert(field.name(), nulls.values().iter().sum());
        // A row group of NULLs has no bounds. Any other without them could hold anything.
        let with_values = row_groups.iter().zip(nulls.values()).filter(|(it, nulls)| it.num_rows() as u64 > **nulls);
        let with_values = with_values.map(|(row_group, _)| row_group);
        let least = reader.row_group_mins(with_values.clone()).ok().and_then(|mins| extreme(&mins, false));
        let most = reader.row_group_maxes(with_values).ok().and_then(|maxes| extreme(&maxes, true));
        if let Some((least, most)) = least.zip(most) {
            statistics.min_values.insert(field.name(), least);
            statistics.max_values.insert(field.name(), most);
        }
    }
    serde_json::to_string(&statistics).unwrap_or_default()
}

/// Floats have none, since Parquet's bounds leave out NaN, and some readers take it for the greatest value.
fn extreme(bounds: &ArrayRef, is_max: bool) -> Option<Box<RawValue>> {
    if bounds.is_empty() || bounds.null_count() > 0 {
        return None;
    }
    let first = sort_limit(bounds, Some(SortOptions { descending: is_max, nulls_first: false }), Some(1)).ok()?;
    let of_milliseconds = |count: i64, format: &str| {
        let time = DateTime::from_timestamp_millis(count).filter(|time| (1..=9999).contains(&time.year()))?;
        to_raw_value(&time.format(format).to_string()).ok()
    };
    let digits = || RawValue::from_string(arrow::util::display::array_value_to_string(&first, 0).ok()?).ok();
    match ScalarValue::try_from_array(&first, 0).ok()? {
        ScalarValue::Date32(days) => of_milliseconds(i64::from(days?) * 86_400_000, "%Y-%m-%d"),
        ScalarValue::TimestampMicrosecond(micros, zone) => {
            let outward = micros?.checked_add(if is_max { 999 } else { 0 })?.div_euclid(1000);
            of_milliseconds(outward, if zone.is_some() { "%Y-%m-%dT%H:%M:%S%.3fZ" } else { "%Y-%m-%dT%H:%M:%S%.3f" })
        }
        value => match value.data_type() {
            DataType::Decimal128(..=EXACT_DIGITS, _) => digits(),
            other if other.is_integer() => digits(),
            _ => to_raw_value(value.try_as_str()??).ok(),
        },
    }
}
