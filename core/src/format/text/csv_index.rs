//! Finds all the fields of some CSV at once, 64 bytes at a time, so that only the wanted ones need be looked at.
//!
//! It counts quotes to tell which separators are within a field. That is right only if every quote stands at the start
//! or end of a field, or is one of a pair. From any other quote on, `csv::Rows` reads the text row by row.

use std::ops::Range;

use wide::u8x16;

use crate::kernels::collect::extend_inline;

pub(super) const BLOCK_BYTES: usize = 64;
/// So many are indexed at a time, which keeps the index in the processor's cache.
const WINDOW_BLOCKS: usize = 256;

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

/// Of a window of whole lines, which moves through a text.
#[derive(Default)]
pub(super) struct FieldIndex {
    /// Where each field starts. It ends a byte before the next.
    starts: Vec<u32>,
    /// For each line, the position among those of the field after its last.
    line_ends: Vec<u32>,
    next_line: usize,
    next_field: usize,
}

/// The text has a quote that the index cannot account for, in or after the line that starts here.
pub(super) struct Irregular(pub usize);

/// Indexes at least the line at `start`. Returns whether the quotes allow that.
#[multiversion::multiversion(targets("x86_64+avx2+bmi1+bmi2+popcnt"))]
fn index(text: &[u8], start: usize, delimiter: u8, starts: &mut Vec<u32>, line_ends: &mut Vec<u32>) -> bool {
    starts.push(start as u32);
    // Of the last byte of the block before: all ones if it is within quotes, and one if it is a separator or a closing quote.
    let (mut was_quoted, mut was_separator, mut was_closing) = (0_u64, 1, 0);
    let (blocks, last) = blocks(&text[start..]);
    for (number, block) in blocks.iter().chain([&last]).enumerate() {
        if number >= WINDOW_BLOCKS && !line_ends.is_empty() {
            return true;
        }
        let marks = Marks::of(block, delimiter);
        let quoted = prefix_parity(marks.quotes) ^ was_quoted;
        let mut separators = marks.separators & !quoted;
        let opening = marks.quotes & quoted;
        let closing = marks.quotes & !quoted;
        let after_separator = separators << 1 | was_separator;
        let after_closing = closing << 1 | was_closing;
        if (opening & !(after_separator | after_closing)) | (after_closing & !(separators | opening)) != 0 {
            return false;
        }
        (was_quoted, was_separator, was_closing) = ((quoted >> 63).wrapping_neg(), separators >> 63, closing >> 63);

        let mut ends = marks.line_ends & !quoted;
        while ends != 0 {
            let fields_before = (separators & ((1 << ends.trailing_zeros()) - 1)).count_ones();
            line_ends.push(starts.len() as u32 + fields_before);
            ends &= ends - 1;
        }
        let length = starts.len() + separators.count_ones() as usize;
        let offset = (start + number * BLOCK_BYTES) as u32 + 1;
        // Twelve at a time, since a loop of just the right length would be mispredicted in most blocks.
        while starts.len() < length {
            let next_start = |_| {
                let start = offset + separators.trailing_zeros();
                separators &= separators.wrapping_sub(1);
                start
            };
            extend_inline(starts, (0..12).map(next_start));
        }
        starts.truncate(length);
    }
    was_quoted == 0
}

impl FieldIndex {
    /// The fields of the next line, which may be blank. Each call must have the same text.
    #[inline(always)]
    pub fn next_line(&mut self, text: &str, delimiter: u8) -> Result<Option<Range<usize>>, Irregular> {
        let start = self.starts.get(self.next_field).map_or(0, |start| *start as usize);
        if start >= text.len() {
            return Ok(None);
        }
        if self.next_line == self.line_ends.len() {
            self.starts.clear();
            self.line_ends.clear();
            (self.next_line, self.next_field) = (0, 0);
            if !index(text.as_bytes(), start, delimiter, &mut self.starts, &mut self.line_ends) {
                return Err(Irregular(start));
            }
        }
        let end = self.line_ends[self.next_line] as usize;
        self.next_line += 1;
        Ok(Some(std::mem::replace(&mut self.next_field, end)..end))
    }

    /// Where some adjacent fields are in the text, with their quotes.
    #[inline(always)]
    pub fn span(&self, fields: Range<usize>) -> Range<usize> {
        self.starts[fields.start] as usize..self.starts[fields.end] as usize - 1
    }
}
