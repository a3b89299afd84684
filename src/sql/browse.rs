//! What a session can see of the catalog. Only asking for a table's columns lists its files.

use std::sync::Arc;
use std::time::Duration;

use arrow::datatypes::SchemaRef;
use datafusion::catalog::TableProvider;
use datafusion::catalog::information_schema::INFORMATION_SCHEMA_TABLES;
use datafusion::common::TableReference;
use futures::{Stream, StreamExt, stream};

use super::QueryPlanner;
use super::resolve::{Expansion, Found};
use crate::catalog::{DEFAULT_SCHEMA, Entry, Freshness, INFORMATION_SCHEMA, Relation, SYSTEM_SCHEMA};
use crate::sql::Placeholders;
use alula_core::error::{Error, ErrorKind, Result, suggest};
use alula_core::runtime::checkpoint;
use alula_core::table::SchemaNeeds;

const TABLES_AT_ONCE: usize = 64;
/// One store that hangs must not hide the tables in the others.
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TableType {
    Table,
    View,
    Temporary,
    System,
}

#[derive(Clone)]
pub struct Listed {
    pub schema: &'static str,
    pub name: String,
    pub table_type: TableType,
    pub(super) entry: Option<Arc<Entry>>,
}

impl QueryPlanner {
    /// By schema and name.
    pub async fn list(&self) -> Result<Vec<Listed>> {
        self.list_as_of(Freshness::Latest).await
    }

    async fn list_as_of(&self, freshness: Freshness) -> Result<Vec<Listed>> {
        let built_in =
            |schema, name: &str| Listed { schema, name: name.to_owned(), table_type: TableType::System, entry: None };
        let mut tables: Vec<_> =
            INFORMATION_SCHEMA_TABLES.iter().map(|name| built_in(INFORMATION_SCHEMA, name)).collect();
        tables.extend(self.system.table_names().iter().map(|name| built_in(SYSTEM_SCHEMA, name)));
        for entry in self.catalog.list(&self.temporary, freshness).await? {
            let table_type = match entry.relation {
                Relation::View(_) => TableType::View,
                _ if entry.is_temporary => TableType::Temporary,
                _ => TableType::Table,
            };
            tables.push(Listed { schema: DEFAULT_SCHEMA, name: entry.name.clone(), table_type, entry: Some(entry) });
        }
        tables.sort_by(|a, b| (a.schema, &a.name).cmp(&(b.schema, &b.name)));
        Ok(tables)
    }

    /// In the same order. A table that cannot be opened comes with the reason.
    pub fn with_columns(&self, tables: Vec<Listed>) -> impl Stream<Item = (Listed, Result<SchemaRef>)> + Send + use<> {
        // The list has just been read, and each view would read it again.
        let mut planner = self.clone();
        planner.freshness = Freshness::Any;
        let open = move |table: Listed| {
            let planner = planner.clone();
            async move {
                checkpoint::pass().await;
                let too_slow = |_| ErrorKind::Unavailable.because("its store did not answer in time");
                let columns =
                    tokio::time::timeout(PATIENCE, planner.columns_of_listed(&table)).await.map_err(too_slow).flatten();
                if let Err(error) = &columns {
                    tracing::warn!(table = ?table.name, reason = ?error.message, "cannot find a table's columns");
                }
                (table, columns)
            }
        };
        stream::iter(tables).map(open).buffered(TABLES_AT_ONCE)
    }

    async fn columns_of_listed(&self, table: &Listed) -> Result<SchemaRef> {
        if let Some(entry) = &table.entry {
            return self.columns_of(entry).await;
        }
        match self.find(&TableReference::partial(table.schema, table.name.as_str()), None).await? {
            Some(Found::BuiltIn(table)) => Ok(table.schema()),
            _ => Err(Error::internal("a built-in table is missing")),
        }
    }

    pub(super) async fn columns_of(&self, entry: &Arc<Entry>) -> Result<SchemaRef> {
        match &entry.relation {
            Relation::Files(table) => Ok(self.open(table, None, SchemaNeeds::default()).await?.schema()),
            Relation::Rows(rows) => Ok(Arc::clone(&rows.schema)),
            Relation::Broken(error) => Err(error.clone()),
            Relation::View(_) => {
                let expansion = Expansion::of_view(self, entry).await?;
                self.with_open_tables(expansion, SchemaNeeds::default(), |planner, expansion, opened| {
                    Ok(expansion.bind(planner, opened, Placeholders::Values(&[]))?.schema)
                })
                .await
            }
        }
    }

    pub(super) async fn no_such_table(&self, name: &str) -> Error {
        ErrorKind::NotFound.because(format!("there is no table '{name}'{}", self.hint_at_table(name, false).await))
    }

    /// The end of the message about a `missing` table.
    pub(super) async fn hint_at_table(&self, missing: &str, is_in_view: bool) -> String {
        if is_in_view && self.temporary.find(missing).is_some() {
            return format!("; only a TEMP view can use '{missing}', which is this session's own");
        }
        let Ok(tables) = self.list_as_of(Freshness::Any).await else { return String::new() };
        let written = |table: &Listed| match table.schema == self.options.schema() {
            true => table.name.clone(),
            false => format!("{}.{}", table.schema, table.name),
        };
        let known: Vec<_> = tables.iter().filter(|table| table.schema != INFORMATION_SCHEMA).map(written).collect();
        suggest(missing, &known)
    }
}
