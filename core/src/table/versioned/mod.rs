//! What Delta and Iceberg tables have in common: each version of one has a schema, and metadata that names its files.
//!
//! `open` tells the formats apart. A format reads its metadata through a [`MetadataReader`], keeps what it has parsed in
//! the `cache`, and gives a [`TableVersion`]. `source` makes a snapshot of that. `columns` finds the table's columns in a
//! file, `prune` rules out files by what the metadata says of them, and `deletes` finds a file's deleted rows.
//! `pins` knows which versions are being read.

mod cache;
mod columns;
mod deletes;
mod open;
mod pins;
mod prune;
mod source;

use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::future::BoxFuture;

pub(super) use cache::MetadataCache;
pub(super) use columns::{FIRST_ROW_ID, Role, TableColumns, with_older_names};
pub(super) use deletes::{inline_vector, positions_of, vector_bytes};
pub(super) use open::{history, open};
pub(super) use pins::Pins;
pub(super) use prune::{Bounds, FileFilter, FileStatistics, above_prefix};
pub(super) use source::{from_message, take_snapshot};

use super::iceberg::rest::TableVendor;
use super::snapshot::TableSize;
use super::{FileAccess, FileTasks, Lake};
use crate::error::{Error, ErrorKind, Result};
use crate::format::FileTask;
use crate::format::parquet::{ColumnMap, OpenFile, ParquetReader, read_whole_file};
use crate::storage::{DataFile, Location, TableFolder, Traffic};

/// Which version of a table a statement reads, if not the latest.
#[derive(Clone, Debug, PartialEq)]
pub enum AsOf {
    /// A Delta version, or the id of an Iceberg snapshot.
    Version(i64),
    /// An Iceberg branch or tag.
    Reference(String),
    /// The latest version at so many milliseconds since 1970.
    Time(i64),
}

/// One line of a table's history.
pub struct Commit {
    pub version: i64,
    pub milliseconds: i64,
    pub operation: Option<String>,
}

pub(super) struct TableVersion {
    pub columns: Arc<TableColumns>,
    pub files: Arc<dyn FileIndex>,
}

/// The data files of one version.
pub(super) trait FileIndex: Send + Sync {
    /// As `FileSource::tasks`.
    fn tasks(self: Arc<Self>, filter: Option<Arc<FileFilter>>, is_eager: bool) -> FileTasks;

    /// About so many files, from the first to the last. Their deletes may be left out.
    fn sample(&self, count: usize) -> BoxFuture<'_, Result<Vec<FileTask>>>;

    /// As `FileSource::row_count`.
    fn row_count(&self) -> Option<u64> {
        None
    }

    fn delta_version(&self) -> Option<i64> {
        None
    }

    /// It may be a mere guess until a sample has been taken.
    fn totals(&self) -> TableSize;
}

/// One statement's access to the files of one table.
pub(super) struct MetadataReader {
    pub folder: TableFolder,
    pub lake: Arc<Lake>,
    pub parquet: Arc<ParquetReader>,
    pub pin: pins::Pin,
    /// Present if a catalog gives the credentials for the folder.
    vendor: Option<Arc<TableVendor>>,
}

impl MetadataReader {
    pub fn new(
        FileAccess { lake, allow_list }: &FileAccess,
        root: &Location,
        vendor: Option<Arc<TableVendor>>,
        parquet: Arc<ParquetReader>,
        traffic: &Arc<Traffic>,
    ) -> Result<Arc<Self>> {
        let folder =
            TableFolder::new(&lake.storage, root, allow_list.as_ref(), vendor.clone().map(|it| it as _), traffic)?;
        Ok(Arc::new(Self { pin: lake.pins.add(folder.url()), folder, lake: Arc::clone(lake), parquet, vendor }))
    }

    pub async fn open_parquet(&self, file: Arc<DataFile>) -> Result<OpenFile> {
        self.parquet.open(FileTask::of(file), true).await
    }

    pub async fn read_parquet(
        &self,
        open: &OpenFile,
        columns: ColumnMap,
        take: impl FnMut(RecordBatch) -> Result<()>,
    ) -> Result<()> {
        read_whole_file(&self.parquet, &self.lake.budget, open, columns, take).await
    }
}

/// At most `count` of the items, evenly spaced, with the first and the last.
pub(super) fn evenly<T>(items: &[T], count: usize) -> impl Iterator<Item = &T> {
    let count = count.min(items.len());
    (0..count).map(move |step| &items[step * (items.len() - 1) / (count - 1).max(1)])
}

pub(super) fn damaged(cause: impl ToString) -> Error {
    ErrorKind::BadData.because(cause.to_string())
}

pub(super) fn unsupported(feature: impl std::fmt::Display) -> Error {
    ErrorKind::Unsupported.because(format!("it uses {feature}, which Alula cannot read"))
}

pub(super) fn missing(url: &str) -> Error {
    ErrorKind::NotFound.because(format!("{url} is missing; this version may have been cleaned up"))
}

/// For a time before the `first` version that is left.
pub(super) fn too_early(first: Option<i64>) -> Error {
    let first = first.and_then(chrono::DateTime::from_timestamp_millis);
    let hint = first.map(|time| format!("; its history starts at {time}")).unwrap_or_default();
    ErrorKind::NotFound.because(format!("it has no version at that time{hint}"))
}
