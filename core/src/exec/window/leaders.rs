//! Drops rows that cannot be among the first of their partition, before they are sorted.
//!
//! ```sql
//! SELECT * FROM t QUALIFY row_number() OVER (PARTITION BY k ORDER BY a DESC) <= 3
//! ```
//!
//! Each thread remembers the three best values of `a` that it has seen for each `k`, and drops a row whose value is
//! worse than all those. The window then ranks the rows that are left. It is chosen where a filter keeps only the first
//! few by `row_number` or `rank`, and the window computes nothing else.

use std::fmt;
use std::sync::Arc;

use arrow::array::{Array, BooleanArray, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::compute::filter_record_batch;
use arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::window::WindowExpr;
use datafusion::physical_expr::{PhysicalExprRef, PhysicalSortExpr};
use datafusion::physical_plan::execution_plan::apply_expression_roots;
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet};
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use futures::TryStreamExt;

use crate::error::Result;
use crate::exec::aggregate::GroupKeys;
use crate::exec::evaluate;
use crate::exec::sort::{has_words, rough_words};
use crate::exec::spill::Room;
use crate::runtime::BatchSource;
use crate::tree::Plan;

/// Keeping more in order would cost more than the sort.
const MOST_LEADERS: usize = 128;
/// Growing a larger table takes more than a time slice. It starts afresh instead.
const MOST_PARTITIONS: usize = 200_000;
/// If a full table has dropped less than one row in so many, the other rows pass unseen.
const USEFUL_ROWS_PER_DROP: usize = 4;

#[derive(Clone, Debug)]
pub struct LeadersExec {
    input: Plan,
    keys: Vec<PhysicalExprRef>,
    key_schema: SchemaRef,
    first_order: PhysicalSortExpr,
    count: usize,
    metrics: ExecutionPlanMetricsSet,
}

impl LeadersExec {
    /// `None` unless it can find the first `count` rows of this window's partitions.
    pub fn new(input: &Plan, window: &dyn WindowExpr, count: usize) -> Option<Self> {
        let (schema, keys, first_order) = (input.schema(), window.partition_by(), window.order_by().first()?.clone());
        let field = |key: &PhysicalExprRef| {
            key.data_type(&schema).ok().filter(has_words).map(|data_type| Field::new("key", data_type, true))
        };
        let key_schema = Arc::new(Schema::new(keys.iter().map(field).collect::<Option<Vec<_>>>()?));
        let applies = (1..=MOST_LEADERS).contains(&count) && !keys.is_empty() && field(&first_order.expr).is_some();
        let (input, metrics) = (Arc::clone(input), ExecutionPlanMetricsSet::new());
        applies.then(|| Self { input, keys: keys.to_vec(), key_schema, first_order, count, metrics })
    }
}

impl DisplayAs for LeadersExec {
    fn fmt_as(&self, _format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "LeadersExec: first={}, by={}", self.count, self.first_order)
    }
}

impl ExecutionPlan for LeadersExec {
    fn name(&self) -> &str {
        "LeadersExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.input.properties()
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
        apply_expression_roots(self.keys.iter().chain([&self.first_order.expr]), f)
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> datafusion::error::Result<SendableRecordBatchStream> {
        let room = Room::new("window", &context, &ExecutionPlanMetricsSet::new());
        let leaders = Leaders {
            input: self.input.execute(partition, context)?,
            node: self.clone(),
            partitions: Some(GroupKeys::new(&self.key_schema, 0)),
            best: Vec::new(),
            seen_rows: 0,
            dropped_rows: 0,
            most_bytes: 2 * room.step_bytes,
            memory: room.spillable(),
        };
        Ok(leaders.into_stream(self.schema(), BaselineMetrics::new(&self.metrics, partition)))
    }
}

struct Leaders {
    input: SendableRecordBatchStream,
    node: LeadersExec,
    /// `None` once it has given up.
    partitions: Option<GroupKeys>,
    /// For each partition its `count` least words, in order.
    best: Vec<i64>,
    seen_rows: usize,
    dropped_rows: usize,
    most_bytes: usize,
    memory: MemoryReservation,
}

impl Leaders {
    fn thin_out(&mut self, batch: RecordBatch) -> Result<RecordBatch> {
        let Some(partitions) = &mut self.partitions else { return Ok(batch) };
        let LeadersExec { keys, key_schema, first_order, count, .. } = &self.node;
        let mut groups = Vec::new();
        partitions.intern(&evaluate(keys, &batch)?, &mut groups)?;
        self.best.resize(partitions.len() * count, i64::MAX);
        let values = evaluate([&first_order.expr], &batch)?.swap_remove(0);
        let flip = -i64::from(first_order.options.descending);
        let mut words: Vec<i64> = rough_words(&values)?.iter().map(|word| word ^ flip).collect();
        if let Some(nulls) = values.nulls() {
            let word = if first_order.options.nulls_first { i64::MIN } else { i64::MAX };
            (!nulls.inner()).set_indices().for_each(|row| words[row] = word);
        }
        let is_kept =
            BooleanBuffer::collect_bool(words.len(), |row| words[row] <= self.best[(groups[row] + 1) * count - 1]);
        for row in is_kept.set_indices() {
            let (best, mut word) = (&mut self.best[groups[row] * count..][..*count], words[row]);
            best.iter_mut().for_each(|own| (*own, word) = (word.min(*own), word.max(*own)));
        }
        let kept = filter_record_batch(&batch, &BooleanArray::from(is_kept))?;
        self.seen_rows += batch.num_rows();
        self.dropped_rows += batch.num_rows() - kept.num_rows();

        let bytes = partitions.bytes() + size_of_val(&self.best[..]);
        if partitions.len() > MOST_PARTITIONS || bytes > self.most_bytes || self.memory.try_resize(bytes).is_err() {
            let is_useful = self.dropped_rows * USEFUL_ROWS_PER_DROP > self.seen_rows;
            self.partitions = is_useful.then(|| GroupKeys::new(key_schema, 0));
            (self.best, self.seen_rows, self.dropped_rows) = (Vec::new(), 0, 0);
            self.memory.free();
        }
        Ok(kept)
    }
}

impl BatchSource for Leaders {
    async fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        while let Some(batch) = self.input.try_next().await? {
            if batch.num_rows() > 0
                && let kept = self.thin_out(batch)?
                && kept.num_rows() > 0
            {
                return Ok(Some(kept));
            }
        }
        Ok(None)
    }
}
