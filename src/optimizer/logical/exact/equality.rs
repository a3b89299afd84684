//! Hands the canonical form of a float or an interval to everything that compares, sorts or hashes it.
//!
//! ```sql
//! SELECT x, max(y) FROM t WHERE x < z GROUP BY x
//! -- becomes
//! SELECT k, $from_ordinal(max($ordinal(y))) FROM t WHERE $canonical(x) < $canonical(z) GROUP BY $canonical(x) AS k
//! ```

use std::collections::HashMap;

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::functions_aggregate::first_last::first_value_udaf;
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::{BinaryExpr, Expr, ExprSchemable, Operator, SortExpr, lit};

use crate::algebra::expr::{self, as_aggregate, choose, column, compared_operands};
use crate::algebra::{Aggregate, ColumnTable, Id, Item, Rel};
use alula_core::error::Result;
use alula_core::exec::aggregate::top_function;
use alula_core::kernels::equality::{
    CANONICAL, FROM_ORDINAL, LABELLED, NULL_IF, ORDINAL, canonical, has_equal_forms, has_ordinals, holds_intervals,
};

/// The scalar functions that compare their arguments, or the items of those.
const COMPARING: [&str; 21] = [
    "array_distinct",
    "array_except",
    "array_has",
    "array_has_all",
    "array_has_any",
    "array_intersect",
    "array_max",
    "array_min",
    "array_position",
    "array_positions",
    "array_remove",
    "array_remove_all",
    "array_remove_n",
    "array_replace",
    "array_replace_all",
    "array_replace_n",
    "array_sort",
    "array_union",
    "greatest",
    "least",
    "map_extract",
];

fn make_canonical(value: &mut Expr, columns: &ColumnTable) -> Result<()> {
    if has_equal_forms(&value.get_type(columns)?) {
        *value = match std::mem::take(value) {
            Expr::Literal(constant, _) => lit(ScalarValue::try_from_array(&canonical(&constant.to_array()?)?, 0)?),
            other => CANONICAL.call([other]),
        };
    }
    Ok(())
}

fn make_ordinal(value: &mut Expr) {
    *value = ORDINAL.call([std::mem::take(value)]);
}

/// Arrow puts the NULLs within a value first in a comparison, and in a sort wherever NULL values go.
fn is_ordered_by_parts(value: &Expr, columns: &ColumnTable) -> bool {
    value.get_type(columns).is_ok_and(|it| it.is_nested() && has_ordinals(&it))
}

fn make_sort_key(key: &mut SortExpr, columns: &ColumnTable) -> Result<()> {
    if key.asc == key.nulls_first && is_ordered_by_parts(&key.expr, columns) {
        make_ordinal(&mut key.expr);
    }
    make_canonical(&mut key.expr, columns)
}

/// For one node of an expression.
pub(super) fn compare_in_expr(mut expr: Expr, columns: &ColumnTable) -> Result<Expr> {
    if let Expr::ScalarFunction(call) = &mut expr {
        return Ok(compare_in_function(call, columns)?.unwrap_or(expr));
    }
    if let Expr::BinaryExpr(BinaryExpr { left, op, right }) = &mut expr
        && matches!(op, Operator::Lt | Operator::LtEq | Operator::Gt | Operator::GtEq)
        && is_ordered_by_parts(right, columns)
    {
        [left, right].into_iter().for_each(|operand| make_ordinal(operand));
    }
    let operands = compared_operands(&mut expr);
    // They have one type.
    if operands.first().is_some_and(|first| first.get_type(columns).is_ok_and(|it| has_equal_forms(&it))) {
        operands.into_iter().try_for_each(|operand| make_canonical(operand, columns))?;
    }
    Ok(expr)
}

/// Returns what takes the call's place, if anything does.
fn compare_in_function(call: &mut ScalarFunction, columns: &ColumnTable) -> Result<Option<Expr>> {
    let ScalarFunction { func, args } = call;
    match (func.name(), args.last()) {
        ("nullif", Some(last)) if last.get_type(columns).is_ok_and(|it| it.is_nested() || has_equal_forms(&it)) => {
            return Ok(Some(NULL_IF.call(std::mem::take(args))));
        }
        ("greatest" | "least", Some(last)) if has_ordinals(&last.get_type(columns)?) => {
            let data_type = last.get_type(columns)?;
            let ordinals = args.drain(..).map(|value| ORDINAL.call([value])).collect();
            return FROM_ORDINAL.call_as(func.call(ordinals), &data_type).map(Some);
        }
        ("get_field", Some(key)) if has_equal_forms(&key.get_type(columns)?) => {
            args.iter_mut().try_for_each(|it| make_canonical(it, columns))?;
        }
        (name, _) if COMPARING.contains(&name) => args.iter_mut().try_for_each(|it| make_canonical(it, columns))?,
        _ => {}
    }
    Ok(None)
}

