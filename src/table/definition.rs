//! A table's definition, and what outlasts a query of what was learnt about it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use arrow::datatypes::SchemaRef;
use parking_lot::Mutex;

use super::files::{InferredSchema, Reading, SchemaNeeds, Snapshot};
use crate::config::TableOptions;
use crate::error::{ErrorKind, Result};
use crate::format::parquet::OpenFile;
use crate::runtime::ScanBudget;
use crate::scan::OpenTable;
use crate::storage::{DataFile, Lake, Location, RequestBound};

/// The first request for a footer reads this much of a file's end, until the table's footers have shown their size.
const FIRST_TAIL_BYTES: u64 = 256 << 10;
const LEAST_TAIL_BYTES: u64 = 64 << 10;
const MOST_TAIL_BYTES: u64 = 4 << 20;
/// A file of up to this size is fetched whole with its footer, unless only the footer is wanted.
pub const SMALL_FILE_BYTES: u64 = 1 << 20;

/// Nothing is listed until a query opens it.
#[derive(Debug)]
pub struct Table {
    pub name: String,
    pub(super) lake: Arc<Lake>,
    pub(super) budget: Arc<ScanBudget>,
    pub(super) locations: Vec<Arc<Location>>,
    pub(super) declared: Option<SchemaRef>,
    pub(super) options: TableOptions,
    /// What was met beyond quick schema inference, for later queries to plan with.
    pub(super) learnt: Mutex<InferredSchema>,
    has_nanoseconds: AtomicBool,
    largest_footer: AtomicU64,
}

impl Table {
    pub fn new(
        name: String,
        (lake, budget): (&Arc<Lake>, &Arc<ScanBudget>),
        locations: Vec<Location>,
        declared: Option<SchemaRef>,
        options: TableOptions,
    ) -> Self {
        locations.iter().for_each(|location| lake.prepare(location));
        Self {
            name,
            lake: Arc::clone(lake),
            budget: Arc::clone(budget),
            locations: locations.into_iter().map(Arc::new).collect(),
            declared,
            options,
            learnt: Mutex::default(),
            has_nanoseconds: AtomicBool::new(false),
            largest_footer: AtomicU64::new(0),
        }
    }

    pub async fn open(self: &Arc<Self>, needs: SchemaNeeds, bound: &RequestBound) -> Result<OpenTable> {
        let traffic = bound.for_table();
        let snapshot = match Snapshot::take(self, needs, &traffic).await {
            // A cached listing named a file that has changed since, and has been dropped for it.
            Err(error) if error.kind == ErrorKind::Changed => Snapshot::take(self, needs, &traffic).await,
            other => other,
        };
        snapshot.map(OpenTable::new)
    }

    /// The next query starts from nothing but the footers, which are tied to their files' versions.
    pub fn refresh(&self) {
        self.locations.iter().for_each(|location| self.lake.forget_listing(location));
        *self.learnt.lock() = InferredSchema::default();
        self.has_nanoseconds.store(false, Relaxed);
    }

    pub(super) fn has_versions(&self) -> bool {
        self.options.version.is_some()
    }

    pub(super) fn learn_nanoseconds(&self) {
        self.has_nanoseconds.store(true, Relaxed);
    }

    pub(super) fn reading(&self) -> Reading {
        let has_nanoseconds = self.has_nanoseconds.load(Relaxed);
        Reading { uses_ids: !self.options.matches_by_name, is_declared: self.declared.is_some(), has_nanoseconds }
    }

    pub(super) async fn open_file(&self, file: DataFile, wants_rows: bool) -> Result<OpenFile> {
        let tail_bytes = match self.largest_footer.load(Relaxed) {
            _ if wants_rows && file.size() <= SMALL_FILE_BYTES => SMALL_FILE_BYTES,
            0 => FIRST_TAIL_BYTES,
            largest => (largest + largest / 2).clamp(LEAST_TAIL_BYTES, MOST_TAIL_BYTES),
        };
        let open = self.lake.open(file, tail_bytes).await?;
        self.largest_footer.fetch_max(open.footer_bytes, Relaxed);
        Ok(open)
    }
}
