//! What a window needs of a sort: the rows of each of its partitions together, and in order.
//!
//! ```sql
//! SELECT lag(a) OVER (PARTITION BY k ORDER BY b) FROM t
//! ```
//!
//! All threads split the rows into buckets by the hash of `k`, and then each takes one bucket after another and sorts
//! it. A bucket fits the cache, where rows are gathered several times quicker, and no thread waits for another that got
//! the larger partitions. It is chosen where nothing above the window relies on more than that.

use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{LexOrdering, PhysicalExprRef};
use datafusion::physical_plan::execution_plan::apply_expression_roots;
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet};
use datafusion::physical_plan::sorts::sort as builtin;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use futures::future::{BoxFuture, Shared};
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;

use super::{Goal, Sorter};
use crate::batch::BLOCK_ROWS;
use crate::error::Result;
use crate::exec::each_partition;
use crate::exec::spill::{HashBucket, Room, Scatter, Scattering};
use crate::runtime::{BatchSource, PerExecution};
use crate::tree::Plan;

/// Ready once all rows have been split. The largest comes last.
type Buckets = Shared<BoxFuture<'static, Result<Arc<Mutex<Vec<HashBucket>>>>>>;

/// Takes the place of a sort and the repartition below it, whose properties it keeps for the window's sake.
#[derive(Clone, Debug)]
pub struct BucketSortExec {
    input: Plan,
    /// The columns that are hashed.
    keys: Vec<usize>,
    order: LexOrdering,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
    buckets: PerExecution<(Buckets, Room)>,
}

impl BucketSortExec {
    pub fn replacing(sort: &builtin::SortExec, input: Plan, keys: Vec<usize>) -> Self {
        let (order, properties) = (sort.expr().clone(), Arc::clone(sort.properties()));
        Self {
            input,
            keys,
            order,
            properties,
            metrics: ExecutionPlanMetricsSet::new(),
            buckets: PerExecution::default(),
        }
    }

    async fn split(self, context: Arc<TaskContext>, room: Room) -> Result<Arc<Mutex<Vec<HashBucket>>>> {
        let parts = each_partition(&self.input, &context, |mut batches| {
            let mut scatter =
                Scatter::new(&room, Scattering::ByHashOf(self.keys.clone()), room.fan_out().div_ceil(2), 1);
            async move {
                while let Some(batch) = batches.try_next().await? {
                    scatter.push(&batch).await?;
                }
                scatter.finish().await
            }
        });
        let mut buckets = HashBucket::unite(parts.await?).await;
        buckets.retain(|bucket| bucket.rows > 0);
        buckets.sort_by_key(|bucket| bucket.rows);
        Ok(Arc::new(Mutex::new(buckets)))
    }
}

/// Small buckets are sorted together, so that batches are of a useful size.
fn take_bucket(buckets: &mut Vec<HashBucket>) -> Option<HashBucket> {
    let mut bucket = buckets.pop()?;
    while let Some(next) = buckets.pop_if(|next| bucket.rows + next.rows <= BLOCK_ROWS) {
        bucket.absorb(next);
    }
    Some(bucket)
}

impl DisplayAs for BucketSortExec {
    fn fmt_as(&self, _format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "BucketSortExec: order=[{}]", self.order)
    }
}

impl ExecutionPlan for BucketSortExec {
    fn name(&self) -> &str {
        "BucketSortExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        vec![&self.input]
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Plan>) -> datafusion::error::Result<Plan> {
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
        let goal = Goal { order: self.order.clone(), fetch: None, batch_rows: context.session_config().batch_size() };
        let work = self.buckets.join(self.properties.partitioning.partition_count(), || {
            let room = Room::new("sort", &context, &self.metrics);
            (self.clone().split(context, room.clone()).boxed().shared(), room)
        });
        let (buckets, room) = work.as_ref().clone();
        let sorts = BucketSorts { schema: self.schema(), buckets, goal, room, current: None };
        Ok(sorts.into_stream(self.schema(), BaselineMetrics::new(&self.metrics, partition)))
    }
}

struct BucketSorts {
    schema: SchemaRef,
    buckets: Buckets,
    goal: Goal,
    room: Room,
    current: Option<Sorter>,
}

impl BatchSource for BucketSorts {
    async fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        loop {
            if let Some(sorter) = &mut self.current
                && let Some(batch) = sorter.next_batch().await?
            {
                return Ok(Some(batch));
            }
            let buckets = self.buckets.clone().await?;
            let Some(bucket) = take_bucket(&mut buckets.lock()) else { return Ok(None) };
            let rows = stream::iter(bucket.pieces).then(async |piece| Ok(piece.read().await?));
            let rows = Box::pin(RecordBatchStreamAdapter::new(Arc::clone(&self.schema), rows));
            self.current = Some(Sorter::new(vec![rows], self.goal.clone(), self.room.clone()));
        }
    }
}
