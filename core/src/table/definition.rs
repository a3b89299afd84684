//! A table's definition, and what earlier queries have learnt of its columns.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use futures::FutureExt;
use parking_lot::Mutex;

use super::files::{InferredSchema, SchemaNeeds, take_snapshot, take_text_snapshot};
use super::{AsOf, Commit, FileAccess, Lake, Snapshot, versioned};
use crate::config::{Format, TableOptions};
use crate::error::{Error, ErrorKind, Result};
use crate::format::parquet::ParquetReader;
use crate::format::text::Syntax;
use crate::storage::{AllowList, FileKind, Location, RequestBound, Traffic};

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
    /// For the files that a table's metadata names outside its folder.
    pub(super) allow_list: Option<Arc<AllowList>>,
    /// Present if the last query found a Delta or Iceberg table, which spares the next one a listing.
    detected: Mutex<Option<Format>>,
}

impl Table {
    pub fn new(
        name: String,
        FileAccess { lake, allow_list }: &FileAccess,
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
            allow_list: allow_list.clone(),
            detected: Mutex::default(),
        }
    }

    pub async fn snapshot(
        self: &Arc<Self>,
        as_of: Option<&AsOf>,
        needs: SchemaNeeds,
        bound: &RequestBound,
    ) -> Result<Snapshot> {
        let traffic = bound.for_table();
        let named = self.named_format();
        if as_of.is_some() || matches!(named, Some(Format::Delta | Format::Iceberg)) {
            return self.version(named, as_of, needs, &traffic).await?.ok_or_else(|| self.has_no_versions());
        }
        if let Some(syntax) = named.and_then(syntax_of) {
            return self.of_text(syntax, needs, &traffic).await;
        }
        let detected = *self.detected.lock();
        if detected.is_some()
            && let Some(snapshot) = self.version(detected, None, needs, &traffic).await?
        {
            return Ok(snapshot);
        }
        let outcome = match take_snapshot(self, needs, &traffic).await {
            // A cached listing named a file that has changed since. That has dropped the listing, so this lists anew.
            Err(error) if error.kind == ErrorKind::Changed => take_snapshot(self, needs, &traffic).await,
            outcome => outcome,
        };
        match outcome {
            // Parquet is tried first, whatever a file's name, so that it pays nothing for the other formats.
            Err(error)
                if named.is_none()
                    && error.kind == ErrorKind::BadData
                    && let Some(syntax) = self.syntax_by_extension() =>
            {
                self.of_text(syntax, needs, &traffic).await
            }
            Err(error) if named.is_none() && error.kind == ErrorKind::NotFound => {
                self.of_any_text(needs, &traffic).await?.ok_or(error)
            }
            // The listing has met a log, or a file that no log names.
            Err(error) if matches!(error.kind, ErrorKind::Unsupported | ErrorKind::BadData) => {
                self.version(named, None, needs, &traffic).await?.ok_or(error)
            }
            outcome => outcome,
        }
    }

    fn syntax_by_extension(&self) -> Option<Syntax> {
        let kind = self.locations.first()?.text_kind()?;
        let is_same = self.locations.iter().all(|location| location.text_kind() == Some(kind));
        is_same.then_some(if kind == FileKind::Csv { Syntax::Csv } else { Syntax::Json })
    }

    async fn of_text(self: &Arc<Self>, syntax: Syntax, needs: SchemaNeeds, traffic: &Arc<Traffic>) -> Result<Snapshot> {
        let snapshot = match take_text_snapshot(self, syntax, needs, traffic).boxed().await {
            Err(error) if error.kind == ErrorKind::Changed => {
                take_text_snapshot(self, syntax, needs, traffic).boxed().await
            }
            outcome => outcome,
        };
        snapshot?.ok_or_else(|| {
            let paths: Vec<_> = self.locations.iter().map(ToString::to_string).collect();
            let format = if syntax == Syntax::Csv { "CSV" } else { "JSON" };
            ErrorKind::NotFound.because(format!("there are no {format} files in {}", paths.join(", ")))
        })
    }

    /// For folders without Parquet files. `None` if they have no CSV or JSON files either.
    async fn of_any_text(self: &Arc<Self>, needs: SchemaNeeds, traffic: &Arc<Traffic>) -> Result<Option<Snapshot>> {
        let open = |syntax| take_text_snapshot(self, syntax, needs, traffic).boxed();
        match open(Syntax::Csv).await? {
            None => open(Syntax::Json).await,
            csv if matches!(open(Syntax::Json).await, Ok(None)) => Ok(csv),
            _ => Err(Error::invalid("it has both CSV and JSON files; choose with read_csv, read_json or a glob")),
        }
    }

    /// The commits of a Delta or Iceberg table, from the oldest on.
    pub async fn history(&self, bound: &RequestBound) -> Result<Vec<Commit>> {
        let location = self.only_location().ok_or_else(|| self.has_no_versions())?;
        versioned::history(self, location, self.named_format(), &bound.for_table())
            .await?
            .ok_or_else(|| self.has_no_versions())
    }

    fn named_format(&self) -> Option<Format> {
        let is_metadata_file = matches!(&self.locations[..], [only] if only.is_iceberg_metadata());
        self.options.format.or(is_metadata_file.then_some(Format::Iceberg))
    }

    /// Where it may be a Delta or Iceberg table.
    fn only_location(&self) -> Option<&Location> {
        match &self.locations[..] {
            [only]
                if !only.is_glob() && matches!(self.options.format, None | Some(Format::Delta | Format::Iceberg)) =>
            {
                Some(only)
            }
            _ => None,
        }
    }

    /// `None` unless it is a Delta or Iceberg table.
    async fn version(
        &self,
        format: Option<Format>,
        as_of: Option<&AsOf>,
        needs: SchemaNeeds,
        traffic: &Arc<Traffic>,
    ) -> Result<Option<Snapshot>> {
        let Some(location) = self.only_location() else { return Ok(None) };
        let (format, version) = versioned::open(self, location, format, as_of, traffic).boxed().await?.unzip();
        *self.detected.lock() = format;
        let Some(version) = version else { return Ok(None) };
        if self.options != (TableOptions { format: self.options.format, ..TableOptions::default() }) {
            return Err(Error::invalid(
                "a Delta or Iceberg table has its own schema; leave out its columns and options",
            ));
        }
        versioned::take_snapshot(&self.name, version, needs, traffic).boxed().await.map(Some)
    }

    fn has_no_versions(&self) -> Error {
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
        self.locations.iter().for_each(|location| self.lake.storage.forget_listing(location));
        *self.learnt.lock() = InferredSchema::default();
        self.reader.set_nanoseconds(false);
    }
}

fn syntax_of(format: Format) -> Option<Syntax> {
    match format {
        Format::Csv => Some(Syntax::Csv),
        Format::Json => Some(Syntax::Json),
        Format::Parquet | Format::Delta | Format::Iceberg => None,
    }
}
