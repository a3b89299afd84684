//! Plans the statements that only have an effect. They are checked here, and carried out by the caller.

use std::sync::Arc;

use arrow::datatypes::{DataType, Schema, SchemaRef};
use datafusion::common::ScalarValue;

use crate::catalog::{
    CATALOG_NAME, DEFAULT_SCHEMA, Edit, Entry, Freshness, IfExists, Kind, Relation, RowMemory, RowsBuilder,
    column_named,
};
use crate::error::{Error, ErrorKind, Result};
use crate::sql::parse::{Body, Parsed};
use crate::sql::planner::{Planned, QueryPlanner};
use crate::sql::resolve::Found;
use crate::sql::statement::QueryPlan;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TransactionStep {
    Begin,
    Commit,
    Rollback,
}

/// Puts rows into a session's table: `CREATE TEMP TABLE`, `INSERT` or an upload.
#[derive(Clone, Debug)]
pub struct Insert {
    pub name: String,
    pub declared: Option<SchemaRef>,
    pub columns: Columns,
    pub if_exists: IfExists,
    pub may_create: bool,
    /// Whoever says `TEMP` knows that a shared table of the same name stays as it is.
    pub may_shadow: bool,
}

/// Which of the table's columns the rows' own go to.
#[derive(Clone, Debug)]
pub enum Columns {
    ByName,
    /// These, or else all.
    InOrder(Vec<String>),
}

pub enum InsertSource {
    Nothing,
    Query(Box<QueryPlan>),
    /// The rows of parameters themselves, by their positions, so that many need no plan each.
    Parameters(Vec<usize>),
}

/// The name within the one schema that can be changed.
pub fn name_to_create(catalog: Option<&str>, schema: Option<&str>, table: &str) -> Result<String> {
    match [(catalog, CATALOG_NAME), (schema, DEFAULT_SCHEMA)]
        .into_iter()
        .find_map(|(given, only)| given.filter(|given| !given.is_empty() && !given.eq_ignore_ascii_case(only)))
    {
        Some(other) => Err(ErrorKind::NotFound
            .because(format!("tables and views are defined in {CATALOG_NAME}.{DEFAULT_SCHEMA}, not in '{other}'"))),
        None => Ok(table.to_owned()),
    }
}

impl QueryPlanner {
    pub(super) async fn plan_parsed(&self, parsed: Parsed, values: Vec<ScalarValue>) -> Result<Planned> {
        Ok(match parsed {
            Parsed::Query(body) => Planned::Rows(self.plan_rows(body, values).await?),
            Parsed::Set(change) => Planned::Set(change),
            Parsed::Transaction(step) => Planned::Transaction(step),
            Parsed::Kill(id) => Planned::Kill(id),
            Parsed::Refresh(name) => match self.find(&name, None).await? {
                Some(found) => match &found {
                    Found::Entry(entry) if let Relation::Files(table) = &entry.relation => {
                        Planned::Refresh(Arc::clone(table))
                    }
                    _ => return Err(Error::invalid(format!("'{name}' is not a table of files"))),
                },
                None => return Err(self.no_such_table(&name.to_string()).await),
            },
            Parsed::Insert(insert, None) => Planned::Insert(insert, InsertSource::Nothing),
            Parsed::Insert(insert, Some(mut body)) => {
                body.is_inserted = !insert.may_create;
                let only_row = body.parameters_as_values().filter(|rows| rows.len() == 1 && !insert.may_create);
                match only_row.and_then(|rows| rows.concat().into_iter().collect()) {
                    Some(indices) => Planned::Insert(insert, InsertSource::Parameters(indices)),
                    None => Planned::Insert(insert, InsertSource::Query(self.plan_rows(body, values).await?)),
                }
            }
            Parsed::Define { name, source, is_temporary, if_exists } => {
                let entry = Arc::new(self.catalog.draft(name, source, is_temporary)?);
                let old = match is_temporary {
                    true => self.temporary.find(&entry.name).cloned(),
                    false => self.catalog.find(&entry.name, Freshness::Latest).await?,
                };
                if !if_exists.admits(entry.kind(), old.as_deref())? {
                    return Ok(Planned::Nothing);
                }
                // A wrong path or query is refused now, and not at the first use.
                self.columns_of(&entry).await?;
                Planned::Edit { edit: Edit::Put { entry, if_exists }, is_temporary }
            }
            Parsed::Drop { name, kind, may_be_absent, only_temporary } => {
                let is_temporary = only_temporary || self.temporary.find(&name).is_some();
                Planned::Edit { edit: Edit::Drop { name, kind, may_be_absent }, is_temporary }
            }
        })
    }

