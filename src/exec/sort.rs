//! An external merge sort whose every step is one batch long.
//!
//! Each batch is sorted alone into a run. Runs are merged a few at a time, and written to disk when memory runs out.

use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::BatchCoalescer;
use arrow::datatypes::SchemaRef;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::utils::memory::get_record_batch_memory_size;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryPool, MemoryReservation, UnboundedMemoryPool};
use datafusion::execution::spill_file::SpillFile;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{LexOrdering, PhysicalExprRef};
use datafusion::physical_plan::execution_plan::apply_expression_roots;
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet, SpillMetrics};
use datafusion::physical_plan::sorts::sort::{self as stock, sort_batch};
use datafusion::physical_plan::sorts::streaming_merge::StreamingMergeBuilder;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties, SpillManager};
use futures::{Stream, StreamExt, TryStreamExt, stream};

use crate::error::{Error, Result};
use crate::runtime::{BatchSource, checkpoint};

/// How many runs one merge reads. Each batch that it gives costs time in proportion.
const FAN_IN: usize = 64;
/// The same for runs on disk, each of which holds a batch in memory while it is read.
const SPILLED_FAN_IN: usize = 16;

/// Takes the place of DataFusion's sort once the plan is final.
#[derive(Clone, Debug)]
pub struct SortExec {
    input: Arc<dyn ExecutionPlan>,
    order: LexOrdering,
    fetch: Option<usize>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl SortExec {
    pub fn replacing(sort: &stock::SortExec) -> Self {
        Self {
            input: Arc::clone(sort.input()),
            order: sort.expr().clone(),
            fetch: sort.fetch(),
            properties: Arc::clone(sort.properties()),
            metrics: ExecutionPlanMetricsSet::new(),
        }
    }
}

impl DisplayAs for SortExec {
    fn fmt_as(&self, _format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "MergeSortExec: order=[{}]", self.order)?;
        self.fetch.map_or(Ok(()), |fetch| write!(f, ", fetch={fetch}"))
    }
}

impl ExecutionPlan for SortExec {
    fn name(&self) -> &str {
        "MergeSortExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    fn with_new_children(
        self: Arc<Self>,
        mut children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> datafusion::error::Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(Self { input: children.swap_remove(0), ..Self::clone(&self) }))
    }

    fn apply_expressions(
        &self,
        f: &mut dyn FnMut(&PhysicalExprRef) -> datafusion::error::Result<TreeNodeRecursion>,
    ) -> datafusion::error::Result<TreeNodeRecursion> {
        apply_expression_roots(self.order.iter().map(|key| &key.expr), f)
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> datafusion::error::Result<SendableRecordBatchStream> {
        let sorter = Sorter {
            schema: self.schema(),
            order: self.order.clone(),
            fetch: self.fetch,
            batch_rows: context.session_config().batch_size(),
            runs: Vec::new(),
            rows: 0,
            spilled: Vec::new(),
            disk: SpillManager::new(context.runtime_env(), SpillMetrics::new(&self.metrics, partition), self.schema()),
            memory: MemoryConsumer::new("sort").with_can_spill(true).register(context.memory_pool()),
            input: Some(self.input.execute(partition, context)?),
            output: None,
        };
        Ok(sorter.into_stream(self.schema(), BaselineMetrics::new(&self.metrics, partition)))
    }
}

struct Sorter {
    schema: SchemaRef,
    order: LexOrdering,
    fetch: Option<usize>,
    batch_rows: usize,
    runs: Vec<Vec<RecordBatch>>,
    /// In `runs`.
    rows: usize,
    spilled: Vec<Arc<dyn SpillFile>>,
    disk: SpillManager,
    memory: MemoryReservation,
    input: Option<SendableRecordBatchStream>,
    output: Option<SendableRecordBatchStream>,
}

impl BatchSource for Sorter {
    async fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        if let Some(input) = self.input.take() {
            self.output = Some(self.sort(input).await?);
        }
        match &mut self.output {
            Some(output) => Ok(output.try_next().await?),
            None => Ok(None),
        }
    }
}

