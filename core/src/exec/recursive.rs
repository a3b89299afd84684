//! The operator for `WITH RECURSIVE`, whose step reads its own earlier output and so must run round after round.
//!
//! ```sql
//! WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM r WHERE n < 10) SELECT * FROM r
//! ```
//!
//! [`RecursiveExec`] gives the anchor's rows, and then runs the step until a round gives none. The step reads the last
//! round's rows through any number of [`WorkTableExec`]s, and those rows can spill. `UNION` without `ALL` also keeps
//! every row seen in memory, to drop repeats. It runs every common table expression that names itself.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use arrow::array::{BooleanArray, RecordBatch, UInt32Array};
use arrow::compute::{filter_record_batch, take_arrays};
use arrow::datatypes::SchemaRef;
use datafusion::common::hash_utils::{RandomState, create_hashes};
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result;
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{Distribution, PhysicalExprRef};
use datafusion::physical_plan::aggregates::group_values::{GroupValues, new_group_values};
use datafusion::physical_plan::aggregates::order::GroupOrdering;
use datafusion::physical_plan::distribution_requirements::InputDistributionRequirements;
use datafusion::physical_plan::execution_plan::reset_plan_states;
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet};
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use futures::TryStreamExt;
use parking_lot::Mutex;

use super::spill::{HashBucket, Room, Scatter};
use super::{new_batch, spread, unordered};
use crate::error::{self, Error};
use crate::kernels::equality::canonical;
use crate::runtime::{BatchSource, checkpoint};
use crate::tree::Plan;

const SHARDS: usize = 128;

type LastRound = Arc<Mutex<Arc<HashBucket>>>;

/// Those of the recursive queries that are running a plan, by name. They reach it through its task's context.
#[derive(Clone, Default)]
struct WorkTables(HashMap<String, LastRound>);

#[derive(Clone, Debug)]
pub struct RecursiveExec {
    name: String,
    /// The anchor and the step.
    inputs: [Plan; 2],
    is_distinct: bool,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl RecursiveExec {
    pub fn new(name: &str, inputs: [Plan; 2], is_distinct: bool, schema: SchemaRef) -> Self {
        let (properties, metrics) = (unordered(schema, 1), ExecutionPlanMetricsSet::new());
        Self { name: name.to_owned(), inputs, is_distinct, properties, metrics }
    }
}

impl DisplayAs for RecursiveExec {
    fn fmt_as(&self, _format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "RecursiveQueryExec: name={}, is_distinct={}", self.name, self.is_distinct)
    }
}

impl ExecutionPlan for RecursiveExec {
    fn name(&self) -> &str {
        "RecursiveQueryExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        self.inputs.iter().collect()
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Plan>) -> Result<Plan> {
        Ok(Arc::new(Self { inputs: [0, 1].map(|position| Arc::clone(&children[position])), ..Self::clone(&self) }))
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false; 2]
    }

    fn input_distribution_requirements(&self) -> InputDistributionRequirements {
        InputDistributionRequirements::new(vec![Distribution::SinglePartition; 2])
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
        let room = Room::new("recursive query", &context, &self.metrics);
        let (config, last_round) = (context.session_config(), LastRound::default());
        let mut tables = config.get_extension::<WorkTables>().map(Arc::unwrap_or_clone).unwrap_or_default();
        tables.0.insert(self.name.clone(), Arc::clone(&last_round));
        let config = config.clone().with_extension(Arc::new(tables));
        let step_context = TaskContext::default().with_session_config(config).with_runtime(context.runtime_env());
        let rounds = Rounds {
            batches: self.inputs[0].execute(0, context)?,
            step: Arc::clone(&self.inputs[1]),
            context: Arc::new(step_context),
            schema: self.schema(),
            seen: self.is_distinct.then(|| Seen::new(room.essential())),
            this_round: Scatter::unsplit(&room),
            last_round,
            room,
        };
        Ok(rounds.into_stream(self.schema(), BaselineMetrics::new(&self.metrics, partition)))
    }
}

struct Rounds {
    batches: SendableRecordBatchStream,
    step: Plan,
    context: Arc<TaskContext>,
    schema: SchemaRef,
    seen: Option<Seen>,
    this_round: Scatter,
    last_round: LastRound,
    room: Room,
}

