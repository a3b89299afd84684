//! The file task: what a table hands to a scan, and a scan to a format.

use std::borrow::Cow;
use std::sync::Arc;

use crate::messages::Delete;
use crate::storage::DataFile;

/// One file to read, with what its table knows of it.
#[derive(Clone, Debug)]
pub struct FileTask {
    /// Its URL, size and version.
    pub file: Arc<DataFile>,
    pub split: Split,
    /// From the outermost partition in.
    pub partition_values: Arc<[Partition<'static>]>,
    /// How many of its rows are not deleted, if the table's metadata tells.
    pub live_rows: Option<u64>,
    pub deletes: Vec<Arc<Delete>>,
}

impl FileTask {
    /// For a whole file of which nothing else is known.
    pub fn of(file: Arc<DataFile>) -> Self {
        Self { file, split: Split::WHOLE, partition_values: Arc::default(), live_rows: None, deletes: Vec::new() }
    }
}

/// Which part of a file this process reads. Several workers may each read a part of a large file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Split {
    pub index: u32,
    pub count: u32,
}

impl Split {
    pub const WHOLE: Self = Self { index: 0, count: 1 };

    /// Only the first split counts its file in the metrics.
    pub fn is_first(self) -> bool {
        self.index == 0
    }
}

/// A partition column's name, and its value as text. `None` is NULL.
#[derive(Clone, Debug)]
pub struct Partition<'a> {
    pub key: Cow<'a, str>,
    pub value: Option<Cow<'a, str>>,
}

impl Partition<'_> {
    pub fn into_owned(self) -> Partition<'static> {
        Partition { key: self.key.into_owned().into(), value: self.value.map(|value| value.into_owned().into()) }
    }
}
