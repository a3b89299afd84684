//! `LIKE '%text%'` on a whole page of strings at once. Starting a search takes longer than searching one string does.

use arrow::array::{Array, BooleanArray, ByteView, MAX_INLINE_VIEW_LEN, StringViewArray};
use arrow::buffer::BooleanBuffer;
use memchr::memmem::Finder;

/// `None` unless the pattern is of that form, and the texts follow each other in one buffer, of which they take a good
/// part.
pub fn contains(texts: &StringViewArray, pattern: &str, is_negated: bool) -> Option<BooleanArray> {
    let needle =
        pattern.strip_prefix('%')?.strip_suffix('%').filter(|it| !it.is_empty() && !it.contains(['%', '_', '\\']))?;
    let [page] = texts.data_buffers() else { return None };
    let (mut start, mut end, mut bytes) = (usize::MAX, 0, 0);
    for text in texts.views().iter().map(|view| ByteView::from(*view)).filter(|it| it.length > MAX_INLINE_VIEW_LEN) {
        if (text.offset as usize) < end {
            return None;
        }
        (start, end) = (start.min(text.offset as usize), text.offset as usize + text.length as usize);
        bytes += text.length as usize;
    }
    if bytes == 0 || 4 * bytes < end - start {
        return None;
    }
    let finder = Finder::new(needle);
    let next_from = |position: usize| finder.find(&page[position..end]).map_or(end, |found| position + found);
    let mut next = next_from(start);
    let has_needle = |row: usize| {
        let text = ByteView::from(texts.views()[row]);
        if text.length <= MAX_INLINE_VIEW_LEN {
            return text.length as usize >= needle.len() && finder.find(texts.value(row).as_bytes()).is_some();
        }
        if next < text.offset as usize {
            next = next_from(text.offset as usize);
        }
        next + needle.len() <= text.offset as usize + text.length as usize
    };
    let found = BooleanBuffer::collect_bool(texts.len(), has_needle);
    Some(BooleanArray::new(if is_negated { !&found } else { found }, texts.nulls().cloned()))
}
