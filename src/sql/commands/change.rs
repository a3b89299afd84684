//! What `UPDATE`, `DELETE` and `MERGE` do with the rows that their query finds.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};

use crate::catalog::Assignment;
use alula_core::error::{Error, Result};
use alula_core::types::column_named;

/// The name by which that query reads the table, with a last column of row ids.
pub const TARGET: &str = "$target";

/// Its query gives, in this order:
/// - the id of the target's row, or NULL if a `MERGE` has found none;
/// - the number of the clause that applies, or NULL if none does;
/// - the values of all clauses, and a column that marks their end;
/// - if any clause keeps old values, the target's columns and its row id again;
/// - if any clause takes all of the source's columns, those.
pub struct RowChange {
    pub operation: &'static str,
    pub clauses: Vec<Clause>,
}

pub struct Clause {
    pub action: Action,
    pub values: NewValues,
}

impl Clause {
    pub fn keeps_old_values(&self) -> bool {
        self.action == Action::Update && !matches!(self.values, NewValues::OfSource)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Action {
    Insert,
    Update,
    Delete,
    Nothing,
}

pub enum NewValues {
    None,
    For(Vec<String>),
    /// So many, for all of the table's columns.
    InOrder(usize),
    /// For each of the table's columns, the source's of that name.
    OfSource,
}

impl RowChange {
    pub const ID_COLUMN: usize = 0;
    pub const CLAUSE_COLUMN: usize = 1;
    pub const END_OF_VALUES: &str = "$end";
    const FIRST_VALUE: usize = 2;

    /// For each clause, the columns that its values are for.
    pub fn assigned_columns(&self, table: &Schema) -> Result<Vec<Vec<String>>> {
        let all = || table.fields().iter().map(|field| field.name().clone());
        let of_clause = |clause: &Clause| match &clause.values {
            NewValues::None | NewValues::OfSource => Ok(Vec::new()),
            NewValues::For(names) => Ok(names.clone()),
            NewValues::InOrder(count) if *count == all().len() => Ok(all().collect()),
            NewValues::InOrder(count) => {
                Err(Error::invalid(format!("{} columns are to be filled, but there are {count} values", all().len())))
            }
        };
        self.clauses.iter().map(of_clause).collect()
    }

    /// For each clause that gives a row, how the `found` columns make it.
    pub fn assignments(
        &self,
        table: &SchemaRef,
        found: &Schema,
        time_zone: &Arc<str>,
    ) -> Result<Vec<Option<Assignment>>> {
        let assigned = self.assigned_columns(table)?;
        let end = Self::FIRST_VALUE + assigned.iter().map(Vec::len).sum::<usize>();
        if found.fields().get(end).is_none_or(|field| field.name() != Self::END_OF_VALUES) {
            return Err(Error::invalid("a new value must be one column; COLUMNS and unnest of a struct give several"));
        }
        let first_old = end + 1;
        let has_old = self.clauses.iter().any(Clause::keeps_old_values);
        let first_of_source = if has_old { first_old + table.fields().len() + 1 } else { first_old };
        // The source may have further columns, such as one that says what to do.
        let of_source = found.fields().iter().map(|field| field.name()).enumerate().skip(first_of_source);
        let of_source = of_source.filter(|(_, name)| column_named(table, name).is_ok());
        let given = HashSet::<String>::from_iter(of_source.clone().map(|(_, name)| name.to_lowercase()));
        let lacking =
            table.fields().iter().map(|field| field.name()).find(|name| !given.contains(&name.to_lowercase()));

        let (mut assignments, mut first_value) = (Vec::new(), Self::FIRST_VALUE);
        for (clause, names) in self.clauses.iter().zip(&assigned) {
            let assignment = match clause.values {
                NewValues::OfSource if let Some(name) = lacking => {
                    return Err(Error::invalid(format!("the source has no column '{name}'; list the columns to fill")));
                }
                NewValues::OfSource => Assignment::new(table, of_source.clone(), Arc::clone(time_zone))?,
                _ => Assignment::new(table, (first_value..).zip(names), Arc::clone(time_zone))?,
            };
            first_value += names.len();
            assignments.push(match clause.action {
                Action::Insert => Some(assignment),
                Action::Update => Some(assignment.keeping_others(first_old)),
                Action::Delete | Action::Nothing => None,
            });
        }
        Ok(assignments)
    }

    /// A `MERGE` that could change a row in two ways fails. Of two rows that `UPDATE … FROM` joins, either counts.
    pub fn refuses_second_match(&self) -> bool {
        self.operation == "MERGE" && self.clauses.iter().any(|it| matches!(it.action, Action::Update | Action::Delete))
    }
}
