//! The metadata file: a table's schemas, partition specs and snapshots.

use std::collections::HashMap;
use std::io::Read;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Map, Value};

use super::schema::StructType;
use super::transform::Transform;
use crate::error::{Error, ErrorKind, Result};
use crate::runtime::{self, checkpoint};
use crate::storage::{DataFile, TableFolder};
use crate::table::versioned::{AsOf, MetadataReader, damaged, too_early, unsupported};

const FOLDER: &str = "metadata/";
pub(super) const MAX_METADATA_BYTES: u64 = 256 << 20;
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(in crate::table) struct Metadata {
    pub location: String,
    /// Version 1 may have only this and `partition_spec`, in place of the lists.
    schema: Option<StructType>,
    #[serde(default)]
    pub(super) schemas: Vec<StructType>,
    current_schema_id: Option<i64>,
    partition_spec: Option<Vec<PartitionField>>,
    #[serde(default)]
    partition_specs: Vec<PartitionSpec>,
    #[serde(default)]
    pub properties: Map<String, Value>,
    current_snapshot_id: Option<i64>,
    #[serde(default)]
    pub(super) snapshots: Vec<TableSnapshot>,
    #[serde(default)]
    snapshot_log: Vec<LogEntry>,
    #[serde(default)]
    refs: HashMap<String, Reference>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct PartitionSpec {
    spec_id: i64,
    fields: Vec<PartitionField>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct PartitionField {
    /// A transform of several columns has none.
    pub source_id: Option<u32>,
    pub transform: Transform,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct TableSnapshot {
    pub snapshot_id: i64,
    pub timestamp_ms: i64,
    pub manifest_list: Option<String>,
    /// Version 1 may name them here, in place of a list.
    #[serde(default)]
    pub manifests: Vec<String>,
    #[serde(default)]
    pub summary: Map<String, Value>,
    schema_id: Option<i64>,
    key_id: Option<Value>,
}

/// When a snapshot became the current one.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct LogEntry {
    snapshot_id: i64,
    timestamp_ms: i64,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Reference {
    snapshot_id: i64,
    #[serde(rename = "type")]
    kind: String,
}

impl Metadata {
    pub async fn at(reader: &Arc<MetadataReader>, url: &str) -> Result<Arc<Self>> {
        let absent = ErrorKind::NotFound.because(format!("{url}: no such file"));
        if url.starts_with('/') || !has_unique_name(url) {
            return Self::read(reader, reader.folder.find(url).await?.ok_or(absent)?).await;
        }
        // Such a name is never used again, so the store need not be asked for the file's version.
        let (own_reader, own_url) = (Arc::clone(reader), url.to_owned());
        let load = async move {
            let bytes = own_reader.folder.fetch(&own_url).await?.ok_or(absent)?;
            runtime::spawn_blocking(move || Self::parse(&bytes).map_err(|error| error.about(own_url))).await
        };
        reader.lake.metadata.get_or_load(url.to_owned(), load).await
    }

    /// `None` if the folder has no metadata.
    pub async fn latest(reader: &MetadataReader) -> Result<Option<Arc<Self>>> {
        let Some(file) = latest_file(&reader.folder).await? else { return Ok(None) };
        Self::read(reader, file).await.map(Some)
    }

    async fn read(reader: &MetadataReader, file: Arc<DataFile>) -> Result<Arc<Self>> {
        let key = format!("{} {:?}", file.url(), file.version);
        let load = async move {
            if file.size() > MAX_METADATA_BYTES {
                return Err(too_large().about(file.url()));
            }
            let bytes = file.read_whole().await?;
            runtime::spawn_blocking(move || Self::parse(&bytes).map_err(|error| error.about(file.url()))).await
        };
        reader.lake.metadata.get_or_load(key, load).await
    }

    /// Also returns about how many bytes the result takes.
    pub(super) fn parse(stored: &[u8]) -> Result<(Self, usize)> {
        #[derive(Deserialize)]
        #[serde(rename_all = "kebab-case")]
        struct Header {
            format_version: i64,
        }
        let malformed = |cause: &dyn std::fmt::Display| damaged(format!("not readable Iceberg metadata: {cause}"));
        let mut unzipped = Vec::new();
        if stored.starts_with(&GZIP_MAGIC) {
            let mut text = flate2::bufread::MultiGzDecoder::new(stored);
            while text.by_ref().take(1 << 20).read_to_end(&mut unzipped).map_err(|error| malformed(&error))? > 0 {
                checkpoint::check()?;
                if unzipped.len() as u64 > MAX_METADATA_BYTES {
                    return Err(too_large());
                }
            }
        }
        let text = if unzipped.is_empty() { stored } else { &unzipped };
        let parsed = serde_json::from_slice::<Self>(text);
        checkpoint::check()?;
        // A later version may not parse at all.
        let Header { format_version } = serde_json::from_slice(text).map_err(|error| malformed(&error))?;
        if !(1..=3).contains(&format_version) {
            return Err(unsupported(format_args!("version {format_version} of Iceberg's format")));
        }
        Ok((parsed.map_err(|error| malformed(&error))?, 3 * text.len()))
    }

    /// The snapshot to read, unless the table has none yet, and the schema to read it by.
    pub(super) fn choose(&self, as_of: Option<&AsOf>) -> Result<(Option<&TableSnapshot>, &StructType)> {
        let (id, is_in_the_past) = match as_of {
            None => (self.current_snapshot_id.filter(|id| *id != -1), false),
            Some(AsOf::Version(id)) => (Some(*id), true),
            Some(AsOf::Reference(name)) => {
                let reference = self.refs.get(name);
                let reference = reference
                    .ok_or_else(|| ErrorKind::NotFound.because(format!("it has no branch or tag '{name}'")))?;
                (Some(reference.snapshot_id), reference.kind == "tag")
            }
            Some(AsOf::Time(time)) => {
                let entry = self.snapshot_log.iter().rfind(|entry| entry.timestamp_ms <= *time);
                let first_time = self.snapshot_log.first().map(|entry| entry.timestamp_ms);
                (Some(entry.ok_or_else(|| too_early(first_time))?.snapshot_id), true)
            }
        };
        let find = |id| {
            let snapshot = self.snapshots.iter().find(|snapshot| snapshot.snapshot_id == id);
            snapshot.ok_or_else(|| {
                ErrorKind::NotFound.because(format!("it has no snapshot {id}; table_history lists them"))
            })
        };
        let snapshot = id.map(find).transpose()?;
        if snapshot.is_some_and(|snapshot| snapshot.key_id.is_some()) {
            return Err(unsupported("encryption"));
        }
        let own_schema = snapshot.and_then(|snapshot| snapshot.schema_id).filter(|_| is_in_the_past);
        let schema_id = own_schema.or(self.current_schema_id);
        let schema = self.schemas.iter().find(|schema| schema.schema_id == schema_id).or(self.schema.as_ref());
        Ok((snapshot, schema.ok_or_else(|| damaged("its Iceberg metadata lacks the schema"))?))
    }

    pub(super) fn spec(&self, id: i64) -> Result<&[PartitionField]> {
        let listed = self.partition_specs.iter().find(|spec| spec.spec_id == id).map(|spec| &spec.fields);
        let only = self.partition_spec.as_ref().filter(|_| self.partition_specs.is_empty());
        Ok(listed.or(only).ok_or_else(|| damaged(format!("its Iceberg metadata lacks partition spec {id}")))?)
    }

    /// Iceberg's paths are absolute. Those within the table's location are taken to start at its folder instead, so a
    /// table that has been copied reads its own files.
    pub fn relative<'a>(&self, path: &'a str) -> &'a str {
        let (own_scheme, location) = without_scheme(&self.location);
        let (scheme, rest) = without_scheme(path);
        let within = rest.strip_prefix(location.trim_end_matches('/')).and_then(|rest| rest.strip_prefix('/'));
        within.filter(|_| own_scheme == scheme).map_or(path, |rest| rest.trim_start_matches('/'))
    }
}

/// Writers spell one place in several ways, such as `/a`, `file:/a` and `file:///a`.
fn without_scheme(path: &str) -> (&str, &str) {
    let (scheme, rest) = path.split_once(":/").filter(|_| !path.starts_with('/')).unwrap_or(("file", path));
    (if matches!(scheme, "s3a" | "s3n") { "s3" } else { scheme }, rest.trim_start_matches('/'))
}

fn too_large() -> Error {
    ErrorKind::Exhausted.because(format!("it is over the limit of {} MiB", MAX_METADATA_BYTES >> 20))
}

/// Of `v3.metadata.json` or `00003-….metadata.json`, either of which may be zipped.
fn number_of(name: &str) -> Option<u64> {
    let stem = name.strip_suffix(".gz").unwrap_or(name).strip_suffix(".metadata.json")?;
    stem.strip_prefix('v').unwrap_or(stem).split(['-', '.']).next()?.parse().ok()
}

/// As `00003-….metadata.json` has, with a UUID.
fn has_unique_name(url: &str) -> bool {
    let id = || url.rsplit('/').next()?.split_once('-')?.1.split('.').next();
    id().is_some_and(|id| uuid::Uuid::try_parse(id).is_ok())
}

async fn latest_file(folder: &TableFolder) -> Result<Option<Arc<DataFile>>> {
    if let Some(hinted) = hinted_file(folder).await {
        return Ok(Some(hinted));
    }
    let files = folder.list(FOLDER, "").await?;
    let Some(highest) = files.iter().filter_map(|file| number_of(file.name())).max() else { return Ok(None) };
    match files.iter().filter(|file| number_of(file.name()) == Some(highest)).collect::<Vec<_>>()[..] {
        [one, other, ..] => Err(damaged(format!(
            "both {} and {} could be its latest Iceberg metadata; use the one that its catalog names as the table's URL",
            one.name(),
            other.name()
        ))),
        ref only => Ok(only.first().copied().cloned()),
    }
}

/// The file that `version-hint.text` names, unless there is a later one: the hint is written after the commit.
async fn hinted_file(folder: &TableFolder) -> Option<Arc<DataFile>> {
    let hint = folder.fetch(&format!("{FOLDER}version-hint.text")).await.ok()??;
    let hint = str::from_utf8(&hint).ok()?.trim();
    let Ok(number) = hint.parse::<u64>() else {
        let stem = hint.strip_suffix(".metadata.json").unwrap_or(hint);
        return folder.find(&format!("{FOLDER}{stem}.metadata.json")).await.ok()?;
    };
    let find = async |number: u64, codec: &str| folder.find(&format!("{FOLDER}v{number}{codec}.metadata.json")).await;
    let next = number.checked_add(1)?;
    match tokio::join!(find(number, ""), find(next, ""), find(next, ".gz")) {
        (Ok(hinted), Ok(None), Ok(None)) => hinted,
        _ => None,
    }
}
