//! Makes joins that differ only in the columns they give equal, so that `repeats` can compute them once.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, JoinType, NullEquality, TableReference};
use datafusion::datasource::source_as_provider;
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, Join, LogicalPlan, LogicalPlanBuilder, Projection, TableScan};
use datafusion::optimizer::optimize_projections::OptimizeProjections;
use datafusion::optimizer::{OptimizerConfig, OptimizerRule};

use crate::scan::OpenTable;

/// Comparing is quadratic in the depth of a tree, so a longer chain is left alone.
const MOST_STEPS: usize = 64;

#[derive(Debug)]
pub struct UniteAlikeJoins;

/// A node of a tree of joins, without its choice of columns.
#[derive(PartialEq, Eq, Hash)]
enum Step {
    Scan(TableReference),
    Alias(TableReference),
    Filter(Expr),
    Join(Vec<(Expr, Expr)>, Option<Expr>),
}

fn is_selection(plan: &LogicalPlan) -> bool {
    matches!(plan, LogicalPlan::Projection(list) if list.expr.iter().all(|item| matches!(item, Expr::Column(_))))
}

/// Plans are compared by their tables' names, which two calls of a table function share.
fn is_stored(scan: &TableScan) -> bool {
    source_as_provider(&scan.source).is_ok_and(|table| table.is::<OpenTable>())
}

fn has_subquery(expr: &Expr) -> bool {
    expr.exists(|part| Ok(matches!(part, Expr::ScalarSubquery(_) | Expr::Exists(_) | Expr::InSubquery(_))))
        .unwrap_or(true)
}

/// `None` unless the plan is made of inner joins of tables, of which some are filtered, so that it may give few rows.
fn steps(plan: &LogicalPlan) -> Option<Vec<Step>> {
    let (mut steps, mut pending) = (Vec::new(), vec![matches!(plan, LogicalPlan::Join(_)).then_some(plan)?]);
    while let Some(node) = pending.pop() {
        pending.extend(node.inputs());
        steps.push(match node {
            _ if steps.len() > MOST_STEPS => return None,
            _ if is_selection(node) => continue,
            _ if node.expressions().iter().any(has_subquery) => return None,
            LogicalPlan::TableScan(scan) if scan.fetch.is_none() && is_stored(scan) => {
                Step::Scan(scan.table_name.clone())
            }
            LogicalPlan::SubqueryAlias(alias) => Step::Alias(alias.alias.clone()),
            LogicalPlan::Filter(filter) => Step::Filter(filter.predicate.clone()),
            LogicalPlan::Join(Join {
                join_type: JoinType::Inner,
                null_equality: NullEquality::NullEqualsNothing,
                on,
                filter,
                ..
            }) => Step::Join(on.clone(), filter.clone()),
            _ => return None,
        });
    }
    steps.iter().any(|step| matches!(step, Step::Filter(_))).then_some(steps)
}

fn with_all_columns(plan: LogicalPlan) -> Result<LogicalPlan> {
    let widen = |node: LogicalPlan| {
        Ok(Transformed::yes(match node {
            LogicalPlan::Projection(selection) => Arc::unwrap_or_clone(selection.input),
            LogicalPlan::TableScan(TableScan { table_name, source, .. }) => {
                LogicalPlanBuilder::scan(table_name, source, None)?.build()?
            }
            other => other.recompute_schema()?,
        }))
    };
    Ok(plan.transform_up(widen)?.data)
}

fn select(columns: impl IntoIterator<Item = Column>, plan: LogicalPlan) -> Result<LogicalPlan> {
    Projection::try_new(columns.into_iter().map(Expr::Column).collect(), Arc::new(plan)).map(LogicalPlan::Projection)
}

impl OptimizerRule for UniteAlikeJoins {
    fn rewrite(&self, plan: LogicalPlan, config: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        let mut alike: HashMap<_, Vec<&LogicalPlan>> = HashMap::new();
        let mut found = Vec::new();
        plan.apply_with_subqueries(|node| {
            let Some(steps) = steps(node) else { return Ok(TreeNodeRecursion::Continue) };
            found.push((steps, node.clone()));
            Ok(TreeNodeRecursion::Jump)
        })?;
        found.iter().for_each(|(steps, node)| alike.entry(steps).or_default().push(node));
        let mut united = HashMap::new();
        for copies in alike.values().filter(|copies| copies.iter().any(|copy| copy != &copies[0])) {
            let columns: BTreeSet<_> = copies.iter().flat_map(|copy| copy.schema().columns()).collect();
            // Columns that were left out may clash by name, and then the copies stay apart.
            let whole = with_all_columns(copies[0].clone()).and_then(|whole| select(columns, whole));
            if let Ok(whole) = whole.and_then(|whole| OptimizeProjections::new().rewrite(whole, config)) {
                united.extend(copies.iter().map(|copy| (*copy, whole.data.clone())));
            }
        }
        if united.is_empty() {
            return Ok(Transformed::no(plan));
        }
        plan.transform_down_with_subqueries(|node| {
            match matches!(node, LogicalPlan::Join(_)).then(|| united.get(&node)).flatten() {
                Some(whole) => {
                    Ok(Transformed::new(select(node.schema().columns(), whole.clone())?, true, TreeNodeRecursion::Jump))
                }
                None => Ok(Transformed::no(node)),
            }
        })
    }

    fn name(&self) -> &str {
        "unite_alike_joins"
    }
}
