//! Puts a checkpoint before and after each batch of any operator, and measures the stretches between them.

use std::any::Any;
use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result;
use datafusion::execution::{RecordBatchStream, SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::execution_plan::{ChildrenPropertiesMode, ReplaceChildrenOptions};
use datafusion::physical_plan::metrics::{Count, Metric, MetricValue, MetricsSet, Time};
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use futures::{Stream, StreamExt};

use crate::runtime::Pace;
use crate::runtime::checkpoint::{self, Stretch};

const LEAST_ROWS: usize = 16;

/// Stands in the plan for the operator that it wraps: the same name, children and type. So it must be added last.
#[derive(Debug)]
pub struct CheckpointedExec {
    inner: Arc<dyn ExecutionPlan>,
    properties: Arc<PlanProperties>,
    stretches: Arc<Stretch>,
    /// Only for `EXPLAIN ANALYZE`.
    estimated_rows: Option<usize>,
}

impl CheckpointedExec {
    /// `inner` takes the place of an operator with these `properties`, which it keeps even if DataFusion cannot tell.
    pub fn wrap(
        inner: Arc<dyn ExecutionPlan>,
        properties: Arc<PlanProperties>,
        estimated_rows: Option<usize>,
    ) -> Arc<dyn ExecutionPlan> {
        if (inner.as_ref() as &dyn Any).is::<Self>() {
            inner
        } else {
            Arc::new(Self { inner, properties, stretches: Arc::default(), estimated_rows })
        }
    }

    fn rewrap(&self, inner: Arc<dyn ExecutionPlan>) -> Arc<dyn ExecutionPlan> {
        Arc::new(Self {
            inner,
            properties: Arc::clone(&self.properties),
            stretches: Arc::clone(&self.stretches),
            ..*self
        })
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
        Ok(Box::pin(Checkpointed {
            inner: self.inner.execute(partition, context)?,
            stretches: Arc::clone(&self.stretches),
            rest: None,
            consumer: Arc::default(),
            last_rows: 0,
            pace: Pace::new(most_rows, LEAST_ROWS, most_rows),
        }))
    }
}

struct Checkpointed {
    inner: SendableRecordBatchStream,
    stretches: Arc<Stretch>,
    /// What is left of a batch that is being handed on in slices.
    rest: Option<RecordBatch>,
    /// How long the consumer ran on the last `last_rows` before it came to a checkpoint.
    consumer: Arc<Stretch>,
    last_rows: usize,
    /// No operator has to know that its rows are costly: it is fed as many as it takes in about a millisecond.
    pace: Pace,
}

impl Stream for Checkpointed {
    type Item = Result<RecordBatch>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        ready!(checkpoint::poll_pass(cx));
        let next = match self.rest.take() {
            Some(rest) => Some(Ok(rest)),
            None => {
                let _operator = checkpoint::attribute_to(&self.stretches);
                ready!(self.inner.poll_next_unpin(cx))
            }
        };
        // Also keeps the error of a failed `check` from unwinding the operators above, freeing their state here.
        if checkpoint::check().is_err() {
            return Poll::Pending;
        }
        let Some(Ok(mut batch)) = next else {
            return Poll::Ready(next);
        };
        if checkpoint::poll_pass(cx).is_pending() {
            self.rest = Some(batch);
            return Poll::Pending;
        }
        let (rows, time) = (self.last_rows, self.consumer.take());
        if rows > 0 {
            self.pace.record(rows, time);
        }
        let rows = self.pace.size();
        if batch.num_rows() > rows {
            self.rest = Some(batch.slice(rows, batch.num_rows() - rows));
            batch = batch.slice(0, rows);
        }
        self.last_rows = batch.num_rows();
        checkpoint::time_next_stretch(&self.consumer);
        Poll::Ready(Some(Ok(batch)))
    }
}

impl RecordBatchStream for Checkpointed {
    fn schema(&self) -> SchemaRef {
        self.inner.schema()
    }
}
