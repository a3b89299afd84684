//! A table's definition, and what earlier queries have learnt of its columns.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use parking_lot::Mutex;

use super::files::{InferredSchema, SchemaNeeds, take_snapshot};
use super::{Lake, Snapshot};
use crate::config::TableOptions;
use crate::error::{ErrorKind, Result};
use crate::format::parquet::ParquetReader;
use crate::storage::{Location, RequestBound};

/// Nothing is listed until a query takes a snapshot.
#[derive(Debug)]
pub struct Table {
    pub name: String,
    pub(super) lake: Arc<Lake>,
    pub(super) reader: Arc<ParquetReader>,
    pub(super) locations: Vec<Arc<Location>>,
    pub(super) declared: Option<SchemaRef>,
    pub(super) options: TableOptions,
    /// What scans have met beyond the sample, for later queries to plan with.
    pub(super) learnt: Mutex<InferredSchema>,
}

impl Table {
    pub fn new(
        name: String,
        lake: &Arc<Lake>,
        locations: Vec<Location>,
        declared: Option<SchemaRef>,
        options: TableOptions,
    ) -> Self {
        locations.iter().for_each(|location| lake.storage.prepare(location));
        Self {
            name,
            lake: Arc::clone(lake),
            reader: Arc::new(ParquetReader::new(&lake.parquet)),
            locations: locations.into_iter().map(Arc::new).collect(),
            declared,
            options,
            learnt: Mutex::default(),
        }
    }

    pub async fn snapshot(self: &Arc<Self>, needs: SchemaNeeds, bound: &RequestBound) -> Result<Snapshot> {
        let traffic = bound.for_table();
        match take_snapshot(self, needs, &traffic).await {
            // A cached listing named a file that has changed since. That has dropped the listing, so this lists anew.
            Err(error) if error.kind == ErrorKind::Changed => take_snapshot(self, needs, &traffic).await,
            outcome => outcome,
        }
    }

    /// The next query starts from nothing but the footers, which are tied to their files' versions.
    pub fn refresh(&self) {
        self.locations.iter().for_each(|location| self.lake.storage.forget_listing(location));
        *self.learnt.lock() = InferredSchema::default();
        self.reader.set_nanoseconds(false);
    }
}
