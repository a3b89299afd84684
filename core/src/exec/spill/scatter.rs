//! Splits rows into buckets, as a rule by the hash of their keys, so that all rows with one key are in one bucket.

use std::sync::{Arc, OnceLock};

use arrow::array::{Array, ArrayData, ArrayRef, AsArray, RecordBatch, UInt32Array, make_array};
use arrow::buffer::Buffer;
use arrow::compute::concat;
use arrow::datatypes::{ArrowNativeType, DataType, UInt32Type};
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

/// What decides a row's bucket.
pub enum Scattering {
    ByHashOf(Vec<usize>),
    /// A `UInt32` column.
    ByNumberIn(usize),
}

pub struct Scatter {
    room: Room,
    split: Scattering,
    buckets: Vec<HashBucket>,
    window_rows: usize,
    waiting: Vec<RecordBatch>,
    waiting_rows: usize,
    waiting_bytes: usize,
    memory: Arc<MemoryReservation>,
    file: Option<Appender>,
}

impl Scatter {
    /// Splits into `count` buckets, with a hash of its own for each `depth`.
    pub fn new(room: &Room, split: Scattering, count: usize, depth: u64) -> Self {
        Self {
            room: room.clone(),
            split,
            buckets: (0..count).map(|_| HashBucket { depth, ..HashBucket::default() }).collect(),
            window_rows: if count == 1 { HASH_ROWS } else { WINDOW_ROWS },
            waiting: Vec::new(),
            waiting_rows: 0,
            waiting_bytes: 0,
            memory: Arc::new(room.spillable()),
            file: None,
        }
    }

    /// Keeps all rows in one bucket.
    pub fn unsplit(room: &Room) -> Self {
        Self::new(room, Scattering::ByHashOf(Vec::new()), 1, 0)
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
        let window = std::mem::take(&mut self.waiting);
        let Some(schema) = window.first().map(RecordBatch::schema) else { return Ok(()) };
        let rows = std::mem::take(&mut self.waiting_rows);
        self.waiting_bytes = 0;
        let (targets, ends) = self.order_by_bucket(&window, rows).await?;
        let sources = OnceLock::new();
        let mut columns = Vec::new();
        for column in 0..schema.fields().len() {
            checkpoint::pass().await;
            let parts: Vec<_> = window.iter().map(|batch| batch.column(column).as_ref()).collect();
            columns.push(match move_numbers(&parts, &targets)? {
                Some(moved) => moved,
                None => take_compact(&concat(&parts)?, sources.get_or_init(|| inverse(&targets)))?,
            });
        }
        let sorted = new_batch(&schema, columns, rows)?;
        let (bytes, mut start) = (get_record_batch_memory_size(&sorted), 0);
        for (bucket, end) in self.buckets.iter_mut().zip(ends) {
            if end > start {
                let own_bytes = (end - start) * bytes / rows;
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

    async fn bucket_numbers(&mut self, window: &[RecordBatch], rows: usize) -> Result<Vec<u64>> {
        let keys = match &self.split {
            Scattering::ByHashOf(keys) => keys,
            Scattering::ByNumberIn(column) => {
                let numbers = window.iter().flat_map(|it| it.column(*column).as_primitive::<UInt32Type>().values());
                return Ok(numbers.map(|number| u64::from(*number)).collect());
            }
        };
        let mut hashes = vec![0; rows];
        let mut unhashed = &mut hashes[..];
        for batch in window.iter().filter(|_| self.buckets.len() > 1) {
            for rows in slices(batch.num_rows(), HASH_ROWS) {
                let keys: Vec<_> = keys.iter().map(|key| batch.column(*key).slice(rows.start, rows.len())).collect();
                let own = unhashed.split_off_mut(..rows.len()).unwrap_or_default();
                create_hashes(&keys, &RandomState::with_seed(self.buckets[0].depth), own)?;
                checkpoint::pass().await;
            }
        }
        for hash in &mut hashes {
            *hash = ((hash.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) * self.buckets.len() as u64) >> 32;
        }
        Ok(hashes)
    }

    /// A counting sort. Returns each row's new position, and where each bucket ends.
    async fn order_by_bucket(&mut self, window: &[RecordBatch], rows: usize) -> Result<(Vec<u32>, Vec<usize>)> {
        let numbers = self.bucket_numbers(window, rows).await?;
        let mut offsets = vec![0; self.buckets.len()];
        numbers.iter().for_each(|bucket| offsets[*bucket as usize] += 1);
        let mut start = 0;
        for offset in &mut offsets {
            start += std::mem::replace(offset, start);
        }
        let next_in_bucket = |bucket: u64| {
            offsets[bucket as usize] += 1;
            offsets[bucket as usize] as u32 - 1
        };
        let targets = numbers.into_iter().map(next_in_bucket).collect();
        Ok((targets, offsets))
    }
}

/// Each position's row.
fn inverse(targets: &[u32]) -> UInt32Array {
    let mut sources = vec![0; targets.len()];
    (0..).zip(targets).for_each(|(row, target)| sources[*target as usize] = row);
    sources.into()
}

/// Moves values of a fixed width straight to their `targets`, which spares joining the parts first. `None` for any other
/// type, and if there are NULLs.
fn move_numbers(parts: &[&dyn Array], targets: &[u32]) -> Result<Option<ArrayRef>> {
    fn moved<T: ArrowNativeType>(parts: &[&dyn Array], mut targets: &[u32]) -> Buffer {
        let mut moved = vec![T::default(); targets.len()];
        for part in parts {
            let own = targets.split_off(..part.len()).unwrap_or_default();
            own.iter().zip(part.to_data().buffer::<T>(0)).for_each(|(target, value)| moved[*target as usize] = *value);
        }
        moved.into()
    }
    let data_type = parts[0].data_type();
    let values = match data_type.primitive_width() {
        _ if parts.iter().any(|part| part.null_count() > 0) || matches!(data_type, DataType::Interval(_)) => {
            return Ok(None);
        }
        Some(2) => moved::<i16>(parts, targets),
        Some(4) => moved::<i32>(parts, targets),
        Some(8) => moved::<i64>(parts, targets),
        Some(16) => moved::<i128>(parts, targets),
        _ => return Ok(None),
    };
    Ok(Some(make_array(ArrayData::builder(data_type.clone()).len(targets.len()).add_buffer(values).build()?)))
}
