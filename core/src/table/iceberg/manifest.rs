//! A snapshot's manifests, and the files that each names.

use std::sync::Arc;

use super::avro::{self, Batch, malformed};
use super::datum::Datum;
use super::metadata::{Metadata, TableSnapshot};
use super::record::Record;
use crate::error::Result;
use crate::runtime::checkpoint;
use crate::table::versioned::{MetadataReader, missing, unsupported};

/// The `status` of an entry that says that its file was removed.
const DELETED: i64 = 2;

/// What a manifest list says of one manifest.
#[derive(Default)]
pub(super) struct Manifest {
    /// From the table's folder, if it is within.
    pub path: String,
    pub spec_id: i64,
    pub holds_deletes: bool,
    /// That of the entries that have none of their own.
    pub sequence_number: i64,
    pub snapshot_id: i64,
    /// Of its live files. Version 1 need not say.
    pub rows: Option<u64>,
    /// One for each field of its partition spec, or none at all.
    pub partitions: Vec<PartitionSummary>,
}

pub(super) struct PartitionSummary {
    pub has_null: bool,
    pub lower: Option<Vec<u8>>,
    pub upper: Option<Vec<u8>>,
}

async fn read(reader: &MetadataReader, path: &str) -> Result<Vec<Batch>> {
    let url = reader.folder.url_of(path)?;
    let bytes = reader.folder.fetch(path).await?.ok_or_else(|| missing(&url))?;
    avro::decode(&bytes).await.map_err(|error| error.about(url))
}

pub(super) async fn list(
    reader: &Arc<MetadataReader>,
    metadata: &Arc<Metadata>,
    snapshot: &TableSnapshot,
) -> Result<Arc<Vec<Manifest>>> {
    let Some(path) = &snapshot.manifest_list else {
        return match snapshot.manifests.is_empty() {
            true => Ok(Arc::default()),
            false => Err(unsupported("a snapshot without a manifest list")),
        };
    };
    let path = metadata.relative(path).to_owned();
    let url = reader.folder.url_of(&path)?;
    let key = format!("{url} {} in {}", snapshot.snapshot_id, reader.folder.url());
    let (own_reader, metadata) = (Arc::clone(reader), Arc::clone(metadata));
    let load = async move {
        let (mut manifests, mut bytes) = (Vec::new(), 0);
        for rows in read(&own_reader, &path).await? {
            checkpoint::pass().await;
            bytes += rows.bytes() * 3;
            for record in rows.records() {
                manifests.push(Manifest::of(record, &metadata).map_err(|error| error.about(&url))?);
            }
        }
        Ok((manifests, bytes))
    };
    reader.lake.metadata.get_or_load(key, load).await
}

impl Manifest {
    fn of(record: Record<'_>, metadata: &Metadata) -> Result<Self> {
        if record.get("key_metadata").is_there() {
            return Err(unsupported("encryption"));
        }
        let summary = |summary: Record<'_>| PartitionSummary {
            has_null: summary.get("contains_null").number() != Some(0),
            lower: summary.get("lower_bound").bytes().map(<[u8]>::to_vec),
            upper: summary.get("upper_bound").bytes().map(<[u8]>::to_vec),
        };
        let named = record.get("manifest_path").text().zip(record.get("partition_spec_id").number());
        let (path, spec_id) = named.ok_or_else(|| malformed("a manifest lacks its path or its partition spec"))?;
        let summaries = record.get("partitions").items().unwrap_or_default();
        let [added, existing] = ["added_rows_count", "existing_rows_count"].map(|name| record.get(name).count());
        Ok(Self {
            path: metadata.relative(path).to_owned(),
            spec_id,
            holds_deletes: record.get("content").number().is_some_and(|content| content != 0),
            sequence_number: record.get("sequence_number").number().unwrap_or(0),
            snapshot_id: record.get("added_snapshot_id").number().unwrap_or(0),
            rows: added.zip(existing).and_then(|(added, existing)| added.checked_add(existing)),
            partitions: summaries
                .into_iter()
                .map(|it| it.record().map(summary))
                .collect::<Option<_>>()
                .unwrap_or_default(),
        })
    }

    /// Its entries, in batches.
    pub async fn read(&self, reader: &Arc<MetadataReader>) -> Result<Arc<Vec<Batch>>> {
        let key = format!("{} {}", reader.folder.url_of(&self.path)?, self.snapshot_id);
        let (own_reader, path) = (Arc::clone(reader), self.path.clone());
        let load = async move {
            let batches = read(&own_reader, &path).await?;
            let bytes = batches.iter().map(Batch::bytes).sum();
            Ok((batches, bytes))
        };
        reader.lake.metadata.get_or_load(key, load).await
    }

    /// The entries of the files that are in the table.
    pub fn live_entries<'a>(&self, batch: &'a Batch) -> Result<Vec<FileEntry<'a>>> {
        let live = batch.records().filter(|entry| entry.get("status").number() != Some(DELETED));
        let entries = live.map(|entry| FileEntry::of(entry, self));
        entries.collect::<Result<_>>().map_err(|error| error.about(&self.path))
    }
}

/// A data file or a delete file.
pub(super) struct FileEntry<'a> {
    /// All that the manifest says of it.
    pub record: Record<'a>,
    /// As the manifest has it, which is how deletes name it.
    pub path: &'a str,
    pub size: u64,
    pub rows: u64,
    pub sequence_number: i64,
    pub snapshot_id: i64,
    /// A value for each field of its partition spec. `None` is NULL.
    pub partition: Vec<Option<Datum>>,
}

impl<'a> FileEntry<'a> {
    fn of(entry: Record<'a>, manifest: &Manifest) -> Result<Self> {
        let parts = || {
            let record = entry.get("data_file").record()?;
            Some(Self {
                path: record.get("file_path").text()?,
                size: record.get("file_size_in_bytes").count()?,
                rows: record.get("record_count").count()?,
                sequence_number: entry.get("sequence_number").number().unwrap_or(manifest.sequence_number),
                snapshot_id: entry.get("snapshot_id").number().unwrap_or(manifest.snapshot_id),
                partition: record.get("partition").record()?.values.into_iter().map(Datum::of_avro).collect(),
                record,
            })
        };
        parts().ok_or_else(|| malformed("a file lacks its path, its size, its partition or its number of rows"))
    }

    /// Fails unless it is stored as `expected`, in plain.
    pub fn check_format(&self, expected: &str) -> Result<()> {
        match self.record.get("file_format").text().unwrap_or_default() {
            _ if self.record.get("key_metadata").is_there() => Err(unsupported("encryption")),
            format if format.eq_ignore_ascii_case(expected) => Ok(()),
            other => Err(unsupported(format_args!("files of format '{other}'"))),
        }
    }
}
