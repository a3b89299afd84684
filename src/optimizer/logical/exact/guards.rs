//! Keeps an argument that can fail from the rows that are ruled out.
//!
//! ```sql
//! SELECT sum(8 / n) FILTER (WHERE n <> 0), bool_or(n = 0 OR 8 / n > 2) FROM t
//! -- becomes
//! SELECT sum(CASE WHEN f THEN 8 / n END) FILTER (WHERE f), bool_or(v)
//! FROM (SELECT n, n <> 0 AS f, n = 0 OR 8 / n > 2 AS v FROM t)
//! ```
//!
//! An operator evaluates a call's arguments before its filter. And of DataFusion's operators, only filters and
//! projections can be made to stop early in an `AND` or an `OR`, or to take fewer rows if functions make too much.

use datafusion::logical_expr::{BinaryExpr, Expr, ExprSchemable};

use crate::algebra::expr::{any_part, as_column, choose, column, may_fail};
use crate::algebra::{ColumnTable, Item, Rel};
use alula_core::error::Result;
use alula_core::types::fixed_bytes;

pub(super) fn guard_arguments(node: &mut Rel, columns: &mut ColumnTable) -> Result<()> {
    if !matches!(node, Rel::Aggregate(_) | Rel::Window { .. } | Rel::Sort { .. }) {
        return Ok(());
    }
    let (mut filters, mut values) = (Vec::new(), Vec::new());
    for expr in node.exprs_mut() {
        let (mut arguments, filter): (Vec<&mut Expr>, _) = match expr {
            Expr::AggregateFunction(call) => {
                let keys = call.params.order_by.iter_mut().map(|key| &mut key.expr);
                (call.params.args.iter_mut().chain(keys).collect(), call.params.filter.as_deref_mut())
            }
            Expr::WindowFunction(call) => (call.params.args.iter_mut().collect(), call.params.filter.as_deref_mut()),
            key => (vec![key], None),
        };
        arguments.retain(|argument| may_fail(argument, columns));
        if let Some(filter) = filter.filter(|filter| !arguments.is_empty() || needs_short_circuit(filter, columns)) {
            compute_first(filter, &mut filters, columns)?;
            for argument in &mut arguments {
                **argument = choose(filter.clone(), std::mem::take(argument), None);
            }
        }
        for argument in arguments {
            if needs_short_circuit(argument, columns) || makes_text_or_lists(argument, columns) {
                compute_first(argument, &mut values, columns)?;
            }
        }
    }
    node.inputs_mut()[0].replace(|input| input.map(filters).map(values));
    Ok(())
}

fn needs_short_circuit(expr: &Expr, columns: &ColumnTable) -> bool {
    let is_junction = |part: &Expr| matches!(part, Expr::BinaryExpr(BinaryExpr { op, .. }) if op.is_logic_operator());
    any_part(expr, is_junction) && may_fail(expr, columns)
}

fn makes_text_or_lists(expr: &Expr, columns: &ColumnTable) -> bool {
    let is_of_any_size = |call: &Expr| call.get_type(columns).is_ok_and(|it| fixed_bytes(&it).is_none());
    any_part(expr, |part| matches!(part, Expr::ScalarFunction(_)) && is_of_any_size(part))
}

/// Makes it a column, which is added to the `items` unless they have it.
fn compute_first(expr: &mut Expr, items: &mut Vec<Item>, columns: &mut ColumnTable) -> Result<()> {
    if as_column(expr).is_none() {
        let id = match items.iter().find(|item| item.expr == *expr && !expr.is_volatile()) {
            Some(known) => known.id.clone(),
            None => items.push_mut(columns.add_item("value", std::mem::take(expr))?).id.clone(),
        };
        *expr = column(&id);
    }
    Ok(())
}
