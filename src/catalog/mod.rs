//! Which tables exist.

mod columns;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::{SchemaProvider, TableProvider};
use datafusion::logical_expr::TableType;
use parking_lot::Mutex;

use crate::config::{Config, TableConfig};
use crate::error::{Error, Result};
use crate::lake::{Lake, Location, RequestBound};
use crate::scan::{Needs, OpenTable, ScanBudget, Table};

pub const CATALOG_NAME: &str = "alula";
pub const DEFAULT_SCHEMA: &str = "public";

#[derive(Debug)]
pub struct Catalog {
    /// By lower-case name, since names match without regard to case.
    tables: BTreeMap<String, Arc<Table>>,
}

impl Catalog {
    pub fn new(lake: &Arc<Lake>, config: &Config) -> Result<Self> {
        let (mut tables, budget) = (BTreeMap::new(), Arc::new(ScanBudget::new(config.memory_limit)));
        for TableConfig { name, paths, base, options } in &config.tables {
            let about = |error: Error| error.about(format_args!("table '{name}'"));
            let locations =
                paths.iter().map(|path| Location::parse(path, base)).collect::<Result<_>>().map_err(about)?;
            let declared = options
                .columns
                .as_deref()
                .map(columns::parse)
                .transpose()
                .map_err(|error| about(error.about("columns")))?;
            let table = Table::new(name.clone(), (lake, &budget), locations, declared, options.clone());
            if tables.insert(name.to_lowercase(), Arc::new(table)).is_some() {
                return Err(Error::invalid(format!(
                    "table '{name}' is defined twice; give one definition all its paths"
                )));
            }
        }
        Ok(Self { tables })
    }

    pub fn for_query(self: &Arc<Self>) -> Arc<QueryTables> {
        Arc::new(QueryTables { catalog: Arc::clone(self), bound: RequestBound::default(), opened: Mutex::default() })
    }
}

/// The tables as one query sees them: wherever it names one, it gets the same survey.
#[derive(Debug)]
pub struct QueryTables {
    catalog: Arc<Catalog>,
    bound: RequestBound,
    opened: Mutex<HashMap<String, Arc<OpenTable>>>,
}

impl QueryTables {
    pub fn find(&self, name: &str) -> Option<Arc<Table>> {
        self.catalog.tables.get(&name.to_lowercase()).cloned()
    }

    pub fn has_opened_ordered_table(&self) -> bool {
        self.opened.lock().values().any(|table| table.is_ordered())
    }

    /// Surveys a table, in place of any earlier survey.
    pub async fn open(&self, name: &str, needs: Needs) -> Result<Option<Arc<OpenTable>>> {
        let Some(table) = self.find(name) else {
            return Ok(None);
        };
        let open = table.open(needs, &self.bound).await;
        let open = Arc::new(open.map_err(|error| error.about(format_args!("table '{}'", table.name)))?);
        self.opened.lock().insert(name.to_lowercase(), Arc::clone(&open));
        Ok(Some(open))
    }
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
        if let Some(open) = self.opened.lock().get(&name.to_lowercase()) {
            return Ok(Some(open.clone()));
        }
        Ok(self.open(name, Needs::default()).await?.map(|open| open as _))
    }
}
