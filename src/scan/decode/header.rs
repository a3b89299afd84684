//! A page's header, from Thrift's compact encoding. Only the numbers in it are read.

const MAX_DEPTH: usize = 8;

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
    },
    /// The levels come first, and are never compressed.
    DataV2 {
        repetition_bytes: usize,
        definition_bytes: usize,
        is_compressed: bool,
    },
    Other,
}

/// A struct's numbers, by field id.
type Numbers = [Option<i64>; 9];

/// `None` if the bytes are malformed, or end too soon.
pub fn parse(bytes: &[u8]) -> Option<Header> {
    let (mut input, mut inner) = (Input(bytes), Numbers::default());
    let outer = input.read_struct(0, &mut inner)?;
    let size = |number: Option<i64>| usize::try_from(i32::try_from(number?).ok()?).ok();
    let (content, encoding) = match outer[1]? {
        0 => (Content::DataV1 { level_encoding: inner[3]? }, inner[2]?),
        2 => (Content::Dictionary, inner[2]?),
        3 => {
            let (definition_bytes, repetition_bytes) = (size(inner[5])?, size(inner[6])?);
            (Content::DataV2 { repetition_bytes, definition_bytes, is_compressed: inner[7] != Some(0) }, inner[4]?)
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

struct Input<'a>(&'a [u8]);

/// Takes an unsigned LEB128 number off the front.
pub fn varint(bytes: &mut &[u8]) -> Option<u64> {
    let mut number = 0;
    for shift in (0..64).step_by(7) {
        let byte = *bytes.split_off_first()?;
        number |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(number);
        }
    }
    None
}

impl Input<'_> {
    fn signed(&mut self) -> Option<i64> {
        varint(&mut self.0).map(|zigzag| (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
    }

    /// Also gives, in `inner`, the numbers of the last struct within it.
    fn read_struct(&mut self, depth: usize, inner: &mut Numbers) -> Option<Numbers> {
        let (mut numbers, mut id) = (Numbers::default(), 0_i64);
        loop {
            let tag = *self.0.split_off_first().filter(|_| depth < MAX_DEPTH)?;
            if tag == 0 {
                return Some(numbers);
            }
            id = if tag >> 4 == 0 { self.signed()? } else { id.checked_add(i64::from(tag >> 4))? };
            let number = match tag & 15 {
                1 | 2 => Some(i64::from(tag & 1)),
                4..=6 => Some(self.signed()?),
                12 => {
                    self.read_struct(depth + 1, &mut Numbers::default()).map(|found| *inner = found).map(|()| None)?
                }
                kind => self.skip(kind, depth).map(|()| None)?,
            };
            if let Some(slot) = usize::try_from(id).ok().and_then(|id| numbers.get_mut(id)) {
                *slot = number;
            }
        }
    }

    fn skip(&mut self, kind: u8, depth: usize) -> Option<()> {
        let bytes = match kind {
            1..=3 => 1,
            4..=6 => varint(&mut self.0).map(|_| 0)?,
            7 => 8,
            8 => usize::try_from(varint(&mut self.0)?).ok()?,
            9 | 10 if depth < MAX_DEPTH => {
                let tag = *self.0.split_off_first()?;
                let count = if tag >> 4 == 15 { varint(&mut self.0)? } else { u64::from(tag >> 4) };
                (0..count).try_for_each(|_| self.skip(tag & 15, depth + 1)).map(|()| 0)?
            }
            12 => self.read_struct(depth + 1, &mut Numbers::default()).map(|_| 0)?,
            _ => return None,
        };
        self.0.split_off(..bytes).map(drop)
    }
}
