//! One `SELECT`. Its expressions are bound first, and its operators then stacked in the order of the standard:
//! `FROM`, `WHERE`, `GROUP BY`, `HAVING`, windows, `QUALIFY`, `unnest`, the select list, `DISTINCT`, `ORDER BY`.

use std::collections::{HashMap, HashSet};

use datafusion::logical_expr::{Expr, SortExpr, lit};
use datafusion::sql::sqlparser::ast::{
    self, Distinct, GroupByExpr, NamedWindowDefinition, OrderBy, Select, SelectFlavor, SelectItem,
};

use super::error::{LEAVE_OUT, Locate, Result, invalid, refuse_any};
use super::grouping::{Grouping, has_grouping_sets};
use super::scope::{Clause, Frame, ScopeColumn};
use super::select_list::Output;
use super::{Binder, Source};
use crate::algebra::expr::{self, as_column, column, row_number};
use crate::algebra::{Id, Item, Rel};
use alula_core::error::ErrorKind;

/// The clauses after `FROM`.
#[derive(Clone, Copy, Default)]
pub(super) struct Clauses<'c> {
    /// `None` stands for `*`, and leaves the names as they are.
    pub items: Option<&'c [SelectItem]>,
    pub distinct: Option<&'c Distinct>,
    pub filter: Option<&'c ast::Expr>,
    pub group_by: Option<&'c GroupByExpr>,
    pub having: Option<&'c ast::Expr>,
    pub windows: &'c [NamedWindowDefinition],
    pub qualify: Option<&'c ast::Expr>,
    pub order_by: Option<&'c OrderBy>,
}

impl<'c> Clauses<'c> {
    pub fn everything(order_by: Option<&'c OrderBy>) -> Self {
        Self { order_by, ..Self::default() }
    }
}

/// What is evaluated after grouping.
pub(super) struct Results {
    pub outputs: Vec<Output>,
    having: Vec<Expr>,
    qualify: Vec<Expr>,
    distinct_on: Vec<Expr>,
    order_by: Vec<SortExpr>,
}

impl Results {
    pub fn exprs_mut(&mut self) -> impl Iterator<Item = &mut Expr> {
        let outputs = self.outputs.iter_mut().map(|output| &mut output.value.expr);
        let keys = self.order_by.iter_mut().map(|key| &mut key.expr);
        outputs.chain(&mut self.having).chain(&mut self.qualify).chain(&mut self.distinct_on).chain(keys)
    }
}

