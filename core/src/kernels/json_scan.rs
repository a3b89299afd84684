//! Splits JSON objects and arrays into the texts of their values. `items` and `each_entry` take any.
//!
//! The [`Scanner`] is quicker for records that have the keys of the record before, as nearly all do. It remembers the text that led up to each value, such as `,"price":`, and compares the next record's with that. It
//! accepts only valid JSON, and leaves whatever it is unsure of to the library, which also words the errors.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;

use serde::de::{Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::value::RawValue;
use wide::u8x16;

pub const PADDING: &str = "                                ";

pub fn items(array: &str) -> serde_json::Result<Vec<&str>> {
    Ok(serde_json::from_str::<Vec<&RawValue>>(array)?.into_iter().map(RawValue::get).collect())
}

/// Calls `take` with each key and its value's text.
pub fn each_entry<'a>(object: &'a str, take: impl FnMut(&str, &'a str)) -> serde_json::Result<()> {
    /// Borrowed, unless it has escapes.
    #[derive(serde::Deserialize)]
    struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

    struct Entries<F>(F);

    impl<'a, F: FnMut(&str, &'a str)> Visitor<'a> for Entries<F> {
        type Value = ();

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("an object")
        }

        fn visit_map<A: MapAccess<'a>>(mut self, mut entries: A) -> Result<(), A::Error> {
            while let Some((Key(key), value)) = entries.next_entry()? {
                self.0(&key, RawValue::get(value));
            }
            Ok(())
        }
    }

    let mut parser = serde_json::Deserializer::from_str(object);
    parser.deserialize_map(Entries(take))?;
    parser.end()
}

/// Whether a text is valid JSON of the simplest kinds: a string without escapes, or a natural number.
pub fn is_plain_scalar(text: &str) -> bool {
    match text.as_bytes() {
        [b'"', inner @ .., b'"'] => !inner.iter().any(|byte| matches!(byte, b'"' | b'\\' | ..b' ')),
        [b'1'..=b'9', rest @ ..] => rest.iter().all(u8::is_ascii_digit),
        _ => false,
    }
}

/// Where a key's value goes.
#[derive(Clone, Copy)]
pub enum Target {
    Cell(usize),
    Unread,
}

/// The text between the end of one value, or the record's start, and the next value.
struct Lead {
    text: Vec<u8>,
    /// Its first bytes, and a bit for each of those.
    head: [u8x16; 2],
    head_bits: u32,
    target: Target,
}

impl Lead {
    fn new(text: &[u8], target: Target) -> Self {
        let length = text.len().min(32);
        let mut head = [[0; 16]; 2];
        head.as_flattened_mut()[..length].copy_from_slice(&text[..length]);
        Self {
            text: text.to_vec(),
            head: head.map(u8x16::from_array),
            head_bits: ((1_u64 << length) - 1) as u32,
            target,
        }
    }

    #[inline(always)]
    fn is_at(&self, text: &[u8], position: usize) -> Option<bool> {
        let equal = |half: usize| Some(load(text, position + 16 * half)?.simd_eq(self.head[half]).to_bitmask());
        let has_head = (equal(0)? | equal(1)? << 16) & self.head_bits == self.head_bits;
        Some(has_head && (self.text.len() <= 32 || text[position..].starts_with(&self.text)))
    }
}

#[derive(Default)]
pub struct Scanner {
    leads: Vec<Lead>,
}

impl Scanner {
    /// Calls `set` with the span of each cell of the record in the first `length` bytes of a text. It reads as far beyond them as `PADDING` is long.
    /// `None` if it is unsure, or if `target_of` has none for a key.
    #[inline(always)]
    pub fn split(
        &mut self,
        text: &str,
        length: usize,
        mut set: impl FnMut(usize, Range<usize>),
        mut target_of: impl FnMut(&str) -> Option<Target>,
    ) -> Option<()> {
        let bytes = text.as_bytes();
        let mut position = 0;
        for ordinal in 0.. {
            let is_known = match self.leads.get(ordinal) {
                Some(lead) => lead.is_at(bytes, position)?,
                None => false,
            };
            if !is_known {
                let next = after_spaces(bytes, position);
                if ordinal > 0 && next + 1 == length && bytes[next] == b'}' {
                    break;
                }
                self.learn(ordinal, text.get(position..length)?, &mut target_of)?;
            }
            let lead = &self.leads[ordinal];
            let start = position + lead.text.len();
            position = value_end(bytes, start, length).filter(|end| *end < length)?;
            if let Target::Cell(cell) = lead.target {
                set(cell, start..position);
            }
        }
        Some(())
    }

