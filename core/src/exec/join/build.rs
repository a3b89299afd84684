//! All threads gather the build side of a hash, range or nested-loop join: into one table, or else to disk.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use arrow::array::RecordBatch;
use datafusion::common::utils::memory::get_record_batch_memory_size;
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::ExecutionPlan;
use futures::{TryFutureExt, TryStreamExt};
use parking_lot::Mutex;

use super::index::BuildCodes;
use super::spec::{JoinSpec, Side};
use super::spilled::Jobs;
use super::store::RowStore;
use super::table::JoinTable;
use super::{Algorithm, hash, nested_loop, range};
use crate::batch::{BLOCK_ROWS, Coalescer, compact};
use crate::error::{ErrorKind, Result};
use crate::exec::each_partition;
use crate::exec::spill::{HashBucket, Room, Scatter, Scattering};
use crate::scan::KeyFilter;

/// What one execution of a join works with.
pub struct Builder {
    pub algorithm: Algorithm,
    pub spec: Arc<JoinSpec>,
    pub room: Room,
    /// Whether spilled rows have a last column, which says that they found a partner before they were spilled.
    pub has_match_flags: bool,
}

#[derive(Clone)]
pub enum Built {
    Table(Arc<JoinTable>),
    /// Both sides are on disk.
    Spilled(Arc<Jobs>),
}

/// The build side so far.
struct Gathered {
    blocks: Mutex<Vec<RecordBatch>>,
    memory: MemoryReservation,
    has_overflowed: AtomicBool,
}

impl Builder {
    /// `filters` has an entry for each key, or none at all.
    pub async fn run(
        self: Arc<Self>,
        [left, right]: [Arc<dyn ExecutionPlan>; 2],
        context: Arc<TaskContext>,
        filters: Vec<Option<Arc<KeyFilter>>>,
    ) -> Result<Built> {
        filters.iter().flatten().for_each(|filter| filter.publish(None));
        let settling: Vec<_> = filters.iter().flatten().map(|filter| filter.settled.clone().drop_guard()).collect();
        let gathered = Arc::new(Gathered {
            blocks: Mutex::default(),
            memory: self.room.spillable(),
            has_overflowed: false.into(),
        });
        let gather = |batches| Arc::clone(&self).gather(batches, Arc::clone(&gathered));
        let mut parts: Vec<_> = each_partition(&left, &context, gather).await?.into_iter().flatten().collect();
        if !gathered.has_overflowed.load(Relaxed) {
            let (blocks, bytes) = (gathered.blocks.lock().clone(), gathered.memory.size());
            let rows = RowStore::of_batches(&self.spec.left.keys.schema, blocks, gathered.memory.split(bytes));
            match rows.and_then(|rows| self.index(rows, &filters, true)).await {
                Err(error) if error.kind == ErrorKind::Exhausted => gathered.memory.grow(bytes),
                table => return Ok(Built::Table(Arc::new(table?))),
            }
        }
        drop(settling);
        let mut rest = self.scatter(&self.spec.left, self.buckets(), 1);
        gathered.drain_into(&mut rest).await?;
        parts.push(rest.finish_on_disk().await?);

        let scatter_probe_side = |batches: SendableRecordBatchStream| {
            let (spec, scatter) = (Arc::clone(&self.spec), self.scatter(&self.spec.right, self.buckets(), 1));
            async move { spill_rest(&spec.right, Some(batches), scatter).await }
        };
        let probe = HashBucket::unite(each_partition(&right, &context, scatter_probe_side).await?).await;
        Ok(Built::Spilled(Arc::new(Jobs::new(self, HashBucket::unite(parts).await, probe))))
    }

    /// Where any two rows may match, as a NULL does in `NOT IN`, they cannot be parted by key.
    pub fn buckets(&self) -> usize {
        if self.algorithm == Algorithm::Hash && !self.spec.condition.null_aware { self.room.fan_out() } else { 1 }
    }

    pub fn scatter(&self, side: &Side, count: usize, depth: u64) -> Scatter {
        Scatter::new(&self.room, Scattering::ByHashOf(side.keys.columns.clone()), count, depth)
    }

    /// Unless it `may_refuse`, the index takes its memory without asking.
    pub async fn index(
        &self,
        rows: RowStore,
        filters: &[Option<Arc<KeyFilter>>],
        may_refuse: bool,
    ) -> Result<JoinTable> {
        // The jobs of a spilled join keep the other threads busy.
        let threads = if may_refuse { self.room.threads } else { 1 };
        let source = BuildCodes { spec: Arc::clone(&self.spec), rows: Arc::new(rows), threads, may_refuse };
        let table = match self.algorithm {
            Algorithm::Hash => hash::build(source.clone(), filters).await?,
            Algorithm::Range => nested_loop::build(&source.rows),
            _ => return Ok(nested_loop::build(&source.rows)),
        };
        range::narrow(table, &source).await
    }

    /// Reads one partition. Returns its buckets, if the memory has run out.
    async fn gather(
        self: Arc<Self>,
        mut batches: SendableRecordBatchStream,
        gathered: Arc<Gathered>,
    ) -> Result<Option<Vec<HashBucket>>> {
        let keys = &self.spec.left.keys;
        let mut coalescer = Coalescer::new(Arc::clone(&keys.schema), BLOCK_ROWS);
        while !gathered.has_overflowed.load(Relaxed)
            && let Some(batch) = batches.try_next().await?
        {
            match keys.append_to(&batch)? {
                whole if whole.num_rows() == BLOCK_ROWS => gathered.add(&whole)?,
                keyed => coalescer.push(keyed)?,
            }
            std::iter::from_fn(|| coalescer.pop()).try_for_each(|block| gathered.add(&block))?;
        }
        coalescer.finish()?;
        std::iter::from_fn(|| coalescer.pop()).try_for_each(|block| gathered.add(&block))?;
        if !gathered.has_overflowed.load(Relaxed) {
            return Ok(None);
        }
        let mut scatter = self.scatter(&self.spec.left, self.buckets(), 1);
        gathered.drain_into(&mut scatter).await?;
        spill_rest(&self.spec.left, Some(batches), scatter).await.map(Some)
    }
}

/// Adds what is left of a side's input to its buckets, and puts them on disk.
pub async fn spill_rest(
    side: &Side,
    mut rest: Option<SendableRecordBatchStream>,
    mut scatter: Scatter,
) -> Result<Vec<HashBucket>> {
    while let Some(batches) = &mut rest
        && let Some(batch) = batches.try_next().await?
    {
        scatter.push(&side.keys.append_to(&batch)?).await?;
    }
    scatter.finish_on_disk().await
}

/// Less than a block is copied into one, and kept meanwhile.
fn bytes_to_store(batch: &RecordBatch) -> usize {
    get_record_batch_memory_size(batch) * if batch.num_rows() < BLOCK_ROWS { 2 } else { 1 }
}

impl Gathered {
    fn add(&self, block: &RecordBatch) -> Result<()> {
        let block = compact(block)?;
        let (bytes, mut blocks) = (bytes_to_store(&block), self.blocks.lock());
        if self.memory.try_grow(bytes).is_err() {
            self.memory.grow(bytes);
            self.has_overflowed.store(true, Relaxed);
        }
        blocks.push(block);
        Ok(())
    }

    async fn drain_into(&self, scatter: &mut Scatter) -> Result<()> {
        while let Some(block) = { self.blocks.lock().pop() } {
            self.memory.shrink(bytes_to_store(&block));
            scatter.push(&block).await?;
        }
        Ok(())
    }
}
