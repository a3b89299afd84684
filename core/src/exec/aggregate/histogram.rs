//! `$histogram(x)`: a map from each value to how often it occurs, in the values' order. `mode`, `quantile_disc` and
//! `entropy` are found from it.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, MapArray, StructArray};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, Field, FieldRef, Fields, Int64Type};
use arrow::row::{RowConverter, SortField};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::{Accumulator, AggregateUDF, AggregateUDFImpl, Signature, Volatility};

use crate::batch::concat;
use crate::kernels::equality::{canonical, holds_intervals};
use crate::runtime::checkpoint;

/// About what an entry takes beside its key.
const ENTRY_BYTES: usize = 56;
const STEP_ENTRIES: usize = 4096;

pub(super) fn histogram_function() -> Arc<AggregateUDF> {
    Arc::new(Histogram(Signature::any(1, Volatility::Immutable)).into())
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Histogram(Signature);

fn entry_fields(key: &DataType) -> Fields {
    // A key cannot have the type of NULL.
    let key = if key.is_null() { DataType::Int64 } else { key.clone() };
    vec![Field::new("key", key, false), Field::new("value", DataType::Int64, true)].into()
}

fn entries_field(fields: Fields) -> FieldRef {
    Arc::new(Field::new_struct("entries", fields, false))
}

impl AggregateUDFImpl for Histogram {
    fn name(&self) -> &str {
        "$histogram"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        Ok(DataType::Map(entries_field(entry_fields(&arguments[0])), false))
    }

    fn state_fields(&self, call: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        Ok(vec![Arc::new(Field::new(format!("{}[counts]", call.name), call.return_type().clone(), true))])
    }

    fn accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        let fields = entry_fields(call.expr_fields[0].data_type());
        let converter = RowConverter::new(vec![SortField::new(fields[0].data_type().clone())])?;
        Ok(Box::new(Counts { fields, converter, is_distinct: call.is_distinct, counts: BTreeMap::new(), bytes: 0 }))
    }
}

/// A tree, since it is in order, and never stops to grow as a hash table does.
#[derive(Debug)]
struct Counts {
    fields: Fields,
    converter: RowConverter,
    is_distinct: bool,
    counts: BTreeMap<Box<[u8]>, i64>,
    bytes: usize,
}

impl Counts {
    fn add(&mut self, keys: &ArrayRef, count_of: impl Fn(usize) -> i64) -> Result<()> {
        let nulls = keys.logical_nulls();
        for start in (0..keys.len()).step_by(STEP_ENTRIES).filter(|_| !keys.data_type().is_null()) {
            checkpoint::check()?;
            let step = keys.slice(start, STEP_ENTRIES.min(keys.len() - start));
            let step = if holds_intervals(step.data_type()) { step } else { canonical(&step)? };
            for (row, key) in (start..).zip(&self.converter.convert_columns(&[step])?) {
                if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
                    continue;
                }
                match self.counts.get_mut(key.data()) {
                    Some(_) if self.is_distinct => {}
                    Some(count) => *count += count_of(row),
                    None => {
                        self.bytes += ENTRY_BYTES + key.data().len();
                        self.counts.insert(key.data().into(), count_of(row));
                    }
                }
            }
        }
        Ok(())
    }
}

impl Accumulator for Counts {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.add(&values[0], |_| 1)
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        states[0].as_map().iter().flatten().try_for_each(|entries| {
            let counts = entries.column(1).as_primitive::<Int64Type>();
            self.add(entries.column(0), |entry| counts.value(entry))
        })
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(vec![self.evaluate()?])
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let field = entries_field(self.fields.clone());
        if self.counts.is_empty() {
            return ScalarValue::try_new_null(&DataType::Map(field, false));
        }
        let (parser, mut keys) = (self.converter.parser(), self.counts.keys());
        let mut parts = Vec::new();
        while keys.len() > 0 {
            checkpoint::check()?;
            parts.extend(self.converter.convert_rows(keys.by_ref().take(STEP_ENTRIES).map(|key| parser.parse(key)))?);
        }
        let counts = Arc::new(Int64Array::from_iter_values(self.counts.values().copied()));
        let entries = StructArray::try_new(self.fields.clone(), vec![concat(&parts)?, counts], None)?;
        let offsets = OffsetBuffer::from_lengths([entries.len()]);
        Ok(ScalarValue::Map(Arc::new(MapArray::try_new(field, offsets, entries, None, false)?)))
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.converter.size() + self.bytes
    }
}
