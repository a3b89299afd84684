//! What `DoPut` brings: Arrow data that may be damaged, and that may stop short.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::buffer::Buffer;
use arrow::datatypes::SchemaRef;
use arrow::ipc::convert::fb_to_schema;
use arrow::ipc::reader::{read_dictionary, read_record_batch};
use arrow_flight::FlightData;
use arrow_flight::sql::{CommandStatementIngest, TableExistsOption, TableNotExistOption};
use futures::stream::{self, StreamExt};
use tokio::sync::mpsc;
use tonic::Streaming;

use super::call::Call;
use crate::catalog::IfExists;
use crate::error::{Error, ErrorKind, Result};
use crate::plan::{Columns, Fill, name_to_create};
use crate::query::Engine;

/// A few bytes can claim any size, and a failed allocation would end the process.
const MAX_MESSAGE_ROWS: i64 = 1 << 30;

pub(super) struct Upload {
    pub first: Option<FlightData>,
    pub rest: Streaming<FlightData>,
    pub patience: Duration,
}

impl Upload {
    /// The next message with Arrow data. `None` means that the client has sent all.
    pub async fn next(&mut self) -> Result<Option<FlightData>> {
        let stopped = |why: &str| ErrorKind::Cancelled.because(format!("the upload was cancelled: {why}"));
        loop {
            let message = match self.first.take() {
                Some(first) => Some(first),
                None => match tokio::time::timeout(self.patience, self.rest.message()).await {
                    Ok(Ok(message)) => message,
                    Ok(Err(status)) if status.code() == tonic::Code::OutOfRange => return Err(too_large()),
                    Ok(Err(status)) => return Err(stopped(status.message())),
                    Err(_) => return Err(stopped("its client sent nothing within --idle-timeout")),
                },
            };
            match message {
                Some(message) if message.data_header.is_empty() => {}
                Some(message) => return Ok(Some(FlightData { flight_descriptor: None, ..message })),
                None => {
                    // A cancelled stream also seems to end cleanly. Given a turn, the HTTP server drops this call for it.
                    tokio::task::yield_now().await;
                    return Ok(None);
                }
            }
        }
    }
}

fn too_large() -> Error {
    let limit = super::MAX_REQUEST_BYTES >> 20;
    ErrorKind::Exhausted
        .because(format!("one batch is over the limit of {limit} MiB; send the rows in smaller batches"))
}

#[derive(Default)]
pub(super) struct Decoder {
    schema: Option<SchemaRef>,
    dictionaries: HashMap<i64, ArrayRef>,
}

impl Decoder {
    /// The schema, and each dictionary, gives an empty batch.
    pub fn decode(&mut self, message: FlightData) -> Result<RecordBatch> {
        // Arrow's reader panics on some malformed messages.
        let decoded = catch_unwind(AssertUnwindSafe(|| self.decode_or_panic(message)));
        decoded.unwrap_or_else(|_| Err(Error::invalid("its parts do not fit together"))).map_err(|error| {
            match error.kind {
                ErrorKind::Exhausted => error,
                _ => Error::invalid(format!("the upload is not well-formed Arrow data: {error}")),
            }
        })
    }

    fn decode_or_panic(&mut self, FlightData { data_header, data_body, .. }: FlightData) -> Result<RecordBatch> {
        let header = arrow::ipc::root_as_message(&data_header).map_err(|error| Error::invalid(error.to_string()))?;
        let (body, version) = (Buffer::from(data_body), header.version());
        let Some(schema) = &self.schema else {
            let schema = header.header_as_schema().ok_or_else(|| Error::invalid("it does not start with a schema"))?;
            return Ok(RecordBatch::new_empty(Arc::clone(self.schema.insert(Arc::new(fb_to_schema(schema))))));
        };
        if let Some(dictionary) = header.header_as_dictionary_batch() {
            dictionary.data().map(|values| check_claims(&values, &body)).transpose()?;
            read_dictionary(&body, dictionary, schema, &mut self.dictionaries, &version)?;
            return Ok(RecordBatch::new_empty(Arc::clone(schema)));
        }
        let batch = header.header_as_record_batch().ok_or_else(|| Error::invalid("a batch was expected"))?;
        check_claims(&batch, &body)?;
        Ok(read_record_batch(&body, batch, Arc::clone(schema), &self.dictionaries, None, &version)?)
    }
}

