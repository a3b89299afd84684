//! Encodes a flat column of integers or text. It works a page at a time, where the `parquet` crate hashes, compares and
//! packs value by value. Its dictionaries are sorted, so a page's bounds are those of its ids.

use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::{cast, filter, is_not_null};
use arrow::datatypes::{DataType, Decimal128Type, Int32Type, Int64Type};
use datafusion::common::HashMap;
use parquet::basic::Type as Physical;
use parquet::schema::types::ColumnDescPtr;

use super::DICTIONARY_BYTES;
use super::pages::{FlatChunk, PageSink};
use super::runs::{write_ids, write_levels};
use super::values::{Value, ViewedText};
use crate::error::Result;
use crate::runtime::checkpoint;

/// A page ends with the batch that takes it to either of these.
const PAGE_ROWS: usize = 16_384;
const PAGE_BYTES: usize = 1 << 20;

/// `None` for a column of another type.
pub(super) async fn encode(arrays: Vec<ArrayRef>, column: ColumnDescPtr) -> Result<Option<FlatChunk>> {
    use DataType::*;
    let Some(first) = arrays.first() else { return Ok(None) };
    let read_as = match (first.data_type(), column.physical_type()) {
        (Int8 | Int16 | Int32 | Date32, Physical::INT32) => Int32,
        (Int64 | Timestamp(..), Physical::INT64) => Int64,
        (decimal @ Decimal128(..), Physical::INT32 | Physical::INT64) => decimal.clone(),
        (Utf8 | LargeUtf8 | Utf8View, Physical::BYTE_ARRAY) => Utf8View,
        _ => return Ok(None),
    };
    let flat = FlatColumn::new(arrays, &read_as, column).await?;
    let decimals = |array: &ArrayRef| array.as_primitive::<Decimal128Type>().values().clone();
    let chunk = match (&read_as, flat.column.physical_type()) {
        (Int32, _) => flat.encode(|array, to| to.extend_from_slice(array.as_primitive::<Int32Type>().values())).await,
        (Int64, _) => flat.encode(|array, to| to.extend_from_slice(array.as_primitive::<Int64Type>().values())).await,
        (Utf8View, _) => flat.encode(|array, to| to.extend(ViewedText::all_of(array.as_string_view()))).await,
        (_, Physical::INT32) => flat.encode(|array, to| to.extend(decimals(array).iter().map(|it| *it as i32))).await,
        _ => flat.encode(|array, to| to.extend(decimals(array).iter().map(|it| *it as i64))).await,
    };
    chunk.map(Some)
}

struct FlatColumn {
    column: ColumnDescPtr,
    arrays: Vec<ArrayRef>,
    /// Each of the arrays without its NULLs.
    dense: Vec<ArrayRef>,
    /// Which arrays each page has.
    pages: Vec<Range<usize>>,
    text_bytes: Option<usize>,
}

struct SortedDictionary<V> {
    entries: Vec<V>,
    /// For each value of the column.
    ids: Vec<u16>,
}

impl FlatColumn {
    async fn new(arrays: Vec<ArrayRef>, read_as: &DataType, column: ColumnDescPtr) -> Result<Self> {
        let (mut dense, mut pages, mut text_bytes) = (Vec::new(), Vec::new(), None);
        let (mut first, mut rows, mut bytes) = (0, 0, 0);
        for array in &arrays {
            checkpoint::pass().await;
            let mut values = cast(array, read_as)?;
            if values.null_count() > 0 {
                values = filter(&values, &is_not_null(&values)?)?;
            }
            if let Some(texts) = values.as_string_view_opt() {
                let own: usize = texts.lengths().map(|length| length as usize).sum();
                (bytes, text_bytes) = (bytes + own, Some(text_bytes.unwrap_or(0) + own));
            }
            rows += array.len();
            dense.push(values);
            if rows >= PAGE_ROWS || bytes >= PAGE_BYTES || dense.len() == arrays.len() {
                pages.push(first..dense.len());
                (first, rows, bytes) = (dense.len(), 0, 0);
            }
        }
        Ok(Self { column, arrays, dense, pages, text_bytes })
    }

