//! A page stores no value for a NULL, so a row's value comes as many positions early as there are NULLs before it.
//!
//! The validity bits given to these functions must start at a whole byte.

use arrow::buffer::{BooleanBuffer, NullBuffer};

use super::unpack::word_at;

/// For each byte of validity bits, how many of them are set below each bit.
const SET_BELOW: [[u8; 8]; 256] = {
    let (mut table, mut entry) = ([[0; 8]; 256], 0);
    while entry < 256 * 8 {
        table[entry / 8][entry % 8] = ((entry / 8) & ((1 << (entry % 8)) - 1)).count_ones() as u8;
        entry += 1;
    }
    table
};

fn last_position(nulls: &NullBuffer) -> u32 {
    (nulls.len() - nulls.null_count()).saturating_sub(1) as u32
}

/// Each row's position among the values. A NULL has that of a neighbour.
#[multiversion::multiversion(targets("x86_64+avx2+bmi2+popcnt"))]
pub fn all_positions(nulls: &NullBuffer, positions: &mut Vec<u32>) {
    let (mut next, last) = (0, last_position(nulls));
    positions.resize(nulls.len().next_multiple_of(8), 0);
    for (positions, byte) in positions.as_chunks_mut::<8>().0.iter_mut().zip(nulls.validity()) {
        for (position, below) in positions.iter_mut().zip(SET_BELOW[usize::from(*byte)]) {
            *position = (next + u32::from(below)).min(last);
        }
        next += byte.count_ones();
    }
    positions.truncate(nulls.len());
}

/// `all_positions` for only some rows. Returns which of those are NULL.
#[multiversion::multiversion(targets("x86_64+avx2+bmi2+popcnt"))]
pub fn positions_of(rows: &[u32], nulls: &NullBuffer, positions: &mut Vec<u32>) -> NullBuffer {
    // Each word of validity bits, with the number of values before it.
    let mut words = Vec::with_capacity(nulls.len().div_ceil(64));
    let mut before = 0;
    for byte in (0..nulls.len().div_ceil(8)).step_by(8) {
        let word = word_at(nulls.validity(), byte);
        words.push((word, before));
        before += word.count_ones();
    }
    let last = last_position(nulls);
    let mut valid = vec![0_u64; rows.len().div_ceil(64)];
    positions.resize(rows.len(), 0);
    for ((rows, positions), valid) in rows.chunks(64).zip(positions.chunks_mut(64)).zip(&mut valid) {
        let mut bits = 0;
        for (pick, (row, position)) in rows.iter().zip(positions).enumerate() {
            let (word, before) = words[*row as usize / 64];
            *position = (before + (word & ((1 << (row % 64)) - 1)).count_ones()).min(last);
            bits |= (word >> (row % 64) & 1) << pick;
        }
        *valid = bits.to_le();
    }
    NullBuffer::new(BooleanBuffer::new(valid.into(), 0, rows.len()))
}

/// Gives each row its value, and each NULL the `filler`.
pub fn spread(values: &[u32], nulls: &NullBuffer, filler: u32, rows: &mut Vec<u32>) {
    rows.resize(nulls.len(), 0);
    let (mut done, mut taken) = (0, 0);
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("popcnt") {
        // SAFETY: the CPU has both.
        (done, taken) = unsafe { avx2::spread(values, nulls.validity(), filler, rows.as_chunks_mut().0) };
    }
    for (row, slot) in rows.iter_mut().enumerate().skip(done) {
        let is_valid = nulls.is_valid(row);
        *slot = if is_valid { values[taken] } else { filler };
        taken += usize::from(is_valid);
    }
}

/// One permutation moves eight values to their rows. docs/benchmarks.md has the gain.
#[cfg(target_arch = "x86_64")]
mod avx2 {
    use std::arch::x86_64::*;

    /// Goes on until fewer than eight values are left. Returns how many rows it has filled, and from how many values.
    #[target_feature(enable = "avx2,popcnt")]
    pub fn spread(values: &[u32], validity: &[u8], filler: u32, groups: &mut [[u32; 8]]) -> (usize, usize) {
        let fillers = _mm256_set1_epi32(filler as i32);
        let to_sign_bit = _mm256_setr_epi32(31, 30, 29, 28, 27, 26, 25, 24);
        let (mut done, mut taken) = (0, 0);
        for (group, byte) in groups.iter_mut().zip(validity) {
            let Some(next) = values.get(taken..).and_then(<[u32]>::first_chunk::<8>) else { break };
            let below = i64::from_le_bytes(super::SET_BELOW[usize::from(*byte)]);
            let sources = _mm256_cvtepu8_epi32(_mm_cvtsi64_si128(below));
            let is_valid = _mm256_srai_epi32::<31>(_mm256_sllv_epi32(_mm256_set1_epi32(i32::from(*byte)), to_sign_bit));
            // SAFETY: `next` and `group` have 32 bytes each. Neither need be aligned.
            unsafe {
                let moved = _mm256_permutevar8x32_epi32(_mm256_loadu_si256(next.as_ptr().cast()), sources);
                _mm256_storeu_si256(group.as_mut_ptr().cast(), _mm256_blendv_epi8(fillers, moved, is_valid));
            }
            done += 8;
            taken += byte.count_ones() as usize;
        }
        (done, taken)
    }
}
