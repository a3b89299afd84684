//! The types that go on the wire: those that every Flight SQL driver can read.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, ByteView, MAX_INLINE_VIEW_LEN, RecordBatch, StringArray, StringViewArray, UInt32Array,
};
use arrow::buffer::OffsetBuffer;
use arrow::compute::{CastOptions, cast, cast_with_options, take};
use arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema, SchemaRef, TimeUnit};
use arrow::error::ArrowError;

use super::type_info;
use alula_core::error::Result;
use alula_core::runtime::new_batch;

/// Which client the types are for. JDBC misreads some that other drivers read well.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Wire {
    #[default]
    Arrow,
    Jdbc,
    /// Before version 19 the driver does not name itself, so this is any other client in Java.
    OldJdbc,
}

impl Wire {
    pub fn of(user_agent: &str) -> Self {
        match (user_agent.contains("grpc-java"), user_agent.contains("JDBC")) {
            (false, _) => Self::Arrow,
            (true, true) => Self::Jdbc,
            (true, false) => Self::OldJdbc,
        }
    }

    /// Every field is nullable: the schema is announced before the optimizer has settled which can be.
    pub fn schema(self, planned: &Schema) -> SchemaRef {
        let column = |planned| {
            let field = self.field(planned);
            Field::clone(&field).with_metadata(type_info::digits(field.data_type()))
        };
        Arc::new(Schema::new(planned.fields().iter().map(column).collect::<Fields>()))
    }

    /// JDBC takes a statement with no columns for an update.
    pub fn schema_or_empty(self, planned: Option<SchemaRef>) -> SchemaRef {
        planned.map_or_else(|| Schema::empty().into(), |planned| self.schema(&planned))
    }

    /// JDBC binds exactly the announced type. It writes milliseconds into any time, and days into any date.
    pub fn parameter_schema(inferred: &Schema) -> Schema {
        let announce = |parameter: &FieldRef| {
            let data_type = match Self::default().data_type(parameter.data_type()) {
                DataType::Null => DataType::Utf8,
                DataType::Timestamp(_, zone) => DataType::Timestamp(TimeUnit::Millisecond, zone),
                DataType::Time32(_) | DataType::Time64(_) => DataType::Time32(TimeUnit::Millisecond),
                DataType::Date64 => DataType::Date32,
                // A number that the column cannot hold would wrap around.
                integer if integer.is_integer() => DataType::Int64,
                other => other,
            };
            Field::new(parameter.name(), data_type, true)
        };
        Schema::new(inferred.fields().iter().map(announce).collect::<Fields>())
    }

    fn field(self, planned: &FieldRef) -> FieldRef {
        Arc::new(Field::new(planned.name(), self.data_type(planned.data_type()), true))
    }

    fn data_type(self, planned: &DataType) -> DataType {
        use DataType::*;
        let is_jdbc = self != Self::Arrow;
        match planned {
            Utf8View => Utf8,
            BinaryView => Binary,
            Float16 => Float32,
            Decimal32(precision, scale) | Decimal64(precision, scale) => Decimal128(*precision, *scale),
            // Java would read the upper half of each as negative.
            UInt8 if is_jdbc => Int16,
            UInt16 if is_jdbc => Int32,
            UInt32 if is_jdbc => Int64,
            UInt64 if is_jdbc => Decimal128(20, 0),
            // It finds the instant by way of the local time, and so gets it wrong in any other zone.
            Timestamp(unit, Some(_)) if is_jdbc => Timestamp(*unit, Some("UTC".into())),
            Dictionary(_, values) => self.data_type(values),
            RunEndEncoded(_, values) => self.data_type(values.data_type()),
            List(item) | ListView(item) | LargeList(item) | LargeListView(item) => List(self.field(item)),
            FixedSizeList(item, size) => FixedSizeList(self.field(item), *size),
            Struct(fields) => Struct(fields.iter().map(|field| self.field(field)).collect()),
            Map(entries, sorted) => {
                let Struct(pair) = entries.data_type() else {
                    return planned.clone();
                };
                // Arrow requires that entries and keys are never null.
                let part = |(index, part)| Field::clone(&self.field(part)).with_nullable(index > 0);
                Map(
                    Arc::new(Field::new(entries.name(), Struct(pair.iter().enumerate().map(part).collect()), false)),
                    *sorted,
                )
            }
            other => other.clone(),
        }
    }
}

pub fn convert(batch: &RecordBatch, wire: &SchemaRef) -> Result<RecordBatch> {
    let exact = CastOptions { safe: false, ..CastOptions::default() };
    let convert = |(column, field): (&ArrayRef, &FieldRef)| {
        if column.data_type() == field.data_type() {
            return Ok(Arc::clone(column));
        }
        // The view of a NULL may still point to text, which must not leave the server.
        if let Some(texts) = column.as_string_view_opt().filter(|texts| texts.null_count() == 0) {
            return without_views(texts);
        }
        // A slice of a list still holds all the items of its parent, and a cast would convert them all.
        let own_rows = column.data_type().is_nested().then(|| UInt32Array::from_iter_values(0..column.len() as u32));
        let column = own_rows.map_or_else(|| Ok(Arc::clone(column)), |rows| take(column, &rows, None))?;
        cast_with_options(&column, field.data_type(), &exact)
    };
    let columns = batch.columns().iter().zip(wire.fields()).map(convert).collect::<Result<_, _>>()?;
    new_batch(wire, columns, batch.num_rows())
}

/// Arrow's cast makes a call to copy each string, and most are short enough to be copied with their whole view.
fn without_views(texts: &StringViewArray) -> Result<ArrayRef, ArrowError> {
    const VIEW_BYTES: usize = size_of::<u128>();
    let total = texts.lengths().map(|length| length as usize).sum::<usize>();
    if total > i32::MAX as usize {
        return cast(texts, &DataType::Utf8);
    }
    let (mut bytes, mut offsets, mut end) = (vec![0; total + VIEW_BYTES], Vec::with_capacity(texts.len() + 1), 0);
    offsets.push(0);
    offsets.extend(texts.views().iter().map(|view| {
        let ByteView { length, buffer_index, offset, .. } = ByteView::from(*view);
        if length <= MAX_INLINE_VIEW_LEN {
            bytes[end..][..VIEW_BYTES].copy_from_slice(&(view >> u32::BITS).to_le_bytes());
        } else {
            let text = &texts.data_buffers()[buffer_index as usize][offset as usize..][..length as usize];
            bytes[end..][..text.len()].copy_from_slice(text);
        }
        end += length as usize;
        end as i32
    }));
    bytes.truncate(total);
    Ok(Arc::new(StringArray::try_new(OffsetBuffer::new(offsets.into()), bytes.into(), None)?))
}