impl BatchSource for Rounds {
    async fn next_batch(&mut self) -> error::Result<Option<RecordBatch>> {
        loop {
            checkpoint::pass().await;
            if let Some(batch) = self.batches.try_next().await? {
                let mut batch = new_batch(&self.schema, batch.columns().to_vec(), batch.num_rows())?;
                if let Some(seen) = &mut self.seen {
                    batch = seen.new_rows_of(&batch).await?;
                }
                self.this_round.push(&batch).await?;
                return Ok(Some(batch));
            }
            let round = std::mem::replace(&mut self.this_round, Scatter::unsplit(&self.room));
            let Some(rows) = round.finish().await?.pop().filter(|round| round.rows > 0) else { return Ok(None) };
            *self.last_round.lock() = Arc::new(rows);
            self.batches = reset_plan_states(Arc::clone(&self.step))?.execute(0, Arc::clone(&self.context))?;
        }
    }
}

/// The rows of all rounds so far, for `UNION` without `ALL`.
struct Seen {
    /// By hash, and each made when it is first needed. Growing one table of all rows could not be stopped.
    shards: Vec<Option<Box<dyn GroupValues>>>,
    memory: MemoryReservation,
}

impl Seen {
    fn new(memory: MemoryReservation) -> Self {
        Self { shards: (0..SHARDS).map(|_| None).collect(), memory }
    }

    async fn new_rows_of(&mut self, batch: &RecordBatch) -> error::Result<RecordBatch> {
        let columns: Vec<_> = batch.columns().iter().map(canonical).collect::<error::Result<_>>()?;
        let mut hashes = vec![0; batch.num_rows()];
        create_hashes(&columns, &RandomState::with_seed(0), &mut hashes)?;
        let shard_of = |row: &u32| (spread(hashes[*row as usize]) >> 32) as usize % SHARDS;
        let mut order: Vec<_> = (0..batch.num_rows() as u32).collect();
        order.sort_by_cached_key(shard_of);

        let (mut is_new, mut numbers) = (vec![false; batch.num_rows()], Vec::new());
        for rows in order.chunk_by(|a, b| shard_of(a) == shard_of(b)) {
            checkpoint::pass().await;
            let known_bytes = self.shards[shard_of(&rows[0])].as_ref().map_or(0, |shard| shard.size());
            let shard = match &mut self.shards[shard_of(&rows[0])] {
                Some(shard) => shard,
                unmade => unmade.insert(new_group_values(batch.schema(), &GroupOrdering::None)?),
            };
            let first_new = shard.len();
            shard.intern(&take_arrays(&columns, &UInt32Array::from(rows.to_vec()), None)?, &mut numbers)?;
            self.memory.try_resize(self.memory.size() + shard.size() - known_bytes)?;
            // New rows are numbered in some order, from the count of the old ones on.
            let mut is_given = vec![false; shard.len() - first_new];
            for (row, number) in rows.iter().zip(&numbers).filter(|(_, number)| **number >= first_new) {
                is_new[*row as usize] = !std::mem::replace(&mut is_given[number - first_new], true);
            }
        }
        Ok(filter_record_batch(batch, &BooleanArray::from(is_new))?)
    }
}

#[derive(Debug)]
pub struct WorkTableExec {
    name: String,
    properties: Arc<PlanProperties>,
}

impl WorkTableExec {
    pub fn new(name: &str, schema: SchemaRef) -> Self {
        Self { name: name.to_owned(), properties: unordered(schema, 1) }
    }
}

impl DisplayAs for WorkTableExec {
    fn fmt_as(&self, _format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "WorkTableExec: name={}", self.name)
    }
}

impl ExecutionPlan for WorkTableExec {
    fn name(&self) -> &str {
        "WorkTableExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        Vec::new()
    }

    fn with_new_children(self: Arc<Self>, _children: Vec<Plan>) -> Result<Plan> {
        Ok(self)
    }

    fn apply_expressions(
        &self,
        _visit: &mut dyn FnMut(&PhysicalExprRef) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let tables = context.session_config().get_extension::<WorkTables>();
        let rows = tables.and_then(|tables| Some(Arc::clone(&tables.0.get(&self.name)?.lock())));
        let rows =
            rows.ok_or_else(|| Error::internal(format!("'{}' is read outside its recursive query", self.name)))?;
        let reader = Reader { rows, next_piece: 0, schema: self.schema() };
        // Metrics of its own would grow with every round.
        Ok(reader.into_stream(self.schema(), BaselineMetrics::new(&ExecutionPlanMetricsSet::new(), partition)))
    }
}

struct Reader {
    rows: Arc<HashBucket>,
    next_piece: usize,
    schema: SchemaRef,
}

impl BatchSource for Reader {
    async fn next_batch(&mut self) -> error::Result<Option<RecordBatch>> {
        let Some(piece) = self.rows.pieces.get(self.next_piece) else { return Ok(None) };
        self.next_piece += 1;
        new_batch(&self.schema, piece.read().await?.columns().to_vec(), piece.rows).map(Some)
    }
}
