//! A table's schema: the union of its files' columns.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType, Field, FieldRef, Fields};

use super::matching::{id_of, ids_of, pair, with_id};
use crate::error::{ErrorKind, Result};
use crate::lake::{DataFile, map_children};

/// Among files with field ids, the greatest is taken to have the current names: by its highest id, time and URL.
pub type Recency = Option<(u32, i64, Arc<str>)>;

#[derive(Clone, Debug, Default)]
pub struct UnitedSchema {
    /// With those that were dropped, which their ids tell apart.
    pub fields: Vec<FieldRef>,
    /// For each column, the URL of a file that has it in that type.
    pub origins: Vec<Arc<str>>,
    pub recency: Recency,
}

fn highest_id(field: &FieldRef) -> Option<u32> {
    let mut highest = id_of(field);
    map_children(field.data_type(), |child| {
        highest = highest.max(highest_id(child));
        Field::clone(child)
    });
    highest
}

impl UnitedSchema {
    /// `fields` come from `table_fields`.
    pub fn of_file(file: &DataFile, fields: Vec<FieldRef>) -> Self {
        let url: Arc<str> = file.url().into();
        let recency =
            fields.iter().filter_map(highest_id).max().map(|id| (id, file.version.modified_nanos, Arc::clone(&url)));
        Self { origins: vec![url; fields.len()], fields, recency }
    }

    /// Names and their order come from the more recent of the two.
    pub fn add(&mut self, other: &Self) -> Result<()> {
        if other.recency > self.recency {
            let mut newer = Self { recency: other.recency.clone(), ..Self::default() };
            newer.add(other)?;
            return newer.add(self).map(|()| *self = newer);
        }
        let mut added = HashSet::new();
        for ((field, origin), position) in
            other.fields.iter().zip(&other.origins).zip(pair(&self.fields, &other.fields))
        {
            let Some(position) = position else {
                if added.insert((field.name(), id_of(field))) {
                    self.fields.push(Arc::clone(field));
                    self.origins.push(Arc::clone(origin));
                }
                continue;
            };
            let known = &mut self.fields[position];
            let Some(united) = unite_fields(known, field) else {
                let (name, ours, theirs) = (field.name(), known.data_type(), field.data_type());
                let first = &self.origins[position];
                return Err(ErrorKind::BadData
                    .because(format!("column '{name}' is {ours} in {first} but {theirs} in {origin}")));
            };
            if united != *known {
                (*known, self.origins[position]) = (united, Arc::clone(origin));
            }
        }
        Ok(())
    }
}

/// Whether a column of the type `table` holds every value of the type `file`, which is one of `table_fields`.
pub fn holds(table: &DataType, file: &DataType) -> bool {
    unite(table, file).as_ref() == Some(table)
}

/// A file's fields, less the details in which writers differ and SQL does not. All are nullable, because a file yet to
/// be found may lack any.
pub fn table_fields(fields: &[FieldRef], keeps_ids: bool) -> Vec<FieldRef> {
    let convert = |(field, id): (&FieldRef, Option<u32>)| {
        let plain = Field::new(field.name(), table_type(field.data_type(), keeps_ids), true);
        Arc::new(with_id(plain, id.filter(|_| keeps_ids)))
    };
    fields.iter().zip(ids_of(fields)).map(convert).collect()
}

pub fn table_type(file: &DataType, keeps_ids: bool) -> DataType {
    let inner = |field: &FieldRef| table_type(field.data_type(), keeps_ids);
    match file {
        DataType::Decimal32(precision, scale) | DataType::Decimal64(precision, scale) => {
            DataType::Decimal128(*precision, *scale)
        }
        DataType::List(item) | DataType::LargeList(item) => DataType::new_list(inner(item), true),
        DataType::Struct(fields) => DataType::Struct(table_fields(fields, keeps_ids).into()),
        DataType::Map(entries, _) => match entries.data_type() {
            DataType::Struct(pair) if pair.len() == 2 => map_of(inner(&pair[0]), inner(&pair[1])),
            _ => file.clone(),
        },
        other => other.clone(),
    }
}

fn map_of(key: DataType, value: DataType) -> DataType {
    let pair = vec![Field::new("key", key, false), Field::new("value", value, true)];
    DataType::Map(Arc::new(Field::new("entries", DataType::Struct(pair.into()), false)), false)
}

fn unite_fields(known: &FieldRef, other: &FieldRef) -> Option<FieldRef> {
    if known == other {
        return Some(Arc::clone(known));
    }
    let united = Field::clone(known).with_data_type(unite(known.data_type(), other.data_type())?);
    Some(Arc::new(with_id(united, id_of(known).or(id_of(other)))))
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
        (Map(a, _), Map(b, _)) => Map(unite_fields(a, b)?, false),
        (Struct(a), Struct(b)) => {
            let mut fields = a.to_vec();
            for (field, position) in b.iter().zip(pair(a, b)) {
                match position {
                    Some(position) => fields[position] = unite_fields(&fields[position], field)?,
                    None => fields.push(Arc::clone(field)),
                }
            }
            Struct(Fields::from(fields))
        }
        _ => return None,
    })
}
