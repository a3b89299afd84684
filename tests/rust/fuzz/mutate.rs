//! Random damage to a good input. Its first byte is left alone, since targets choose by it what the rest is.

use rand::prelude::*;

/// The limits of the widths that formats use, as fixed numbers and as varints.
const EXTREME_BYTES: [&[u8]; 6] =
    [&[0], &[0xff], &[0x80], &[0xff, 0xff, 0xff, 0x7f], &[0xfe, 0xff, 0xff, 0xff, 0x0f], &[0xff; 10]];

const EXTREME_WORDS: [&str; 14] = [
    "NULL",
    "0",
    "-1",
    "9223372036854775807",
    "-9223372036854775808",
    "1e308",
    "''",
    "'é'",
    "[]",
    "*",
    "(",
    ")",
    "DATE '9999-12-31'",
    "INTERVAL '2147483647 months'",
];

pub fn bytes(good_inputs: &[Vec<u8>], random: &mut StdRng) -> Vec<u8> {
    let mut input = good_inputs.choose(random).unwrap().clone();
    for _ in 0..random.random_range(1..4) {
        let at = random.random_range(1..=input.len());
        let extreme = *EXTREME_BYTES.choose(random).unwrap();
        let other = good_inputs.choose(random).unwrap();
        let (removed, added) = match random.random_range(0..8) {
            0..3 => (1, vec![input.get(at).unwrap_or(&0) ^ 1 << random.random_range(0..8)]),
            3 => (1, vec![random.random()]),
            4 => (1, extreme.to_vec()),
            5 => (extreme.len(), extreme.to_vec()),
            6 => (random.random_range(1..20), Vec::new()),
            _ => (0, other.iter().skip(random.random_range(0..other.len())).take(20).copied().collect()),
        };
        input.splice(at..input.len().min(at + removed), added);
    }
    input
}

/// Of text. Words come from inputs with the same first byte.
pub fn words(good_inputs: &[Vec<u8>], random: &mut StdRng) -> Vec<u8> {
    let (kind, text) = good_inputs.choose(random).unwrap().split_first().unwrap();
    let relatives: Vec<_> = good_inputs.iter().filter(|input| input[0] == *kind).collect();
    let mut words = split(text);
    for _ in 0..random.random_range(1..3) {
        let at = random.random_range(0..=words.len());
        let other = split(&relatives.choose(random).unwrap()[1..]);
        let borrowed = other.iter().skip(random.random_range(0..other.len())).copied();
        let (removed, added) = match random.random_range(0..6) {
            0..2 => (1, vec![EXTREME_WORDS.choose(random).unwrap().as_bytes()]),
            2..4 => (1, borrowed.take(1).collect()),
            4 => (random.random_range(1..4), Vec::new()),
            _ => (0, borrowed.take(random.random_range(1..8)).collect()),
        };
        words.splice(at..words.len().min(at + removed), added);
    }
    [vec![*kind], words.join(&b' ')].concat()
}

fn split(text: &[u8]) -> Vec<&[u8]> {
    let is_in_word = |byte: &u8| !byte.is_ascii_whitespace() && !b"()[],".contains(byte);
    text.chunk_by(|a, b| is_in_word(a) && is_in_word(b)).filter(|word| *word != b" ").collect()
}
