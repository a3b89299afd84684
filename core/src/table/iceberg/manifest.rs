//! A snapshot's manifests, and the files that each names.

use std::sync::Arc;

use arrow::array::{Array, StructArray};
use datafusion::common::ScalarValue;

use super::avro::{self, Record, malformed};
use super::datum::Datum;
use super::metadata::{Metadata, TableSnapshot};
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
    pub rows: u64,
    /// One for each field of its partition spec, or none at all.
    pub partitions: Vec<PartitionSummary>,
}

pub(super) struct PartitionSummary {
    pub has_null: bool,
    pub lower: Option<Vec<u8>>,
    pub upper: Option<Vec<u8>>,
}

async fn read(reader: &MetadataReader, path: &str) -> Result<Vec<StructArray>> {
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
            bytes += rows.get_array_memory_size();
            for record in Record::all_of(&rows) {
                manifests.push(Manifest::of(record, &metadata).map_err(|error| error.about(&url))?);
            }
        }
        Ok((manifests, bytes))
    };
    reader.lake.metadata.get_or_load(key, load).await
}

impl Manifest {
    fn of(record: Record<'_>, metadata: &Metadata) -> Result<Self> {
        if record.has("key_metadata") {
            return Err(unsupported("encryption"));
        }
        let summary = |summary: Record<'_>| PartitionSummary {
            has_null: summary.flag("contains_null") != Some(false),
            lower: summary.bytes("lower_bound").map(<[u8]>::to_vec),
            upper: summary.bytes("upper_bound").map(<[u8]>::to_vec),
        };
        let named = record.text("manifest_path").zip(record.number("partition_spec_id"));
        let (path, spec_id) = named.ok_or_else(|| malformed("a manifest lacks its path or its partition spec"))?;
        let counts = ["added_rows_count", "existing_rows_count"].map(|name| record.count(name).unwrap_or(0));
        Ok(Self {
            path: metadata.relative(path).to_owned(),
            spec_id,
            holds_deletes: record.number("content").is_some_and(|content| content != 0),
            sequence_number: record.number("sequence_number").unwrap_or(0),
            snapshot_id: record.number("added_snapshot_id").unwrap_or(0),
            rows: counts[0].saturating_add(counts[1]),
            partitions: record.records("partitions").into_iter().flatten().map(summary).collect(),
        })
    }

    /// Its entries, in batches.
    pub async fn read(&self, reader: &Arc<MetadataReader>) -> Result<Arc<Vec<StructArray>>> {
        let key = format!("{} {}", reader.folder.url_of(&self.path)?, self.snapshot_id);
        let (own_reader, path) = (Arc::clone(reader), self.path.clone());
        let load = async move {
            let batches = read(&own_reader, &path).await?;
            let bytes = batches.iter().map(Array::get_array_memory_size).sum();
            Ok((batches, bytes))
        };
        reader.lake.metadata.get_or_load(key, load).await
    }

    /// The entries of the files that are in the table.
    pub fn live_entries<'a>(&self, batch: &'a StructArray) -> Result<Vec<FileEntry<'a>>> {
        let live = Record::all_of(batch).filter(|entry| entry.number("status") != Some(DELETED));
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
}

impl<'a> FileEntry<'a> {
    fn of(entry: Record<'a>, manifest: &Manifest) -> Result<Self> {
        let parts = || {
            let record = entry.record("data_file")?;
            Some(Self {
                record,
                path: record.text("file_path")?,
                size: record.count("file_size_in_bytes")?,
                rows: record.count("record_count")?,
                sequence_number: entry.number("sequence_number").unwrap_or(manifest.sequence_number),
                snapshot_id: entry.number("snapshot_id").unwrap_or(manifest.snapshot_id),
            })
        };
        parts().ok_or_else(|| malformed("a file lacks its path, its size or its number of rows"))
    }

    /// Fails unless it is stored as `expected`, in plain.
    pub fn check_format(&self, expected: &str) -> Result<()> {
        match self.record.text("file_format").unwrap_or_default() {
            _ if self.record.has("key_metadata") => Err(unsupported("encryption")),
            format if format.eq_ignore_ascii_case(expected) => Ok(()),
            other => Err(unsupported(format_args!("files of format '{other}'"))),
        }
    }

    /// Its value in the field at a `position` of its partition spec. `None` is NULL.
    pub fn partition_value(&self, position: usize) -> Result<Option<Datum>> {
        let partition = self.record.record("partition");
        let values = partition.and_then(|partition| partition.rows.columns().get(position));
        let values = values.ok_or_else(|| malformed("a file lacks a value of its partition"))?;
        let value = ScalarValue::try_from_array(values, self.record.row).map_err(malformed)?;
        match Datum::of(&value) {
            None if !value.is_null() => {
                Err(unsupported(format_args!("partition values of type {}", value.data_type())))
            }
            datum => Ok(datum),
        }
    }

    pub fn partition(&self, fields: usize) -> Result<Vec<Option<Datum>>> {
        (0..fields).map(|position| self.partition_value(position)).collect()
    }
}
