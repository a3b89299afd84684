//! Snappy's raw format, decompressed in steps with checkpoints between.
//!
//! In pages of text, literals and copies alternate at random, so the time goes to mispredicted branches. One fast loop
//! therefore treats both alike: it moves 32 bytes from a position picked without a branch. In pages of 64-bit numbers, nearly
//! every value is a literal of its low bytes and a copy of the rest, and another loop takes such a pair in one step.

use std::hint::select_unpredictable;

use crate::error::Result;
use crate::format::parquet::thrift::varint;
use crate::runtime::checkpoint;

const STEP_BYTES: usize = 256 << 10;
/// The fast loop stays this far from both ends: an element's tag, offset and 64 bytes fit.
const MARGIN: usize = 80;
/// So many bytes of pairs are measured at once.
const STRETCH: usize = 256;

/// How many bytes were written, or `None` if the source is malformed.
pub fn decompress(mut source: &[u8], target: &mut [u8]) -> Result<Option<usize>> {
    if varint(&mut source) != Some(target.len() as u64) {
        return Ok(None);
    }
    let (mut read, mut written, mut next_check) = (0, 0, STEP_BYTES);
    let mut misses = 0;
    while read < source.len() {
        (read, written) = pairs(source, read, target, written, next_check, &mut misses);
        if has_given_up(misses, written) {
            (read, written) = common_elements(source, read, target, written, next_check);
        }
        let Some(next) = one_element(source, read, target, written) else {
            return Ok(None);
        };
        (read, written) = next;
        if written >= next_check {
            checkpoint::check()?;
            next_check = written + STEP_BYTES;
        }
    }
    Ok(Some(written))
}

/// For each tag: the element's length, the bits that the tag adds to a copy's offset, and the mask of the offset's own
/// bytes. A rare kind has a length of zero.
const ELEMENTS: [(u8, u8, u16); 256] = {
    let (mut elements, mut tag) = ([(0, 0, 0); 256], 0);
    while tag < 256 {
        let upper = (tag >> 2) as u8;
        elements[tag] = match tag & 3 {
            0 if upper < 60 => (upper + 1, 0, 0),
            1 => ((upper & 7) + 4, upper >> 3, 0xff),
            2 => (upper + 1, 0, 0xffff),
            _ => (0, 0, 0),
        };
        tag += 1;
    }
    elements
};

/// Whether a page has shown that it is not made of pairs.
fn has_given_up(misses: usize, written: usize) -> bool {
    misses > 64 + written / 32
}

/// By a copy's tag, from high to low: the mask of its offset's own bytes, the bits that the tag adds to the offset, and the
/// tag of the literal with which it makes eight bytes. Where none does it is zero, which makes the offset zero.
const PARTNERS: [u32; 256] = {
    let (mut partners, mut tag) = ([0; 256], 0);
    while tag < 256 {
        if let (length @ 4..=7, high_bits, mask @ 1..) = ELEMENTS[tag] {
            partners[tag] = (mask as u32) << 16 | (high_bits as u32) << 8 | (7 - length as u32) << 2;
        }
        tag += 1;
    }
    partners
};

/// Goes on while most elements pair up as a literal and a copy of eight bytes together. Some source is left.
#[multiversion::multiversion(targets("x86_64+avx2+bmi2+popcnt"))]
fn pairs(
    source: &[u8],
    mut read: usize,
    target: &mut [u8],
    mut written: usize,
    pause: usize,
    misses: &mut usize,
) -> (usize, usize) {
    while !has_given_up(*misses, written)
        && written < pause
        && let Some(stretch) = source.get(read..).and_then(<[u8]>::first_chunk::<{ STRETCH + 9 }>)
    {
        // The length of a pair at every position, found side by side, so that the next pair waits for only one load.
        let mut lengths = [0_u8; STRETCH];
        for (position, length) in lengths.iter_mut().enumerate() {
            let after = |literal: usize| stretch[position + literal + 1] & 3;
            let (shorter, longer) = (
                select_unpredictable(stretch[position] & 4 == 0, after(1) + 3, after(2) + 4),
                select_unpredictable(stretch[position] & 4 == 0, after(3) + 5, after(4) + 6),
            );
            *length = select_unpredictable(stretch[position] & 8 == 0, shorter, longer);
        }
        let mut position = 0;
        while position < STRETCH {
            let pair = stretch[position..].first_chunk().map_or(0, |pair| u64::from_le_bytes(*pair));
            let literal_bits = 2 * (pair & 0xc) + 8;
            let copy = pair >> 8 >> literal_bits;
            let partner = PARTNERS[copy as usize & 0xff];
            let offset = ((copy >> 8) as u32 & partner >> 16 | partner & 0xff00) as usize;
            if pair as u8 == partner as u8
                && offset >= 8
                && let Some(window) = target.get_mut(written.wrapping_sub(offset)..written + 8)
                && let Some(&copied) = window.first_chunk()
                && let Some(word) = window.last_chunk_mut()
            {
                let from_copy = u64::MAX << literal_bits;
                *word = (u64::from_le_bytes(copied) & from_copy | (pair >> 8) & !from_copy).to_le_bytes();
                (position, written) = (position + usize::from(lengths[position]), written + 8);
                continue;
            }
            let next = one_common_element(source, read + position, target, written);
            *misses += 1;
            if next.1 == written {
                return next;
            }
            (position, written) = (next.0 - read, next.1);
        }
        read += position;
    }
    (read, written)
}

