//! Parquet's hybrid of repeated and bit-packed runs, in which levels and dictionary indices are stored.

use std::ops::Range;

use arrow::buffer::{BooleanBuffer, Buffer};

use super::unpack::{unpack, word_at};
use crate::format::parquet::thrift::varint;

/// A position among the runs. The page is passed to each call, and a `None` means that it ends too soon.
#[derive(Debug, Default)]
pub struct Hybrid {
    /// The runs that have not been begun.
    rest: Range<usize>,
    width: usize,
    left: usize,
    run: Run,
}

#[derive(Clone, Copy, Debug)]
enum Run {
    Repeated(u32),
    /// With the bit at which its next value starts.
    Packed(usize),
}

impl Default for Run {
    fn default() -> Self {
        Self::Repeated(0)
    }
}

impl Hybrid {
    pub fn new(bytes: Range<usize>, width: usize) -> Self {
        Self { rest: bytes, width, ..Self::default() }
    }

    /// Up to `most` values of one run.
    #[inline(always)]
    fn take(&mut self, page: &[u8], most: usize) -> Option<(Run, usize)> {
        while self.left == 0 {
            let mut bytes = page.get(self.rest.clone()).filter(|_| self.width <= 32)?;
            let header = match bytes.split_first() {
                Some((short, rest)) if *short < 0x80 => {
                    bytes = rest;
                    u64::from(*short)
                }
                _ => varint(&mut bytes)?,
            };
            let (count, start) = (usize::try_from(u32::try_from(header >> 1).ok()?).ok()?, self.rest.end - bytes.len());
            let length = if header & 1 == 1 {
                // Some writers leave out the padding of the last group.
                let length = bytes.len().min(count * self.width);
                let values = if length == count * self.width { 8 * count } else { 8 * length / self.width };
                (self.run, self.left) = (Run::Packed(8 * start), values);
                length
            } else {
                let value = bytes.get(..self.width.div_ceil(8))?;
                self.run = Run::Repeated(value.iter().rev().fold(0, |number, byte| number << 8 | u32::from(*byte)));
                self.left = count;
                value.len()
            };
            self.rest.start = start + length;
        }
        let (run, count) = (self.run, most.min(self.left));
        self.left -= count;
        if let Run::Packed(bit) = &mut self.run {
            *bit += count * self.width;
        }
        Some((run, count))
    }

    pub fn skip(&mut self, page: &[u8], mut count: usize) -> Option<()> {
        while count > 0 {
            count -= self.take(page, count)?.1;
        }
        Some(())
    }

    pub fn read(&mut self, page: &[u8], mut values: &mut [u32]) -> Option<()> {
        while !values.is_empty() {
            let (run, count) = self.take(page, values.len())?;
            let part = values.split_off_mut(..count)?;
            match run {
                Run::Repeated(value) => part.fill(value),
                Run::Packed(bit) => unpack(page, bit, self.width, part),
            }
        }
        Some(())
    }

    /// Reads values of one bit. The inner `None` means that all are ones.
    pub fn read_bits(&mut self, page: &[u8], count: usize) -> Option<Option<BooleanBuffer>> {
        let (mut bits, mut done) = (None, 0);
        while done < count {
            let (run, taken) = self.take(page, count - done)?;
            for step in (0..taken).step_by(56).take_while(|_| !matches!(run, Run::Repeated(1))) {
                let ones =
                    if let Run::Packed(bit) = run { word_at(page, (bit + step) / 8) >> ((bit + step) % 8) } else { 0 };
                let (zeros, position) = (!ones & ((1 << (taken - step).min(56)) - 1), done + step);
                let bits = bits.get_or_insert_with(|| vec![u8::MAX; count / 8 + 8]);
                let word = bits[position / 8..].first_chunk_mut()?;
                *word = (u64::from_le_bytes(*word) & !(zeros << (position % 8))).to_le_bytes();
            }
            done += taken;
        }
        Some(bits.map(|bits| BooleanBuffer::new(Buffer::from_vec(bits), 0, count)))
    }
}
