//! The decoders of a page's parts, each against a reference or against itself.

use rand::prelude::*;

use super::Target;
use super::files::good_files;
use alula_core::format::parquet::decode::hybrid::Hybrid;
use alula_core::format::parquet::decode::{header, snappy};
use alula_core::format::parquet::thrift::varint;

const MOST_PLAIN_BYTES: usize = 1 << 20;
const HYBRID_VALUES: usize = 600;

pub fn page_headers() -> Target {
    let mut good_inputs = Vec::new();
    for file in good_files() {
        let mut rest = &file.pages[..];
        while let Some(header) = header::parse(rest) {
            good_inputs.push([&[0], &rest[..header.length]].concat());
            rest = rest.get(header.length + header.stored_bytes..).unwrap_or_default();
        }
    }
    // The scan parses ever longer starts of a chunk, so a header must not depend on what follows it, or end sooner.
    let check = |input: &[u8]| {
        let bytes = input.get(1..).unwrap_or_default();
        let Some(whole) = header::parse(bytes) else { return };
        assert_eq!(format!("{:?}", header::parse(&bytes[..whole.length])), format!("{:?}", Some(whole)));
        assert!(header::parse(&bytes[..whole.length - 1]).is_none());
    };
    Target { good_inputs, check: Box::new(check) }
}

pub fn snappy() -> Target {
    let numbers = |bits: u32| {
        let mut random = StdRng::seed_from_u64(bits.into());
        (0..400).flat_map(|_| random.random_range(0..1_u64 << bits).to_le_bytes()).collect::<Vec<_>>()
    };
    let plain = good_files().into_iter().map(|file| file.pages).chain((1..48).step_by(4).map(numbers));
    let compress = |plain: Vec<u8>| [vec![0], snap::raw::Encoder::new().compress_vec(&plain).unwrap()].concat();
    let check = |input: &[u8]| {
        let stored = input.get(1..).unwrap_or_default();
        let length = snap::raw::decompress_len(stored).unwrap_or(1).clamp(1, MOST_PLAIN_BYTES);
        let mut ours = vec![0; length];
        let is_whole = snappy::decompress(stored, &mut ours).unwrap() == Some(length);
        let mut theirs = vec![0; length];
        let is_good = snap::raw::Decoder::new().decompress(stored, &mut theirs) == Ok(length);
        assert!(is_whole.then_some(ours) == is_good.then_some(theirs), "ours: {is_whole}; theirs: {is_good}");
    };
    Target { good_inputs: plain.map(compress).collect(), check: Box::new(check) }
}

/// An input is a width, how many values to skip, and the runs.
pub fn hybrid() -> Target {
    let mut random = StdRng::seed_from_u64(0);
    let mut good_input = |width: u8| {
        let mut input = vec![width, random.random()];
        for _ in 0..40 {
            let count = random.random_range(1..8);
            if random.random_bool(0.3) {
                input.push(count << 1 | 1);
                input.extend((0..count * width).map(|_| random.random::<u8>()));
            } else {
                let value = random.random_range(0..1_u64 << width);
                input.push(random.random_range(0..64) << 1);
                input.extend(&value.to_le_bytes()[..width.div_ceil(8).into()]);
            }
        }
        input
    };
    let good_inputs = (0..=32).chain([1; 8]).map(&mut good_input).collect();
    let check = |input: &[u8]| {
        let [width, skipped, runs @ ..] = input else { return };
        let width = usize::from(width % 33);
        let all = decode_bit_by_bit(runs, width);
        let skipped = all.len().min(usize::from(*skipped));
        let after_skip = || {
            let mut decoder = Hybrid::new(0..runs.len(), width);
            decoder.skip(runs, skipped).unwrap();
            decoder
        };
        let mut decoder = after_skip();
        let mut values = vec![u32::MAX; all.len() - skipped];
        decoder.read(runs, &mut values).unwrap();
        assert_eq!(values, all[skipped..]);
        assert!(all.len() == HYBRID_VALUES || decoder.read(runs, &mut [0]).is_none());
        if width == 1 {
            let bits = after_skip().read_bits(runs, values.len()).unwrap();
            let is_set = |index| bits.as_ref().is_none_or(|bits| bits.value(index));
            assert!(values.iter().enumerate().all(|(index, value)| is_set(index) == (*value == 1)));
        }
    };
    Target { good_inputs, check: Box::new(check) }
}

/// The first values, as far as the runs are whole.
fn decode_bit_by_bit(mut runs: &[u8], width: usize) -> Vec<u32> {
    let number = |bytes: &[u8], first_bit: usize, bits: usize| {
        let bit = |index: usize| bytes.get(index / 8).map(|byte| u32::from(byte >> (index % 8) & 1));
        (0..bits).map(|index| Some(bit(first_bit + index)? << index)).sum::<Option<u32>>()
    };
    let mut values = Vec::new();
    while let Some(header) = varint(&mut runs).filter(|header| header >> 1 <= u32::MAX.into()) {
        let count = (header >> 1) as usize;
        let wanted = HYBRID_VALUES - values.len();
        let length = if header & 1 == 1 {
            values.extend((0..8 * count).map_while(|index| number(runs, index * width, width)).take(wanted));
            count * width
        } else {
            values.extend(std::iter::repeat_n(number(runs, 0, width.next_multiple_of(8)), count.min(wanted)).flatten());
            width.div_ceil(8)
        };
        runs = runs.get(length..).unwrap_or_default();
    }
    values
}
