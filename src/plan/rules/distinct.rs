//! Removes `DISTINCT` from aggregates by grouping on their arguments first.
//!
//! A distinct accumulator keeps all its values in one hash set, whose growth cannot be interrupted. DataFusion's own
//! rule handles one distinct argument. This one handles several, and any other aggregates beside them:
//!
//! ```sql
//! SELECT k, count(DISTINCT a), count(DISTINCT b), avg(c) FROM t GROUP BY k
//! -- becomes
//! SELECT k, count(a), count(b), first_value(v) FILTER (WHERE the set is (k))
//! FROM (SELECT k, a, b, avg(c) AS v FROM t GROUP BY GROUPING SETS ((k, a), (k, b), (k))) GROUP BY k
//! ```

use std::sync::Arc;

use datafusion::common::tree_node::Transformed;
use datafusion::common::{Column, ScalarValue};
use datafusion::error::Result;
use datafusion::functions_aggregate::first_last::first_value_udaf;
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::{
    Aggregate, Expr, ExprFunctionExt, ExprSchemable, LogicalPlan, LogicalPlanBuilder, grouping_set, ident, lit, when,
};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

/// A grouping set's id has one bit for each key.
const MAX_KEYS: usize = 63;

/// Whether an aggregate skips the rows in which its first argument is NULL.
pub(super) fn ignores_nulls(function: &str) -> bool {
    matches!(function, "count" | "sum" | "avg" | "min" | "max" | "median" | "stddev" | "stddev_pop" | "var" | "var_pop")
}

#[derive(Debug)]
pub(super) struct DistinctAsGroups;

impl OptimizerRule for DistinctAsGroups {
    fn name(&self) -> &str {
        "distinct_as_groups"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::TopDown)
    }

    fn rewrite(&self, plan: LogicalPlan, config: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        match &plan {
            LogicalPlan::Aggregate(aggregate) if applies_to(aggregate) => {
                regroup(aggregate, config).map(Transformed::yes)
            }
            _ => Ok(Transformed::no(plan)),
        }
    }
}

fn as_distinct(expr: &Expr) -> Option<&AggregateFunction> {
    match expr {
        Expr::Alias(alias) => as_distinct(&alias.expr),
        Expr::AggregateFunction(call) => {
            let params = &call.params;
            let is_plain = params.args.len() == 1 && params.order_by.is_empty() && ignores_nulls(call.func.name());
            (params.distinct && is_plain).then_some(call)
        }
        _ => None,
    }
}

fn applies_to(aggregate: &Aggregate) -> bool {
    let distinct = aggregate.aggr_expr.iter().filter_map(as_distinct).count();
    let has_sets = matches!(aggregate.group_expr.as_slice(), [Expr::GroupingSet(_)]);
    distinct > 0 && !has_sets && aggregate.group_expr.len() + distinct <= MAX_KEYS
}

fn regroup(aggregate: &Aggregate, config: &dyn OptimizerConfig) -> Result<LogicalPlan> {
    let Aggregate { input, group_expr, aggr_expr, schema, .. } = aggregate;
    let mut inputs: Vec<Expr> = input.schema().columns().into_iter().map(Expr::Column).collect();
    let fresh_name = || config.alias_generator().next("__distinct");
    let mut add_input = |expr: Expr| {
        let name = fresh_name();
        inputs.push(expr.alias(&name));
        ident(name)
    };
    let keys: Vec<_> = group_expr.iter().map(|key| add_input(key.clone().unalias())).collect();
    let mut arguments = Vec::new();
    for call in aggr_expr.iter().filter_map(as_distinct) {
        let argument = call.params.args[0].clone();
        arguments.push(add_input(match &call.params.filter {
            Some(filter) => when(Expr::clone(filter), argument).end()?,
            None => argument,
        }));
    }
    let inputs = LogicalPlanBuilder::new_from_arc(Arc::clone(input)).project(inputs)?;

    let others: Vec<_> =
        aggr_expr.iter().filter(|expr| as_distinct(expr).is_none()).map(|expr| (expr, fresh_name())).collect();
    let with_argument = arguments.iter().map(|argument| [&keys[..], std::slice::from_ref(argument)].concat());
    // Each key is in one of the other sets too, so the set of keys alone is needed only for the other aggregates.
    let sets = with_argument.chain((!others.is_empty()).then(|| keys.clone())).collect();
    let partial_results = others.iter().map(|(expr, name)| Expr::clone(expr).unalias().alias(name));
    let by_sets = inputs.aggregate([grouping_set(sets)], partial_results)?;

    // The arguments are the last keys, and an id has a bit set for each key that is left out.
    let id = ident(Aggregate::INTERNAL_GROUPING_ID);
    let of_keys_alone = ScalarValue::from((1_u64 << arguments.len()) - 1).cast_to(&id.get_type(by_sets.schema())?)?;
    let (mut arguments, mut others) = (arguments.into_iter(), others.into_iter());
    let mut results = Vec::new();
    for expr in aggr_expr {
        results.push(match as_distinct(expr) {
            Some(call) => call.func.call(arguments.next().into_iter().collect()),
            None => {
                let value = first_value_udaf().call(others.next().map(|(_, name)| ident(name)).into_iter().collect());
                value.filter(id.clone().eq(lit(of_keys_alone.clone()))).build()?
            }
        });
    }
    let by_keys = by_sets.aggregate(keys, results)?;

    let renamed = by_keys.schema().columns().into_iter().zip(schema.columns());
    let outputs: Vec<_> =
        renamed.map(|(now, Column { relation, name, .. })| Expr::Column(now).alias_qualified(relation, name)).collect();
    by_keys.project(outputs)?.build()
}
