//! What each row of a call will cost, and the limits on one row's call, which cannot be interrupted.

use arrow::array::{Array, ArrayRef, AsArray, OffsetSizeTrait};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Int64Type};
use datafusion::logical_expr::ColumnarValue;

use super::growth::{Growth, Search};
use super::{patterns, series};
use crate::batch::{RowBytes, array_bytes, scalar_bytes};
use crate::error::{ErrorKind, Result};

/// For a value whose length the arguments give. An item of a list counts as `ITEM_BYTES`.
const MAX_VALUE_LENGTH: u64 = 16 << 20;
/// For any value, with all its parts.
pub(in crate::functions) const MAX_VALUE_BYTES: u64 = 256 << 20;
const MAX_LEVENSHTEIN_CELLS: u64 = 4 << 20;
const MAX_RESCANNED_BYTES: u64 = 1 << 30;

/// Any row costs this much, however short its values.
const ROW_STEPS: u64 = 32;
/// Any result may take this much, however short the arguments.
const ROW_BYTES: u64 = 96;
const ITEM_BYTES: u64 = 8;
/// The most that an item takes beside its content, as a view does.
const SLOT_BYTES: u64 = 16;
/// Rows are judged by the longest, if that is at most so many times their average.
const UNEVENNESS: usize = 4;
const SMALL_ROW_COST: u64 = 4 << 10;
/// The longest text of a number.
const NUMBER_TEXT_BYTES: u64 = 330;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Cost {
    /// A step is roughly one byte handled.
    pub steps: u64,
    /// The result takes no more than this.
    pub bytes: u64,
}

impl Cost {
    pub fn plus(self, other: Self) -> Self {
        Self { steps: self.steps.saturating_add(other.steps), bytes: self.bytes.saturating_add(other.bytes) }
    }

    fn linear(factor: u64, rows: u64, argument_bytes: u64) -> Self {
        Self { steps: rows * ROW_STEPS + argument_bytes, bytes: rows * ROW_BYTES + factor * argument_bytes }
    }

    /// `None` unless the growth lets all rows be judged at once. A row that is over a limit makes it exceed any slice.
    pub fn of_whole_call(growth: Growth, arguments: &[ColumnarValue], rows: usize) -> Option<Self> {
        match (growth, arguments) {
            (Growth::Linear(factor), _) => Some(Self::of_linear_call(factor, arguments, rows)),
            (Growth::Matching(Search::Like), [ColumnarValue::Array(texts), ColumnarValue::Scalar(pattern)]) => {
                let (text_bytes, pattern_bytes) = (array_bytes(texts) as u64, scalar_bytes(pattern) as u64);
                let cost = Self::linear(0, rows as u64, text_bytes + patterns::like_steps(text_bytes, pattern_bytes));
                (pattern_bytes <= patterns::MAX_PATTERN_BYTES).then_some(cost)
            }
            _ => None,
        }
    }

    /// Of all rows together, which is quicker to find than that of each.
    pub fn of_linear_call(factor: u64, arguments: &[ColumnarValue], rows: usize) -> Self {
        let bytes = arguments.iter().map(|argument| match argument {
            ColumnarValue::Array(values) => array_bytes(values),
            ColumnarValue::Scalar(value) => rows * (scalar_bytes(value) + SLOT_BYTES as usize),
        });
        Self::linear(factor, rows as u64, bytes.sum::<usize>() as u64)
    }
}

/// One argument, of all rows.
struct Argument {
    /// A constant has one row.
    values: ArrayRef,
    is_constant: bool,
    bytes: RowBytes,
    /// A text's bytes, a list's items, or an integer's value. Zero for anything else.
    counts: Vec<u64>,
}

impl Argument {
    fn new(argument: &ColumnarValue) -> Result<Self> {
        let values = argument.to_array(1)?;
        let counts = counts(&values)?;
        let is_constant = matches!(argument, ColumnarValue::Scalar(_));
        Ok(Self { bytes: RowBytes::of(&values), counts, is_constant, values })
    }

    /// As a constant that is as long as its longest row. `None` if that is far longer than most.
    fn at_its_longest(self) -> Option<Self> {
        let (rows, widest) = (self.values.len(), self.bytes.widest());
        let is_even = widest * rows <= UNEVENNESS * self.bytes.sum(0..rows);
        let counts = Vec::from_iter(self.counts.iter().max().copied());
        is_even.then_some(Self { is_constant: true, bytes: RowBytes::alike(widest), counts, ..self })
    }

    fn index(&self, row: usize) -> usize {
        if self.is_constant { 0 } else { row }
    }
}

