//! The plan node of the hash aggregate. It stands for both of DataFusion's phases and the repartition between them.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{EquivalenceProperties, OrderingRequirements, PhysicalExprRef};
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode, PhysicalGroupBy};
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType, apply_expression_roots};
use datafusion::physical_plan::filter_pushdown::{FilterDescription, FilterPushdownPhase};
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties};
use futures::FutureExt;
use futures::TryStreamExt;
use parking_lot::Mutex;

use super::collect;
use super::merge::{BucketMerge, Buckets};
use super::partial;
use super::quantile;
use super::table::AggregateSpec;
use crate::exec::each_partition;
use crate::exec::pushdown::pass_down;
use crate::exec::spill::{HashBucket, Room};
use crate::runtime::{BatchSource, PerExecution};
use crate::tree::Plan;

#[derive(Clone, Debug)]
pub struct HashAggregateExec {
    input: Plan,
    spec: Arc<AggregateSpec>,
    /// What aggregates with an `ORDER BY` need.
    input_order: Option<OrderingRequirements>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
    buckets: PerExecution<(Buckets, Room)>,
    phase: Phase,
    /// Of the rows that are aggregated.
    row_schema: SchemaRef,
}

/// Across machines the two phases are nodes of their own, with states between them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Both,
    Partial,
    Final,
}

impl HashAggregateExec {
    /// `None` for an aggregate without keys, unless it has a quantile: DataFusion's is quick at all others.
    pub fn replacing(partial: &AggregateExec, last: &AggregateExec, partitions: usize) -> Result<Option<Plan>> {
        if partial.group_expr().num_group_exprs() > 0 {
            return Ok(Some(Arc::new(Self::new(partial, last.schema(), partitions)?)));
        }
        if !partial.aggr_expr().iter().any(|aggregate| quantile::position_of(aggregate).is_some()) {
            return Ok(None);
        }
        // `GROUPING SETS (())` gives the one row too, and has the set's id for a key.
        let total = PhysicalGroupBy::new(Vec::new(), Vec::new(), vec![Vec::new()], true);
        let (aggregates, filters, input) =
            (partial.aggr_expr().to_vec(), partial.filter_expr().to_vec(), partial.input());
        let keyed = AggregateExec::try_new(
            AggregateMode::Partial,
            total,
            aggregates,
            filters,
            Arc::clone(input),
            partial.input_schema(),
        )?;
        let results = last.schema();
        let schema = Arc::new(Schema::new([&keyed.schema().fields()[..1], &results.fields()[..]].concat()));
        let without_id = results.fields().iter().zip(1..).map(|(field, index)| {
            (Arc::new(Column::new(field.name(), index)) as PhysicalExprRef, field.name().clone())
        });
        Ok(Some(Arc::new(ProjectionExec::try_new(without_id, Arc::new(Self::new(&keyed, schema, 1)?))?)))
    }

    pub fn group_by(&self) -> &PhysicalGroupBy {
        &self.spec.group_by
    }

    /// Each with its `FILTER`.
    pub fn functions(&self) -> impl Iterator<Item = (&AggregateFunctionExpr, Option<&PhysicalExprRef>)> {
        self.spec.aggregates.iter().map(|aggregate| (aggregate.function.as_ref(), aggregate.filter.as_ref()))
    }

    pub fn phase(&self) -> Phase {
        self.phase
    }

    /// The states start with these columns.
    pub fn key_schema(&self) -> &Schema {
        &self.spec.key_schema
    }

    pub fn result_schema(&self) -> &Schema {
        &self.spec.output_schema
    }

    /// A partial aggregate has the partitions of its input.
    pub fn in_phase(&self, phase: Phase, input: Plan, partitions: usize) -> Self {
        let properties = match phase {
            Phase::Partial => properties(&self.spec.state_schema, input.properties().partitioning.partition_count()),
            _ => properties(&self.spec.output_schema, partitions),
        };
        let input_order = self.input_order.clone().filter(|_| phase != Phase::Final);
        Self { phase, input, properties, input_order, metrics: ExecutionPlanMetricsSet::new(), ..self.clone() }
    }

    /// What `new` makes it from, over no rows.
    pub fn as_builtin(&self) -> Result<AggregateExec> {
        let AggregateSpec { group_by, aggregates, .. } = &*self.spec;
        let (functions, filters): (Vec<_>, Vec<_>) =
            aggregates.iter().map(|it| (Arc::clone(&it.function), it.filter.clone())).unzip();
        let (rows, schema) = (Arc::new(EmptyExec::new(Arc::clone(&self.row_schema))), Arc::clone(&self.row_schema));
        AggregateExec::try_new(AggregateMode::Partial, group_by.clone(), functions, filters, rows, schema)
    }

