//! Splits CSV into rows of cells.
//!
//! A quote opens a field only at that field's start, so `5" disk` is plain text. A row ends at a line feed or a carriage
//! return outside quotes, and one whose fields are all empty is no row.

use std::borrow::Cow;

use memchr::{memchr, memrchr2};

use super::csv_index::{BLOCK_BYTES, Marks, blocks};

const QUOTE: u8 = b'"';

#[derive(Clone, Copy)]
pub(super) struct Delimiter {
    pub byte: u8,
    /// Spaces after it belong to it, as in `a, b`.
    pub takes_spaces: bool,
}

impl Delimiter {
    /// Whether a field starts at the end of this text, which starts with a row.
    fn ends(self, text: &[u8]) -> bool {
        let is_spaced = || text.iter().rfind(|byte| **byte != b' ') == Some(&self.byte);
        text.last().is_none_or(|last| [self.byte, b'\n', b'\r'].contains(last)) || (self.takes_spaces && is_spaced())
    }
}

/// The text of a cell, without its quotes.
#[inline(always)]
pub(super) fn unquote(cell: &str) -> Cow<'_, str> {
    match cell.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(inner) if memchr(QUOTE, inner.as_bytes()).is_some() => inner.replace("\"\"", "\"").into(),
        inner => inner.unwrap_or(cell).into(),
    }
}

/// The position after the quote that closes a field, from a position within it.
fn quoted_end(text: &[u8], mut position: usize) -> Option<usize> {
    loop {
        position += memchr(QUOTE, &text[position..])? + 1;
        if text.get(position) != Some(&QUOTE) {
            return Some(position);
        }
        position += 1;
    }
}

/// Finds where the last whole row ends, in a text that grows.
pub(super) struct Cutter {
    delimiter: Delimiter,
    /// The text before this has been searched, and this is outside quotes.
    searched: usize,
}

impl Cutter {
    pub fn new(delimiter: Delimiter) -> Self {
        Self { delimiter, searched: 0 }
    }

    /// The first row is at `start`. If this finds an end, the next call's text must begin there.
    pub fn cut(&mut self, text: &[u8], start: usize) -> Option<usize> {
        let mut position = self.searched.max(start);
        let mut row_end = None;
        while position < text.len() {
            let quote = memchr(QUOTE, &text[position..]).map_or(text.len(), |found| position + found);
            row_end = memrchr2(b'\n', b'\r', &text[position..quote]).map(|found| position + found + 1).or(row_end);
            let opens = quote < text.len() && self.delimiter.ends(&text[start..quote]);
            // A quote at the very end may be the first of two.
            match opens.then(|| quoted_end(text, quote + 1).filter(|end| *end < text.len())) {
                Some(Some(end)) => position = end,
                Some(None) => {
                    position = quote;
                    break;
                }
                None => position = text.len().min(quote + 1),
            }
        }
        self.searched = position - row_end.unwrap_or(0);
        row_end
    }
}

/// A bit for each byte that may end a field.
fn find_separators(text: &[u8], delimiter: u8) -> Vec<u64> {
    let (blocks, last) = blocks(text);
    blocks.iter().chain([&last]).map(|block| Marks::of(block, delimiter).separators).collect()
}

pub(super) struct Rows<'a> {
    text: &'a str,
    delimiter: Delimiter,
    separators: Vec<u64>,
    /// Where the next row starts.
    pub position: usize,
}

/// What is wrong with a row's quotes.
pub(super) type Fault = &'static str;

impl<'a> Rows<'a> {
    pub fn new(text: &'a str, delimiter: Delimiter) -> Self {
        Self { text, delimiter, separators: find_separators(text.as_bytes(), delimiter.byte), position: 0 }
    }

    /// The first at or after a position within the text, or at its end.
    #[inline(always)]
    fn next_separator(&self, position: usize) -> usize {
        let mut index = position / BLOCK_BYTES;
        let mut word = self.separators[index] & (u64::MAX << (position % BLOCK_BYTES));
        while word == 0 {
            index += 1;
            word = self.separators[index];
        }
        index * BLOCK_BYTES + word.trailing_zeros() as usize
    }

    /// Sets the `cells` to those of the next row, with their quotes. A row has at least one.
    pub fn next(&mut self, cells: &mut Vec<&'a str>) -> Option<Result<(), Fault>> {
        let bytes = self.text.as_bytes();
        let mut position = self.position;
        while position < bytes.len() {
            cells.clear();
            let mut outcome = Ok(());
            loop {
                let start = position;
                let cell_end = if bytes.get(start) == Some(&QUOTE) {
                    let closed = quoted_end(bytes, start + 1);
                    let end = closed.unwrap_or(bytes.len());
                    position = self.next_separator(end);
                    if closed.is_none() {
                        outcome = Err("a quote is left open");
                    } else if !bytes[end..position].trim_ascii().is_empty() {
                        outcome = Err("there is text after a closing quote");
                    }
                    end
                } else {
                    position = self.next_separator(start);
                    position
                };
                cells.push(&self.text[start..cell_end]);
                position += 1;
                if bytes.get(position - 1) != Some(&self.delimiter.byte) {
                    break;
                }
                while self.delimiter.takes_spaces && bytes.get(position) == Some(&b' ') {
                    position += 1;
                }
            }
            if cells.iter().any(|cell| !is_blank(cell)) {
                self.position = position.min(bytes.len());
                return Some(outcome);
            }
        }
        self.position = bytes.len();
        None
    }
}

pub(super) fn is_blank(cell: &str) -> bool {
    matches!(cell.trim_ascii_start(), "" | "\"\"")
}

/// How many cells there are up to the last that is not blank.
pub(super) fn filled_width(cells: &[&str]) -> usize {
    cells.iter().rposition(|cell| !is_blank(cell)).map_or(0, |last| last + 1)
}
