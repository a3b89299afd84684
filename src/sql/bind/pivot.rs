//! `PIVOT`, which is an aggregate with a filter for each new column, and `UNPIVOT`, which unnests a list of columns.

use std::collections::HashSet;
use std::ops::ControlFlow;

use datafusion::logical_expr::Expr;
use datafusion::sql::sqlparser::ast::{
    self, ExprWithAlias, GroupByExpr, Ident, NullInclusion, PivotValueSource, SelectItem, VisitorMut,
};

use super::call::own_call;
use super::coerce::Bound;
use super::error::{BindError, Missing, Result, invalid, quote, unsupported};
use super::expand::{both, written_cast};
use super::expr::without_brackets;
use super::scope::{Clause, Frame, Scope, ScopeColumn};
use super::select::Clauses;
use super::{Binder, Source};
use crate::algebra::expr::{any_part, column};
use crate::algebra::nesting::is_parameter;
use crate::sql::dialect::{PIVOT_BY, PIVOT_ON};
use crate::sql::parse::walk;
use alula_core::error::{Error, ErrorKind};

const MAX_PIVOT_COLUMNS: usize = 1000;

/// A value that becomes a column, with the condition for its rows.
#[derive(Clone)]
struct Heading {
    name: String,
    condition: ast::Expr,
}

fn as_text(value: &ast::Expr) -> ast::Expr {
    written_cast(value, ast::DataType::Varchar(None))
}

fn text(value: &str) -> ast::Expr {
    ast::Expr::value(ast::Value::SingleQuotedString(value.to_owned()))
}

/// A value or a column as the name of a column, and several with `_` between.
fn label(value: &ast::Expr) -> String {
    match without_brackets(value) {
        ast::Expr::Tuple(parts) => parts.iter().map(label).collect::<Vec<_>>().join("_"),
        ast::Expr::Identifier(name) => name.value.clone(),
        ast::Expr::TypedString(ast::TypedString { value, .. }) | ast::Expr::Value(value) => {
            value.clone().into_string().unwrap_or_else(|| value.to_string())
        }
        other => other.to_string(),
    }
}

fn listed(key: &ast::Expr, value: &ast::Expr, alias: Option<&Ident>) -> Heading {
    // A bare word is a string here.
    let meant = if let ast::Expr::Identifier(word) = value { text(&word.value) } else { value.clone() };
    let name = alias.map_or_else(|| label(value), |alias| alias.value.clone());
    Heading { name, condition: ast::Expr::IsNotDistinctFrom(Box::new(key.clone()), Box::new(meant)) }
}

/// The names of the columns that an expression may use, in lower case.
#[derive(Default)]
struct Mentions(HashSet<String>);

impl VisitorMut for Mentions {
    type Break = Error;

    fn pre_visit_expr(&mut self, expr: &mut ast::Expr) -> ControlFlow<Error> {
        match expr {
            ast::Expr::Identifier(name) => _ = self.0.insert(name.value.to_lowercase()),
            ast::Expr::CompoundIdentifier(parts) => self.0.extend(parts.last().map(|it| it.value.to_lowercase())),
            _ => {}
        }
        ControlFlow::Continue(())
    }
}

/// Those that none of the expressions names.
fn other_columns<'e>(scope: &Scope, exprs: impl IntoIterator<Item = &'e ast::Expr>) -> Result<Vec<ScopeColumn>> {
    let mut mentions = Mentions::default();
    exprs.into_iter().try_for_each(|expr| walk(&mut expr.clone(), &mut mentions))?;
    Ok(scope.starred().filter(|column| !mentions.0.contains(&column.name.to_lowercase())).collect())
}

fn too_many_columns() -> BindError {
    let cause =
        format!("PIVOT would make more columns than the limit of {MAX_PIVOT_COLUMNS}; list its values with IN (…)");
    ErrorKind::Exhausted.because(cause).into()
}

