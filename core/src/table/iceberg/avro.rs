//! Decodes the Avro files that manifests and their lists are, and finds values in their rows.

use std::panic::{AssertUnwindSafe, catch_unwind};

use arrow::array::{Array, ArrayRef, AsArray, StructArray};
use arrow::datatypes::{DataType, Int32Type, Int64Type};
use arrow_avro::reader::{ReaderBuilder, read_header_info};
use arrow_avro::schema::AvroSchema;
use serde_json::Value;

use crate::error::{Error, Result};
use crate::runtime::checkpoint;
use crate::table::versioned::damaged;

const BATCH_ROWS: usize = 256;
/// Large, and of no use to a reader.
const UNUSED_FIELDS: [&str; 4] = ["column_sizes", "value_counts", "nan_value_counts", "split_offsets"];

pub(super) fn malformed(cause: impl std::fmt::Display) -> Error {
    damaged(format!("not a readable Iceberg manifest: {cause}"))
}

/// The library panics on some damaged files.
fn guarded<T, E: std::fmt::Display>(call: impl FnOnce() -> Result<T, E>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(call)).map_err(|_| malformed("its Avro is damaged"))?.map_err(malformed)
}

pub(super) async fn decode(file: &[u8]) -> Result<Vec<StructArray>> {
    let written = guarded(|| read_header_info(file)?.writer_schema())?;
    let mut schema: Value = serde_json::from_str(&written.json_string).map_err(malformed)?;
    drop_unused_fields(&mut schema);
    let builder =
        ReaderBuilder::new().with_batch_size(BATCH_ROWS).with_reader_schema(AvroSchema::new(schema.to_string()));
    let mut reader = guarded(|| builder.build(file))?;
    let mut batches = Vec::new();
    while let Some(batch) = guarded(|| reader.next().transpose())? {
        batches.push(batch.into());
        checkpoint::pass().await;
    }
    Ok(batches)
}

/// Among them is the partition of a table without any, since the library cannot read a record of no fields.
fn drop_unused_fields(record: &mut Value) {
    let Some(Value::Array(fields)) = record.get_mut("fields") else { return };
    let is_unused = |field: &Value| {
        UNUSED_FIELDS.iter().any(|name| field["name"] == *name)
            || field["type"]["fields"].as_array().is_some_and(Vec::is_empty)
    };
    fields.retain(|field| !is_unused(field));
    let data_file = fields.iter_mut().find(|field| field["name"] == "data_file");
    data_file.and_then(|field| field.get_mut("type")).map(drop_unused_fields);
}

/// One row. A field that is absent, NULL or of another type has no value.
#[derive(Clone, Copy)]
pub(super) struct Record<'a> {
    pub rows: &'a StructArray,
    pub row: usize,
}

impl<'a> Record<'a> {
    pub fn all_of(rows: &'a StructArray) -> impl Iterator<Item = Self> {
        (0..rows.len()).map(move |row| Self { rows, row })
    }

    fn field(self, name: &str) -> Option<&'a ArrayRef> {
        let (position, _) = self.rows.fields().find(name)?;
        Some(self.rows.column(position)).filter(|values| values.is_valid(self.row))
    }

    pub fn has(self, name: &str) -> bool {
        self.field(name).is_some_and(|values| !values.data_type().is_null())
    }

    pub fn number(self, name: &str) -> Option<i64> {
        number_at(self.field(name)?, self.row)
    }

    pub fn count(self, name: &str) -> Option<u64> {
        self.number(name)?.try_into().ok()
    }

    pub fn flag(self, name: &str) -> Option<bool> {
        Some(self.field(name)?.as_boolean_opt()?.value(self.row))
    }

    pub fn text(self, name: &str) -> Option<&'a str> {
        Some(self.field(name)?.as_string_opt::<i32>()?.value(self.row))
    }

    pub fn bytes(self, name: &str) -> Option<&'a [u8]> {
        Some(self.field(name)?.as_binary_opt::<i32>()?.value(self.row))
    }

    pub fn record(self, name: &str) -> Option<Self> {
        Some(Self { rows: self.field(name)?.as_struct_opt()?, row: self.row })
    }

    /// All items of the column of lists, and the positions of this row's.
    fn items(self, name: &str) -> Option<(&'a ArrayRef, std::ops::Range<usize>)> {
        let lists = self.field(name)?.as_list_opt::<i32>()?;
        let offsets = lists.value_offsets();
        Some((lists.values(), offsets[self.row] as usize..offsets[self.row + 1] as usize))
    }

    pub fn numbers(self, name: &str) -> Option<Vec<i64>> {
        let (items, own) = self.items(name)?;
        own.map(|row| number_at(items, row)).collect()
    }

    pub fn records(self, name: &str) -> Option<impl Iterator<Item = Self> + use<'a>> {
        let (items, own) = self.items(name)?;
        let rows = items.as_struct_opt()?;
        Some(own.map(move |row| Self { rows, row }))
    }

    /// In a map from field ids, the entry for one. Its field `value` has the value.
    pub fn entry(self, name: &str, id: u32) -> Option<Self> {
        let (items, own) = self.items(name)?;
        let rows = items.as_struct_opt()?;
        let keys = rows.column_by_name("key")?.as_primitive_opt::<Int32Type>()?.values();
        own.into_iter().find(|row| keys[*row] as u32 == id).map(|row| Self { rows, row })
    }
}

fn number_at(values: &ArrayRef, row: usize) -> Option<i64> {
    match values.data_type() {
        DataType::Int32 => Some(values.as_primitive::<Int32Type>().value(row).into()),
        DataType::Int64 => Some(values.as_primitive::<Int64Type>().value(row)),
        _ => None,
    }
}
