//! Which tables and views exist, and what each name refers to.
//!
//! The [`Catalog`] here holds the configured tables. `shared` adds those that SQL has defined for all sessions, and
//! `definition` is the form in which they are stored. `temporary` has one session's own tables and views, and `rows`
//! keeps the rows of those tables in memory. `relation` is what a name refers to, with the edits that change it.
//! `columns` parses the columns that a table declares, and `types` maps between SQL's types and Arrow's.
//!
//! `writable` says what may be written, and keeps the warehouse's tables. An `assignment` fits new rows to a table's
//! columns, and a `transaction` holds what a session has not committed yet.

mod assignment;
mod columns;
mod definition;
mod relation;
mod rows;
mod shared;
mod temporary;
mod transaction;
mod types;
mod writable;

use std::collections::BTreeMap;
use std::sync::Arc;

use moka::sync::Cache;

pub use alula_core::config::CATALOG_NAME;
pub use assignment::Assignment;
pub use columns::{distinct, distinct_columns, parse_column, schema_of as declared_schema};
pub use definition::{Definition, Source};
pub use relation::{Edit, Entry, IfExists, Kind, Relation, View};
pub use rows::{RowMemory, Rows, RowsBuilder};
pub use shared::{Freshness, UndoLog};
pub use temporary::Temporary;
pub use transaction::{PendingWrite, Reads, TransactionLog};
pub use types::{DEFAULT_TIME_ZONE, arrow_type};

use alula_core::config::{Config, Format, TableConfig, TableOptions};
use alula_core::error::{Error, ErrorKind, Result};
use alula_core::storage::{AllowList, Document, Location};
use alula_core::table::write::Warehouse;
use alula_core::table::{FileAccess, Lake, RestCatalog, RestTable, Table};
use shared::Shared;

pub const DEFAULT_SCHEMA: &str = "public";
pub const SYSTEM_SCHEMA: &str = "system";
pub const INFORMATION_SCHEMA: &str = "information_schema";
pub const SCHEMAS: [&str; 3] = [INFORMATION_SCHEMA, DEFAULT_SCHEMA, SYSTEM_SCHEMA];

/// So many tables that statements name by their URLs keep what queries have learnt of their columns.
const REMEMBERED_URL_LISTS: u64 = 1000;

/// By lower-case name, since names match without regard to case.
type Entries = BTreeMap<String, Arc<Entry>>;

pub struct Catalog {
    configured: Entries,
    shared: Shared,
    tables: Arc<TableMaker>,
    unnamed: Cache<(TableOptions, Vec<String>), Arc<Table>>,
}

/// Makes the tables whose paths come from a statement.
struct TableMaker {
    lake: Arc<Lake>,
    allow_list: Arc<AllowList>,
    warehouse: Option<Warehouse>,
}

impl TableMaker {
    fn make(&self, name: &str, paths: &[String], options: &TableOptions) -> Result<Arc<Table>> {
        let locations = paths.iter().map(|path| self.allow_list.admit(path)).collect::<Result<_>>()?;
        self.at(name, locations, options)
    }

    fn at(&self, name: &str, locations: Vec<Location>, options: &TableOptions) -> Result<Arc<Table>> {
        let declared =
            options.columns.as_deref().map(columns::schema_of).transpose().map_err(|error| error.about("columns"))?;
        Ok(Arc::new(Table::new(name.to_owned(), &self.file_access(true), locations, declared, options.clone())))
    }

    fn in_warehouse(&self, name: &str, folder: &str) -> Result<Arc<Table>> {
        let options = TableOptions { format: Some(Format::Delta), ..TableOptions::default() };
        self.at(name, vec![self.warehouse()?.location_of(folder)?], &options)
    }

    fn file_access(&self, has_allow_list: bool) -> FileAccess {
        FileAccess { lake: Arc::clone(&self.lake), allow_list: has_allow_list.then(|| Arc::clone(&self.allow_list)) }
    }
}

impl Catalog {
    pub fn new(lake: &Arc<Lake>, config: &Config) -> Result<Self> {
        let about = |name: &str, error: Error| error.about(format_args!("table '{name}'"));
        let locate = |TableConfig { name, paths, base, .. }: &TableConfig| {
            paths
                .iter()
                .map(|path| Location::parse(path, base))
                .collect::<Result<Vec<_>>>()
                .map_err(|error| about(name, error))
        };
        let locations = config.tables.iter().map(locate).collect::<Result<Vec<_>>>()?;
        let allow_list = Arc::new(AllowList::new(config, locations.concat())?);
        let root = config.warehouse.as_ref().map(Location::parse_root).transpose();
        let warehouse = root.map_err(|error| error.about("--warehouse"))?.map(|root| Warehouse::new(lake, root));
        let tables = Arc::new(TableMaker { lake: Arc::clone(lake), allow_list, warehouse });
        let mut configured = Entries::new();
        for (TableConfig { name, options, .. }, locations) in config.tables.iter().zip(locations) {
            let relation = Relation::Files(tables.at(name, locations, options).map_err(|error| about(name, error))?);
            let entry = Entry { name: name.clone(), relation, definition: None, is_temporary: false };
            if configured.insert(name.to_lowercase(), Arc::new(entry)).is_some() {
                return Err(Error::invalid(format!(
                    "table '{name}' is defined twice; give one definition all its paths"
                )));
            }
        }
        let document = config
            .catalog
            .as_ref()
            .map(|url| Document::new(&lake.storage, &Location::parse(&url.text, &url.base)?, definition::FILE_NAME));
        let shared = Shared::new(document.transpose().map_err(|error| error.about("--catalog"))?, Arc::clone(&tables));
        Ok(Self { configured, shared, tables, unnamed: Cache::new(REMEMBERED_URL_LISTS) })
    }

