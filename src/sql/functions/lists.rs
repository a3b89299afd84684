//! Corrections of functions on lists.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, ListArray, UInt64Array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Int64Type, UInt64Type};
use arrow::row::{RowConverter, SortField};
use datafusion::common::utils::list_ndims;
use datafusion::logical_expr::{ColumnarValue, ScalarFunctionArgs, ScalarUDF};

use crate::batch::{RowBytes, scalar_bytes};
use crate::error::Result;
use crate::kernels::on_arrays;
use crate::runtime::checkpoint;

/// Comparing each item of a shorter list with all of another is quicker than making a set.
const LONG_LIST_BYTES: usize = 512;
/// So many items are encoded and hashed between two checkpoints.
const STEP_ITEMS: usize = 8192;

/// `None` for NULL, and for what is no list.
fn items_of(lists: &dyn Array, row: usize) -> Option<ArrayRef> {
    match lists.data_type() {
        _ if lists.is_null(row) => None,
        DataType::List(_) => Some(lists.as_list::<i32>().value(row)),
        DataType::LargeList(_) => Some(lists.as_list::<i64>().value(row)),
        DataType::FixedSizeList(..) => Some(lists.as_fixed_size_list().value(row)),
        _ => None,
    }
}

/// `array_has_all` and `array_has_any`, for which DataFusion compares every pair of items. NULL equals NULL.
pub(super) fn has_items(stock: &ScalarUDF, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
    let is_long = |lists: &ColumnarValue| match lists {
        ColumnarValue::Scalar(list) => scalar_bytes(list) > LONG_LIST_BYTES,
        ColumnarValue::Array(lists) => RowBytes::of(lists).widest() > LONG_LIST_BYTES,
    };
    if !call.args.iter().all(is_long) {
        return Ok(stock.invoke_with_args(call)?);
    }
    let needs_all = stock.name() == "array_has_all";
    on_arrays(&call.args, |arguments| {
        let verdict = |row| {
            let both = items_of(&arguments[0], row).zip(items_of(&arguments[1], row));
            both.map(|(haystack, needles)| contains(&haystack, &needles, needs_all)).transpose()
        };
        Ok(Arc::new((0..arguments[0].len()).map(verdict).collect::<Result<BooleanArray>>()?))
    })
}

fn contains(haystack: &ArrayRef, needles: &ArrayRef, needs_all: bool) -> Result<bool> {
    let converter = RowConverter::new(vec![SortField::new(haystack.data_type().clone())])?;
    let encode = |items: &ArrayRef| {
        let step = |items_of_step: std::ops::Range<usize>| {
            checkpoint::check()?;
            let items = cast(&items.slice(items_of_step.start, items_of_step.len()), haystack.data_type())?;
            Ok(converter.convert_columns(&[items])?)
        };
        crate::exec::slices(items.len(), STEP_ITEMS).map(step).collect::<Result<Vec<_>>>()
    };
    let (encoded, mut known) = (encode(haystack)?, HashSet::with_capacity(haystack.len()));
    for step in &encoded {
        checkpoint::check()?;
        known.extend(step.iter().map(|item| item.data()));
    }
    for step in encode(needles)? {
        checkpoint::check()?;
        if step.iter().any(|needle| known.contains(needle.data()) != needs_all) {
            return Ok(!needs_all);
        }
    }
    Ok(needs_all)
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

pub(super) fn array_length(stock: &ScalarUDF, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
    if call.args.len() < 2 || list_ndims(&call.args[0].data_type()) < 2 {
        return Ok(stock.invoke_with_args(call)?);
    }
    on_arrays(&call.args, |arguments| {
        let wanted = cast(&arguments[1], &DataType::Int64)?;
        let length = |(row, wanted): (usize, Option<i64>)| {
            dimensions(&arguments[0], row).nth(usize::try_from(wanted?.checked_sub(1)?).ok()?)
        };
        Ok(Arc::new(wanted.as_primitive::<Int64Type>().iter().enumerate().map(length).collect::<UInt64Array>()))
    })
}

pub(super) fn array_dims(stock: &ScalarUDF, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
    if list_ndims(&call.args[0].data_type()) < 3 {
        return Ok(stock.invoke_with_args(call)?);
    }
    on_arrays(&call.args, |arguments| {
        let of_row = |row| {
            let lengths: Vec<_> = dimensions(&arguments[0], row).map(Some).collect();
            lengths.first().is_some_and(|length| *length != Some(0)).then_some(lengths)
        };
        Ok(Arc::new(ListArray::from_iter_primitive::<UInt64Type, _, _>((0..arguments[0].len()).map(of_row))))
    })
}
