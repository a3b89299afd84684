//! The second phase: every output partition takes the next bucket, merges its states and emits its groups.

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::execution::memory_pool::MemoryReservation;
use futures::future::{BoxFuture, Shared};
use parking_lot::Mutex;

use super::table::{AggregateSpec, GroupTable};
use crate::error::Result;
use crate::exec::spill::{HashBucket, Room};
use crate::runtime::BatchSource;

/// Smaller buckets are merged together, so that output batches are of a useful size.
const USUAL_ROWS: usize = 8 << 10;
/// A larger bucket is split again.
const MAX_ROWS: usize = 128 << 10;
/// By now only the states of a few groups can be so many, and those no hash can part.
const MAX_DEPTH: u64 = 4;

/// Ready once the first phase has ended in all partitions.
pub type Buckets = Shared<BoxFuture<'static, Result<Arc<Mutex<Vec<HashBucket>>>>>>;

pub struct BucketMerge {
    pub spec: Arc<AggregateSpec>,
    pub buckets: Buckets,
    pub room: Room,
    pub memory: MemoryReservation,
}

impl BucketMerge {
    fn take_bucket(&self, buckets: &Mutex<Vec<HashBucket>>) -> Option<HashBucket> {
        let mut buckets = buckets.lock();
        let mut bucket = buckets.pop()?;
        let usual_rows = self.spec.scale_down(USUAL_ROWS);
        while let Some(next) = buckets
            .pop_if(|next| bucket.rows + next.rows <= usual_rows && bucket.bytes + next.bytes <= self.room.step_bytes)
        {
            bucket.absorb(next);
        }
        Some(bucket)
    }

    async fn split(&self, bucket: HashBucket) -> Result<Vec<HashBucket>> {
        let count = (bucket.rows / self.spec.scale_down(USUAL_ROWS)).max(4 * bucket.bytes / self.room.step_bytes);
        let mut scatter = self.spec.scatter(&self.room, count.max(8).min(self.room.fan_out()), bucket.depth + 1);
        for states in bucket.pieces {
            scatter.push(&states.read().await?).await?;
        }
        scatter.finish().await
    }

    async fn merge(&self, bucket: HashBucket) -> Result<RecordBatch> {
        let mut table = GroupTable::for_bucket(&self.spec, bucket.rows.min(MAX_ROWS))?;
        let is_small = bucket.bytes <= self.room.step_bytes;
        for states in bucket.pieces {
            table.merge(&states.read().await?)?;
            // Buckets are split down to a step, so only a few huge groups make a larger one. Any other must not fail
            // because a join above has gone past the limit on its way to disk.
            match table.bytes() {
                bytes if is_small || bytes <= 4 * self.room.step_bytes => self.memory.resize(bytes),
                bytes => self.memory.try_resize(bytes)?,
            }
        }
        table.into_results().await
    }
}

impl BatchSource for BucketMerge {
    async fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        let buckets = self.buckets.clone().await?;
        while let Some(bucket) = self.take_bucket(&buckets) {
            let is_large = bucket.rows > self.spec.scale_down(MAX_ROWS) || bucket.bytes > self.room.step_bytes;
            if is_large && bucket.depth < MAX_DEPTH {
                let rows = bucket.rows;
                let mut parts = self.split(bucket).await?;
                // What one hash has not parted at all is a single group, as a rule.
                parts.iter_mut().filter(|part| part.rows == rows).for_each(|whole| whole.depth = MAX_DEPTH);
                buckets.lock().extend(parts);
            } else if bucket.rows > 0 {
                return self.merge(bucket).await.map(Some);
            }
        }
        Ok(None)
    }
}
