//! The types that go on the wire: those that every Flight SQL driver can read.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, UInt32Array};
use arrow::compute::{CastOptions, cast_with_options, take};
use arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema, SchemaRef, TimeUnit};

use crate::error::Result;
use crate::runtime::new_batch;

/// Every field is nullable: the schema is announced before the optimizer has settled which can be.
pub(super) fn schema(planned: &Schema) -> SchemaRef {
    Arc::new(Schema::new(planned.fields().iter().map(field).collect::<Fields>()))
}

/// JDBC binds exactly the announced type, and writes milliseconds into any timestamp.
pub(super) fn parameter_schema(inferred: &Schema) -> Schema {
    let announce = |parameter: &FieldRef| {
        let data_type = match data_type(parameter.data_type()) {
            DataType::Null => DataType::Utf8,
            DataType::Timestamp(_, zone) => DataType::Timestamp(TimeUnit::Millisecond, zone),
            other => other,
        };
        Field::new(parameter.name(), data_type, true)
    };
    Schema::new(inferred.fields().iter().map(announce).collect::<Fields>())
}

fn field(planned: &FieldRef) -> FieldRef {
    Arc::new(Field::new(planned.name(), data_type(planned.data_type()), true))
}

fn data_type(planned: &DataType) -> DataType {
    use DataType::*;
    match planned {
        Utf8View => Utf8,
        BinaryView => Binary,
        Float16 => Float32,
        Decimal32(precision, scale) | Decimal64(precision, scale) => Decimal128(*precision, *scale),
        Dictionary(_, values) => data_type(values),
        RunEndEncoded(_, values) => data_type(values.data_type()),
        List(item) | ListView(item) | LargeList(item) | LargeListView(item) => List(field(item)),
        FixedSizeList(item, size) => FixedSizeList(field(item), *size),
        Struct(fields) => Struct(fields.iter().map(field).collect()),
        Map(entries, sorted) => {
            let Struct(pair) = entries.data_type() else {
                return planned.clone();
            };
            // Arrow requires that entries and keys are never null.
            let pair = pair.iter().enumerate().map(|(place, part)| Field::clone(&field(part)).with_nullable(place > 0));
            Map(Arc::new(Field::new(entries.name(), Struct(pair.collect()), false)), *sorted)
        }
        other => other.clone(),
    }
}

pub(super) fn convert(batch: &RecordBatch, wire: &SchemaRef) -> Result<RecordBatch> {
    let exact = CastOptions { safe: false, ..CastOptions::default() };
    let convert = |(column, field): (&ArrayRef, &FieldRef)| {
        if column.data_type() == field.data_type() {
            return Ok(Arc::clone(column));
        }
        // A slice of a list still holds all the items of its parent, and a cast would convert them all.
        let own_rows = column.data_type().is_nested().then(|| UInt32Array::from_iter_values(0..column.len() as u32));
        let column = own_rows.map_or_else(|| Ok(Arc::clone(column)), |rows| take(column, &rows, None))?;
        cast_with_options(&column, field.data_type(), &exact)
    };
    let columns = batch.columns().iter().zip(wire.fields()).map(convert).collect::<Result<_, _>>()?;
    new_batch(wire, columns, batch.num_rows())
}

/// About how many bytes the array's own rows take on the wire. Its buffers may hold far more, or far less.
pub(super) fn size(array: &dyn Array) -> usize {
    fn items<Offset: arrow::array::OffsetSizeTrait>(offsets: &[Offset], items: &dyn Array) -> usize {
        let (first, last) = (offsets[0].as_usize(), offsets[offsets.len() - 1].as_usize());
        size_of_val(offsets) + size(&items.slice(first, last - first))
    }
    let viewed = |views: &[u128]| views.iter().map(|view| *view as u32 as usize + size_of::<i32>()).sum();
    match array.data_type() {
        DataType::Utf8View => viewed(array.as_string_view().views()),
        DataType::BinaryView => viewed(array.as_binary_view().views()),
        DataType::List(_) => items(array.as_list::<i32>().value_offsets(), array.as_list::<i32>().values()),
        DataType::LargeList(_) => items(array.as_list::<i64>().value_offsets(), array.as_list::<i64>().values()),
        DataType::Map(..) => items(array.as_map().value_offsets(), array.as_map().entries()),
        DataType::FixedSizeList(..) => size(array.as_fixed_size_list().values()),
        DataType::Struct(_) => array.as_struct().columns().iter().map(|column| size(column)).sum(),
        DataType::Dictionary(..) => {
            let dictionary = array.as_any_dictionary();
            size(dictionary.values()).div_ceil(dictionary.values().len().max(1)) * array.len()
        }
        _ => array.to_data().get_slice_memory_size().unwrap_or(0),
    }
}
