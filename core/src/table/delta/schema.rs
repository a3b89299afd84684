//! A version's columns, if its protocol asks nothing of a reader that Alula does not do.

use arrow::datatypes::{DataType, Field, TimeUnit};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::actions::{Metadata, Protocol};
use crate::error::{Error, Result};
use crate::format::with_id;
use crate::table::schema::{decimal_type, map_of};
use crate::table::versioned::{Role, TableColumns, damaged, unsupported};

pub(super) const MAPPING_MODE: &str = "delta.columnMapping.mode";

/// A table may allow variants and have none. A column of that type is refused by itself.
const READER_FEATURES: [&str; 11] = [
    "columnMapping",
    "deletionVectors",
    "timestampNtz",
    "typeWidening",
    "typeWidening-preview",
    "v2Checkpoint",
    "vacuumProtocolCheck",
    "variantShredding",
    "variantShredding-preview",
    "variantType",
    "variantType-preview",
];

#[derive(Deserialize)]
struct StructType {
    fields: Vec<StructField>,
}

#[derive(Deserialize)]
struct StructField {
    name: String,
    #[serde(rename = "type")]
    data_type: Value,
    #[serde(default)]
    metadata: Map<String, Value>,
}

/// How files know a column.
#[derive(Clone, Copy, PartialEq)]
enum Mapping {
    /// By the name that SQL uses.
    None,
    PhysicalName,
    Id,
}

/// Also says for each column whether its statistics are in its present type.
pub(super) fn columns(metadata: &Metadata, protocol: &Protocol) -> Result<(TableColumns, Vec<bool>)> {
    let features = protocol.reader_features.as_deref().unwrap_or_default();
    if protocol.min_reader_version > 3 {
        return Err(unsupported(format_args!("version {} of Delta Lake's protocol", protocol.min_reader_version)));
    }
    if let Some(feature) = features.iter().find(|feature| !READER_FEATURES.contains(&feature.as_str())) {
        return Err(unsupported(format_args!("the Delta Lake feature '{feature}'")));
    }
    if !metadata.format.provider.eq_ignore_ascii_case("parquet") {
        return Err(unsupported(format_args!("files of format '{}'", metadata.format.provider)));
    }
    let may_map = protocol.min_reader_version == 2 || features.iter().any(|feature| feature == "columnMapping");
    let mapping = match metadata.property(MAPPING_MODE).map(str::to_lowercase).as_deref() {
        Some("name") if may_map => Mapping::PhysicalName,
        Some("id") if may_map => Mapping::Id,
        None | Some("none" | "name" | "id") => Mapping::None,
        Some(other) => return Err(unsupported(format_args!("the column mapping mode '{other}'"))),
    };
    let StructType { fields } = serde_json::from_str(&metadata.schema_string).map_err(malformed)?;
    let (mut logical, mut stored, mut has_statistics) = (Vec::new(), Vec::new(), Vec::new());
    for field in &fields {
        let about_column = |error: Error| error.about(format_args!("column '{}'", field.name));
        let in_files = field.to_arrow(mapping).map_err(about_column)?;
        let is_partition =
            metadata.partition_columns.iter().any(|name| name.to_lowercase() == field.name.to_lowercase());
        // A REAL's text, read as a DOUBLE, is another number.
        has_statistics.push(!field.metadata.contains_key("delta.typeChanges") || !in_files.data_type().is_floating());
        let role = Role { partition_key: is_partition.then(|| in_files.name().clone()), is_partition, default: None };
        stored.push(role.given_to(in_files));
        logical.push(field.to_arrow(Mapping::None)?);
    }
    Ok((TableColumns::of_fields(logical, stored, false), has_statistics))
}

pub(super) fn malformed(cause: impl std::fmt::Display) -> Error {
    damaged(format!("its Delta Lake schema is malformed: {cause}"))
}

impl StructField {
    fn to_arrow(&self, mapping: Mapping) -> Result<Field> {
        let field = Field::new(&self.name, arrow_type(&self.data_type, mapping)?, true);
        if mapping == Mapping::None {
            return Ok(field);
        }
        let name = self.metadata.get("delta.columnMapping.physicalName").and_then(Value::as_str);
        let id = self.metadata.get("delta.columnMapping.id").and_then(|id| u32::try_from(id.as_u64()?).ok());
        let (name, id) = name.zip(id).ok_or_else(|| malformed("a mapped column lacks its physical name or its id"))?;
        Ok(with_id(field.with_name(name), (mapping == Mapping::Id).then_some(id)))
    }
}

fn arrow_type(delta: &Value, mapping: Mapping) -> Result<DataType> {
    let inner = |key: &str| arrow_type(&delta[key], mapping);
    let name = delta.as_str().or(delta["type"].as_str()).ok_or_else(|| malformed("a type has no name"))?;
    Ok(match name {
        "void" => DataType::Null,
        "boolean" => DataType::Boolean,
        "byte" => DataType::Int8,
        "short" => DataType::Int16,
        "integer" => DataType::Int32,
        "long" => DataType::Int64,
        "float" => DataType::Float32,
        "double" => DataType::Float64,
        "string" => DataType::Utf8,
        "binary" => DataType::Binary,
        "date" => DataType::Date32,
        "timestamp" => DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
        "timestamp_ntz" => DataType::Timestamp(TimeUnit::Microsecond, None),
        "udt" => inner("sqlType")?,
        "array" => DataType::new_list(inner("elementType")?, true),
        "map" => map_of(inner("keyType")?, inner("valueType")?),
        "struct" => {
            let StructType { fields } = StructType::deserialize(delta).map_err(malformed)?;
            DataType::Struct(fields.iter().map(|field| field.to_arrow(mapping)).collect::<Result<_>>()?)
        }
        other => decimal_type(other).ok_or_else(|| unsupported(format_args!("the type '{other}'")))?,
    })
}
