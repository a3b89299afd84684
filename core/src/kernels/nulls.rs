//! What stands in for a NULL, and what lies under one.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, OffsetSizeTrait, StructArray, UInt32Array};
use arrow::compute::kernels::zip::zip;
use arrow::compute::{cast, is_null, nullif, take};
use arrow::datatypes::{DataType, Field};

use super::nested::map_children;
use super::{Kernel, on_arrays, type_of_first, type_of_second};
use crate::error::Result;

/// Takes away what lies under the NULLs of structs, lists and maps.
pub const MASK_FIELDS: Kernel = Kernel::new("$mask_fields", type_of_first, |arguments, _| {
    on_arrays(arguments, |it| without_hidden_items(&mask_fields(&it[0])?))
});

/// It evaluates each argument once, and on all rows. `optimizer::logical::seal` makes it lazy where that matters.
pub const COALESCE: Kernel = Kernel::new("$coalesce", type_of_first, |arguments, _| on_arrays(arguments, coalesce));

/// Of a list of structs, the list of their first fields.
pub const FIRST_FIELDS: Kernel = Kernel::new("$first_fields", type_of_second, |arguments, result| {
    on_arrays(&arguments[..1], |lists| {
        let (_, offsets, structs, nulls) = lists[0].as_list::<i32>().clone().into_parts();
        let values = Arc::clone(structs.as_struct().column(0));
        let item = Arc::new(Field::new_list_field(values.data_type().clone(), true));
        Ok(cast(&ListArray::try_new(item, offsets, values, nulls)?, result)?)
    })
});

fn coalesce(arguments: &[ArrayRef]) -> Result<ArrayRef> {
    let fill = |so_far: ArrayRef, next: &ArrayRef| Ok(zip(&is_null(&so_far)?, next, &so_far)?);
    arguments[1..].iter().try_fold(Arc::clone(&arguments[0]), fill)
}

/// Makes each field NULL where its struct is, at any depth. Arrow lets it hold anything there, which DataFusion's
/// `get_field` would show.
pub fn mask_fields(values: &ArrayRef) -> Result<ArrayRef> {
    let Some(structs) = values.as_struct_opt() else { return Ok(Arc::clone(values)) };
    let mask = |field: &ArrayRef| match structs.nulls() {
        Some(nulls) if !field.nulls().is_some_and(|own| own.contains(nulls)) => {
            mask_fields(&nullif(field, &is_null(structs)?)?)
        }
        _ => mask_fields(field),
    };
    let fields = structs.columns().iter().map(mask).collect::<Result<_>>()?;
    let masked =
        StructArray::try_new_with_length(structs.fields().clone(), fields, structs.nulls().cloned(), structs.len());
    Ok(Arc::new(masked?))
}

/// Empties each NULL list, at any depth. Arrow lets it keep items, which many of DataFusion's functions would show.
pub fn without_hidden_items(values: &ArrayRef) -> Result<ArrayRef> {
    if !has_hidden_items(values) {
        return Ok(Arc::clone(values));
    }
    let shown = nullif(&UInt32Array::from_iter_values(0..values.len() as u32), &is_null(values)?)?;
    map_children(&take(values, &shown, None)?, without_hidden_items)
}

fn has_hidden_items(values: &dyn Array) -> bool {
    fn in_lists<O: OffsetSizeTrait>(lists: &dyn Array, offsets: &[O], items: &dyn Array) -> bool {
        let hides = |(span, is_valid): (&[O], bool)| !is_valid && span[0] != span[1];
        let (first, end) = (offsets[0].as_usize(), offsets[lists.len()].as_usize());
        lists.null_count() > 0 && offsets.windows(2).zip(lists.nulls().into_iter().flatten()).any(hides)
            || items.data_type().is_nested() && has_hidden_items(&items.slice(first, end - first))
    }
    match values.data_type() {
        DataType::List(_) => in_lists(values, values.as_list::<i32>().offsets(), values.as_list::<i32>().values()),
        DataType::LargeList(_) => in_lists(values, values.as_list::<i64>().offsets(), values.as_list::<i64>().values()),
        DataType::Map(..) => in_lists(values, values.as_map().offsets(), values.as_map().entries()),
        DataType::Struct(_) => values.as_struct().columns().iter().any(|field| has_hidden_items(field)),
        _ => false,
    }
}
