//! What each row of a call will cost, in steps of roughly one byte handled, and the limits on one row's call.

use arrow::array::{Array, AsArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Int64Type};
use datafusion::logical_expr::ColumnarValue;

use crate::error::{ErrorKind, Result};

/// One row's call cannot be interrupted, so these bound it.
const MAX_VALUE_BYTES: u64 = 16 << 20;
const MAX_REPLACED_BYTES: u64 = 256 << 20;
const MAX_PATTERN_BYTES: u64 = 8 << 10;
const MAX_LEVENSHTEIN_CELLS: u64 = 4 << 20;
const MAX_MATCH_STEPS: u64 = 1 << 28;

/// Any row costs this much, however short its values.
const ROW_STEPS: u64 = 32;
const COMPILE_STEPS: u64 = 20_000;
/// What an item of a list counts for.
const ITEM_BYTES: u64 = 8;

/// How a function's work depends on its arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Shape {
    /// In proportion to their sizes.
    Linear,
    /// The result is as long as all of them together.
    Concatenation,
    /// The first, as many times as the second says.
    Repetition,
    /// A result as long as the second says, of items of this size.
    Resizing(u64),
    /// A list from the first to the second.
    Series,
    /// Each occurrence of the second in the first becomes the third.
    Replacement,
    /// The second goes between the items of the first.
    Joining,
    /// Every pair of their characters.
    EditDistance,
    /// The second is a pattern, which is compiled for each row unless it is constant.
    Matching,
}

impl Shape {
    pub fn of(function: &str) -> Self {
        match function {
            "concat" | "concat_ws" | "concatenate" | "array_concat" => Self::Concatenation,
            "repeat" | "array_repeat" => Self::Repetition,
            "lpad" | "rpad" => Self::Resizing(1),
            "array_resize" => Self::Resizing(ITEM_BYTES),
            "range" | "generate_series" => Self::Series,
            "replace" => Self::Replacement,
            "array_to_string" => Self::Joining,
            "levenshtein" => Self::EditDistance,
            "like" | "not_like" | "ilike" | "not_ilike" => Self::Matching,
            _ if function.starts_with("regexp_") => Self::Matching,
            _ => Self::Linear,
        }
    }
}

/// One number for each row, or one for all.
struct PerRow(Vec<u64>);

impl PerRow {
    fn at(&self, row: usize) -> u64 {
        self.0[row.min(self.0.len() - 1)]
    }
}

fn sizes(array: &dyn Array) -> Vec<u64> {
    fn spans<Offset: arrow::array::OffsetSizeTrait>(offsets: &[Offset], item_bytes: u64) -> Vec<u64> {
        offsets.windows(2).map(|span| (span[1] - span[0]).as_usize() as u64 * item_bytes).collect()
    }
    match array.data_type() {
        DataType::Utf8View => array.as_string_view().lengths().map(u64::from).collect(),
        DataType::BinaryView => array.as_binary_view().lengths().map(u64::from).collect(),
        DataType::Utf8 => spans(array.as_string::<i32>().value_offsets(), 1),
        DataType::LargeUtf8 => spans(array.as_string::<i64>().value_offsets(), 1),
        DataType::Binary => spans(array.as_binary::<i32>().value_offsets(), 1),
        DataType::LargeBinary => spans(array.as_binary::<i64>().value_offsets(), 1),
        DataType::List(_) => spans(array.as_list::<i32>().value_offsets(), ITEM_BYTES),
        DataType::LargeList(_) => spans(array.as_list::<i64>().value_offsets(), ITEM_BYTES),
        DataType::Map(..) => spans(array.as_map().value_offsets(), 2 * ITEM_BYTES),
        _ => vec![ITEM_BYTES],
    }
}

/// An argument's values as integers, with zero for NULL.
fn integers(array: &dyn Array) -> Vec<i64> {
    let integers = cast(array, &DataType::Int64).ok();
    integers
        .map_or(vec![0], |values| values.as_primitive::<Int64Type>().iter().map(Option::unwrap_or_default).collect())
}

