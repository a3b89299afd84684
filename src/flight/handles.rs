//! Commands, tickets and prepared statements' handles: the bytes that clients send, decoded with care.

use arrow_flight::Ticket;
use arrow_flight::sql::{Any, Command, ProstMessageExt, TicketStatementQuery};
use bytes::Bytes;
use prost::Message;

use super::proto::{PreparedStatement, QueryTicket};
use super::upload::{Decoder, Upload};
use crate::error::{Error, ErrorKind, Result};
use crate::query::Parameters;

/// The handle carries them back to the client, whose messages may be limited to 16 MiB.
pub(super) const MAX_QUERY_PARAMETER_BYTES: usize = 8 << 20;
pub(super) const MAX_UPDATE_PARAMETER_BYTES: usize = 64 << 20;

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
    pub async fn bind(&mut self, mut upload: Upload, most_bytes: usize) -> Result<()> {
        self.parameters.clear();
        let mut bytes = 0;
        while let Some(message) = upload.next().await? {
            bytes += message.encoded_len();
            check_size(bytes, most_bytes)?;
            self.parameters.push(message.encode_to_vec().into());
        }
        Ok(())
    }

    pub fn values(&self) -> Result<Parameters> {
        let (mut decoder, mut batches, mut bytes) = (Decoder::default(), Vec::new(), 0);
        for message in &self.parameters {
            let batch = decoder.decode(decode(message.clone(), "handle")?)?;
            // They may have come compressed.
            bytes += crate::exec::used_bytes(&batch);
            check_size(bytes, 2 * MAX_UPDATE_PARAMETER_BYTES)?;
            batches.push(batch);
        }
        Ok(Parameters::new(batches))
    }
}

fn check_size(bytes: usize, most_bytes: usize) -> Result<()> {
    if bytes > most_bytes {
        let limit = most_bytes >> 20;
        return Err(ErrorKind::Exhausted.because(format!("the parameters are over the limit of {limit} MiB")));
    }
    Ok(())
}