    /// `read` appends the values of a dense array.
    async fn encode<'a, V: Value>(&'a self, read: impl Fn(&'a ArrayRef, &mut Vec<V>)) -> Result<FlatChunk> {
        let (mut sink, mut body, mut values) = (PageSink::new(&self.column)?, Vec::new(), Vec::new());
        let (mut dictionary, mut first_id) = (DictionaryBuilder::new(), 0);
        for array in &self.dense {
            checkpoint::pass().await;
            values.clear();
            read(array, &mut values);
            if !dictionary.push(&values) {
                break;
            }
        }
        let dictionary = dictionary.finish();
        if let Some(SortedDictionary { entries, .. }) = &dictionary {
            V::write_plain(entries, &mut body);
            sink.write_dictionary(&body, entries.len())?;
        }
        for page in &self.pages {
            checkpoint::pass().await;
            let (arrays, dense) = (&self.arrays[page.clone()], &self.dense[page.clone()]);
            let [rows, count] = [arrays, dense].map(|arrays| arrays.iter().map(|array| array.len()).sum::<usize>());
            body.clear();
            if self.column.max_def_level() > 0 {
                write_levels(arrays, &mut body);
            }
            let range = if let Some(SortedDictionary { entries, ids }) = &dictionary {
                let ids = &ids[first_id..first_id + count];
                first_id += count;
                write_ids(ids, entries.len(), &mut body);
                range_of(ids).map(|(min, max)| (entries[usize::from(min)], entries[usize::from(max)]))
            } else {
                values.clear();
                dense.iter().for_each(|array| read(array, &mut values));
                V::write_plain(&values, &mut body);
                range_of(&values)
            };
            sink.write_rows(&body, rows, rows - count, range)?;
        }
        sink.finish(self.text_bytes)
    }
}

fn range_of<V: Copy + Ord>(values: &[V]) -> Option<(V, V)> {
    let (mut min, mut max) = (*values.first()?, *values.first()?);
    for value in values {
        if *value < min {
            min = *value;
        }
        if *value > max {
            max = *value;
        }
    }
    Some((min, max))
}

struct DictionaryBuilder<V> {
    known: HashMap<V, u16>,
    ids: Vec<u16>,
    /// Each entry takes four or more, so there are too many bytes before there are too many ids.
    bytes: usize,
}

impl<V: Value> DictionaryBuilder<V> {
    fn new() -> Self {
        Self { known: HashMap::new(), ids: Vec::new(), bytes: 0 }
    }

    /// Returns false once it is too large.
    fn push(&mut self, values: &[V]) -> bool {
        let first = self.ids.len();
        self.ids.resize(first + values.len(), 0);
        for (value, id) in values.iter().zip(&mut self.ids[first..]) {
            if let Some(known) = self.known.get(value) {
                *id = *known;
                continue;
            }
            self.bytes += value.plain_size();
            if self.bytes > DICTIONARY_BYTES {
                return false;
            }
            *id = self.known.len() as u16;
            self.known.insert(*value, *id);
        }
        true
    }

    /// `None` if the values are better written plain.
    fn finish(mut self) -> Option<SortedDictionary<V>> {
        if self.bytes > DICTIONARY_BYTES || self.known.len() == self.ids.len() {
            return None;
        }
        let (mut ranks, mut entries) = (vec![0; self.known.len()], Vec::from_iter(self.known));
        entries.sort_unstable();
        (0..).zip(&entries).for_each(|(rank, (_, id))| ranks[usize::from(*id)] = rank);
        self.ids.iter_mut().for_each(|id| *id = ranks[usize::from(*id)]);
        Some(SortedDictionary { entries: entries.into_iter().map(|(value, _)| value).collect(), ids: self.ids })
    }
}
