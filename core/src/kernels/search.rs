//! Searches a whole page of strings at once. Starting a search takes longer than searching one string does.

use std::ops::Range;

use arrow::array::{Array, BooleanArray, ByteView, MAX_INLINE_VIEW_LEN, StringViewArray};
use arrow::buffer::BooleanBuffer;
use memchr::memmem::Finder;

use super::collect::collect_inline;

/// `LIKE '%text%'`. `None` for any other pattern, and where `find` gives it.
pub fn contains(texts: &StringViewArray, pattern: &str, is_negated: bool) -> Option<BooleanArray> {
    let needle = pattern.strip_prefix('%')?.strip_suffix('%').filter(|it| !it.contains(['%', '_', '\\']))?;
    let found = find(texts, needle, false)?;
    Some(BooleanArray::new(if is_negated { !&found } else { found }, texts.nulls().cloned()))
}

/// Which texts have the needle. If case is ignored, the needle must be lower-case ASCII, and only ASCII letters match
/// it. `None` unless the texts follow each other in one buffer, of which they take a good part.
pub fn find(texts: &StringViewArray, needle: &str, ignores_case: bool) -> Option<BooleanBuffer> {
    let span = span_of(texts).filter(|_| !needle.is_empty())?;
    let page = &texts.data_buffers()[0][span.clone()];
    let lowered = ignores_case.then(|| in_lower_case(page));
    let page = lowered.as_deref().unwrap_or(page);
    let finder = Finder::new(needle);
    let next_from = |position: usize| finder.find(&page[position..]).map_or(page.len(), |found| position + found);
    let mut next = next_from(0);
    let has_needle = |row: usize| {
        let text = ByteView::from(texts.views()[row]);
        if text.length <= MAX_INLINE_VIEW_LEN {
            let is_needle = |part: &[u8]| match ignores_case {
                true => part.eq_ignore_ascii_case(needle.as_bytes()),
                false => part == needle.as_bytes(),
            };
            return texts.value(row).as_bytes().windows(needle.len()).any(is_needle);
        }
        let start = text.offset as usize - span.start;
        if next < start {
            next = next_from(start);
        }
        next + needle.len() <= start + text.length as usize
    };
    Some(BooleanBuffer::collect_bool(texts.len(), has_needle))
}

/// Where the long texts are in their one buffer.
fn span_of(texts: &StringViewArray) -> Option<Range<usize>> {
    let [_page] = texts.data_buffers() else { return None };
    let (mut start, mut end, mut bytes) = (usize::MAX, 0, 0);
    let mut previous = 0;
    for view in texts.views().iter().filter(|view| **view as u32 > MAX_INLINE_VIEW_LEN) {
        // The decoder gives a NULL the view of a neighbour.
        if std::mem::replace(&mut previous, *view) == *view {
            continue;
        }
        let text = ByteView::from(*view);
        if (text.offset as usize) < end {
            return None;
        }
        (start, end) = (start.min(text.offset as usize), text.offset as usize + text.length as usize);
        bytes += text.length as usize;
    }
    (bytes > 0 && 4 * bytes >= end - start).then_some(start..end)
}

#[multiversion::multiversion(targets("x86_64+avx2+bmi2+popcnt"))]
fn in_lower_case(bytes: &[u8]) -> Vec<u8> {
    collect_inline(bytes.iter().map(u8::to_ascii_lowercase))
}