fn counts(array: &ArrayRef) -> Result<Vec<u64>> {
    fn spans(offsets: &[impl OffsetSizeTrait]) -> Vec<u64> {
        offsets.windows(2).map(|span| (span[1].as_usize() - span[0].as_usize()) as u64).collect()
    }
    Ok(match array.data_type() {
        DataType::Utf8View => array.as_string_view().lengths().map(u64::from).collect(),
        DataType::BinaryView => array.as_binary_view().lengths().map(u64::from).collect(),
        DataType::Utf8 => spans(array.as_string::<i32>().value_offsets()),
        DataType::LargeUtf8 => spans(array.as_string::<i64>().value_offsets()),
        DataType::Binary => spans(array.as_binary::<i32>().value_offsets()),
        DataType::LargeBinary => spans(array.as_binary::<i64>().value_offsets()),
        DataType::List(_) => spans(array.as_list::<i32>().value_offsets()),
        DataType::LargeList(_) => spans(array.as_list::<i64>().value_offsets()),
        DataType::FixedSizeList(_, items) => vec![*items as u64; array.len()],
        DataType::Dictionary(_, entries) => counts(&cast(array, entries)?)?,
        DataType::UInt64 => {
            array.as_primitive::<arrow::datatypes::UInt64Type>().iter().map(Option::unwrap_or_default).collect()
        }
        integer if integer.is_integer() => {
            let values = cast(array, &DataType::Int64)?;
            values.as_primitive::<Int64Type>().iter().map(|value| value.unwrap_or(0).max(0) as u64).collect()
        }
        _ => Vec::new(),
    })
}

/// One row of a call. An argument that is not given is empty.
pub(super) struct Row<'a> {
    function: &'a str,
    arguments: &'a [Argument],
    row: usize,
}

impl Row<'_> {
    fn bytes(&self, argument: usize) -> u64 {
        self.arguments.get(argument).map_or(0, |it| it.bytes.at(it.index(self.row)) as u64)
    }

    /// See `Argument::counts`.
    pub fn count(&self, argument: usize) -> u64 {
        self.arguments.get(argument).and_then(|it| it.counts.get(it.index(self.row))).copied().unwrap_or(0)
    }

    /// As `MAX_VALUE_LENGTH` measures it.
    fn length(&self, argument: usize) -> u64 {
        let data_type = self.arguments[argument].values.data_type();
        match data_type {
            _ if data_type.is_list() => self.count(argument) * ITEM_BYTES,
            _ if data_type.is_primitive() => ITEM_BYTES,
            _ => self.count(argument),
        }
    }

    /// The argument's array and this row's index in it.
    pub fn value(&self, argument: usize) -> Option<(&dyn Array, usize)> {
        self.arguments.get(argument).map(|it| (it.values.as_ref(), it.index(self.row)))
    }

    pub fn is_constant(&self, argument: usize) -> bool {
        self.arguments.get(argument).is_none_or(|it| it.is_constant)
    }

    pub fn limit(&self, what: &str, amount: u64, most: u64) -> Result<u64> {
        if amount <= most {
            return Ok(amount);
        }
        Err(ErrorKind::Exhausted.because(format!("{}: {what} would be {amount}; the limit is {most}", self.function)))
    }

    /// Of making a value whose `length` is known, and which takes at most so many `bytes`.
    fn making(&self, length: u64, bytes: u64) -> Result<Cost> {
        self.limit("the bytes of one value", length, MAX_VALUE_LENGTH)?;
        self.limit("the bytes of one value", bytes, MAX_VALUE_BYTES)?;
        Ok(Cost { steps: bytes, bytes })
    }

    /// Of making a value that is mostly far smaller than its bound.
    pub fn making_at_most(&self, bytes: u64) -> Result<Cost> {
        self.limit("the most bytes that one value could have", bytes, MAX_VALUE_BYTES)?;
        Ok(Cost { steps: bytes / 16, bytes })
    }

    fn cost(&self, growth: Growth, weights: &mut patterns::Weights) -> Result<Cost> {
        let all = || 0..self.arguments.len();
        let argument_bytes = all().map(|argument| self.bytes(argument)).sum::<u64>();
        let all_lengths = || all().map(|argument| self.length(argument)).sum::<u64>();
        let (factor, beyond) = match growth {
            Growth::Passive => (0, Cost::default()),
            Growth::Linear(factor) => (factor, Cost::default()),
            Growth::Rescanning(factor) => {
                let largest = all().map(|argument| self.bytes(argument)).max().unwrap_or(0);
                let steps = largest * all().len() as u64;
                let what = "the largest argument's bytes times the number of arguments";
                (factor, Cost { steps: self.limit(what, steps, MAX_RESCANNED_BYTES)?, bytes: 0 })
            }
            Growth::Concatenation => (1, self.making(all_lengths(), 0)?),
            Growth::Separation => {
                let separators = self.count(0) * all().len().saturating_sub(3) as u64;
                (1, self.making(all_lengths() + separators, separators)?)
            }
            Growth::Repetition if self.function == "repeat" => {
                let bytes = self.count(0).saturating_mul(self.count(1));
                (0, self.making(bytes, bytes)?)
            }
            Growth::Repetition => {
                let length = self.length(0).max(1).saturating_mul(self.count(1));
                (0, self.making(length, (self.bytes(0) + ITEM_BYTES).saturating_mul(self.count(1)))?)
            }
            Growth::Padding => {
                (0, self.making(self.count(1), self.count(1).saturating_mul(char::MAX_LEN_UTF8 as u64))?)
            }
            Growth::Resizing => {
                let fill = self.bytes(2).max(self.item_slot_bytes(0));
                (1, self.making(self.count(1).saturating_mul(ITEM_BYTES), self.count(1).saturating_mul(fill))?)
            }
            Growth::Series => {
                let bytes = series::most_items(self)?.saturating_mul(ITEM_BYTES);
                (0, self.making(bytes, bytes)?)
            }
            Growth::Replacement => (1, self.making_at_most(self.count(0) / self.count(1).max(1) * self.count(2))?),
            Growth::ItemReplacement => {
                let most_items = if all().len() > 3 { self.count(3) } else { u64::MAX };
                (1, self.making_at_most(self.count(0).min(most_items) * self.bytes(2))?)
            }
            Growth::Zipping => {
                let longest = all().map(|argument| self.count(argument)).max().unwrap_or(0);
                (1, self.making_at_most(longest * all().map(|list| self.item_slot_bytes(list)).sum::<u64>())?)
            }
            Growth::Joining => {
                let (leaves, text_bytes) = self.leaves_as_text(0);
                let between = leaves.saturating_mul(self.count(1) + self.count(2));
                (1, self.making(between, between)?.plus(Cost { steps: leaves * ROW_STEPS, bytes: text_bytes }))
            }
            Growth::EditDistance => {
                let cells = self.count(0) * self.count(1);
                (0, Cost { steps: self.limit("the product of the lengths", cells, MAX_LEVENSHTEIN_CELLS)?, bytes: 0 })
            }
            Growth::Matching(search) => {
                (u64::from(search == Search::Replacing), patterns::cost(self, search, weights)?)
            }
        };
        Ok(Cost::linear(factor, 1, argument_bytes).plus(beyond))
    }

    /// What a NULL takes in a list.
    fn item_slot_bytes(&self, list: usize) -> u64 {
        let item = datafusion::common::utils::base_type(self.arguments[list].values.data_type());
        crate::types::slot_bytes(&item).max(SLOT_BYTES as usize) as u64
    }

    /// How many items a list has at its lowest level, and how many more bytes they may take as text.
    fn leaves_as_text(&self, list: usize) -> (u64, u64) {
        let data_type = self.arguments[list].values.data_type();
        let leaf = datafusion::common::utils::base_type(data_type);
        let is_flat = datafusion::common::utils::list_ndims(data_type) <= 1;
        let leaves =
            if is_flat { self.count(list) } else { self.bytes(list) / leaf.primitive_width().unwrap_or(1) as u64 };
        let text_bytes = match leaf {
            DataType::Float64 => NUMBER_TEXT_BYTES,
            _ if leaf.is_string() => 0,
            _ => ROW_BYTES,
        };
        (leaves, leaves * text_bytes + if leaf.is_string() { 0 } else { 2 * self.bytes(list) })
    }
}

