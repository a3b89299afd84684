//! Computes an aggregate in two steps: for finer groups first, and then from their results.

use arrow::datatypes::DataType;
use datafusion::functions_aggregate::expr_fn::sum;
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::{ExprSchemable, lit};

use crate::algebra::expr::{as_aggregate, choose, column};
use crate::algebra::{ColumnTable, Item};
use crate::error::Result;

#[derive(Default)]
pub(super) struct Steps {
    /// The calls for the finer groups.
    pub partial: Vec<Item>,
    /// The calls that take their results.
    pub last: Vec<Item>,
    /// What is left to compute above those.
    pub results: Vec<Item>,
}

pub(super) fn can_be_split(call: &AggregateFunction) -> bool {
    !call.params.distinct && matches!(call.func.name(), "count" | "sum" | "min" | "max")
}

impl Steps {
    pub fn split(&mut self, Item { id, expr }: Item, columns: &mut ColumnTable) -> Result<()> {
        let Some(function) = as_aggregate(&expr).map(|call| call.func.clone()) else { return Ok(()) };
        let partial = columns.add_item(&id, expr)?;
        if matches!(function.name(), "min" | "max") {
            self.last.push(Item { id, expr: function.call(vec![column(&partial.id)]) });
        } else {
            let total = columns.add_item(&id, sum(column(&partial.id)))?;
            let mut expr = column(&total.id).cast_to(&DataType::clone(columns.type_of(&id)), columns)?;
            // The sum of no rows is NULL, but their count is zero.
            if function.name() == "count" {
                expr = choose(expr.clone().is_null(), lit(0_i64), Some(expr));
            }
            self.last.push(total);
            self.results.push(Item { id, expr });
        }
        self.partial.push(partial);
        Ok(())
    }
}
