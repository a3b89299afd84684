//! The messages of `proto/cluster.proto`, and what they hold of Arrow and of our errors.

#![allow(clippy::large_enum_variant, reason = "a plan has few nodes")]

use arrow::datatypes::{Schema, SchemaRef};
use arrow::ipc::convert::fb_to_schema;
use arrow::ipc::writer::StreamWriter;
use bytes::Bytes;

use crate::error::{Error, ErrorKind, Result};
use crate::types::{check_schema, ipc_header, without_ipc_prefix};

include!(concat!(env!("OUT_DIR"), "/alula.cluster.rs"));

pub fn schema_bytes(schema: &Schema) -> Result<Bytes> {
    Ok(StreamWriter::try_new(Vec::new(), schema)?.into_inner()?.into())
}

pub fn schema_of(bytes: &[u8]) -> Result<SchemaRef> {
    let header = ipc_header(without_ipc_prefix(bytes)).map_err(malformed)?;
    let schema = fb_to_schema(given(header.header_as_schema())?);
    check_schema(&schema).map(|()| schema.into())
}

/// Arrow's reader makes room for whatever length a stream gives for a header, a body or an unpacked buffer.
pub fn check_ipc_stream(mut stream: &[u8]) -> Result<()> {
    while let Some((prefix, rest)) = stream.split_first_chunk::<8>() {
        let length = given(prefix.strip_prefix(&[0xff; 4]).and_then(<[u8]>::first_chunk))?;
        let (header, rest) = given(rest.split_at_checked(u32::from_le_bytes(*length) as usize))?;
        if header.is_empty() {
            return Ok(());
        }
        let header = ipc_header(header).map_err(malformed)?;
        let batch = header.header_as_record_batch().or_else(|| header.header_as_dictionary_batch()?.data());
        if batch.is_some_and(|batch| batch.compression().is_some()) {
            return Err(malformed("its rows are compressed"));
        }
        stream = given(usize::try_from(header.bodyLength()).ok().and_then(|body_bytes| rest.get(body_bytes..)))?;
    }
    if stream.is_empty() { Ok(()) } else { Err(malformed("its rows are cut short")) }
}

pub fn narrow(indices: &[usize]) -> Vec<u32> {
    indices.iter().map(|index| *index as u32).collect()
}

pub fn widen(indices: &[u32]) -> Vec<usize> {
    indices.iter().map(|index| *index as usize).collect()
}

pub fn malformed(what: impl std::fmt::Display) -> Error {
    Error::internal(format!("a message within the cluster is malformed: {what}"))
}

/// A number of partitions, parts or grouping sets, for each of which room is made.
pub fn count(number: u32) -> Result<usize> {
    if number > 1 << 16 { Err(malformed(format_args!("a count of {number}"))) } else { Ok(number as usize) }
}

/// A field that must be there.
pub fn given<T>(field: Option<T>) -> Result<T> {
    field.ok_or_else(|| malformed("a part is missing"))
}

impl From<Error> for Failure {
    fn from(Error { kind, message }: Error) -> Self {
        Self { kind: kind as u32, message, lost_worker: None }
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        use ErrorKind::*;
        let asking = [Invalid, NotFound, Exists, Unsupported, Unauthenticated, Denied];
        let running = [BadData, Changed, Unavailable, Exhausted, Cancelled, DeadlineExceeded];
        let kind = asking.into_iter().chain(running).find(|kind| *kind as u32 == failure.kind);
        kind.unwrap_or(Internal).because(failure.message)
    }
}
