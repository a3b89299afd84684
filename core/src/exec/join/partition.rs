//! One output partition of a hash or nested-loop join. Its part of the probe side streams past the one table that all
//! threads have built, without being repartitioned.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use arrow::array::RecordBatch;
use datafusion::execution::SendableRecordBatchStream;
use futures::future::{BoxFuture, Shared};
use futures::{FutureExt, TryStreamExt};

use super::build::Built;
use super::probe::Probe;
use super::spec::{JoinSpec, Lone};
use super::spilled::Worker;
use super::table::JoinTable;
use crate::error::Result;
use crate::runtime::{self, BatchSource, checkpoint};

/// One execution's build side.
pub struct SharedBuild {
    built: Shared<BoxFuture<'static, Result<Built>>>,
    probing_partitions: AtomicUsize,
}

impl SharedBuild {
    /// Building starts when the first partition asks for a batch.
    pub fn new(partitions: usize, build: impl Future<Output = Result<Built>> + Send + 'static) -> Self {
        let built = async { runtime::spawn(build).await };
        Self { built: built.boxed().shared(), probing_partitions: AtomicUsize::new(partitions) }
    }
}

pub struct ProbePartition {
    spec: Arc<JoinSpec>,
    phase: Phase,
}

enum Phase {
    /// The probe side is not started yet, so that its scans find the build side's filters filled.
    Building(Arc<SharedBuild>, Box<dyn Fn() -> datafusion::error::Result<SendableRecordBatchStream> + Send>),
    Probing(Arc<SharedBuild>, Arc<JoinTable>, SendableRecordBatchStream, Box<Probe>),
    /// The last partition to finish emits the build side's lone rows, from this block on.
    Finishing(Arc<JoinTable>, usize),
    Spilled(Box<Worker>),
    Done,
}

impl ProbePartition {
    pub fn new(
        spec: Arc<JoinSpec>,
        build: Arc<SharedBuild>,
        start: impl Fn() -> datafusion::error::Result<SendableRecordBatchStream> + Send + 'static,
    ) -> Self {
        Self { spec, phase: Phase::Building(build, Box::new(start)) }
    }
}

impl BatchSource for ProbePartition {
    async fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        let Self { spec, phase } = self;
        loop {
            match phase {
                Phase::Building(build, start) => {
                    *phase = match build.built.clone().await? {
                        Built::Spilled(jobs) => Phase::Spilled(Box::new(Worker::new(jobs))),
                        Built::Table(table) if table.rows.len() == 0 && !spec.needs_unmatched_right() => Phase::Done,
                        Built::Table(table) => {
                            let probe = Probe::new(Arc::clone(spec), !table.lookup.is_exact());
                            Phase::Probing(Arc::clone(build), table, start()?, Box::new(probe))
                        }
                    };
                }
                Phase::Probing(build, table, batches, probe) => {
                    if let Some(output) = probe.next_output(&table.rows, table.lookup.list()).await? {
                        return Ok(Some(output));
                    }
                    if let Some(batch) = batches.try_next().await? {
                        table.start_probe(probe, spec.right.keys.append_to(&batch)?)?;
                        continue;
                    }
                    // Acquire and release, so that the last partition sees what the others have matched.
                    let is_last = build.probing_partitions.fetch_sub(1, Ordering::AcqRel) == 1;
                    let has_lone_rows = is_last && spec.left.lone != Lone::Never;
                    *phase = if has_lone_rows { Phase::Finishing(Arc::clone(table), 0) } else { Phase::Done };
                }
                Phase::Finishing(table, block) if *block < table.rows.blocks().len() => {
                    checkpoint::pass().await;
                    *block += 1;
                    if let Some(output) = spec.lone_output_of_block(&spec.left, &table.rows, *block - 1)? {
                        return Ok(Some(output));
                    }
                }
                Phase::Spilled(worker) => return worker.next_batch().await,
                Phase::Finishing(..) | Phase::Done => return Ok(None),
            }
        }
    }
}
