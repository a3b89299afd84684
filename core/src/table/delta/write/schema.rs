//! Arrow's columns as Delta's, and a table's columns as a writer needs them.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType, Field, FieldRef, Schema, SchemaRef};
use serde_json::{Value, json};
use uuid::Uuid;

use crate::error::{Error, ErrorKind, Result};
use crate::kernels::nested::item_of;
use crate::table::delta::actions::{Metadata, Protocol};
use crate::table::delta::schema::{MAPPING_MODE, columns, malformed};
use crate::table::versioned::TableColumns;
use crate::table::write;
use crate::text::type_name;
use crate::types::{column_named, plain_type};

const LAST_COLUMN_ID: &str = "delta.columnMapping.maxColumnId";
/// Readers of JSON commonly stop at 128 levels, of which each struct takes three.
const MAX_DEPTH: usize = 32;

/// Of a table that has no columns yet.
pub fn new_metadata() -> Result<Metadata> {
    let metadata = json!({
        "id": Uuid::new_v4().to_string(),
        "format": { "provider": "parquet" },
        "schemaString": "",
        "createdTime": super::now(),
    });
    serde_json::from_value(metadata).map_err(malformed)
}

pub fn fields_of(metadata: &Metadata) -> Result<Vec<Value>> {
    let mut schema: Value = serde_json::from_str(&metadata.schema_string).map_err(malformed)?;
    serde_json::from_value(schema.get_mut("fields").map(Value::take).unwrap_or_default()).map_err(malformed)
}

fn is_mapped(metadata: &Metadata) -> bool {
    metadata.property(MAPPING_MODE).is_some_and(|mode| !mode.eq_ignore_ascii_case("none"))
}

/// Unlike a reader's, these have `NOT NULL`, and ids under any column mapping.
pub fn for_writing(metadata: &Metadata, protocol: &Protocol) -> Result<TableColumns> {
    let mut with_ids = metadata.clone();
    if is_mapped(metadata) {
        with_ids.set_property(MAPPING_MODE, "id".to_owned());
    }
    let (TableColumns { schema, stored, needs_ids }, declared) =
        (columns(&with_ids, protocol)?.0, fields_of(metadata)?);
    let as_declared = |schema: SchemaRef| {
        let field =
            |(field, declared): (&FieldRef, &Value)| Field::clone(field).with_nullable(declared["nullable"] != false);
        Arc::new(Schema::new(schema.fields().iter().zip(&declared).map(field).collect::<Vec<_>>()))
    };
    Ok(TableColumns { schema: as_declared(schema), stored: as_declared(stored), needs_ids })
}

pub fn partition_columns(metadata: &Metadata, columns: &TableColumns) -> Result<Vec<usize>> {
    metadata.partition_columns.iter().map(|name| column_named(&columns.schema, name)).collect()
}

pub fn replace_columns(metadata: &mut Metadata, source: &Schema, partition_by: &[String]) -> Result<()> {
    let partitions = write::partition_columns(source, partition_by)?;
    metadata.partition_columns = partitions.into_iter().map(|column| source.field(column).name().clone()).collect();
    set_fields(metadata, Vec::new(), source.fields())
}

pub fn add_column(metadata: &mut Metadata, field: &Field) -> Result<()> {
    if !field.is_nullable() {
        return Err(Error::invalid(
            "a new column cannot be NOT NULL, since the rows that are there have no value in it",
        ));
    }
    set_fields(metadata, fields_of(metadata)?, &[Arc::new(field.clone())])
}

fn set_fields(metadata: &mut Metadata, mut fields: Vec<Value>, new: &[FieldRef]) -> Result<()> {
    let last_id = || metadata.property(LAST_COLUMN_ID)?.parse().ok();
    let last_id = is_mapped(metadata).then(|| last_id().ok_or_else(|| malformed("it lacks its last column id")));
    let mut translator = Translator { last_id: last_id.transpose()? };
    for field in new {
        let about_column = |error: Error| error.about(format_args!("column '{}'", field.name()));
        fields.push(translator.field(field, field.is_nullable(), 0).map_err(about_column)?);
    }
    metadata.schema_string = struct_of(fields)?.to_string();
    if let Some(id) = translator.last_id {
        metadata.set_property(LAST_COLUMN_ID, id.to_string());
    }
    Ok(())
}

