//! Changes Delta tables. A [`Draft`] is a version of a table with the changes that one statement or transaction has
//! made to it. It can be read like any version, and its `commit` makes it the next one.
//!
//! Files are never changed: to change some `rows`, their files are removed and the other rows written anew, unless the
//! table asks for deletion `vectors`. `schema` turns columns into Delta's, `protocol` says which tables and changes
//! Alula can honour, and `statistics` sums up each new file. `checkpoint` sums up the log, and `vacuum` deletes the
//! files that no version needs any more. `raw_log` reads actions with all their fields, which a reader does not keep.

mod checkpoint;
mod commit;
mod protocol;
mod raw_log;
mod rows;
mod schema;
mod statistics;
mod vacuum;
mod vectors;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arrow::datatypes::{Field, Schema, SchemaRef};
use serde_json::{Value, json};
use tokio::sync::OnceCell;

pub use commit::Committed;
pub use rows::{ChangedRows, ROW_ID};

use super::actions::{Actions, AddedFile, Metadata, Protocol};
use super::files::Files;
use super::replay::State;
use crate::error::{Error, ErrorKind, Result};
use crate::format::write::{Codec, FileEncoding, ParquetEncoding};
use crate::runtime::checkpoint::pass;
use crate::storage::write::{Destination, Staging};
use crate::storage::{RequestBound, Traffic};
use crate::table::versioned::{MetadataReader, TableColumns, TableVersion, take_snapshot};
use crate::table::write::{FileLayout, Naming, WriterId, WrittenFile, stored_columns};
use crate::table::{SchemaNeeds, Snapshot, Table, iceberg};

/// Where a draft started. All its copies share this.
struct Origin {
    name: String,
    reader: Arc<MetadataReader>,
    traffic: Arc<Traffic>,
    destination: Destination,
    writer: Arc<WriterId>,
    /// Absent for a table that the draft creates.
    base: Option<Arc<State>>,
}

#[derive(Clone)]
pub struct Draft {
    origin: Arc<Origin>,
    metadata: Metadata,
    protocol: Protocol,
    changes_metadata: bool,
    /// Another writer's append cannot be taken to come after it: it replaces all rows, or may have read that append.
    excludes_appends: bool,
    /// The `add` actions, by their files' names.
    added: BTreeMap<String, Arc<Value>>,
    removed: Vec<Arc<AddedFile>>,
    /// Those of the removed files that come back with a deletion vector, by their names.
    marked: BTreeMap<Arc<str>, Arc<vectors::Marked>>,
    /// Files that the draft has added and removed again.
    superseded: Vec<String>,
    /// The earliest version whose rows have had a say in the changes.
    read_version: Option<i64>,
    /// What the history calls the commit.
    operation: &'static str,
    /// The base with the changes, once it has been read.
    state: Arc<OnceCell<Arc<State>>>,
}

impl Draft {
    /// Starts from the latest version. `None` if it is neither a Delta nor an Iceberg table.
    pub async fn open(table: &Table, bound: &RequestBound) -> Result<Option<Self>> {
        let is_iceberg = || ErrorKind::Unsupported.because("it is an Iceberg table, and those are read-only");
        if table.is_named_as_iceberg() {
            return Err(is_iceberg());
        }
        let Some(mut origin) = Origin::at(table, bound)? else { return Ok(None) };
        let Some(base) = super::latest(&origin.reader).await? else {
            return iceberg::Metadata::latest(&origin.reader).await?.map_or(Ok(None), |_| Err(is_iceberg()));
        };
        protocol::check_writable(&base.metadata, &base.protocol)?;
        origin.reader.pin.update(|pin| pin.version = base.version);
        let (metadata, protocol) = (base.metadata.clone(), base.protocol.clone());
        origin.base = Some(base);
        Ok(Some(Self::new(origin, metadata, protocol)))
    }

