//! A table's schema: the union of its files' columns, by name.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType, Field, FieldRef, Fields, Schema, SchemaRef};

use crate::error::{ErrorKind, Result};
use crate::lake::DataFile;

#[derive(Clone, Debug, Default)]
pub struct UnitedSchema {
    /// Each column, with the URL of a file that has it in that type.
    columns: Vec<(Field, String)>,
    positions: HashMap<String, usize>,
}

impl UnitedSchema {
    pub fn add_file(&mut self, file: &DataFile, schema: &Schema) -> Result<()> {
        schema.fields().iter().try_for_each(|field| self.add(field, || file.url()))
    }

    pub fn add_all(&mut self, other: &Self) -> Result<()> {
        other.columns.iter().try_for_each(|(field, url)| self.add(field, || url.clone()))
    }

    fn add(&mut self, field: &Field, url: impl Fn() -> String) -> Result<()> {
        let Some(&position) = self.positions.get(field.name()) else {
            self.positions.insert(field.name().clone(), self.columns.len());
            // Every column is nullable, because a file yet to be found may lack it.
            self.columns.push((Field::new(field.name(), table_type(field.data_type()), true), url()));
            return Ok(());
        };
        let (known, origin) = &mut self.columns[position];
        let Some(united) = unite(known.data_type(), &table_type(field.data_type())) else {
            let (name, ours, theirs) = (field.name(), known.data_type(), field.data_type());
            return Err(
                ErrorKind::BadData.because(format!("column '{name}' is {ours} in {origin} but {theirs} in {}", url()))
            );
        };
        if united != *known.data_type() {
            known.set_data_type(united);
            *origin = url();
        }
        Ok(())
    }

    pub fn to_arrow(&self) -> SchemaRef {
        Arc::new(Schema::new(self.columns.iter().map(|(field, _)| field.clone()).collect::<Fields>()))
    }
}

/// Whether a column of the type `table` holds every value that a file stores as `file`.
pub fn holds(table: &DataType, file: &DataType) -> bool {
    table == file || unite(table, &table_type(file)).as_ref() == Some(table)
}

/// A file's type, less the details in which writers differ and SQL does not.
fn table_type(file: &DataType) -> DataType {
    let plain = |name: &str, field: &FieldRef| Arc::new(Field::new(name, table_type(field.data_type()), true));
    match file {
        DataType::Decimal32(precision, scale) | DataType::Decimal64(precision, scale) => {
            DataType::Decimal128(*precision, *scale)
        }
        DataType::List(item) | DataType::LargeList(item) => DataType::List(plain(Field::LIST_FIELD_DEFAULT_NAME, item)),
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(|field| plain(field.name(), field)).collect()),
        other => other.clone(),
    }
}

/// The narrowest type that holds the values of both exactly.
fn unite(a: &DataType, b: &DataType) -> Option<DataType> {
    use DataType::*;
    let wider = || if a.primitive_width() >= b.primitive_width() { a.clone() } else { b.clone() };
    Some(match (a, b) {
        _ if a == b => a.clone(),
        (Null, other) | (other, Null) => other.clone(),
        _ if a.is_signed_integer() && b.is_signed_integer() => wider(),
        _ if a.is_unsigned_integer() && b.is_unsigned_integer() => wider(),
        _ if a.is_floating() && b.is_floating() => wider(),
        _ if a.is_integer() && b.is_integer() && *a != UInt64 && *b != UInt64 => Int64,
        (Utf8 | LargeUtf8 | Utf8View, Utf8 | LargeUtf8 | Utf8View) => Utf8View,
        (Timestamp(a_unit, zone), Timestamp(b_unit, b_zone)) if zone.is_some() == b_zone.is_some() => {
            Timestamp(*a_unit.max(b_unit), zone.clone())
        }
        (Decimal128(a_precision, a_scale), Decimal128(b_precision, b_scale)) => {
            let scale = *a_scale.max(b_scale);
            let whole =
                (i16::from(*a_precision) - i16::from(*a_scale)).max(i16::from(*b_precision) - i16::from(*b_scale));
            let precision = u8::try_from(whole + i16::from(scale)).ok().filter(|p| *p <= DECIMAL128_MAX_PRECISION)?;
            Decimal128(precision, scale)
        }
        (List(a), List(b)) => DataType::new_list(unite(a.data_type(), b.data_type())?, true),
        (Struct(a), Struct(b)) => {
            let mut fields: Vec<Field> = a.iter().map(|field| field.as_ref().clone()).collect();
            for field in b {
                match fields.iter_mut().find(|known| known.name() == field.name()) {
                    Some(known) => known.set_data_type(unite(known.data_type(), field.data_type())?),
                    None => fields.push(field.as_ref().clone()),
                }
            }
            Struct(fields.into())
        }
        _ => return None,
    })
}
