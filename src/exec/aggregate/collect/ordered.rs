//! `array_agg` and `string_agg` with `ORDER BY`. The values stay in arrays beside their keys, and are sorted once.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StructArray, UInt64Array, new_empty_array};
use arrow::compute::{SortOptions, cast, filter, is_not_null, take};
use arrow::datatypes::{DataType, Field, Fields};
use arrow::row::{RowConverter, Rows, SortField};
use datafusion::common::ScalarValue;
use datafusion::common::utils::SingleRowListArrayBuilder;
use datafusion::error::Result;
use datafusion::logical_expr::Accumulator;
use datafusion::logical_expr::function::AccumulatorArgs;
use datafusion::physical_expr::expressions::Literal;

use crate::batch::{array_bytes, compact_column, concat, without_other_rows};
use crate::exec::slices;
use crate::runtime::checkpoint;

/// So many rows are encoded, sorted, merged or gathered between two checkpoints.
const STEP_ROWS: usize = 4096;
/// What a part takes beside its rows, for each of its columns.
const PART_BYTES: usize = 128;

/// Of the value, and then of each key.
pub(super) fn row_fields(types: impl Iterator<Item = DataType>) -> Fields {
    types.enumerate().map(|(index, data_type)| Field::new(format!("c{index}"), data_type, true)).collect()
}

#[derive(Debug)]
pub(super) struct Ordered {
    fields: Fields,
    directions: Vec<SortOptions>,
    /// For `string_agg`.
    separator: Option<String>,
    skips_nulls: bool,
    result_type: DataType,
    /// Structs of the `fields`.
    parts: Vec<ArrayRef>,
    bytes: usize,
}

impl Ordered {
    pub fn new(call: &AccumulatorArgs) -> Result<Self> {
        let keys: Vec<_> = call.order_bys.iter().map(|key| key.expr.data_type(call.schema)).collect::<Result<_>>()?;
        let separator = call.exprs.get(1).map(|separator| {
            let text = separator.downcast_ref::<Literal>().and_then(|literal| literal.value().try_as_str()?);
            text.unwrap_or_default().to_owned()
        });
        // A call that was reversed has its keys reversed, and still means the order that was written.
        let direction = |options: SortOptions| if call.is_reversed { !options } else { options };
        Ok(Self {
            fields: row_fields([call.expr_fields[0].data_type().clone()].into_iter().chain(keys)),
            directions: call.order_bys.iter().map(|key| direction(key.options)).collect(),
            skips_nulls: call.ignore_nulls || separator.is_some(),
            separator,
            result_type: call.return_type().clone(),
            parts: Vec::new(),
            bytes: 0,
        })
    }

    fn push(&mut self, part: &ArrayRef) -> Result<()> {
        let part = without_other_rows(part)?;
        let separators = self.separator.as_ref().map_or(0, String::len) * part.len();
        self.bytes += array_bytes(&part) + separators + PART_BYTES * self.fields.len();
        self.parts.extend((!part.is_empty()).then_some(part));
        Ok(())
    }

    fn all_rows(&self) -> Result<ArrayRef> {
        if self.parts.is_empty() {
            return Ok(new_empty_array(&DataType::Struct(self.fields.clone())));
        }
        Ok(concat(&self.parts)?)
    }

    fn sorted_values(&self) -> Result<ArrayRef> {
        let rows = self.all_rows()?;
        let (values, keys) = rows.as_struct().columns().split_at(1);
        let fields = keys
            .iter()
            .zip(&self.directions)
            .map(|(key, it)| SortField::new_with_options(key.data_type().clone(), *it));
        let converter = RowConverter::new(fields.collect())?;
        let mut encoded = Vec::new();
        for step in slices(rows.len(), STEP_ROWS) {
            checkpoint::check()?;
            let keys: Vec<_> = keys.iter().map(|key| key.slice(step.start, step.len())).collect();
            encoded.push(converter.convert_columns(&keys)?);
        }
        let mut sorted = Vec::new();
        for step in stable_order(&encoded)?.chunks(STEP_ROWS) {
            checkpoint::check()?;
            let rows = UInt64Array::from_iter_values(step.iter().map(|row| *row as u64));
            // Each step's views would list all the buffers of the whole.
            sorted.push(compact_column(&take(&values[0], &rows, None)?)?);
        }
        Ok(concat(&sorted)?)
    }
}

/// A merge sort of the rows' numbers. All but the last of the `steps` have `STEP_ROWS`.
fn stable_order(steps: &[Rows]) -> Result<Vec<usize>> {
    let key = |row: usize| steps[row / STEP_ROWS].row(row % STEP_ROWS);
    let count = steps.iter().map(Rows::num_rows).sum();
    let mut order = Vec::with_capacity(count);
    for step in slices(count, STEP_ROWS) {
        checkpoint::check()?;
        order.extend(step.clone());
        order[step].sort_by_key(|row| key(*row));
    }
    let mut run_rows = STEP_ROWS;
    while run_rows < count {
        let mut merged = Vec::with_capacity(count);
        for pair in order.chunks(2 * run_rows) {
            let (mut left, mut right) = pair.split_at(run_rows.min(pair.len()));
            while !left.is_empty() || !right.is_empty() {
                if merged.len() % STEP_ROWS == 0 {
                    checkpoint::check()?;
                }
                let takes_right = left.first().is_none_or(|own| right.first().is_some_and(|it| key(*it) < key(*own)));
                merged.extend(if takes_right { &mut right } else { &mut left }.split_off_first());
            }
        }
        (order, run_rows) = (merged, 2 * run_rows);
    }
    Ok(order)
}

fn joined(texts: &ArrayRef, separator: &str) -> Result<String> {
    let mut joined = String::with_capacity(array_bytes(texts) + separator.len() * texts.len());
    for step in slices(texts.len(), STEP_ROWS) {
        checkpoint::check()?;
        let texts = cast(&texts.slice(step.start, step.len()), &DataType::Utf8View)?;
        for (row, text) in step.zip(texts.as_string_view().iter().flatten()) {
            joined.push_str(if row > 0 { separator } else { "" });
            joined.push_str(text);
        }
    }
    Ok(joined)
}

impl Accumulator for Ordered {
    /// The keys come last.
    fn update_batch(&mut self, arguments: &[ArrayRef]) -> Result<()> {
        let columns = arguments[..1].iter().chain(&arguments[arguments.len() - self.directions.len()..]);
        let columns = columns.zip(&self.fields).map(|(column, field)| cast(column, field.data_type()));
        let mut rows: ArrayRef =
            Arc::new(StructArray::try_new(self.fields.clone(), columns.collect::<Result<_, _>>()?, None)?);
        if self.skips_nulls && arguments[0].logical_null_count() > 0 {
            rows = filter(&rows, &is_not_null(&arguments[0])?)?;
        }
        self.push(&rows)
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        states[0].as_list::<i32>().iter().flatten().try_for_each(|rows| self.push(&rows))
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(vec![SingleRowListArrayBuilder::new(self.all_rows()?).build_list_scalar()])
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        if self.parts.is_empty() {
            return ScalarValue::try_new_null(&self.result_type);
        }
        let values = self.sorted_values()?;
        Ok(match &self.separator {
            Some(separator) => ScalarValue::LargeUtf8(Some(joined(&values, separator)?)),
            None => SingleRowListArrayBuilder::new(values).build_list_scalar(),
        })
    }

    /// Sorting copies the rows.
    fn size(&self) -> usize {
        size_of::<Self>() + 2 * self.bytes
    }
}
