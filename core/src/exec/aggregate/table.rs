//! A table of groups, with an accumulator for each function.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, RecordBatch};
use arrow::datatypes::{FieldRef, Schema, SchemaRef};
use datafusion::logical_expr::{EmitTo, GroupsAccumulator};
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_expr::{GroupsAccumulatorAdapter, PhysicalExprRef};
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode, PhysicalGroupBy, aggregate_expressions};

use super::correlation::Correlations;
use super::keys::GroupKeys;
use super::{collect, quantile};
use crate::error::Result;
use crate::exec::spill::{Room, Scatter, Scattering};
use crate::exec::{evaluate, new_batch};
use crate::runtime::checkpoint;

/// What is grouped and computed.
#[derive(Debug)]
pub struct AggregateSpec {
    pub group_by: PhysicalGroupBy,
    pub aggregates: Vec<AggregateCall>,
    /// The keys, and then every aggregate's state: what a partial aggregate gives.
    pub state_schema: SchemaRef,
    pub key_schema: SchemaRef,
    pub output_schema: SchemaRef,
    is_vectorized: bool,
}

#[derive(Debug)]
pub struct AggregateCall {
    pub function: Arc<AggregateFunctionExpr>,
    pub arguments: Vec<PhysicalExprRef>,
    pub filter: Option<PhysicalExprRef>,
    state_columns: Range<usize>,
}

/// One aggregate's arguments for a batch, and the rows that its `FILTER` lets through.
pub type Input = (Vec<ArrayRef>, Option<BooleanArray>);

impl AggregateSpec {
    pub fn new(partial: &AggregateExec, state_schema: SchemaRef, output_schema: SchemaRef) -> Result<Self> {
        let keys = partial.group_expr().num_group_exprs();
        let arguments = aggregate_expressions(partial.aggr_expr(), &AggregateMode::Partial, 0)?;
        let (mut aggregates, mut end) = (Vec::new(), keys);
        for ((function, filter), arguments) in partial.aggr_expr().iter().zip(partial.filter_expr()).zip(arguments) {
            let state_columns = end..end + function.state_fields()?.len();
            end = state_columns.end;
            aggregates.push(AggregateCall {
                function: Arc::clone(function),
                arguments,
                filter: filter.clone(),
                state_columns,
            });
        }
        let key_schema = Arc::new(Schema::new(&state_schema.fields()[..keys]));
        let is_flat = |field: &FieldRef| !field.data_type().is_nested();
        let is_vectorized = key_schema.fields().iter().all(is_flat)
            && aggregates.iter().all(|AggregateCall { function, state_columns, .. }| {
                let has_flat_state = state_schema.fields()[state_columns.clone()].iter().all(is_flat);
                function.groups_accumulator_supported() && has_flat_state || own_accumulator(function).is_some()
            });
        let group_by = partial.group_expr().clone();
        Ok(Self { group_by, aggregates, state_schema, key_schema, output_schema, is_vectorized })
    }

    pub fn keys_of<'a>(&self, states: &'a RecordBatch) -> &'a [ArrayRef] {
        &states.columns()[..self.key_schema.fields().len()]
    }

    /// Splits states by their keys.
    pub fn scatter(&self, room: &Room, count: usize, depth: u64) -> Scatter {
        Scatter::new(room, Scattering::ByHashOf((0..self.key_schema.fields().len()).collect()), count, depth)
    }

    pub fn inputs(&self, batch: &RecordBatch) -> Result<Vec<Input>> {
        let input = |aggregate: &AggregateCall| {
            let filter = evaluate(&aggregate.filter, batch)?.pop();
            let filter = filter.map(|filter| match filter.as_boolean_opt() {
                Some(filter) => filter.clone(),
                None => BooleanArray::new_null(filter.len()),
            });
            Ok((evaluate(&aggregate.arguments, batch)?, filter))
        };
        self.aggregates.iter().map(input).collect()
    }

    /// Whether merging a state is as quick as adding a row.
    pub fn has_small_states(&self) -> bool {
        self.is_vectorized && self.state_schema.fields().iter().all(|field| !field.data_type().is_nested())
    }

    /// Without vectorized accumulators a group costs microseconds, not nanoseconds, so tables must be smaller.
    pub fn scale_down(&self, groups: usize) -> usize {
        if self.is_vectorized { groups } else { groups / 32 }
    }
}

