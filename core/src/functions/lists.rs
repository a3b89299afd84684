//! Corrections of functions on lists.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, UInt64Array, make_array, new_null_array};
use arrow::compute::{and, cast, is_null, nullif};
use arrow::datatypes::{DataType, Field, Int64Type, UInt64Type};
use datafusion::common::utils::list_ndims;
use datafusion::logical_expr::{ColumnarValue, ScalarFunctionArgs, ScalarUDF};

use crate::error::Result;
use crate::kernels::equality::{from_ordinals, ordinals};
use crate::kernels::on_arrays;

/// `None` for NULL, and for what is no list.
pub(super) fn items_of(lists: &dyn Array, row: usize) -> Option<ArrayRef> {
    match lists.data_type() {
        _ if lists.is_null(row) => None,
        DataType::List(_) => Some(lists.as_list::<i32>().value(row)),
        DataType::LargeList(_) => Some(lists.as_list::<i64>().value(row)),
        DataType::FixedSizeList(..) => Some(lists.as_fixed_size_list().value(row)),
        _ => None,
    }
}

/// The length of a list, then that of its first item, and so on. DataFusion panics at an empty one.
fn dimensions(lists: &dyn Array, row: usize) -> impl Iterator<Item = u64> {
    let first_item = |items: &ArrayRef| match items.data_type() {
        _ if items.is_empty() => None,
        // A NULL counts as an empty list.
        DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _) => {
            Some(items_of(items, 0).unwrap_or_else(|| arrow::array::new_empty_array(item.data_type())))
        }
        _ => None,
    };
    std::iter::successors(items_of(lists, row), first_item).map(|items| items.len() as u64)
}

pub(super) fn array_length(builtin: &ScalarUDF, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
    if call.args.len() < 2 || list_ndims(&call.args[0].data_type()) < 2 {
        return Ok(builtin.invoke_with_args(call)?);
    }
    on_arrays(&call.args, |arguments| {
        let wanted = cast(&arguments[1], &DataType::Int64)?;
        let length = |(row, wanted): (usize, Option<i64>)| {
            dimensions(&arguments[0], row).nth(usize::try_from(wanted?.checked_sub(1)?).ok()?)
        };
        Ok(Arc::new(wanted.as_primitive::<Int64Type>().iter().enumerate().map(length).collect::<UInt64Array>()))
    })
}

pub(super) fn array_dims(builtin: &ScalarUDF, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
    if list_ndims(&call.args[0].data_type()) < 3 {
        return Ok(builtin.invoke_with_args(call)?);
    }
    on_arrays(&call.args, |arguments| {
        let of_row = |row| {
            let lengths: Vec<_> = dimensions(&arguments[0], row).map(Some).collect();
            lengths.first().is_some_and(|length| *length != Some(0)).then_some(lengths)
        };
        Ok(Arc::new(ListArray::from_iter_primitive::<UInt64Type, _, _>((0..arguments[0].len()).map(of_row))))
    })
}

/// Where a list has fewer levels than another, DataFusion gives NULL only if all lists of the whole batch are NULL.
pub(super) fn array_concat(builtin: &ScalarUDF, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
    if call.args.iter().all(|lists| list_ndims(&lists.data_type()) == list_ndims(call.return_type())) {
        return Ok(builtin.invoke_with_args(call)?);
    }
    on_arrays(&call.args, |arguments| {
        let mut are_all_null = is_null(&arguments[0])?;
        for lists in &arguments[1..] {
            are_all_null = and(&are_all_null, &is_null(lists)?)?;
        }
        if are_all_null.false_count() == 0 {
            return Ok(new_null_array(call.return_type(), are_all_null.len()));
        }
        Ok(nullif(&invoke_on(builtin, &call, arguments.to_vec(), call.return_type())?, &are_all_null)?)
    })
}

/// DataFusion takes a constant NULL list for an empty one.
pub(super) fn map(builtin: &ScalarUDF, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
    if !call.args.iter().any(|lists| matches!(lists, ColumnarValue::Scalar(list) if list.is_null())) {
        return Ok(builtin.invoke_with_args(call)?);
    }
    on_arrays(&call.args, |arguments| invoke_on(builtin, &call, arguments.to_vec(), call.return_type()))
}

/// `array_position`, `array_replace` and their kin. Among lists, DataFusion looks for an empty one when it is asked
/// for a NULL, and it cannot compare structs or maps. So it is given each of them as bytes.
pub(super) fn find_item(builtin: &ScalarUDF, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
    let item_type = call.args[1].data_type();
    let seeks_null_list = item_type.is_list() && call.args[1].to_array(1)?.null_count() > 0;
    let is_incomparable = matches!(item_type, DataType::Struct(_) | DataType::Map(..));
    if !(seeks_null_list || is_incomparable) || !call.args[0].data_type().is_list() {
        return Ok(builtin.invoke_with_args(call)?);
    }
    let replaces = builtin.name().starts_with("array_replace");
    let gives_items = replaces || builtin.name().starts_with("array_remove");
    let as_bytes = |items: &ArrayRef| ordinals(&cast(items, &item_type)?, &DataType::LargeBinary);
    on_arrays(&call.args, |arguments| {
        let mut encoded = arguments.to_vec();
        encoded[0] = map_items(&arguments[0], as_bytes)?;
        for item in &mut encoded[1..2 + usize::from(replaces)] {
            *item = as_bytes(item)?;
        }
        if !gives_items {
            return invoke_on(builtin, &call, encoded, call.return_type());
        }
        let lists_of_bytes = encoded[0].data_type().clone();
        let replaced = invoke_on(builtin, &call, encoded, &lists_of_bytes)?;
        Ok(cast(&map_items(&replaced, |bytes| from_ordinals(bytes, &item_type))?, call.return_type())?)
    })
}

fn map_items(lists: &ArrayRef, change: impl Fn(&ArrayRef) -> Result<ArrayRef>) -> Result<ArrayRef> {
    let items = make_array(lists.to_data().child_data()[0].clone());
    let lists = cast(lists, &DataType::new_list(items.data_type().clone(), true))?;
    let (_, offsets, items, nulls) = lists.as_list::<i32>().clone().into_parts();
    let items = change(&items)?;
    let item = Arc::new(Field::new_list_field(items.data_type().clone(), true));
    Ok(Arc::new(ListArray::try_new(item, offsets, items, nulls)?))
}

/// As `call` would, but with other arguments.
fn invoke_on(
    builtin: &ScalarUDF,
    call: &ScalarFunctionArgs,
    arrays: Vec<ArrayRef>,
    gives: &DataType,
) -> Result<ArrayRef> {
    let field = |data_type: &DataType| Arc::new(Field::new("", data_type.clone(), true));
    let number_rows = arrays[0].len();
    let call = ScalarFunctionArgs {
        arg_fields: arrays.iter().map(|array| field(array.data_type())).collect(),
        args: arrays.into_iter().map(ColumnarValue::Array).collect(),
        number_rows,
        return_field: field(gives),
        config_options: Arc::clone(&call.config_options),
    };
    Ok(builtin.invoke_with_args(call)?.into_array(number_rows)?)
}
