//! A subplan that a query uses several times. The first use that is asked for rows computes it for all.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet};
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use futures::future::{BoxFuture, Shared};
use futures::{FutureExt, TryStreamExt};

use super::spill::{Bucket, Room, Scatter};
use super::{each_partition, new_batch, unordered};
use crate::error;
use crate::runtime::{BatchSource, PerExecution};

type Plan = Arc<dyn ExecutionPlan>;
type Rows = Shared<BoxFuture<'static, error::Result<Arc<Bucket>>>>;

#[derive(Clone, Debug)]
pub struct SharedExec {
    /// Each use has a copy, of which only one runs.
    input: Plan,
    number: usize,
    /// `None` keeps the rows as long as the plan, for a subplan that must never run twice.
    uses: Option<usize>,
    rows: Arc<PerExecution<Rows>>,
    /// The next piece for any partition of this use.
    cursor: PerExecution<AtomicUsize>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl SharedExec {
    pub fn new(input: Plan, number: usize, uses: Option<usize>, partitions: usize) -> Self {
        Self {
            properties: unordered(input.schema(), partitions),
            input,
            number,
            uses,
            rows: Arc::default(),
            cursor: PerExecution::default(),
            metrics: ExecutionPlanMetricsSet::new(),
        }
    }

    /// Another use, whose `input` gives the same rows.
    pub fn again(&self, input: Plan) -> Self {
        Self { input, metrics: ExecutionPlanMetricsSet::new(), ..self.clone() }
    }

    /// Another use, which has its own names for the columns.
    pub fn renamed(&self, schema: SchemaRef) -> Self {
        let properties = unordered(schema, self.properties.partitioning.partition_count());
        Self { properties, ..self.again(Arc::clone(&self.input)) }
    }
}

async fn keep(input: Plan, context: Arc<TaskContext>, room: Room) -> error::Result<Arc<Bucket>> {
    let parts = each_partition(&input, &context, |mut batches| {
        let mut rows = Scatter::new(&room, Vec::new(), 1, 0);
        async move {
            while let Some(batch) = batches.try_next().await? {
                rows.push(&batch).await?;
            }
            rows.finish().await
        }
    });
    Ok(Arc::new(Bucket::unite(parts.await?).await.pop().unwrap_or_default()))
}

struct Reader {
    rows: Rows,
    cursor: Arc<AtomicUsize>,
    schema: SchemaRef,
}

impl BatchSource for Reader {
    async fn next_batch(&mut self) -> error::Result<Option<RecordBatch>> {
        let rows = self.rows.clone().await?;
        let Some(piece) = rows.pieces.get(self.cursor.fetch_add(1, Relaxed)) else { return Ok(None) };
        new_batch(&self.schema, piece.read().await?.columns().to_vec(), piece.rows).map(Some)
    }
}

impl DisplayAs for SharedExec {
    fn fmt_as(&self, _format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.uses {
            Some(uses) => write!(f, "SharedExec: number={}, uses={uses}", self.number),
            None => write!(f, "SharedExec: subplan={}", self.number),
        }
    }
}

impl ExecutionPlan for SharedExec {
    fn name(&self) -> &str {
        "SharedExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        vec![&self.input]
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Plan>) -> Result<Plan> {
        Ok(Arc::new(Self { input: children.swap_remove(0), ..Self::clone(&self) }))
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false]
    }

    fn apply_expressions(
        &self,
        _visit: &mut dyn FnMut(&PhysicalExprRef) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let partitions = self.properties.partitioning.partition_count();
        let rows = self.rows.join(self.uses.map_or(usize::MAX, |uses| uses * partitions), || {
            let room = Room::new("shared subplan", &context, &self.metrics);
            // A task of its own, since the use that starts it may be dropped before the others are done.
            let work = keep(Arc::clone(&self.input), context, room);
            async { crate::runtime::spawn(work).await }.boxed().shared()
        });
        let cursor = self.cursor.join(partitions, AtomicUsize::default);
        let reader = Reader { rows: Rows::clone(&rows), cursor, schema: self.schema() };
        Ok(reader.into_stream(self.schema(), BaselineMetrics::new(&self.metrics, partition)))
    }
}
