//! Columns' names in a statement: whether it leaves some unsaid, and matching them without regard to case.
//!
//! DataFusion folds a bare name to lower case and then compares exactly. A statement is respelled only after that has
//! failed, so an exact match always wins.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ops::ControlFlow;

use arrow::datatypes::{DataType, FieldRef, SchemaRef};
use datafusion::common::{Column, SchemaError};
use datafusion::error::DataFusionError;
use datafusion::sql::sqlparser::ast::{
    AccessExpr, ExcludeSelectItem, Expr, Ident, JoinConstraint, JoinOperator, ObjectNamePart, Query, Select,
    SelectItem, Statement, TableFactor, TableWithJoins, VisitMut, VisitorMut, WildcardAdditionalOptions,
};

use crate::error::{Error, Result};
use crate::scan::Wildcard;

pub(super) fn normalized(name: &Ident) -> String {
    if name.quote_style.is_some() { name.value.clone() } else { name.value.to_ascii_lowercase() }
}

/// Walks a statement, calls `on_name` for each word that may refer to a column, and notes what else it meets.
struct Names<F> {
    on_name: F,
    wildcard: Wildcard,
    /// Columns that the statement itself names.
    aliases: Vec<String>,
    /// In lower case.
    relations: HashSet<String>,
}

/// `on_name` is also told whether further parts follow the word, as they do a table's name.
fn walk<F: FnMut(&mut Ident, bool)>(statement: &mut Statement, on_name: F) -> Names<F> {
    let mut names = Names { on_name, wildcard: Wildcard::Absent, aliases: Vec::new(), relations: HashSet::new() };
    let _ = statement.visit(&mut names);
    names
}

impl<F: FnMut(&mut Ident, bool)> Names<F> {
    fn visit_parts<'a>(&mut self, parts: impl IntoIterator<Item = &'a mut ObjectNamePart>) {
        for part in parts {
            if let ObjectNamePart::Identifier(name) = part {
                (self.on_name)(name, false);
            }
        }
    }

    fn visit_wildcard(&mut self, options: &mut WildcardAdditionalOptions) {
        let is_plain = options.opt_exclude.is_none() && options.opt_except.is_none() && options.opt_replace.is_none();
        self.wildcard = self.wildcard.max(if is_plain { Wildcard::Plain } else { Wildcard::Hidden });
        match &mut options.opt_exclude {
            Some(ExcludeSelectItem::Single(name)) => self.visit_parts(&mut name.0),
            Some(ExcludeSelectItem::Multiple(names)) => self.visit_parts(names.iter_mut().flat_map(|name| &mut name.0)),
            None => {}
        }
        let excepted = options.opt_except.iter_mut();
        let excepted = excepted
            .flat_map(|except| std::iter::once(&mut except.first_element).chain(&mut except.additional_elements));
        let replaced = options.opt_replace.iter_mut().flat_map(|replace| &mut replace.items);
        excepted.chain(replaced.map(|item| &mut item.column_name)).for_each(|name| (self.on_name)(name, false));
    }

    fn visit_joins(&mut self, table: &mut TableWithJoins) {
        use JoinOperator::*;
        for join in &mut table.joins {
            let (Join(on) | Inner(on) | Left(on) | LeftOuter(on) | Right(on) | RightOuter(on) | FullOuter(on)
            | Semi(on) | LeftSemi(on) | RightSemi(on) | Anti(on) | LeftAnti(on) | RightAnti(on)) =
                &mut join.join_operator
            else {
                continue;
            };
            match on {
                JoinConstraint::Using(names) => self.visit_parts(names.iter_mut().flat_map(|name| &mut name.0)),
                JoinConstraint::Natural => self.wildcard = Wildcard::Hidden,
                _ => {}
            }
        }
    }
}

