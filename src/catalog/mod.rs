//! Which tables exist.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::{SchemaProvider, TableProvider};
use datafusion::logical_expr::TableType;
use parking_lot::Mutex;

use crate::config::TableConfig;
use crate::error::{Error, Result};
use crate::lake::{Lake, Location};
use crate::scan::{OpenTable, Table};

pub const CATALOG_NAME: &str = "alula";
pub const DEFAULT_SCHEMA: &str = "public";

#[derive(Debug)]
pub struct Catalog {
    lake: Arc<Lake>,
    /// By lower-case name, since names match without regard to case.
    tables: BTreeMap<String, Arc<Table>>,
}

impl Catalog {
    pub fn new(lake: Arc<Lake>, definitions: &[TableConfig]) -> Result<Self> {
        let mut tables = BTreeMap::new();
        for TableConfig { name, paths, base } in definitions {
            let locations = paths.iter().map(|path| Location::parse(path, base)).collect::<Result<_>>();
            let table =
                Table::new(name.clone(), locations.map_err(|error| error.about(format_args!("table '{name}'")))?);
            if tables.insert(name.to_lowercase(), Arc::new(table)).is_some() {
                return Err(Error::invalid(format!(
                    "table '{name}' is defined twice; give one definition all its paths"
                )));
            }
        }
        Ok(Self { lake, tables })
    }

    /// The tables as one query sees them: each is opened when first named, and only once.
    pub fn for_query(self: &Arc<Self>) -> Arc<dyn SchemaProvider> {
        Arc::new(QueryTables { catalog: Arc::clone(self), opened: Mutex::default() })
    }
}

#[derive(Debug)]
struct QueryTables {
    catalog: Arc<Catalog>,
    opened: Mutex<HashMap<String, Arc<OpenTable>>>,
}

#[async_trait]
impl SchemaProvider for QueryTables {
    fn table_names(&self) -> Vec<String> {
        self.catalog.tables.values().map(|table| table.name.clone()).collect()
    }

    fn table_exist(&self, name: &str) -> bool {
        self.catalog.tables.contains_key(&name.to_lowercase())
    }

    /// Lets `SHOW TABLES` answer without listing any files.
    async fn table_type(&self, name: &str) -> datafusion::error::Result<Option<TableType>> {
        Ok(self.table_exist(name).then_some(TableType::Base))
    }

    async fn table(&self, name: &str) -> datafusion::error::Result<Option<Arc<dyn TableProvider>>> {
        let Some(table) = self.catalog.tables.get(&name.to_lowercase()) else {
            return Ok(None);
        };
        if let Some(open) = self.opened.lock().get(&table.name) {
            return Ok(Some(open.clone()));
        }
        let open = table
            .open(&self.catalog.lake)
            .await
            .map_err(|error| error.about(format_args!("table '{}'", table.name)))?;
        Ok(Some(self.opened.lock().entry(table.name.clone()).or_insert(Arc::new(open)).clone()))
    }
}
