//! Normalized keys: each row's sort keys as one string of bits, which compares as the row does.
//!
//! Numbers and short texts take only as many bits as their values differ in. From the first key of any other kind on,
//! the rest is in Arrow's row format.
//!
//! Rows are sorted as 64-bit *entries*. An entry has the row's number in its low bits, and above that as much of the
//! key as fits. Where entries tie, the next bits of their keys are loaded. A *depth* is a position in the key, in bits.

use arrow::array::{Array, ArrayRef};
use arrow::buffer::{NullBuffer, ScalarBuffer};
use arrow::compute::SortOptions;
use arrow::row::{RowConverter, Rows, SortField};

use super::words::{as_bytes, has_words, is_text, word_at, words_of};
use crate::batch::{BLOCK_ROWS, locate};
use crate::error::Result;
use crate::runtime::checkpoint;

const MOST_PACKED_TEXT_BYTES: usize = 32;
/// Looking further ahead for a difference could be in vain again and again.
const MOST_SKIPPED_BYTES: usize = 256;

/// One word of a key, in all blocks.
struct Digit {
    blocks: Vec<ScalarBuffer<i64>>,
    /// All ones if the order is descending.
    flip: i64,
    least: i64,
    /// All words agree in so many low bits.
    shift: usize,
    bits: usize,
}

impl Digit {
    /// `None` if all words are equal.
    fn new(blocks: Vec<ScalarBuffer<i64>>, is_descending: bool) -> Result<Option<Self>> {
        let first = blocks[0][0];
        let (mut least, mut most, mut varying) = (first, first, 0);
        for block in &blocks {
            checkpoint::check()?;
            (least, most, varying) = widen_range(block, first, (least, most, varying));
        }
        if varying == 0 {
            return Ok(None);
        }
        let shift = varying.trailing_zeros() as usize;
        let bits = (most.abs_diff(least) >> shift).ilog2() as usize + 1;
        let (flip, least) = if is_descending { (-1, !most) } else { (0, least) };
        Ok(Some(Self { blocks, flip, least, shift, bits }))
    }
}

/// Also finds the bits in which any word differs from the `first`.
#[multiversion::multiversion(targets("x86_64+avx2+bmi2+popcnt"))]
fn widen_range(words: &[i64], first: i64, (mut least, mut most, mut varying): (i64, i64, i64)) -> (i64, i64, i64) {
    for word in words {
        (least, most, varying) = (least.min(*word), most.max(*word), varying | word ^ first);
    }
    (least, most, varying)
}

pub struct SortKeys {
    digits: Vec<Digit>,
    /// Of all digits.
    packed_bits: usize,
    /// For each block, the keys after the digits. Empty if there are none.
    tails: Vec<Rows>,
    /// How many bits of an entry number the row.
    pub row_bits: usize,
}

impl SortKeys {
    /// `blocks` has each block's keys. There must be a block, and each must have rows.
    pub fn new(blocks: &[Vec<ArrayRef>], directions: &[SortOptions]) -> Result<Self> {
        let (mut digits, mut packed) = (Vec::new(), 0);
        for (key, direction) in directions.iter().enumerate() {
            let Some(more) = digits_of(&blocks.iter().map(|keys| &keys[key]).collect::<Vec<_>>(), *direction)? else {
                break;
            };
            digits.extend(more);
            packed += 1;
        }
        let mut tails = Vec::new();
        if packed < directions.len() {
            let field = |key: usize| SortField::new_with_options(blocks[0][key].data_type().clone(), directions[key]);
            let converter = RowConverter::new((packed..directions.len()).map(field).collect())?;
            for keys in blocks {
                checkpoint::check()?;
                tails.push(converter.convert_columns(&keys[packed..])?);
            }
        }
        let row_bits = (blocks.len() * BLOCK_ROWS).next_power_of_two().ilog2() as usize;
        Ok(Self { packed_bits: digits.iter().map(|digit| digit.bits).sum(), digits, tails, row_bits })
    }

    #[inline]
    pub fn row_of(&self, entry: u64) -> u32 {
        (entry & ((1 << self.row_bits) - 1)) as u32
    }

    /// What is left of a key, from a depth beyond the digits.
    #[inline]
    pub fn tail(&self, entry: u64, depth: usize) -> &[u8] {
        let (block, offset) = locate(self.row_of(entry));
        self.tails[block].row(offset).data().get((depth - self.packed_bits) / 8..).unwrap_or_default()
    }

    pub fn is_in_tail(&self, depth: usize) -> bool {
        depth >= self.packed_bits
    }

    pub fn have_all_ended(&self, depth: usize) -> bool {
        self.is_in_tail(depth) && self.tails.is_empty()
    }

    /// No key is the start of another, so this holds for all entries that have tied with this one, or for none.
    pub fn has_ended(&self, entry: u64, depth: usize) -> bool {
        self.is_in_tail(depth) && (self.tails.is_empty() || self.tail(entry, depth).is_empty())
    }

