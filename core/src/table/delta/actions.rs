//! The actions in a commit or a checkpoint, as far as a reader needs them.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, FieldRef};
use serde::Deserialize;
use serde_json::Value;

use crate::error::{Error, Result};
use crate::format::Partition;
use crate::format::parquet::ColumnMap;
use crate::messages::Delete;
use crate::messages::delete::Kind;
use crate::runtime::checkpoint;
use crate::storage::DataFile;
use crate::table::schema::table_fields;
use crate::table::versioned::{MetadataReader, damaged, unsupported};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Action {
    add: Option<Add>,
    remove: Option<Remove>,
    meta_data: Option<Metadata>,
    protocol: Option<Protocol>,
    sidecar: Option<Sidecar>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Add {
    path: String,
    #[serde(default)]
    partition_values: Option<BTreeMap<String, Option<String>>>,
    size: u64,
    modification_time: Option<i64>,
    stats: Option<Box<str>>,
    deletion_vector: Option<DeletionVector>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Remove {
    path: String,
    deletion_vector: Option<DeletionVector>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct DeletionVector {
    storage_type: String,
    path_or_inline_dv: String,
    offset: Option<u64>,
    cardinality: u64,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Metadata {
    pub format: FileFormat,
    pub schema_string: String,
    #[serde(default)]
    pub partition_columns: Vec<String>,
    #[serde(default)]
    configuration: Option<HashMap<String, Option<String>>>,
}

#[derive(Clone, Deserialize)]
pub(super) struct FileFormat {
    pub provider: String,
}

impl Metadata {
    pub fn property(&self, name: &str) -> Option<&str> {
        self.configuration.as_ref()?.get(name)?.as_deref()
    }
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Protocol {
    pub min_reader_version: i64,
    pub reader_features: Option<Vec<String>>,
}

/// A file that holds some of a checkpoint's adds.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Sidecar {
    pub path: String,
    pub size_in_bytes: u64,
}

pub(super) struct AddedFile {
    pub path: Arc<str>,
    pub size: u64,
    pub modification_time: i64,
    pub partition_values: Arc<[Partition<'static>]>,
    /// As JSON, which is parsed only for the columns that a query filters by.
    pub statistics: Option<Box<str>>,
    /// With the deleted ones.
    pub rows: Option<u64>,
    pub deleted_rows: u64,
    pub vector: Option<Arc<Delete>>,
}

/// Those of one file of the log.
#[derive(Default)]
pub(super) struct Actions {
    pub added: Vec<Arc<AddedFile>>,
    /// A file with another deletion vector counts as another file.
    pub removed: Vec<(String, Option<Delete>)>,
    pub metadata: Option<Metadata>,
    pub protocol: Option<Protocol>,
    pub sidecars: Vec<Sidecar>,
}

/// The log's paths are escaped as URLs are.
pub(super) fn unescaped(path: &str) -> Result<String> {
    let text = percent_encoding::percent_decode_str(path).decode_utf8();
    Ok(text.map_err(|_| damaged(format!("the path '{path}' is not UTF-8")))?.into_owned())
}

fn malformed(cause: impl std::fmt::Display) -> Error {
    damaged(format!("not a readable part of a Delta Lake log: {cause}"))
}

impl Actions {
    pub async fn read(reader: &MetadataReader, file: Arc<DataFile>) -> Result<Self> {
        let mut actions = Self::default();
        let about_file = |error: Error| error.about(file.url());
        if file.name().ends_with(".json") {
            let text = file.read_whole().await?;
            for (count, action) in serde_json::Deserializer::from_slice(&text).into_iter().enumerate() {
                actions.push(action).map_err(about_file)?;
                if count % 64 == 0 {
                    checkpoint::pass().await;
                }
            }
            return Ok(actions);
        }
        // A checkpoint's rows are the same actions, so one parser serves both.
        let take = |batch: RecordBatch| {
            let mut text = arrow::json::LineDelimitedWriter::new(Vec::new());
            text.write(&batch).map_err(|error| about_file(malformed(error)))?;
            checkpoint::check()?;
            let text = text.into_inner();
            let mut parsed = serde_json::Deserializer::from_slice(&text).into_iter();
            parsed.try_for_each(|action| actions.push(action)).map_err(about_file)
        };
        let open = reader.open_parquet(Arc::clone(&file)).await?;
        let columns = ColumnMap::by_name(&open, checkpoint_columns(open.footer.schema().fields()))?;
        reader.read_parquet(&open, columns, take).await?;
        Ok(actions)
    }

    fn push(&mut self, action: serde_json::Result<Action>) -> Result<()> {
        let Action { add, remove, meta_data, protocol, sidecar } = action.map_err(malformed)?;
        if let Some(add) = add {
            self.added.push(Arc::new(add.into_file()?));
        }
        if let Some(Remove { path, deletion_vector }) = remove {
            self.removed
                .push((unescaped(&path)?, deletion_vector.as_ref().map(DeletionVector::to_delete).transpose()?));
        }
        self.metadata = meta_data.or(self.metadata.take());
        self.protocol = protocol.or(self.protocol.take());
        self.sidecars.extend(sidecar);
        Ok(())
    }
}

/// A checkpoint's removes are only for cleaning up, and its parsed statistics repeat its JSON.
fn checkpoint_columns(in_file: &[FieldRef]) -> Vec<Field> {
    let column = |field: &FieldRef| {
        let DataType::Struct(parts) = field.data_type() else { return None };
        let parts = parts.iter().filter(|part| !part.name().ends_with("_parsed")).cloned().collect::<Vec<_>>();
        let is_needed = ["add", "metaData", "protocol", "sidecar"].contains(&field.name().as_str());
        is_needed.then(|| Field::new_struct(field.name(), parts, true))
    };
    table_fields(in_file, false).iter().filter_map(column).collect()
}

/// What a commit says of itself, or null. Writers put anything there.
pub(super) async fn commit_info(file: &Arc<DataFile>) -> Result<Value> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Action {
        commit_info: Option<Value>,
    }
    let text = file.read_whole().await?;
    for action in serde_json::Deserializer::from_slice(&text).into_iter::<Action>() {
        checkpoint::pass().await;
        if let Some(info) = action.map_err(|error| malformed(error).about(file.url()))?.commit_info {
            return Ok(info);
        }
    }
    Ok(Value::Null)
}

impl Add {
    fn into_file(self) -> Result<AddedFile> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Count {
            num_records: u64,
        }
        let partition = |(key, text): (String, Option<String>)| Partition {
            key: key.into(),
            value: text.filter(|text| !text.is_empty()).map(Into::into),
        };
        let count = self.stats.as_deref().and_then(|stats| serde_json::from_str::<Count>(stats).ok());
        Ok(AddedFile {
            path: unescaped(&self.path)?.into(),
            size: self.size,
            modification_time: self.modification_time.unwrap_or_default(),
            partition_values: self.partition_values.into_iter().flatten().map(partition).collect(),
            statistics: self.stats,
            rows: count.map(|count| count.num_records),
            deleted_rows: self.deletion_vector.as_ref().map_or(0, |vector| vector.cardinality),
            vector: self.deletion_vector.as_ref().map(DeletionVector::to_delete).transpose()?.map(Arc::new),
        })
    }
}

impl DeletionVector {
    fn to_delete(&self) -> Result<Delete> {
        /// A UUID in base 85.
        const ID_LETTERS: usize = 20;
        let text = &self.path_or_inline_dv;
        let malformed = || malformed("a deletion vector is not in base 85");
        // The first byte of a file is its format's version.
        let in_file = Kind::VectorAt(self.offset.unwrap_or(1));
        let (path, kind) = match self.storage_type.as_str() {
            "i" => (String::new(), Kind::InlineVector(z85::decode(text).map_err(|_| malformed())?.into())),
            "p" => (unescaped(text)?, in_file),
            "u" => {
                let parts = text.len().checked_sub(ID_LETTERS).and_then(|start| text.split_at_checked(start));
                let (folder, id) = parts.ok_or_else(malformed)?;
                let id = z85::decode(id).ok().and_then(|id| uuid::Uuid::from_slice(&id).ok()).ok_or_else(malformed)?;
                let slash = if folder.is_empty() { "" } else { "/" };
                (format!("{folder}{slash}deletion_vector_{id}.bin"), in_file)
            }
            other => return Err(unsupported(format_args!("deletion vectors of storage type '{other}'"))),
        };
        Ok(Delete { path, size: 0, kind: Some(kind) })
    }
}
