//! A version's columns, and where a file has them. The metadata gives their types, so nothing is inferred.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, StringArray};
use arrow::compute::cast_with_options;
use arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema, SchemaRef};
use datafusion::common::ScalarValue;

use super::{damaged, unsupported};
use crate::error::{Error, Result};
use crate::format::parquet::{ColumnMap, ColumnSource, OpenFile, with_views};
use crate::format::{FileTask, id_of, locate};
use crate::kernels::casts::EXACT;
use crate::kernels::nested::item_of;
use crate::text::type_name;
use crate::types::map_fields;

/// The keys of a stored field's metadata. With them, two schemas tell a worker all about the columns.
const PARTITION_KEY: &str = "partition key";
const IS_PARTITION: &str = "is partition";
const DEFAULT: &str = "default";
const OLDER_NAMES: &str = "older names";
const IS_ROW_ID: &str = "is row id";
/// The key, among a file's partition values, of the id that its first row has.
pub const FIRST_ROW_ID: &str = "\0first row id";

pub struct TableColumns {
    /// As SQL sees them.
    pub schema: SchemaRef,
    /// The same columns as files know them: by other names, or by ids.
    pub stored: SchemaRef,
    /// Names identify no column, so a file without ids can be read only by `with_older_names`.
    pub needs_ids: bool,
}

/// Where a column's values come from, other than a file's own column.
#[derive(Default)]
pub struct Role {
    /// The key of its value among a file's partition values.
    pub partition_key: Option<String>,
    /// Every file has one value in it.
    pub is_partition: bool,
    /// As text, its value in the files that were written before it was added.
    pub default: Option<String>,
}

impl Role {
    pub fn given_to(self, mut field: Field) -> Field {
        let is_partition = self.is_partition.then(String::new);
        let entries = [(PARTITION_KEY, self.partition_key), (IS_PARTITION, is_partition), (DEFAULT, self.default)];
        field.metadata_mut().extend(entries.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))));
        field
    }
}

/// Notes the names that a field has in files without ids.
pub fn with_older_names(mut field: Field, names: &[String]) -> Field {
    field.metadata_mut().insert(OLDER_NAMES.to_owned(), serde_json::Value::from(names).to_string());
    field
}

impl TableColumns {
    pub fn is_partition(&self, column: usize) -> bool {
        self.stored.field(column).metadata().contains_key(IS_PARTITION)
    }

    /// Each file's value in a partition column.
    pub fn partition_values<'a>(&self, column: usize, tasks: impl Iterator<Item = &'a FileTask>) -> Result<ArrayRef> {
        let field = self.stored.field(column);
        parse(self.schema.field(column), tasks.map(|task| partition_text(field, task).flatten()).collect())
    }

    /// How a file fills some `columns`, whose schema is `wanted`. A struct comes once for each field that is wanted.
    pub fn map(&self, open: &OpenFile, columns: &[usize], wanted: &SchemaRef) -> Result<ColumnMap> {
        let about_file = |error: Error| error.about(open.task.file.url());
        let in_file = open.footer.schema().fields();
        let mut stored = self.stored.fields().clone();
        if self.needs_ids && !columns.is_empty() && in_file.iter().all(|field| id_of(field).is_none()) {
            if !stored.iter().any(|field| field.metadata().contains_key(OLDER_NAMES)) {
                return Err(about_file(unsupported("no field ids, in a table without a name mapping")));
            }
            stored = by_older_names(&stored, in_file).into();
        }
        let positions = if columns.is_empty() { Vec::new() } else { locate(&stored, in_file) };
        let source = |column: &usize| {
            let (field, logical) = (&stored[*column], self.schema.field(*column));
            if field.metadata().contains_key(IS_ROW_ID) {
                let first = partition_text(field, &open.task).flatten().and_then(|text| text.parse().ok());
                // A sampled file has none, and gives only estimates.
                return Ok(ColumnSource::Position(first.unwrap_or(0)));
            }
            let text = match (partition_text(field, &open.task), positions[*column]) {
                (text, _) if self.is_partition(*column) => text.flatten(),
                (_, Some(position)) => return Ok(ColumnSource::Stored(position)),
                (Some(text), None) => text,
                (None, None) => field.metadata().get(DEFAULT).map(String::as_str),
            };
            Ok(ColumnSource::Constant(match text {
                Some(text) => ScalarValue::try_from_array(&parse(logical, vec![text].into())?, 0)?,
                None => ScalarValue::try_new_null(logical.data_type())?,
            }))
        };
        let sources = columns.iter().map(source).collect::<Result<_>>().map_err(about_file)?;
        let identified = columns.iter().map(|column| Arc::clone(&stored[*column])).collect();
        Ok(ColumnMap::new(Arc::clone(&open.footer), Arc::clone(wanted), sources, identified, true))
    }

    /// The same, and a last column that tells each row from all others.
    pub fn with_row_ids(&self, name: &str) -> Self {
        let field = Field::new(name, DataType::Int64, true);
        let mut stored =
            Role { partition_key: Some(FIRST_ROW_ID.to_owned()), ..Role::default() }.given_to(field.clone());
        stored.metadata_mut().insert(IS_ROW_ID.to_owned(), String::new());
        let extended = |schema: &Schema, last| Arc::new(Schema::new([schema.fields(), &[Arc::new(last)][..]].concat()));
        Self { schema: extended(&self.schema, field), stored: extended(&self.stored, stored), ..*self }
    }

    pub fn map_all(&self, open: &OpenFile) -> Result<ColumnMap> {
        self.map(open, &Vec::from_iter(0..self.schema.fields().len()), &self.schema)
    }

    pub fn of_fields(logical: Vec<Field>, stored: Vec<Field>, needs_ids: bool) -> Self {
        let as_schema =
            |fields: Vec<Field>| Arc::new(Schema::new(fields.into_iter().map(with_views).collect::<Fields>()));
        Self { schema: as_schema(logical), stored: as_schema(stored), needs_ids }
    }
}

