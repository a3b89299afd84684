//! Guesses, from one page of names, at which names the following pages start.
//!
//! A name is read as a number whose digits are its characters, each position with an alphabet of its own. One page then
//! has a width, which can be added to a name. A wrong guess costs a request, and never a file.

use crate::storage::store::Entries;

const DIGITS: &str = "0123456789";
const HEX: &str = "0123456789abcdef";
const UPPER_HEX: &str = "0123456789ABCDEF";
const LOWER: &str = "abcdefghijklmnopqrstuvwxyz";
const UPPER: &str = "ABCDEFGHIJKLMNOPQRSTUVWXYZ";
const BASE_36: &str = "0123456789abcdefghijklmnopqrstuvwxyz";
const UPPER_BASE_36: &str = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ";
const BASE_62: &str = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
/// Narrowest first.
const ALPHABETS: [&str; 8] = [DIGITS, HEX, UPPER_HEX, LOWER, UPPER, BASE_36, UPPER_BASE_36, BASE_62];
/// How many positions are measured, from the first in which a page's names differ.
const MEASURED_POSITIONS: usize = 6;
/// Ranges are cut a little short of a page, since one that is a little over takes a second round trip.
pub(super) const FILL: f64 = 0.9;

/// For each position, the highest character seen and whether it has been seen to wrap, as an hour's tens do after `2`.
#[derive(Debug, Default)]
pub(super) struct Ceilings(Vec<(u8, bool)>);

#[derive(Debug)]
pub(super) struct KeySplitter {
    /// Each position's character in a typical name, and its alphabet: empty if that character is fixed.
    positions: Vec<(u8, &'static [u8])>,
    /// The first position in which the page's names differ.
    top: usize,
    stride: u64,
}

pub(super) fn shared_bytes(a: &str, b: &str) -> usize {
    a.bytes().zip(b.bytes()).take_while(|(a, b)| a == b).count()
}

impl KeySplitter {
    pub fn measure(page: &Entries, ceilings: &mut Ceilings) -> Option<Self> {
        // The first names may be of another kind than those that the page ends with.
        let names: Vec<_> = page.iter().skip(page.len() / 8).map(|entry| entry.name).collect();
        let (first, last) = (*names.first()?, *names.last()?);
        let top = shared_bytes(first, last);
        // Among counters without padding, the longest are the most.
        let typical = names.iter().rev().take(16).max_by_key(|name| name.len())?.as_bytes();
        let typical = &typical[..typical.len().min(top + MEASURED_POSITIONS)];

        let mut positions: Vec<(u8, &[u8])> = Vec::new();
        ceilings.0.resize(ceilings.0.len().max(typical.len()), (0, false));
        let mut below = DIGITS;
        for (position, byte) in typical.iter().copied().enumerate().rev() {
            let column = names.iter().filter_map(|name| name.as_bytes().get(position).copied());
            let mut seen: Vec<_> = if position < top { vec![byte] } else { column.collect() };
            seen.retain(u8::is_ascii_alphanumeric);
            if seen.iter().filter(|byte| byte.is_ascii_alphabetic()).count() * 8 < seen.len() {
                seen.retain(u8::is_ascii_digit);
            }
            seen.sort_unstable();
            seen.dedup();
            let holds = |alphabet: &&str| seen.iter().all(|byte| alphabet.as_bytes().contains(byte));
            let alphabet = match seen.len() {
                _ if !byte.is_ascii_alphanumeric() => None,
                // The upper positions have shown only a part of their alphabet, which is likely that of the next.
                _ if position <= top && holds(&below) => Some(below),
                0 | 1 if !byte.is_ascii_digit() => None,
                _ => ALPHABETS.into_iter().find(holds),
            };
            below = alphabet.unwrap_or(DIGITS);
            let mut alphabet = alphabet.unwrap_or_default().as_bytes();
            let (highest, wraps) = &mut ceilings.0[position];
            (*highest, *wraps) = ((*highest).max(seen.last().copied().unwrap_or(0)), *wraps || position > top);
            if *wraps && alphabet == DIGITS.as_bytes() {
                alphabet = &alphabet[..alphabet.partition_point(|digit| digit <= highest).max(1)];
            }
            positions.push((byte, alphabet));
        }
        positions.reverse();

        let mut splitter = Self { positions, top: top.min(typical.len()), stride: 0 };
        let width = splitter.value(last).saturating_sub(splitter.value(first));
        splitter.stride = (width as f64 * FILL * page.len() as f64 / names.len() as f64) as u64;
        Some(splitter)
    }

    /// A name's digit in each position. Those after a character that its position does not have are zero.
    fn digits(&self, name: &str) -> Vec<u64> {
        let mut fits = true;
        let digit = |(position, (_, alphabet)): (usize, &(u8, &[u8]))| match name.as_bytes().get(position) {
            Some(byte) if fits && !alphabet.is_empty() => {
                fits = alphabet.contains(byte);
                alphabet.partition_point(|known| known < byte).min(alphabet.len() - 1) as u64
            }
            _ => 0,
        };
        self.positions.iter().enumerate().map(digit).collect()
    }

    fn value(&self, name: &str) -> u64 {
        let positions = self.digits(name).into_iter().zip(&self.positions).skip(self.top);
        positions.fold(0, |value, (digit, (_, alphabet))| value * alphabet.len().max(1) as u64 + digit)
    }

    /// The name about one page after this one.
    pub fn next(&self, name: &str) -> Option<String> {
        let (digits, mut carry) = (self.digits(name), self.stride);
        let mut next: Vec<u8> =
            name.bytes().chain(self.positions.iter().skip(name.len()).map(|position| position.0)).collect();
        next.truncate(self.positions.len());
        for (position, (typical, alphabet)) in self.positions.iter().enumerate().rev() {
            if carry == 0 && position < self.top {
                break;
            }
            if let Some(radix) = Some(alphabet.len() as u64).filter(|radix| *radix > 0) {
                let sum = digits[position] + carry;
                (next[position], carry) = (alphabet[(sum % radix) as usize], sum / radix);
            } else if position >= self.top {
                next[position] = *typical;
            }
        }
        let next = next.utf8_chunks().next()?.valid();
        (carry == 0 && next > name).then(|| next.to_owned())
    }

    /// A name halfway to `until`, where that is many pages away. With no end known, names vary from the position `from` on.
    pub fn midpoint(&self, name: &str, until: Option<&str>, from: usize) -> Option<String> {
        let from = name.floor_char_boundary(until.map_or(from, |until| shared_bytes(name, until)));
        let has_room = |(offset, low): (usize, char)| {
            let position = from + offset;
            let high = until.filter(|_| offset == 0).and_then(|until| until.get(position..)?.chars().next());
            let between: Vec<char> = if low.is_ascii() {
                let around = name.bytes().skip(position).take(4).take_while(u8::is_ascii_alphanumeric);
                let alphabet = ALPHABETS.into_iter().find(|all| around.clone().all(|c| all.as_bytes().contains(&c)));
                alphabet.filter(|_| low.is_ascii_alphanumeric())?.chars().collect()
            } else {
                (low..high.unwrap_or(char::MAX)).take(if high.is_some() { 1 << 16 } else { 64 }).collect()
            };
            let between: Vec<_> =
                between.into_iter().filter(|c| *c > low && high.is_none_or(|high| *c < high)).collect();
            between.get(between.len() / 2).map(|middle| format!("{}{middle}", &name[..position]))
        };
        let positions = name[from..].char_indices().take(2);
        positions.take_while(|(offset, _)| from + offset + 1 < self.top || !name.is_ascii()).find_map(has_room)
    }
}
