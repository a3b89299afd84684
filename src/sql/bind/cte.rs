//! Common table expressions and views, each bound once however often it is named.

use std::rc::Rc;

use arrow::datatypes::DataType;
use datafusion::sql::sqlparser::ast::{Cte, Query, SetExpr, SetOperator, SetQuantifier, TableAlias, With};

use super::error::{LEAVE_OUT, Locate, Result, invalid, refuse_any};
use super::scope::{Scope, ScopeColumn};
use super::{Binder, Source};
use crate::algebra::{Branch, Id, Recursive, Rel};
use crate::sql::normalized;

#[derive(Clone)]
pub(super) struct Definition {
    rows: Rows,
    /// Its columns' names, with ids that have their types.
    scope: Rc<Scope>,
    /// What each use counts toward the limit.
    operators: usize,
}

#[derive(Clone)]
enum Rows {
    Subplan(usize),
    /// It uses an outer query's columns or work table, so each use gets a copy.
    Correlated(Rc<Rel>),
    WorkTable(Id),
}

impl Binder<'_> {
    pub(super) fn with(&mut self, With { with_token: _, recursive, cte_tables }: &With) -> Result<()> {
        let mut names = std::collections::HashSet::new();
        // Whether it is materialized changes no result: one whose rows could differ between runs is always run once.
        for Cte { alias, query, from, materialized: _, closing_paren_token: _ } in cte_tables {
            refuse_any([(from.is_some(), "FROM behind a common table expression", LEAVE_OUT)])?;
            let name = normalized(&alias.name);
            if !names.insert(name.clone()) {
                return Err(invalid(format!("WITH defines '{name}' twice; rename one")).at(alias.name.span));
            }
            let before = self.operators;
            let source = if *recursive { self.recursive_query(alias, query) } else { self.cte_query(alias, query) };
            let operators = std::mem::replace(&mut self.operators, before) - before;
            let definition = self.define(source.locate(alias)?, operators);
            self.ctes.push((name, definition));
        }
        Ok(())
    }

    fn cte_query(&mut self, alias: &TableAlias, query: &Query) -> Result<Source> {
        let mut source = self.query(query)?;
        self.rename_columns(&mut source.scope, alias)?;
        Ok(source)
    }

    pub(super) fn define(&mut self, source: Source, operators: usize) -> Definition {
        let scope = Rc::new(source.scope.clone());
        if !source.rel.free_ids().is_empty() {
            return Definition { rows: Rows::Correlated(Rc::new(source.rel)), scope, operators };
        }
        self.subplans.push(source.into_branch());
        Definition { rows: Rows::Subplan(self.subplans.len() - 1), scope, operators }
    }

    pub(super) fn refer_to(&mut self, definition: &Definition) -> Result<Source> {
        self.count_operators(definition.operators)?;
        let ids = definition.scope.ids();
        let mut fresh_ids = || ids.iter().map(|id| self.columns.add_like(id)).collect::<Vec<_>>();
        let (rel, ids) = match &definition.rows {
            Rows::Subplan(subplan) => {
                let columns = fresh_ids();
                (Rel::Reference { subplan: *subplan, columns: columns.clone() }, columns)
            }
            Rows::WorkTable(name) => {
                let columns = fresh_ids();
                (Rel::WorkTable { name: name.clone(), columns: columns.clone() }, columns)
            }
            Rows::Correlated(rel) => {
                let (copy, new_ids) = self.columns.copy(rel)?;
                (copy, ids.iter().map(|id| new_ids[id].clone()).collect())
            }
        };
        let columns = definition.scope.iter().zip(ids).map(|(column, id)| ScopeColumn { id, ..column.clone() });
        Ok(Source { rel, scope: columns.collect() })
    }

    /// `anchor UNION step` is recursive if the step names it. Anything else under `WITH RECURSIVE` is a plain query.
    fn recursive_query(&mut self, alias: &TableAlias, query: &Query) -> Result<Source> {
        let name = normalized(&alias.name);
        let SetExpr::SetOperation { left, op: SetOperator::Union, set_quantifier, right } = &*query.body else {
            return match &*query.body {
                SetExpr::Query(inner) if is_bare(query) && query.with.is_none() => self.recursive_query(alias, inner),
                _ => self.cte_query(alias, query),
            };
        };
        if !names_table(right, &name) {
            return self.cte_query(alias, query);
        }
        if !is_bare(query) {
            return Err(invalid(
                "a recursive query cannot have ORDER BY, LIMIT or the like; put that where it is used",
            ));
        }
        let is_by_position =
            matches!(set_quantifier, SetQuantifier::All | SetQuantifier::Distinct | SetQuantifier::None);
        refuse_any([(!is_by_position, "UNION BY NAME in a recursive query", "give the columns in one order")])?;
        let outer_ctes = self.ctes.len();
        query.with.as_ref().map(|with| self.with(with)).transpose()?;

        let mut anchor = self.body(left)?;
        self.rename_columns(&mut anchor.scope, alias)?;
        let nullable_like = |column: &ScopeColumn| {
            let id = self.columns.add_like(&column.id);
            self.columns.make_nullable(&id);
            ScopeColumn::new(None, &column.name, id)
        };
        let scope: Scope = anchor.scope.iter().map(nullable_like).collect();
        let table = self.columns.add_typed(&name, DataType::Null, true);
        let rows = Rows::WorkTable(table.clone());
        self.ctes.push((name, Definition { rows, scope: Rc::new(scope.clone()), operators: 1 }));
        let step = self.right_operand(right)?;
        self.ctes.truncate(outer_ctes);

        if !step.rel.free_ids().contains(&table) {
            return self.set_operation(anchor, SetOperator::Union, *set_quantifier, step);
        }
        if step.scope.len() != scope.len() {
            let message = format!("the two sides of UNION have {} and {} columns", scope.len(), step.scope.len());
            return Err(invalid(message));
        }
        let types: Vec<_> = scope.iter().map(|column| self.columns.type_of(&column.id).clone()).collect();
        let mut columns = scope.iter().zip(step.scope.iter());
        let is_untyped = |column: &ScopeColumn| self.columns.type_of(&column.id).is_null();
        if let Some((column, _)) = columns.find(|(first, next)| is_untyped(first) && !is_untyped(next)) {
            let name = &column.name;
            return Err(invalid(format!(
                "a recursive query has the types of its first part; write CAST(NULL AS type) for '{name}'"
            )));
        }
        drop(columns);
        let step: Branch = self.cast_columns(step.into_branch(), &types)?;
        let recursive = Recursive {
            name: table,
            columns: scope.ids(),
            anchor: Box::new(anchor.into_branch()),
            step: Box::new(step),
            is_distinct: *set_quantifier != SetQuantifier::All,
        };
        Ok(Source { rel: Rel::Recursive(recursive), scope })
    }
}

/// Whether nothing follows its body.
fn is_bare(query: &Query) -> bool {
    let Query {
        with: _,
        body: _,
        order_by,
        limit_clause,
        fetch,
        locks,
        for_clause,
        settings,
        format_clause,
        pipe_operators,
    } = query;
    let clauses =
        [order_by.is_some(), limit_clause.is_some(), fetch.is_some(), for_clause.is_some(), settings.is_some()];
    !clauses.contains(&true) && format_clause.is_none() && locks.is_empty() && pipe_operators.is_empty()
}

fn names_table(body: &SetExpr, name: &str) -> bool {
    use std::ops::ControlFlow::{Break, Continue};
    let visit = |table: &datafusion::sql::sqlparser::ast::ObjectName| match &table.0[..] {
        [only] if only.as_ident().is_some_and(|only| normalized(only).eq_ignore_ascii_case(name)) => Break(()),
        _ => Continue(()),
    };
    datafusion::sql::sqlparser::ast::visit_relations(body, visit).is_break()
}
