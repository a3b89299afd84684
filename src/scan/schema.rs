//! A table's schema: the union of its files' columns, by name.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType, Field, FieldRef, Fields};

use crate::error::{ErrorKind, Result};

#[derive(Clone, Debug, Default)]
pub struct UnitedSchema {
    pub fields: Vec<FieldRef>,
    /// For each column, the URL of a file that has it in that type.
    origins: Vec<Arc<str>>,
}

impl UnitedSchema {
    pub fn add_file(&mut self, url: &str, fields: &[FieldRef]) -> Result<()> {
        let url = Arc::from(url);
        self.add(fields, |_| Arc::clone(&url))
    }

    pub fn add_all(&mut self, other: &Self) -> Result<()> {
        self.add(&other.fields, |place| Arc::clone(&other.origins[place]))
    }

    fn add(&mut self, fields: &[FieldRef], origin: impl Fn(usize) -> Arc<str>) -> Result<()> {
        let mut added = HashSet::new();
        for (place, (field, position)) in fields.iter().zip(pair(&self.fields, fields)).enumerate() {
            let Some(position) = position else {
                if added.insert(field.name()) {
                    // Every column is nullable, because a file yet to be found may lack it.
                    self.fields.push(Arc::new(Field::new(field.name(), table_type(field.data_type()), true)));
                    self.origins.push(origin(place));
                }
                continue;
            };
            let known = &mut self.fields[position];
            let Some(united) = unite(known.data_type(), &table_type(field.data_type())) else {
                let (name, ours, theirs) = (field.name(), known.data_type(), field.data_type());
                let (first, second) = (&self.origins[position], origin(place));
                return Err(ErrorKind::BadData
                    .because(format!("column '{name}' is {ours} in {first} but {theirs} in {second}")));
            };
            if united != *known.data_type() {
                Arc::make_mut(known).set_data_type(united);
                self.origins[position] = origin(place);
            }
        }
        Ok(())
    }
}

/// For each of the `found` fields, its position among the `known`. Case counts only where names differ in nothing else.
pub fn pair(known: &[FieldRef], found: &[FieldRef]) -> Vec<Option<usize>> {
    // Nearly always the columns are in the same order, which saves the search.
    if found.len() <= known.len() && found.iter().zip(known).all(|(found, known)| found.name() == known.name()) {
        return (0..found.len()).map(Some).collect();
    }
    let exact: HashMap<_, _> = known.iter().enumerate().rev().map(|(place, field)| (field.name(), place)).collect();
    let folded = |fields: &[FieldRef]| {
        let mut unique = HashMap::new();
        for (place, field) in fields.iter().enumerate() {
            unique.entry(field.name().to_lowercase()).and_modify(|only| *only = None).or_insert(Some(place));
        }
        unique
    };
    let mut by_folded_name = None;
    let position = |field: &FieldRef| {
        exact.get(field.name()).copied().or_else(|| {
            let (known, found) = by_folded_name.get_or_insert_with(|| (folded(known), folded(found)));
            let name = field.name().to_lowercase();
            found[&name].and(*known.get(&name)?)
        })
    };
    found.iter().map(position).collect()
}

/// For each of the `known` fields, its position among the `found`.
pub fn locate(known: &[FieldRef], found: &[FieldRef]) -> Vec<Option<usize>> {
    let mut places = vec![None; known.len()];
    for (place, position) in pair(known, found).into_iter().enumerate().rev() {
        if let Some(position) = position {
            places[position] = Some(place);
        }
    }
    places
}

/// Whether a column of the type `table` holds every value that a file stores as `file`.
pub fn holds(table: &DataType, file: &DataType) -> bool {
    table == file || unite(table, &table_type(file)).as_ref() == Some(table)
}

/// A file's type, less the details in which writers differ and SQL does not.
pub fn table_type(file: &DataType) -> DataType {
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
            let mut fields = a.to_vec();
            for (field, position) in b.iter().zip(pair(a, b)) {
                match position {
                    Some(position) => {
                        let united = unite(fields[position].data_type(), field.data_type())?;
                        Arc::make_mut(&mut fields[position]).set_data_type(united);
                    }
                    None => fields.push(Arc::clone(field)),
                }
            }
            Struct(Fields::from(fields))
        }
        _ => return None,
    })
}