impl<F: FnMut(&mut Ident, bool)> VisitorMut for Names<F> {
    type Break = ();

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<()> {
        let tables = query.with.iter().flat_map(|with| &with.cte_tables);
        self.aliases.extend(tables.flat_map(|table| &table.alias.columns).map(|column| normalized(&column.name)));
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<()> {
        if select.projection.is_empty() {
            self.wildcard = self.wildcard.max(Wildcard::Plain);
        }
        for item in &mut select.projection {
            match item {
                SelectItem::ExprWithAlias { alias, .. } => self.aliases.push(normalized(alias)),
                SelectItem::Wildcard(options) | SelectItem::QualifiedWildcard(_, options) => {
                    self.visit_wildcard(options)
                }
                _ => {}
            }
        }
        select.from.iter_mut().for_each(|table| self.visit_joins(table));
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<()> {
        let alias = match factor {
            TableFactor::Table { name, alias, .. } => {
                self.relations.extend(name.0.iter().filter_map(|part| Some(part.as_ident()?.value.to_lowercase())));
                alias
            }
            TableFactor::NestedJoin { table_with_joins, alias } => {
                self.visit_joins(table_with_joins);
                alias
            }
            TableFactor::Derived { alias, .. } | TableFactor::UNNEST { alias, .. } => alias,
            _ => &mut None,
        };
        if let Some(alias) = alias {
            self.relations.insert(alias.name.value.to_lowercase());
            self.aliases.extend(alias.columns.iter().map(|column| normalized(&column.name)));
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
        match expr {
            Expr::Identifier(name) => (self.on_name)(name, false),
            Expr::CompoundIdentifier(parts) => {
                let count = parts.len();
                parts.iter_mut().enumerate().for_each(|(place, name)| (self.on_name)(name, place + 1 < count));
            }
            // In `t.list[1].field`, `t` is visited as if it were a column. Counting it as a spelling leaves it alone.
            Expr::CompoundFieldAccess { root, access_chain }
                if matches!(access_chain.first(), Some(AccessExpr::Dot(_))) =>
            {
                if let Expr::Identifier(first) = root.as_mut() {
                    self.aliases.push(normalized(first));
                }
            }
            _ => {}
        }
        ControlFlow::Continue(())
    }
}

pub(super) fn wildcard_in(statement: &mut Statement) -> Wildcard {
    walk(statement, |_, _| {}).wildcard
}

fn respell_as(name: &mut Ident, spelling: &str) -> bool {
    let differs = normalized(name) != spelling;
    if differs {
        *name = Ident { value: spelling.to_owned(), quote_style: Some('"'), span: name.span };
    }
    differs
}

/// Respells every name that has one spelling only among the tables' columns and the statement's own.
pub(super) fn respell_all(statement: &mut Statement, tables: &[SchemaRef]) {
    let Names { aliases: mut known, relations, .. } = walk(statement, |_, _| {});
    let mut fields: Vec<&FieldRef> = tables.iter().flat_map(|table| table.fields()).collect();
    while let Some(field) = fields.pop() {
        known.push(field.name().clone());
        match field.data_type() {
            DataType::Struct(inner) => fields.extend(inner),
            DataType::List(item) => fields.push(item),
            _ => {}
        }
    }
    let mut spellings = HashMap::<String, BTreeSet<String>>::new();
    for name in known {
        spellings.entry(name.to_lowercase()).or_default().insert(name);
    }
    walk(statement, |name, is_qualifier| {
        let folded = name.value.to_lowercase();
        let spellings =
            spellings.get(&folded).filter(|all| all.len() == 1 && !(is_qualifier && relations.contains(&folded)));
        if let Some(spelling) = spellings.and_then(BTreeSet::first) {
            respell_as(name, spelling);
        }
    });
}

/// The column that planning did not find, and those that it could have.
pub(super) fn missing_column(error: &DataFusionError) -> Option<(&Column, &[Column])> {
    let DataFusionError::SchemaError(error, _) = error.find_root() else {
        return None;
    };
    match error.as_ref() {
        SchemaError::FieldNotFound { field, valid_fields } => Some((field, valid_fields)),
        _ => None,
    }
}

/// Respells the one name that planning did not find, after the column that is within its reach.
pub(super) fn respell_missing(statement: &mut Statement, error: &DataFusionError) -> Result<bool> {
    let Some((missing, within_reach)) = missing_column(error) else {
        return Ok(false);
    };
    let folded = missing.name.to_lowercase();
    let could_be = |column: &&Column| {
        let same_table = missing.relation.iter().zip(&column.relation).all(|(ours, theirs)| ours.resolved_eq(theirs));
        same_table && column.name.to_lowercase() == folded
    };
    let spellings: BTreeSet<_> = within_reach.iter().filter(could_be).map(|column| column.name.as_str()).collect();
    if spellings.len() > 1 {
        let choices: Vec<_> = spellings.iter().map(|name| format!("\"{name}\"")).collect();
        return Err(Error::invalid(format!("column '{}' is ambiguous; write {}", missing.name, choices.join(" or "))));
    }
    let (Some(spelling), mut has_changed) = (spellings.first(), false) else {
        return Ok(false);
    };
    let span = missing.spans().first().or_else(|| error.diagnostic()?.span);
    let end = span.map(|span| (span.end.line, span.end.column));
    walk(statement, |name, is_qualifier| {
        let is_there = end.is_none_or(|end| end == (name.span.end.line, name.span.end.column));
        has_changed |= is_there && !is_qualifier && normalized(name) == missing.name && respell_as(name, spelling);
    });
    Ok(has_changed)
}