    /// A depth up to which these entries' keys agree, given that they do up to `depth`.
    pub fn skip_common(&self, entries: &[u64], depth: usize) -> Result<usize> {
        if !self.is_in_tail(depth) {
            return Ok(depth);
        }
        let first = self.tail(entries[0], depth);
        let mut common = &first[..first.len().min(MOST_SKIPPED_BYTES)];
        for (index, entry) in entries.iter().enumerate().skip(1) {
            let own = self.tail(*entry, depth);
            if !own.starts_with(common) {
                common = &common[..own.iter().zip(common).take_while(|(own, other)| own == other).count()];
            }
            if common.is_empty() {
                break;
            }
            if index % BLOCK_ROWS == 0 {
                checkpoint::check()?;
            }
        }
        Ok(depth + 8 * common.len())
    }

    /// Gives the entries the bits of their keys from `depth` on, and returns the depth after those.
    pub fn load(&self, entries: &mut [u64], depth: usize) -> usize {
        let (row_mask, room) = ((1 << self.row_bits) - 1, 64 - self.row_bits);
        if self.is_in_tail(depth) {
            let bits = room / 8 * 8;
            for entry in entries {
                *entry = word_at(self.tail(*entry, depth), 0) & !(u64::MAX >> bits) | *entry & row_mask;
            }
            return depth + bits;
        }
        let end = self.packed_bits.min(depth + room);
        let (mut digit_end, mut kept) = (0, row_mask);
        for Digit { blocks, flip, least, shift, bits } in &self.digits {
            let from = digit_end.max(depth);
            digit_end += bits;
            let to = digit_end.min(end);
            if from >= to {
                continue;
            }
            let (dropped, mask, position) = (shift + digit_end - to, (1 << (to - from)) - 1, 64 - (to - depth));
            for entry in &mut *entries {
                let (block, offset) = locate((*entry & row_mask) as u32);
                let value = (blocks[block][offset] ^ flip).wrapping_sub(*least) as u64;
                *entry = (value >> dropped & mask) << position | *entry & kept;
            }
            kept = u64::MAX;
        }
        end
    }
}

/// Of one key, given in blocks. `None` if it cannot be packed.
fn digits_of(blocks: &[&ArrayRef], direction: SortOptions) -> Result<Option<Vec<Digit>>> {
    let data_type = blocks[0].data_type();
    let mut text_bytes = 0;
    for block in blocks.iter().filter(|_| is_text(data_type)) {
        checkpoint::check()?;
        text_bytes = as_bytes(block)?.lengths().fold(text_bytes, u32::max);
    }
    if !has_words(data_type) || text_bytes as usize > MOST_PACKED_TEXT_BYTES {
        return Ok(None);
    }
    let mut words: Vec<Vec<ScalarBuffer<i64>>> = Vec::new();
    for block in blocks {
        checkpoint::check()?;
        let own = words_of(block, text_bytes as usize)?;
        words.resize_with(own.len(), Vec::new);
        words.iter_mut().zip(own).for_each(|(all, own)| all.push(own));
    }
    let mut digits = Vec::new();
    if blocks.iter().any(|block| block.null_count() > 0) {
        digits.extend(Digit::new(validity(blocks)?, !direction.nulls_first)?);
        words.iter_mut().try_for_each(|word| level_nulls(word, blocks))?;
    }
    for word in words {
        digits.extend(Digit::new(word, direction.descending)?);
    }
    Ok(Some(digits))
}

/// Zero for a NULL, and else one.
fn validity(blocks: &[&ArrayRef]) -> Result<Vec<ScalarBuffer<i64>>> {
    let ones: ScalarBuffer<i64> = vec![1; BLOCK_ROWS].into();
    let of_block = |block: &&ArrayRef| {
        checkpoint::check()?;
        Ok(block.nulls().map_or_else(|| ones.clone(), |nulls| nulls.iter().map(i64::from).collect()))
    };
    blocks.iter().map(of_block).collect()
}

/// Gives all NULLs the word of one value, so that they tie and do not widen the range.
fn level_nulls(words: &mut [ScalarBuffer<i64>], blocks: &[&ArrayRef]) -> Result<()> {
    let first_valid = |block: &ArrayRef| block.nulls().map_or(Some(0), |nulls| nulls.valid_indices().next());
    let filler = words.iter().zip(blocks).find_map(|(words, block)| Some(words[first_valid(block)?])).unwrap_or(0);
    for (words, nulls) in words.iter_mut().zip(blocks).filter_map(|(words, block)| Some((words, block.nulls()?))) {
        checkpoint::check()?;
        let mut levelled = words.to_vec();
        (!NullBuffer::inner(nulls)).set_indices().for_each(|row| levelled[row] = filler);
        *words = levelled.into();
    }
    Ok(())
}
