//! The actions in a commit or a checkpoint, as far as reading a table and removing its files need them.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::compute::filter_record_batch;
use arrow::datatypes::{DataType, Field, FieldRef};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::adds::each_add;
use crate::error::{Error, Result};
use crate::format::Partition;
use crate::format::parquet::{ColumnMap, OpenFile};
use crate::messages::Delete;
use crate::messages::delete::Kind;
use crate::runtime::checkpoint;
use crate::storage::DataFile;
use crate::table::schema::table_fields;
use crate::table::versioned::{MetadataReader, damaged, unsupported};

/// A checkpoint's file with more rows is worth the round trip that reading its adds apart from its schema costs.
const LARGE_PART_ROWS: u64 = 20_000;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Action<'a> {
    #[serde(borrow)]
    add: Option<Add<'a>>,
    remove: Option<Remove>,
    meta_data: Option<Metadata>,
    protocol: Option<Protocol>,
    sidecar: Option<Sidecar>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Add<'a> {
    #[serde(borrow)]
    pub path: Cow<'a, str>,
    #[serde(default)]
    pub partition_values: Option<BTreeMap<Cow<'a, str>, Option<Cow<'a, str>>>>,
    pub size: u64,
    pub modification_time: Option<i64>,
    pub stats: Option<Box<str>>,
    pub deletion_vector: Option<DeletionVector>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Remove {
    path: String,
    deletion_vector: Option<DeletionVector>,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct DeletionVector {
    pub storage_type: String,
    pub path_or_inline_dv: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub offset: Option<u64>,
    pub size_in_bytes: Option<u64>,
    pub cardinality: u64,
}

#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Metadata {
    pub format: FileFormat,
    pub schema_string: String,
    #[serde(default)]
    pub partition_columns: Vec<String>,
    #[serde(default)]
    pub configuration: Option<HashMap<String, Option<String>>>,
    /// Such as the table's id, which a writer hands on.
    #[serde(flatten)]
    others: Map<String, Value>,
}

#[derive(Clone, Deserialize, Serialize)]
pub(super) struct FileFormat {
    pub provider: String,
    options: Option<Map<String, Value>>,
}

impl Metadata {
    pub fn property(&self, name: &str) -> Option<&str> {
        self.configuration.as_ref()?.get(name)?.as_deref()
    }

    pub fn is_set(&self, name: &str) -> bool {
        self.property(name).is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }

    pub fn set_property(&mut self, name: &str, value: String) {
        self.configuration.get_or_insert_default().insert(name.to_owned(), Some(value));
    }

    /// With the maps that some readers require, even if they are empty.
    pub fn complete(&self) -> Self {
        let mut complete = self.clone();
        complete.configuration.get_or_insert_default();
        complete.format.options.get_or_insert_default();
        complete
    }
}

#[derive(Clone, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Protocol {
    pub min_reader_version: i64,
    #[serde(default)]
    pub min_writer_version: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reader_features: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub writer_features: Option<Vec<String>>,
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
    /// Present where the log's own words for the path or the vector cannot be told from the above.
    as_logged: Option<Box<(String, Option<DeletionVector>)>>,
}

impl AddedFile {
    pub fn live_rows(&self) -> Option<u64> {
        self.rows?.checked_sub(self.deleted_rows)
    }

    /// The fields that its `add` and `remove` actions share. Some readers match the two letter by letter.
    pub fn as_action(&self) -> Value {
        let (path, vector) = self.as_logged.as_deref().map_or((&*self.path, &None), |(path, vector)| (path, vector));
        let values: BTreeMap<_, _> = self.partition_values.iter().map(|it| (&it.key, &it.value)).collect();
        let mut action = json!({ "path": path, "partitionValues": values, "size": self.size });
        if vector.is_some() {
            action["deletionVector"] = json!(vector);
        }
        action
    }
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
    /// Present if its adds have been left for later.
    pub large_part: Option<LargePart>,
}

/// A file of a checkpoint.
pub(super) struct LargePart {
    file: Arc<DataFile>,
    pub rows: u64,
}

impl LargePart {
    /// Gives `take` its adds, some at a time.
    pub async fn read(&self, reader: &MetadataReader, mut take: impl FnMut(Actions)) -> Result<()> {
        let open = reader.open_parquet(Arc::clone(&self.file)).await?;
        let take = |batch| {
            let mut actions = Actions::default();
            actions.push_rows(batch).map_err(|error| error.about(self.file.url()))?;
            take(actions);
            Ok(())
        };
        reader.read_parquet(&open, checkpoint_columns(&open, &["add"])?, take).await
    }
}

/// The log's paths are escaped as URLs are.
pub(super) fn unescaped(path: &str) -> Result<Cow<'_, str>> {
    let text = percent_encoding::percent_decode_str(path).decode_utf8();
    text.map_err(|_| damaged(format!("the path '{path}' is not UTF-8")))
}

pub(super) fn escaped(path: &str) -> String {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'=').remove(b'/');
    utf8_percent_encode(path, ESCAPED).to_string()
}

pub(super) fn malformed(cause: impl std::fmt::Display) -> Error {
    damaged(format!("not a readable part of a Delta Lake log: {cause}"))
}

