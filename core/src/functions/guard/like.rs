//! `LIKE '%one%two%'`. Arrow makes a regular expression of a pattern with several pieces, and of any `ILIKE` on
//! text that is not ASCII, anew for each batch.

use arrow::array::{Array, BooleanArray, BooleanBufferBuilder, StringViewArray};
use arrow::buffer::BooleanBuffer;
use memchr::memmem::Finder;

use crate::kernels::search;

/// The text between a pattern's `%`s, if it has no other special character.
pub fn pieces(pattern: &str) -> Option<Vec<&str>> {
    (!pattern.contains(['_', '\\'])).then(|| pattern.split('%').collect())
}

/// `None` unless the pattern has a `%`, and no other special character. To ignore case, it must also be ASCII.
pub fn matches(texts: &StringViewArray, pattern: &str, ignores_case: bool, is_negated: bool) -> Option<BooleanArray> {
    let pattern =
        if ignores_case { pattern.is_ascii().then(|| pattern.to_ascii_lowercase())? } else { pattern.to_owned() };
    let pieces = pieces(&pattern)?;
    let [first, middle @ .., last] = &pieces[..] else { return None };
    let finders: Vec<_> = middle.iter().map(Finder::new).collect();
    let is_match = |text: &[u8]| {
        let has_ends = !first.is_empty() || !last.is_empty();
        let inner = if has_ends { text.strip_prefix(first.as_bytes())?.strip_suffix(last.as_bytes())? } else { text };
        finders
            .iter()
            .try_fold(inner, |rest, finder| Some(&rest[finder.find(rest)? + finder.needle().len()..]))
            .map(drop)
    };
    let mut lowered = Vec::new();
    let mut test =
        |text| is_match(if ignores_case { in_lower_case(text, &mut lowered) } else { str::as_bytes(text) }).is_some();
    let Some(candidates) = candidates(texts, &pieces, ignores_case) else {
        return Some(BooleanArray::from_unary(texts, |text| test(text) != is_negated));
    };
    let mut found = BooleanBufferBuilder::new(texts.len());
    found.append_n(texts.len(), is_negated);
    for row in candidates.set_indices() {
        found.set_bit(row, test(texts.value(row)) != is_negated);
    }
    Some(BooleanArray::new(found.finish(), texts.nulls().cloned()))
}

/// The texts that have the longest part of the pattern that one search of their page can find.
fn candidates(texts: &StringViewArray, pieces: &[&str], ignores_case: bool) -> Option<BooleanBuffer> {
    // A shorter one rules out too few.
    const LEAST_BYTES: usize = 3;
    // See `in_lower_case`.
    let has_other_form = |letter| ignores_case && matches!(letter, 'k' | 's');
    let longest = pieces.iter().flat_map(|piece| piece.split(has_other_form)).max_by_key(|part| part.len())?;
    if longest.len() < LEAST_BYTES { None } else { search::find(texts, longest, ignores_case) }
}

/// Only as far as ASCII can tell: the Kelvin sign and the long s are the two other letters that fold to its own.
fn in_lower_case<'a>(text: &str, lowered: &'a mut Vec<u8>) -> &'a [u8] {
    const WORD_BYTES: usize = 32;
    lowered.clear();
    lowered.extend_from_slice(text.as_bytes());
    // Whole words need no loop over the last bytes.
    lowered.extend_from_slice(&[0; WORD_BYTES]);
    let mut may_have_others = false;
    for word in lowered.as_chunks_mut::<WORD_BYTES>().0 {
        may_have_others |= word.iter().fold(false, |any, byte| any | (*byte == 0xe2) | (*byte == 0xc5));
        word.make_ascii_lowercase();
    }
    lowered.truncate(text.len());
    if may_have_others && (text.contains('\u{212a}') || text.contains('\u{17f}')) {
        *lowered = text.replace('\u{212a}', "k").replace('\u{17f}', "s").to_ascii_lowercase().into_bytes();
    }
    lowered
}
