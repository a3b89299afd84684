//! The rows of one side of a join, numbered from zero. They stay in blocks, since concatenating could not be stopped.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use arrow::array::{
    Array, ArrayData, ArrayRef, AsArray, RecordBatch, StringViewArray, StringViewBuilder, UInt32Array, make_array,
};
use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer, ScalarBuffer};
use arrow::compute::{concat, interleave, take};
use arrow::datatypes::{ArrowNativeType, DataType, SchemaRef};
use datafusion::common::utils::memory::get_record_batch_memory_size;
use datafusion::execution::memory_pool::MemoryReservation;

use super::spec::Pass;
use crate::batch::{self, BATCH_BYTES, RowBytes, widest_row_bound};
use crate::error::{ErrorKind, Result};
use crate::runtime::{checkpoint, new_batch};

/// Every block but the last has this many rows, so a row's number gives its block by a shift.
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

pub struct RowStore {
    blocks: Vec<RecordBatch>,
    columns: Vec<Column>,
    /// For each block that may have a row that is not narrow.
    row_bytes: Vec<Option<RowBytes>>,
    has_wide_rows: bool,
    /// One bit for each row: whether it has found a partner, in each pass.
    matched: [Vec<AtomicU64>; 2],
    pub memory: MemoryReservation,
}

/// One column of every block, downcast once so that gathering is a plain loop.
struct Column {
    values: Values,
    nulls: Vec<Option<NullBuffer>>,
    has_nulls: bool,
}

enum Values {
    Bits(Vec<BooleanBuffer>),
    Bytes4(Vec<ScalarBuffer<u32>>),
    Bytes8(Vec<ScalarBuffer<u64>>),
    Bytes16(Vec<ScalarBuffer<i128>>),
    ShortStrings(Vec<StringViewArray>),
    /// The views of all blocks, from which strings are gathered without a copy. No more rows may be added.
    Whole(ArrayRef),
    Other,
}

impl RowStore {
    pub fn new(schema: &SchemaRef, memory: MemoryReservation) -> Self {
        let column = |data_type: &DataType| {
            let values = match (data_type, data_type.primitive_width()) {
                (DataType::Interval(_), _) => Values::Other,
                (DataType::Boolean, _) => Values::Bits(Vec::new()),
                (DataType::Utf8View, _) => Values::ShortStrings(Vec::new()),
                (_, Some(4)) => Values::Bytes4(Vec::new()),
                (_, Some(8)) => Values::Bytes8(Vec::new()),
                (_, Some(16)) => Values::Bytes16(Vec::new()),
                _ => Values::Other,
            };
            Column { values, nulls: Vec::new(), has_nulls: false }
        };
        let columns = schema.fields().iter().map(|field| column(field.data_type())).collect();
        Self {
            blocks: Vec::new(),
            columns,
            row_bytes: Vec::new(),
            has_wide_rows: false,
            matched: Default::default(),
            memory,
        }
    }

    pub fn len(&self) -> usize {
        self.blocks.last().map_or(0, |last| (self.blocks.len() - 1) * BLOCK_ROWS + last.num_rows())
    }