/// For the keys of an operator, and its aggregates. A join's keys are comparisons until they are lowered.
pub(super) fn compare_in_operator(node: &mut Rel, columns: &mut ColumnTable) -> Result<()> {
    let mut results = Vec::new();
    if let Rel::Aggregate(Aggregate { calls, .. }) | Rel::Window { calls, .. } = node {
        for call in calls {
            results.extend(compare_in_call(call, columns)?);
        }
    }
    match node {
        Rel::Sort { keys, .. } => keys.iter_mut().try_for_each(|key| make_sort_key(key, columns))?,
        Rel::Asof(join) => {
            join.times.iter_mut().filter(|time| is_ordered_by_parts(time, columns)).for_each(make_ordinal);
            node.exprs_mut().into_iter().try_for_each(|operand| make_canonical(operand, columns))?;
        }
        Rel::Map { items, .. } => {
            for item in items.iter_mut().filter(|item| item.expr.is_volatile()) {
                item.expr = LABELLED.call([std::mem::take(&mut item.expr), lit(&item.id)]);
            }
        }
        Rel::Aggregate(aggregate) => results.extend(group_by_canonical_keys(aggregate, columns)?),
        _ => {}
    }
    node.replace(|node| node.map(results));
    Ok(())
}

/// Returns what is left to compute above the operator.
fn compare_in_call(Item { id, expr }: &mut Item, columns: &mut ColumnTable) -> Result<Option<Item>> {
    let (name, arguments, order, is_distinct) = match expr {
        Expr::AggregateFunction(call) => {
            (call.func.name(), &mut call.params.args, &mut call.params.order_by[..], call.params.distinct)
        }
        Expr::WindowFunction(call) => {
            let params = &mut call.params;
            let keys = params.partition_by.iter_mut().chain(params.order_by.iter_mut().map(|key| &mut key.expr));
            keys.into_iter().try_for_each(|key| make_canonical(key, columns))?;
            (call.fun.name(), &mut params.args, &mut [][..], params.distinct)
        }
        _ => return Ok(None),
    };
    let data_type = arguments.first().map_or(Ok(DataType::Null), |first| first.get_type(columns))?;
    let is_extreme = matches!(name, "min" | "max");
    if is_extreme && has_ordinals(&data_type) {
        make_ordinal(&mut arguments[0]);
        let ordinal = columns.add_item(id, std::mem::take(expr))?;
        let value = FROM_ORDINAL.call_as(column(&ordinal.id), &data_type)?;
        *expr = ordinal.expr;
        return Ok(Some(Item { id: std::mem::replace(id, ordinal.id), expr: value }));
    }
    // Intervals that are added up must keep their form, so the sum finds the equal ones itself.
    if is_distinct && matches!(name, "sum" | "avg") && holds_intervals(&data_type) {
        return Ok(None);
    }
    let compares = ["median", "percentile_cont", "approx_distinct"].iter().any(|family| name.contains(family));
    let compared = match name {
        _ if name == top_function().name() => &mut arguments[1..],
        _ if is_distinct || is_extreme || compares => &mut arguments[..],
        _ => &mut [],
    };
    let keys = order.iter_mut().map(|key| &mut key.expr);
    compared.iter_mut().chain(keys).try_for_each(|value| make_canonical(value, columns))?;
    Ok(None)
}

/// Returns the items that give the old keys their values.
fn group_by_canonical_keys(aggregate: &mut Aggregate, columns: &mut ColumnTable) -> Result<Vec<Item>> {
    let (mut new_keys, mut old_keys, mut new_ids) = (Vec::new(), Vec::new(), HashMap::<Id, Id>::new());
    for id in &aggregate.keys {
        if !has_equal_forms(columns.type_of(id)) || new_ids.contains_key(id) {
            continue;
        }
        let key = Item { id: columns.add_like(id), expr: CANONICAL.call([column(id)]) };
        let mut value = column(&key.id);
        if holds_intervals(columns.type_of(id)) {
            let first = columns.add_item(id, first_value_udaf().call(vec![column(id)]))?;
            // A grouping set that leaves the key out makes it NULL.
            value = choose(value.is_not_null(), column(&first.id), None);
            aggregate.calls.push(first);
        }
        old_keys.push(Item { id: id.clone(), expr: value });
        new_ids.insert(id.clone(), key.id.clone());
        new_keys.push(key);
    }
    for id in aggregate.keys.iter_mut().chain(aggregate.sets.iter_mut().flatten().flatten()) {
        if let Some(new) = new_ids.get(id) {
            id.clone_from(new);
        }
    }
    for call in &mut aggregate.calls {
        if as_aggregate(&call.expr).is_some_and(|call| call.func.name() == "grouping") {
            expr::rename(&mut call.expr, &new_ids);
        }
    }
    aggregate.input.replace(|rows| rows.map(new_keys));
    Ok(old_keys)
}
