//! A few strings can keep whole pages alive. Rows that are kept for long, or written out, let go of those first.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, GenericByteViewArray, RecordBatch, UInt32Array};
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
        nested if nested.is_nested() => map_children(&own_rows(column)?, compact_column)?,
        _ => Arc::clone(column),
    })
}

/// Many of DataFusion's functions work on all that their argument holds, although it is only a slice of that.
pub fn without_other_rows(column: &ArrayRef) -> Result<ArrayRef> {
    match column.data_type() {
        _ if !is_small_part(column) => Ok(Arc::clone(column)),
        DataType::Utf8 | DataType::LargeUtf8 | DataType::Binary | DataType::LargeBinary => own_rows(column),
        _ => compact_column(column),
    }
}

fn own_rows(column: &ArrayRef) -> Result<ArrayRef> {
    Ok(take(column, &UInt32Array::from_iter_values(0..column.len() as u32), None)?)
}
