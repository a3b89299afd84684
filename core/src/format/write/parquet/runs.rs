//! Parquet's hybrid of repeated and bit-packed runs, in which dictionary ids and definition levels are stored.

use arrow::array::{Array, ArrayRef, BooleanBufferBuilder};

/// The longest bit-packed run whose header is one byte.
const RUN_VALUES: usize = 63 * 8;

fn write_header(count: usize, is_packed: bool, page: &mut Vec<u8>) {
    let mut rest = count << 1 | usize::from(is_packed);
    while rest >= 0x80 {
        page.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    page.push(rest as u8);
}

/// Of a dictionary with so many `entries`.
pub(super) fn write_ids(ids: &[u16], entries: usize, page: &mut Vec<u8>) {
    let bits = entries.next_power_of_two().ilog2().max(1) as usize;
    page.push(bits as u8);
    for run in ids.chunks(RUN_VALUES) {
        if run.iter().all(|id| *id == run[0]) {
            write_header(run.len(), false, page);
            page.extend_from_slice(&run[0].to_le_bytes()[..bits.div_ceil(8)]);
            continue;
        }
        write_header(run.len().div_ceil(8), true, page);
        let (groups, rest) = run.as_chunks::<8>();
        let padded = (!rest.is_empty()).then(|| std::array::from_fn(|place| rest.get(place).copied().unwrap_or(0)));
        for group in groups.iter().chain(&padded) {
            let half = |ids: &[u16]| u128::from(ids.iter().rfold(0, |packed, id| packed << bits | u64::from(*id)));
            let end = page.len() + bits;
            // Copying a fixed size takes no call.
            page.extend_from_slice(&(half(&group[..4]) | half(&group[4..]) << (4 * bits)).to_le_bytes());
            page.truncate(end);
        }
    }
}

/// Which rows of a flat column have a value. The levels' length comes before them.
pub(super) fn write_levels(arrays: &[ArrayRef], page: &mut Vec<u8>) {
    let (mut levels, rows) = (Vec::new(), arrays.iter().map(|array| array.len()).sum());
    if arrays.iter().all(|array| array.null_count() == 0) {
        write_header(rows, false, &mut levels);
        levels.push(1);
    } else {
        let mut validity = BooleanBufferBuilder::new(rows);
        for array in arrays {
            match array.nulls() {
                Some(nulls) => validity.append_buffer(nulls.inner()),
                None => validity.append_n(array.len(), true),
            }
        }
        write_header(rows.div_ceil(8), true, &mut levels);
        levels.extend_from_slice(validity.as_slice());
    }
    page.extend_from_slice(&(levels.len() as u32).to_le_bytes());
    page.append(&mut levels);
}
