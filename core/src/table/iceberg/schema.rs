//! A snapshot's columns. Files know them by their ids.

use std::collections::{BTreeSet, HashMap};

use arrow::datatypes::{DataType, Field, Schema, TimeUnit};
use serde::Deserialize;
use serde_json::Value;

use super::manifest::Manifest;
use super::metadata::{Metadata, PartitionField};
use super::transform::Transform;
use crate::error::{Error, Result};
use crate::format::parquet::with_views;
use crate::format::{with_id, without_ids};
use crate::table::schema::{decimal_type, map_of};
use crate::table::versioned::{Role, TableColumns, damaged, unsupported, with_older_names};

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct StructType {
    pub schema_id: Option<i64>,
    fields: Vec<StructField>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct StructField {
    id: u32,
    name: String,
    #[serde(rename = "type")]
    data_type: Value,
    initial_default: Option<Value>,
}

/// An entry of the name mapping, by which files without ids are read.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct MappedField {
    field_id: Option<u32>,
    names: Vec<String>,
    #[serde(default)]
    fields: Vec<MappedField>,
}

type OlderNames = HashMap<u32, Vec<String>>;

fn malformed(cause: impl std::fmt::Display) -> Error {
    damaged(format!("its Iceberg schema is malformed: {cause}"))
}

fn older_names(metadata: &Metadata) -> Result<OlderNames> {
    let mapping = metadata.properties.get("schema.name-mapping.default").and_then(Value::as_str);
    let mut pending: Vec<MappedField> = serde_json::from_str(mapping.unwrap_or("[]")).map_err(malformed)?;
    let mut by_id = OlderNames::new();
    while let Some(MappedField { field_id, names, fields }) = pending.pop() {
        by_id.extend(field_id.map(|id| (id, names)));
        pending.extend(fields);
    }
    Ok(by_id)
}

pub(super) fn columns(metadata: &Metadata, schema: &StructType, manifests: &[Manifest]) -> Result<TableColumns> {
    let spec_ids: BTreeSet<_> = manifests.iter().map(|manifest| manifest.spec_id).collect();
    let specs = spec_ids.into_iter().map(|id| metadata.spec(id)).collect::<Result<Vec<_>>>()?;
    let older_names = older_names(metadata)?;
    let (mut logical, mut stored) = (Vec::new(), Vec::new());
    for field in &schema.fields {
        let is_identity =
            |part: &PartitionField| part.source_id == Some(field.id) && part.transform == Transform::Identity;
        let is_partition = !specs.is_empty() && specs.iter().all(|spec| spec.iter().any(is_identity));
        let column = field.to_column(&older_names, is_partition);
        let column = column.map_err(|error| error.about(format_args!("column '{}'", field.name)))?;
        logical.push(without_ids(&column.clone().into()));
        stored.push(column);
    }
    Ok(TableColumns::of_fields(logical, stored, true))
}

/// The columns that an equality delete compares. They may have been dropped since.
pub(super) fn compared_columns(metadata: &Metadata, ids: &[u32]) -> Result<Schema> {
    let older_names = older_names(metadata)?;
    let column = |id: &u32| {
        // Types only widen, so the latest holds all values.
        let mut fields = metadata.schemas.iter().rev().flat_map(|schema| &schema.fields);
        let field = fields.find(|field| field.id == *id);
        let field = field.ok_or_else(|| unsupported("an equality delete on a field of a struct"))?;
        Ok(with_views(field.to_column(&older_names, false)?.with_name(format!("{} {id}", field.name))))
    };
    if ids.is_empty() {
        return Err(damaged("an equality delete compares no column"));
    }
    Ok(Schema::new(ids.iter().map(column).collect::<Result<Vec<_>>>()?))
}

/// Whether a value of this type can be given as text, as partition values and defaults are.
pub(super) fn has_text(data_type: &DataType) -> bool {
    !data_type.is_nested() && !data_type.is_binary()
}

impl StructField {
    fn to_column(&self, older_names: &OlderNames, is_partition: bool) -> Result<Field> {
        let field = self.to_arrow(older_names)?;
        let has_text = has_text(field.data_type());
        let default = match &self.initial_default {
            Some(_) if !has_text => return Err(unsupported("a default for bytes, a UUID or a nested value")),
            Some(Value::String(text)) => Some(text.clone()),
            other => other.as_ref().map(Value::to_string),
        };
        let role = Role { partition_key: Some(self.id.to_string()), is_partition: is_partition && has_text, default };
        Ok(role.given_to(field))
    }

    fn to_arrow(&self, older_names: &OlderNames) -> Result<Field> {
        let field = with_id(Field::new(&self.name, arrow_type(&self.data_type, older_names)?, true), Some(self.id));
        Ok(match older_names.get(&self.id) {
            Some(names) => with_older_names(field, names),
            None => field,
        })
    }
}

fn arrow_type(iceberg: &Value, older_names: &OlderNames) -> Result<DataType> {
    let inner = |key: &str| arrow_type(&iceberg[key], older_names);
    let name = iceberg.as_str().or(iceberg["type"].as_str()).ok_or_else(|| malformed("a type has no name"))?;
    Ok(match name {
        "unknown" => DataType::Null,
        "boolean" => DataType::Boolean,
        "int" => DataType::Int32,
        "long" => DataType::Int64,
        "float" => DataType::Float32,
        "double" => DataType::Float64,
        "string" => DataType::Utf8,
        "binary" => DataType::Binary,
        "uuid" => DataType::FixedSizeBinary(16),
        "date" => DataType::Date32,
        "time" => DataType::Time64(TimeUnit::Microsecond),
        "timestamp" => DataType::Timestamp(TimeUnit::Microsecond, None),
        "timestamptz" => DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
        "timestamp_ns" => DataType::Timestamp(TimeUnit::Nanosecond, None),
        "timestamptz_ns" => DataType::Timestamp(TimeUnit::Nanosecond, Some("UTC".into())),
        "list" => DataType::new_list(inner("element")?, true),
        "map" => map_of(inner("key")?, inner("value")?),
        "struct" => {
            let StructType { fields, .. } = StructType::deserialize(iceberg).map_err(malformed)?;
            if fields.iter().any(|field| field.initial_default.is_some()) {
                return Err(unsupported("a default for a field of a struct"));
            }
            DataType::Struct(fields.iter().map(|field| field.to_arrow(older_names)).collect::<Result<_>>()?)
        }
        other => {
            let length = || other.strip_prefix("fixed[")?.strip_suffix(']')?.trim().parse::<u16>().ok();
            let known = length().map(|length| DataType::FixedSizeBinary(length.into())).or_else(|| decimal_type(other));
            known.ok_or_else(|| unsupported(format_args!("the type '{other}'")))?
        }
    })
}