/// `None` if the file has no such partition.
fn partition_text<'a>(field: &Field, task: &'a FileTask) -> Option<Option<&'a str>> {
    let key = field.metadata().get(PARTITION_KEY)?;
    task.partition_values.iter().find(|partition| partition.key == *key).map(|partition| partition.value.as_deref())
}

fn parse(field: &Field, texts: StringArray) -> Result<ArrayRef> {
    let cast = |texts: &dyn Array| match field.data_type() {
        DataType::BinaryView | DataType::FixedSizeBinary(_) => {
            cast_with_options(&cast_with_options(texts, &DataType::Binary, &EXACT)?, field.data_type(), &EXACT)
        }
        other => cast_with_options(texts, other, &EXACT),
    };
    cast(&texts).map_err(|_| {
        let text = (0..texts.len()).find(|row| cast(&texts.slice(*row, 1)).is_err()).map_or("", |row| texts.value(row));
        let (name, type_name) = (field.name(), type_name(field.data_type()));
        damaged(format!("the table's metadata gives '{text}' for column '{name}', which is no {type_name}"))
    })
}

/// The fields without ids, and each by the one of its older names that the file has. Any other gets a name that matches
/// nothing, so that a new column does not read a dropped one of its name.
fn by_older_names(fields: &[FieldRef], in_file: &[FieldRef]) -> Vec<FieldRef> {
    let rename = |field: &FieldRef| {
        let names = field.metadata().get(OLDER_NAMES).and_then(|names| serde_json::from_str(names).ok());
        let names: Vec<String> = names.unwrap_or_default();
        let found = in_file.iter().find(|found| names.contains(found.name()));
        let mut renamed = match found {
            Some(found) => Field::clone(field).with_name(found.name()).with_data_type(within(field, found)),
            None => Field::clone(field).with_name(format!("\0{}", field.name())),
        };
        renamed.metadata_mut().remove(parquet::arrow::PARQUET_FIELD_ID_META_KEY);
        Arc::new(renamed)
    };
    fields.iter().map(rename).collect()
}

/// The field's type, with `by_older_names` applied to its structs.
fn within(field: &Field, found: &Field) -> DataType {
    use DataType::{Map, Struct};
    let renamed = |field: &FieldRef, found: &Field| Field::clone(field).with_data_type(within(field, found));
    match (field.data_type(), found.data_type()) {
        (Struct(fields), Struct(in_file)) => Struct(by_older_names(fields, in_file).into()),
        (Map(entry, is_sorted), Map(found, _))
            if let (Struct(pair), Struct(found)) = (entry.data_type(), found.data_type()) =>
        {
            let pair = pair.iter().zip(found).map(|(field, found)| renamed(field, found)).collect();
            Map(Arc::new(Field::clone(entry).with_data_type(Struct(pair))), *is_sorted)
        }
        (list, found) if let Some(found) = item_of(found) => map_fields(list, |item| renamed(item, found)),
        (other, _) => other.clone(),
    }
}