    pub fn blocks(&self) -> &[RecordBatch] {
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

    /// `memory` already counts the batches, none of which has more rows than a block.
    pub async fn of_batches(schema: &SchemaRef, batches: Vec<RecordBatch>, memory: MemoryReservation) -> Result<Self> {
        let mut store = Self::new(schema, memory);
        let (mut parts, mut rows) = (Vec::new(), 0);
        for batch in batches {
            checkpoint::pass().await;
            if batch.num_rows() == BLOCK_ROWS {
                store.append(batch)?;
                continue;
            }
            let fitting = batch.num_rows().min(BLOCK_ROWS - rows);
            parts.push(batch.slice(0, fitting));
            rows += fitting;
            if rows == BLOCK_ROWS {
                store.append(unite(&parts)?)?;
                rows = batch.num_rows() - fitting;
                parts = vec![batch.slice(fitting, rows)];
            }
        }
        if rows > 0 {
            store.append(unite(&parts)?)?;
        }
        for (index, column) in store.columns.iter_mut().enumerate() {
            if schema.field(index).data_type() == &DataType::Utf8View && (2..=FEW_BLOCKS).contains(&store.blocks.len())
            {
                checkpoint::pass().await;
                let whole = concat(&store.blocks.iter().map(|block| block.column(index).as_ref()).collect::<Vec<_>>())?;
                store.memory.grow(whole.len() * size_of::<u128>());
                column.values = Values::Whole(whole);
            }
        }
        Ok(store)
    }

    pub fn push(&mut self, batch: RecordBatch) -> Result<()> {
        let first_changed = self.len() / BLOCK_ROWS;
        let bytes =
            |blocks: &[RecordBatch]| blocks[first_changed..].iter().map(get_record_batch_memory_size).sum::<usize>();
        let unchanged = self.memory.size() - bytes(&self.blocks);
        self.append(batch)?;
        Ok(self.memory.try_resize(unchanged + bytes(&self.blocks))?)
    }

    /// A last block that is not full is copied to fill it.
    fn append(&mut self, mut batch: RecordBatch) -> Result<()> {
        // Below the maximum, so that one past any row's number fits too.
        if self.len() + batch.num_rows() >= u32::MAX as usize {
            return Err(ErrorKind::Exhausted.because("a join cannot hold more than 4 billion rows of one side"));
        }
        while batch.num_rows() > 0 {
            let partial = self.blocks.pop_if(|last| last.num_rows() < BLOCK_ROWS);
            let rows = batch.num_rows().min(BLOCK_ROWS - partial.as_ref().map_or(0, RecordBatch::num_rows));
            let mut block = batch.slice(0, rows);
            batch = batch.slice(rows, batch.num_rows() - rows);
            if let Some(partial) = partial {
                block = unite(&[partial, block])?;
            }
            for (column, array) in self.columns.iter_mut().zip(block.columns()) {
                column.set_block(self.blocks.len(), array);
            }
            let is_wide = widest_row_bound(&block) > NARROW_ROW_BYTES;
            self.has_wide_rows |= is_wide;
            self.row_bytes.truncate(self.blocks.len());
            self.row_bytes.push(is_wide.then(|| RowBytes::of_columns(block.columns())));
            self.blocks.push(block);
            self.matched
                .iter_mut()
                .for_each(|bits| bits.resize_with(self.blocks.len() * BLOCK_ROWS / 64, AtomicU64::default));
        }
        Ok(())
    }

    /// Drops the first block. All rows' numbers fall by `BLOCK_ROWS`.
    pub fn evict_block(&mut self) {
        self.memory.shrink(get_record_batch_memory_size(&self.blocks.remove(0)));
        self.row_bytes.remove(0);
        self.matched.iter_mut().for_each(|bits| drop(bits.drain(..BLOCK_ROWS / 64)));
        for column in &mut self.columns {
            column.nulls.remove(0);
            match &mut column.values {
                Values::Bits(blocks) => drop(blocks.remove(0)),
                Values::Bytes4(blocks) => drop(blocks.remove(0)),
                Values::Bytes8(blocks) => drop(blocks.remove(0)),
                Values::Bytes16(blocks) => drop(blocks.remove(0)),
                Values::ShortStrings(blocks) => drop(blocks.remove(0)),
                Values::Whole(_) | Values::Other => {}
            }
        }
    }

    pub fn is_matched(&self, pass: Pass, row: u32) -> bool {
        self.matched[pass as usize][row as usize / 64].load(Relaxed) & (1 << (row % 64)) != 0
    }

    /// Returns whether the row was unmatched until now.
    pub fn set_matched(&self, pass: Pass, row: u32) -> bool {
        !self.is_matched(pass, row)
            && self.matched[pass as usize][row as usize / 64].fetch_or(1 << (row % 64), Relaxed) & (1 << (row % 64))
                == 0
    }

    pub fn matched_in_block(&self, pass: Pass, block: usize) -> BooleanBuffer {
        let words = self.matched[pass as usize][block * BLOCK_ROWS / 64..][..BLOCK_ROWS / 64]
            .iter()
            .map(|word| word.load(Relaxed).to_le());
        BooleanBuffer::new(words.collect(), 0, self.blocks[block].num_rows())
    }

    /// One column's values at `rows`, of which there must be at least one.
    pub fn gather(&self, column: usize, rows: &UInt32Array) -> Result<ArrayRef> {
        let first = self.blocks[0].column(column);
        if self.blocks.len() == 1 {
            return Ok(take(first, rows, None)?);
        }
        let (numbers, rows) = (rows, rows.values());
        let Column { values, nulls, has_nulls } = &self.columns[column];
        let values = match values {
            Values::Bits(blocks) => gather_bits(blocks, rows),
            Values::Bytes4(blocks) => gather_fixed(blocks, rows),
            Values::Bytes8(blocks) => gather_fixed(blocks, rows),
            Values::Bytes16(blocks) => gather_fixed(blocks, rows),
            Values::ShortStrings(blocks) => return Ok(gather_strings(blocks, rows)),
            Values::Whole(whole) => return Ok(take(whole, numbers, None)?),
            Values::Other => return self.gather_any(column, rows),
        };
        let is_valid = |index: usize| {
            let (block, offset) = locate(rows[index]);
            nulls[block].as_ref().is_none_or(|nulls| nulls.is_valid(offset))
        };
        let nulls = has_nulls.then(|| BooleanBuffer::collect_bool(rows.len(), is_valid).into());
        Ok(make_array(
            ArrayData::builder(first.data_type().clone()).len(rows.len()).add_buffer(values).nulls(nulls).build()?,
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

/// There must be at least one.
fn unite(parts: &[RecordBatch]) -> Result<RecordBatch> {
    let column = |column| batch::concat(&parts.iter().map(|part| Arc::clone(part.column(column))).collect::<Vec<_>>());
    let columns = (0..parts[0].num_columns()).map(column).collect::<Result<_>>()?;
    new_batch(parts[0].schema_ref(), columns, parts.iter().map(RecordBatch::num_rows).sum())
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

fn gather_strings(blocks: &[StringViewArray], rows: &[u32]) -> ArrayRef {
    let mut strings = StringViewBuilder::with_capacity(rows.len());
    for (block, offset) in rows.iter().map(|row| locate(*row)) {
        strings.append_option(blocks[block].is_valid(offset).then(|| blocks[block].value(offset)));
    }
    Arc::new(strings.finish())
}
