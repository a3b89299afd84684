//! Finds all the fields of some CSV at once, 64 bytes at a time, so that only the wanted ones need be looked at.
//!
//! It counts quotes to tell which separators are within a field. That is right only if every quote stands at the start
//! or end of a field, or is one of a pair. Other text gets no index, and `csv::Rows` reads it row by row.

use std::ops::Range;

use wide::u8x16;

use super::csv::Delimiter;
use crate::error::Result;
use crate::runtime::checkpoint;

pub(super) const BLOCK_BYTES: usize = 64;
const CHECKPOINT_BLOCKS: usize = 4096;

/// A bit for each byte of a block.
pub(super) struct Marks {
    pub separators: u64,
    line_ends: u64,
    quotes: u64,
}

impl Marks {
    #[inline(always)]
    pub fn of(block: &[u8; BLOCK_BYTES], delimiter: u8) -> Self {
        let mut marks = Self { separators: 0, line_ends: 0, quotes: 0 };
        for (position, bytes) in block.as_chunks::<16>().0.iter().enumerate() {
            let equal = |byte: u8| u8x16::from_array(*bytes).simd_eq(u8x16::splat(byte));
            let bits = |flags: u8x16| u64::from(flags.to_bitmask()) << (16 * position);
            let line_ends = equal(b'\n') | equal(b'\r');
            marks.separators |= bits(line_ends | equal(delimiter));
            marks.line_ends |= bits(line_ends);
            marks.quotes |= bits(equal(b'"'));
        }
        marks
    }
}

/// The whole blocks of a text, and its rest. Line feeds fill that up, since the end of the text ends a row too.
pub(super) fn blocks(text: &[u8]) -> (&[[u8; BLOCK_BYTES]], [u8; BLOCK_BYTES]) {
    let (blocks, rest) = text.as_chunks();
    let mut last = [b'\n'; BLOCK_BYTES];
    last[..rest.len()].copy_from_slice(rest);
    (blocks, last)
}

/// Each bit says whether an odd number of the bits up to it are set.
#[inline(always)]
fn prefix_parity(bits: u64) -> u64 {
    [1, 2, 4, 8, 16, 32].into_iter().fold(bits, |bits, shift| bits ^ (bits << shift))
}

pub(super) struct FieldIndex {
    /// Where each field starts. It ends a byte before the next.
    starts: Vec<u32>,
    /// For each line, the position among those of the field after its last.
    line_ends: std::vec::IntoIter<u32>,
    next_field: usize,
}

#[multiversion::multiversion(targets("x86_64+avx2+bmi1+bmi2+popcnt"))]
fn index(text: &[u8], delimiter: u8) -> Result<Option<FieldIndex>> {
    let mut starts = Vec::with_capacity(text.len() / 4 + BLOCK_BYTES);
    starts.push(0);
    let mut line_ends = Vec::new();
    // Of the last byte of the block before: all ones if it is within quotes, and one if it is a separator or a closing quote.
    let (mut was_quoted, mut was_separator, mut was_closing) = (0_u64, 1, 0);
    let (blocks, last) = blocks(text);
    for (number, block) in blocks.iter().chain([&last]).enumerate() {
        if number % CHECKPOINT_BLOCKS == 0 {
            checkpoint::check()?;
        }
        let marks = Marks::of(block, delimiter);
        let quoted = prefix_parity(marks.quotes) ^ was_quoted;
        let mut separators = marks.separators & !quoted;
        let opening = marks.quotes & quoted;
        let closing = marks.quotes & !quoted;
        let after_separator = separators << 1 | was_separator;
        let after_closing = closing << 1 | was_closing;
        if (opening & !(after_separator | after_closing)) | (after_closing & !(separators | opening)) != 0 {
            return Ok(None);
        }
        (was_quoted, was_separator, was_closing) = ((quoted >> 63).wrapping_neg(), separators >> 63, closing >> 63);

        let mut ends = marks.line_ends & !quoted;
        while ends != 0 {
            let fields_before = (separators & ((1 << ends.trailing_zeros()) - 1)).count_ones();
            line_ends.push(starts.len() as u32 + fields_before);
            ends &= ends - 1;
        }
        let length = starts.len() + separators.count_ones() as usize;
        let offset = (number * BLOCK_BYTES) as u32 + 1;
        // Sixteen at a time, since a loop of just the right length would be mispredicted in most blocks.
        while starts.len() < length {
            let mut some = [0; 16];
            for start in &mut some {
                *start = offset + separators.trailing_zeros();
                separators &= separators.wrapping_sub(1);
            }
            starts.extend_from_slice(&some);
        }
        starts.truncate(length);
    }
    Ok((was_quoted == 0).then(|| FieldIndex { starts, line_ends: line_ends.into_iter(), next_field: 0 }))
}

impl FieldIndex {
    pub fn of(text: &str, delimiter: Delimiter) -> Result<Option<Self>> {
        if delimiter.takes_spaces { Ok(None) } else { index(text.as_bytes(), delimiter.byte) }
    }

    /// The fields of the next line, which may be blank or lie after the text's end.
    #[inline(always)]
    pub fn next_line(&mut self) -> Option<Range<usize>> {
        let end = self.line_ends.next()? as usize;
        Some(std::mem::replace(&mut self.next_field, end)..end)
    }

    /// Where some adjacent fields are in the text, with their quotes.
    #[inline(always)]
    pub fn span(&self, fields: Range<usize>) -> Range<usize> {
        self.starts[fields.start] as usize..self.starts[fields.end] as usize - 1
    }
}
