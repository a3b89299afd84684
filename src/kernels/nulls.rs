//! What stands in for a NULL, and what lies under one.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, StructArray};
use arrow::compute::kernels::zip::zip;
use arrow::compute::{cast, is_null, nullif};
use arrow::datatypes::Field;

use super::{Kernel, on_arrays, type_of_first, type_of_second};
use crate::error::Result;

pub const MASK_FIELDS: Kernel =
    Kernel::new("$mask_fields", type_of_first, |arguments, _| on_arrays(arguments, |it| mask_fields(&it[0])));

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
