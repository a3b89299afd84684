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
                Run::Repeated(value) => {
                    part.fill(value);
                    let (bytes, count) = short_repeats(page.get(self.rest.clone())?, self.width, values);
                    self.rest.start += bytes;
                    values = &mut values[count..];
                }
                Run::Packed(bit) => unpack(page, bit, self.width, part),
            }
        }
        Some(())
    }

    /// Reads values of one bit. The inner `None` means that all are ones.
    pub fn read_bits(&mut self, page: &[u8], count: usize) -> Option<Option<BooleanBuffer>> {
        let mut zeros = Zeros::default();
        let mut done = 0;
        while done < count {
            let (run, taken) = self.take(page, count - done)?;
            if !matches!(run, Run::Repeated(1)) {
                zeros.0.resize(count / 64 + 2, 0);
                for step in (0..taken).step_by(56) {
                    let ones = match run {
                        Run::Packed(bit) => word_at(page, (bit + step) / 8) >> ((bit + step) % 8),
                        Run::Repeated(_) => 0,
                    };
                    zeros.add(done + step, !ones & ((1 << (taken - step).min(56)) - 1));
                }
            }
            done += taken;
            // Scattered NULLs make many short repeats, each of a one-byte header and its value.
            while !zeros.0.is_empty()
                && done + 64 <= count
                && let Some(&[header, value, ..]) = page.get(self.rest.clone())
                && header & 0x81 == 0
            {
                let length = usize::from(header >> 1);
                zeros.add(done, (u64::from(value != 1) << length) - u64::from(value != 1));
                done += length;
                self.rest.start += 2;
            }
        }
        let ones: Vec<_> = zeros.0.into_iter().map(|word| (!word).to_le()).collect();
        Some((!ones.is_empty()).then(|| BooleanBuffer::new(Buffer::from_vec(ones), 0, count)))
    }
}

/// A set bit for each zero that has been read.
#[derive(Default)]
struct Zeros(Vec<u64>);

impl Zeros {
    #[inline(always)]
    fn add(&mut self, position: usize, bits: u64) {
        let bits = u128::from(bits) << (position % 64);
        self.0[position / 64] |= bits as u64;
        self.0[position / 64 + 1] |= (bits >> 64) as u64;
    }
}

/// Reads the repeats of under 32 values with which the `runs` start. Each fills 32 slots, and the next overwrites those that
/// were too many, so that no branch depends on a length. Returns how many bytes and values it has read.
#[multiversion::multiversion(targets("x86_64+avx2+bmi2+popcnt"))]
fn short_repeats(runs: &[u8], width: usize, values: &mut [u32]) -> (usize, usize) {
    let value_bytes = width.div_ceil(8);
    let value_mask = (1 << (8 * value_bytes)) - 1;
    let (mut read, mut done) = (0, 0);
    while let Some(run) = runs.get(read..).and_then(<[u8]>::first_chunk::<8>)
        && let Some(slots) = values.get_mut(done..).and_then(<[u32]>::first_chunk_mut::<32>)
        && run[0] & 0xc1 == 0
    {
        *slots = [(u64::from_le_bytes(*run) >> 8 & value_mask) as u32; 32];
        read += 1 + value_bytes;
        done += usize::from(run[0] >> 1);
    }
    (read, done)
}
