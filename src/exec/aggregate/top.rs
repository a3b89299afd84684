//! `$top(value, key…, directions)`: the value of the row that sorts first by keys of a fixed width.
//!
//! Of rows that tie, the first one seen wins. So calls with the same keys take their values from the same row.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray};
use arrow::compute::{SortOptions, interleave};
use arrow::datatypes::{DataType, Field, FieldRef, UInt64Type};
use arrow::row::{RowConverter, SortField};
use datafusion::common::internal_err;
use datafusion::error::Result;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, EmitTo, Expr, GroupsAccumulator, Signature, SortExpr, Volatility, lit,
};

use crate::exec::compact_column;

/// The directions have two bits for each.
pub const MOST_TOP_KEYS: usize = 32;

/// Rows that have lost are dropped once there are this many more of them than groups.
const SPARE_ROWS: usize = 32 << 10;

pub fn top_function() -> Arc<AggregateUDF> {
    Arc::new(AggregateUDF::new_from_impl(Top(Signature::variadic_any(Volatility::Immutable))))
}

/// It needs a `GROUP BY`.
pub fn top(value: Expr, order: &[SortExpr]) -> Expr {
    let directions =
        order.iter().rev().fold(0, |bits, key| bits << 2 | u64::from(key.nulls_first) << 1 | u64::from(!key.asc));
    let keys = order.iter().map(|key| key.expr.clone());
    top_function().call([value].into_iter().chain(keys).chain([lit(directions)]).collect())
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Top(Signature);

impl AggregateUDFImpl for Top {
    fn name(&self) -> &str {
        "$top"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        Ok(arguments[0].clone())
    }

    /// A group's state is its best row's arguments.
    fn state_fields(&self, call: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        let field = |(position, input): (usize, &FieldRef)| {
            Arc::new(Field::new(format!("{}[{position}]", call.name), input.data_type().clone(), true))
        };
        Ok(call.input_fields.iter().enumerate().map(field).collect())
    }

    fn accumulator(&self, _call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        internal_err!("$top is only for groups")
    }

    fn groups_accumulator_supported(&self, _call: AccumulatorArgs) -> bool {
        true
    }

    fn create_groups_accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn GroupsAccumulator>> {
        let no_rows = call.expr_fields.iter().map(|field| arrow::array::new_empty_array(field.data_type())).collect();
        Ok(Box::new(Best { batches: vec![no_rows], ..Best::default() }))
    }
}

#[derive(Default)]
struct Best {
    /// The arguments that have come, with their rows and bytes in all.
    batches: Vec<Vec<ArrayRef>>,
    rows: usize,
    bytes: usize,
    /// The batch and the row of each group's best. The first batch is empty, and stands for none.
    sources: Vec<(usize, usize)>,
    /// Their keys, one after another, as bytes that compare in the order that is asked for.
    keys: Vec<u8>,
    key_bytes: usize,
}

impl Best {
    fn keep(&mut self, arguments: Vec<ArrayRef>) -> Result<()> {
        self.rows += arguments[0].len();
        self.bytes +=
            arguments.iter().map(|column| column.to_data().get_slice_memory_size()).sum::<Result<usize, _>>()?;
        self.batches.push(arguments);
        Ok(())
    }

    fn gather(&self, sources: &[(usize, usize)], columns: usize) -> Result<Vec<ArrayRef>> {
        let column = |position: usize| {
            let parts: Vec<_> = self.batches.iter().map(|batch| batch[position].as_ref()).collect();
            Ok(interleave(&parts, sources)?)
        };
        (0..columns).map(column).collect()
    }

    fn drop_losers(&mut self) -> Result<()> {
        let winners = self.gather(&self.sources, self.batches[0].len())?;
        self.batches.truncate(1);
        (self.rows, self.bytes) = (0, 0);
        self.sources = (0..self.sources.len()).map(|row| (1, row)).collect();
        self.keep(winners.iter().map(compact_column).collect::<Result<_, _>>()?)
    }

    fn emit(&mut self, groups: EmitTo, columns: usize) -> Result<Vec<ArrayRef>> {
        let sources = groups.take_needed(&mut self.sources);
        self.keys.drain(..sources.len() * self.key_bytes);
        self.gather(&sources, columns)
    }
}

impl GroupsAccumulator for Best {
    fn update_batch(
        &mut self,
        arguments: &[ArrayRef],
        groups: &[usize],
        _: Option<&BooleanArray>,
        count: usize,
    ) -> Result<()> {
        self.merge_batch(arguments, groups, count)
    }

    fn merge_batch(&mut self, arguments: &[ArrayRef], groups: &[usize], count: usize) -> Result<()> {
        let [_, keys @ .., directions] = arguments else { return internal_err!("$top lacks its arguments") };
        let Some(directions) = directions.as_primitive::<UInt64Type>().values().first() else { return Ok(()) };
        let field = |(position, key): (usize, &ArrayRef)| {
            let bits = directions >> (2 * position);
            SortField::new_with_options(key.data_type().clone(), SortOptions::new(bits & 1 != 0, bits & 2 != 0))
        };
        let rows = RowConverter::new(keys.iter().enumerate().map(field).collect())?.convert_columns(keys)?;

        self.key_bytes = rows.row(0).data().len();
        self.keys.resize(count * self.key_bytes, 0);
        self.sources.resize(count, (0, 0));
        for (row, (group, key)) in groups.iter().zip(&rows).enumerate() {
            let best = &mut self.keys[group * self.key_bytes..][..self.key_bytes];
            if key.data() < &*best || self.sources[*group].0 == 0 {
                best.copy_from_slice(key.data());
                self.sources[*group] = (self.batches.len(), row);
            }
        }
        self.keep(arguments.to_vec())?;
        if self.rows > 2 * count + SPARE_ROWS { self.drop_losers() } else { Ok(()) }
    }

    fn evaluate(&mut self, groups: EmitTo) -> Result<ArrayRef> {
        Ok(self.emit(groups, 1)?.swap_remove(0))
    }

    fn state(&mut self, groups: EmitTo) -> Result<Vec<ArrayRef>> {
        self.emit(groups, self.batches[0].len())
    }

    fn convert_to_state(&self, arguments: &[ArrayRef], _: Option<&BooleanArray>) -> Result<Vec<ArrayRef>> {
        Ok(arguments.to_vec())
    }

    fn size(&self) -> usize {
        self.bytes + self.keys.capacity() + size_of_val(&self.sources[..])
    }
}
