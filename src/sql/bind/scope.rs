//! The names that are in reach: a [`Scope`] for the columns of a `FROM` clause, and a [`Frame`] for each query that
//! is being bound.

use std::collections::{HashMap, HashSet};

use datafusion::common::{Column, TableReference};
use datafusion::logical_expr::Expr;
use datafusion::sql::sqlparser::ast;
use datafusion::sql::sqlparser::tokenizer::Span;

use super::coerce::Bound;
use super::column_sets::ColumnSet;
use crate::algebra::{Id, Item};

#[derive(Clone, Debug)]
pub(super) struct ScopeColumn {
    pub table: Option<TableReference>,
    pub name: String,
    pub id: Id,
    pub bare: Bare,
    /// Whether `table` is of a query in brackets that has no alias. Any other table of that name comes first.
    pub is_table_inner: bool,
    /// Whether it is a function's only column, which the alias also names: `SELECT n FROM generate_series(1, 9) n`.
    pub goes_by_table: bool,
}

/// What a column's name means without its table, and so what `*` gives for it.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Bare {
    Itself,
    /// The column that `USING` has made of this one and its partner.
    Merged(Id),
    /// It is such a partner.
    Hidden,
    /// It can be named, but `*` leaves it out.
    Unstarred,
}

impl ScopeColumn {
    pub fn new(table: Option<TableReference>, name: impl Into<String>, id: Id) -> Self {
        Self { table, name: name.into(), id, bare: Bare::Itself, is_table_inner: false, goes_by_table: false }
    }

    pub fn bare_id(&self) -> Option<&Id> {
        match &self.bare {
            Bare::Itself | Bare::Unstarred => Some(&self.id),
            Bare::Merged(id) => Some(id),
            Bare::Hidden => None,
        }
    }

    /// As it stands in the name of a computed column: `t.a` in `sum(t.a)`.
    pub fn written(&self) -> Expr {
        Expr::Column(Column::new(self.table.clone(), &self.name))
    }
}

/// Finds the positions in a list that have a name, in any case.
#[derive(Clone, Debug, Default)]
pub(super) struct NameIndex(HashMap<String, Vec<usize>>);

impl NameIndex {
    pub fn add(&mut self, name: &str, position: usize) {
        self.0.entry(name.to_lowercase()).or_default().push(position);
    }

