//! The operator that computes a subplan once for several uses. A plan is a tree, so each use would otherwise run a
//! copy.
//!
//! ```sql
//! WITH c AS (SELECT k, sum(a) AS s FROM t GROUP BY k) SELECT * FROM c x JOIN c y ON x.s = y.s + 1
//! ```
//!
//! The first use that is asked for rows computes all of them, and keeps them in memory or on disk for every use to
//! read.
//!
//! It is chosen for a subplan that must run only once, such as a common table expression that calls `random()`, and for
//! the repeated aggregates and joins that `optimizer::physical::repeats` finds worth sharing.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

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

use super::spill::{HashBucket, Room, Scatter};
use super::{each_partition, new_batch, unordered};
use crate::error;
use crate::runtime::{BatchSource, PerExecution};
use crate::tree::Plan;

type Rows = Shared<BoxFuture<'static, error::Result<Arc<HashBucket>>>>;

#[derive(Clone)]
pub struct SharedExec {
    /// Each use has a copy, of which only one runs.
    input: Plan,
    origin: Origin,
    number: usize,
    was_shown: Arc<AtomicBool>,
    rows: Arc<PerExecution<Rows>>,
    /// The next piece for any partition of this use.
    cursor: PerExecution<AtomicUsize>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

#[derive(Clone, Debug)]
enum Origin {
    /// The plan has so many copies of the input.
    Repeated { uses: usize },
    /// It was planned by itself, and must never run twice. Rules do not see it, so that a plan stays as small as its
    /// statement where one subplan uses another several times.
    Finished { is_shown: bool },
}

impl SharedExec {
    pub fn new(input: Plan, number: usize, uses: usize, partitions: usize) -> Self {
        Self {
            properties: unordered(input.schema(), partitions),
            input,
            origin: Origin::Repeated { uses },
            number,
            was_shown: Arc::default(),
            rows: Arc::default(),
            cursor: PerExecution::default(),
            metrics: ExecutionPlanMetricsSet::new(),
        }
    }

    pub fn of_finished_plan(input: Plan, number: usize, partitions: usize) -> Self {
        Self { origin: Origin::Finished { is_shown: false }, ..Self::new(input, number, 0, partitions) }
    }

    /// Another use, which has its own names for the columns.
    pub fn again(&self, schema: SchemaRef) -> Self {
        let properties = unordered(schema, self.properties.partitioning.partition_count());
        Self { properties, metrics: ExecutionPlanMetricsSet::new(), ..self.clone() }
    }

    /// The input, if it is not among the node's children.
    pub fn hidden_input(&self) -> Option<&Plan> {
        matches!(self.origin, Origin::Finished { is_shown: false }).then_some(&self.input)
    }

    /// For when no rule is left to run. Only one use of a subplan shows it.
    pub fn shown_if_first(&self) -> Self {
        Self { origin: Origin::Finished { is_shown: !self.was_shown.swap(true, Relaxed) }, ..self.clone() }
    }
}

async fn keep(input: Plan, context: Arc<TaskContext>, room: Room) -> error::Result<Arc<HashBucket>> {
    let parts = each_partition(&input, &context, |mut batches| {
        let mut rows = Scatter::unsplit(&room);
        async move {
            while let Some(batch) = batches.try_next().await? {
                rows.push(&batch).await?;
            }
            rows.finish().await
        }
    });
    Ok(Arc::new(HashBucket::unite(parts.await?).await.pop().unwrap_or_default()))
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

/// Leaves out the input. DataFusion puts whole plans into some errors, and subplans that use each other would be
/// written out once for each path to them.
impl fmt::Debug for SharedExec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.fmt_as(DisplayFormatType::Default, f)
    }
}

impl DisplayAs for SharedExec {
    fn fmt_as(&self, _format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.origin {
            Origin::Repeated { uses } => write!(f, "SharedExec: number={}, uses={uses}", self.number),
            Origin::Finished { .. } => write!(f, "SharedExec: subplan={}", self.number),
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
        if self.hidden_input().is_some() { Vec::new() } else { vec![&self.input] }
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Plan>) -> Result<Plan> {
        Ok(Arc::new(Self { input: children.pop().unwrap_or_else(|| Arc::clone(&self.input)), ..Self::clone(&self) }))
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false; self.children().len()]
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
        let readers = match self.origin {
            Origin::Repeated { uses } => uses * partitions,
            // A recursive query reads it in each round, so the rows are kept as long as the plan.
            Origin::Finished { .. } => usize::MAX,
        };
        let rows = self.rows.join(readers, || {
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
