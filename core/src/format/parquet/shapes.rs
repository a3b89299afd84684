//! The Thrift structs of Parquet, as far as the `parquet` crate reads them.
//!
//! That crate reads a field by its id whatever its kind, reserves room for as many items as some lists claim, and
//! skips a list of booleans without reading a byte. So its input is first walked against these shapes. The walk proves
//! each count, since every item takes a byte, and that the crate will read the same fields.

use super::thrift::{self, Input};
use Shape::*;

#[derive(Clone, Copy)]
pub enum Shape {
    Boolean,
    Byte,
    Integer,
    Double,
    Binary,
    List(&'static Shape),
    /// Its fields by their ids, from 1.
    Struct(&'static [Shape]),
    /// It is skipped.
    Unknown,
}

const EMPTY: Shape = Struct(&[]);
const INTEGERS: Shape = List(&Integer);
const KEY_VALUES: Shape = List(&Struct(&[Binary, Binary]));

const TIME: Shape = Struct(&[Boolean, Struct(&[EMPTY; 3])]);
#[rustfmt::skip]
pub const LOGICAL_TYPE: Shape = Struct(&[
    EMPTY, EMPTY, EMPTY, EMPTY, Struct(&[Integer; 2]), EMPTY, TIME, TIME, Unknown, Struct(&[Byte, Boolean]),
    EMPTY, EMPTY, EMPTY, EMPTY, EMPTY, Struct(&[Byte]), Struct(&[Binary]), Struct(&[Binary, Integer]),
]);
pub const SCHEMA_ELEMENT: &[Shape] =
    &[Integer, Integer, Integer, Binary, Integer, Integer, Integer, Integer, Integer, LOGICAL_TYPE];

const STATISTICS: Shape = Struct(&[Binary, Binary, Integer, Integer, Binary, Binary, Boolean, Boolean, Integer]);
const SIZE_STATISTICS: Shape = Struct(&[Integer, INTEGERS, INTEGERS]);
const GEOSPATIAL_STATISTICS: Shape = Struct(&[Struct(&[Double; 8]), INTEGERS]);
#[rustfmt::skip]
const COLUMN_METADATA: Shape = Struct(&[
    Integer, INTEGERS, List(&Binary), Integer, Integer, Integer, Integer, KEY_VALUES, Integer, Integer,
    Integer, STATISTICS, List(&Struct(&[Integer; 3])), Integer, Integer, SIZE_STATISTICS, GEOSPATIAL_STATISTICS,
]);
const COLUMN_CHUNK: Shape = Struct(&[Binary, Integer, COLUMN_METADATA, Integer, Integer, Integer, Integer]);
const SORTING_COLUMNS: Shape = List(&Struct(&[Integer, Boolean, Boolean]));
pub const ROW_GROUP: Shape =
    Struct(&[List(&COLUMN_CHUNK), Integer, Integer, SORTING_COLUMNS, Integer, Integer, Integer]);

pub const FILE_METADATA: &[Shape] = &[
    Integer,
    List(&Struct(SCHEMA_ELEMENT)),
    Integer,
    List(&ROW_GROUP),
    KEY_VALUES,
    Binary,
    List(&Struct(&[EMPTY; 2])),
];

pub const OFFSET_INDEX: Shape = Struct(&[List(&Struct(&[Integer; 3])), INTEGERS]);
pub const COLUMN_INDEX: Shape =
    Struct(&[List(&Boolean), List(&Binary), List(&Binary), Integer, INTEGERS, INTEGERS, INTEGERS]);
pub const BLOOM_FILTER_HEADER: Shape = Struct(&[Integer, Struct(&[EMPTY]), Struct(&[EMPTY]), Struct(&[EMPTY])]);

impl Shape {
    /// Whether the bytes start with a struct of this shape.
    pub fn fits(self, bytes: &[u8]) -> bool {
        self.skip(&mut Input(bytes), thrift::STRUCT).is_some()
    }

    pub fn of_field(fields: &[Self], id: i64) -> Self {
        usize::try_from(id - 1).ok().and_then(|index| fields.get(index)).copied().unwrap_or(Unknown)
    }

    /// Whether the value of a field or an item of this `kind` is read as this shape says.
    pub fn has_kind(self, kind: u8) -> bool {
        match self {
            Boolean => matches!(kind, thrift::TRUE | thrift::FALSE),
            Byte => kind == thrift::BYTE,
            Integer => matches!(kind, thrift::I16..=thrift::I64),
            Double => kind == thrift::DOUBLE,
            Binary => kind == thrift::BINARY,
            List(_) => matches!(kind, thrift::LIST | thrift::SET),
            Struct(_) => kind == thrift::STRUCT,
            Unknown => true,
        }
    }

    /// Skips a field's value, or an item. The shapes bound the recursion.
    #[inline]
    pub fn skip(self, input: &mut Input<'_>, kind: u8) -> Option<()> {
        match self {
            _ if !self.has_kind(kind) => None,
            Integer => input.integer().map(drop),
            List(item) => item.skip_list(input),
            Struct(fields) => skip_struct(fields, input),
            _ => input.skip_field(kind),
        }
    }

    fn skip_list(self, input: &mut Input<'_>) -> Option<()> {
        match self {
            // Unlike a field, such an item takes a byte.
            Boolean => input.items(|input, _, kind| self.has_kind(kind).then(|| input.skip_field(thrift::BYTE))?),
            _ => input.items(|input, _, kind| self.skip(input, kind)),
        }
    }
}

fn skip_struct(fields: &[Shape], input: &mut Input<'_>) -> Option<()> {
    input.fields(|input, id, kind| Shape::of_field(fields, id).skip(input, kind))
}
