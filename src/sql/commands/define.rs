//! Binds `CREATE VIEW`, `CREATE EXTERNAL TABLE`, `DROP` and `REFRESH TABLE`.

use std::sync::Arc;

use datafusion::common::TableReference;

use crate::catalog::{CATALOG_NAME, DEFAULT_SCHEMA, Edit, Freshness, IfExists, Relation, Source};
use crate::sql::resolve::Found;
use crate::sql::{BoundStatement, QueryPlanner};
use alula_core::error::{Error, ErrorKind, Result};

/// The name within the one schema that can be changed.
pub fn name_to_create(catalog: Option<&str>, schema: Option<&str>, table: &str) -> Result<String> {
    match [(catalog, CATALOG_NAME), (schema, DEFAULT_SCHEMA)]
        .into_iter()
        .find_map(|(given, only)| given.filter(|given| !given.is_empty() && !given.eq_ignore_ascii_case(only)))
    {
        Some(other) => Err(ErrorKind::NotFound.because(format!(
            "tables and views are defined in {CATALOG_NAME}.{DEFAULT_SCHEMA}, not in '{other}'; all else is read-only"
        ))),
        None => Ok(table.to_owned()),
    }
}

impl QueryPlanner {
    pub(in crate::sql) async fn bind_definition(
        &self,
        name: String,
        source: Source,
        is_temporary: bool,
        if_exists: IfExists,
    ) -> Result<BoundStatement> {
        let entry = Arc::new(self.catalog.draft(name, source, is_temporary)?);
        let old = match is_temporary {
            true => self.temporary.find(&entry.name).cloned(),
            false => self.catalog.find(&entry.name, Freshness::Latest).await?,
        };
        if !if_exists.admits(entry.kind(), old.as_deref())? {
            return Ok(BoundStatement::Nothing);
        }
        // A wrong path or query is refused now, and not at the first use.
        self.columns_of(&entry).await?;
        Ok(BoundStatement::edit(Edit::Put { entry, if_exists }, is_temporary))
    }

    pub(in crate::sql) async fn bind_refresh(&self, name: &TableReference) -> Result<BoundStatement> {
        let Some(found) = self.find(name, None).await? else {
            return Err(self.no_such_table(&name.to_string()).await);
        };
        match &found {
            Found::Entry(entry) if let Relation::Files(table) = &entry.relation => {
                Ok(BoundStatement::Refresh(Arc::clone(table)))
            }
            _ => Err(Error::invalid(format!("'{name}' is not a table of files"))),
        }
    }
}
