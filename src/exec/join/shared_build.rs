//! What the hash and nested-loop joins share: all threads gather one build side, and then every partition of the
//! probe side streams past it, without being repartitioned.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering};

use arrow::array::RecordBatch;
use arrow::compute::BatchCoalescer;
use datafusion::execution::memory_pool::MemoryConsumer;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};
use futures::future::{BoxFuture, Shared, try_join_all};
use futures::{FutureExt, TryStreamExt};
use parking_lot::Mutex;

use super::probe::{Candidates, Probe};
use super::spec::{Lone, Spec};
use super::store::{BLOCK_ROWS, RowStore};
use crate::error::Result;
use crate::runtime::{self, BatchSource, checkpoint};

/// How an algorithm finds the build rows that a probe row might match.
pub trait Lookup: Send + Sync {
    fn find(&self, keyed: &RecordBatch, candidates: &mut Vec<Candidates>) -> Result<()>;

    /// What listed runs point into.
    fn list(&self) -> &[AtomicU32] {
        &[]
    }

    /// Whether candidates are known to have equal keys.
    fn is_exact(&self) -> bool;
}

pub struct Built {
    pub rows: Arc<RowStore>,
    pub lookup: Box<dyn Lookup>,
}

/// Reads all partitions of the build side at once.
pub async fn collect(spec: &Arc<Spec>, input: &Arc<dyn ExecutionPlan>, context: &Arc<TaskContext>) -> Result<RowStore> {
    let new_store =
        || RowStore::new(&spec.left.keys.schema, MemoryConsumer::new("join").register(context.memory_pool()));
    let store = Arc::new(Mutex::new(new_store()));
    let read = |partition| {
        let (spec, store, batches) =
            (Arc::clone(spec), Arc::clone(&store), input.execute(partition, Arc::clone(context)));
        runtime::spawn(async move { collect_partition(&spec, batches?, &store).await })
    };
    let remainders = try_join_all((0..input.output_partitioning().partition_count()).map(read)).await?;
    let mut store = std::mem::replace(&mut *store.lock(), new_store());
    for remainder in remainders.into_iter().flatten() {
        checkpoint::pass().await;
        store.push(remainder)?;
    }
    Ok(store)
}

/// Stores whole blocks, which needs no copy under the lock, and returns the rows left over.
async fn collect_partition(
    spec: &Spec,
    mut batches: SendableRecordBatchStream,
    store: &Mutex<RowStore>,
) -> Result<Option<RecordBatch>> {
    let mut coalescer = BatchCoalescer::new(Arc::clone(&spec.left.keys.schema), BLOCK_ROWS);
    while let Some(batch) = batches.try_next().await? {
        let keyed = spec.left.keys.append_to(&batch)?;
        if keyed.num_rows() == BLOCK_ROWS {
            store.lock().push(keyed)?;
            continue;
        }
        coalescer.push_batch(keyed)?;
        while let Some(block) = coalescer.next_completed_batch() {
            store.lock().push(block)?;
        }
    }
    coalescer.finish_buffered_batch()?;
    Ok(coalescer.next_completed_batch())
}

/// One execution's build side.
pub struct SharedBuild {
    built: Shared<BoxFuture<'static, Result<Arc<Built>>>>,
    probing_partitions: AtomicUsize,
}

impl SharedBuild {
    /// Building starts when the first partition asks for a batch.
    pub fn new(partitions: usize, build: impl Future<Output = Result<Built>> + Send + 'static) -> Self {
        let built = async { runtime::spawn(build).await.map(Arc::new) };
        Self { built: built.boxed().shared(), probing_partitions: AtomicUsize::new(partitions) }
    }
}

/// One partition of the probe side.
pub struct ProbePartition {
    spec: Arc<Spec>,
    build: Arc<SharedBuild>,
    phase: Phase,
}

enum Phase {
    /// The probe side is not started yet, so that its scan finds the build side's filter filled.
    Building(Box<dyn Fn() -> datafusion::error::Result<SendableRecordBatchStream> + Send>),
    Probing(Arc<Built>, SendableRecordBatchStream, Box<Probe>),
    /// The last partition to finish emits the build side's lone rows, from this block on.
    Finishing(Arc<Built>, usize),
    Done,
}

impl ProbePartition {
    pub fn new(
        spec: Arc<Spec>,
        build: Arc<SharedBuild>,
        start: impl Fn() -> datafusion::error::Result<SendableRecordBatchStream> + Send + 'static,
    ) -> Self {
        Self { spec, build, phase: Phase::Building(Box::new(start)) }
    }
}

impl BatchSource for ProbePartition {
    async fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        let Self { spec, build, phase } = self;
        loop {
            match phase {
                Phase::Building(start) => {
                    let built = build.built.clone().await?;
                    if built.rows.len() == 0 && !spec.needs_unmatched_right() {
                        return Ok(None);
                    }
                    let probe = Probe::new(Arc::clone(spec), !built.lookup.is_exact());
                    *phase = Phase::Probing(built, start()?, Box::new(probe));
                }
                Phase::Probing(built, batches, probe) => {
                    if let Some(output) = probe.next_output(&built.rows, built.lookup.list()).await? {
                        return Ok(Some(output));
                    }
                    if let Some(batch) = batches.try_next().await? {
                        let keyed = spec.right.keys.append_to(&batch)?;
                        built.lookup.find(&keyed, &mut probe.candidates)?;
                        probe.start(keyed);
                        continue;
                    }
                    // Acquire and release, so that the last partition sees what the others have matched.
                    let is_last = build.probing_partitions.fetch_sub(1, Ordering::AcqRel) == 1;
                    *phase = if is_last && spec.left.lone != Lone::Never {
                        Phase::Finishing(Arc::clone(built), 0)
                    } else {
                        Phase::Done
                    };
                }
                Phase::Finishing(built, block) if *block < built.rows.blocks().len() => {
                    checkpoint::pass().await;
                    *block += 1;
                    if let Some(output) = spec.lone_output_of_block(&spec.left, &built.rows, *block - 1)? {
                        return Ok(Some(output));
                    }
                }
                Phase::Finishing(..) | Phase::Done => return Ok(None),
            }
        }
    }
}
