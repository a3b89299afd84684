//! Serializes plans for workers, and reads them back.
//!
//! This file handles Alula's operators, and `builtin` handles DataFusion's. `round_trip` checks that an operator
//! survives serialization unchanged.
//!
//! `datafusion-distributed` sees only a `SerializedPlan`. Its own serialization would lose our guards on functions, and
//! could not put in the values of subqueries.

mod builtin;
mod round_trip;

use std::sync::Arc;

use arrow::datatypes::Schema;
use bytes::Bytes;
use datafusion::common::{JoinSide, NullEquality};
use datafusion::execution::TaskContext;
use datafusion::logical_expr::Operator::{Gt, GtEq, Lt, LtEq};
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::aggregates::{AggregateExec, PhysicalGroupBy};
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::joins::utils::{ColumnIndex, JoinFilter};
use datafusion_distributed::{BroadcastExec, NetworkBoundaryExt, TaskKey};
use prost::Message;

use super::Plan;
use super::operators::{BroadcastGuard, FedScan, Node, NumberRows, Operator, Tally};
use alula_core::error::Result;
use alula_core::exec::aggregate::{HashAggregateExec, Phase};
use alula_core::exec::join::{Algorithm, AsofCondition, AsofJoinExec, Condition, JoinExec};
use alula_core::messages::node::Operator as Kind;
use alula_core::messages::{self, given, malformed, narrow, schema_bytes, schema_of, widen};
use alula_core::runtime::checkpoint;
pub use builtin::BuiltinCodec;
pub(super) use round_trip::{can_carry, can_carry_stage};

/// A task's plan, written as a `messages::Task`.
#[derive(Debug)]
pub(super) struct SerializedPlan(pub Bytes);

impl Operator for SerializedPlan {
    const NAME: &str = "SerializedPlan";
}

pub(super) fn write_task(plan: &Plan, key: TaskKey, functions: &Arc<TaskContext>) -> Result<Bytes> {
    let (plan_id, mut nodes) = (key.query_id.as_bytes().to_vec().into(), Vec::new());
    write_all(plan, &BuiltinCodec::new(functions), &mut nodes)?;
    let task = messages::Task { plan_id, stage: key.stage_id as u32, number: key.task_number as u32, nodes };
    Ok(task.encode_to_vec().into())
}

fn write_all(plan: &Plan, builtin: &BuiltinCodec, nodes: &mut Vec<messages::Node>) -> Result<()> {
    checkpoint::check()?;
    // Before the query runs, a stage still holds those below it.
    if plan.as_network_boundary().is_some_and(|boundary| boundary.input_stage().local_plan().is_some()) {
        let rows = EmptyExec::new(plan.schema()).with_partitions(plan.output_partitioning().partition_count());
        return write_all(&(Arc::new(rows) as Plan), builtin, nodes);
    }
    let inputs = plan.children();
    inputs.iter().try_for_each(|input| write_all(input, builtin, nodes))?;
    nodes.push(messages::Node { inputs: inputs.len() as u32, operator: Some(write(plan, builtin)?) });
    Ok(())
}

pub fn read_all(
    nodes: Vec<messages::Node>,
    builtin: &BuiltinCodec,
    mut scan: impl FnMut(messages::Scan) -> Result<Plan>,
) -> Result<Plan> {
    let mut plans = Vec::new();
    for node in nodes {
        checkpoint::check()?;
        let inputs = plans.split_off(given(plans.len().checked_sub(node.inputs as usize))?);
        plans.push(read(given(node.operator)?, inputs, builtin, &mut scan)?);
    }
    given(plans.pop())
}

fn write(plan: &Plan, builtin: &BuiltinCodec) -> Result<Kind> {
    Ok(if let Some(fed) = Node::<FedScan>::operator_of(plan) {
        let scan = fed.scan.to_message(|condition| builtin.write_expr(condition))?;
        Kind::Scan(messages::Scan { number: fed.number as u32, feed_id: fed.feed.to_proto().id.into(), ..scan })
    } else if let Some(join) = plan.downcast_ref() {
        Kind::Join(write_join(join, builtin)?)
    } else if let Some(join) = plan.downcast_ref::<AsofJoinExec>() {
        let AsofCondition { key_count, operator, is_outer } = join.condition();
        Kind::AsofJoin(messages::AsofJoin { key_count: key_count as u32, operator: operator.to_string(), is_outer })
    } else if let Some(aggregate) = plan.downcast_ref::<HashAggregateExec>() {
        let partial = aggregate.as_builtin()?;
        Kind::Aggregate(messages::Aggregate {
            row_schema: schema_bytes(&partial.input_schema())?,
            partial: builtin.write_node(&(Arc::new(partial) as Plan))?,
            result_schema: schema_bytes(aggregate.result_schema())?,
            sets: aggregate.group_by().groups().len() as u32,
            takes_states: aggregate.phase() == Phase::Final,
            gives_states: aggregate.phase() == Phase::Partial,
            partitions: plan.output_partitioning().partition_count() as u32,
        })
    } else if let Some(tally) = Node::<Tally>::operator_of(plan) {
        Kind::Tally(tally.0.into())
    } else if plan.is::<Node<NumberRows>>() {
        Kind::NumberRows(messages::Nothing {})
    } else if plan.is_network_boundary() || plan.is::<BroadcastExec>() {
        Kind::Exchange(builtin.write_exchange(plan)?)
    } else {
        Kind::Builtin(builtin.write_node(plan)?)
    })
}

