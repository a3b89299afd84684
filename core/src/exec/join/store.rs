//! The rows of one side of a join, numbered from zero. They stay in blocks, since concatenating could not be stopped.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use arrow::array::RecordBatch;
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::SchemaRef;
use datafusion::common::utils::memory::get_record_batch_memory_size;
use datafusion::execution::memory_pool::MemoryReservation;

use super::spec::Pass;
use crate::batch::{self, BLOCK_ROWS, Blocks};
use crate::error::{ErrorKind, Result};
use crate::runtime::{checkpoint, new_batch};

pub struct RowStore {
    /// All but the last are full, so the numbers have no gaps.
    pub contents: Blocks,
    /// One bit for each row: whether it has found a partner, in each pass.
    matched: [Vec<AtomicU64>; 2],
    pub memory: MemoryReservation,
}

impl RowStore {
    pub fn new(schema: &SchemaRef, memory: MemoryReservation) -> Self {
        Self { contents: Blocks::new(schema), matched: Default::default(), memory }
    }

    pub fn len(&self) -> usize {
        self.blocks().last().map_or(0, |last| (self.blocks().len() - 1) * BLOCK_ROWS + last.num_rows())
    }

    pub fn blocks(&self) -> &[RecordBatch] {
        self.contents.batches()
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
        let joined_bytes = store.contents.join_strings().await?;
        store.memory.grow(joined_bytes);
        Ok(store)
    }

    pub fn push(&mut self, batch: RecordBatch) -> Result<()> {
        let first_changed = self.len() / BLOCK_ROWS;
        let bytes =
            |blocks: &[RecordBatch]| blocks[first_changed..].iter().map(get_record_batch_memory_size).sum::<usize>();
        let unchanged = self.memory.size() - bytes(self.blocks());
        self.append(batch)?;
        self.memory.resize(unchanged + bytes(self.blocks()));
        Ok(())
    }

    /// Whether it may `push` so many bytes more. A first block always has room.
    pub fn has_room_for(&self, bytes: usize) -> bool {
        self.len() < BLOCK_ROWS || self.memory.try_grow(bytes).map(|()| self.memory.shrink(bytes)).is_ok()
    }

    /// A last block that is not full is copied to fill it.
    fn append(&mut self, mut batch: RecordBatch) -> Result<()> {
        // Below the maximum, so that one past any row's number fits too.
        if self.len() + batch.num_rows() >= u32::MAX as usize {
            return Err(ErrorKind::Exhausted.because("a join cannot hold more than 4 billion rows of one side"));
        }
        while batch.num_rows() > 0 {
            let partial = self.contents.pop_unless_full();
            let rows = batch.num_rows().min(BLOCK_ROWS - partial.as_ref().map_or(0, RecordBatch::num_rows));
            let mut block = batch.slice(0, rows);
            batch = batch.slice(rows, batch.num_rows() - rows);
            if let Some(partial) = partial {
                block = unite(&[partial, block])?;
            }
            self.contents.push(block);
            let words = self.blocks().len() * BLOCK_ROWS / 64;
            self.matched.iter_mut().for_each(|bits| bits.resize_with(words, AtomicU64::default));
        }
        Ok(())
    }

    /// Drops the first block. All rows' numbers fall by `BLOCK_ROWS`.
    pub fn evict_block(&mut self) {
        self.memory.shrink(get_record_batch_memory_size(&self.contents.pop_first()));
        self.matched.iter_mut().for_each(|bits| drop(bits.drain(..BLOCK_ROWS / 64)));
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
        BooleanBuffer::new(words.collect(), 0, self.blocks()[block].num_rows())
    }
}

/// There must be at least one.
fn unite(parts: &[RecordBatch]) -> Result<RecordBatch> {
    let column = |column| batch::concat(&parts.iter().map(|part| Arc::clone(part.column(column))).collect::<Vec<_>>());
    let columns = (0..parts[0].num_columns()).map(column).collect::<Result<_>>()?;
    new_batch(parts[0].schema_ref(), columns, parts.iter().map(RecordBatch::num_rows).sum())
}
