//! A table's definition, and what earlier queries have learnt of its columns.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use parking_lot::Mutex;

use super::detect::Opening;
use super::files::{InferredSchema, SchemaNeeds, TextSample};
use super::{AsOf, Commit, FileAccess, RestTable, Snapshot, versioned};
use crate::config::{Format, TableOptions};
use crate::error::{Error, ErrorKind, Result};
use crate::format::parquet::ParquetReader;
use crate::storage::{Location, RequestBound};

/// Nothing is listed until a query takes a snapshot.
#[derive(Debug)]
pub struct Table {
    pub name: String,
    /// Its allow-list is for the files that a table's metadata names outside its folder.
    pub(super) access: FileAccess,
    pub(super) reader: Arc<ParquetReader>,
    pub(super) locations: Vec<Arc<Location>>,
    pub(super) declared: Option<SchemaRef>,
    pub(super) options: TableOptions,
    /// What scans have met beyond the sample, for later queries to plan with.
    pub(super) learnt: Mutex<InferredSchema>,
    pub(super) text_sample: Mutex<Option<Arc<TextSample>>>,
    /// Present if a catalog knows where the table is, and it has no `locations`.
    pub(super) in_catalog: Option<RestTable>,
    /// What the last query found in place of Parquet files, which spares the next one the search for those.
    pub(super) detected: Mutex<Option<Format>>,
}

impl Table {
    pub fn new(
        name: String,
        access: &FileAccess,
        locations: Vec<Location>,
        declared: Option<SchemaRef>,
        options: TableOptions,
    ) -> Self {
        let lake = &access.lake;
        locations.iter().for_each(|location| lake.storage.prepare(location));
        Self {
            name,
            access: access.clone(),
            reader: Arc::new(ParquetReader::new(&lake.parquet)),
            locations: locations.into_iter().map(Arc::new).collect(),
            declared,
            options,
            learnt: Mutex::default(),
            text_sample: Mutex::default(),
            in_catalog: None,
            detected: Mutex::default(),
        }
    }

    pub fn in_catalog(table: RestTable, access: &FileAccess) -> Self {
        let options = TableOptions { format: Some(Format::Iceberg), ..TableOptions::default() };
        let name = table.full_name();
        Self { in_catalog: Some(table), ..Self::new(name, access, Vec::new(), None, options) }
    }

    /// A catalog's table is made anew wherever a statement names it.
    pub fn is_same(&self, other: &Self) -> bool {
        match (&self.in_catalog, &other.in_catalog) {
            (Some(own), Some(other)) => own.is_same(other),
            _ => std::ptr::eq(self, other),
        }
    }

    pub async fn snapshot(
        self: &Arc<Self>,
        as_of: Option<&AsOf>,
        needs: SchemaNeeds,
        bound: &RequestBound,
    ) -> Result<Snapshot> {
        Opening { table: self, needs, traffic: bound.for_table() }.snapshot(as_of).await
    }

    /// The commits of a Delta or Iceberg table, from the oldest on.
    pub async fn history(&self, bound: &RequestBound) -> Result<Vec<Commit>> {
        versioned::history(self, self.named_format(), &bound.for_table()).await?.ok_or_else(|| self.has_no_versions())
    }

    pub(super) fn named_format(&self) -> Option<Format> {
        let is_metadata_file = matches!(&self.locations[..], [only] if only.is_iceberg_metadata());
        self.options.format.or(is_metadata_file.then_some(Format::Iceberg))
    }

    pub(super) fn is_named_as_iceberg(&self) -> bool {
        self.named_format() == Some(Format::Iceberg)
    }

    /// As the last query has found it, unless it is named. A table of which nothing is known is taken for Parquet.
    pub fn format(&self) -> Format {
        self.named_format().or(*self.detected.lock()).unwrap_or(Format::Parquet)
    }

    pub fn urls(&self) -> Vec<String> {
        self.locations.iter().map(ToString::to_string).collect()
    }

    /// Where it may be a Delta or Iceberg table.
    pub fn only_location(&self) -> Option<&Location> {
        match &self.locations[..] {
            [only]
                if !only.is_glob() && matches!(self.options.format, None | Some(Format::Delta | Format::Iceberg)) =>
            {
                Some(only)
            }
            _ => None,
        }
    }

    pub(super) fn has_no_versions(&self) -> Error {
        let wanted = match self.options.format {
            Some(Format::Delta) => "Delta Lake",
            Some(Format::Iceberg) => "Iceberg",
            _ => "Delta Lake or Iceberg",
        };
        match self.only_location() {
            Some(location) => ErrorKind::NotFound.because(format!("there is no {wanted} table at {location}")),
            None => Error::invalid(format!("only a {wanted} table has versions, and it has one URL without wildcards")),
        }
    }

    /// The next query starts from nothing but the footers, which are tied to their files' versions.
    pub fn refresh(&self) {
        self.locations.iter().for_each(|location| self.access.lake.storage.forget_listing(location));
        *self.learnt.lock() = InferredSchema::default();
        *self.text_sample.lock() = None;
        self.reader.set_nanoseconds(false);
    }
}
