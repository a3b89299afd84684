//! Computes sums that differ only by a constant from one sum and one count, instead of with an accumulator for each.
//!
//! ```sql
//! SELECT sum(x + 1), sum(x + 2) FROM t
//! -- becomes
//! SELECT s + 1 * n, s + 2 * n FROM (SELECT sum(x) AS s, count(x) AS n FROM t)
//! ```
//!
//! It applies where two or more such sums, without `DISTINCT` or `FILTER`, have the same integer `x`. Floats would
//! round differently. The arithmetic is done in decimals, since `sum(x)` may overflow where `sum(x + -1)` does not.

use std::collections::HashMap;

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::functions_aggregate::expr_fn::count;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator, cast, lit};

use super::exact::WIDE_INTEGER;
use super::partial::summable;
use crate::algebra::expr::{as_aggregate, column};
use crate::algebra::{Aggregate, ColumnTable, Item, Rel};
use alula_core::error::Result;
use alula_core::exec::aggregate::sum;

pub(super) fn share_sums(node: &mut Rel, columns: &mut ColumnTable) -> Result<()> {
    let Rel::Aggregate(Aggregate { calls, .. }) = node else { return Ok(()) };
    let mut uses: HashMap<Expr, usize> = HashMap::new();
    for (value, _) in calls.iter().filter_map(as_shifted_sum) {
        *uses.entry(value.clone()).or_default() += 1;
    }
    let (mut shared, mut items) = (HashMap::new(), Vec::new());
    for call in std::mem::take(calls) {
        let Some((value, shift)) = as_shifted_sum(&call).filter(|(value, _)| uses[value] > 1) else {
            calls.push(call);
            continue;
        };
        if !shared.contains_key(value) {
            let total = columns.add_item("sum", sum(summable(value.clone(), columns)?))?;
            let rows = columns.add_item("count", count(value.clone()))?;
            let is_narrow = *columns.type_of(&total.id) == DataType::Int64;
            let wide_total = if is_narrow { cast(column(&total.id), WIDE_INTEGER) } else { column(&total.id) };
            shared.insert(value.clone(), (wide_total, column(&rows.id)));
            calls.extend([total, rows]);
        }
        let (total, rows) = shared[value].clone();
        let shifts = lit(ScalarValue::from(shift).cast_to(&WIDE_INTEGER)?) * cast(rows, WIDE_INTEGER);
        items.push(Item { id: call.id, expr: cast(total + shifts, DataType::Int64) });
    }
    node.replace(|aggregate| aggregate.map(items));
    Ok(())
}

/// The two terms in `sum(value + shift)`.
fn as_shifted_sum(call: &Item) -> Option<(&Expr, i64)> {
    let call = as_aggregate(&call.expr).filter(|call| call.func.name() == "sum")?;
    let [Expr::BinaryExpr(BinaryExpr { left, op: Operator::Plus, right })] = &call.params.args[..] else { return None };
    let ((value, Expr::Literal(ScalarValue::Int64(Some(shift)), _))
    | (Expr::Literal(ScalarValue::Int64(Some(shift)), _), value)) = (&**left, &**right)
    else {
        return None;
    };
    (!call.params.distinct && call.params.filter.is_none() && !value.is_volatile()).then_some((value, *shift))
}
