//! Evaluates a scan's condition on partition values alone, to skip the folders and files in which no row can pass it.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{Field, Schema};
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::{BinaryExpr, NotExpr};
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr_common::physical_expr::is_volatile;

use crate::error::Result;
use crate::runtime::{checkpoint, new_batch};

/// For each partition, whether a row of it may pass. `values` has an array for each of the `columns`, of which there is
/// at least one. A column whose values are not known has the null type.
pub(super) fn may_pass(condition: &PhysicalExprRef, columns: &Schema, values: Vec<ArrayRef>) -> Result<BooleanBuffer> {
    let field = |(field, values): (&Arc<Field>, &ArrayRef)| Field::new(field.name(), values.data_type().clone(), true);
    let schema = Schema::new(columns.fields().iter().zip(&values).map(field).collect::<Vec<_>>());
    let partitions = values[0].len();
    may_be(true, condition, &new_batch(&Arc::new(schema), values, partitions)?)
}

/// For each partition, whether the condition can have this `outcome` in some row of it.
fn may_be(outcome: bool, condition: &PhysicalExprRef, partitions: &RecordBatch) -> Result<BooleanBuffer> {
    checkpoint::check()?;
    if let Some(not) = condition.downcast_ref::<NotExpr>() {
        return may_be(!outcome, not.arg(), partitions);
    }
    if let Some(both) = condition.downcast_ref::<BinaryExpr>().filter(|both| both.op().is_logic_operator()) {
        let (left, right) = (may_be(outcome, both.left(), partitions)?, may_be(outcome, both.right(), partitions)?);
        return Ok(if outcome == (*both.op() == Operator::And) { &left & &right } else { &left | &right });
    }
    let is_known =
        collect_columns(condition).iter().all(|column| !partitions.column(column.index()).data_type().is_null());
    // Where evaluating fails, the rows are read, and the operator that has the filter fails if it gets that far.
    let values = (is_known && !is_volatile(condition))
        .then(|| condition.evaluate(partitions).and_then(|values| values.into_array(partitions.num_rows())).ok())
        .flatten();
    Ok(match values.as_ref().and_then(|values| values.as_boolean_opt()) {
        Some(values) => values.iter().map(|value| value == Some(outcome)).collect(),
        None => BooleanBuffer::new_set(partitions.num_rows()),
    })
}
