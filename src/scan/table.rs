//! A table's definition, and what outlasts a query of what was learnt about it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use arrow::datatypes::SchemaRef;
use parking_lot::Mutex;

use super::OpenTable;
use super::layout::Findings;
use super::survey::{Needs, Survey};
use crate::error::{ErrorKind, Result};
use crate::lake::{DataFile, Lake, Location, OpenFile, RequestBound};

/// The first request for a footer reads this much of a file's end, until the table's footers have shown their size.
const FIRST_TAIL_BYTES: u64 = 256 << 10;
const LEAST_TAIL_BYTES: u64 = 64 << 10;
const MOST_TAIL_BYTES: u64 = 4 << 20;

/// Nothing is listed until a query opens it.
#[derive(Debug)]
pub struct Table {
    pub name: String,
    pub(super) lake: Arc<Lake>,
    pub(super) locations: Vec<Arc<Location>>,
    pub(super) declared: Option<SchemaRef>,
    /// What was met beyond a quick survey, for later queries to plan with.
    pub(super) learnt: Mutex<Findings>,
    largest_footer: AtomicU64,
}

impl Table {
    pub fn new(name: String, lake: Arc<Lake>, locations: Vec<Location>, declared: Option<SchemaRef>) -> Self {
        locations.iter().for_each(|location| lake.prepare(location));
        let locations = locations.into_iter().map(Arc::new).collect();
        Self { name, lake, locations, declared, learnt: Mutex::default(), largest_footer: AtomicU64::new(0) }
    }

    pub async fn open(self: &Arc<Self>, needs: Needs, bound: &RequestBound) -> Result<OpenTable> {
        let traffic = bound.for_table();
        let survey = match Survey::take(self, needs, &traffic).await {
            // A cached listing named a file that has changed since, and has been dropped for it.
            Err(error) if error.kind == ErrorKind::Changed => Survey::take(self, needs, &traffic).await,
            other => other,
        };
        survey.map(OpenTable::new)
    }

    /// The next query starts from nothing but the footers, which are tied to their files' versions.
    pub fn refresh(&self) {
        self.locations.iter().for_each(|location| self.lake.forget_listing(location));
        *self.learnt.lock() = Findings::default();
    }

    pub(super) async fn open_file(&self, file: DataFile) -> Result<OpenFile> {
        let tail_bytes = match self.largest_footer.load(Relaxed) {
            0 => FIRST_TAIL_BYTES,
            largest => (largest + largest / 2).clamp(LEAST_TAIL_BYTES, MOST_TAIL_BYTES),
        };
        let open = self.lake.open(file, tail_bytes).await?;
        self.largest_footer.fetch_max(open.footer_bytes, Relaxed);
        Ok(open)
    }
}