#[multiversion::multiversion(targets("x86_64+avx2+bmi2+popcnt"))]
fn common_elements(source: &[u8], read: usize, target: &mut [u8], written: usize, pause: usize) -> (usize, usize) {
    move_elements::<32>(source, read, target, written, pause)
}

/// It stays out of the loop over pairs, which needs its registers.
#[inline(never)]
fn one_common_element(source: &[u8], read: usize, target: &mut [u8], written: usize) -> (usize, usize) {
    move_elements::<16>(source, read, target, written, written + 1)
}

/// Goes on until an element is rare or malformed, an end is near, or `pause` bytes are written. Some source is left.
/// Most elements are moved as one block of so many bytes, which are at most 64.
#[inline(always)]
fn move_elements<const BLOCK: usize>(
    source: &[u8],
    mut read: usize,
    target: &mut [u8],
    mut written: usize,
    pause: usize,
) -> (usize, usize) {
    let (read_end, write_end) = (source.len().saturating_sub(MARGIN), target.len().saturating_sub(MARGIN).min(pause));
    let (source, target) = (source.as_ptr(), target.as_mut_ptr());
    if read >= read_end {
        return (read, written);
    }
    // SAFETY: `MARGIN` bytes follow both `read` and `written`, and no access goes beyond 72 of them. A copy starts
    // `offset` before `written`, which is checked to be within the target. Each block is loaded before it is stored.
    unsafe {
        let mut tag = usize::from(*source.add(read));
        while read < read_end && written < write_end {
            let (kind, upper, (length, high_bits, mask)) = (tag & 3, tag >> 2, ELEMENTS[tag & 0xff]);
            let (is_literal, length, at) = (kind == 0, usize::from(length), source.add(read));
            let offset = usize::from(high_bits) << 8
                | usize::from(u16::from_le_bytes(at.add(1).cast::<[u8; 2]>().read()) & mask);
            if offset > written {
                break;
            }
            let to = target.add(written);
            let from = select_unpredictable(is_literal, at.add(1), to.sub(offset).cast_const());
            let fits =
                |block: usize| length.wrapping_sub(1) < select_unpredictable(is_literal, block, offset.min(block));
            if fits(BLOCK) {
                to.cast::<[u8; BLOCK]>().write(from.cast::<[u8; BLOCK]>().read());
            } else if fits(64) {
                to.cast::<[u8; 64]>().write(from.cast::<[u8; 64]>().read());
            } else if length != 0 && (is_literal || offset >= 8) {
                for step in (0..length).step_by(8) {
                    to.add(step).cast::<[u8; 8]>().write(from.add(step).cast::<[u8; 8]>().read());
                }
            } else if length != 0 && offset != 0 {
                (0..length).for_each(|step| to.add(step).write_volatile(from.add(step).read()));
            } else {
                break;
            }
            // The next tag is loaded for both cases, so that the load does not wait for the choice. Volatile accesses keep
            // the compiler from undoing that, and above from vectorizing a loop of a few bytes.
            let tags = (at.add(upper + 2).read_volatile(), at.add(kind + 1).read_volatile());
            tag = select_unpredictable(is_literal, usize::from(tags.0), usize::from(tags.1));
            read += select_unpredictable(is_literal, upper + 2, kind + 1);
            written += length;
        }
    }
    (read, written)
}

fn one_element(source: &[u8], read: usize, target: &mut [u8], written: usize) -> Option<(usize, usize)> {
    let (tag, rest) = source.get(read..)?.split_first()?;
    let number = |bytes: usize| Some(rest.get(..bytes)?.iter().rev().fold(0, |n, byte| n << 8 | usize::from(*byte)));
    let upper = usize::from(tag >> 2);
    let (extra, length, offset) = match tag & 3 {
        0 => {
            let extra = upper.saturating_sub(59);
            let length = if extra == 0 { upper } else { number(extra)? } + 1;
            target.get_mut(written..written + length)?.copy_from_slice(rest.get(extra..extra + length)?);
            return Some((read + 1 + extra + length, written + length));
        }
        1 => (1, (upper & 7) + 4, (upper >> 3) << 8 | number(1)?),
        2 => (2, upper + 1, number(2)?),
        _ => (4, upper + 1, number(4)?),
    };
    let window = target.get_mut(written.checked_sub(offset).filter(|_| offset > 0)?..written + length)?;
    let mut done = offset;
    while done < window.len() {
        let count = done.min(window.len() - done);
        window.copy_within(..count, done);
        done += count;
    }
    Some((read + 1 + extra, written + length))
}
