//! A growing set of row numbers, such as the rows that start a partition, as a bitmap that can be counted and searched.

use std::ops::Range;

use arrow::buffer::BooleanBuffer;

use crate::batch::slices;

pub struct Marks {
    /// The last has the bit of the next row to come.
    words: Vec<u64>,
    /// For each word, how many marks come before it.
    before: Vec<usize>,
    forgotten_words: usize,
    rows: usize,
}

impl Default for Marks {
    fn default() -> Self {
        Self { words: vec![0], before: vec![0], forgotten_words: 0, rows: 0 }
    }
}

impl Marks {
    pub fn push(&mut self, are_marked: &BooleanBuffer) {
        for (rows, bits) in slices(are_marked.len(), 64).zip(are_marked.bit_chunks().iter_padded()) {
            let (last, used) = (self.words.len() - 1, self.rows % 64);
            self.words[last] |= bits << used;
            if used + rows.len() >= 64 {
                self.before.push(self.before[last] + self.words[last].count_ones() as usize);
                self.words.push(bits.unbounded_shr(64 - used as u32));
            }
            self.rows += rows.len();
        }
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.words[..]) + size_of_val(&self.before[..])
    }

    pub fn forget_before(&mut self, row: usize) {
        let words = row / 64 - self.forgotten_words;
        if words > self.words.len() / 2 {
            self.words.drain(..words);
            self.before.drain(..words);
            self.forgotten_words += words;
        }
    }

    pub fn has(&self, row: usize) -> bool {
        self.words[row / 64 - self.forgotten_words] >> (row % 64) & 1 == 1
    }

    pub fn count(&self) -> usize {
        self.count_before(self.rows)
    }

    pub fn count_before(&self, row: usize) -> usize {
        let word = row / 64 - self.forgotten_words;
        self.before[word] + (self.words[word] & !(u64::MAX << (row % 64))).count_ones() as usize
    }

    /// The row of the mark that has `index` marks before it, or else the end of the rows. It must not be forgotten.
    pub fn row_of(&self, index: usize) -> usize {
        if index >= self.count() {
            return self.rows;
        }
        let word = self.before.partition_point(|before| *before <= index) - 1;
        let bits = (self.before[word]..index).fold(self.words[word], |bits, _| bits & (bits - 1));
        (self.forgotten_words + word) * 64 + bits.trailing_zeros() as usize
    }

    /// From the last mark up to a row until the next mark, or the end of the rows so far.
    pub fn span_of(&self, row: usize) -> Range<usize> {
        let next = self.count_before(row + 1);
        self.row_of(next - 1)..self.row_of(next)
    }

    /// `span_of` each row. There must be a row.
    pub fn spans_of(&self, rows: Range<usize>) -> Vec<Range<usize>> {
        // A pass in each direction, without a branch on the marks, which nothing predicts.
        let (mut start, mut end) = (self.span_of(rows.start).start, self.span_of(rows.end - 1).end);
        let with_start = |row| {
            start = std::hint::select_unpredictable(self.has(row), row, start);
            start..0
        };
        let mut spans: Vec<_> = rows.clone().map(with_start).collect();
        for (span, row) in spans.iter_mut().zip(rows).rev() {
            span.end = end;
            end = std::hint::select_unpredictable(span.start == row, row, end);
        }
        spans
    }
}