impl Binder<'_> {
    pub(super) fn select(&mut self, select: &Select, order_by: Option<&OrderBy>) -> Result<Source> {
        self.select_by_clause(select, order_by).map_err(|error| error.at(select.select_token.0.span))
    }

    fn select_by_clause(&mut self, select: &Select, order_by: Option<&OrderBy>) -> Result<Source> {
        let Select {
            select_token: _,
            // They are comments.
            optimizer_hints: _,
            distinct,
            select_modifiers,
            top,
            top_before_distinct: _,
            projection,
            exclude,
            into,
            from,
            lateral_views,
            prewhere,
            selection,
            connect_by,
            group_by,
            cluster_by,
            distribute_by,
            sort_by,
            having,
            named_window,
            qualify,
            window_before_qualify: _,
            value_table_mode,
            flavor,
        } = select;
        if into.is_some() {
            let cause = "there is no SELECT INTO; write CREATE TABLE or CREATE TEMP TABLE … AS SELECT";
            return Err(ErrorKind::Unsupported.because(cause).into());
        }
        refuse_any([
            (select_modifiers.is_some(), "a modifier of SELECT", LEAVE_OUT),
            (top.is_some(), "TOP", "write LIMIT"),
            (exclude.is_some(), "EXCLUDE behind the select list", "write * EXCLUDE (…)"),
            (!lateral_views.is_empty(), "LATERAL VIEW", "write FROM t, UNNEST(list)"),
            (prewhere.is_some(), "PREWHERE", "write WHERE"),
            (!connect_by.is_empty(), "CONNECT BY", "write WITH RECURSIVE"),
            (!cluster_by.is_empty(), "CLUSTER BY", "write ORDER BY"),
            (!distribute_by.is_empty(), "DISTRIBUTE BY", LEAVE_OUT),
            (!sort_by.is_empty(), "SORT BY", "write ORDER BY"),
            (value_table_mode.is_some(), "SELECT AS STRUCT or AS VALUE", "write a struct, as in {'a': 1}"),
        ])?;
        let clauses = Clauses {
            items: (*flavor != SelectFlavor::FromFirstNoSelect).then_some(projection),
            distinct: distinct.as_ref(),
            filter: selection.as_ref(),
            group_by: Some(group_by),
            having: having.as_ref(),
            windows: named_window,
            qualify: qualify.as_ref(),
            order_by,
        };
        let source = self.from(from)?;
        self.select_from(source, clauses)
    }

    pub(super) fn select_from(&mut self, Source { rel, scope }: Source, clauses: Clauses) -> Result<Source> {
        self.count_operators(1)?;
        let frame = Frame { unique_column: rel.only_key(&self.subplans).cloned(), ..Frame::new(scope, Clause::Select) };
        self.within(frame, |binder| binder.stack_operators(rel, clauses)).map(|(source, _)| source)
    }

    fn conditions(&mut self, condition: Option<&ast::Expr>, clause: Clause) -> Result<Vec<Expr>> {
        let Some(condition) = condition else { return Ok(Vec::new()) };
        self.frame().clause = clause;
        let conditions = self.for_each_column(|binder| {
            let bound = binder.expr(condition)?;
            binder.as_conditions(bound, clause.name()).locate(condition)
        })?;
        Ok(conditions.into_iter().flat_map(|(_, conditions)| conditions).collect())
    }

    fn stack_operators(&mut self, mut rel: Rel, clauses: Clauses) -> Result<Source> {
        let has_keys = clauses.group_by.is_some_and(|it| *it != GroupByExpr::Expressions(Vec::new(), Vec::new()));
        self.frame().remembers_subqueries = has_keys || clauses.distinct.is_some();
        if clauses.group_by.is_some_and(has_grouping_sets) {
            self.columns.pad(&rel);
        }
        self.name_windows(clauses.windows)?;
        // The select list comes first, so that the other clauses can use its aliases.
        let outputs = self.select_list(clauses.items)?;
        let filter = self.conditions(clauses.filter, Clause::Where)?;
        let grouping = clauses.group_by.filter(|_| has_keys).map(|it| self.group_by(it, &outputs)).transpose()?;
        if clauses.having.is_some() || !self.frame().aggregates.items.is_empty() {
            self.frame().keys.get_or_insert_default();
        }
        let having = self.conditions(clauses.having, Clause::Having)?;
        let qualify = self.conditions(clauses.qualify, Clause::Qualify)?;
        self.frame().clause = Clause::OrderBy;
        let order_by = self.order_by(clauses.order_by, &outputs)?;
        let distinct_on = match clauses.distinct {
            Some(Distinct::On(keys)) => self.result_keys(keys.iter(), &outputs)?,
            Some(Distinct::All | Distinct::Distinct) | None => Vec::new(),
        };
        if clauses.qualify.is_some() && self.frame().windows.items.is_empty() {
            return Err(invalid("QUALIFY needs a window function in it or in the select list; use WHERE or HAVING"));
        }
        let mut results = Results { outputs, having, qualify, distinct_on, order_by };

        self.filter(&mut rel, filter);
        if grouping.is_some() || clauses.having.is_some() || !self.frame().aggregates.items.is_empty() {
            rel = self.aggregate(rel, grouping.unwrap_or_else(Grouping::default), &mut results)?;
        }
        self.filter(&mut rel, std::mem::take(&mut results.having));
        let windows = std::mem::take(&mut self.frame().windows.items);
        self.attach(&mut rel, windows.iter().map(|call| &call.expr));
        rel = rel.window(windows);
        self.filter(&mut rel, std::mem::take(&mut results.qualify));
        self.project(rel, results, clauses.distinct == Some(&Distinct::Distinct))
    }

    /// Adds the `unnest` calls that the expressions use, and their subqueries. Calls at one depth go side by side.
    pub(super) fn unnest_and_attach(&mut self, rel: &mut Rel, exprs: &[&Expr]) {
        let used: HashSet<Id> =
            self.deferrals.columns_behind(exprs.iter().copied()).into_iter().map(Id::from).collect();
        let waiting = self.frame().unnests.items.iter().filter(|call| used.contains(&call.id));
        let lists: Vec<_> = waiting.map(|call| call.expr.clone()).collect();
        if !lists.is_empty() {
            self.unnest_and_attach(rel, &lists.iter().collect::<Vec<_>>());
            let frame = self.frame();
            let lists = frame.unnests.items.extract_if(.., |call| used.contains(&call.id)).collect();
            let is_outer = frame.unnests_are_outer == Some(true);
            rel.replace(|rel| Rel::Unnest { input: Box::new(rel), lists, is_outer });
        }
        self.attach(rel, exprs.iter().copied());
    }

    fn project(&mut self, mut rel: Rel, mut results: Results, is_distinct: bool) -> Result<Source> {
        let exprs: Vec<_> = results.exprs_mut().map(|expr| &*expr).collect();
        self.unnest_and_attach(&mut rel, &exprs);
        let Results { outputs, distinct_on, mut order_by, .. } = results;

        // A column of the input serves as it is, unless it comes twice. One of an outer query is copied.
        let mut unused = rel.output_set();
        let (mut items, mut columns, mut computed) = (Vec::new(), Vec::new(), HashMap::new());
        for Output { value, name, table, .. } in outputs {
            let id = as_column(&value.expr).and_then(|id| unused.take(id)).unwrap_or_else(|| {
                let id = self.columns.add(&name, &value.field);
                items.push(Item { id: id.clone(), expr: value.expr.clone() });
                id
            });
            computed.entry(value.expr).or_insert_with(|| id.clone());
            columns.push(ScopeColumn::new(table, name, id));
        }
        rel = rel.map(items);
        let as_output = |key: &mut Expr| expr::replace_parts(key, |part| computed.get(part).map(|id| column(id)));
        order_by.iter_mut().for_each(|key| as_output(&mut key.expr));

        if is_distinct {
            let ids: Vec<_> = columns.iter().map(|column| column.id.clone()).collect();
            let dropped = rel.output_set();
            if order_by.iter().any(|key| expr::any_column(&key.expr, |id| dropped.contains(id) && !ids.contains(id))) {
                return Err(invalid("with SELECT DISTINCT, ORDER BY can use only what is in the select list"));
            }
            rel = rel.distinct(ids);
        }
        if !distinct_on.is_empty() {
            let keys = distinct_on.into_iter().map(|mut key| {
                as_output(&mut key);
                key
            });
            let position = self.columns.add_item("position", row_number(keys.collect(), order_by.clone()))?;
            let is_first = column(&position.id).eq(lit(1_u64));
            rel = rel.window(vec![position]).filter(vec![is_first]);
        }
        Ok(Source { rel: rel.sort(order_by), scope: columns.into_iter().collect() })
    }
}
