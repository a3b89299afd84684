//! A page's header, from Thrift's compact encoding. Only the numbers in it are read.

use crate::format::parquet::thrift;
use crate::format::parquet::thrift::Input;

pub const PLAIN: i64 = 0;
pub const PLAIN_DICTIONARY: i64 = 2;
pub const RLE: i64 = 3;
pub const RLE_DICTIONARY: i64 = 8;

#[derive(Clone, Copy, Debug)]
pub struct Header {
    pub content: Content,
    pub values: usize,
    pub encoding: i64,
    pub stored_bytes: usize,
    pub plain_bytes: usize,
    pub checksum: Option<u32>,
    /// Of the header itself.
    pub length: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Content {
    Dictionary,
    /// The levels are compressed together with the values.
    DataV1 {
        level_encoding: i64,
        repetition_encoding: i64,
    },
    /// The levels come first, and are never compressed.
    DataV2 {
        repetition_bytes: usize,
        definition_bytes: usize,
        is_compressed: bool,
        nulls: usize,
        rows: usize,
    },
    Other,
}

/// A struct's numbers, by field id.
type Numbers = [Option<i64>; 9];

/// `None` if the bytes are malformed, or end too soon.
pub fn parse(bytes: &[u8]) -> Option<Header> {
    let (mut input, mut inner) = (Input(bytes), Numbers::default());
    let outer = read_numbers(&mut input, Some(&mut inner))?;
    let size = |number: Option<i64>| usize::try_from(i32::try_from(number?).ok()?).ok();
    let (content, encoding) = match outer[1]? {
        0 => (Content::DataV1 { level_encoding: inner[3]?, repetition_encoding: inner[4].unwrap_or(RLE) }, inner[2]?),
        2 => (Content::Dictionary, inner[2]?),
        3 => {
            let (definition_bytes, repetition_bytes) = (size(inner[5])?, size(inner[6])?);
            let (nulls, rows, is_compressed) = (size(inner[2])?, size(inner[3])?, inner[7] != Some(0));
            (Content::DataV2 { repetition_bytes, definition_bytes, is_compressed, nulls, rows }, inner[4]?)
        }
        _ => (Content::Other, PLAIN),
    };
    Some(Header {
        content,
        values: if content == Content::Other { 0 } else { size(inner[1])? },
        encoding,
        plain_bytes: size(outer[2])?,
        stored_bytes: size(outer[3])?,
        checksum: outer[4].map(|checksum| checksum as u32),
        length: bytes.len() - input.0.len(),
    })
}

/// Also gives, in `inner`, the numbers of the last struct within it.
fn read_numbers(input: &mut Input<'_>, mut inner: Option<&mut Numbers>) -> Option<Numbers> {
    let mut numbers = Numbers::default();
    input.fields(|input, id, kind| {
        let number = match (kind, &mut inner) {
            (thrift::TRUE | thrift::FALSE, _) => i64::from(kind == thrift::TRUE),
            (thrift::I16..=thrift::I64, _) => input.integer()?,
            (thrift::STRUCT, Some(inner)) => return read_numbers(input, None).map(|found| **inner = found),
            _ => return input.skip_field(kind),
        };
        if let Some(slot) = usize::try_from(id).ok().and_then(|id| numbers.get_mut(id)) {
            *slot = Some(number);
        }
        Some(())
    })?;
    Some(numbers)
}
