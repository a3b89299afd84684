//! Puts a checkpoint before and after each batch of any operator, and measures the stretches between them. It also cuts
//! each batch to what the next operator can take, in bytes and in time, and counts the rows that have been taken.

use std::any::Any;
use std::collections::VecDeque;
use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::{Context, Poll, ready};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result;
use datafusion::execution::memory_pool::MemoryLimit;
use datafusion::execution::{RecordBatchStream, SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::execution_plan::{Boundedness, ChildrenPropertiesMode, ReplaceChildrenOptions};
use datafusion::physical_plan::metrics::{Count, ExecutionPlanMetricsSet, Metric, MetricValue, MetricsSet, Time};
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use futures::{Stream, StreamExt};

use super::bounded;
use crate::batch::{BATCH_BYTES, Footprint, batch_bytes, cut};
use crate::error::ErrorKind;
use crate::runtime::Pace;
use crate::runtime::checkpoint::{self, Stretch};
use crate::types::{has_fixed_rows, row_slot_bytes};

const LEAST_ROWS: usize = 16;
/// A row may take half of the memory limit, or this much.
const ALLOWED_ROW_BYTES: usize = 64 << 20;

/// What an operator does with each row that it is given, as far as its plan shows.
#[derive(Debug, Default)]
pub struct Consumer {
    footprint: Footprint,
}

impl Consumer {
    pub fn of(plan: &Arc<dyn ExecutionPlan>) -> Result<Self> {
        let mut footprint = Footprint::default();
        plan.apply_expressions(&mut |expr| {
            footprint.add(expr);
            Ok(TreeNodeRecursion::Continue)
        })?;
        footprint.add_bytes(row_slot_bytes(&plan.schema()));
        Ok(Self { footprint })
    }
}

/// How far an operator's output has come, over all its partitions.
#[derive(Debug, Default)]
pub struct OutputCounts {
    pub made_rows: AtomicUsize,
    /// Those that the next operator has finished with, which it shows by asking for more.
    pub used_rows: AtomicUsize,
    pub ended_partitions: AtomicUsize,
}

/// Stands in the plan for the operator that it wraps: the same name, children and type. So it must be added last.
#[derive(Clone, Debug)]
pub struct CheckpointedExec {
    inner: Arc<dyn ExecutionPlan>,
    properties: Arc<PlanProperties>,
    consumer: Arc<Consumer>,
    stretches: Arc<Stretch>,
    output: Arc<OutputCounts>,
    metrics: ExecutionPlanMetricsSet,
    /// Only for `EXPLAIN ANALYZE`.
    estimated_rows: Option<usize>,
}

impl CheckpointedExec {
    /// `inner` takes the place of an operator with these `properties`, which it keeps even if DataFusion cannot tell.
    pub fn wrap(
        inner: Arc<dyn ExecutionPlan>,
        properties: Arc<PlanProperties>,
        consumer: &Arc<Consumer>,
        estimated_rows: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let consumer = Arc::clone(consumer);
        if let Some(wrapped) = Self::of(&inner) {
            return Ok(Arc::new(Self { consumer, ..wrapped.clone() }));
        }
        let inner = Self::without_coalescing(inner)?;
        let (stretches, output, metrics) = Default::default();
        Ok(Arc::new(Self { inner, properties, consumer, stretches, output, metrics, estimated_rows }))
    }

    pub fn output_of(plan: &Arc<dyn ExecutionPlan>) -> Option<&OutputCounts> {
        Some(&Self::of(plan)?.output)
    }

    /// `downcast_ref` would see through it.
    fn of(plan: &Arc<dyn ExecutionPlan>) -> Option<&Self> {
        (plan.as_ref() as &dyn Any).downcast_ref()
    }

    /// A repartition gathers 8,192 rows for each output, however wide, unless its input says that it never ends.
    fn without_coalescing(plan: Arc<dyn ExecutionPlan>) -> Result<Arc<dyn ExecutionPlan>> {
        let gathers = plan.downcast_ref::<RepartitionExec>().is_some_and(|split| !split.preserve_order());
        let Some(input) = (gathers && !has_fixed_rows(&plan.schema())).then(|| Self::of(plan.children()[0])).flatten()
        else {
            return Ok(plan);
        };
        let endless = Boundedness::Unbounded { requires_infinite_memory: false };
        let properties = Arc::new(PlanProperties::clone(&input.properties).with_boundedness(endless));
        let input = Arc::new(Self { properties, ..input.clone() });
        plan.replace_children(vec![input], ReplaceChildrenOptions::new(ChildrenPropertiesMode::Keep))
    }

    fn rewrap(&self, inner: Arc<dyn ExecutionPlan>) -> Arc<dyn ExecutionPlan> {
        Arc::new(Self { inner, output: Arc::default(), metrics: ExecutionPlanMetricsSet::new(), ..self.clone() })
    }
}

impl DisplayAs for CheckpointedExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inner.fmt_as(format, f)
    }
}

impl ExecutionPlan for CheckpointedExec {
    fn name(&self) -> &str {
        self.inner.name()
    }

    fn downcast_delegate(&self) -> Option<&dyn ExecutionPlan> {
        Some(self.inner.as_ref())
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        self.inner.children()
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        let options = ReplaceChildrenOptions::new(ChildrenPropertiesMode::Keep);
        Ok(self.rewrap(Arc::clone(&self.inner).replace_children(children, options)?))
    }