fn read(
    kind: Kind,
    mut inputs: Vec<Plan>,
    builtin: &BuiltinCodec,
    scan: impl FnOnce(messages::Scan) -> Result<Plan>,
) -> Result<Plan> {
    Ok(match kind {
        Kind::Builtin(bytes) => builtin.read_node(&bytes, inputs)?,
        // Only a broadcast has an input in its own stage.
        Kind::Exchange(bytes) => {
            builtin.read_exchange(&bytes, &Vec::from_iter(inputs.pop().map(BroadcastGuard::over)))?
        }
        Kind::Scan(message) => scan(message)?,
        Kind::Join(join) => Arc::new(read_join(join, given(inputs.try_into().ok())?, builtin)?),
        Kind::AsofJoin(messages::AsofJoin { key_count, operator, is_outer }) => {
            let operator = given([Gt, GtEq, Lt, LtEq].into_iter().find(|it| it.to_string() == operator))?;
            let condition = AsofCondition { key_count: key_count as usize, operator, is_outer };
            Arc::new(AsofJoinExec::new(given(inputs.try_into().ok())?, condition)?)
        }
        Kind::NumberRows(_) => NumberRows::over(given(inputs.pop())?),
        Kind::Tally(copies) => Tally(copies as u16).over(given(inputs.pop())?),
        Kind::Aggregate(message) => {
            let rows = Arc::new(EmptyExec::new(schema_of(&message.row_schema)?));
            let (partial, partitions) =
                (builtin.read_node(&message.partial, vec![rows])?, messages::count(message.partitions)?);
            let partial = with_sets(given(partial.downcast_ref())?, messages::count(message.sets)?)?;
            let phase = match (message.takes_states, message.gives_states) {
                (true, _) => Phase::Final,
                (_, true) => Phase::Partial,
                _ => Phase::Both,
            };
            let aggregate = HashAggregateExec::new(&partial, schema_of(&message.result_schema)?, partitions)?;
            Arc::new(aggregate.in_phase(phase, given(inputs.pop())?, partitions))
        }
    })
}

/// `datafusion-proto` loses grouping sets that have no key at all.
fn with_sets(partial: &AggregateExec, sets: usize) -> Result<AggregateExec> {
    if !partial.group_expr().expr().is_empty() {
        return Ok(partial.clone());
    }
    let totals = PhysicalGroupBy::new(Vec::new(), Vec::new(), vec![Vec::new(); sets], true);
    let (functions, filters, rows) = (partial.aggr_expr().to_vec(), partial.filter_expr().to_vec(), partial.input());
    Ok(AggregateExec::try_new(*partial.mode(), totals, functions, filters, Arc::clone(rows), rows.schema())?)
}

fn write_join(join: &JoinExec, builtin: &BuiltinCodec) -> Result<messages::Join> {
    let Condition { join_type, on, filter, null_equality, null_aware, is_single, mark } = join.condition();
    let write_filter = |filter: &JoinFilter| -> Result<_> {
        Ok(messages::JoinFilter {
            condition: builtin.write_expr(filter.expression())?,
            schema: schema_bytes(filter.schema())?,
            columns: filter.column_indices().iter().map(|column| column.index as u32).collect(),
            is_left: filter.column_indices().iter().map(|column| column.side == JoinSide::Left).collect(),
        })
    };
    let preferred = if join.algorithm() == Algorithm::Range { Algorithm::Hash } else { join.algorithm() };
    let (algorithm, _) = given(Algorithm::NAMED.into_iter().find(|(_, named)| *named == preferred))?;
    Ok(messages::Join {
        algorithm: algorithm.to_owned(),
        r#type: join_type.to_string(),
        left_keys: on.iter().map(|(key, _)| builtin.write_expr(key)).collect::<Result<_>>()?,
        right_keys: on.iter().map(|(_, key)| builtin.write_expr(key)).collect::<Result<_>>()?,
        filter: filter.as_ref().map(write_filter).transpose()?,
        null_equals_null: *null_equality == NullEquality::NullEqualsNull,
        null_aware: *null_aware,
        is_single: *is_single,
        mark: mark.clone().map(|mark| schema_bytes(&Schema::new([mark]))).transpose()?,
        projection: join.projection().map(|indices| messages::Indices { indices: narrow(indices) }),
    })
}

fn read_join(join: messages::Join, inputs: [Plan; 2], builtin: &BuiltinCodec) -> Result<JoinExec> {
    let read_keys = |(left, right): (&Bytes, &Bytes)| {
        Ok((builtin.read_expr(left, &inputs[0].schema())?, builtin.read_expr(right, &inputs[1].schema())?))
    };
    let read_filter = |filter: messages::JoinFilter| -> Result<_> {
        let column =
            |(index, is_left)| ColumnIndex { index, side: if is_left { JoinSide::Left } else { JoinSide::Right } };
        let (columns, schema) = (widen(&filter.columns).into_iter().zip(filter.is_left), schema_of(&filter.schema)?);
        Ok(JoinFilter::new(builtin.read_expr(&filter.condition, &schema)?, columns.map(column).collect(), schema))
    };
    let condition = Condition {
        join_type: join.r#type.parse().map_err(malformed)?,
        on: join.left_keys.iter().zip(&join.right_keys).map(read_keys).collect::<Result<_>>()?,
        filter: join.filter.map(read_filter).transpose()?,
        null_equality: if join.null_equals_null {
            NullEquality::NullEqualsNull
        } else {
            NullEquality::NullEqualsNothing
        },
        null_aware: join.null_aware,
        is_single: join.is_single,
        mark: join.mark.map(|mark| schema_of(&mark)).transpose()?.and_then(|mark| mark.fields().first().cloned()),
    };
    let (_, algorithm) = given(Algorithm::NAMED.into_iter().find(|(name, _)| *name == join.algorithm))?;
    Ok(JoinExec::new(algorithm, inputs, condition, join.projection.map(|kept| widen(&kept.indices)))?)
}
