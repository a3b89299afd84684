//! The values of a flat column, as pages and statistics hold them.

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};

use arrow::array::{MAX_INLINE_VIEW_LEN, StringViewArray};
use parquet::data_type::ByteArray;
use parquet::file::statistics::{Statistics, ValueStatistics};

/// A longer text is cut short in statistics.
const BOUND_BYTES: usize = 64;

pub(super) trait Value: Copy + Ord + Hash + Send + Sync {
    fn plain_size(self) -> usize;

    fn write_plain(values: &[Self], page: &mut Vec<u8>);

    /// For a page index: the lower and the upper bound of a `range` of values.
    fn bounds(range: (Self, Self)) -> (Vec<u8>, Vec<u8>);

    fn statistics(range: Option<(Self, Self)>, nulls: u64) -> Statistics;
}

macro_rules! integer_value {
    ($integer:ty, $variant:ident) => {
        impl Value for $integer {
            fn plain_size(self) -> usize {
                size_of::<Self>()
            }

            fn write_plain(values: &[Self], page: &mut Vec<u8>) {
                page.extend(values.iter().flat_map(|value| value.to_le_bytes()));
            }

            fn bounds((min, max): (Self, Self)) -> (Vec<u8>, Vec<u8>) {
                (min.to_le_bytes().into(), max.to_le_bytes().into())
            }

            fn statistics(range: Option<(Self, Self)>, nulls: u64) -> Statistics {
                let (min, max) = range.unzip();
                let statistics = ValueStatistics::new(min, max, None, Some(nulls), false);
                Statistics::$variant(statistics.with_backwards_compatible_min_max(true))
            }
        }
    };
}

integer_value!(i32, Int32);
integer_value!(i64, Int64);

/// Most comparisons need only the view, which has the length, the first four bytes, and all of a short text.
#[derive(Clone, Copy)]
pub(super) struct ViewedText<'a> {
    view: &'a u128,
    text: &'a [u8],
}

impl<'a> ViewedText<'a> {
    pub fn all_of(texts: &'a StringViewArray) -> impl Iterator<Item = Self> {
        texts.views().iter().zip(texts.bytes_iter()).map(|(view, text)| Self { view, text })
    }

    #[inline]
    fn is_inline(self) -> bool {
        self.text.len() <= MAX_INLINE_VIEW_LEN as usize
    }

    #[inline]
    fn prefix(self) -> u32 {
        ((self.view >> u32::BITS) as u32).swap_bytes()
    }
}

impl PartialEq for ViewedText<'_> {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        if self.is_inline() { self.view == other.view } else { self.text == other.text }
    }
}

impl Eq for ViewedText<'_> {}

impl Hash for ViewedText<'_> {
    #[inline]
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        if self.is_inline() { hasher.write_u128(*self.view) } else { hasher.write(self.text) }
    }
}

impl Ord for ViewedText<'_> {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        self.prefix().cmp(&other.prefix()).then_with(|| self.text.cmp(other.text))
    }
}

impl PartialOrd for ViewedText<'_> {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Value for ViewedText<'_> {
    fn plain_size(self) -> usize {
        size_of::<u32>() + self.text.len()
    }

    fn write_plain(values: &[Self], page: &mut Vec<u8>) {
        for value in values {
            page.extend_from_slice(&(value.text.len() as u32).to_le_bytes());
            page.extend_from_slice(value.text);
        }
    }

    fn bounds((min, max): (Self, Self)) -> (Vec<u8>, Vec<u8>) {
        let [min, max] = [min.text, max.text].map(String::from_utf8_lossy);
        (start_of(&min).into(), upper_bound(&max).into())
    }

    fn statistics(range: Option<(Self, Self)>, nulls: u64) -> Statistics {
        let (min, max) = range.map(Self::bounds).unzip();
        let is_exact = |bound: Option<Self>| bound.is_some_and(|bound| bound.text.len() <= BOUND_BYTES);
        let statistics =
            ValueStatistics::new(min.map(ByteArray::from), max.map(ByteArray::from), None, Some(nulls), false);
        let (min, max) = range.unzip();
        Statistics::ByteArray(statistics.with_min_is_exact(is_exact(min)).with_max_is_exact(is_exact(max)))
    }
}

fn start_of(text: &str) -> &str {
    &text[..text.floor_char_boundary(BOUND_BYTES)]
}

/// Of a long text, its start with the last letter raised that can be.
fn upper_bound(text: &str) -> String {
    let raised = |(end, letter): (usize, char)| Some(format!("{}{}", &text[..end], char::from_u32(letter as u32 + 1)?));
    let cut = (text.len() > BOUND_BYTES).then(|| start_of(text).char_indices().rev().find_map(raised));
    cut.flatten().unwrap_or_else(|| text.to_owned())
}
