//! Text as people save it, and as it is shown back to them.

use crate::error::{Error, Result};

/// Decodes UTF-8, or UTF-16 with a byte order mark, and drops the mark.
pub fn decode(bytes: Vec<u8>) -> Result<String> {
    let utf16 = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
        let (pairs, odd) = bytes.as_chunks::<2>();
        let text = String::from_utf16(&pairs.iter().copied().map(unit).collect::<Vec<_>>());
        text.ok()
            .filter(|_| odd.is_empty())
            .ok_or_else(|| Error::invalid("the text is damaged UTF-16; save it as UTF-8"))
    };
    let text = match bytes.as_slice() {
        [0xFF, 0xFE, rest @ ..] => utf16(rest, u16::from_le_bytes)?,
        [0xFE, 0xFF, rest @ ..] => utf16(rest, u16::from_be_bytes)?,
        _ => String::from_utf8(bytes).map_err(|error| {
            let line = error.as_bytes()[..error.utf8_error().valid_up_to()].split(|byte| *byte == b'\n').count();
            Error::invalid(format!("line {line} is not UTF-8; save the text as UTF-8"))
        })?,
    };
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

/// At most `bytes` of the text, with a mark where it was cut.
pub fn abridge(text: &str, bytes: usize) -> String {
    if text.len() <= bytes { text.to_owned() } else { format!("{}…", &text[..text.floor_char_boundary(bytes)]) }
}

/// Writes control characters as escapes, so that text cannot drive a terminal. Line breaks stay.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() && c != '\n' { shown.extend(c.escape_default()) } else { shown.push(c) }
    }
    shown
}