    /// Remembers the lead at the start of a text.
    fn learn(&mut self, ordinal: usize, text: &str, target_of: &mut impl FnMut(&str) -> Option<Target>) -> Option<()> {
        let bytes = text.as_bytes();
        let after = |position: usize, wanted: u8| {
            let position = after_spaces(bytes, position);
            (*bytes.get(position)? == wanted).then_some(position + 1)
        };
        let key_start = after(after(0, if ordinal == 0 { b'{' } else { b',' })?, b'"')?;
        let key_end = key_start + bytes[key_start..].iter().position(|byte| matches!(byte, b'"' | b'\\' | ..b' '))?;
        let end = after_spaces(bytes, after((bytes[key_end] == b'"').then_some(key_end + 1)?, b':')?);
        let lead = Lead::new(&bytes[..end], target_of(&text[key_start..key_end])?);
        match self.leads.get_mut(ordinal) {
            Some(known) => *known = lead,
            None => self.leads.push(lead),
        }
        Some(())
    }
}

#[inline(always)]
fn load(text: &[u8], position: usize) -> Option<u8x16> {
    Some(u8x16::from_array(*text.get(position..)?.first_chunk()?))
}

#[inline(always)]
fn after_spaces(text: &[u8], mut position: usize) -> usize {
    while matches!(text.get(position), Some(b' ' | b'\t' | b'\n' | b'\r')) {
        position += 1;
    }
    position
}

/// The first position from this one on whose byte is among those that `stops` flags.
#[inline(always)]
fn find(text: &[u8], mut position: usize, stops: impl Fn(u8x16) -> u8x16) -> Option<usize> {
    loop {
        let bits = stops(load(text, position)?).to_bitmask();
        if bits != 0 {
            return Some(position + bits.trailing_zeros() as usize);
        }
        position += 16;
    }
}

/// The record ends at `limit`.
#[inline(always)]
fn value_end(text: &[u8], start: usize, limit: usize) -> Option<usize> {
    let word = |word: &[u8]| text[start..].starts_with(word).then_some(start + word.len());
    match *text.get(start)? {
        b'"' => string_end(text, start + 1),
        b'0'..=b'9' => number_end(text, start),
        b'-' => number_end(text, start + 1),
        b'n' => word(b"null"),
        b't' => word(b"true"),
        b'f' => word(b"false"),
        b'{' | b'[' => nested_length(text.get(start..limit)?).map(|length| start + length),
        _ => None,
    }
}

#[inline(never)]
fn nested_length(text: &[u8]) -> Option<usize> {
    let mut values = serde_json::Deserializer::from_slice(text).into_iter::<IgnoredAny>();
    values.next()?.ok().map(|_| values.byte_offset())
}

/// From after the opening quote.
#[inline(always)]
fn string_end(text: &[u8], mut position: usize) -> Option<usize> {
    let is_special = |bytes: u8x16| {
        let is_control = bytes.min(u8x16::splat(b' ' - 1)).simd_eq(bytes);
        bytes.simd_eq(u8x16::splat(b'"')) | bytes.simd_eq(u8x16::splat(b'\\')) | is_control
    };
    loop {
        position = find(text, position, is_special)?;
        position += match text[position..] {
            [b'"', ..] => return Some(position + 1),
            [b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => 2,
            [b'\\', b'u', a, b, c, d, ..] if [a, b, c, d].iter().all(u8::is_ascii_hexdigit) => 6,
            _ => return None,
        };
    }
}

/// From after the sign.
#[inline(always)]
fn number_end(text: &[u8], start: usize) -> Option<usize> {
    let is_no_digit = |bytes: u8x16| {
        let values = bytes - u8x16::splat(b'0');
        values.max(u8x16::splat(10)).simd_eq(values)
    };
    let digits_end = |start: usize| find(text, start, is_no_digit).filter(|end| *end > start);
    let mut end = digits_end(start)?;
    if text[start] == b'0' && end > start + 1 {
        return None;
    }
    if text[end] == b'.' {
        end = digits_end(end + 1)?;
    }
    if matches!(text[end], b'e' | b'E') {
        end = digits_end(end + 1 + usize::from(matches!(text.get(end + 1), Some(b'+' | b'-'))))?;
    }
    Some(end)
}
