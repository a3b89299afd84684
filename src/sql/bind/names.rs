//! Which column, alias or field a name means.
//!
//! The frames are searched from the innermost outwards, first for a column that is spelled exactly so, and then for
//! one that differs in case. An alias of the select list counts after the query's own columns.

use arrow::datatypes::DataType;
use datafusion::common::{Column, TableReference};
use datafusion::logical_expr::Expr;
use datafusion::sql::sqlparser::ast::Ident;
use datafusion::sql::sqlparser::tokenizer::Span;

use super::Binder;
use super::coerce::Bound;
use super::error::{BindError, Missing, Result, did_you_mean, invalid};
use super::scope::{Clause, Frame, Scope, ScopeColumn};
use crate::algebra::Id;
use crate::sql::normalized;
use crate::sql::parse::parse_own;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Spelling {
    /// In lower case, unless it is quoted.
    Normal,
    AsTyped,
    AnyCase,
}

impl Spelling {
    pub const ALL: [Self; 3] = [Self::Normal, Self::AsTyped, Self::AnyCase];

    pub fn matches(self, written: &Ident, name: &str) -> bool {
        match self {
            Self::Normal => normalized(written) == name,
            Self::AsTyped => written.value == name,
            Self::AnyCase => written.value.to_lowercase() == name.to_lowercase(),
        }
    }

    /// `FROM t` is also `public.t`, and `FROM public.t` also `t`.
    pub fn matches_table(self, written: &[Ident], table: &TableReference) -> bool {
        let parts = [Some(table.table()), table.schema(), table.catalog()];
        let matches = |(written, part): (&Ident, Option<&str>)| {
            part.is_none_or(|part| self.matches(written, part) || Self::Normal.matches(written, part))
        };
        written.len() <= parts.len() && written.iter().rev().zip(parts).all(matches)
    }
}

/// Functions that need no brackets, unless a column has their name.
const NILADIC: [&str; 2] = ["current_role", "current_schema"];

/// One pass over the frames.
#[derive(Clone, Copy)]
struct Search {
    spellings: &'static [Spelling],
    /// Takes in what the standard has out of reach: tables to the left without `LATERAL`, the tables within a query
    /// that has no alias, and aliases in `WHERE` and in the select list.
    is_last_resort: bool,
}

const SEARCHES: [Search; 3] = [
    Search { spellings: &[Spelling::Normal, Spelling::AsTyped], is_last_resort: false },
    Search { spellings: &[Spelling::AnyCase], is_last_resort: false },
    Search { spellings: &Spelling::ALL, is_last_resort: true },
];

impl Scope {
    /// The position of the column that a name without a table means.
    pub(super) fn find_bare(&self, name: &Ident) -> Result<Option<usize>> {
        let mut found = Spelling::ALL.into_iter().map(|spelling| self.find(&[], name, spelling, false));
        found.find_map(Result::transpose).transpose()
    }

    fn find(&self, table: &[Ident], name: &Ident, spelling: Spelling, is_last_resort: bool) -> Result<Option<usize>> {
        let is_meant = |position: &usize| {
            let column = self.column(*position);
            let is_of_table = match &column.table {
                _ if table.is_empty() => column.bare_id().is_some(),
                Some(own) => (is_last_resort || !column.is_table_inner) && spelling.matches_table(table, own),
                None => false,
            };
            is_of_table && spelling.matches(name, &column.name)
        };
        let found: Vec<_> = self.candidates(&name.value).iter().copied().filter(is_meant).collect();
        if found.len() > 1 {
            return Err(ambiguous(name, &found.iter().map(|position| self.column(*position)).collect::<Vec<_>>()));
        }
        Ok(found.first().copied())
    }

    pub(super) fn no_such_column(&self, name: &Ident, whose: &str) -> BindError {
        let names: Vec<_> = self.iter().map(|column| column.name.as_str()).collect();
        let message = format!("{whose} has no column '{}'{}", name.value, did_you_mean(&name.value, &names));
        invalid(message).at(name.span).lacking(Missing::Column)
    }
}

fn has_fields(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Struct(_) | DataType::Map(..))
}

fn ambiguous(name: &Ident, columns: &[&ScopeColumn]) -> BindError {
    let differ_in_case = columns.iter().any(|column| column.name != columns[0].name);
    let choice = |column: &&ScopeColumn| match &column.table {
        Some(table) if !differ_in_case => format!("{table}.{}", column.name),
        _ => format!("\"{}\"", column.name),
    };
    let mut choices: Vec<_> = columns.iter().take(4).map(choice).collect();
    if differ_in_case {
        choices.sort_unstable();
    }
    choices.dedup();
    let remedy = match choices.len() {
        1 => "give each table an alias of its own".to_owned(),
        _ => format!("write {}", choices.join(" or ")),
    };
    invalid(format!("column '{}' is ambiguous; {remedy}", name.value)).at(name.span)
}

