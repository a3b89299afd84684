//! What rows take once they are written out, as a copy, a spill file or the wire has them.
//!
//! An array's buffers may hold far more, if it is a slice, or far less, if it is a dictionary or has views that repeat.

use std::ops::Range;

use arrow::array::{AnyDictionaryArray, Array, ArrayRef, AsArray, OffsetSizeTrait, RecordBatch};
use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;

use crate::types::{VIEW_BYTES, fixed_bytes};

/// The ways in which an array can hold its values.
enum Layout<'a> {
    Fixed(usize),
    Views {
        views: &'a [u128],
        buffers: usize,
    },
    /// Each row has a span of bytes, or else of the items.
    Spans(Offsets<'a>, Option<&'a dyn Array>),
    Fields(&'a [ArrayRef]),
    Dictionary(&'a dyn AnyDictionaryArray),
    /// No file or function makes these, so their rows are taken to be alike.
    Other,
}

#[derive(Clone, Copy)]
enum Offsets<'a> {
    Small(&'a [i32]),
    Large(&'a [i64]),
    Steps(usize),
}

impl Offsets<'_> {
    fn at(self, row: usize) -> usize {
        fn at(offsets: &[impl OffsetSizeTrait], row: usize) -> usize {
            offsets[row].as_usize()
        }
        match self {
            Self::Small(offsets) => at(offsets, row),
            Self::Large(offsets) => at(offsets, row),
            Self::Steps(step) => row * step,
        }
    }

    /// The items that the first `rows` have. A slice of a list still holds all those of the whole.
    fn own_items(self, items: &dyn Array, rows: usize) -> ArrayRef {
        items.slice(self.at(0), self.at(rows) - self.at(0))
    }
}

fn layout(array: &dyn Array) -> Layout<'_> {
    use Offsets::{Large, Small, Steps};
    if let Some(bytes) = fixed_bytes(array.data_type()) {
        return Layout::Fixed(bytes);
    }
    match array.data_type() {
        DataType::Utf8View => {
            let strings = array.as_string_view();
            Layout::Views { views: strings.views(), buffers: strings.data_buffers().len() }
        }
        DataType::BinaryView => {
            let strings = array.as_binary_view();
            Layout::Views { views: strings.views(), buffers: strings.data_buffers().len() }
        }
        DataType::Utf8 => Layout::Spans(Small(array.as_string::<i32>().value_offsets()), None),
        DataType::LargeUtf8 => Layout::Spans(Large(array.as_string::<i64>().value_offsets()), None),
        DataType::Binary => Layout::Spans(Small(array.as_binary::<i32>().value_offsets()), None),
        DataType::LargeBinary => Layout::Spans(Large(array.as_binary::<i64>().value_offsets()), None),
        DataType::List(_) => {
            let lists = array.as_list::<i32>();
            Layout::Spans(Small(lists.value_offsets()), Some(lists.values()))
        }
        DataType::LargeList(_) => {
            let lists = array.as_list::<i64>();
            Layout::Spans(Large(lists.value_offsets()), Some(lists.values()))
        }
        DataType::FixedSizeList(_, count) => {
            Layout::Spans(Steps(*count as usize), Some(array.as_fixed_size_list().values()))
        }
        DataType::Map(..) => Layout::Spans(Small(array.as_map().value_offsets()), Some(array.as_map().entries())),
        DataType::Struct(_) => Layout::Fields(array.as_struct().columns()),
        DataType::Dictionary(..) => Layout::Dictionary(array.as_any_dictionary()),
        _ => Layout::Other,
    }
}

/// What a row with a span takes beside its content.
const OFFSET_BYTES: usize = size_of::<i32>();

/// A short string lies within its view.
fn view_bytes(view: &u128) -> usize {
    let length = *view as u32;
    VIEW_BYTES + if length > arrow::array::MAX_INLINE_VIEW_LEN { length as usize } else { 0 }
}