    /// For a worker's scans.
    pub fn file_access(&self, has_allow_list: bool) -> FileAccess {
        self.tables.file_access(has_allow_list)
    }

    /// Reads the stored definitions, so that a wrong `--catalog` stops the start.
    pub async fn load(&self) -> Result<()> {
        self.shared.entries(Freshness::Latest).await.map(drop).map_err(|error| error.about("--catalog"))
    }

    /// Among those that all sessions see.
    pub async fn find(&self, name: &str, freshness: Freshness) -> Result<Option<Arc<Entry>>> {
        let key = name.to_lowercase();
        if let Some(entry) = self.configured.get(&key) {
            return Ok(Some(Arc::clone(entry)));
        }
        self.shared.find(&key, freshness).await
    }

    /// The Iceberg catalogs of the settings.
    pub fn others(&self) -> &[Arc<RestCatalog>] {
        &self.tables.lake.catalogs
    }

    /// A table of one of the `others`. Whether it exists shows only when it is opened.
    pub fn in_other(&self, catalog: &str, schema: &str, name: &str) -> Option<Arc<Entry>> {
        let table = RestTable::new(self.tables.lake.catalog(catalog)?, schema, name);
        let table = Table::in_catalog(table, &self.file_access(true));
        let name = table.name.clone();
        Some(Arc::new(Entry {
            name,
            relation: Relation::Files(Arc::new(table)),
            definition: None,
            is_temporary: false,
        }))
    }

    /// All that a session sees, by name.
    pub async fn list(&self, temporary: &Temporary, freshness: Freshness) -> Result<Vec<Arc<Entry>>> {
        let shared = self.shared.entries(freshness).await?;
        let visible: BTreeMap<_, _> = shared.iter().chain(&self.configured).chain(temporary.entries()).collect();
        Ok(visible.into_values().cloned().collect())
    }

    /// The table that `FROM 'url'` stands for, or with a format among its `options`, a function such as `read_parquet`.
    pub fn unnamed_table(&self, name: &str, options: TableOptions, urls: Vec<String>) -> Result<Arc<Table>> {
        let key = (options, urls);
        let make = || self.tables.make(name, &key.1, &key.0);
        self.unnamed.try_get_with_by_ref(&key, make).map_err(Arc::unwrap_or_clone)
    }

    /// What a statement defines. It is in no catalog yet.
    pub fn draft(&self, name: String, mut source: Source, is_temporary: bool) -> Result<Entry> {
        if let Source::Table { paths, .. } = &mut source {
            paths.iter_mut().for_each(|path| *path = self.tables.allow_list.absolute(path));
        }
        let entry = Entry { is_temporary, ..Definition::new(name, source).into_entry(&self.tables) };
        if let Relation::Broken(error) = &entry.relation { Err(error.clone()) } else { Ok(entry) }
    }

    /// Changes what all sessions see. When this returns, the change is stored.
    pub async fn edit(&self, edit: &Edit, undo: Option<&UndoLog>) -> Result<()> {
        match (self.configured.get(&edit.name().to_lowercase()), edit) {
            (None, _) => self.shared.edit(edit, undo).await,
            (Some(_), Edit::Put { if_exists: IfExists::Keep, .. }) => Ok(()),
            (Some(entry), _) => Err(in_settings(
                if matches!(edit, Edit::Drop { .. }) { ErrorKind::Denied } else { ErrorKind::Exists },
                entry,
            )),
        }
    }

    /// The entry, and the one that is to take its place under another name.
    pub fn rename(&self, from: Arc<Entry>, name: String) -> Result<(Arc<Entry>, Arc<Entry>)> {
        let source = from.definition.as_ref().ok_or_else(|| in_settings(ErrorKind::Denied, &from))?.source.clone();
        Ok((from, Arc::new(self.draft(name, source, false)?)))
    }

    /// Takes back all the edits in the log, or none.
    pub async fn undo(&self, log: &UndoLog) -> Result<()> {
        self.shared.undo(log).await
    }
}

fn in_settings(kind: ErrorKind, entry: &Entry) -> Error {
    kind.because(format!("table '{}' exists in the server's settings, which SQL cannot change", entry.name))
}