    fn reset_state(self: Arc<Self>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self.rewrap(Arc::clone(&self.inner).reset_state()?))
    }

    fn with_new_state(&self, state: Arc<dyn Any + Send + Sync>) -> Option<Arc<dyn ExecutionPlan>> {
        self.inner.with_new_state(state).map(|inner| self.rewrap(inner))
    }

    fn apply_expressions(
        &self,
        f: &mut dyn FnMut(&PhysicalExprRef) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.inner.apply_expressions(f)
    }

    fn metrics(&self) -> Option<MetricsSet> {
        let mut metrics = self.inner.metrics().unwrap_or_default();
        self.metrics.clone_inner().iter().for_each(|metric| metrics.push(Arc::clone(metric)));
        for (name, duration) in [("time", self.stretches.total()), ("longest_stretch", self.stretches.get())] {
            let time = Time::new();
            time.add_duration(duration);
            metrics.push(Arc::new(Metric::new(MetricValue::Time { name: name.into(), time }, None)));
        }
        if let Some(rows) = self.estimated_rows {
            let count = Count::new();
            count.add(rows);
            metrics.push(Arc::new(Metric::new(MetricValue::Count { name: "estimated_rows".into(), count }, None)));
        }
        Some(metrics)
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        checkpoint::check()?;
        let _operator = checkpoint::attribute_to(&self.stretches);
        let most_rows = context.session_config().batch_size();
        let most_row_bytes = match context.memory_pool().memory_limit() {
            MemoryLimit::Finite(limit) => ALLOWED_ROW_BYTES.max(limit / 2),
            _ => usize::MAX,
        };
        Ok(Box::pin(Checkpointed {
            inner: bounded::execute(&self.inner, partition, context, &self.metrics)?,
            stretches: Arc::clone(&self.stretches),
            output: Arc::clone(&self.output),
            rows_in_use: 0,
            has_ended: false,
            rest: VecDeque::new(),
            consumer: Arc::clone(&self.consumer),
            consumer_stretch: Arc::default(),
            last_rows: 0,
            pace: Pace::new(most_rows, LEAST_ROWS, most_rows),
            most_rows: None,
            most_row_bytes,
        }))
    }
}

struct Checkpointed {
    inner: SendableRecordBatchStream,
    stretches: Arc<Stretch>,
    output: Arc<OutputCounts>,
    /// Handed on, and not yet counted as used.
    rows_in_use: usize,
    has_ended: bool,
    /// What is left of a batch that is being handed on in slices.
    rest: VecDeque<RecordBatch>,
    consumer: Arc<Consumer>,
    /// How long the consumer ran on the last `last_rows` before it came to a checkpoint.
    consumer_stretch: Arc<Stretch>,
    last_rows: usize,
    /// No operator has to know that its rows are costly: it is fed as many as it takes in about a millisecond.
    pace: Pace,
    /// What the consumer has room for. Known from the first batch on.
    most_rows: Option<usize>,
    most_row_bytes: usize,
}

impl Checkpointed {
    fn receive(&mut self, batch: RecordBatch) -> Result<()> {
        self.most_rows.get_or_insert_with(|| self.consumer.footprint.most_rows());
        self.output.made_rows.fetch_add(batch.num_rows(), Relaxed);
        let slices = cut(batch, BATCH_BYTES);
        let lone_rows = slices.iter().filter(|slice| slice.num_rows() == 1);
        if let Some(bytes) = lone_rows.map(batch_bytes).find(|bytes| *bytes > self.most_row_bytes) {
            let message = format!("one row takes {bytes} bytes, which is more than half of --memory-limit");
            return Err(ErrorKind::Exhausted.because(message).into());
        }
        self.rest = slices.into();
        Ok(())
    }

    fn next_slice(&mut self) -> Option<RecordBatch> {
        let mut batch = self.rest.pop_front()?;
        let time = self.consumer_stretch.take();
        if self.last_rows > 0 {
            self.pace.record(self.last_rows, time);
        }
        let rows = self.pace.size().min(self.most_rows.unwrap_or(usize::MAX));
        if batch.num_rows() > rows {
            self.rest.push_front(batch.slice(rows, batch.num_rows() - rows));
            batch = batch.slice(0, rows);
        }
        self.last_rows = batch.num_rows();
        self.rows_in_use = batch.num_rows();
        checkpoint::time_next_stretch(&self.consumer_stretch);
        Some(batch)
    }
}

impl Stream for Checkpointed {
    type Item = Result<RecordBatch>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        ready!(checkpoint::poll_pass(cx));
        if self.rows_in_use > 0 {
            let rows = std::mem::take(&mut self.rows_in_use);
            self.output.used_rows.fetch_add(rows, Relaxed);
        }
        if self.rest.is_empty() {
            let next = {
                let _operator = checkpoint::attribute_to(&self.stretches);
                ready!(self.inner.poll_next_unpin(cx))
            };
            // Also keeps the error of a failed `check` from unwinding the operators above, freeing their state here.
            if checkpoint::check().is_err() {
                return Poll::Pending;
            }
            let Some(batch) = next else {
                if !std::mem::replace(&mut self.has_ended, true) {
                    self.output.ended_partitions.fetch_add(1, Relaxed);
                }
                return Poll::Ready(None);
            };
            self.receive(batch?)?;
            ready!(checkpoint::poll_pass(cx));
        }
        Poll::Ready(self.next_slice().map(Ok))
    }
}

impl RecordBatchStream for Checkpointed {
    fn schema(&self) -> SchemaRef {
        self.inner.schema()
    }
}
