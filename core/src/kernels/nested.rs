//! Casts of lists, structs and maps, whose parts must be converted as a plain value is.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, LargeListArray, MapArray, StructArray, UInt64Array, make_array};
use arrow::compute::{cast, cast_with_options, take};
use arrow::datatypes::{DataType, FieldRef};
use datafusion::common::nested_struct::cast_column;

use super::casts::EXACT;
use super::nulls::mask_fields;
use crate::error::Result;

type Convert<'a> = &'a dyn Fn(&ArrayRef, &DataType) -> Result<ArrayRef>;

/// Of any kind of list.
pub fn item_of(data_type: &DataType) -> Option<&FieldRef> {
    use DataType::*;
    match data_type {
        List(item) | LargeList(item) | ListView(item) | LargeListView(item) | FixedSizeList(item, _) => Some(item),
        _ => None,
    }
}

/// The types that a cast converts from and to, one level down. Structs must have the same fields, in any order.
pub fn parts_cast<'a>(from: &'a DataType, to: &'a DataType) -> Vec<(&'a DataType, &'a DataType)> {
    let fields: Vec<_> = match (from, to) {
        (DataType::Struct(own), DataType::Struct(wanted)) if own.len() == wanted.len() => {
            let pairs: Option<_> = own.iter().map(|field| Some((field, wanted.find(field.name())?.1))).collect();
            pairs.unwrap_or_default()
        }
        (DataType::Map(own, _), DataType::Map(wanted, _)) => {
            key_and_value(own).iter().zip(key_and_value(wanted)).collect()
        }
        _ => item_of(from).zip(item_of(to)).into_iter().collect(),
    };
    fields.into_iter().map(|(from, to)| (from.data_type(), to.data_type())).collect()
}

pub fn key_and_value(entry: &FieldRef) -> &[FieldRef] {
    if let DataType::Struct(fields) = entry.data_type() { fields } else { &[] }
}

/// Converts the parts, and leaves only the container to Arrow.
pub fn cast_parts(values: &ArrayRef, to: &DataType, convert: Convert) -> Result<ArrayRef> {
    // A copy has none of the items that lie outside a slice or under a NULL, on which a conversion could fail.
    let values = mask_fields(&take(values, &UInt64Array::from_iter_values(0..values.len() as u64), None)?)?;
    let converted: ArrayRef = match (values.data_type(), to) {
        (DataType::Struct(own), DataType::Struct(wanted)) => {
            let targets = own.iter().map(|field| wanted.find(field.name()).map_or(field, |(_, wanted)| wanted));
            Arc::new(convert_fields(values.as_struct(), targets, convert)?)
        }
        (DataType::Map(entry, is_sorted), DataType::Map(wanted, _)) => {
            let maps = values.as_map();
            let entries = convert_fields(maps.entries(), key_and_value(wanted).iter(), convert)?;
            let entry = Arc::new(entry.as_ref().clone().with_data_type(entries.data_type().clone()));
            Arc::new(MapArray::try_new(entry, maps.offsets().clone(), entries, maps.nulls().cloned(), *is_sorted)?)
        }
        (from, _) if let Some((item, wanted)) = item_of(from).zip(item_of(to)) => {
            let lists = cast(&values, &DataType::LargeList(Arc::clone(item)))?;
            let (item, offsets, items, nulls) = lists.as_list::<i64>().clone().into_parts();
            let items = convert_part(&items, wanted.data_type(), convert)?;
            let lists = LargeListArray::try_new(field_for(&item, &items), offsets, items, nulls)?;
            return Ok(cast_with_options(&lists, to, &EXACT)?);
        }
        _ => values,
    };
    Ok(cast_column(&converted, to, &EXACT)?)
}

fn convert_fields<'a>(
    structs: &StructArray,
    targets: impl Iterator<Item = &'a FieldRef>,
    convert: Convert,
) -> Result<StructArray> {
    let parts = structs.columns().iter().zip(targets).map(|(part, to)| convert_part(part, to.data_type(), convert));
    let parts: Vec<_> = parts.collect::<Result<_>>()?;
    let fields = structs.fields().iter().zip(&parts).map(|(field, part)| field_for(field, part)).collect();
    Ok(StructArray::try_new_with_length(fields, parts, structs.nulls().cloned(), structs.len())?)
}

fn convert_part(part: &ArrayRef, to: &DataType, convert: Convert) -> Result<ArrayRef> {
    if part.data_type() == to {
        Ok(Arc::clone(part))
    } else if part.data_type().is_nested() {
        cast_parts(part, to, convert)
    } else {
        convert(part, to)
    }
}

fn field_for(old: &FieldRef, part: &ArrayRef) -> FieldRef {
    Arc::new(old.as_ref().clone().with_data_type(part.data_type().clone()))
}

/// Applies `change` to the items of a list, the fields of a struct or the entries of a map. It must keep their types
/// and lengths.
pub fn map_children(values: &ArrayRef, change: impl Fn(&ArrayRef) -> Result<ArrayRef>) -> Result<ArrayRef> {
    let data = values.to_data();
    let children = data.child_data().iter().map(|child| Ok(change(&make_array(child.clone()))?.to_data()));
    let children = children.collect::<Result<_>>()?;
    Ok(make_array(data.into_builder().child_data(children).build()?))
}
