//! A table's schema: the union of its files' columns.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::datatypes::{
    DECIMAL128_MAX_PRECISION, DECIMAL256_MAX_PRECISION, DataType, Field, FieldRef, Fields, IntervalUnit,
};

use crate::error::{Error, ErrorKind};
use crate::format::{id_of, ids_of, pair, with_id};
use crate::kernels::nested::item_of;
use crate::kernels::numbers::{scale_of, whole_digits_of};
use crate::storage::DataFile;
use crate::types::map_fields;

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
    map_fields(field.data_type(), |child| {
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

    /// Names and their order come from the more recent of the two. A column whose types do not unite keeps one of them.
    /// Returns whether all did unite.
    pub fn add(&mut self, other: &Self) -> bool {
        if other.recency > self.recency {
            let older = std::mem::replace(self, Self { recency: other.recency.clone(), ..Self::default() });
            return self.add(other) & self.add(&older);
        }
        let mut are_united = true;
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
                are_united = false;
                continue;
            };
            if united != *known {
                (*known, self.origins[position]) = (united, Arc::clone(origin));
            }
        }
        are_united
    }

    /// Takes out the columns whose types do not unite with those `known`, and gives each one's name and the error.
    pub fn take_conflicts(&mut self, known: &Self) -> Vec<(String, Error)> {
        let mut conflicts = Vec::new();
        for (index, position) in pair(&known.fields, &self.fields).into_iter().enumerate().rev() {
            let Some(position) = position else { continue };
            let (ours, theirs) = (known.fields[position].data_type(), self.fields[index].data_type().clone());
            if unite(ours, &theirs).is_none() {
                let (name, first) = (known.fields[position].name(), &known.origins[position]);
                let origin = self.origins.remove(index);
                let cause = format!("column '{name}' is {ours} in {first} but {theirs} in {origin}");
                conflicts.push((name.clone(), ErrorKind::BadData.because(cause)));
                self.fields.remove(index);
            }
        }
        conflicts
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

/// The type that Delta and Iceberg both write as `decimal(9, 2)`.
pub(super) fn decimal_type(name: &str) -> Option<DataType> {
    let (precision, scale) = name.strip_prefix("decimal(")?.strip_suffix(')')?.split_once(',')?;
    let (precision, scale): (u8, u8) = (precision.trim().parse().ok()?, scale.trim().parse().ok()?);
    ((1..=DECIMAL128_MAX_PRECISION).contains(&precision) && scale <= precision)
        .then_some(DataType::Decimal128(precision, scale as i8))
}

pub(super) fn map_of(key: DataType, value: DataType) -> DataType {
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

/// The narrowest type that holds the values of both exactly. A DOUBLE holds only most integers, and fails on the rest.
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
        (float, integer) | (integer, float) if float.is_floating() && integer.is_integer() => Float64,
        _ if scale_of(a).is_some() && scale_of(b).is_some() => unite_decimals(a, b)?,
        (Dictionary(_, values), other) | (other, Dictionary(_, values)) => unite(values, other)?,
        (Utf8 | LargeUtf8 | Utf8View, Utf8 | LargeUtf8 | Utf8View) => Utf8View,
        (
            Binary | LargeBinary | BinaryView | FixedSizeBinary(_),
            Binary | LargeBinary | BinaryView | FixedSizeBinary(_),
        ) => BinaryView,
        (Timestamp(a_unit, zone), Timestamp(b_unit, b_zone)) if zone.is_some() == b_zone.is_some() => {
            Timestamp(*a_unit.max(b_unit), zone.clone())
        }
        (Time32(a_unit) | Time64(a_unit), Time32(b_unit) | Time64(b_unit)) => {
            if a_unit >= b_unit { a } else { b }.clone()
        }
        (Date32 | Date64, Date32 | Date64) => Date32,
        (Duration(a_unit), Duration(b_unit)) => Duration(*a_unit.max(b_unit)),
        // Parquet has no durations: only Arrow's hint tells one from an integer.
        (Duration(_), Int64) | (Int64, Duration(_)) => Int64,
        (Interval(_), Interval(_)) => Interval(IntervalUnit::MonthDayNano),
        _ if let (Some(a), Some(b)) = (item_of(a), item_of(b)) => {
            DataType::new_list(unite(&table_type(a.data_type(), true), &table_type(b.data_type(), true))?, true)
        }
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

/// Either may be an integer.
fn unite_decimals(a: &DataType, b: &DataType) -> Option<DataType> {
    let scale = scale_of(a).max(scale_of(b))?;
    let precision = u8::try_from(whole_digits_of(a).max(whole_digits_of(b))? + i16::from(scale)).ok()?;
    let is_wide =
        precision > DECIMAL128_MAX_PRECISION || [a, b].iter().any(|it| matches!(it, DataType::Decimal256(..)));
    let decimal = if is_wide { DataType::Decimal256 } else { DataType::Decimal128 };
    (precision <= DECIMAL256_MAX_PRECISION).then(|| decimal(precision, scale))
}