pub fn array_bytes(array: &dyn Array) -> usize {
    let rows = array.len();
    match layout(array) {
        Layout::Fixed(bytes) => rows.saturating_mul(bytes),
        Layout::Views { buffers: 0, .. } => rows * VIEW_BYTES,
        Layout::Views { views, .. } => views.iter().map(view_bytes).sum(),
        Layout::Spans(offsets, None) => rows * OFFSET_BYTES + offsets.at(rows) - offsets.at(0),
        Layout::Spans(offsets, Some(items)) => rows * OFFSET_BYTES + array_bytes(&offsets.own_items(items, rows)),
        Layout::Fields(fields) => fields.iter().map(|field| array_bytes(field)).sum(),
        Layout::Dictionary(_) | Layout::Other => RowBytes::of(array).sum(0..rows),
    }
}

/// `ScalarValue::size` counts the whole of an array that a list is a slice of.
pub fn scalar_bytes(value: &ScalarValue) -> usize {
    use ScalarValue::*;
    match value {
        Utf8(Some(text)) | LargeUtf8(Some(text)) | Utf8View(Some(text)) => text.len(),
        Binary(Some(bytes)) | LargeBinary(Some(bytes)) | BinaryView(Some(bytes)) => bytes.len(),
        FixedSizeBinary(bytes, _) => *bytes as usize,
        List(lists) => array_bytes(lists.as_ref()),
        LargeList(lists) => array_bytes(lists.as_ref()),
        FixedSizeList(lists) => array_bytes(lists.as_ref()),
        Struct(fields) => array_bytes(fields.as_ref()),
        Map(maps) => array_bytes(maps.as_ref()),
        Dictionary(_, entry) => scalar_bytes(entry),
        ListView(_) | LargeListView(_) | Union(..) | RunEndEncoded(..) => value.size(),
        _ => size_of::<u64>(),
    }
}

pub fn batch_bytes(batch: &RecordBatch) -> usize {
    batch.columns().iter().map(|column| array_bytes(column)).fold(0, usize::saturating_add)
}

/// Mostly without a pass over the views, since none is longer than the longest buffer.
pub fn is_within(batch: &RecordBatch, most_bytes: usize) -> bool {
    let bound = |column: &ArrayRef| match column.as_string_view_opt().map(|strings| strings.data_buffers()) {
        Some(buffers) if buffers.len() < column.len() => {
            let longest = buffers.iter().map(|buffer| buffer.len()).max().unwrap_or(0);
            column.len().saturating_mul(VIEW_BYTES + longest)
        }
        _ => array_bytes(column),
    };
    batch.columns().iter().map(bound).fold(0, usize::saturating_add) <= most_bytes || batch_bytes(batch) <= most_bytes
}

/// Whether it is a small slice of a larger array, whose text, items, entries or buffers it still holds.
pub(super) fn is_small_part(array: &dyn Array) -> bool {
    let is_small = |own: usize, all: usize| all > 2 * own + 1024;
    match layout(array) {
        Layout::Spans(offsets, items) => {
            let own = offsets.at(array.len()) - offsets.at(0);
            match items {
                Some(items) => is_small(own, items.len()) || is_small_part(items),
                None => is_small(own, array.to_data().buffers()[1].len()),
            }
        }
        // A function that puts two arrays of views together lists the buffers of both.
        Layout::Views { views, buffers } => buffers > 64 + views.len() / 16,
        Layout::Fields(fields) => fields.iter().any(|field| is_small_part(field)),
        Layout::Dictionary(dictionary) => dictionary.values().len() > array.len(),
        _ => false,
    }
}

/// No row is wider than this. It is quicker to find than what each row takes.
pub fn widest_row_bound(batch: &RecordBatch) -> usize {
    let of_column = |column: &ArrayRef| match layout(column) {
        Layout::Views { views, buffers: 1.. } => views.iter().map(view_bytes).max().unwrap_or(0),
        _ => RowBytes::of(column).widest(),
    };
    batch.columns().iter().map(of_column).fold(0, usize::saturating_add)
}

/// Measuring a slice of an array takes about as long as measuring each of so many items.
const ITEMS_FOR_ONE_SLICE: usize = 32;

/// What each row takes.
#[derive(Clone, Debug, Default)]
pub struct RowBytes {
    /// What all rows take alike.
    shared: usize,
    /// What each takes beyond that. Empty if none does.
    own: Vec<usize>,
}

