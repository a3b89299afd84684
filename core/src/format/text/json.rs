//! Splits JSON into records, and an object or an array into its cells. A cell is the JSON text of one value.

use std::borrow::Cow;

use memchr::{memchr2, memrchr2};
use serde::de::{Deserialize, IgnoredAny};

use super::bad_data;
use super::chunks::{Chunk, Records};
use crate::error::Result;
use crate::kernels::json_scan;

/// The text of a string, or else the value's JSON. `None` for a string with half a surrogate pair.
#[inline(always)]
pub(super) fn unquote(cell: &str) -> Option<Cow<'_, str>> {
    match cell.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(inner) if inner.as_bytes().contains(&b'\\') => serde_json::from_str::<String>(cell).ok().map(Cow::Owned),
        inner => Some(inner.unwrap_or(cell).into()),
    }
}

/// NULL is the empty cell, as in CSV.
#[inline(always)]
pub(super) fn cell_of(value: &str) -> &str {
    if value.starts_with('n') { "" } else { value }
}

pub(super) fn items(array: &str) -> serde_json::Result<impl Iterator<Item = &str>> {
    Ok(json_scan::items(array)?.into_iter().map(cell_of))
}

/// Calls `take` with each key and its cell.
pub(super) fn each_entry<'a>(object: &'a str, mut take: impl FnMut(&str, &'a str)) -> serde_json::Result<()> {
    json_scan::each_entry(object, |key, value| take(key, cell_of(value)))
}

/// The records of a chunk of JSON.
pub(super) struct JsonRecords<'a> {
    text: &'a str,
    position: usize,
    /// Unless they are lines.
    ends: Option<std::slice::Iter<'a, usize>>,
}

impl<'a> JsonRecords<'a> {
    pub fn of(chunk: &'a Chunk, text: &'a str) -> Self {
        let ends = if let Records::JsonValues(ends) = &chunk.records { Some(ends.iter()) } else { None };
        Self { text, position: 0, ends }
    }
}

impl<'a> Iterator for JsonRecords<'a> {
    type Item = &'a str;

    fn next(&mut self) -> Option<&'a str> {
        while self.position < self.text.len() {
            let rest = &self.text.as_bytes()[self.position..];
            let end = match &mut self.ends {
                Some(ends) => *ends.next()?,
                None => self.position + memchr2(b'\n', b'\r', rest).map_or(rest.len(), |found| found + 1),
            };
            let record = self.text[std::mem::replace(&mut self.position, end)..end].trim_ascii();
            if !record.is_empty() {
                return Some(record);
            }
        }
        None
    }
}

/// Without the library's line number, which counts from the record.
pub(super) fn fault(error: &serde_json::Error) -> String {
    match error.classify() {
        serde_json::error::Category::Data => "a record is no JSON object".to_owned(),
        serde_json::error::Category::Eof => "a record's JSON is cut short".to_owned(),
        _ => format!("a record is not valid JSON, at its character {}", error.column()),
    }
}

/// Finds where records end, in a text that grows.
pub(super) enum JsonCutter {
    Lines,
    /// The items of one array, or values that take several lines each.
    Values(Nesting),
}

#[derive(Default)]
pub(super) struct Nesting {
    is_array: bool,
    /// The text before this has been searched.
    searched: usize,
    depth: usize,
    is_in_string: bool,
}

impl JsonCutter {
    pub fn new(head: &[u8]) -> Self {
        let head = head.trim_ascii_start();
        let is_array = head.starts_with(b"[");
        let lines = head.split(|byte| matches!(byte, b'\n' | b'\r'));
        // The first line may be a bad one, which `ignore_errors` skips.
        let is_object = |line: &[u8]| {
            line.starts_with(b"{") && IgnoredAny::deserialize(&mut serde_json::Deserializer::from_slice(line)).is_ok()
        };
        if !is_array && lines.filter(|line| !line.is_empty()).take(2).any(is_object) {
            Self::Lines
        } else {
            Self::Values(Nesting { is_array, ..Nesting::default() })
        }
    }

    /// The end of the last whole record. If this finds one, the next call's text must begin there.
    pub fn cut(&mut self, text: &mut [u8], has_more: bool) -> Result<Option<(usize, Records)>> {
        match self {
            Self::Lines if has_more => Ok(memrchr2(b'\n', b'\r', text).map(|last| (last + 1, Records::JsonLines))),
            Self::Lines => Ok(Some((text.len(), Records::JsonLines))),
            Self::Values(nesting) => {
                let mut ends = nesting.search(text);
                if !has_more {
                    if nesting.depth > 0 {
                        return Err(bad_data("its JSON is cut short"));
                    }
                    // Whatever is left is reported, unless it is blank.
                    ends.push(text.len());
                }
                let Some(end) = ends.last().copied() else { return Ok(None) };
                nesting.searched -= end;
                Ok(Some((end, Records::JsonValues(ends))))
            }
        }
    }
}

impl Nesting {
    /// The ends of the records. The brackets and commas of the array around them become spaces.
    fn search(&mut self, text: &mut [u8]) -> Vec<usize> {
        let outer_depth = usize::from(self.is_array);
        let mut ends = Vec::new();
        while let Some(byte) = text.get_mut(self.searched) {
            self.searched += 1;
            match *byte {
                b'"' => self.is_in_string = !self.is_in_string,
                b'\\' if self.is_in_string => self.searched += 1,
                _ if self.is_in_string => {}
                b'[' if self.depth < outer_depth => (*byte, self.depth) = (b' ', outer_depth),
                b'[' | b'{' => self.depth += 1,
                b']' | b',' if self.is_array && self.depth == outer_depth => {
                    self.depth -= usize::from(*byte == b']');
                    *byte = b' ';
                    ends.push(self.searched);
                }
                b']' | b'}' => {
                    self.depth = self.depth.saturating_sub(1);
                    ends.extend((self.depth == 0).then_some(self.searched));
                }
                _ => {}
            }
        }
        ends
    }
}
