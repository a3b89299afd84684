//! Unpacks numbers of a fixed width in bits.

/// Beyond the page's end it has zeros.
#[inline(always)]
pub fn word_at(page: &[u8], byte: usize) -> u64 {
    let rest = page.get(byte..).unwrap_or_default();
    let short = || rest.iter().rev().fold(0, |word, byte| word << 8 | u64::from(*byte));
    rest.first_chunk().map_or_else(short, |word| u64::from_le_bytes(*word))
}

pub fn unpack(page: &[u8], mut bit: usize, width: usize, mut values: &mut [u32]) {
    let unpack_one = |bit: usize| (word_at(page, bit / 8) >> (bit % 8) & ((1 << width) - 1)) as u32;
    while !bit.is_multiple_of(8)
        && let Some(value) = values.split_off_first_mut()
    {
        *value = unpack_one(bit);
        bit += width;
    }
    let done = unpack_groups(page.get(bit / 8..).unwrap_or_default(), width, values.as_chunks_mut().0);
    for (index, value) in values.iter_mut().enumerate().skip(8 * done) {
        *value = unpack_one(bit + index * width);
    }
}

/// Unpacks groups of eight until the end of the bytes is near. Returns how many.
fn unpack_groups(bytes: &[u8], width: usize, groups: &mut [[u32; 8]]) -> usize {
    #[cfg(target_arch = "x86_64")]
    if (1..=avx2::MOST_WIDTH).contains(&width) && is_x86_feature_detected!("avx2") {
        // SAFETY: the CPU has AVX2.
        return unsafe { avx2::unpack_groups(bytes, width, groups) };
    }
    macro_rules! by_width {
        ($($width:literal)*) => {
            match width {
                $($width => groups_of_width::<$width>(bytes, groups),)*
                _ => 0,
            }
        };
    }
    by_width!(1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31 32)
}

fn groups_of_width<const WIDTH: usize>(bytes: &[u8], groups: &mut [[u32; 8]]) -> usize {
    let groups = bytes.windows(WIDTH + 8).step_by(WIDTH).zip(groups);
    let done = groups.len();
    for (bytes, group) in groups {
        for (index, value) in group.iter_mut().enumerate() {
            let word = bytes[index * WIDTH / 8..].first_chunk().map_or(0, |word| u64::from_le_bytes(*word));
            *value = (word >> (index * WIDTH % 8) & ((1 << WIDTH) - 1)) as u32;
        }
    }
    done
}

/// One shuffle gives each of eight lanes the four bytes that hold its value. docs/benchmarks.md has the gain.
#[cfg(target_arch = "x86_64")]
mod avx2 {
    use std::arch::x86_64::*;

    /// With up to seven bits before it, a value must fit in a lane.
    pub const MOST_WIDTH: usize = 25;

    #[target_feature(enable = "avx2")]
    pub fn unpack_groups(bytes: &[u8], width: usize, groups: &mut [[u32; 8]]) -> usize {
        // The upper four lanes are filled from the byte in which the fifth value starts.
        let (upper, lanes) = (width / 2, _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
        let skipped = _mm256_set_m128i(_mm_set1_epi32(8 * upper as i32), _mm_setzero_si128());
        let bits = _mm256_sub_epi32(_mm256_mullo_epi32(lanes, _mm256_set1_epi32(width as i32)), skipped);
        let first_bytes = _mm256_mullo_epi32(_mm256_srli_epi32::<3>(bits), _mm256_set1_epi32(0x0101_0101));
        let shuffle = _mm256_add_epi32(first_bytes, _mm256_set1_epi32(0x0302_0100));
        let (shifts, mask) = (_mm256_and_si256(bits, _mm256_set1_epi32(7)), _mm256_set1_epi32((1 << width) - 1));
        for (done, group) in groups.iter_mut().enumerate() {
            let Some(bytes) = bytes.get(done * width..done * width + upper + 16) else { return done };
            // SAFETY: 16 bytes follow both the start of `bytes` and `upper`, and a group has 32. None need be aligned.
            unsafe {
                let packed = _mm256_loadu2_m128i(bytes.as_ptr().add(upper).cast(), bytes.as_ptr().cast());
                let values = _mm256_and_si256(_mm256_srlv_epi32(_mm256_shuffle_epi8(packed, shuffle), shifts), mask);
                _mm256_storeu_si256(group.as_mut_ptr().cast(), values);
            }
        }
        groups.len()
    }
}
