//! Removes `DISTINCT` from aggregates by grouping on their arguments first.
//!
//! A distinct accumulator keeps all its values in one hash set, whose growth cannot be interrupted. With one distinct
//! argument, beside functions whose results can be combined:
//!
//! ```sql
//! SELECT k, count(DISTINCT a), max(c) FROM t GROUP BY k
//! -- becomes
//! SELECT k, count(a), max(v) FROM (SELECT k, a, max(c) AS v FROM t GROUP BY k, a) GROUP BY k
//! ```
//!
//! With several, or beside any other function:
//!
//! ```sql
//! SELECT k, count(DISTINCT a), count(DISTINCT b), stddev(c) FROM t GROUP BY k
//! -- becomes
//! SELECT k, count(a), count(b), first_value(v) FILTER (WHERE the set is (k))
//! FROM (SELECT k, a, b, stddev(c) AS v FROM t GROUP BY GROUPING SETS ((k, a), (k, b), (k))) GROUP BY k
//! ```
//!
//! If there are grouping sets already, each is extended so, and `grouping(k)` beside each key keeps them apart above.

use std::collections::{BTreeSet, HashSet};

use datafusion::functions_aggregate::first_last::first_value_udaf;
use datafusion::functions_aggregate::grouping::grouping_udaf;
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::{Expr, ExprFunctionExt, SortExpr, lit};

use super::partial::{Steps, can_be_split};
use crate::algebra::expr::{self, as_aggregate, choose, column};
use crate::algebra::{Aggregate, ColumnTable, Id, Item, Rel};
use alula_core::error::Result;
use alula_core::exec::aggregate::ignores_nulls;

/// A grouping set's id has one bit for each key.
const MAX_KEYS: usize = 63;
/// With more, the work of making each set outweighs that of its distinct accumulators.
const MAX_SETS: usize = 4096;

pub(super) fn distinct_as_groups(node: &mut Rel, columns: &mut ColumnTable) -> Result<()> {
    let Rel::Aggregate(aggregate) = node else { return Ok(()) };
    for call in &mut aggregate.calls {
        if let Expr::AggregateFunction(call) = &mut call.expr {
            call.params.distinct &= !matches!(call.func.name(), "min" | "max");
        }
    }
    let calls = || aggregate.calls.iter().filter_map(|call| as_aggregate(&call.expr));
    let Some(argument) = calls().find_map(distinct_argument) else { return Ok(()) };
    let suits_one_grouping = |call: &AggregateFunction| match distinct_argument(call) {
        Some(own) => own == argument && !own.is_volatile(),
        None => can_be_split(call, columns),
    };
    let separable = calls().filter(|call| distinct_argument(call).is_some()).count();
    let has_usable_sets = |sets: &Vec<Vec<Id>>| sets.len() * (separable + 1) <= MAX_SETS && all_differ(sets);
    if aggregate.sets.is_none() && calls().all(suits_one_grouping) {
        let results = group_by_argument(aggregate, argument, columns)?;
        node.replace(|groups| groups.map(results));
    } else if aggregate.keys.len() + separable <= MAX_KEYS && aggregate.sets.iter().all(has_usable_sets) {
        group_by_sets(aggregate, columns)?;
    }
    Ok(())
}

/// A set that is given twice gives its rows twice, and nothing would tell the two apart.
fn all_differ(sets: &[Vec<Id>]) -> bool {
    let mut seen = HashSet::new();
    sets.iter().all(|set| seen.insert(BTreeSet::from_iter(set)))
}

/// With the call's filter in it.
fn distinct_argument(call: &AggregateFunction) -> Option<Expr> {
    let params = &call.params;
    let collects = matches!(call.func.name(), "array_agg" | "string_agg");
    let is_by_value = |key: &SortExpr| collects && params.args.first() == Some(&key.expr);
    match (&params.args[..], &params.filter) {
        _ if !params.distinct || !params.order_by.iter().all(is_by_value) || params.null_treatment.is_some() => None,
        ([argument, Expr::Literal(..)], None) if collects => Some(argument.clone()),
        ([argument], None) => Some(argument.clone()),
        ([argument], Some(filter)) if ignores_nulls(call.func.name()) => {
            Some(choose(*filter.clone(), argument.clone(), None))
        }
        _ => None,
    }
}