    pub fn new(partial: &AggregateExec, schema: SchemaRef, partitions: usize) -> Result<Self> {
        // A quantile's `ORDER BY` only names its values.
        let sorts_itself =
            |call: &AggregateFunctionExpr| quantile::position_of(call).is_some() || collect::sorts_itself(call);
        let is_ordered = partial.aggr_expr().iter().any(|call| !call.order_bys().is_empty() && !sorts_itself(call));
        Ok(Self {
            input: Arc::clone(partial.input()),
            properties: properties(&schema, partitions),
            spec: Arc::new(AggregateSpec::new(partial, partial.schema(), schema)?),
            input_order: partial.required_input_ordering().swap_remove(0).filter(|_| is_ordered),
            metrics: ExecutionPlanMetricsSet::new(),
            buckets: PerExecution::default(),
            phase: Phase::Both,
            row_schema: partial.input().schema(),
        })
    }
}

fn properties(schema: &SchemaRef, partitions: usize) -> Arc<PlanProperties> {
    let (equivalences, partitioning) =
        (EquivalenceProperties::new(Arc::clone(schema)), Partitioning::UnknownPartitioning(partitions));
    Arc::new(PlanProperties::new(equivalences, partitioning, EmissionType::Final, Boundedness::Bounded))
}

async fn fill_buckets(
    HashAggregateExec { spec, input, phase, .. }: HashAggregateExec,
    context: Arc<TaskContext>,
    room: Room,
) -> crate::error::Result<Arc<Mutex<Vec<HashBucket>>>> {
    let parts = each_partition(&input, &context, |mut batches| {
        let (spec, room) = (Arc::clone(&spec), room.clone());
        async move {
            let mut scatter = spec.scatter(&room, room.fan_out(), 1);
            if phase == Phase::Final {
                while let Some(states) = batches.try_next().await? {
                    scatter.push(&states).await?;
                }
            } else {
                partial::aggregate(spec, batches, room, &mut scatter).await?;
            }
            scatter.finish().await
        }
    });
    Ok(Arc::new(Mutex::new(HashBucket::unite(parts.await?).await)))
}

impl DisplayAs for HashAggregateExec {
    fn fmt_as(&self, _format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let keys: Vec<_> = self.spec.group_by.expr().iter().map(|(key, _)| key.to_string()).collect();
        let aggregates: Vec<_> = self.spec.aggregates.iter().map(|aggregate| aggregate.function.name()).collect();
        let phase = if self.phase == Phase::Both { String::new() } else { format!("phase={:?}, ", self.phase) };
        write!(f, "HashAggregateExec: {phase}keys=[{}], aggregates=[{}]", keys.join(", "), aggregates.join(", "))
    }
}

impl ExecutionPlan for HashAggregateExec {
    fn name(&self) -> &str {
        "HashAggregateExec"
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

    fn required_input_ordering(&self) -> Vec<Option<OrderingRequirements>> {
        vec![self.input_order.clone()]
    }

    fn apply_expressions(
        &self,
        f: &mut dyn FnMut(&PhysicalExprRef) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        let keys = self.spec.group_by.expr().iter().map(|(key, _)| key);
        let inputs =
            self.spec.aggregates.iter().flat_map(|aggregate| aggregate.arguments.iter().chain(&aggregate.filter));
        apply_expression_roots(keys.chain(inputs), f)
    }

    /// A filter on keys drops whole groups, unless grouping sets also add those rows to a coarser one.
    fn gather_filters_for_pushdown(
        &self,
        _: FilterPushdownPhase,
        filters: Vec<PhysicalExprRef>,
        _: &ConfigOptions,
    ) -> Result<FilterDescription> {
        let keys = self.spec.group_by.expr().iter().enumerate().filter(|_| !self.spec.group_by.has_grouping_set());
        let columns =
            keys.filter(|(_, (key, name))| key.downcast_ref::<Column>().is_some_and(|key| key.name() == name));
        Ok(FilterDescription::new().with_child(pass_down(&filters, &self.input, columns.map(|(index, _)| index))?))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        if self.phase == Phase::Partial {
            let room = Room::new("aggregate", &context, &self.metrics);
            let states = partial::States::start(Arc::clone(&self.spec), self.input.execute(partition, context)?, room);
            return Ok(states.into_stream(self.schema(), BaselineMetrics::new(&self.metrics, partition)));
        }
        let work = self.buckets.join(self.properties.partitioning.partition_count(), || {
            let room = Room::new("aggregate", &context, &self.metrics);
            (fill_buckets(self.clone(), context, room.clone()).boxed().shared(), room)
        });
        let (buckets, room) = work.as_ref().clone();
        let merge = BucketMerge { spec: Arc::clone(&self.spec), buckets, memory: room.essential(), room };
        Ok(merge.into_stream(self.schema(), BaselineMetrics::new(&self.metrics, partition)))
    }
}