impl Actions {
    pub async fn read(reader: &MetadataReader, file: Arc<DataFile>) -> Result<Self> {
        let about_file = |error: Error| error.about(file.url());
        if file.name().ends_with(".json") {
            return Self::parse(&file.read_whole().await?).await.map_err(about_file);
        }
        let mut actions = Self::default();
        let open = reader.open_parquet(Arc::clone(&file)).await?;
        let rows = open.footer.metadata().file_metadata().num_rows().max(0) as u64;
        // A checkpoint's removes are only for cleaning up.
        let mut kinds = vec!["metaData", "protocol", "sidecar"];
        if rows > LARGE_PART_ROWS {
            actions.large_part = Some(LargePart { file: Arc::clone(&file), rows });
        } else {
            kinds.push("add");
        }
        let columns = checkpoint_columns(&open, &kinds)?;
        if !columns.wanted.fields().is_empty() {
            reader.read_parquet(&open, columns, |batch| actions.push_rows(batch).map_err(about_file)).await?;
        }
        Ok(actions)
    }

    /// The text of a commit.
    pub async fn parse(text: &[u8]) -> Result<Self> {
        let mut actions = Self::default();
        for (count, action) in serde_json::Deserializer::from_slice(text).into_iter().enumerate() {
            actions.push(action)?;
            if count % 64 == 0 {
                checkpoint::pass().await;
            }
        }
        Ok(actions)
    }

    fn push_rows(&mut self, mut batch: RecordBatch) -> Result<()> {
        if let Ok(position) = batch.schema_ref().index_of("add") {
            each_add(batch.remove_column(position).as_struct(), |add| self.push_add(add))?;
        }
        // The few other rows are the same actions as a commit's lines, so one parser serves both.
        let is_action = |row| batch.columns().iter().any(|column| column.is_valid(row));
        let are_actions = BooleanBuffer::collect_bool(batch.num_rows(), is_action);
        if are_actions.count_set_bits() == 0 {
            return Ok(());
        }
        let mut text = arrow::json::LineDelimitedWriter::new(Vec::new());
        text.write(&filter_record_batch(&batch, &are_actions.into())?).map_err(malformed)?;
        checkpoint::check()?;
        serde_json::Deserializer::from_slice(&text.into_inner()).into_iter().try_for_each(|action| self.push(action))
    }

    fn push_add(&mut self, add: Add<'_>) -> Result<()> {
        self.added.push(Arc::new(add.into_file(self.added.last().map(Arc::as_ref))?));
        Ok(())
    }

    fn push(&mut self, action: serde_json::Result<Action<'_>>) -> Result<()> {
        let Action { add, remove, meta_data, protocol, sidecar } = action.map_err(malformed)?;
        if let Some(add) = add {
            self.push_add(add)?;
        }
        if let Some(Remove { path, deletion_vector }) = remove {
            self.removed.push((
                unescaped(&path)?.into_owned(),
                deletion_vector.as_ref().map(DeletionVector::to_delete).transpose()?,
            ));
        }
        self.metadata = meta_data.or(self.metadata.take());
        self.protocol = protocol.or(self.protocol.take());
        self.sidecars.extend(sidecar);
        Ok(())
    }
}

/// Those for some `kinds` of action. A checkpoint's parsed statistics repeat its JSON.
pub(super) fn checkpoint_columns(open: &OpenFile, kinds: &[&str]) -> Result<ColumnMap> {
    let column = |field: &FieldRef| {
        let DataType::Struct(parts) = field.data_type() else { return None };
        let parts = parts.iter().filter(|part| !part.name().ends_with("_parsed")).cloned().collect::<Vec<_>>();
        kinds.contains(&field.name().as_str()).then(|| Field::new_struct(field.name(), parts, true))
    };
    ColumnMap::by_name(open, table_fields(open.footer.schema().fields(), false).iter().filter_map(column).collect())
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

impl Add<'_> {
    /// It shares the partition values of the file `before`, if they are the same.
    fn into_file(self, before: Option<&AddedFile>) -> Result<AddedFile> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Count {
            num_records: u64,
        }
        let given = self.partition_values.unwrap_or_default();
        let values = || given.iter().map(|(key, text)| (&**key, text.as_deref().filter(|text| !text.is_empty())));
        let partition_values = match before.map(|file| &file.partition_values) {
            Some(known) if values().eq(known.iter().map(|it| (&*it.key, it.value.as_deref()))) => Arc::clone(known),
            _ => {
                let own = |text: &str| Cow::Owned(text.to_owned());
                values().map(|(key, text)| Partition { key: own(key), value: text.map(own) }).collect()
            }
        };
        let count = self.stats.as_deref().and_then(|stats| serde_json::from_str::<Count>(stats).ok());
        Ok(AddedFile {
            path: unescaped(&self.path)?.into(),
            size: self.size,
            modification_time: self.modification_time.unwrap_or_default(),
            partition_values,
            statistics: self.stats,
            rows: count.map(|count| count.num_records),
            deleted_rows: self.deletion_vector.as_ref().map_or(0, |vector| vector.cardinality),
            vector: self.deletion_vector.as_ref().map(DeletionVector::to_delete).transpose()?.map(Arc::new),
            as_logged: (self.deletion_vector.is_some() || self.path.contains('%'))
                .then(|| Box::new((self.path.into_owned(), self.deletion_vector))),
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
            "p" => (unescaped(text)?.into_owned(), in_file),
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
