//! Splits rows by the hash of their keys, so that all rows with one key are in one bucket.

use std::sync::Arc;

use arrow::array::{RecordBatch, UInt32Array};
use arrow::compute::concat_batches;
use datafusion::common::hash_utils::{RandomState, create_hashes};
use datafusion::common::utils::memory::get_record_batch_memory_size;
use datafusion::execution::memory_pool::MemoryReservation;

use super::folder::Appender;
use super::{HashBucket, Piece, Room};
use crate::batch::{batch_bytes, slices, take_compact};
use crate::error::Result;
use crate::exec::new_batch;
use crate::runtime::checkpoint;

/// Rows are sorted by bucket this many at a time, which leaves each bucket a slice worth its overhead.
const WINDOW_ROWS: usize = 64 << 10;
const HASH_ROWS: usize = 8 << 10;

pub struct Scatter {
    room: Room,
    keys: Vec<usize>,
    buckets: Vec<HashBucket>,
    window_rows: usize,
    waiting: Vec<RecordBatch>,
    waiting_rows: usize,
    waiting_bytes: usize,
    memory: Arc<MemoryReservation>,
    file: Option<Appender>,
}

impl Scatter {
    /// Splits into `count` buckets by the columns `keys`, with a hash of its own for each `depth`.
    pub fn new(room: &Room, keys: Vec<usize>, count: usize, depth: u64) -> Self {
        Self {
            room: room.clone(),
            keys,
            buckets: (0..count).map(|_| HashBucket { depth, ..HashBucket::default() }).collect(),
            window_rows: if count == 1 { HASH_ROWS } else { WINDOW_ROWS },
            waiting: Vec::new(),
            waiting_rows: 0,
            waiting_bytes: 0,
            memory: Arc::new(room.spillable()),
            file: None,
        }
    }

    pub async fn push(&mut self, batch: &RecordBatch) -> Result<()> {
        let row_bytes = batch_bytes(batch).div_ceil(batch.num_rows().max(1)).max(1);
        let most_bytes = self.room.step_bytes / 2;
        for rows in slices(batch.num_rows(), self.window_rows.min(most_bytes / row_bytes).max(1)) {
            self.waiting_rows += rows.len();
            self.waiting_bytes += rows.len() * row_bytes;
            self.waiting.push(batch.slice(rows.start, rows.len()));
            if self.waiting_rows >= self.window_rows || self.waiting_bytes >= most_bytes {
                self.scatter().await?;
            }
        }
        Ok(())
    }

    /// If any rows have gone to disk, all do, which leaves the memory to whoever reads the buckets.
    pub async fn finish(mut self) -> Result<Vec<HashBucket>> {
        self.scatter().await?;
        if self.file.is_some() {
            self.spill().await?;
        }
        Ok(self.buckets)
    }

    pub async fn finish_on_disk(mut self) -> Result<Vec<HashBucket>> {
        self.scatter().await?;
        self.spill().await?;
        Ok(self.buckets)
    }

    async fn scatter(&mut self) -> Result<()> {
        checkpoint::pass().await;
        let window = match std::mem::take(&mut self.waiting).as_slice() {
            [] => return Ok(()),
            [only] => only.clone(),
            several => concat_batches(several[0].schema_ref(), several)?,
        };
        (self.waiting_rows, self.waiting_bytes) = (0, 0);
        let (order, ends) = self.order_by_bucket(&window).await?;
        let mut columns = Vec::new();
        for column in window.columns() {
            checkpoint::pass().await;
            columns.push(take_compact(column, &order)?);
        }
        let sorted = new_batch(window.schema_ref(), columns, order.len())?;
        let (bytes, mut start) = (get_record_batch_memory_size(&sorted), 0);
        for (bucket, end) in self.buckets.iter_mut().zip(ends) {
            if end > start {
                let own_bytes = (end - start) * bytes / order.len();
                bucket.push(Piece::in_memory(sorted.slice(start, end - start), own_bytes, &self.memory));
            }
            start = end;
        }
        drop((window, sorted));
        if self.memory.try_grow(bytes).is_err() {
            self.spill().await?;
        }
        Ok(())
    }

    async fn spill(&mut self) -> Result<()> {
        let file = self.file.get_or_insert_with(|| Appender::new(&self.room));
        for bucket in &mut self.buckets {
            bucket.spill(file, self.room.step_bytes / 2).await?;
        }
        self.memory.free();
        Ok(())
    }

    /// A counting sort. Returns the rows in their new order, and where each bucket's end.
    async fn order_by_bucket(&mut self, window: &RecordBatch) -> Result<(UInt32Array, Vec<usize>)> {
        let mut hashes = vec![0; window.num_rows()];
        for rows in slices(window.num_rows(), HASH_ROWS).filter(|_| self.buckets.len() > 1) {
            let keys: Vec<_> = self.keys.iter().map(|key| window.column(*key).slice(rows.start, rows.len())).collect();
            create_hashes(&keys, &RandomState::with_seed(self.buckets[0].depth), &mut hashes[rows])?;
            checkpoint::pass().await;
        }
        let mut offsets = vec![0; self.buckets.len()];
        for hash in &mut hashes {
            *hash = ((hash.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) * offsets.len() as u64) >> 32;
            offsets[*hash as usize] += 1;
        }
        let mut start = 0;
        for offset in &mut offsets {
            start += std::mem::replace(offset, start);
        }
        let mut order = vec![0; hashes.len()];
        for (row, bucket) in hashes.into_iter().enumerate() {
            order[offsets[bucket as usize]] = row as u32;
            offsets[bucket as usize] += 1;
        }
        Ok((order.into(), offsets))
    }
}
