//! `array_agg` and `string_agg` with `ORDER BY`, and `nth_value`. The values stay in arrays beside their keys, and are
//! sorted at the end. `nth_value` also sorts whenever it holds twice the rows that it needs, and drops the rest.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StructArray, new_empty_array};
use arrow::compute::{SortOptions, cast, filter, is_not_null};
use arrow::datatypes::{DataType, Field, Fields};
use datafusion::common::ScalarValue;
use datafusion::common::utils::SingleRowListArrayBuilder;
use datafusion::error::Result;
use datafusion::logical_expr::Accumulator;
use datafusion::logical_expr::function::AccumulatorArgs;
use datafusion::physical_expr::expressions::Literal;

use crate::batch::{EncodedRows, STEP_ROWS, array_bytes, concat, gather, slices, without_other_rows};
use crate::runtime::checkpoint;

/// What a part takes beside its rows, for each of its columns.
const PART_BYTES: usize = 128;

/// Of the value, and then of each key.
pub(super) fn row_fields(types: impl Iterator<Item = DataType>) -> Fields {
    types.enumerate().map(|(index, data_type)| Field::new(format!("c{index}"), data_type, true)).collect()
}

#[derive(Debug)]
enum Output {
    List,
    /// With this separator.
    Text(String),
    /// The value at this position, from 1 on, or from the end if it is negative.
    Nth(i64),
}

#[derive(Debug)]
pub(super) struct Ordered {
    fields: Fields,
    directions: Vec<SortOptions>,
    output: Output,
    skips_nulls: bool,
    result_type: DataType,
    /// Structs of the `fields`.
    parts: Vec<ArrayRef>,
    rows: usize,
    bytes: usize,
}

impl Ordered {
    pub fn new(function: &str, call: &AccumulatorArgs) -> Result<Self> {
        let keys: Vec<_> = call.order_bys.iter().map(|key| key.expr.data_type(call.schema)).collect::<Result<_>>()?;
        let second = call.exprs.get(1).and_then(|it| it.downcast_ref::<Literal>()).map(Literal::value);
        let output = match (function, second) {
            ("array_agg", _) => Output::List,
            ("nth_value", Some(ScalarValue::Int64(Some(position)))) => Output::Nth(*position),
            _ => Output::Text(second.and_then(|it| it.try_as_str()?).unwrap_or_default().to_owned()),
        };
        // A call that was reversed has its keys reversed, and still means the order that was written.
        let direction = |options: SortOptions| if call.is_reversed { !options } else { options };
        Ok(Self {
            fields: row_fields([call.expr_fields[0].data_type().clone()].into_iter().chain(keys)),
            directions: call.order_bys.iter().map(|key| direction(key.options)).collect(),
            skips_nulls: call.ignore_nulls || matches!(output, Output::Text(_)),
            output,
            result_type: call.return_type().clone(),
            parts: Vec::new(),
            rows: 0,
            bytes: 0,
        })
    }

    fn push(&mut self, part: &ArrayRef) -> Result<()> {
        let part = without_other_rows(part)?;
        let separator_bytes = if let Output::Text(separator) = &self.output { separator.len() } else { 0 };
        self.bytes += array_bytes(&part) + separator_bytes * part.len() + PART_BYTES * self.fields.len();
        self.rows += part.len();
        self.parts.extend((!part.is_empty()).then_some(part));
        match self.output {
            Output::Nth(position) if self.rows as u64 / 2 > position.unsigned_abs() => self.keep_up_to(position),
            _ => Ok(()),
        }
    }

    /// Drops the rows that lie beyond a position, seen from the end that it counts from.
    fn keep_up_to(&mut self, position: i64) -> Result<()> {
        let (rows, count) = (self.all_rows()?, position.unsigned_abs() as usize);
        let order = self.order_of(&rows)?;
        let kept = if position > 0 { &order[..count] } else { &order[order.len() - count..] };
        (self.parts, self.rows, self.bytes) = (Vec::new(), 0, 0);
        self.push(&gather(&rows, kept)?)
    }

    fn all_rows(&self) -> Result<ArrayRef> {
        if self.parts.is_empty() {
            return Ok(new_empty_array(&DataType::Struct(self.fields.clone())));
        }
        Ok(concat(&self.parts)?)
    }

    fn order_of(&self, rows: &ArrayRef) -> Result<Vec<usize>> {
        if self.directions.is_empty() {
            return Ok((0..rows.len()).collect());
        }
        Ok(EncodedRows::new(&rows.as_struct().columns()[1..], &self.directions)?.order()?)
    }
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
        let rows = self.all_rows()?;
        let (values, order) = (rows.as_struct().column(0), self.order_of(&rows)?);
        match &self.output {
            Output::List => Ok(SingleRowListArrayBuilder::new(gather(values, &order)?).build_list_scalar()),
            Output::Text(separator) => Ok(ScalarValue::LargeUtf8(Some(joined(&gather(values, &order)?, separator)?))),
            Output::Nth(position) => {
                let skipped = position.unsigned_abs() as usize - 1;
                match if *position > 0 { order.get(skipped) } else { order.iter().nth_back(skipped) } {
                    Some(row) => ScalarValue::try_from_array(values, *row),
                    None => ScalarValue::try_new_null(&self.result_type),
                }
            }
        }
    }

    /// Sorting copies the rows.
    fn size(&self) -> usize {
        size_of::<Self>() + 2 * self.bytes
    }
}
