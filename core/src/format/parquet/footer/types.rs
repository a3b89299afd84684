//! Which Arrow type a Parquet column becomes, where the library's choice would lose or misread its values.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, IntervalUnit, TimeUnit};
use parquet::basic::{self, ConvertedType, LogicalType, Type as Physical};
use parquet::errors::Result;
use parquet::schema::types::{ColumnDescriptor, SchemaDescriptor, Type, TypePtr};

use crate::types::map_fields;

/// The same field, with the type of each leaf replaced, in the order in which a file stores them.
pub fn map_leaves(field: &FieldRef, replace: &mut dyn FnMut(&DataType) -> DataType) -> Field {
    let data_type = match field.data_type() {
        nested if nested.is_nested() => map_fields(nested, |child| map_leaves(child, replace)),
        leaf => replace(leaf),
    };
    Field::clone(field).with_data_type(data_type)
}

/// The library has `inferred` a type from the leaf's and from the writer's Arrow schema, if the file `has_hints`.
/// A hint never changes what the stored numbers mean.
pub fn leaf_type(leaf: &ColumnDescriptor, inferred: &DataType, has_hints: bool) -> DataType {
    use DataType::*;
    match (leaf.logical_type_ref(), inferred) {
        // Nanoseconds reach only from 1678 to 2261, and the year 9999 is a common way to say "never".
        _ if leaf.physical_type() == Physical::INT96 && !has_hints => Timestamp(TimeUnit::Microsecond, None),
        (Some(LogicalType::Timestamp(stored)), Timestamp(_, zone)) if stored.unit == basic::TimeUnit::NANOS => {
            Timestamp(TimeUnit::Nanosecond, zone.clone())
        }
        (_, Decimal32(_, scale) | Decimal64(_, scale) | Decimal256(_, scale))
            if i32::from(*scale) != leaf.type_scale() =>
        {
            Decimal128(leaf.type_precision() as u8, leaf.type_scale() as i8)
        }
        _ if leaf.converted_type() == ConvertedType::INTERVAL && !has_hints => Interval(IntervalUnit::MonthDayNano),
        _ if leaf.converted_type() == ConvertedType::ENUM => Utf8,
        _ => inferred.clone(),
    }
}

pub fn with_int96_unit(leaf: &ColumnDescriptor, data_type: &DataType, unit: TimeUnit) -> DataType {
    match data_type {
        DataType::Timestamp(_, zone) if leaf.physical_type() == Physical::INT96 => {
            DataType::Timestamp(unit, zone.clone())
        }
        other => other.clone(),
    }
}

/// Text is decoded to views, which point into the page instead of copying from it.
/// Whether the writer held a column as a dictionary is no part of its type.
pub fn with_views(field: Field) -> Field {
    fn decoded_type(written: &DataType) -> DataType {
        match written {
            DataType::Utf8 | DataType::LargeUtf8 => DataType::Utf8View,
            DataType::Binary | DataType::LargeBinary => DataType::BinaryView,
            DataType::Dictionary(_, values) => decoded_type(values),
            other => other.clone(),
        }
    }
    let data_type = decoded_type(field.data_type());
    field.with_data_type(data_type)
}

/// A second column `v` becomes `v_1`.
pub fn name_apart(mut fields: Vec<Field>) -> Vec<Field> {
    let mut seen = HashSet::new();
    let repeated: Vec<_> = (0..fields.len()).filter(|index| !seen.insert(fields[*index].name())).collect();
    if repeated.is_empty() {
        return fields;
    }
    let mut suffixes: HashMap<_, _> = fields.iter().map(|field| (field.name().clone(), 0)).collect();
    for index in repeated {
        let name = fields[index].name().clone();
        let mut numbered = (suffixes[&name] + 1..).map(|suffix: usize| (suffix, format!("{name}_{suffix}")));
        let (suffix, free) = numbered.find(|(_, name)| !suffixes.contains_key(name)).unwrap_or_default();
        suffixes.extend([(name, suffix), (free.clone(), 0)]);
        fields[index].set_name(free);
    }
    fields
}

/// A schema of these columns in which the library reads every value whole, and checks that text is UTF-8.
pub fn readable(columns: &[TypePtr], has_hints: bool) -> Result<SchemaDescriptor> {
    let root = Type::group_type_builder("").with_fields(readable_fields(columns, has_hints)?).build()?;
    Ok(SchemaDescriptor::new(Arc::new(root)))
}

/// Less the groups without a leaf, which store nothing.
fn readable_fields(fields: &[TypePtr], has_hints: bool) -> Result<Vec<TypePtr>> {
    let mut readable = Vec::new();
    for field in fields {
        match &**field {
            Type::GroupType { basic_info, fields } => {
                let fields = readable_fields(fields, has_hints)?;
                if !fields.is_empty() {
                    readable.push(Arc::new(Type::GroupType { basic_info: basic_info.clone(), fields }));
                }
            }
            Type::PrimitiveType { .. } => readable.push(readable_leaf(field, has_hints)?),
        }
    }
    Ok(readable)
}

fn readable_leaf(leaf: &TypePtr, has_hints: bool) -> Result<TypePtr> {
    let (info, physical) = (leaf.get_basic_info(), leaf.get_physical_type());
    let of_type = |physical| Type::primitive_type_builder(info.name(), physical);
    // Arrow's own intervals use only those of the bytes that its hint names.
    let is_interval = info.converted_type() == ConvertedType::INTERVAL && !has_hints;
    let is_unknown = matches!(info.logical_type_ref(), Some(LogicalType::_Unknown { .. }));
    let plain = match (physical, info.converted_type()) {
        _ if physical == Physical::INT96 || is_interval => of_type(Physical::FIXED_LEN_BYTE_ARRAY).with_length(12),
        (_, ConvertedType::ENUM | ConvertedType::JSON) => of_type(physical).with_converted_type(ConvertedType::UTF8),
        (Physical::INT32 | Physical::INT64, _) if is_unknown => of_type(physical),
        _ => return Ok(Arc::clone(leaf)),
    };
    Ok(Arc::new(plain.with_repetition(info.repetition()).with_id(info.has_id().then(|| info.id())).build()?))
}
