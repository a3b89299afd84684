//! Rows that stay in their batches, since concatenating could not be stopped, and are gathered from there by number.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayData, ArrayRef, AsArray, ByteView, MAX_INLINE_VIEW_LEN, RecordBatch, StringViewArray, UInt32Array,
    make_array,
};
use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer, ScalarBuffer};
use arrow::compute::{concat, interleave, take};
use arrow::datatypes::{ArrowNativeType, DataType, Schema};

use super::{BATCH_BYTES, RowBytes, widest_row_bound};
use crate::error::Result;
use crate::runtime::checkpoint;

/// No block has more rows. A row's number is its block's times this, plus its index in the block.
pub const BLOCK_ROWS: usize = 8192;
/// Longer strings are pointed at, not copied, when rows are gathered.
const SHORT_STRING_BYTES: usize = 128;
/// So many blocks are concatenated within a millisecond or two.
const FEW_BLOCKS: usize = 32;

/// So many of these rows still make a batch of the usual size.
pub const NARROW_ROW_BYTES: usize = BATCH_BYTES / BLOCK_ROWS;

pub fn locate(row: u32) -> (usize, usize) {
    (row as usize / BLOCK_ROWS, row as usize % BLOCK_ROWS)
}

pub struct Blocks {
    blocks: Vec<RecordBatch>,
    columns: Vec<Column>,
    /// For each block that may have a row that is not narrow.
    row_bytes: Vec<Option<RowBytes>>,
    has_wide_rows: bool,
}

/// One column of every block, downcast once so that gathering is a plain loop.
struct Column {
    values: Values,
    nulls: Vec<Option<NullBuffer>>,
    has_nulls: bool,
}

enum Values {
    Bits(Vec<BooleanBuffer>),
    Bytes2(Vec<ScalarBuffer<u16>>),
    Bytes4(Vec<ScalarBuffer<u32>>),
    Bytes8(Vec<ScalarBuffer<u64>>),
    Bytes16(Vec<ScalarBuffer<i128>>),
    ShortStrings(Vec<StringViewArray>),
    /// The views of all blocks, from which strings are gathered without a copy. No more rows may be added.
    Whole(ArrayRef),
    Other,
}

impl Blocks {
    pub fn new(schema: &Schema) -> Self {
        let column = |data_type: &DataType| {
            let values = match (data_type, data_type.primitive_width()) {
                (DataType::Interval(_), _) => Values::Other,
                (DataType::Boolean, _) => Values::Bits(Vec::new()),
                (DataType::Utf8View, _) => Values::ShortStrings(Vec::new()),
                (_, Some(2)) => Values::Bytes2(Vec::new()),
                (_, Some(4)) => Values::Bytes4(Vec::new()),
                (_, Some(8)) => Values::Bytes8(Vec::new()),
                (_, Some(16)) => Values::Bytes16(Vec::new()),
                _ => Values::Other,
            };
            Column { values, nulls: Vec::new(), has_nulls: false }
        };
        let columns = schema.fields().iter().map(|field| column(field.data_type())).collect();
        Self { blocks: Vec::new(), columns, row_bytes: Vec::new(), has_wide_rows: false }
    }

    pub fn batches(&self) -> &[RecordBatch] {
        &self.blocks
    }

    pub fn has_wide_rows(&self) -> bool {
        self.has_wide_rows
    }

    /// Zero for a row that is known to be narrow.
    pub fn bytes_of(&self, row: u32) -> usize {
        let (block, offset) = locate(row);
        self.row_bytes[block].as_ref().map_or(0, |bytes| bytes.at(offset))
    }

    pub fn push(&mut self, block: RecordBatch) {
        for (column, array) in self.columns.iter_mut().zip(block.columns()) {
            column.set_block(self.blocks.len(), array);
        }
        let is_wide = widest_row_bound(&block) > NARROW_ROW_BYTES;
        self.has_wide_rows |= is_wide;
        self.row_bytes.truncate(self.blocks.len());
        self.row_bytes.push(is_wide.then(|| RowBytes::of_columns(block.columns())));
        self.blocks.push(block);
    }

    /// Takes back the last block, so that it can be filled and pushed again.
    pub fn pop_unless_full(&mut self) -> Option<RecordBatch> {
        self.blocks.pop_if(|last| last.num_rows() < BLOCK_ROWS)
    }

    /// All rows' numbers fall by `BLOCK_ROWS`.
    pub fn pop_first(&mut self) -> RecordBatch {
        self.row_bytes.remove(0);
        for column in &mut self.columns {
            column.nulls.remove(0);
            match &mut column.values {
                Values::Bits(blocks) => drop(blocks.remove(0)),
                Values::Bytes2(blocks) => drop(blocks.remove(0)),
                Values::Bytes4(blocks) => drop(blocks.remove(0)),
                Values::Bytes8(blocks) => drop(blocks.remove(0)),
                Values::Bytes16(blocks) => drop(blocks.remove(0)),
                Values::ShortStrings(blocks) => drop(blocks.remove(0)),
                Values::Whole(_) | Values::Other => {}
            }
        }
        self.blocks.remove(0)
    }

    /// If the blocks are few, lets strings be gathered without a copy, and returns the bytes that this takes. All blocks
    /// but the last must be full, and no more may be added.
    pub async fn join_strings(&mut self) -> Result<usize> {
        let mut bytes = 0;
        for (index, column) in self.columns.iter_mut().enumerate() {
            if (2..=FEW_BLOCKS).contains(&self.blocks.len())
                && *self.blocks[0].column(index).data_type() == DataType::Utf8View
            {
                checkpoint::pass().await;
                let whole = concat(&self.blocks.iter().map(|block| block.column(index).as_ref()).collect::<Vec<_>>())?;
                bytes += whole.len() * size_of::<u128>();
                column.values = Values::Whole(whole);
            }
        }
        Ok(bytes)
    }