/// The same call without `DISTINCT`, for a column that has each value of its `distinct_argument` once.
fn on_distinct_values(call: &AggregateFunction, values: &Id) -> AggregateFunction {
    let mut plain = call.clone();
    let params = &mut plain.params;
    (params.args[0], params.distinct, params.filter) = (column(values), false, None);
    params.order_by.iter_mut().for_each(|key| key.expr = column(values));
    plain
}

/// Returns the results that are left to compute above the aggregate.
fn group_by_argument(aggregate: &mut Aggregate, argument: Expr, columns: &mut ColumnTable) -> Result<Vec<Item>> {
    let argument = columns.add_item("distinct", argument)?;
    let mut steps = Steps::default();
    for call in aggregate.calls.drain(..) {
        match as_aggregate(&call.expr).filter(|it| it.params.distinct) {
            Some(distinct) => {
                let plain = on_distinct_values(distinct, &argument.id);
                steps.last.push(Item { expr: Expr::AggregateFunction(plain), id: call.id });
            }
            None => steps.split(call, columns)?,
        }
    }
    aggregate.calls = steps.last;
    let keys = aggregate.keys.iter().chain([&argument.id]).cloned().collect();
    aggregate.input.replace(|rows| rows.map(vec![argument]).aggregate(keys, steps.partial));
    Ok(steps.results)
}

fn group_by_sets(aggregate: &mut Aggregate, columns: &mut ColumnTable) -> Result<()> {
    let (mut arguments, mut others, mut calls) = (Vec::<Item>::new(), Vec::new(), Vec::new());
    for call in &mut aggregate.calls {
        let Some((function, argument)) = as_aggregate(&call.expr).and_then(|it| Some((it, distinct_argument(it)?)))
        else {
            others.push(call);
            continue;
        };
        let position = match arguments.iter().position(|known| known.expr == argument && !argument.is_volatile()) {
            Some(position) => position,
            None => {
                arguments.push(columns.add_item("distinct", argument)?);
                arguments.len() - 1
            }
        };
        columns.make_nullable(&arguments[position].id);
        let mut plain = on_distinct_values(function, &arguments[position].id);
        // The other sets have NULL in the argument's place.
        if !ignores_nulls(function.func.name()) {
            let is_left_out = grouping_of(&arguments[position].id, columns)?;
            plain.params.filter = Some(Box::new(column(&is_left_out.id).eq(lit(0_i32))));
            calls.push(is_left_out);
        }
        call.expr = Expr::AggregateFunction(plain);
    }

    let own_sets = aggregate.sets.take();
    let has_own_sets = own_sets.is_some();
    let mut sets = Vec::new();
    for set in own_sets.unwrap_or_else(|| vec![aggregate.keys.clone()]) {
        sets.extend(arguments.iter().map(|argument| set.iter().chain([&argument.id]).cloned().collect()));
        // Its groups are in the extended sets too, but for the one that an empty set has of no rows.
        if !others.is_empty() || has_own_sets && set.is_empty() {
            sets.push(set);
        }
    }
    let mut is_of_keys_alone = Vec::new();
    if !others.is_empty() {
        for argument in &arguments {
            let is_left_out = grouping_of(&argument.id, columns)?;
            is_of_keys_alone.push(column(&is_left_out.id).eq(lit(1_i32)));
            calls.push(is_left_out);
        }
    }
    for call in others {
        let value = columns.add_item(&call.id, std::mem::take(&mut call.expr))?;
        call.expr =
            first_value_udaf().call(vec![column(&value.id)]).filter(expr::all(is_of_keys_alone.clone())).build()?;
        calls.push(value);
    }
    let keys = aggregate.keys.iter().chain(arguments.iter().map(|argument| &argument.id)).cloned().collect();
    if has_own_sets {
        for key in aggregate.keys.clone() {
            let is_left_out = grouping_of(&key, columns)?;
            aggregate.keys.push(is_left_out.id.clone());
            calls.push(is_left_out);
        }
    }
    let input = Box::new(aggregate.input.take().map(arguments));
    *aggregate.input = Rel::Aggregate(Aggregate { input, keys, sets: Some(sets), calls });
    Ok(())
}

fn grouping_of(key: &Id, columns: &mut ColumnTable) -> Result<Item> {
    columns.add_item("grouping", grouping_udaf().call(vec![column(key)]))
}
