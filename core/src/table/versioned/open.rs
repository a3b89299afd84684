//! Finds a table's metadata, by its catalog or in its folder, and hands it to its format.

use std::sync::Arc;

use super::{AsOf, Commit, MetadataReader, TableVersion};
use crate::config::Format;
use crate::error::{ErrorKind, Result};
use crate::storage::{Location, TableFolder, Traffic};
use crate::table::iceberg::Metadata;
use crate::table::iceberg::rest::{LoadedTable, TableVendor};
use crate::table::{Table, delta, iceberg};

struct Located {
    reader: Arc<MetadataReader>,
    /// Present if a catalog or the URL names it. Otherwise the folder is searched.
    iceberg_metadata: Option<Arc<Metadata>>,
}

impl Located {
    /// `None` if the table's URLs cannot be those of a Delta or Iceberg table.
    async fn of(table: &Table, traffic: &Arc<Traffic>) -> Result<Option<Self>> {
        let reader_at = |root: &Location, vendor: Option<Arc<TableVendor>>| {
            MetadataReader::new(&table.access, root, vendor, Arc::clone(&table.reader), traffic)
        };
        if let Some(in_catalog) = &table.in_catalog {
            let LoadedTable { metadata, vendor } = in_catalog.load(&table.access.lake.metadata).await?;
            let reader = reader_at(&TableFolder::location_of(&metadata.location)?, vendor)?;
            return Ok(Some(Self { reader, iceberg_metadata: Some(metadata) }));
        }
        let Some(location) = table.only_location() else { return Ok(None) };
        if !location.is_iceberg_metadata() {
            return Ok(Some(Self { reader: reader_at(location, None)?, iceberg_metadata: None }));
        }
        let reader = reader_at(&location.table_above()?, None)?;
        let iceberg_metadata = Some(Metadata::at(&reader, &location.to_string()).await?);
        Ok(Some(Self { reader, iceberg_metadata }))
    }

    async fn iceberg_metadata(&self) -> Result<Option<Arc<Metadata>>> {
        match &self.iceberg_metadata {
            Some(named) => Ok(Some(Arc::clone(named))),
            None => Metadata::latest(&self.reader).await,
        }
    }
}

/// Tries the `format`, or else both at once. A table that has both kinds of metadata is Delta's, with a copy for Iceberg.
async fn in_format<T>(
    format: Option<Format>,
    of_delta: impl Future<Output = Result<Option<T>>>,
    of_iceberg: impl Future<Output = Result<Option<T>>>,
) -> Result<Option<(Format, T)>> {
    let of_delta = async { if format == Some(Format::Iceberg) { Ok(None) } else { of_delta.await } };
    let of_iceberg = async { if format == Some(Format::Delta) { Ok(None) } else { of_iceberg.await } };
    let (of_delta, of_iceberg) = tokio::join!(of_delta, of_iceberg);
    match of_delta {
        Ok(Some(found)) => Ok(Some((Format::Delta, found))),
        Ok(None) => Ok(of_iceberg?.map(|found| (Format::Iceberg, found))),
        // A policy may allow listing only the folders that exist.
        Err(error) if error.kind == ErrorKind::Denied => Ok(Some((Format::Iceberg, of_iceberg?.ok_or(error)?))),
        Err(error) => Err(error),
    }
}

/// `None` if it is no table of that format, or of either.
pub async fn open(
    table: &Table,
    format: Option<Format>,
    as_of: Option<&AsOf>,
    traffic: &Arc<Traffic>,
) -> Result<Option<(Format, (Arc<MetadataReader>, TableVersion))>> {
    let Some(located) = Located::of(table, traffic).await? else { return Ok(None) };
    let of_iceberg = async {
        let Some(metadata) = located.iceberg_metadata().await? else { return Ok(None) };
        iceberg::open(&located.reader, metadata, as_of).await.map(Some)
    };
    let found = in_format(format, delta::open(&located.reader, as_of), of_iceberg).await?;
    Ok(found.map(|(format, version)| (format, (located.reader, version))))
}

/// The oldest comes first.
pub async fn history(table: &Table, format: Option<Format>, traffic: &Arc<Traffic>) -> Result<Option<Vec<Commit>>> {
    let Some(located) = Located::of(table, traffic).await? else { return Ok(None) };
    let of_iceberg = async { Ok(located.iceberg_metadata().await?.map(|metadata| iceberg::history(&metadata))) };
    let found = in_format(format, delta::history(&located.reader), of_iceberg).await?;
    Ok(found.map(|(_, commits)| commits))
}
