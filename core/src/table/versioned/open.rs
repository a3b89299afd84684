//! Finds out which format a table has, and hands it to that format.

use std::sync::Arc;

use super::{AsOf, Commit, MetadataReader, TableVersion};
use crate::config::Format;
use crate::error::{ErrorKind, Result};
use crate::storage::{Location, TableFolder, Traffic};
use crate::table::{Table, delta, iceberg};

fn reader_of(table: &Table, location: &Location, traffic: &Arc<Traffic>) -> Result<Arc<MetadataReader>> {
    let root = if location.is_iceberg_metadata() { &location.table_above()? } else { location };
    let folder = TableFolder::new(&table.lake.storage, root, table.allow_list.as_ref(), traffic)?;
    Ok(Arc::new(MetadataReader { folder, lake: Arc::clone(&table.lake), parquet: Arc::clone(&table.reader) }))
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

/// `None` if the location holds no table of that format, or of either.
pub async fn open(
    table: &Table,
    location: &Location,
    format: Option<Format>,
    as_of: Option<&AsOf>,
    traffic: &Arc<Traffic>,
) -> Result<Option<(Format, (Arc<MetadataReader>, TableVersion))>> {
    let reader = reader_of(table, location, traffic)?;
    let metadata_file = location.is_iceberg_metadata().then(|| location.to_string());
    let of_iceberg = iceberg::open(&reader, metadata_file.as_deref(), as_of);
    let found = in_format(format, delta::open(&reader, as_of), of_iceberg).await?;
    Ok(found.map(|(format, version)| (format, (reader, version))))
}

/// The oldest comes first.
pub async fn history(
    table: &Table,
    location: &Location,
    format: Option<Format>,
    traffic: &Arc<Traffic>,
) -> Result<Option<Vec<Commit>>> {
    let reader = reader_of(table, location, traffic)?;
    let metadata_file = location.is_iceberg_metadata().then(|| location.to_string());
    let found = in_format(format, delta::history(&reader), iceberg::history(&reader, metadata_file.as_deref())).await?;
    Ok(found.map(|(_, commits)| commits))
}
