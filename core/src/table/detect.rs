//! Finds out which format a table's URLs have, unless that is named, and takes a snapshot in it.

use std::sync::Arc;

use futures::FutureExt;

use super::files::{SchemaNeeds, has_text_files, take_snapshot, take_text_snapshot};
use super::{AsOf, Snapshot, Table, versioned};
use crate::config::{Format, TableOptions};
use crate::error::{Error, ErrorKind, Result};
use crate::format::text::Syntax;
use crate::storage::{FileKind, Traffic};

/// One statement's attempt to open a table.
pub(super) struct Opening<'a> {
    pub table: &'a Arc<Table>,
    pub needs: SchemaNeeds,
    pub traffic: Arc<Traffic>,
}

impl Opening<'_> {
    pub async fn snapshot(&self, as_of: Option<&AsOf>) -> Result<Snapshot> {
        let named = self.table.named_format();
        if as_of.is_some() || matches!(named, Some(Format::Delta | Format::Iceberg)) {
            return self.of_version(named, as_of).await?.ok_or_else(|| self.table.has_no_versions());
        }
        match self.of_files(named).await {
            // A cached listing named a file that has changed since. That has dropped the listing, so this lists anew.
            Err(error) if error.kind == ErrorKind::Changed => self.of_files(named).await,
            outcome => outcome,
        }
    }

    async fn of_files(&self, named: Option<Format>) -> Result<Snapshot> {
        match named {
            Some(Format::Csv) => return self.of_text(Syntax::Csv).await,
            Some(Format::Json) => return self.of_text(Syntax::Json).await,
            Some(_) => return take_snapshot(self.table, self.needs, &self.traffic).await,
            None => {}
        }
        let by_extension = self.syntax_by_extension();
        let detected = *self.table.detected.lock();
        let as_before = match (detected, by_extension) {
            (Some(Format::Delta | Format::Iceberg), _) => self.of_version(detected, None).await?,
            (Some(_), Some(syntax)) => self.of_text(syntax).await.ok(),
            _ => None,
        };
        if let Some(snapshot) = as_before {
            return Ok(snapshot);
        }
        // Parquet is tried first, whatever a file's name, so that it pays nothing for the other formats.
        let error = match take_snapshot(self.table, self.needs, &self.traffic).boxed().await {
            Ok(snapshot) => return Ok(snapshot),
            Err(error) => error,
        };
        match (error.kind, by_extension) {
            (ErrorKind::BadData, Some(syntax)) => {
                *self.table.detected.lock() = Some(if syntax == Syntax::Csv { Format::Csv } else { Format::Json });
                self.of_text(syntax).await
            }
            (ErrorKind::NotFound, _) => self.of_any_text().await?.ok_or(error),
            // The listing has met a log, or a file that no log names.
            (ErrorKind::Unsupported | ErrorKind::BadData, _) => self.of_version(None, None).await?.ok_or(error),
            _ => Err(error),
        }
    }

    fn syntax_by_extension(&self) -> Option<Syntax> {
        let kind = self.table.locations.first()?.text_kind()?;
        let is_same = self.table.locations.iter().all(|location| location.text_kind() == Some(kind));
        is_same.then_some(if kind == FileKind::Csv { Syntax::Csv } else { Syntax::Json })
    }

    async fn of_text(&self, syntax: Syntax) -> Result<Snapshot> {
        take_text_snapshot(self.table, syntax, self.needs, &self.traffic).boxed().await
    }

    /// For folders without Parquet files. `None` if they have no CSV or JSON files either.
    async fn of_any_text(&self) -> Result<Option<Snapshot>> {
        let has = |syntax| has_text_files(self.table, syntax, &self.traffic).boxed();
        match tokio::try_join!(has(Syntax::Csv), has(Syntax::Json))? {
            (false, false) => Ok(None),
            (true, true) => {
                Err(Error::invalid("it has both CSV and JSON files; choose with read_csv, read_json or a glob"))
            }
            (is_csv, _) => {
                *self.table.detected.lock() = Some(if is_csv { Format::Csv } else { Format::Json });
                self.of_text(if is_csv { Syntax::Csv } else { Syntax::Json }).await.map(Some)
            }
        }
    }

    /// `None` unless it is a Delta or Iceberg table.
    async fn of_version(&self, format: Option<Format>, as_of: Option<&AsOf>) -> Result<Option<Snapshot>> {
        let Self { table, needs, traffic } = self;
        let (format, version) = versioned::open(table, format, as_of, traffic).boxed().await?.unzip();
        *table.detected.lock() = format;
        let Some(version) = version else { return Ok(None) };
        if table.options != (TableOptions { format: table.options.format, ..TableOptions::default() }) {
            return Err(Error::invalid(
                "a Delta or Iceberg table has its own schema; leave out its columns and options",
            ));
        }
        versioned::take_snapshot(&table.name, version, *needs, traffic).boxed().await.map(Some)
    }
}