    /// For a folder that holds no table yet. It needs columns from `replace`.
    pub fn create(table: &Table, bound: &RequestBound) -> Result<Self> {
        let origin = Origin::at(table, bound)?.ok_or_else(|| Error::internal("a new table has no folder"))?;
        Ok(Self::new(origin, schema::new_metadata()?, protocol::least()))
    }

    fn new(origin: Origin, metadata: Metadata, protocol: Protocol) -> Self {
        Self {
            origin: Arc::new(origin),
            metadata,
            protocol,
            changes_metadata: false,
            excludes_appends: false,
            added: BTreeMap::new(),
            removed: Vec::new(),
            marked: BTreeMap::new(),
            superseded: Vec::new(),
            read_version: None,
            operation: "",
            state: Arc::default(),
        }
    }

    /// It ends in a slash.
    pub fn url(&self) -> String {
        self.origin.reader.folder.url()
    }

    pub fn is_of(&self, table: &Table) -> bool {
        table.only_location().is_some_and(|location| location.folder_url() == self.url())
    }

    pub fn has_changes(&self) -> bool {
        self.changes_metadata || !self.added.is_empty() || !self.removed.is_empty()
    }

    /// -1 for a new table.
    pub fn base_version(&self) -> i64 {
        self.origin.base.as_ref().map_or(-1, |base| base.version)
    }

    /// The changes depend on the rows of this `version`, or if none is given, on those that the draft started from.
    pub fn note_read(&mut self, version: Option<i64>) {
        self.excludes_appends |= version.is_some_and(|version| version > self.base_version());
        let version = version.unwrap_or(i64::MAX).min(self.base_version());
        self.read_version = Some(self.read_version.map_or(version, |earlier| earlier.min(version)));
    }

    /// Names the statement that is about to change it.
    pub fn begin(&mut self, operation: &'static str) {
        self.operation = if self.has_changes() && self.operation != operation { "TRANSACTION" } else { operation };
    }

    /// With `NOT NULL`, which a reader does not rely on.
    pub fn columns(&self) -> Result<SchemaRef> {
        Ok(schema::for_writing(&self.metadata, &self.protocol)?.schema)
    }

    /// Drops all rows, and gives the table the columns that hold rows like those of `source`.
    pub async fn replace(&mut self, source: &Schema, partition_by: &[String]) -> Result<()> {
        if self.origin.base.is_some() || self.changes_metadata {
            self.clear().await?;
        }
        schema::replace_columns(&mut self.metadata, source, partition_by)?;
        self.excludes_appends = true;
        self.note_new_metadata();
        Ok(())
    }

    pub fn add_column(&mut self, field: &Field) -> Result<()> {
        schema::add_column(&mut self.metadata, field)?;
        self.note_new_metadata();
        Ok(())
    }

    fn note_new_metadata(&mut self) {
        protocol::allow_types_of(&self.metadata, &mut self.protocol);
        (self.changes_metadata, self.state) = (true, Arc::default());
    }

    /// Where new rows go.
    pub fn layout(&self) -> Result<FileLayout> {
        let columns = schema::for_writing(&self.metadata, &self.protocol)?;
        let partition_columns = schema::partition_columns(&self.metadata, &columns)?;
        let in_files = stored_columns(&columns.schema, &partition_columns);
        let (logical, stored) = (Arc::new(columns.schema.project(&in_files)?), columns.stored.project(&in_files)?);
        let encoding = ParquetEncoding::new(logical, &stored, Codec::Zstd, false)?;
        Ok(FileLayout {
            destination: self.origin.destination.clone(),
            partition_keys: partition_columns.iter().map(|it| columns.stored.field(*it).name().clone()).collect(),
            schema: columns.schema,
            partition_columns,
            encoding: Arc::new(FileEncoding::Parquet(encoding)),
            naming: Naming::Numbered(Arc::clone(&self.origin.writer), "zstd.parquet".to_owned()),
            statistics: Some(Box::new(move |footer| statistics::of_file(&stored, footer))),
        })
    }

