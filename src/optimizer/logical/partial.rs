//! Splits an aggregate into two steps, for `eager` and `distinct`, which need to group by more keys first.
//!
//! ```sql
//! SELECT k, count(a), max(b) FROM t GROUP BY k
//! -- becomes
//! SELECT k, coalesce(sum(n), 0), max(m) FROM (SELECT k, count(a) AS n, max(b) AS m FROM t GROUP BY k, j) GROUP BY k
//! ```
//!
//! It applies to `count`, `sum`, `min` and `max` without `DISTINCT`. A partial sum gets a wider type where it could
//! overflow although the whole sum does not.

use arrow::datatypes::{DECIMAL128_MAX_PRECISION, DECIMAL256_MAX_PRECISION, DataType};
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::{Expr, ExprSchemable, cast, lit};

use super::exact::WIDE_INTEGER;
use crate::algebra::expr::{choose, column};
use crate::algebra::{ColumnTable, Item};
use alula_core::error::Result;
use alula_core::exec::aggregate::sum;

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
    pub fn split(&mut self, Item { id, mut expr }: Item, columns: &mut ColumnTable) -> Result<()> {
        let Expr::AggregateFunction(call) = &mut expr else { return Ok(()) };
        let function = call.func.clone();
        if function.name() == "sum"
            && let Some(wider) = wider_type(columns.type_of(&id))
        {
            call.params.args[0] = cast(std::mem::take(&mut call.params.args[0]), wider);
        }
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

/// For a sum of this type, if that of a finer group could overflow where the whole does not.
fn wider_type(sum: &DataType) -> Option<DataType> {
    match sum {
        DataType::Int64 => Some(WIDE_INTEGER),
        DataType::Decimal128(DECIMAL128_MAX_PRECISION, scale) => {
            Some(DataType::Decimal256(DECIMAL256_MAX_PRECISION, *scale))
        }
        _ => None,
    }
}
