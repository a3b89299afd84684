//! Pipe operators, as in `FROM t |> WHERE a > 1 |> SELECT b`. Each is a clause of a `SELECT` on the rows so far.

use datafusion::common::TableReference;
use datafusion::sql::sqlparser::ast::{
    ExprWithAlias, ExprWithAliasAndOrderBy, GroupByExpr, LimitClause, Offset, OffsetRows, OrderBy, OrderByKind,
    OrderByOptions, PipeOperator, Query, SelectItem, SetOperator, SetQuantifier, WildcardAdditionalOptions,
};

use super::error::{Result, quote, refuse_any, unsupported};
use super::select::Clauses;
use super::{Binder, Source};
use crate::sql::normalized;

impl Binder<'_> {
    pub(super) fn pipe(&mut self, mut source: Source, operator: &PipeOperator) -> Result<Source> {
        use PipeOperator::*;
        let everything = Clauses::everything(None);
        match operator {
            Where { expr } => self.select_from(source, Clauses { filter: Some(expr), ..everything }),
            Select { exprs } => self.select_from(source, Clauses { items: Some(exprs), ..everything }),
            Extend { exprs } => {
                let items = [&[SelectItem::Wildcard(WildcardAdditionalOptions::default())], &exprs[..]].concat();
                self.select_from(source, Clauses { items: Some(&items), ..everything })
            }
            OrderBy { exprs } => {
                let order = self::OrderBy { kind: OrderByKind::Expressions(exprs.clone()), interpolate: None };
                self.select_from(source, Clauses::everything(Some(&order)))
            }
            Limit { expr, offset } => {
                let offset = offset.clone().map(|value| Offset { value, rows: OffsetRows::None });
                let limit = LimitClause::LimitOffset { limit: Some(expr.clone()), offset, limit_by: Vec::new() };
                self.limit(&mut source, Some(&limit), None)?;
                Ok(source)
            }
            As { alias } => {
                Ok(Source { scope: source.scope.into_table(&TableReference::bare(normalized(alias))), ..source })
            }
            Aggregate { full_table_exprs, group_by_expr } => {
                let items =
                    group_by_expr.iter().chain(full_table_exprs).map(select_item).collect::<Result<Vec<_>>>()?;
                let keys = group_by_expr.iter().map(|key| key.expr.expr.clone()).collect();
                let group_by = GroupByExpr::Expressions(keys, Vec::new());
                self.select_from(source, Clauses { items: Some(&items), group_by: Some(&group_by), ..everything })
            }
            Join(join) => self.join(source, join, self.frames.len()),
            TableSample { sample } => self.sample(source, sample),
            Union { set_quantifier, queries } => self.pipe_sets(source, SetOperator::Union, *set_quantifier, queries),
            Intersect { set_quantifier, queries } => {
                self.pipe_sets(source, SetOperator::Intersect, *set_quantifier, queries)
            }
            Except { set_quantifier, queries } => self.pipe_sets(source, SetOperator::Except, *set_quantifier, queries),
            other => Err(unsupported(format_args!("the pipe operator {}", quote(other)), "use |> SELECT")),
        }
    }

    fn pipe_sets(
        &mut self,
        source: Source,
        operator: SetOperator,
        all: SetQuantifier,
        queries: &[Query],
    ) -> Result<Source> {
        let mut source = self.select_from(source, Clauses::everything(None))?;
        for query in queries {
            let right = self.query(query)?;
            source = self.set_operation(source, operator, all, right)?;
        }
        Ok(source)
    }
}

fn select_item(item: &ExprWithAliasAndOrderBy) -> Result<SelectItem> {
    let ExprWithAliasAndOrderBy { expr: ExprWithAlias { expr, alias }, order_by: OrderByOptions { asc, nulls_first } } =
        item;
    refuse_any([(asc.is_some() || nulls_first.is_some(), "an order within |> AGGREGATE", "add |> ORDER BY")])?;
    Ok(match alias.clone() {
        Some(alias) => SelectItem::ExprWithAlias { expr: expr.clone(), alias },
        None => SelectItem::UnnamedExpr(expr.clone()),
    })
}