    /// The files must have been written by the present `layout`.
    pub async fn add(&mut self, files: Vec<WrittenFile>) -> Result<()> {
        let keys = self.layout()?.partition_keys;
        for WrittenFile { name, size, partition, statistics } in files {
            pass().await;
            let values: BTreeMap<_, _> = keys.iter().zip(partition.iter()).collect();
            let add = json!({
                "path": super::actions::escaped(&name),
                "partitionValues": values,
                "size": size,
                "modificationTime": now(),
                "stats": statistics,
            });
            self.added.insert(name, Arc::new(add));
        }
        self.state = Arc::default();
        Ok(())
    }

    fn remove(&mut self, files: Vec<Arc<AddedFile>>) {
        let vector_files = self.vector_files();
        for file in files {
            match self.added.remove_entry(&*file.path) {
                Some((name, _)) => self.superseded.push(name),
                None if self.marked.remove(&file.path).is_some() => {}
                None => self.removed.push(file),
            }
        }
        self.superseded.extend(&vector_files - &self.vector_files());
        self.state = Arc::default();
    }

    fn vector_files(&self) -> BTreeSet<String> {
        self.marked.values().map(|marked| marked.vector_file.clone()).collect()
    }

    /// Deletes the files that this very statement has written and replaced, as a batch of updates does many times.
    pub async fn remove_superseded(&mut self, staging: &Staging) -> Result<()> {
        self.origin.destination.remove(&staging.take_own(&mut self.superseded)).await
    }

    /// Deletes the files of a draft that will never be committed.
    pub async fn discard(&self) -> Result<()> {
        let names = self.added.keys().chain(&self.superseded).cloned().chain(self.vector_files());
        self.origin.destination.remove(&Vec::from_iter(names)).await
    }

    /// The table as it would be after the commit.
    pub async fn snapshot(&self, needs: SchemaNeeds) -> Result<Snapshot> {
        let state = self.state().await?;
        let columns = Arc::clone(&state.columns);
        self.snapshot_of(columns, Files::of(&self.origin.reader, state), needs).await
    }

    async fn snapshot_of(&self, columns: Arc<TableColumns>, files: Files, needs: SchemaNeeds) -> Result<Snapshot> {
        let Origin { name, reader, traffic, .. } = &*self.origin;
        take_snapshot(name, (Arc::clone(reader), TableVersion { columns, files: Arc::new(files) }), needs, traffic)
            .await
    }

    async fn state(&self) -> Result<Arc<State>> {
        let Origin { base, reader, .. } = &*self.origin;
        if let Some(base) = base.as_ref().filter(|_| !self.has_changes()) {
            return Ok(Arc::clone(base));
        }
        // By way of the very text that the commit will have.
        let apply = async || {
            let actions = Actions::parse(&self.actions().await).await?;
            State::with_actions(base.as_deref(), reader, actions).await.map(Arc::new)
        };
        self.state.get_or_try_init(apply).await.cloned()
    }

    async fn whole_state(&self) -> Result<Arc<State>> {
        let state = self.state().await?;
        state.read_whole(&self.origin.reader).await?;
        Ok(state)
    }
}

impl Origin {
    fn at(table: &Table, bound: &RequestBound) -> Result<Option<Self>> {
        let Some(location) = table.only_location() else { return Ok(None) };
        let (traffic, writer) = (bound.for_table(), WriterId::new());
        let reader = MetadataReader::new(&table.access, location, None, Arc::clone(&table.reader), &traffic)?;
        reader.pin.update(|pin| pin.writer = Some(writer.as_str().to_owned()));
        let destination = Destination::new(&reader.lake.storage, location);
        Ok(Some(Self { name: table.name.clone(), reader, traffic, destination, writer, base: None }))
    }
}

/// In milliseconds since 1970, as the log has its times.
fn now() -> i64 {
    chrono::Utc::now().timestamp_millis()
}
