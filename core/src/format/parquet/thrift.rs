//! Walks Thrift's compact encoding, in which Parquet writes footers and page headers.
//!
//! Every method gives `None` if the bytes are malformed, or end too soon.

const MAX_DEPTH: usize = 8;

/// The kinds of values. A boolean field has its value for a kind.
pub const TRUE: u8 = 1;
pub const FALSE: u8 = 2;
pub const BYTE: u8 = 3;
pub const I16: u8 = 4;
pub const I64: u8 = 6;
pub const DOUBLE: u8 = 7;
pub const BINARY: u8 = 8;
pub const LIST: u8 = 9;
pub const SET: u8 = 10;
pub const STRUCT: u8 = 12;

/// The bytes that are yet to be read.
pub struct Input<'a>(pub &'a [u8]);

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

pub fn signed_varint(bytes: &mut &[u8]) -> Option<i64> {
    varint(bytes).map(|zigzag| (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
}

impl Input<'_> {
    pub fn integer(&mut self) -> Option<i64> {
        signed_varint(&mut self.0)
    }

    /// Reads a struct. `read` is given each field's id and kind, and must read or skip its value.
    pub fn fields(&mut self, mut read: impl FnMut(&mut Self, i64, u8) -> Option<()>) -> Option<()> {
        let mut id = 0_i64;
        loop {
            let tag = *self.0.split_off_first()?;
            if tag == 0 {
                return Some(());
            }
            id = if tag >> 4 == 0 { self.integer()? } else { id.checked_add(i64::from(tag >> 4))? };
            i16::try_from(id).ok()?;
            read(self, id, tag & 15)?;
        }
    }

    /// Reads one field of a struct, if it is there, and skips the others.
    pub fn field(&mut self, wanted: i64, mut read: impl FnMut(&mut Self) -> Option<()>) -> Option<()> {
        self.fields(|input, id, kind| if id == wanted { read(input) } else { input.skip_field(kind) })
    }

    /// Reads a list. `read` is given each item's index and kind.
    pub fn items(&mut self, mut read: impl FnMut(&mut Self, usize, u8) -> Option<()>) -> Option<()> {
        let tag = *self.0.split_off_first()?;
        let count = if tag >> 4 == 15 { varint(&mut self.0)? } else { u64::from(tag >> 4) };
        (0..usize::try_from(count).ok()?).try_for_each(|index| read(self, index, tag & 15))
    }

    pub fn skip_field(&mut self, kind: u8) -> Option<()> {
        self.skip_field_at(kind, 0)
    }

    fn skip_field_at(&mut self, kind: u8, depth: usize) -> Option<()> {
        if matches!(kind, TRUE | FALSE) { Some(()) } else { self.skip(kind, depth) }
    }

    fn skip(&mut self, kind: u8, depth: usize) -> Option<()> {
        let bytes = match kind {
            // A list of booleans is left out, since the `parquet` crate would skip it differently.
            BYTE => 1,
            I16..=I64 => return varint(&mut self.0).map(drop),
            DOUBLE => 8,
            BINARY => usize::try_from(varint(&mut self.0)?).ok()?,
            LIST | SET if depth < MAX_DEPTH => return self.items(|input, _, kind| input.skip(kind, depth + 1)),
            STRUCT if depth < MAX_DEPTH => return self.fields(|input, _, kind| input.skip_field_at(kind, depth + 1)),
            _ => return None,
        };
        self.0.split_off(..bytes).map(drop)
    }
}
