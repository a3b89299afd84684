//! Commands, tickets and prepared statements' handles: the bytes that clients send, decoded with care.

use std::panic::AssertUnwindSafe;

use arrow_flight::decode::FlightRecordBatchStream;
use arrow_flight::sql::{Any, Command, ProstMessageExt, TicketStatementQuery};
use arrow_flight::{FlightData, Ticket};
use bytes::Bytes;
use datafusion::common::ScalarValue;
use futures::{FutureExt, Stream, StreamExt, TryStreamExt, stream};
use prost::Message;
use tonic::Status;

use super::proto::{PreparedStatement, QueryTicket};
use crate::error::{Error, ErrorKind, Result};

/// The handle carries them back to the client, whose messages may be limited to 16 MiB.
const MAX_PARAMETER_BYTES: usize = 8 << 20;

pub(super) fn decode<M: Message + Default>(bytes: Bytes, what: &str) -> Result<M> {
    M::decode(bytes).map_err(|error| Error::invalid(format!("the {what} is malformed: {error}")))
}

pub(super) fn decode_command(bytes: Bytes) -> Result<Command> {
    Ok(Command::try_from(decode::<Any>(bytes, "Flight SQL command")?)?)
}

pub(super) fn encode_command(command: &impl ProstMessageExt) -> Bytes {
    command.as_any().encode_to_vec().into()
}

pub(super) fn unsupported(command: &Command) -> Error {
    match command.type_url().rsplit('.').next() {
        Some(name) if !name.is_empty() => ErrorKind::Unsupported.because(format!("{name} is not supported here")),
        _ => Error::invalid("expected a Flight SQL command"),
    }
}

impl QueryTicket {
    pub fn to_ticket(&self) -> Ticket {
        Ticket::new(encode_command(&TicketStatementQuery { statement_handle: self.encode_to_vec().into() }))
    }

    pub fn from_command(command: TicketStatementQuery) -> Result<Self> {
        decode(command.statement_handle, "ticket")
    }
}

impl PreparedStatement {
    pub fn unbound(sql: String) -> Self {
        Self { sql, parameters: Vec::new() }
    }

    pub fn from_handle(handle: Bytes) -> Result<Self> {
        decode(handle, "prepared statement's handle")
    }

    pub fn to_handle(&self) -> Bytes {
        self.encode_to_vec().into()
    }

    /// Keeps an upload as the statement's parameters.
    pub async fn bind(&mut self, mut upload: impl Stream<Item = Result<FlightData, Status>> + Unpin) -> Result<()> {
        self.parameters.clear();
        let mut bytes = 0;
        while let Some(data) = upload.try_next().await.map_err(|status| Error::invalid(status.message()))? {
            let message = FlightData { flight_descriptor: None, ..data };
            bytes += message.encoded_len();
            if bytes > MAX_PARAMETER_BYTES {
                let limit = MAX_PARAMETER_BYTES >> 20;
                return Err(ErrorKind::Exhausted.because(format!("the parameters are over the limit of {limit} MiB")));
            }
            if !message.data_header.is_empty() {
                self.parameters.push(message.encode_to_vec().into());
            }
        }
        self.values().await.map(drop)
    }

    /// A statement without parameters may be bound to a batch with no columns, or to nothing.
    pub async fn values(&self) -> Result<Vec<ScalarValue>> {
        let messages = self.parameters.iter().map(|message| decode::<FlightData>(message.clone(), "handle"));
        let messages: Vec<_> = messages.collect::<Result<_>>()?;
        let batches =
            FlightRecordBatchStream::new_from_flight_data(stream::iter(messages).map(Ok)).try_collect::<Vec<_>>();
        // Arrow's reader panics on some malformed messages.
        let mut batches =
            AssertUnwindSafe(batches).catch_unwind().await.ok().and_then(Result::ok).ok_or_else(malformed)?;
        batches.retain(|batch| batch.num_rows() > 0 && batch.num_columns() > 0);
        match batches.as_slice() {
            [] => Ok(Vec::new()),
            [row] if row.num_rows() == 1 => {
                row.columns().iter().map(|column| Ok(ScalarValue::try_from_array(column, 0)?)).collect()
            }
            _ => Err(ErrorKind::Unsupported.because("bind one row of parameters at a time")),
        }
    }
}

fn malformed() -> Error {
    Error::invalid("the parameters are not well-formed Arrow data")
}
