//! Parquet's hybrid of repeated and bit-packed runs, in which levels and dictionary indices are stored.

use std::ops::Range;

use arrow::buffer::{BooleanBuffer, Buffer};

use super::header::varint;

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
                let (zeros, place) = (!ones & ((1 << (taken - step).min(56)) - 1), done + step);
                let bits = bits.get_or_insert_with(|| vec![u8::MAX; count / 8 + 8]);
                let word = bits[place / 8..].first_chunk_mut()?;
                *word = (u64::from_le_bytes(*word) & !(zeros << (place % 8))).to_le_bytes();
            }
            done += taken;
        }
        Some(bits.map(|bits| BooleanBuffer::new(Buffer::from_vec(bits), 0, count)))
    }
}

/// Beyond the page's end it has zeros.
#[inline(always)]
fn word_at(page: &[u8], byte: usize) -> u64 {
    let rest = page.get(byte..).unwrap_or_default();
    rest.first_chunk().map_or_else(
        || rest.iter().rev().fold(0, |word, byte| word << 8 | u64::from(*byte)),
        |word| u64::from_le_bytes(*word),
    )
}

fn unpack(page: &[u8], mut bit: usize, width: usize, mut values: &mut [u32]) {
    let unpack_one = |bit: usize| (word_at(page, bit / 8) >> (bit % 8) & ((1 << width) - 1)) as u32;
    while !bit.is_multiple_of(8)
        && let Some(value) = values.split_off_first_mut()
    {
        *value = unpack_one(bit);
        bit += width;
    }
    macro_rules! by_width {
        ($($width:literal)*) => {
            match width {
                $($width => unpack_groups::<$width>(&page[bit / 8..], values),)*
                _ => 0,
            }
        };
    }
    let done = by_width!(1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31 32);
    for (place, value) in values.iter_mut().enumerate().skip(done) {
        *value = unpack_one(bit + place * width);
    }
}

/// Unpacks groups of eight for as long as a whole word can be read for each value. Returns how many values that made.
fn unpack_groups<const WIDTH: usize>(bytes: &[u8], values: &mut [u32]) -> usize {
    let groups = bytes.windows(WIDTH + 8).step_by(WIDTH).zip(values.as_chunks_mut::<8>().0);
    let done = 8 * groups.len();
    for (bytes, group) in groups {
        for (place, value) in group.iter_mut().enumerate() {
            let word = bytes[place * WIDTH / 8..].first_chunk().map_or(0, |word| u64::from_le_bytes(*word));
            *value = (word >> (place * WIDTH % 8) & ((1 << WIDTH) - 1)) as u32;
        }
    }
    done
}
