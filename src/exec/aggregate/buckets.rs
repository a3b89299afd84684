//! Partial states, split by the hash of their keys so that all states of one group are in one bucket.

use std::sync::Arc;

use arrow::array::{RecordBatch, UInt32Array};
use arrow::compute::{concat_batches, take};
use datafusion::common::hash_utils::{RandomState, create_hashes};
use datafusion::common::utils::memory::get_record_batch_memory_size;
use datafusion::execution::memory_pool::MemoryReservation;

use super::table::Spec;
use crate::error::Result;
use crate::exec::{new_batch, slices};
use crate::runtime::checkpoint;

/// Rows are sorted by bucket this many at a time, which leaves each bucket a slice worth its overhead.
const SCATTER_ROWS: usize = 64 << 10;
const HASH_ROWS: usize = 8 << 10;
const SCATTER_BYTES: usize = 4 << 20;

#[derive(Default)]
pub struct Bucket {
    /// Each slice with the reservation for the batch that it is cut from, which lasts as long as any slice does.
    pub states: Vec<(RecordBatch, Arc<MemoryReservation>)>,
    pub rows: usize,
    /// How often its rows have been split.
    pub depth: u64,
}

impl Bucket {
    pub fn absorb(&mut self, mut other: Self) {
        self.states.append(&mut other.states);
        self.rows += other.rows;
        self.depth = self.depth.max(other.depth);
    }
}

pub struct Scatter {
    spec: Arc<Spec>,
    buckets: Vec<Bucket>,
    waiting: Vec<RecordBatch>,
    waiting_rows: usize,
    waiting_bytes: usize,
    memory: MemoryReservation,
}

impl Scatter {
    /// Splits into `count` buckets, by a hash of its own for each `depth`.
    pub fn new(spec: &Arc<Spec>, count: usize, depth: u64, memory: &MemoryReservation) -> Self {
        let buckets = (0..count).map(|_| Bucket { depth, ..Bucket::default() }).collect();
        Self {
            spec: Arc::clone(spec),
            buckets,
            waiting: Vec::new(),
            waiting_rows: 0,
            waiting_bytes: 0,
            memory: memory.new_empty(),
        }
    }

    pub async fn push(&mut self, states: &RecordBatch) -> Result<()> {
        let most_rows = self.spec.scale_down(SCATTER_ROWS);
        for rows in slices(states.num_rows(), most_rows) {
            let slice = states.slice(rows.start, rows.len());
            self.waiting_rows += rows.len();
            // Only nested states vary so much in size that their rows alone are no bound.
            let nested = slice.columns().iter().filter(|column| column.data_type().is_nested());
            self.waiting_bytes += nested.map(|column| column.get_buffer_memory_size()).sum::<usize>();
            self.waiting.push(slice);
            if self.waiting_rows >= most_rows || self.waiting_bytes >= SCATTER_BYTES {
                self.scatter().await?;
            }
        }
        Ok(())
    }

    pub async fn finish(mut self) -> Result<Vec<Bucket>> {
        if self.waiting_rows > 0 {
            self.scatter().await?;
        }
        Ok(self.buckets)
    }

    async fn scatter(&mut self) -> Result<()> {
        checkpoint::pass().await;
        let states = match std::mem::take(&mut self.waiting).as_slice() {
            [only] => only.clone(),
            several => concat_batches(&self.spec.state_schema, several)?,
        };
        (self.waiting_rows, self.waiting_bytes) = (0, 0);
        let (order, ends) = self.order_by_bucket(&states).await?;
        let mut columns = Vec::new();
        for column in states.columns() {
            checkpoint::pass().await;
            columns.push(take(column, &order, None)?);
        }
        let sorted = new_batch(&self.spec.state_schema, columns, order.len())?;
        let memory = Arc::new(self.memory.new_empty());
        memory.try_grow(get_record_batch_memory_size(&sorted))?;
        let mut start = 0;
        for (bucket, end) in self.buckets.iter_mut().zip(ends) {
            if end > start {
                bucket.states.push((sorted.slice(start, end - start), Arc::clone(&memory)));
                bucket.rows += end - start;
            }
            start = end;
        }
        Ok(())
    }

    /// A counting sort. Returns the rows in their new order, and where each bucket's end.
    async fn order_by_bucket(&mut self, states: &RecordBatch) -> Result<(UInt32Array, Vec<usize>)> {
        let mut hashes = vec![0; states.num_rows()];
        for rows in slices(states.num_rows(), HASH_ROWS) {
            let (step, seed) = (states.slice(rows.start, rows.len()), RandomState::with_seed(self.buckets[0].depth));
            create_hashes(self.spec.keys_of(&step), &seed, &mut hashes[rows])?;
            checkpoint::pass().await;
        }
        let mut places = vec![0; self.buckets.len()];
        for hash in &mut hashes {
            *hash = ((hash.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) * places.len() as u64) >> 32;
            places[*hash as usize] += 1;
        }
        let mut start = 0;
        for place in &mut places {
            start += std::mem::replace(place, start);
        }
        let mut order = vec![0; hashes.len()];
        for (row, bucket) in hashes.into_iter().enumerate() {
            order[places[bucket as usize]] = row as u32;
            places[bucket as usize] += 1;
        }
        Ok((order.into(), places))
    }
}
