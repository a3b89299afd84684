//! Splits an aggregate into two steps, for `eager` and `distinct`, which need to group by more keys first.
//!
//! ```sql
//! SELECT k, count(a), max(b) FROM t GROUP BY k
//! -- becomes
//! SELECT k, coalesce(sum(n), 0), max(m) FROM (SELECT k, count(a) AS n, max(b) AS m FROM t GROUP BY k, j) GROUP BY k
//! ```
//!
//! It applies to `count`, `sum`, `min`, `max`, and `avg` of integers and floats, without `DISTINCT`. A partial sum gets
//! a wider type where it could overflow although the whole sum does not.

use arrow::datatypes::{DECIMAL128_MAX_PRECISION, DECIMAL256_MAX_PRECISION, DataType};
use datafusion::functions_aggregate::expr_fn::count;
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::{Expr, ExprSchemable, cast, lit};

use super::exact::WIDE_INTEGER;
use crate::algebra::expr::{choose, column};
use crate::algebra::{ColumnTable, Id, Item};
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

pub(super) fn can_be_split(call: &AggregateFunction, columns: &ColumnTable) -> bool {
    let is_averaged = |value: &Expr| {
        !value.is_volatile() && matches!(value.get_type(columns), Ok(DataType::Int64 | DataType::Float64))
    };
    let is_stable = call.params.filter.as_ref().is_none_or(|filter| !filter.is_volatile());
    match call.func.name() {
        _ if call.params.distinct => false,
        "avg" => is_stable && call.params.args.iter().all(is_averaged),
        name => matches!(name, "count" | "sum" | "min" | "max"),
    }
}

/// The value, as a type whose sum over any part of the rows fits.
pub(super) fn summable(value: Expr, columns: &ColumnTable) -> Result<Expr> {
    let is_small =
        |value: &Expr| value.get_type(columns).is_ok_and(|it| it.is_integer() && it.primitive_width() <= Some(2));
    Ok(match wider_type(&sum(value.clone()).get_type(columns)?) {
        // It takes 10^14 of these to fill 64 bits.
        Some(WIDE_INTEGER) if matches!(&value, Expr::Cast(widening) if is_small(&widening.expr)) => value,
        Some(wider) => cast(value, wider),
        None => value,
    })
}

impl Steps {
    pub fn split(&mut self, Item { id, mut expr }: Item, columns: &mut ColumnTable) -> Result<()> {
        let Expr::AggregateFunction(call) = &mut expr else { return Ok(()) };
        let function = call.func.clone();
        if function.name() == "avg" {
            return self.split_average(id, call, columns);
        }
        if function.name() == "sum" {
            call.params.args[0] = summable(std::mem::take(&mut call.params.args[0]), columns)?;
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

    fn split_average(&mut self, id: Id, call: &AggregateFunction, columns: &mut ColumnTable) -> Result<()> {
        let value = &call.params.args[0];
        let parts = [sum(summable(value.clone(), columns)?), count(value.clone())];
        let [total, rows] = parts.map(|mut part| -> Result<Expr> {
            if let Expr::AggregateFunction(part) = &mut part {
                part.params.filter.clone_from(&call.params.filter);
            }
            let partial = self.partial.push_mut(columns.add_item(&id, part)?);
            let whole = self.last.push_mut(columns.add_item(&id, sum(column(&partial.id)))?);
            Ok(column(&whole.id).cast_to(&DataType::Float64, columns)?)
        });
        // Where the count is zero, the sum is NULL.
        self.results.push(Item { id, expr: total? / rows? });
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
