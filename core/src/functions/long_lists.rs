//! Functions that sort or hash the items of lists. DataFusion's cannot be stopped within a list, so these take the
//! long ones. NULL equals NULL in all of them.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, ArrowNativeTypeOp, ArrowPrimitiveType, AsArray, BooleanArray, GenericListArray, OffsetSizeTrait,
    PrimitiveArray, downcast_primitive_array, new_empty_array, new_null_array,
};
use arrow::buffer::OffsetBuffer;
use arrow::compute::{SortOptions, cast};
use arrow::datatypes::{DataType, FieldRef};
use datafusion::common::HashSet;
use datafusion::logical_expr::{ColumnarValue, ScalarFunctionArgs, ScalarUDF};

use super::lists::items_of;
use crate::batch::{EncodedRows, RowBytes, STEP_ROWS, array_bytes, concat, gather, scalar_bytes, slices, sort_by};
use crate::error::{Error, ErrorKind, Result};
use crate::kernels::on_arrays;
use crate::runtime::{checkpoint, meter};

/// Comparing each item of a shorter list with all of another is quicker than making a set.
const COMPARED_LIST_BYTES: usize = 512;
/// A shorter list is sorted or hashed in about a millisecond.
const LONG_LIST_BYTES: usize = 128 << 10;
/// What an item takes in a set or a sort, beside its encoded value.
const ITEM_BYTES: usize = 48;

fn widest_bytes(lists: &ColumnarValue) -> usize {
    match lists {
        ColumnarValue::Scalar(list) => scalar_bytes(list),
        ColumnarValue::Array(lists) => RowBytes::of(lists).widest(),
    }
}

fn encode(items: &ArrayRef) -> Result<EncodedRows> {
    EncodedRows::new(std::slice::from_ref(items), &[SortOptions::default()])
}

/// It has room for so many others, since growing it could not be stopped.
fn set_of(items: &EncodedRows, others: usize) -> Result<HashSet<&[u8]>> {
    let mut set = HashSet::with_capacity(items.count() + others);
    items.select(|item| set.insert(item))?;
    Ok(set)
}

/// Charges the query for the encoded items of the `lists`, while `work` has them.
fn with_room_for<T>(lists: &[&ArrayRef], work: impl FnOnce() -> Result<T>) -> Result<T> {
    let bytes = lists.iter().map(|items| array_bytes(items) + ITEM_BYTES * items.len()).sum();
    meter::charge(bytes)?;
    let outcome = work();
    meter::settle(bytes, 0);
    outcome
}

/// `array_has_all` and `array_has_any`, for which DataFusion compares every pair of items. Beside a constant without
/// items, it also overlooks a NULL list.
pub(super) fn has_items(builtin: &ScalarUDF, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
    let is_empty_constant = |lists: &ColumnarValue| match lists {
        ColumnarValue::Scalar(list) => list.to_array().is_ok_and(|it| items_of(&it, 0).is_none_or(|it| it.is_empty())),
        ColumnarValue::Array(_) => false,
    };
    let is_short = call.args.iter().any(|lists| widest_bytes(lists) <= COMPARED_LIST_BYTES);
    if is_short && !call.args.iter().any(is_empty_constant) {
        return Ok(builtin.invoke_with_args(call)?);
    }
    let contains = |haystack: &ArrayRef, needles: &ArrayRef| {
        let (known, wanted) = (encode(haystack)?, encode(&cast(needles, haystack.data_type())?)?);
        let known = set_of(&known, 0)?;
        let found = wanted.select(|needle| known.contains(needle))?.len();
        Ok(if builtin.name() == "array_has_all" { found == needles.len() } else { found > 0 })
    };
    on_arrays(&call.args, |arguments| {
        let verdict = |row| {
            let both = items_of(&arguments[0], row).zip(items_of(&arguments[1], row));
            both.map(|(left, right)| with_room_for(&[&left, &right], || contains(&left, &right))).transpose()
        };
        Ok(Arc::new((0..arguments[0].len()).map(verdict).collect::<Result<BooleanArray>>()?))
    })
}

/// `array_distinct`, `array_union`, `array_intersect` and `array_except`, with their items in DataFusion's order.
pub(super) fn set_operation(builtin: &ScalarUDF, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
    let is_long = call.args.iter().any(|lists| widest_bytes(lists) > LONG_LIST_BYTES);
    if !is_long || call.args.iter().any(|lists| !lists.data_type().equals_datatype(&call.args[0].data_type())) {
        return Ok(builtin.invoke_with_args(call)?);
    }
    let operate = |left: &ArrayRef, right: &ArrayRef| match builtin.name() {
        "array_union" => distinct_except(&concat(&[Arc::clone(left), Arc::clone(right)])?, &right.slice(0, 0)),
        "array_intersect" if left.len() < right.len() => distinct_among(right, left),
        "array_intersect" => distinct_among(left, right),
        _ => distinct_except(left, right),
    };
    list_for_each_row(&call, |arguments, row| {
        let Some(left) = items_of(&arguments[0], row) else { return Ok(None) };
        let right = arguments.get(1).map_or(Some(left.slice(0, 0)), |lists| items_of(lists, row));
        let Some(right) = right else { return Ok(None) };
        with_room_for(&[&left, &right], || operate(&left, &cast(&right, left.data_type())?)).map(Some)
    })
}

