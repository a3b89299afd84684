//! Which of a file's fields is which of the table's: by Parquet field id where both have one, and else by name.

use std::collections::{HashMap, HashSet};

use arrow::datatypes::{DataType, Field, FieldRef};
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;

use crate::types::map_fields;

pub fn id_of(field: &Field) -> Option<u32> {
    field.metadata().get(PARQUET_FIELD_ID_META_KEY)?.parse().ok()
}

pub fn with_id(field: Field, id: Option<u32>) -> Field {
    field.with_metadata(id.map(|id| (PARQUET_FIELD_ID_META_KEY.to_owned(), id.to_string())).into_iter().collect())
}

/// Ids that repeat identify nothing.
pub fn ids_of(fields: &[FieldRef]) -> Vec<Option<u32>> {
    let (ids, mut seen): (Vec<_>, _) = (fields.iter().map(|field| id_of(field)).collect(), HashSet::new());
    if ids.iter().flatten().all(|id| seen.insert(*id)) { ids } else { vec![None; fields.len()] }
}

/// For each of the `found` fields, its position among the `known`. Case counts only where names differ in nothing else.
pub fn pair(known: &[FieldRef], found: &[FieldRef]) -> Vec<Option<usize>> {
    // Nearly always the columns are the same and in the same order, which saves the search.
    let is_same = |(found, known): (&FieldRef, &FieldRef)| found.name() == known.name() && id_of(found) == id_of(known);
    if found.len() == known.len() && found.iter().zip(known).all(is_same) {
        return (0..found.len()).map(Some).collect();
    }
    let by_id: HashMap<_, _> =
        known.iter().enumerate().filter_map(|(index, field)| Some((id_of(field)?, index))).collect();
    let live: Vec<_> = live_positions(known).into_iter().map(|index| (index, known[index].name())).collect();
    let exact: HashMap<_, _> = live.iter().rev().map(|(index, name)| (*name, *index)).collect();
    let (folded_known, folded_found) =
        (by_folded_name(live), by_folded_name(found.iter().map(|field| field.name()).enumerate()));
    let position = |(field, id): (&FieldRef, Option<u32>)| {
        let by_name = || {
            let name = field.name().to_lowercase();
            exact.get(field.name()).copied().or_else(|| folded_found[&name].and(*folded_known.get(&name)?))
        };
        match id {
            Some(id) => by_id.get(&id).copied().or_else(|| by_name().filter(|index| id_of(&known[*index]).is_none())),
            None => by_name(),
        }
    };
    found.iter().zip(ids_of(found)).map(position).collect()
}

/// `None` for a name that several have.
fn by_folded_name<'a>(names: impl IntoIterator<Item = (usize, &'a String)>) -> HashMap<String, Option<usize>> {
    let mut unique = HashMap::new();
    for (index, name) in names {
        unique.entry(name.to_lowercase()).and_modify(|only| *only = None).or_insert(Some(index));
    }
    unique
}

/// For each of the `known` fields, its position among the `found`.
pub fn locate(known: &[FieldRef], found: &[FieldRef]) -> Vec<Option<usize>> {
    let mut indices = vec![None; known.len()];
    for (index, position) in pair(known, found).into_iter().enumerate().rev() {
        if let Some(position) = position {
            indices[position] = Some(index);
        }
    }
    indices
}

/// Of the ids that bear one name, the highest is the live column. The others were dropped.
pub fn live_positions(fields: &[FieldRef]) -> Vec<usize> {
    let mut highest = HashMap::new();
    for field in fields {
        let id = highest.entry(field.name()).or_default();
        *id = id_of(field).max(*id);
    }
    (0..fields.len()).filter(|index| id_of(&fields[*index]) == highest[fields[*index].name()]).collect()
}

/// Without the dropped fields of its structs.
pub fn live(field: &FieldRef) -> Field {
    let data_type = match field.data_type() {
        DataType::Struct(fields) => {
            DataType::Struct(live_positions(fields).into_iter().map(|index| live(&fields[index])).collect())
        }
        other => map_fields(other, live),
    };
    Field::clone(field).with_data_type(data_type)
}

/// As SQL sees it: with ids in their types, two tables' structs would not compare or unite.
pub fn without_ids(field: &FieldRef) -> Field {
    Field::new(field.name(), map_fields(field.data_type(), without_ids), field.is_nullable())
}
