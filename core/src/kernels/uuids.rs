//! UUIDs and their text. A file's UUID is a value of sixteen bytes.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, FixedSizeBinaryArray, StringViewArray};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use uuid::Uuid;

use super::{Kernel, on_arrays};
use crate::error::{Error, Result};

pub const UUID: DataType = DataType::FixedSizeBinary(16);

pub const UUID_TEXT: Kernel = Kernel::new("$uuid_text", |_| Ok(DataType::Utf8View), |it, _| on_arrays(it, to_text));
pub const PARSE_UUID: Kernel = Kernel::new("$parse_uuid", |_| Ok(UUID), |it, _| on_arrays(it, parse));

fn to_text(arguments: &[ArrayRef]) -> Result<ArrayRef> {
    let uuids = arguments[0].as_fixed_size_binary().iter();
    let texts = uuids.map(|bytes| Some(Uuid::from_slice(bytes?).ok()?.to_string()));
    Ok(Arc::new(texts.collect::<StringViewArray>()))
}

fn parse(arguments: &[ArrayRef]) -> Result<ArrayRef> {
    let texts = cast(&arguments[0], &DataType::Utf8View)?;
    let parse = |text| {
        Uuid::try_parse(text)
            .map_err(|error| Error::invalid(format!("text is compared with a UUID, and is none: {error}")))
    };
    let uuids = texts.as_string_view().iter().map(|text| text.map(parse).transpose()).collect::<Result<Vec<_>>>()?;
    Ok(Arc::new(FixedSizeBinaryArray::try_from_sparse_iter_with_size(uuids.into_iter(), 16)?))
}
