//! A page stores no value for a NULL, so a row's value comes as many positions early as there are NULLs before it.

use arrow::buffer::NullBuffer;

/// For each byte of validity bits, how many of them are set below each bit.
const SET_BELOW: [[u8; 8]; 256] = {
    let (mut table, mut entry) = ([[0; 8]; 256], 0);
    while entry < 256 * 8 {
        table[entry / 8][entry % 8] = ((entry / 8) & ((1 << (entry % 8)) - 1)).count_ones() as u8;
        entry += 1;
    }
    table
};

/// Each row's position among the values. A NULL has that of a neighbour. The bits must start at a whole byte.
#[multiversion::multiversion(targets("x86_64+avx2+bmi2+popcnt"))]
pub fn find_positions(nulls: &NullBuffer, positions: &mut Vec<u32>) {
    let (mut next, last) = (0, (nulls.len() - nulls.null_count()).saturating_sub(1) as u32);
    positions.resize(nulls.len().next_multiple_of(8), 0);
    for (positions, byte) in positions.as_chunks_mut::<8>().0.iter_mut().zip(nulls.validity()) {
        for (position, below) in positions.iter_mut().zip(SET_BELOW[usize::from(*byte)]) {
            *position = (next + u32::from(below)).min(last);
        }
        next += byte.count_ones();
    }
    positions.truncate(nulls.len());
}