fn distinct_except(items: &ArrayRef, unwanted: &ArrayRef) -> Result<ArrayRef> {
    let (encoded, unwanted) = (encode(items)?, encode(unwanted)?);
    let mut seen = set_of(&unwanted, items.len())?;
    gather(items, &encoded.select(|item| seen.insert(item))?)
}

fn distinct_among(items: &ArrayRef, wanted: &ArrayRef) -> Result<ArrayRef> {
    let (encoded, wanted) = (encode(items)?, encode(wanted)?);
    let mut unseen = set_of(&wanted, 0)?;
    gather(items, &encoded.select(|item| unseen.remove(item))?)
}

/// DataFusion would also sort every row as the first row's options say.
pub(super) fn array_sort(builtin: &ScalarUDF, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
    let has_fixed_options = call.args[1..].iter().all(|option| matches!(option, ColumnarValue::Scalar(_)));
    if !call.return_type().is_list() || has_fixed_options && widest_bytes(&call.args[0]) <= LONG_LIST_BYTES {
        return Ok(builtin.invoke_with_args(call)?);
    }
    list_for_each_row(&call, |arguments, row| {
        let descending = is_chosen(arguments.get(1), row, ["ASC", "DESC"])?;
        let nulls_last = is_chosen(arguments.get(2), row, ["NULLS FIRST", "NULLS LAST"])?;
        let (Some(items), Some(descending), Some(nulls_last)) = (items_of(&arguments[0], row), descending, nulls_last)
        else {
            return Ok(None);
        };
        sorted(&items, SortOptions { descending, nulls_first: !nulls_last }).map(Some)
    })
}

/// Whether an option has the other of its two values than the usual one. `None` if it is NULL.
fn is_chosen(option: Option<&ArrayRef>, row: usize, [usual, other]: [&str; 2]) -> Result<Option<bool>> {
    let Some(option) = option else { return Ok(Some(false)) };
    let text = cast(&option.slice(row, 1), &DataType::Utf8)?;
    match text.as_string::<i32>().iter().next().flatten() {
        None => Ok(None),
        Some(text) if text.eq_ignore_ascii_case(usual) => Ok(Some(false)),
        Some(text) if text.eq_ignore_ascii_case(other) => Ok(Some(true)),
        Some(_) => Err(ErrorKind::Invalid.because(format!("array_sort takes '{usual}' or '{other}'"))),
    }
}

fn sorted(items: &ArrayRef, direction: SortOptions) -> Result<ArrayRef> {
    let values = items.as_ref();
    downcast_primitive_array! {
        values => sorted_numbers(values, direction),
        _ => with_room_for(&[items], || {
            gather(items, &EncodedRows::new(std::slice::from_ref(items), &[direction])?.order()?)
        })
    }
}

fn sorted_numbers<T: ArrowPrimitiveType>(items: &PrimitiveArray<T>, direction: SortOptions) -> Result<ArrayRef> {
    let mut numbers = Vec::with_capacity(items.len() - items.null_count());
    for step in slices(items.len(), STEP_ROWS) {
        checkpoint::check()?;
        numbers.extend(items.slice(step.start, step.len()).iter().flatten());
    }
    sort_by(&mut numbers, |a, b| a.compare(*b))?;
    if direction.descending {
        numbers.reverse();
    }
    let numbers = Arc::new(PrimitiveArray::<T>::new(numbers.into(), None).with_data_type(items.data_type().clone()));
    let nulls = new_null_array(items.data_type(), items.null_count());
    match (nulls.is_empty(), direction.nulls_first) {
        (true, _) => Ok(numbers),
        (false, true) => concat(&[nulls, numbers]),
        (false, false) => concat(&[numbers, nulls]),
    }
}

/// `items` gives those of one row's result, or `None` for NULL.
fn list_for_each_row(
    call: &ScalarFunctionArgs,
    items: impl Fn(&[ArrayRef], usize) -> Result<Option<ArrayRef>>,
) -> Result<ColumnarValue> {
    on_arrays(&call.args, |arguments| {
        let of_row = |row| checkpoint::check().and_then(|()| items(arguments, row));
        let rows: Vec<_> = (0..arguments[0].len()).map(of_row).collect::<Result<_>>()?;
        match call.return_type() {
            DataType::List(item) => lists_of::<i32>(item, &rows),
            DataType::LargeList(item) => lists_of::<i64>(item, &rows),
            other => Err(Error::internal(format!("{other} is no list"))),
        }
    })
}

fn lists_of<O: OffsetSizeTrait>(item: &FieldRef, rows: &[Option<ArrayRef>]) -> Result<ArrayRef> {
    let parts: Vec<_> = rows.iter().flatten().map(|items| cast(items, item.data_type())).collect::<Result<_, _>>()?;
    let items = if parts.is_empty() { new_empty_array(item.data_type()) } else { concat(&parts)? };
    let offsets = OffsetBuffer::from_lengths(rows.iter().map(|items| items.as_ref().map_or(0, Array::len)));
    let nulls = rows.iter().map(Option::is_some).collect();
    Ok(Arc::new(GenericListArray::<O>::try_new(Arc::clone(item), offsets, items, Some(nulls))?))
}
