//! `LIKE '%one%two%'`. Arrow makes a regular expression of a pattern with several pieces, anew for each batch.

use arrow::array::{BooleanArray, StringViewArray};
use memchr::memmem::Finder;

/// The text between a pattern's `%`s, if it has no other special character.
pub fn pieces(pattern: &str) -> Option<Vec<&str>> {
    (!pattern.contains(['_', '\\'])).then(|| pattern.split('%').collect())
}

/// `None` unless the pattern has a `%`, and no other special character.
pub fn matches(texts: &StringViewArray, pattern: &str, is_negated: bool) -> Option<BooleanArray> {
    let pieces = pieces(pattern)?;
    let [first, middle @ .., last] = &pieces[..] else { return None };
    let finders: Vec<_> = middle.iter().map(Finder::new).collect();
    let is_match = |text: &str| {
        let inner =
            if first.is_empty() && last.is_empty() { text } else { text.strip_prefix(first)?.strip_suffix(last)? };
        finders
            .iter()
            .try_fold(inner.as_bytes(), |rest, finder| Some(&rest[finder.find(rest)? + finder.needle().len()..]))
            .map(drop)
    };
    Some(BooleanArray::from_unary(texts, |text| is_match(text).is_some() != is_negated))
}
