//! The types in which a query's columns go into a Parquet file that belongs to no table.

use arrow::datatypes::{DataType, Field, IntervalUnit, TimeUnit};

use crate::error::{ErrorKind, Result};
use crate::types::{has_part, map_fields, plain_type};

/// What a column must be cast to before it is encoded.
pub fn parquet_column(field: &Field) -> Result<Field> {
    let data_type = plain_type(field.data_type());
    let is_lacking = |part: &DataType| match part {
        DataType::Interval(IntervalUnit::MonthDayNano) | DataType::Union(..) => true,
        other => matches!(other, DataType::Struct(fields) if fields.is_empty()),
    };
    if has_part(&data_type, is_lacking) {
        let (name, kind) = (field.name(), crate::text::full_type_name(&data_type));
        let cause =
            format!("column '{name}' is of type {kind}, which Parquet cannot hold; cast it to text or a number");
        return Err(ErrorKind::Unsupported.because(cause));
    }
    Ok(Field::new(field.name(), parquet_type(&data_type), field.is_nullable()))
}

/// Parquet has no unit of seconds, and counts dates in days.
fn parquet_type(data_type: &DataType) -> DataType {
    match data_type {
        DataType::Timestamp(TimeUnit::Second, zone) => DataType::Timestamp(TimeUnit::Millisecond, zone.clone()),
        DataType::Time32(_) => DataType::Time32(TimeUnit::Millisecond),
        DataType::Date64 => DataType::Date32,
        other => map_fields(other, |field| Field::clone(field).with_data_type(parquet_type(field.data_type()))),
    }
}

/// Many readers of a file's Arrow schema know no views.
pub(super) fn without_views(field: &Field) -> Field {
    field.clone().with_data_type(match field.data_type() {
        DataType::Utf8View => DataType::Utf8,
        DataType::BinaryView => DataType::Binary,
        other => map_fields(other, |inner| without_views(inner)),
    })
}