fn struct_of(fields: Vec<Value>) -> Result<Value> {
    let mut names = HashSet::new();
    for name in fields.iter().filter_map(|field| field["name"].as_str()) {
        if name.is_empty() {
            return Err(Error::invalid("a column of a table needs a name"));
        }
        if !names.insert(name.to_lowercase()) {
            return Err(
                ErrorKind::Exists.because(format!("the table would have two columns '{name}'; case is ignored"))
            );
        }
    }
    Ok(json!({ "type": "struct", "fields": fields }))
}

struct Translator {
    /// Present under column mapping.
    last_id: Option<u32>,
}

impl Translator {
    fn field(&mut self, field: &Field, is_nullable: bool, depth: usize) -> Result<Value> {
        let mut metadata = json!({});
        if let Some(id) = &mut self.last_id {
            *id += 1;
            let name = format!("col-{}", Uuid::new_v4());
            metadata = json!({ "delta.columnMapping.id": id, "delta.columnMapping.physicalName": name });
        }
        let delta = self.delta_type(field.data_type(), depth)?;
        Ok(json!({ "name": field.name(), "type": delta, "nullable": is_nullable, "metadata": metadata }))
    }

    /// The nearest that holds all values of the type, but for nanoseconds.
    fn delta_type(&mut self, data_type: &DataType, depth: usize) -> Result<Value> {
        use DataType::*;
        if depth > MAX_DEPTH {
            return Err(ErrorKind::Exhausted.because(format!("a table's types may be nested {MAX_DEPTH} deep")));
        }
        let data_type = plain_type(data_type);
        Ok(match &data_type {
            Boolean => json!("boolean"),
            Int8 => json!("byte"),
            Int16 | UInt8 => json!("short"),
            Int32 | UInt16 => json!("integer"),
            Int64 | UInt32 => json!("long"),
            UInt64 => json!("decimal(20,0)"),
            Float16 | Float32 => json!("float"),
            Float64 => json!("double"),
            Null | Utf8 | LargeUtf8 | Utf8View => json!("string"),
            Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => json!("binary"),
            Date32 | Date64 => json!("date"),
            Timestamp(_, Some(_)) => json!("timestamp"),
            Timestamp(_, None) => json!("timestamp_ntz"),
            Decimal32(digits, scale)
            | Decimal64(digits, scale)
            | Decimal128(digits, scale)
            | Decimal256(digits, scale)
                if let digits = digits.saturating_add(scale.min(&0).unsigned_abs())
                    && digits <= DECIMAL128_MAX_PRECISION =>
            {
                json!(format!("decimal({digits},{})", scale.max(&0)))
            }
            Struct(fields) if !fields.is_empty() => {
                struct_of(fields.iter().map(|field| self.field(field, true, depth + 1)).collect::<Result<_>>()?)?
            }
            Map(entry, _) if let Struct(pair) = entry.data_type() => {
                let key = self.delta_type(pair[0].data_type(), depth + 1)?;
                let value = self.delta_type(pair[1].data_type(), depth + 1)?;
                json!({ "type": "map", "keyType": key, "valueType": value, "valueContainsNull": true })
            }
            list if let Some(item) = item_of(list) => {
                let item = self.delta_type(item.data_type(), depth + 1)?;
                json!({ "type": "array", "elementType": item, "containsNull": true })
            }
            other => {
                let cause = format!("a Delta table cannot hold a {}; cast it to text or a number", type_name(other));
                return Err(ErrorKind::Unsupported.because(cause));
            }
        })
    }
}
