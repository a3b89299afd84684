//! Finds the first row of each partition by an aggregate, which sorts nothing. That serves `DISTINCT ON`, and a
//! correlated subquery with `ORDER BY … LIMIT 1`.
//!
//! ```sql
//! SELECT k, a FROM t QUALIFY row_number() OVER (PARTITION BY k ORDER BY b) = 1
//! -- becomes
//! SELECT k, $top(a, b) FROM t GROUP BY k
//! ```
//!
//! If only the sort key itself is wanted, that is its `min` or `max`, which keep no rows.

use std::collections::HashMap;

use datafusion::functions_aggregate::expr_fn::bool_and;
use datafusion::logical_expr::{Expr, ExprSchemable, SortExpr, lit};

use super::each_node;
use super::extremes::{extreme, has_extremes};
use crate::algebra::expr::{self, as_column, choose, column};
use crate::algebra::{BoundQuery, ColumnTable, Id, Item, Rel, UseCounts};
use alula_core::error::Result;
use alula_core::exec::aggregate::{MOST_TOP_KEYS, top};

/// Each column's call compares the keys anew.
const MOST_COLUMNS: usize = 4;

pub(super) fn first_rows_as_groups(query: &mut BoundQuery) -> Result<()> {
    // A rewrite changes the counts, so all windows are looked at before the first.
    let uses = UseCounts::of_query(query);
    let mut used_above = HashMap::new();
    for tree in query.trees() {
        tree.for_each_node(&mut |node| {
            if let Rel::Filter { input: window, .. } = node
                && let Rel::Window { calls, .. } = &**window
                && let [position] = &calls[..]
            {
                used_above.insert(position.id.clone(), uses.used_above(window).into_iter().cloned().collect());
            }
        });
    }
    each_node(query, |node, columns| rewrite(node, &used_above, columns))
}

/// `used_above` has the columns that are used above each window, by the column that the window gives.
fn rewrite(node: &mut Rel, used_above: &HashMap<Id, Vec<Id>>, columns: &mut ColumnTable) -> Result<()> {
    let Rel::Filter { input: window, conditions } = node else { return Ok(()) };
    let Rel::Window { calls, .. } = &**window else { return Ok(()) };
    let [Item { id: position, expr: Expr::WindowFunction(call) }] = &calls[..] else { return Ok(()) };
    let is_first = [column(position).eq(lit(1_u64)), column(position).lt_eq(lit(1_u64))];
    let keys: Option<Vec<Id>> = call.params.partition_by.iter().map(|key| as_column(key).cloned()).collect();
    let mut order = call.params.order_by.clone();
    let has_fixed_width = |key: &Expr| !key.is_volatile() && key.get_type(columns).is_ok_and(|it| it.is_primitive());
    let is_orderable = (1..=MOST_TOP_KEYS).contains(&order.len()) && order.iter().all(|key| has_fixed_width(&key.expr));
    let keeps_first = call.fun.name() == "row_number" && conditions.iter().any(|it| is_first.contains(it));
    let Some(mut keys) = keys.filter(|keys| !keys.is_empty() && is_orderable && keeps_first) else { return Ok(()) };
    keys.sort_unstable();
    keys.dedup();

    let Some(used) = used_above.get(position) else { return Ok(()) };
    let values: Vec<Id> = used.iter().filter(|id| *id != position && !keys.contains(id)).cloned().collect();
    // A row's floats may differ from its group's key, by the sign of a zero.
    let is_exact = |key: &Id| expr::are_interchangeable(&column(key), &column(key), columns);
    if values.len() > MOST_COLUMNS
        || values.iter().any(|id| columns.type_of(id).is_nested())
        || !keys.iter().all(is_exact)
    {
        return Ok(());
    }
    conditions.retain(|condition| !is_first.contains(condition));
    let position = Item { id: position.clone(), expr: lit(1_u64) };
    let new_ids: HashMap<Id, Id> = values.iter().map(|id| (id.clone(), columns.add_like(id))).collect();
    let mut rows = window.inputs_mut()[0].take();
    rows.rename(&new_ids);
    order.iter_mut().for_each(|key| expr::rename(&mut key.expr, &new_ids));
    let (calls, mut items) = match (&values[..], &order[..]) {
        ([id], [key]) if key.expr == column(&new_ids[id]) && has_extremes(columns.type_of(id)) => {
            first_key(id, key, columns)?
        }
        _ => (values.into_iter().map(|id| Item { expr: top(column(&new_ids[&id]), &order), id }).collect(), Vec::new()),
    };
    items.push(position);
    *node = rows.aggregate(keys, calls).map(items).filter(std::mem::take(conditions));
    Ok(())
}

/// The calls, and the items over them, that give the first of the sort key's own values as `id`.
fn first_key(id: &Id, key: &SortExpr, columns: &mut ColumnTable) -> Result<(Vec<Item>, Vec<Item>)> {
    let extreme = extreme(&key.expr, key.asc);
    if !key.nulls_first {
        return Ok((vec![Item { id: id.clone(), expr: extreme }], Vec::new()));
    }
    let extreme = columns.add_item("extreme", extreme)?;
    let has_no_null = columns.add_item("has_no_null", bool_and(key.expr.clone().is_not_null()))?;
    let first = Item { id: id.clone(), expr: choose(column(&has_no_null.id), column(&extreme.id), None) };
    Ok((vec![extreme, has_no_null], vec![first]))
}