/// A compressed buffer starts with its unpacked length, or with -1 if it is not compressed after all.
fn check_claims(batch: &arrow::ipc::RecordBatch<'_>, body: &[u8]) -> Result<()> {
    let unpacked = |buffer: &arrow::ipc::Buffer| {
        let start = body.get(buffer.offset() as usize..).filter(|_| buffer.length() > 0)?;
        u64::try_from(i64::from_le_bytes(*start.first_chunk()?)).ok()
    };
    let compressed = batch.buffers().filter(|_| batch.compression().is_some()).into_iter().flatten();
    let mut lengths = batch.nodes().into_iter().flatten().map(|node| node.length()).chain([batch.length()]);
    let most_bytes = crate::machine::largest_batch_bytes();
    if compressed.filter_map(unpacked).fold(0, u64::saturating_add) > most_bytes
        || lengths.any(|length| !(0..=MAX_MESSAGE_ROWS).contains(&length))
    {
        let limit = bytesize::ByteSize(most_bytes);
        return Err(ErrorKind::Exhausted
            .because(format!("one batch is over the limit of {limit} or 2^30 values when unpacked")));
    }
    Ok(())
}

/// Fills one of the session's tables, and returns the number of rows.
pub(super) async fn ingest(
    command: CommandStatementIngest,
    mut upload: Upload,
    call: &Call,
    engine: &Engine,
) -> Result<u64> {
    // ADBC names no transaction here, so an upload is part of the open one either way.
    call.session.names_transaction(command.transaction_id.as_deref())?;
    let fill = fill_of(command)?;
    let request = call.session.request(&format!("-- an upload to \"{}\"", fill.name), call.deadline);
    let undo = request.undo.clone();
    let (sender, messages) = mpsc::channel::<Result<Option<FlightData>>>(1);
    let forward = async {
        loop {
            let next = upload.next().await;
            let has_more = matches!(next, Ok(Some(_)));
            if sender.send(next).await.is_err() || !has_more {
                return std::future::pending().await;
            }
        }
    };
    // Polled by the query, so that decoding stays off the I/O threads.
    let batches = stream::try_unfold((messages, Decoder::default()), |(mut messages, mut decoder)| async {
        let gone = || Err(ErrorKind::Cancelled.because("the upload was cancelled: the client went away"));
        let batch = messages.recv().await.unwrap_or_else(gone)?.map(|message| decoder.decode(message)).transpose()?;
        Ok(batch.map(|batch| (batch, (messages, decoder))))
    });
    let effect = tokio::select! {
        effect = engine.ingest(request, fill, batches.boxed()) => effect?,
        never = forward => never,
    };
    call.session.apply(effect, undo).await
}

fn fill_of(command: CommandStatementIngest) -> Result<Fill> {
    if let Some(option) = command.options.keys().next() {
        return Err(Error::invalid(format!("unknown option '{option}'; an upload takes none")));
    }
    let has_options = command.table_definition_options.is_some();
    let options = command.table_definition_options.unwrap_or_default();
    let is_unspecified = options.if_exists() == TableExistsOption::Unspecified
        || options.if_not_exist() == TableNotExistOption::Unspecified;
    if has_options && is_unspecified {
        return Err(Error::invalid("the upload's table_definition_options must give both if_exists and if_not_exist"));
    }
    Ok(Fill {
        name: name_to_create(command.catalog.as_deref(), command.schema.as_deref(), &command.table)?,
        declared: None,
        columns: Columns::ByName,
        if_exists: match options.if_exists() {
            TableExistsOption::Append => IfExists::Append,
            TableExistsOption::Replace => IfExists::Replace,
            TableExistsOption::Fail | TableExistsOption::Unspecified => IfExists::Fail,
        },
        may_create: options.if_not_exist() != TableNotExistOption::Fail,
        may_shadow: command.temporary,
    })
}