impl RowBytes {
    pub fn of(array: &dyn Array) -> Self {
        let mut bytes = Self::default();
        bytes.add(array);
        bytes
    }

    pub fn alike(bytes: usize) -> Self {
        Self { shared: bytes, own: Vec::new() }
    }

    pub fn of_columns<'a>(columns: impl IntoIterator<Item = &'a ArrayRef>) -> Self {
        let mut bytes = Self::default();
        columns.into_iter().for_each(|column| bytes.add(column));
        bytes
    }

    #[inline]
    pub fn at(&self, row: usize) -> usize {
        self.shared + self.own.get(row).unwrap_or(&0)
    }

    pub fn sum(&self, rows: Range<usize>) -> usize {
        self.shared * rows.len() + self.own.get(rows).map_or(0, |own| own.iter().sum())
    }

    pub fn widest(&self) -> usize {
        self.shared + self.own.iter().max().unwrap_or(&0)
    }

    fn add(&mut self, array: &dyn Array) {
        let rows = array.len();
        match layout(array) {
            Layout::Fixed(bytes) => self.shared += bytes,
            Layout::Views { buffers: 0, .. } => self.shared += VIEW_BYTES,
            Layout::Views { views, .. } => self.add_each(rows, |row| view_bytes(&views[row])),
            Layout::Spans(offsets, None) => {
                self.add_each(rows, |row| OFFSET_BYTES + offsets.at(row + 1) - offsets.at(row));
            }
            Layout::Spans(offsets, Some(items)) if offsets.at(rows) - offsets.at(0) > ITEMS_FOR_ONE_SLICE * rows => {
                let items_of = |row| items.slice(offsets.at(row), offsets.at(row + 1) - offsets.at(row));
                self.add_each(rows, |row| OFFSET_BYTES + array_bytes(&items_of(row)));
            }
            Layout::Spans(offsets, Some(items)) => {
                let items = Self::of(&offsets.own_items(items, rows));
                let start = |row| offsets.at(row) - offsets.at(0);
                self.add_each(rows, |row| OFFSET_BYTES + items.sum(start(row)..start(row + 1)));
            }
            Layout::Fields(fields) => fields.iter().for_each(|field| self.add(field)),
            Layout::Dictionary(dictionary) => self.add_entries(dictionary),
            Layout::Other => self.shared += array.get_buffer_memory_size() / rows.max(1),
        }
    }

    fn add_each(&mut self, rows: usize, bytes_of: impl Fn(usize) -> usize) {
        self.own.resize(rows, 0);
        self.own.iter_mut().enumerate().for_each(|(row, bytes)| *bytes += bytes_of(row));
    }

    fn add_entries(&mut self, dictionary: &dyn AnyDictionaryArray) {
        let entries = dictionary.values();
        if entries.is_empty() {
            return;
        }
        let keys = dictionary.normalized_keys();
        if entries.len() > ITEMS_FOR_ONE_SLICE * keys.len() {
            return self.add_each(keys.len(), |row| array_bytes(&entries.slice(keys[row], 1)));
        }
        let entries = Self::of(entries);
        self.add_each(keys.len(), |row| entries.at(keys[row]));
    }
}

/// `0..count` in runs that each weigh at most `most`, or are one long.
pub fn runs_within(count: usize, most: usize, weight_of: impl Fn(usize) -> usize) -> Vec<Range<usize>> {
    let mut runs: Vec<Range<usize>> = Vec::new();
    let mut total = 0_usize;
    for index in 0..count {
        let weight = weight_of(index);
        total = total.saturating_add(weight);
        match runs.last_mut() {
            Some(run) if total <= most => run.end += 1,
            _ => {
                runs.push(index..index + 1);
                total = weight;
            }
        }
    }
    runs
}

/// Slices that each take at most `most_bytes`, or have one row.
pub fn cut(batch: RecordBatch, most_bytes: usize) -> Vec<RecordBatch> {
    if is_within(&batch, most_bytes) {
        return vec![batch];
    }
    let bytes = RowBytes::of_columns(batch.columns());
    let runs = runs_within(batch.num_rows(), most_bytes, |row| bytes.at(row));
    runs.into_iter().map(|rows| batch.slice(rows.start, rows.len())).collect()
}
