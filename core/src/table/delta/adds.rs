//! The adds among a checkpoint's rows. They are nearly all of it, so they are read from its columns as they are.

use std::collections::BTreeMap;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, StringViewArray, StructArray};
use arrow::compute::cast;
use arrow::datatypes::DataType;

use super::actions::{Add, DeletionVector, malformed};
use crate::error::Result;

/// A writer may leave out a field, which then counts as NULL.
fn field(parent: &StructArray, name: &str, data_type: &DataType) -> Result<ArrayRef> {
    match parent.column_by_name(name) {
        Some(values) => cast(values, data_type).map_err(malformed),
        None => Ok(arrow::array::new_null_array(data_type, parent.len())),
    }
}

fn texts(parent: &StructArray, name: &str) -> Result<StringViewArray> {
    Ok(field(parent, name, &DataType::Utf8View)?.as_string_view().clone())
}

fn numbers(parent: &StructArray, name: &str) -> Result<Int64Array> {
    Ok(field(parent, name, &DataType::Int64)?.as_primitive().clone())
}

fn text(texts: &StringViewArray, row: usize) -> Option<&str> {
    texts.is_valid(row).then(|| texts.value(row))
}

fn count(numbers: &Int64Array, row: usize) -> Option<u64> {
    numbers.is_valid(row).then(|| numbers.value(row).try_into().ok())?
}

/// For each row, the vector that it has.
fn vectors(adds: &StructArray) -> Result<Vec<Option<DeletionVector>>> {
    let Some(vectors) = adds.column_by_name("deletionVector") else { return Ok(Vec::new()) };
    let vectors = vectors.as_struct_opt().ok_or_else(|| malformed("its deletion vectors are no structs"))?;
    let (kinds, paths) = (texts(vectors, "storageType")?, texts(vectors, "pathOrInlineDv")?);
    let (offsets, cardinalities) = (numbers(vectors, "offset")?, numbers(vectors, "cardinality")?);
    let sizes = numbers(vectors, "sizeInBytes")?;
    let vector = |row| {
        Some(DeletionVector {
            storage_type: text(&kinds, row)?.to_owned(),
            path_or_inline_dv: text(&paths, row)?.to_owned(),
            offset: count(&offsets, row),
            size_in_bytes: count(&sizes, row),
            cardinality: count(&cardinalities, row)?,
        })
    };
    let of_row = |row| match adds.is_valid(row) && vectors.is_valid(row) {
        true => vector(row).map(Some).ok_or_else(|| malformed("a deletion vector lacks a field")),
        false => Ok(None),
    };
    (0..adds.len()).map(of_row).collect()
}

/// Calls `take` for each row of the column `add` that is not NULL.
pub(super) fn each_add(adds: &StructArray, mut take: impl FnMut(Add<'_>) -> Result<()>) -> Result<()> {
    let (paths, statistics) = (texts(adds, "path")?, texts(adds, "stats")?);
    let (sizes, times) = (numbers(adds, "size")?, numbers(adds, "modificationTime")?);
    let mut vectors = vectors(adds)?.into_iter();
    let partitions = adds.column_by_name("partitionValues").map(|values| {
        let maps = values.as_map_opt().ok_or_else(|| malformed("its partition values are no map"))?;
        let as_texts = |values| cast(values, &DataType::Utf8View).map_err(malformed);
        Ok::<_, crate::error::Error>((maps, as_texts(maps.keys())?, as_texts(maps.values())?))
    });
    let partitions = partitions.transpose()?;
    for row in 0..adds.len() {
        let deletion_vector = vectors.next().flatten();
        if adds.is_null(row) {
            continue;
        }
        let partition_values =
            partitions.as_ref().filter(|(maps, ..)| maps.is_valid(row)).map(|(maps, keys, values)| {
                let entries = maps.value_offsets()[row] as usize..maps.value_offsets()[row + 1] as usize;
                let entry =
                    |at| (keys.as_string_view().value(at).into(), text(values.as_string_view(), at).map(Into::into));
                entries.map(entry).collect::<BTreeMap<_, _>>()
            });
        let (path, size) =
            text(&paths, row).zip(count(&sizes, row)).ok_or_else(|| malformed("an add lacks its path or size"))?;
        take(Add {
            path: path.into(),
            partition_values,
            size,
            modification_time: times.is_valid(row).then(|| times.value(row)),
            stats: text(&statistics, row).map(Into::into),
            deletion_vector,
        })?;
    }
    Ok(())
}
