//! Which files a statement's rows go into. `exec::write` then writes them.
//!
//! A [`FileLayout`] comes from a Delta table, or from the target of a `copy`. `partitions` turns a row's values into
//! the folder that it belongs in. The `warehouse` has the folders of the tables that SQL creates.

mod copy;
mod partitions;
mod warehouse;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use arrow::datatypes::{Schema, SchemaRef};
use parquet::file::metadata::ParquetMetaData;
use uuid::Uuid;

pub use copy::{CopyOptions, CopyTarget};
pub use partitions::{PartitionValues, partition_columns};
pub use warehouse::Warehouse;

use crate::error::{Error, Result};
use crate::format::write::FileEncoding;
use crate::storage::write::{Destination, IfPresent};

/// A file is closed once it has this much.
pub const TARGET_FILE_BYTES: u64 = 256 << 20;
/// How long a file stays after the last version that has it.
pub const DEFAULT_RETENTION: Duration = Duration::from_secs(7 * 24 * 3600);

pub struct FileLayout {
    pub destination: Destination,
    /// Of the rows. The files have all but the partition columns.
    pub schema: SchemaRef,
    pub partition_columns: Vec<usize>,
    /// What the folders call them.
    pub partition_keys: Vec<String>,
    pub encoding: Arc<FileEncoding>,
    pub naming: Naming,
    /// Present for a table with a log.
    pub statistics: Option<FileStatistician>,
}

/// Sums up a file's footer for a table's log.
pub type FileStatistician = Box<dyn Fn(&ParquetMetaData) -> String + Send + Sync>;

pub enum Naming {
    /// All rows go into this one file, even if there are none.
    OneFile(String, IfPresent),
    /// As many files as it takes, with this extension.
    Numbered(Arc<WriterId>, String),
}

/// The rest of a UUID's digits number a writer's files of deletion vectors.
const ID_DIGITS: usize = 24;
const VECTOR_FILE: &str = "deletion_vector_";

/// Tells the files of one statement or transaction from all others.
#[derive(Debug)]
pub struct WriterId {
    id: String,
    files: AtomicUsize,
}

impl WriterId {
    pub(super) fn new() -> Arc<Self> {
        Arc::new(Self { id: Uuid::new_v4().simple().to_string()[..ID_DIGITS].to_owned(), files: AtomicUsize::new(0) })
    }

    pub(super) fn as_str(&self) -> &str {
        &self.id
    }

    pub fn next_name(&self, extension: &str) -> String {
        format!("part-{}-{:05}.{extension}", self.id, self.files.fetch_add(1, Relaxed))
    }

    /// Delta Lake names such a file by a UUID.
    pub(super) fn next_vector_file(&self) -> Result<(Uuid, String)> {
        let id = Uuid::try_parse(&format!("{}{:08x}", self.id, self.files.fetch_add(1, Relaxed)));
        id.map(|id| (id, format!("{VECTOR_FILE}{id}.bin"))).map_err(|error| Error::internal(error.to_string()))
    }

    /// The id in a name that a writer has made, also while its file is hidden.
    pub(super) fn of_file(path: &str) -> Option<String> {
        let name = path.rsplit('/').next()?.trim_start_matches('.');
        let id = match name.strip_prefix(VECTOR_FILE) {
            Some(uuid) => uuid.chars().filter(|digit| *digit != '-').take(ID_DIGITS).collect(),
            None => name.strip_prefix("part-")?.split_once('-')?.0.to_owned(),
        };
        (id.len() == ID_DIGITS).then_some(id)
    }
}

pub struct WrittenFile {
    pub name: String,
    pub size: u64,
    pub partition: PartitionValues,
    pub statistics: Option<String>,
}

/// The columns that the files have.
pub fn stored_columns(schema: &Schema, partition_columns: &[usize]) -> Vec<usize> {
    (0..schema.fields().len()).filter(|column| !partition_columns.contains(column)).collect()
}