    pub fn positions(&self, name: &str) -> &[usize] {
        self.0.get(&name.to_lowercase()).map_or(&[], Vec::as_slice)
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Scope {
    columns: Vec<ScopeColumn>,
    by_name: NameIndex,
}

impl Scope {
    pub fn len(&self) -> usize {
        self.columns.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = &ScopeColumn> {
        self.columns.iter()
    }

    pub fn column(&self, position: usize) -> &ScopeColumn {
        &self.columns[position]
    }

    pub fn set_bare(&mut self, position: usize, bare: Bare) {
        self.columns[position].bare = bare;
    }

    pub fn ids(&self) -> Vec<Id> {
        self.iter().map(|column| column.id.clone()).collect()
    }

    pub fn names(&self) -> Vec<String> {
        self.iter().map(|column| column.name.clone()).collect()
    }

    /// The positions of the columns that have this name in any case.
    pub fn candidates(&self, name: &str) -> &[usize] {
        self.by_name.positions(name)
    }

    /// Gives the first columns new names.
    pub fn rename(&mut self, names: impl IntoIterator<Item = String>) {
        let mut columns = std::mem::take(&mut self.columns);
        columns.iter_mut().zip(names).for_each(|(column, name)| column.name = name);
        *self = columns.into_iter().collect();
    }

    /// What `*` gives, as the columns of one table. A name that has come before gets a number: `k`, `k:1`.
    pub fn into_table(self, table: &TableReference) -> Self {
        let mut names = Numbering::new(':');
        let own = |column: &ScopeColumn| {
            let bare = if column.bare == Bare::Unstarred { Bare::Unstarred } else { Bare::Itself };
            let id = column.bare_id()?.clone();
            Some(ScopeColumn { bare, ..ScopeColumn::new(Some(table.clone()), names.unique(&column.name), id) })
        };
        self.iter().filter_map(own).collect()
    }

    /// What `*` gives.
    pub fn starred(&self) -> impl Iterator<Item = ScopeColumn> {
        let shown = self.iter().filter(|column| column.bare != Bare::Unstarred);
        shown.filter_map(|column| Some(ScopeColumn { id: column.bare_id()?.clone(), ..column.clone() }))
    }
}

impl Extend<ScopeColumn> for Scope {
    fn extend<I: IntoIterator<Item = ScopeColumn>>(&mut self, columns: I) {
        for column in columns {
            self.by_name.add(&column.name, self.columns.len());
            self.columns.push(column);
        }
    }
}

impl FromIterator<ScopeColumn> for Scope {
    fn from_iter<I: IntoIterator<Item = ScopeColumn>>(columns: I) -> Self {
        let mut scope = Self::default();
        scope.extend(columns);
        scope
    }
}

impl IntoIterator for Scope {
    type Item = ScopeColumn;
    type IntoIter = std::vec::IntoIter<ScopeColumn>;

    fn into_iter(self) -> Self::IntoIter {
        self.columns.into_iter()
    }
}

/// Makes names unique by numbering their repeats.
pub(super) struct Numbering {
    separator: char,
    taken: HashSet<String>,
    repeats: HashMap<String, usize>,
}

impl Numbering {
    pub fn new(separator: char) -> Self {
        Self { separator, taken: HashSet::new(), repeats: HashMap::new() }
    }

    pub fn unique(&mut self, name: &str) -> String {
        let mut unique = name.to_owned();
        while !self.taken.insert(unique.clone()) {
            let repeats = self.repeats.entry(name.to_owned()).or_default();
            *repeats += 1;
            unique = format!("{name}{}{repeats}", self.separator);
        }
        unique
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Clause {
    #[default]
    From,
    On,
    Where,
    GroupBy,
    Select,
    Having,
    Qualify,
    OrderBy,
    Values,
    Limit,
}

impl Clause {
    pub fn name(self) -> &'static str {
        match self {
            Self::From => "FROM",
            Self::On => "ON",
            Self::Where => "WHERE",
            Self::GroupBy => "GROUP BY",
            Self::Select => "SELECT",
            Self::Having => "HAVING",
            Self::Qualify => "QUALIFY",
            Self::OrderBy => "ORDER BY",
            Self::Values => "VALUES",
            Self::Limit => "LIMIT",
        }
    }

    pub fn comes_after_grouping(self) -> bool {
        matches!(self, Self::Select | Self::Having | Self::Qualify | Self::OrderBy)
    }

    pub fn comes_after_windows(self) -> bool {
        matches!(self, Self::Select | Self::Qualify | Self::OrderBy)
    }
}

/// Calls that an operator of their own computes. In an expression, each stands as its result's column.
#[derive(Default)]
pub(super) struct Calls {
    pub items: Vec<Item>,
    pub by_expr: HashMap<Expr, Id>,
    pub ids: HashSet<Id>,
}

/// One query while its clauses are bound, or the tables to the left of one that is being bound.
#[derive(Default)]
pub(super) struct Frame {
    pub scope: Scope,
    pub clause: Clause,
    /// Tables to the left are out of reach without `LATERAL`, unless nothing else has the name.
    pub is_hidden: bool,
    pub was_used: bool,
    /// Where each column was first named outside an aggregate, in a clause that comes after grouping.
    pub first_uses: HashMap<Id, Span>,
    /// The select list so far, by its aliases.
    pub aliases: HashMap<String, Bound>,
    pub aggregates: Calls,
    pub windows: Calls,
    pub unnests: Calls,
    /// Whether they are `unnest_outer`.
    pub unnests_are_outer: Option<bool>,
    /// A column of the scope in which no two rows agree, if one is known.
    pub unique_column: Option<Id>,
    pub named_windows: HashMap<String, ast::WindowSpec>,
    /// The columns that are keys of `GROUP BY`, in a query that is known to be grouped.
    pub keys: Option<HashSet<Id>>,
    /// What has been bound and must mean the same if it is written again: keys of `GROUP BY`, and subqueries.
    pub known: Vec<(ast::Expr, Bound)>,
    pub remembers_subqueries: bool,
    pub is_in_aggregate: bool,
    /// Whether what is being bound is evaluated for only some rows, as a branch of `CASE` is.
    pub is_conditional: bool,
    /// Present where `COLUMNS` may stand.
    pub column_set: Option<ColumnSet>,
}

impl Frame {
    pub fn new(scope: Scope, clause: Clause) -> Self {
        Self { scope, clause, ..Self::default() }
    }

    pub fn to_the_left(scope: Scope) -> Self {
        Self { scope, is_hidden: true, ..Self::default() }
    }
}
