//! What a type's values take, and the limits on types, wherever one comes from: SQL, a footer or a message.
//!
//! Types are walked by recursion. Their fields may be shared, so a few bytes can stand for a huge one.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Schema};
use arrow::ipc::Message;
use flatbuffers::VerifierOptions;

use crate::error::{Error, ErrorKind, Result, suggest};

pub const MAX_TYPE_DEPTH: usize = 256;
const MAX_FIELDS: usize = 100_000;
const MAX_NAME_BYTES: usize = 16 << 20;
/// Even a NULL takes this.
const MAX_SLOT_BYTES: usize = 16 << 20;
pub const VIEW_BYTES: usize = size_of::<u128>();

/// `None` if the values of the type differ in size.
pub fn fixed_bytes(data_type: &DataType) -> Option<usize> {
    match data_type {
        DataType::Null | DataType::Boolean => Some(1),
        DataType::FixedSizeBinary(bytes) => Some(*bytes as usize),
        DataType::FixedSizeList(item, count) => Some(fixed_bytes(item.data_type())?.saturating_mul(*count as usize)),
        DataType::Struct(fields) => {
            fields.iter().try_fold(0, |sum: usize, field| Some(sum.saturating_add(fixed_bytes(field.data_type())?)))
        }
        DataType::Dictionary(_, values) => fixed_bytes(values),
        other => other.primitive_width(),
    }
}

/// Whether it, or a type within it, passes the test.
pub fn has_part(data_type: &DataType, test: fn(&DataType) -> bool) -> bool {
    use DataType::*;
    test(data_type)
        || match data_type {
            Struct(fields) => fields.iter().any(|field| has_part(field.data_type(), test)),
            List(item) | LargeList(item) | FixedSizeList(item, _) | Map(item, _) => has_part(item.data_type(), test),
            Dictionary(_, entries) => has_part(entries, test),
            _ => false,
        }
}

pub fn is_view(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Utf8View | DataType::BinaryView)
}

pub fn has_fixed_rows(schema: &Schema) -> bool {
    schema.fields().iter().all(|field| fixed_bytes(field.data_type()).is_some())
}

/// What a value takes before its strings and lists have any content.
pub fn slot_bytes(data_type: &DataType) -> usize {
    match data_type {
        DataType::FixedSizeList(item, count) => slot_bytes(item.data_type()).saturating_mul(*count as usize),
        DataType::Struct(fields) => {
            fields.iter().map(|field| slot_bytes(field.data_type())).fold(0, usize::saturating_add)
        }
        other => fixed_bytes(other).unwrap_or(VIEW_BYTES),
    }
}

/// Likewise for a row.
pub fn row_slot_bytes(schema: &Schema) -> usize {
    slot_bytes(&DataType::Struct(schema.fields().clone()))
}

fn over_limit(what: &str, limit: usize) -> Error {
    ErrorKind::Exhausted.because(format!("a type {what}; the limit is {limit}"))
}

/// Stops at the first excess.
pub fn check_type(data_type: &DataType) -> Result<()> {
    check_parts(data_type, 0, &mut Totals::default()).map(drop)
}

pub fn check_schema(schema: &Schema) -> Result<()> {
    let check = |field: &arrow::datatypes::FieldRef| {
        check_type(field.data_type())
            .map_err(|error| error.about(format_args!("column '{}'", crate::text::abridge(field.name(), 80))))
    };
    schema.fields().iter().try_for_each(check)
}

#[derive(Default)]
struct Totals {
    fields: usize,
    name_bytes: usize,
}

/// Returns its `slot_bytes`.
fn check_parts(data_type: &DataType, depth: usize, totals: &mut Totals) -> Result<usize> {
    use DataType::*;
    if depth > MAX_TYPE_DEPTH {
        return Err(over_limit("is nested too deeply", MAX_TYPE_DEPTH));
    }
    let mut check_field = |field: &arrow::datatypes::FieldRef| {
        totals.fields += 1;
        totals.name_bytes += field.name().len();
        if totals.fields > MAX_FIELDS {
            return Err(over_limit("has too many fields", MAX_FIELDS));
        }
        if totals.name_bytes > MAX_NAME_BYTES {
            return Err(over_limit("has too many bytes in its fields' names", MAX_NAME_BYTES));
        }
        check_parts(field.data_type(), depth + 1, totals)
    };
    let bytes = match data_type {
        Struct(fields) => fields.iter().map(check_field).sum::<Result<usize>>()?,
        Union(fields, _) => fields.iter().map(|(_, field)| check_field(field)).sum::<Result<usize>>()?,
        // A list of empty structs still has a length for each.
        FixedSizeList(item, count) => check_field(item)?.max(1).saturating_mul(*count as usize),
        List(item) | LargeList(item) | ListView(item) | LargeListView(item) | Map(item, _) | RunEndEncoded(_, item) => {
            check_field(item).map(|_| VIEW_BYTES)?
        }
        Dictionary(_, values) => check_parts(values, depth + 1, totals)?,
        other => slot_bytes(other),
    };
    if bytes > MAX_SLOT_BYTES {
        return Err(over_limit("has too many bytes in each value", MAX_SLOT_BYTES));
    }
    Ok(bytes)
}

/// The header of an Arrow IPC message, if what it stands for is in proportion to its bytes.
pub fn ipc_header(bytes: &[u8]) -> Result<Message<'_>> {
    // Writers share the tables that describe their tables, and some share strings.
    let limits = VerifierOptions { max_apparent_size: 16 * bytes.len() + 4096, ..VerifierOptions::default() };
    arrow::ipc::root_as_message_with_opts(&limits, bytes).map_err(|error| Error::invalid(error.to_string()))
}

/// An IPC stream has a marker and a length before each header.
pub fn without_ipc_prefix(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix(&[0xff; 4]).and_then(|rest| rest.get(size_of::<u32>()..)).unwrap_or(bytes)
}

/// The same type, with each field within it replaced.
pub fn map_fields(data_type: &DataType, mut replace: impl FnMut(&FieldRef) -> Field) -> DataType {
    let mut replace = |field| Arc::new(replace(field));
    match data_type {
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(replace).collect()),
        DataType::List(item) => DataType::List(replace(item)),
        DataType::LargeList(item) => DataType::LargeList(replace(item)),
        DataType::ListView(item) => DataType::ListView(replace(item)),
        DataType::LargeListView(item) => DataType::LargeListView(replace(item)),
        DataType::FixedSizeList(item, size) => DataType::FixedSizeList(replace(item), *size),
        DataType::Map(entries, is_sorted) => DataType::Map(replace(entries), *is_sorted),
        other => other.clone(),
    }
}

/// The type of the values themselves, without an encoding for repeats or views of lists.
pub fn plain_type(data_type: &DataType) -> DataType {
    match data_type {
        DataType::Dictionary(_, values) => plain_type(values),
        DataType::RunEndEncoded(_, values) => plain_type(values.data_type()),
        DataType::ListView(item) => DataType::List(Arc::clone(item)),
        DataType::LargeListView(item) => DataType::LargeList(Arc::clone(item)),
        other => other.clone(),
    }
}

/// An exact match wins over one that differs in case.
pub fn column_named(schema: &Schema, name: &str) -> Result<usize> {
    let names = || schema.fields().iter().map(|field| field.name());
    let folded = || names().position(|column| column.to_lowercase() == name.to_lowercase());
    names().position(|column| column == name).or_else(folded).ok_or_else(|| {
        Error::invalid(format!("there is no column '{name}'{}", suggest(name, &names().collect::<Vec<_>>())))
    })
}