/// For the functions of which we have an accumulator that only this operator can use, since it emits all groups at once.
fn own_accumulator(function: &Arc<AggregateFunctionExpr>) -> Option<Box<dyn GroupsAccumulator>> {
    if function.fun().name() == "corr" && !function.is_distinct() {
        return Some(Box::new(Correlations::default()));
    }
    quantile::accumulator(function).or_else(|| collect::accumulator(function))
}

pub struct GroupTable {
    spec: Arc<AggregateSpec>,
    keys: GroupKeys,
    accumulators: Vec<Box<dyn GroupsAccumulator>>,
    /// Each row's group, for the batch at hand.
    groups: Vec<usize>,
}

impl GroupTable {
    pub fn new(spec: &Arc<AggregateSpec>, expected_groups: usize) -> Result<Self> {
        Self::with_keys(spec, GroupKeys::new(&spec.key_schema, expected_groups))
    }

    /// For merging so many states.
    pub fn for_bucket(spec: &Arc<AggregateSpec>, states: usize) -> Result<Self> {
        Self::with_keys(spec, GroupKeys::for_bucket(&spec.key_schema, states))
    }

    fn with_keys(spec: &Arc<AggregateSpec>, keys: GroupKeys) -> Result<Self> {
        let accumulator = |AggregateCall { function, .. }: &AggregateCall| {
            if let Some(accumulator) = own_accumulator(function) {
                return Ok(accumulator);
            }
            if function.groups_accumulator_supported() {
                return function.create_groups_accumulator();
            }
            let function = Arc::clone(function);
            Ok(Box::new(GroupsAccumulatorAdapter::new(move || function.create_accumulator())) as _)
        };
        Ok(Self {
            spec: Arc::clone(spec),
            keys,
            accumulators: spec.aggregates.iter().map(accumulator).collect::<Result<_, _>>()?,
            groups: Vec::new(),
        })
    }

    pub fn len(&self) -> usize {
        self.keys.len()
    }

    pub fn is_one_array(&self) -> bool {
        self.keys.is_one_array()
    }

    pub fn bytes(&self) -> usize {
        self.keys.bytes() + self.accumulators.iter().map(|accumulator| accumulator.size()).sum::<usize>()
    }

    pub fn update(&mut self, keys: &[ArrayRef], inputs: &[Input]) -> Result<()> {
        self.keys.intern(keys, &mut self.groups)?;
        checkpoint::check()?;
        for (accumulator, (arguments, filter)) in self.accumulators.iter_mut().zip(inputs) {
            accumulator.update_batch(arguments, &self.groups, filter.as_ref(), self.keys.len())?;
        }
        Ok(())
    }

    pub fn merge(&mut self, states: &RecordBatch) -> Result<()> {
        self.keys.intern(self.spec.keys_of(states), &mut self.groups)?;
        for (accumulator, aggregate) in self.accumulators.iter_mut().zip(&self.spec.aggregates) {
            accumulator.merge_batch(
                &states.columns()[aggregate.state_columns.clone()],
                &self.groups,
                self.keys.len(),
            )?;
        }
        Ok(())
    }

    /// Makes each row a group of its own, without touching the table.
    pub fn rows_as_states(&self, mut keys: Vec<ArrayRef>, inputs: &[Input]) -> Result<RecordBatch> {
        let rows = keys[0].len();
        for (accumulator, (arguments, filter)) in self.accumulators.iter().zip(inputs) {
            keys.extend(accumulator.convert_to_state(arguments, filter.as_ref())?);
        }
        new_batch(&self.spec.state_schema, keys, rows)
    }

    pub async fn into_states(self) -> Result<RecordBatch> {
        let schema = Arc::clone(&self.spec.state_schema);
        self.emit(schema, |accumulator| accumulator.state(EmitTo::All)).await
    }

    pub async fn into_results(self) -> Result<RecordBatch> {
        let schema = Arc::clone(&self.spec.output_schema);
        self.emit(schema, |accumulator| Ok(vec![accumulator.evaluate(EmitTo::All)?])).await
    }

    async fn emit(
        self,
        schema: SchemaRef,
        columns_of: impl Fn(&mut dyn GroupsAccumulator) -> datafusion::error::Result<Vec<ArrayRef>>,
    ) -> Result<RecordBatch> {
        let rows = self.len();
        let mut columns = self.keys.into_columns()?;
        for mut accumulator in self.accumulators {
            checkpoint::pass().await;
            columns.extend(columns_of(accumulator.as_mut())?);
        }
        new_batch(&schema, columns, rows)
    }
}