impl Binder<'_> {
    pub(super) fn pivot(
        &mut self,
        source: Source,
        calls: &[ExprWithAlias],
        keys: &[ast::Expr],
        values: &PivotValueSource,
        default: Option<&ast::Expr>,
    ) -> Result<Source> {
        let key = if let [only] = keys { only.clone() } else { ast::Expr::Tuple(keys.to_vec()) };
        let dimensions = match (own_call(&key, PIVOT_ON), values) {
            (Some(keys), _) => keys.into_iter().map(|key| self.headings(&source, key)).collect::<Result<_>>()?,
            (None, PivotValueSource::List(values)) => {
                vec![values.iter().map(|value| listed(&key, &value.expr, value.alias.as_ref())).collect()]
            }
            (None, PivotValueSource::Any(order)) if order.is_empty() => vec![self.headings(&source, &key)?],
            _ => {
                return Err(unsupported(
                    "PIVOT with a subquery or an order of its values",
                    "list them, or write IN (ANY)",
                ));
            }
        };
        let columns = dimensions.iter().map(Vec::len).fold(calls.len(), usize::saturating_mul);
        if columns > MAX_PIVOT_COLUMNS {
            return Err(too_many_columns());
        }
        let combine = |outer: Vec<Heading>, inner: Vec<Heading>| {
            let pair = |a: &Heading, b: &Heading| Heading {
                name: format!("{}_{}", a.name, b.name),
                condition: both(a.condition.clone(), b.condition.clone()),
            };
            outer.iter().flat_map(|a| inner.iter().map(move |b| pair(a, b))).collect()
        };
        let headings = dimensions.into_iter().reduce(combine).unwrap_or_default();

        let given_groups = default.and_then(|default| own_call(default, PIVOT_BY));
        let default = default.filter(|_| given_groups.is_none());
        let groups: Vec<ast::Expr> = match given_groups {
            Some(groups) => groups.into_iter().cloned().collect(),
            None => {
                let others = other_columns(&source.scope, calls.iter().map(|call| &call.expr).chain(keys))?;
                others.into_iter().map(|column| ast::Expr::Identifier(Ident::with_quote('"', column.name))).collect()
            }
        };
        let mut items: Vec<_> = groups.iter().cloned().map(SelectItem::UnnamedExpr).collect();
        for (heading, call) in headings.iter().flat_map(|heading| calls.iter().map(move |call| (heading, call))) {
            let ast::Expr::Function(mut function) = call.expr.clone() else {
                return Err(invalid(format!("PIVOT takes calls of aggregates, not {}", quote(&call.expr))));
            };
            let conditions = [heading.condition.clone()].into_iter().chain(function.filter.take().map(|it| *it));
            function.filter = conditions.reduce(both).map(Box::new);
            let mut expr = ast::Expr::Function(function);
            if let Some(default) = default {
                let is_null = ast::Expr::IsNull(Box::new(expr.clone()));
                let conditions = vec![ast::CaseWhen { condition: is_null, result: default.clone() }];
                let [case_token, end_token] = [(); 2].map(|()| ast::helpers::attached_token::AttachedToken::empty());
                expr = ast::Expr::Case {
                    case_token,
                    end_token,
                    operand: None,
                    conditions,
                    else_result: Some(Box::new(expr)),
                };
            }
            let suffix = call.alias.as_ref().map(|alias| alias.value.clone());
            let suffix = suffix.or_else(|| (calls.len() > 1).then(|| call.expr.to_string()));
            let name = [heading.name.clone()].into_iter().chain(suffix).collect::<Vec<_>>().join("_");
            items.push(SelectItem::ExprWithAlias { expr, alias: Ident::with_quote('"', name) });
        }
        let group_by = GroupByExpr::Expressions(groups, Vec::new());
        self.select_from(source, Clauses { items: Some(&items), group_by: Some(&group_by), ..Clauses::default() })
    }

    /// For `key IN (…)` those that are listed, and else one for each value that the rows have.
    fn headings(&mut self, source: &Source, key: &ast::Expr) -> Result<Vec<Heading>> {
        if let ast::Expr::InList { expr, list, negated: false } = key {
            return Ok(list.iter().map(|value| listed(expr, value, None)).collect());
        }
        let Some(values) = self.pivot_values.next() else { return Err(self.ask_for_values(source, key)?) };
        if values.len() > MAX_PIVOT_COLUMNS {
            return Err(too_many_columns());
        }
        Ok(values.iter().map(|value| listed(&as_text(key), &text(value), None)).collect())
    }

    /// The columns depend on the data. So binding ends here, and starts anew once this query has been run.
    fn ask_for_values(&mut self, source: &Source, key: &ast::Expr) -> Result<BindError> {
        let items = [as_text(key), key.clone()].map(SelectItem::UnnamedExpr);
        let has_value = ast::Expr::IsNotNull(Box::new(key.clone()));
        let distinct = Some(&ast::Distinct::Distinct);
        let clauses = Clauses { items: Some(&items), distinct, filter: Some(&has_value), ..Clauses::default() };
        let Source { rel, scope } =
            self.select_from(Source { rel: source.rel.clone(), scope: source.scope.clone() }, clauses)?;
        let has_parameter = |tree: &crate::algebra::Rel| {
            tree.any_node(|node| node.exprs().into_iter().any(|it| any_part(it, is_parameter)))
        };
        if !rel.free_ids().is_empty() || has_parameter(&rel) || self.subplans.iter().any(|it| has_parameter(&it.rel)) {
            return Ok(unsupported(
                "PIVOT on rows that depend on a parameter or an outer query",
                "list its values with IN (…)",
            ));
        }
        let rel = rel.sort(vec![column(&scope.column(1).id).sort(true, false)]).limit(0, Some(MAX_PIVOT_COLUMNS + 1));
        let query = Box::new(self.finish(Source { rel, scope }));
        Ok(invalid("PIVOT needs its values; list them with IN (…)").lacking(Missing::PivotValues(query)))
    }

    pub(super) fn unpivot(
        &mut self,
        Source { mut rel, scope }: Source,
        (name, values): (&Ident, &ast::Expr),
        columns: &[ExprWithAlias],
        nulls: Option<&NullInclusion>,
    ) -> Result<Source> {
        let parts = |expr: &ast::Expr| match without_brackets(expr) {
            ast::Expr::Tuple(parts) => parts.clone(),
            one => vec![one.clone()],
        };
        let names: Vec<_> = [name.value.clone()].into_iter().chain(parts(values).iter().map(label)).collect();
        let bind = |binder: &mut Self| {
            // The first list has the labels.
            let mut lists = vec![Vec::new(); names.len()];
            for ExprWithAlias { expr, alias } in columns {
                let parts = parts(expr);
                if parts.len() + 1 != names.len() {
                    return Err(invalid(format!("{} does not have {} columns", quote(expr), names.len() - 1)));
                }
                let rows = binder.for_each_column(|binder| binder.exprs(&parts))?;
                for (own_name, row) in rows {
                    let first_name =
                        || row[0].written.try_as_col().filter(|_| row.len() == 1).map(|it| it.name.clone());
                    let own_name = alias.as_ref().map(|it| it.value.clone()).or(own_name).or_else(first_name);
                    lists[0].push(Bound::literal(own_name.unwrap_or_else(|| label(expr))));
                    lists[1..].iter_mut().zip(row).for_each(|(list, value)| list.push(value));
                }
            }
            let lists =
                lists.into_iter().map(|list| binder.call_named("make_array", list)).collect::<Result<Vec<_>>>()?;
            let used: HashSet<_> = binder
                .deferrals
                .columns_behind(lists.iter().map(|it| &it.expr))
                .into_iter()
                .map(str::to_owned)
                .collect();
            Ok((binder.unnest_over(std::mem::take(&mut rel), lists, false)?, used))
        };
        let ((unnested, used), Frame { scope, .. }) = self.within(Frame::new(scope, Clause::From), bind)?;
        let has_value = |own: &ScopeColumn| column(&own.id).is_not_null();
        let conditions: Vec<Expr> = unnested
            .scope
            .iter()
            .skip(1)
            .filter(|_| nulls != Some(&NullInclusion::IncludeNulls))
            .map(has_value)
            .collect();
        let kept = scope.starred().filter(|column| !used.contains(&column.id));
        let added = unnested.scope.into_iter().zip(names).map(|(column, name)| ScopeColumn::new(None, name, column.id));
        Ok(Source { rel: unnested.rel.filter(conditions), scope: kept.chain(added).collect() })
    }
}
