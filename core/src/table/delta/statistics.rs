//! The bounds that the log gives for each file, made safe to prune by.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, StringArray, UInt64Array, new_null_array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, TimestampMicrosecondType};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::actions::AddedFile;
use super::replay::State;
use crate::table::snapshot::TableSize;
use crate::table::versioned::{Bounds, FileStatistics, above_prefix};

/// About what a file takes in memory, beside its path and its statistics.
const FILE_BYTES: usize = 320;
/// A guess, for a file without statistics.
const ROW_BYTES: u64 = 50;
/// Some writers give a decimal as a float, which is exact only for so many digits.
pub(super) const EXACT_DIGITS: u8 = 15;
/// What writers put after a string that they have cut short.
const TIE_BREAKERS: [char; 3] = ['\u{7f}', '\u{fffd}', char::MAX];

/// Some files of one version.
pub(super) struct Page {
    pub files: Vec<Arc<AddedFile>>,
    pub totals: TableSize,
    /// About what it takes in memory.
    pub bytes: usize,
    /// Of the columns that queries have filtered by.
    parsed: Mutex<HashMap<usize, Option<Bounds>>>,
}

impl Page {
    pub fn new(files: Vec<Arc<AddedFile>>) -> Self {
        let mut totals = TableSize::default();
        let mut bytes = 0;
        for file in &files {
            totals.add(file.rows.unwrap_or(file.size / ROW_BYTES).saturating_sub(file.deleted_rows), file.size);
            bytes += FILE_BYTES + file.path.len() + file.statistics.as_deref().map_or(0, str::len);
        }
        Self { files, totals, bytes, parsed: Mutex::default() }
    }
}

pub(super) struct PageStatistics<'a> {
    pub state: &'a State,
    pub page: &'a Page,
}

impl FileStatistics for PageStatistics<'_> {
    fn row_counts(&self) -> UInt64Array {
        self.page.files.iter().map(|file| file.rows).collect()
    }

    fn bounds(&self, column: usize) -> Option<Bounds> {
        let Self { state, page } = self;
        // A column of row ids comes after the table's own.
        if state.has_statistics.get(column) != Some(&true) || state.columns.is_partition(column) {
            return None;
        }
        let parse = || parse_bounds(&page.files, state.columns.stored.field(column));
        page.parsed.lock().entry(column).or_insert_with(parse).clone()
    }
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Statistics<'a> {
    #[serde(borrow)]
    min_values: HashMap<Name<'a>, &'a RawValue>,
    #[serde(borrow)]
    max_values: HashMap<Name<'a>, &'a RawValue>,
    #[serde(borrow)]
    null_count: HashMap<Name<'a>, &'a RawValue>,
}

/// Borrowed, unless it has escapes.
#[derive(Deserialize, PartialEq, Eq, Hash)]
struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

fn parse_bounds(files: &[Arc<AddedFile>], field: &Field) -> Option<Bounds> {
    if field.data_type().is_nested() {
        return None;
    }
    let name = Name(field.name().into());
    let (mut mins, mut maxes, mut null_counts) = (Vec::new(), Vec::new(), Vec::new());
    for file in files {
        let statistics = file.statistics.as_deref().and_then(|text| serde_json::from_str(text).ok());
        let Statistics { min_values, max_values, null_count } = statistics.unwrap_or_default();
        mins.push(min_values.get(&name).and_then(|value| as_text(value)));
        maxes.push(max_values.get(&name).and_then(|value| as_text(value)));
        null_counts.push(null_count.get(&name).and_then(|count| count.get().parse::<u64>().ok()));
    }
    if field.data_type().is_string() {
        maxes
            .iter_mut()
            .flatten()
            .for_each(|max| *max = above_prefix(max.trim_end_matches(TIE_BREAKERS)).max(above_prefix(max)));
    }
    let (mins, maxes) = (typed(mins, field.data_type(), -1)?, typed(maxes, field.data_type(), 1)?);
    Some(Bounds { mins, maxes, null_counts: null_counts.into() })
}

/// A number keeps its very digits.
fn as_text(value: &RawValue) -> Option<String> {
    match value.get() {
        "null" => None,
        quoted if quoted.starts_with('"') => serde_json::from_str(quoted).ok(),
        other => Some(other.to_owned()),
    }
}

/// `outward` is -1 for minimums, and 1 for maximums.
fn typed(texts: Vec<Option<String>>, data_type: &DataType, outward: i64) -> Option<ArrayRef> {
    let is_usable = match data_type {
        DataType::Decimal128(digits, _) => *digits <= EXACT_DIGITS,
        other => other.is_numeric() || other.is_temporal() || other.is_string(),
    };
    if !is_usable {
        return Some(new_null_array(data_type, texts.len()));
    }
    let values = cast(&StringArray::from(texts), data_type).ok()?;
    // The log has only milliseconds.
    let Some(times) = values.as_primitive_opt::<TimestampMicrosecondType>() else { return Some(values) };
    let widened = times.unary::<_, TimestampMicrosecondType>(|time| time.saturating_add(outward * 1000));
    Some(Arc::new(widened.with_data_type(data_type.clone())))
}
