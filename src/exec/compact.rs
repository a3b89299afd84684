//! A few strings can keep whole pages alive. Rows that are kept for long, or written out, let go of those first.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, GenericByteViewArray, RecordBatch, UInt32Array, make_array};
use arrow::compute::take;
use arrow::datatypes::{ByteViewType, DataType};

use super::new_batch;
use crate::error::Result;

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
        nested if nested.is_nested() => {
            // A slice of a list has all the items of the whole.
            let own = take(column, &UInt32Array::from_iter_values(0..column.len() as u32), None)?.into_data();
            let children =
                own.child_data().iter().map(|child| Ok(compact_column(&make_array(child.clone()))?.into_data()));
            let children = children.collect::<Result<_>>()?;
            make_array(own.into_builder().child_data(children).build()?)
        }
        _ => Arc::clone(column),
    })
}

/// About what the batch takes once it is compact.
pub fn used_bytes(batch: &RecordBatch) -> usize {
    let of_column = |column: &ArrayRef| match column.data_type() {
        DataType::Utf8View => 16 * column.len() + column.as_string_view().total_buffer_bytes_used(),
        DataType::BinaryView => 16 * column.len() + column.as_binary_view().total_buffer_bytes_used(),
        _ => column.to_data().get_slice_memory_size().unwrap_or_else(|_| column.get_buffer_memory_size()),
    };
    batch.columns().iter().map(of_column).sum()
}