/// The cost of each of `rows` rows, of which there must be at least one. Fails if any is over a limit.
pub(super) fn estimate(function: &str, shape: Shape, arguments: &[ColumnarValue], rows: usize) -> Result<Vec<u64>> {
    let arrays = arguments.iter().map(|argument| match argument {
        ColumnarValue::Array(array) => Ok(array.clone()),
        ColumnarValue::Scalar(value) => value.to_array(),
    });
    let arrays: Vec<_> = arrays.collect::<Result<_, _>>()?;
    let sizes: Vec<_> = arrays.iter().map(|array| PerRow(sizes(array))).collect();
    let size = |argument: usize, row| sizes.get(argument).map_or(0, |sizes| sizes.at(row));
    let takes_numbers = matches!(shape, Shape::Repetition | Shape::Resizing(_) | Shape::Series);
    let numbers: Vec<_> = arrays
        .iter()
        .filter(|_| takes_numbers)
        .map(|array| match array.data_type() {
            DataType::Interval(_) => vec![interval_step(array, arrays[0].data_type())],
            other if other.is_primitive() => integers(array),
            _ => vec![0],
        })
        .collect();
    let number = |argument: usize, row: usize| numbers.get(argument).map(|values| values[row.min(values.len() - 1)]);
    let count = |argument, row| number(argument, row).map_or(0, |count| count.max(0) as u64);
    let limit = |what: &str, amount: u64, most: u64| match amount <= most {
        true => Ok(amount),
        false => {
            Err(ErrorKind::Exhausted.because(format!("{function}: {what} would be {amount}; the limit is {most}")))
        }
    };

    let (constant, varying): (Vec<_>, Vec<_>) = sizes.iter().partition(|sizes| sizes.0.len() == 1);
    let mut costs = vec![ROW_STEPS + constant.iter().map(|sizes| sizes.at(0)).sum::<u64>(); rows];
    for sizes in varying {
        costs.iter_mut().zip(&sizes.0).for_each(|(cost, size)| *cost += size);
    }
    if shape == Shape::Linear {
        return Ok(costs);
    }
    let (mut batch_bytes, most_batch_bytes) = (0, crate::machine::largest_batch_bytes());
    for (row, cost) in costs.iter_mut().enumerate() {
        let mut result_of = |bytes: u64| {
            batch_bytes = limit(
                "the bytes made for one batch of rows",
                bytes.saturating_add(batch_bytes),
                most_batch_bytes.max(bytes),
            )?;
            limit("the bytes of one value", bytes, MAX_VALUE_BYTES)
        };
        // How many occurrences there are is not known, so only a result that could be huge is refused.
        let replaced = |occurrences: u64| {
            limit(
                "the most bytes that one value could have",
                occurrences.saturating_mul(size(2, row)),
                MAX_REPLACED_BYTES,
            )
        };
        *cost += match shape {
            Shape::Linear => 0,
            Shape::Concatenation => result_of(*cost - ROW_STEPS)?,
            Shape::Repetition => result_of(size(0, row).saturating_mul(count(1, row)))?,
            Shape::Resizing(item_bytes) => result_of(count(1, row).saturating_mul(item_bytes))?,
            Shape::Series => {
                let (first, second) = (number(0, row).unwrap_or(0), number(1, row));
                let (span, step) = (second.map_or(first, |end| end.saturating_sub(first)), number(2, row).unwrap_or(1));
                result_of((span.checked_div(step).unwrap_or(0).max(0) as u64).saturating_mul(ITEM_BYTES))?
            }
            Shape::Replacement => replaced(size(0, row) / size(1, row).max(1))? / 16,
            Shape::Joining => result_of(size(0, row) / ITEM_BYTES * size(1, row))?,
            Shape::EditDistance => {
                limit("the product of the lengths", size(0, row) * size(1, row), MAX_LEVENSHTEIN_CELLS)?
            }
            Shape::Matching => {
                if function == "regexp_replace" {
                    replaced(size(0, row))?;
                }
                let pattern = limit("the bytes of the pattern", size(1, row), MAX_PATTERN_BYTES)?;
                let steps = limit("the text's length times the pattern's", size(0, row) * pattern, MAX_MATCH_STEPS)?;
                steps / 8 + if matches!(arguments.get(1), Some(ColumnarValue::Array(_))) { COMPILE_STEPS } else { 0 }
            }
        };
    }
    Ok(costs)
}

/// The shortest of a series' steps, in the unit of its bounds: days for dates, and otherwise nanoseconds.
fn interval_step(steps: &dyn Array, bounds: &DataType) -> i64 {
    const DAY_NANOS: i64 = 86_400_000_000_000;
    let nanos =
        steps.as_primitive_opt::<arrow::datatypes::IntervalMonthDayNanoType>().into_iter().flatten().flatten().map(
            |step| {
                (i64::from(step.months) * 30 + i64::from(step.days))
                    .saturating_mul(DAY_NANOS)
                    .saturating_add(step.nanoseconds)
            },
        );
    let nanos = nanos.min_by_key(|nanos| nanos.unsigned_abs()).unwrap_or(0);
    if *bounds == DataType::Date32 { nanos / DAY_NANOS } else { nanos }
}