impl Frame {
    fn alias(&self, name: &Ident, search: Search) -> Option<&Bound> {
        let is_in_reach = match self.clause {
            Clause::GroupBy | Clause::Having | Clause::Qualify | Clause::OrderBy => true,
            _ => search.is_last_resort,
        };
        let exact = self.aliases.get(&normalized(name)).or_else(|| self.aliases.get(&name.value));
        let in_any_case = || {
            let mut aliases = self.aliases.iter().filter(|(alias, _)| Spelling::AnyCase.matches(name, alias));
            aliases.next().filter(|_| aliases.next().is_none()).map(|(_, bound)| bound)
        };
        match (is_in_reach, search.spellings.contains(&Spelling::AnyCase)) {
            (false, _) => None,
            (true, false) => exact,
            (true, true) => exact.or_else(in_any_case),
        }
    }

    /// After `GROUP BY`, a column that is no key has no value, and gives way to an alias of its name.
    fn has_value(&self, id: &Id) -> bool {
        let is_grouped_away = self.keys.as_ref().is_some_and(|keys| !keys.contains(id));
        !is_grouped_away || self.is_in_aggregate || !self.clause.comes_after_grouping()
    }
}

impl Binder<'_> {
    /// `parts` are a column with up to three parts of its table before it, and any fields after it.
    pub(super) fn name(&mut self, parts: &[Ident]) -> Result<Bound> {
        if let Some([variable]) = self.variable(&parts[0]) {
            return parts[1..].iter().try_fold(variable.clone(), |bound, field| self.field_by_name(bound, field));
        }
        match (self.column_named(parts), parts) {
            (Err(_), [only]) if only.quote_style.is_none() && NILADIC.contains(&normalized(only).as_str()) => {
                self.expr(&parse_own(&format!("\"{}\"()", normalized(only)), |parser| parser.parse_expr())?)
            }
            (bound, _) => bound,
        }
    }

    pub(super) fn column_named(&mut self, parts: &[Ident]) -> Result<Bound> {
        for search in SEARCHES {
            for level in (0..self.frames.len()).rev() {
                if let Some((bound, fields)) = self.find_in_frame(level, parts, search)? {
                    return fields.iter().try_fold(bound, |bound, field| self.field_by_name(bound, field));
                }
            }
        }
        self.by_table_name(parts)
    }

    /// Comes last, so that it takes no name from a column or an alias.
    fn by_table_name(&mut self, parts: &[Ident]) -> Result<Bound> {
        let (table, fields) = parts.split_at(1);
        let is_meant = |column: &&ScopeColumn| {
            column.goes_by_table && column.table.as_ref().is_some_and(|own| Spelling::Normal.matches_table(table, own))
        };
        let found = self
            .frames
            .iter()
            .enumerate()
            .rev()
            .find_map(|(level, frame)| Some((level, frame.scope.iter().find(is_meant)?)));
        let has_fields = |column: &ScopeColumn| has_fields(self.columns.type_of(&column.id));
        let Some((level, column)) = found.filter(|(_, column)| fields.is_empty() || has_fields(column)) else {
            return Err(self.not_found(parts));
        };
        let written = Expr::Column(Column::new(column.table.clone(), normalized(&table[0])));
        let bound = self.use_column(level, column.id.clone(), written, table[0].span);
        fields.iter().try_fold(bound, |bound, field| self.field_by_name(bound, field))
    }

    fn use_column(&mut self, level: usize, id: Id, written: Expr, span: Span) -> Bound {
        let frame = &mut self.frames[level];
        frame.was_used = true;
        if frame.clause.comes_after_grouping() && !frame.is_in_aggregate {
            frame.first_uses.entry(id.clone()).or_insert(span);
        }
        self.levels.insert(id.clone(), level);
        self.bound_column(&id, written)
    }

    /// Also returns the parts that are left.
    fn find_in_frame<'p>(
        &mut self,
        level: usize,
        parts: &'p [Ident],
        search: Search,
    ) -> Result<Option<(Bound, &'p [Ident])>> {
        let frame = &self.frames[level];
        if frame.is_hidden && !search.is_last_resort {
            return Ok(None);
        }
        let alias = frame.alias(&parts[0], search).filter(|alias| parts.len() == 1 || has_fields(alias.data_type()));
        let splits = (0..parts.len().min(4)).rev();
        for (split, spelling) in splits.flat_map(|split| search.spellings.iter().map(move |it| (split, *it))) {
            let (table, fields) = (&parts[..split], &parts[split + 1..]);
            // In `a.x`, columns named `a` are not ambiguous unless one of them could have that field.
            let mut namesakes = frame.scope.candidates(&parts[split].value).iter().map(|it| frame.scope.column(*it));
            if !fields.is_empty() && !namesakes.any(|it| has_fields(self.columns.type_of(&it.id))) {
                continue;
            }
            let Some(position) = frame.scope.find(table, &parts[split], spelling, search.is_last_resort)? else {
                continue;
            };
            let column = frame.scope.column(position);
            let id = column.bare_id().filter(|_| table.is_empty()).unwrap_or(&column.id);
            let gives_way = table.is_empty() && alias.is_some() && !frame.has_value(id);
            if gives_way || !fields.is_empty() && !has_fields(self.columns.type_of(id)) {
                continue;
            }
            let (id, written) = (id.clone(), column.written());
            return Ok(Some((self.use_column(level, id, written, parts[0].span), fields)));
        }
        let Some(alias) = alias.cloned() else { return Ok(None) };
        self.check_calls_within(&alias, level).map_err(|error| error.at(parts[0].span))?;
        self.copies_of_aliases = self.copies_of_aliases.saturating_add(alias.copies());
        Ok(Some((alias, &parts[1..])))
    }

    /// An alias or a position may bring an aggregate or a window function into a clause that cannot have one.
    pub(super) fn check_calls_within(&self, bound: &Bound, level: usize) -> Result<()> {
        let frame = &self.frames[level];
        for id in self.deferrals.columns_behind([&bound.expr]) {
            if frame.aggregates.ids.contains(id) && !frame.clause.comes_after_grouping() {
                return Err(misplaced_aggregate(frame.clause));
            }
            if frame.windows.ids.contains(id) && !frame.clause.comes_after_windows() {
                return Err(misplaced_window(frame.clause));
            }
            if frame.unnests.ids.contains(id) && !allows_unnest(frame.clause) {
                return Err(misplaced_unnest(frame.clause));
            }
        }
        Ok(())
    }

    fn not_found(&self, parts: &[Ident]) -> BindError {
        let columns = || self.frames.iter().rev().flat_map(|frame| frame.scope.iter());
        let whole = parts.iter().map(|part| part.value.as_str()).collect::<Vec<_>>().join(".");
        let (table, last) = (&parts[..parts.len() - 1], &parts[parts.len() - 1].value);
        let is_of_table = |column: &&ScopeColumn| {
            table.is_empty() || column.table.as_ref().is_some_and(|own| Spelling::AnyCase.matches_table(table, own))
        };
        let aliases = self.frames.iter().flat_map(|frame| frame.aliases.keys()).filter(|_| table.is_empty());
        let names: Vec<_> =
            columns().filter(is_of_table).map(|column| &column.name).chain(aliases).map(String::as_str).collect();
        let message = if table.is_empty() || !names.is_empty() {
            format!("there is no column '{whole}'{}", did_you_mean(last, &names))
        } else {
            let mut tables: Vec<_> = columns().filter_map(|column| Some(column.table.as_ref()?.table())).collect();
            tables.dedup();
            let first = &parts[0].value;
            format!("there is no table or struct '{first}' for '{whole}'{}", did_you_mean(first, &tables))
        };
        invalid(message).at(parts[0].span).lacking(Missing::Column)
    }
}

pub(super) fn misplaced_aggregate(clause: Clause) -> BindError {
    let remedy = if clause == Clause::Where { "use HAVING" } else { "compute it in a subquery" };
    invalid(format!("an aggregate function cannot be in {}; {remedy}", clause.name()))
}

pub(super) fn misplaced_window(clause: Clause) -> BindError {
    let remedy =
        if matches!(clause, Clause::Where | Clause::Having) { "use QUALIFY" } else { "compute it in a subquery" };
    invalid(format!("a window function cannot be in {}; {remedy}", clause.name()))
}

pub(super) fn allows_unnest(clause: Clause) -> bool {
    matches!(clause, Clause::Select | Clause::GroupBy | Clause::OrderBy | Clause::From)
}

pub(super) fn misplaced_unnest(clause: Clause) -> BindError {
    invalid(format!("unnest cannot be in {}; put it in FROM or in the select list", clause.name()))
}
