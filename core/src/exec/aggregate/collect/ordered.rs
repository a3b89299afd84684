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
use datafusion::physical_expr::{PhysicalExprRef, PhysicalSortExpr};

use crate::batch::{EncodedRows, STEP_ROWS, array_bytes, concat, gather, slices, without_other_rows};
use crate::runtime::checkpoint;

/// What a part takes beside its rows, for each of its columns.
const PART_BYTES: usize = 128;

/// Of the value, and then of each key.
pub(super) fn row_fields(types: impl Iterator<Item = DataType>) -> Fields {
    types.enumerate().map(|(index, data_type)| Field::new(format!("c{index}"), data_type, true)).collect()
}

#[derive(Debug)]
pub(super) enum Output {
    List,
    /// With this separator.
    Text(String),
    /// The value at this position, from 1 on, or from the end if it is negative.
    Nth(i64),
}

/// What a call collects, and makes of it.
#[derive(Debug)]
pub(super) struct Collection {
    pub fields: Fields,
    pub directions: Vec<SortOptions>,
    pub output: Output,
    pub skips_nulls: bool,
    pub result_type: DataType,
}

/// A separator, or a position.
pub(super) fn second_argument(arguments: &[PhysicalExprRef]) -> Option<&ScalarValue> {
    arguments.get(1)?.downcast_ref::<Literal>().map(Literal::value)
}

impl Output {
    pub fn of(function: &str, arguments: &[PhysicalExprRef]) -> Self {
        match (function, second_argument(arguments)) {
            ("array_agg", _) => Self::List,
            ("nth_value", Some(ScalarValue::Int64(Some(position)))) => Self::Nth(*position),
            (_, separator) => Self::Text(separator.and_then(|it| it.try_as_str()?).unwrap_or_default().to_owned()),
        }
    }
}

/// A call that was reversed has its keys reversed, and still means the order that was written.
pub(super) fn directions(keys: &[PhysicalSortExpr], is_reversed: bool) -> Vec<SortOptions> {
    keys.iter().map(|key| if is_reversed { !key.options } else { key.options }).collect()
}

impl Collection {
    /// The keys come last among the arguments.
    pub fn rows_of(&self, arguments: &[ArrayRef]) -> Result<StructArray> {
        let columns = arguments[..1].iter().chain(&arguments[arguments.len() - self.directions.len()..]);
        let columns = columns.zip(&self.fields).map(|(column, field)| cast(column, field.data_type()));
        Ok(StructArray::try_new(self.fields.clone(), columns.collect::<Result<_, _>>()?, None)?)
    }

    pub fn separator_bytes(&self) -> usize {
        if let Output::Text(separator) = &self.output { separator.len() } else { 0 }
    }
}

#[derive(Debug)]
pub(super) struct Ordered {
    collection: Collection,
    /// Structs of its `fields`.
    parts: Vec<ArrayRef>,
    rows: usize,
    bytes: usize,
}

impl Ordered {
    pub fn new(function: &str, call: &AccumulatorArgs) -> Result<Self> {
        let keys: Vec<_> = call.order_bys.iter().map(|key| key.expr.data_type(call.schema)).collect::<Result<_>>()?;
        let collection = Collection {
            fields: row_fields([call.expr_fields[0].data_type().clone()].into_iter().chain(keys)),
            directions: directions(call.order_bys, call.is_reversed),
            output: Output::of(function, call.exprs),
            skips_nulls: call.ignore_nulls || function == "string_agg",
            result_type: call.return_type().clone(),
        };
        Ok(Self { collection, parts: Vec::new(), rows: 0, bytes: 0 })
    }

    fn push(&mut self, part: &ArrayRef) -> Result<()> {
        let part = without_other_rows(part)?;
        let separator_bytes = self.collection.separator_bytes();
        self.bytes += array_bytes(&part) + separator_bytes * part.len() + PART_BYTES * self.collection.fields.len();
        self.rows += part.len();
        self.parts.extend((!part.is_empty()).then_some(part));
        match self.collection.output {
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
            return Ok(new_empty_array(&DataType::Struct(self.collection.fields.clone())));
        }
        Ok(concat(&self.parts)?)
    }

    fn order_of(&self, rows: &ArrayRef) -> Result<Vec<usize>> {
        if self.collection.directions.is_empty() {
            return Ok((0..rows.len()).collect());
        }
        Ok(EncodedRows::new(&rows.as_struct().columns()[1..], &self.collection.directions)?.order()?)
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
    fn update_batch(&mut self, arguments: &[ArrayRef]) -> Result<()> {
        let mut rows: ArrayRef = Arc::new(self.collection.rows_of(arguments)?);
        if self.collection.skips_nulls && arguments[0].logical_null_count() > 0 {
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
            return ScalarValue::try_new_null(&self.collection.result_type);
        }
        let rows = self.all_rows()?;
        let (values, order) = (rows.as_struct().column(0), self.order_of(&rows)?);
        match &self.collection.output {
            Output::List => Ok(SingleRowListArrayBuilder::new(gather(values, &order)?).build_list_scalar()),
            Output::Text(separator) => Ok(ScalarValue::LargeUtf8(Some(joined(&gather(values, &order)?, separator)?))),
            Output::Nth(position) => {
                let skipped = position.unsigned_abs() as usize - 1;
                match if *position > 0 { order.get(skipped) } else { order.iter().nth_back(skipped) } {
                    Some(row) => ScalarValue::try_from_array(values, *row),
                    None => ScalarValue::try_new_null(&self.collection.result_type),
                }
            }
        }
    }

    /// Sorting copies the rows.
    fn size(&self) -> usize {
        size_of::<Self>() + 2 * self.bytes
    }
}
