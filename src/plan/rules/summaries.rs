//! Answers `count`, `min` and `max` from a table's summary, where only partition columns filter and group its rows.

use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::error::Result;
use datafusion::functions_aggregate::expr_fn::sum;
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use datafusion::logical_expr::{Aggregate, Expr, LogicalPlan, LogicalPlanBuilder, TableScan, ident, lit, when};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

use crate::scan::{OpenTable, Part};

#[derive(Debug)]
pub struct UseSummaries;

impl OptimizerRule for UseSummaries {
    fn name(&self) -> &str {
        "use_summaries"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::TopDown)
    }

    fn rewrite(&self, plan: LogicalPlan, _config: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        let summarized = match &plan {
            LogicalPlan::Aggregate(aggregate) => summarize(aggregate).transpose()?,
            _ => None,
        };
        Ok(summarized.map_or(Transformed::no(plan), Transformed::yes))
    }
}

/// The scan below some filters, if nothing else on the way changes its rows or its columns' names.
fn scan_below<'a>(plan: &'a LogicalPlan, filters: &mut Vec<&'a Expr>) -> Option<&'a TableScan> {
    match plan {
        LogicalPlan::TableScan(scan) if scan.fetch.is_none() && scan.filters.is_empty() => return Some(scan),
        LogicalPlan::Filter(filter) => filters.push(&filter.predicate),
        LogicalPlan::Projection(projection) if projection.expr.iter().all(|expr| matches!(expr, Expr::Column(_))) => {}
        LogicalPlan::SubqueryAlias(_) => {}
        _ => return None,
    }
    scan_below(plan.inputs()[0], filters)
}

/// Whether an expression depends on nothing but the columns of its row.
fn is_plain(expr: &Expr) -> bool {
    use Expr::*;
    let is_special = |part: &Expr| {
        Ok(matches!(
            part,
            Exists(_)
                | InSubquery(_)
                | SetComparison(_)
                | ScalarSubquery(_)
                | OuterReferenceColumn(..)
                | GroupingSet(_)
        ))
    };
    !expr.is_volatile() && expr.exists(is_special).is_ok_and(|found| !found)
}

fn summarize(aggregate: &Aggregate) -> Option<Result<LogicalPlan>> {
    let mut filters = Vec::new();
    let scan = scan_below(&aggregate.input, &mut filters)?;
    let provider = source_as_provider(&scan.source).ok()?;
    let table = provider.downcast_ref::<OpenTable>().filter(|table| table.can_be_summarized())?;
    let schema = table.schema();

    let mut parts = Vec::new();
    for expr in filters.iter().copied().chain(&aggregate.group_expr) {
        for column in Some(expr).filter(|expr| is_plain(expr))?.column_refs() {
            parts.push(Part::Key(schema.index_of(&column.name).ok().filter(|column| table.is_partition(*column))?));
        }
    }
    parts.sort_by_key(|part| part.column());
    parts.dedup();
    let mut place_of = |part: Part| {
        let as_key = part.column().filter(|_| matches!(part, Part::Bounds(_))).map(Part::Key);
        parts.iter().position(|known| *known == part || Some(*known) == as_key).unwrap_or_else(|| {
            parts.push(part);
            parts.len() - 1
        })
    };
    // For each aggregate, the summary's column that it adds up, if it is a count.
    let mut counted = Vec::new();
    for expr in &aggregate.aggr_expr {
        let Expr::AggregateFunction(call) = expr.clone().unalias_nested().data else { return None };
        let is_bare = !call.params.distinct && call.params.filter.is_none() && call.params.order_by.is_empty();
        let column = match call.params.args.as_slice() {
            [Expr::Literal(value, _)] if is_bare && !value.is_null() => None,
            [Expr::Column(column)] if is_bare => Some(schema.index_of(&column.name).ok()?),
            _ => return None,
        };
        counted.push(match (call.func.name(), column.map(|column| (column, schema.field(column).data_type()))) {
            (_, Some((_, data_type))) if data_type.is_nested() => return None,
            ("count", _) => Some(place_of(Part::Count(column))),
            ("min" | "max", Some((column, data_type))) if !data_type.is_floating() => {
                place_of(Part::Bounds(column));
                None
            }
            _ => return None,
        });
    }
    Some(rebuild(aggregate, scan, table.summary(parts), &filters, &counted))
}

fn rebuild(
    aggregate: &Aggregate,
    scan: &TableScan,
    summary: OpenTable,
    filters: &[&Expr],
    counted: &[Option<usize>],
) -> Result<LogicalPlan> {
    let schema = summary.schema();
    let mut plan = LogicalPlanBuilder::scan(scan.table_name.clone(), provider_as_source(Arc::new(summary)), None)?;
    for filter in filters.iter().rev() {
        plan = plan.filter(unnormalize_col((*filter).clone()))?;
    }
    let name = |place: usize| format!("__summary_{place}");
    let groups = aggregate.group_expr.len();
    let keys = aggregate.group_expr.iter().map(|key| unnormalize_col(key.clone()).unalias());
    let calls = aggregate.aggr_expr.iter().zip(counted).map(|(call, counted)| match counted {
        Some(column) => sum(ident(schema.field(*column).name())),
        None => unnormalize_col(call.clone()).unalias_nested().data,
    });
    plan = plan.aggregate(
        keys.enumerate().map(|(place, key)| key.alias(name(place))),
        calls.enumerate().map(|(place, call)| call.alias(name(groups + place))),
    )?;
    let mut outputs = Vec::new();
    for (place, (qualifier, field)) in aggregate.schema.iter().enumerate() {
        let mut value = ident(name(place));
        // The sum of no rows is NULL, but their count is zero.
        if place >= groups && counted[place - groups].is_some() {
            value = when(value.clone().is_not_null(), value).otherwise(lit(0_i64))?;
        }
        outputs.push(value.alias_qualified(qualifier.cloned(), field.name()));
    }
    plan.project(outputs)?.build()
}