/// The cost of each of `rows` rows. Fails if any is over a limit.
pub(super) fn estimate(function: &str, growth: Growth, arguments: &[ColumnarValue], rows: usize) -> Result<Vec<Cost>> {
    let arguments: Vec<_> = arguments.iter().map(Argument::new).collect::<Result<_>>()?;
    let mut weights = patterns::Weights::default();
    (0..rows).map(|row| Row { function, arguments: &arguments, row }.cost(growth, &mut weights)).collect()
}

/// A cost that no row exceeds, if the rows are alike and small. It is quicker to find than that of each.
pub(super) fn estimate_evenly(function: &str, growth: Growth, arguments: &[ColumnarValue]) -> Option<Cost> {
    let is_constant = |argument: &ColumnarValue| matches!(argument, ColumnarValue::Scalar(_));
    let grows_with_lengths = match growth {
        Growth::Concatenation | Growth::Separation => true,
        Growth::Matching(_) | Growth::Padding | Growth::Replacement => arguments[1..].iter().all(is_constant),
        _ => false,
    };
    if !grows_with_lengths {
        return None;
    }
    let longest = arguments.iter().map(|argument| Argument::new(argument).ok()?.at_its_longest());
    let arguments: Vec<_> = longest.collect::<Option<_>>()?;
    let cost = Row { function, arguments: &arguments, row: 0 }.cost(growth, &mut patterns::Weights::default()).ok()?;
    (cost.steps.max(cost.bytes) <= SMALL_ROW_COST).then_some(cost)
}
