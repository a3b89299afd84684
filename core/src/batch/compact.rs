//! A few strings can keep whole pages alive. Rows that are kept for long, or written out, let go of those first.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, GenericByteViewArray, ListArray, RecordBatch, StructArray, UInt32Array};
use arrow::buffer::OffsetBuffer;
use arrow::compute::take;
use arrow::datatypes::{ByteViewType, DataType};
use arrow_select::dictionary::garbage_collect_any_dictionary;

use super::size::is_small_part;
use crate::error::Result;
use crate::kernels::nested::map_children;
use crate::runtime::new_batch;

pub fn compact(batch: &RecordBatch) -> Result<RecordBatch> {
    new_batch(batch.schema_ref(), batch.columns().iter().map(compact_column).collect::<Result<_>>()?, batch.num_rows())
}

pub fn compact_column(column: &ArrayRef) -> Result<ArrayRef> {
    fn strings<T: ByteViewType>(views: &GenericByteViewArray<T>) -> ArrayRef {
        let held: usize = views.data_buffers().iter().map(|buffer| buffer.capacity()).sum();
        let is_wasteful = held > 0 && held > views.total_buffer_bytes_used() / 4 * 5;
        Arc::new(if is_wasteful { views.gc() } else { views.clone() })
    }
    Ok(match column.data_type() {
        DataType::Utf8View => strings(column.as_string_view()),
        DataType::BinaryView => strings(column.as_binary_view()),
        DataType::Dictionary(..) => {
            let used = garbage_collect_any_dictionary(column.as_any_dictionary())?;
            used.as_any_dictionary().with_values(compact_column(used.as_any_dictionary().values())?)
        }
        // A slice of a list has all the items of the whole.
        nested if nested.is_nested() => take_compact(column, &all_rows(column))?,
        _ => Arc::clone(column),
    })
}

/// Arrow takes lists one at a time, which is quicker only for longer ones than this.
const SHORT_LIST_ITEMS: usize = 32;

/// `take`, and then `compact_column`. The `rows` have no NULLs.
pub fn take_compact(column: &ArrayRef, rows: &UInt32Array) -> Result<ArrayRef> {
    let nulls = || column.nulls().map(|nulls| rows.values().iter().map(|row| nulls.is_valid(*row as usize)).collect());
    match column.data_type() {
        DataType::List(item) if array_items(column) <= SHORT_LIST_ITEMS * column.len() => {
            let (lists, mut items) = (column.as_list::<i32>(), Vec::new());
            let offsets = lists.value_offsets();
            let lengths = rows.values().iter().map(|row| {
                let span = offsets[*row as usize] as u32..offsets[*row as usize + 1] as u32;
                items.extend(span.clone());
                span.len()
            });
            let offsets = OffsetBuffer::from_lengths(lengths);
            let items = take_compact(lists.values(), &items.into())?;
            Ok(Arc::new(ListArray::try_new(Arc::clone(item), offsets, items, nulls())?))
        }
        DataType::Struct(fields) => {
            let columns = column.as_struct().columns().iter().map(|field| take_compact(field, rows));
            let columns = columns.collect::<Result<_>>()?;
            Ok(Arc::new(StructArray::try_new_with_length(fields.clone(), columns, nulls(), rows.len())?))
        }
        nested if nested.is_nested() && !matches!(nested, DataType::Dictionary(..)) => {
            map_children(&take(column, rows, None)?, compact_column)
        }
        _ => compact_column(&take(column, rows, None)?),
    }
}

fn array_items(lists: &ArrayRef) -> usize {
    let offsets = lists.as_list::<i32>().value_offsets();
    (offsets[lists.len()] - offsets[0]) as usize
}

/// Many of DataFusion's functions work on all that their argument holds, although it is only a slice of that.
pub fn without_other_rows(column: &ArrayRef) -> Result<ArrayRef> {
    match column.data_type() {
        _ if !is_small_part(column) => Ok(Arc::clone(column)),
        DataType::Utf8 | DataType::LargeUtf8 | DataType::Binary | DataType::LargeBinary => {
            Ok(take(column, &all_rows(column), None)?)
        }
        _ => compact_column(column),
    }
}

fn all_rows(column: &ArrayRef) -> UInt32Array {
    UInt32Array::from_iter_values(0..column.len() as u32)
}