    /// One column's values at `rows`, of which there must be at least one.
    pub fn gather(&self, column: usize, rows: &UInt32Array) -> Result<ArrayRef> {
        let first = self.blocks[0].column(column);
        if self.blocks.len() == 1 {
            return Ok(take(first, rows, None)?);
        }
        let (numbers, rows) = (rows, rows.values());
        let Column { values, nulls, has_nulls } = &self.columns[column];
        let is_valid = |index: usize| {
            let (block, offset) = locate(rows[index]);
            nulls[block].as_ref().is_none_or(|nulls| nulls.is_valid(offset))
        };
        let nulls = || has_nulls.then(|| BooleanBuffer::collect_bool(rows.len(), is_valid).into());
        let values = match values {
            Values::Bits(blocks) => gather_bits(blocks, rows),
            Values::Bytes2(blocks) => gather_fixed(blocks, rows),
            Values::Bytes4(blocks) => gather_fixed(blocks, rows),
            Values::Bytes8(blocks) => gather_fixed(blocks, rows),
            Values::Bytes16(blocks) => gather_fixed(blocks, rows),
            Values::ShortStrings(blocks) => return Ok(gather_strings(blocks, rows, nulls())),
            Values::Whole(whole) => return Ok(take(whole, numbers, None)?),
            Values::Other => return self.gather_any(column, rows),
        };
        Ok(make_array(
            ArrayData::builder(first.data_type().clone()).len(rows.len()).add_buffer(values).nulls(nulls()).build()?,
        ))
    }

    /// `interleave` looks at every array that it is given, so it gets only the blocks in use.
    fn gather_any(&self, column: usize, rows: &[u32]) -> Result<ArrayRef> {
        let (mut arrays, mut positions) = (Vec::new(), vec![None; self.blocks.len()]);
        let mut position_of = |block: usize| {
            *positions[block].get_or_insert_with(|| {
                arrays.push(self.blocks[block].column(column).as_ref());
                arrays.len() - 1
            })
        };
        let indices: Vec<_> =
            rows.iter().map(|row| locate(*row)).map(|(block, offset)| (position_of(block), offset)).collect();
        Ok(interleave(&arrays, &indices)?)
    }
}

impl Column {
    /// Replaces the last block, or adds one after it.
    fn set_block(&mut self, block: usize, array: &ArrayRef) {
        fn set<T>(blocks: &mut Vec<T>, block: usize, value: T) {
            blocks.truncate(block);
            blocks.push(value);
        }
        fn fixed<T: ArrowNativeType>(array: &ArrayRef) -> ScalarBuffer<T> {
            let data = array.to_data();
            ScalarBuffer::new(data.buffers()[0].clone(), data.offset(), data.len())
        }
        self.has_nulls |= array.null_count() > 0;
        set(&mut self.nulls, block, array.nulls().cloned());
        match &mut self.values {
            Values::Bits(blocks) => set(blocks, block, array.as_boolean().values().clone()),
            Values::Bytes2(blocks) => set(blocks, block, fixed(array)),
            Values::Bytes4(blocks) => set(blocks, block, fixed(array)),
            Values::Bytes8(blocks) => set(blocks, block, fixed(array)),
            Values::Bytes16(blocks) => set(blocks, block, fixed(array)),
            Values::ShortStrings(blocks) => match array.as_string_view() {
                strings if strings.lengths().all(|length| length as usize <= SHORT_STRING_BYTES) => {
                    set(blocks, block, strings.clone())
                }
                _ => self.values = Values::Other,
            },
            Values::Whole(_) | Values::Other => {}
        }
    }
}

fn gather_bits(blocks: &[BooleanBuffer], rows: &[u32]) -> Buffer {
    let bit = |index: usize| {
        let (block, offset) = locate(rows[index]);
        blocks[block].value(offset)
    };
    BooleanBuffer::collect_bool(rows.len(), bit).into_inner()
}

fn gather_fixed<T: ArrowNativeType>(blocks: &[ScalarBuffer<T>], rows: &[u32]) -> Buffer {
    Buffer::from_vec(rows.iter().map(|row| locate(*row)).map(|(block, offset)| blocks[block][offset]).collect())
}

/// Fetches all views before any text, so that the loads of many rows overlap.
fn gather_strings(blocks: &[StringViewArray], rows: &[u32], nulls: Option<NullBuffer>) -> ArrayRef {
    let mut views: Vec<u128> =
        rows.iter().map(|row| locate(*row)).map(|(block, offset)| blocks[block].views()[offset]).collect();
    let is_long = |view: u128| view as u32 > MAX_INLINE_VIEW_LEN;
    let bytes = views.iter().map(|view| if is_long(*view) { *view as u32 as usize } else { 0 }).sum();
    let mut text = Vec::with_capacity(bytes);
    for (view, row) in views.iter_mut().zip(rows).filter(|(view, _)| is_long(**view)) {
        let old = ByteView::from(*view);
        *view = old.with_buffer_index(0).with_offset(text.len() as u32).as_u128();
        let buffer = &blocks[locate(*row).0].data_buffers()[old.buffer_index as usize];
        text.extend_from_slice(&buffer[old.offset as usize..][..old.length as usize]);
    }
    let buffers: Vec<Buffer> = if text.is_empty() { Vec::new() } else { vec![text.into()] };
    // SAFETY: each view is a valid string's, and a long one points at the copy of its bytes. Arrow's check would read
    // all the text again.
    Arc::new(unsafe { StringViewArray::new_unchecked(views.into(), buffers, nulls) })
}
