//! Iceberg tables. A metadata file names snapshots, a snapshot names manifests, and a manifest names files.
//!
//! `metadata` finds and parses the metadata file, and `schema` gives a snapshot's columns. `manifest` reads manifests
//! and their lists, of which `avro` unpacks the files and `record` decodes the records. `files` streams the data files,
//! each with those of the `deletes` that apply to it. `statistics` rules out manifests and files by their bounds, and
//! by what each partition `transform` says of its source column. `datum` is a single value of either.
//!
//! `rest` asks a catalog for a table's metadata.

mod avro;
mod datum;
mod deletes;
mod files;
mod manifest;
mod metadata;
mod record;
pub mod rest;
mod schema;
mod statistics;
mod transform;

use std::sync::Arc;

use super::snapshot::TableSize;
use super::versioned::{AsOf, Commit, MetadataReader, TableVersion};
use crate::error::Result;
use files::Files;
pub(super) use metadata::Metadata;

pub(super) async fn open(
    reader: &Arc<MetadataReader>,
    metadata: Arc<Metadata>,
    as_of: Option<&AsOf>,
) -> Result<TableVersion> {
    let (snapshot, schema) = metadata.choose(as_of)?;
    let manifests = match snapshot {
        Some(snapshot) => manifest::list(reader, &metadata, snapshot).await?,
        None => Arc::default(),
    };
    let total = |name: &str| snapshot?.summary.get(name)?.as_str()?.parse().ok();
    let counted = manifests.iter().filter(|manifest| !manifest.holds_deletes).filter_map(|manifest| manifest.rows);
    let rows = total("total-records").unwrap_or_else(|| counted.fold(0, u64::saturating_add));
    let totals = TableSize { rows, bytes: total("total-files-size").unwrap_or(rows) };
    let columns = Arc::new(schema::columns(&metadata, schema, &manifests)?);
    let files = Files::new(reader, Arc::clone(&metadata), manifests, Arc::clone(&columns), totals);
    Ok(TableVersion { columns, files: Arc::new(files) })
}

pub(super) fn history(metadata: &Metadata) -> Vec<Commit> {
    let commit = |snapshot: &metadata::TableSnapshot| Commit {
        version: snapshot.snapshot_id,
        milliseconds: snapshot.timestamp_ms,
        operation: snapshot.summary.get("operation").and_then(|name| name.as_str()).map(str::to_owned),
    };
    let mut commits: Vec<_> = metadata.snapshots.iter().map(commit).collect();
    commits.sort_by_key(|commit| commit.milliseconds);
    commits
}