    /// Where rows with the `source` columns are collected, unless the table is to be left as it is.
    pub async fn start_insert(
        &self,
        insert: &Insert,
        source: &Schema,
        memory: &Arc<RowMemory>,
    ) -> Result<Option<RowsBuilder>> {
        if !insert.if_exists.admits(Kind::Table, self.temporary.find(&insert.name).map(Arc::as_ref))? {
            return Ok(None);
        }
        let schema = match self.target_columns(insert).await? {
            Some(schema) => schema,
            None => RowsBuilder::columns_for(source)?,
        };
        let names_of = |schema: &Schema| schema.fields().iter().map(|field| field.name().clone()).collect();
        let names: Vec<String> = match &insert.columns {
            Columns::ByName => names_of(source),
            Columns::InOrder(names) if names.is_empty() => names_of(&schema),
            Columns::InOrder(names) => names.clone(),
        };
        if matches!(insert.columns, Columns::ByName) {
            // ADBC asks for this code: a table is in the way, and it is not the one that the upload is for.
            let in_the_way = |error: Error| ErrorKind::Exists.because(format!("table '{}': {error}", insert.name));
            names.iter().try_for_each(|name| column_named(&schema, name).map(drop)).map_err(in_the_way)?;
        }
        if names.len() != source.fields().len() {
            let (wanted, given) = (names.len(), source.fields().len());
            return Err(Error::invalid(format!("{wanted} columns are to be filled, but the rows have {given}")));
        }
        RowsBuilder::new(schema, &names, self.options.time_zone().into(), memory).map(Some)
    }

    /// `None` if the table gets the columns of its rows.
    async fn target_columns(&self, insert: &Insert) -> Result<Option<SchemaRef>> {
        let name = &insert.name;
        let old = match self.temporary.find(name) {
            None if !insert.may_shadow => self.catalog.find(name, self.freshness).await?,
            own => own.cloned(),
        };
        match old.as_deref() {
            Some(Entry { relation: Relation::Rows(rows), .. }) if insert.if_exists == IfExists::Append => {
                Ok(Some(Arc::clone(&rows.schema)))
            }
            Some(old) if !old.is_temporary || insert.if_exists == IfExists::Append => {
                let kind = if insert.may_create { ErrorKind::Exists } else { ErrorKind::Unsupported };
                Err(kind.because(format!(
                    "{} '{name}' already exists, and Alula only reads it; rows go into a session's own tables",
                    old.kind().name()
                )))
            }
            None if !insert.may_create => Err(self.no_such_table(name).await),
            _ => Ok(insert.declared.clone()),
        }
    }

    /// A parameter that stands alone in `VALUES` has the type of the column that it fills.
    pub(super) async fn type_by_columns(
        &self,
        insert: &Insert,
        body: &Body,
        types: &mut [Option<DataType>],
    ) -> Result<()> {
        let (Some(schema), Columns::InOrder(names)) = (self.target_columns(insert).await?, &insert.columns) else {
            return Ok(());
        };
        let columns: Vec<_> = match names.is_empty() {
            true => (0..schema.fields().len()).collect(),
            false => names.iter().map(|name| column_named(&schema, name)).collect::<Result<_>>()?,
        };
        for row in body.parameters_as_values().unwrap_or_default() {
            for (index, column) in row.into_iter().zip(&columns).filter_map(|(index, column)| Some((index?, *column))) {
                types[index] = Some(schema.field(column).data_type().clone());
            }
        }
        Ok(())
    }
}