impl Sorter {
    async fn sort(&mut self, mut input: SendableRecordBatchStream) -> Result<SendableRecordBatchStream> {
        // Also drops the bytes of strings that a filter has left behind.
        let mut coalescer = BatchCoalescer::new(Arc::clone(&self.schema), self.batch_rows);
        loop {
            let batch = input.try_next().await?;
            let is_done = batch.is_none();
            match batch {
                Some(batch) => coalescer.push_batch(batch)?,
                None => coalescer.finish_buffered_batch()?,
            }
            while let Some(batch) = coalescer.next_completed_batch() {
                checkpoint::pass().await;
                self.add_run(sort_batch(&batch, &self.order, self.fetch)?).await?;
            }
            if is_done {
                break;
            }
        }
        if self.spilled.is_empty() {
            return self.merge_runs();
        }
        self.spill_runs().await?;
        while self.spilled.len() > SPILLED_FAN_IN {
            let merged = self.merge_spilled()?;
            self.spill(merged).await?;
        }
        self.merge_spilled()
    }

    async fn add_run(&mut self, run: RecordBatch) -> Result<()> {
        // A merge holds each run's keys a second time.
        let bytes = |batch: &RecordBatch| 2 * get_record_batch_memory_size(batch);
        let fits = self.memory.try_grow(bytes(&run)).is_ok();
        self.rows += run.num_rows();
        self.runs.push(vec![run]);
        if !fits {
            return self.spill_runs().await;
        }
        // Under a limit, only the first rows so far can matter.
        if let Some(fetch) = self.fetch.filter(|fetch| self.rows / 4 > *fetch) {
            let best: Vec<_> = self.merge_runs()?.try_collect().await?;
            self.memory.resize(best.iter().map(bytes).sum::<usize>().min(self.memory.size()));
            (self.runs, self.rows) = (vec![best], fetch);
        }
        Ok(())
    }

    async fn spill_runs(&mut self) -> Result<()> {
        let merged = self.merge_runs()?;
        self.spill(merged).await?;
        self.memory.free();
        Ok(())
    }

    async fn spill(&mut self, mut sorted: SendableRecordBatchStream) -> Result<()> {
        let mut file = self.disk.create_in_progress_file("sort")?;
        while let Some(batch) = sorted.try_next().await? {
            file.append_batch(&batch)?;
        }
        self.spilled.extend(file.finish()?);
        Ok(())
    }

    fn merge_spilled(&mut self) -> Result<SendableRecordBatchStream> {
        let oldest = self.spilled.drain(..self.spilled.len().min(SPILLED_FAN_IN));
        let runs =
            oldest.map(|file| self.disk.read_spill_as_stream_unbuffered(file, None)).collect::<Result<_, _>>()?;
        self.merge(runs)
    }

    fn merge_runs(&mut self) -> Result<SendableRecordBatchStream> {
        self.rows = 0;
        let runs = std::mem::take(&mut self.runs).into_iter();
        let mut level: Vec<_> = runs.map(|run| self.with_checkpoints(stream::iter(run).map(Ok))).collect();
        while level.len() > FAN_IN {
            let mut lower = level.into_iter().peekable();
            level = Vec::new();
            while lower.peek().is_some() {
                level.push(self.merge(lower.by_ref().take(FAN_IN).collect())?);
            }
        }
        self.merge(level)
    }

    fn merge(&self, runs: Vec<SendableRecordBatchStream>) -> Result<SendableRecordBatchStream> {
        if runs.is_empty() {
            return Ok(self.with_checkpoints(stream::empty()));
        }
        // `add_run` has reserved for the merge, which must not fail just when it is about to free memory.
        let unlimited: Arc<dyn MemoryPool> = Arc::new(UnboundedMemoryPool::default());
        let merged = StreamingMergeBuilder::new()
            .with_streams(runs)
            .with_schema(Arc::clone(&self.schema))
            .with_expressions(&self.order)
            .with_metrics(BaselineMetrics::new(&ExecutionPlanMetricsSet::new(), 0))
            .with_batch_size(self.batch_rows)
            .with_fetch(self.fetch)
            .with_reservation(MemoryConsumer::new("merge").register(&unlimited))
            .build();
        Ok(self.with_checkpoints(merged.map_err(Error::from)?))
    }

    fn with_checkpoints(
        &self,
        batches: impl Stream<Item = datafusion::error::Result<RecordBatch>> + Send + 'static,
    ) -> SendableRecordBatchStream {
        let batches = batches.then(|batch| async {
            checkpoint::pass().await;
            batch
        });
        Box::pin(RecordBatchStreamAdapter::new(Arc::clone(&self.schema), batches))
    }
}
