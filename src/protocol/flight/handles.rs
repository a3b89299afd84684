//! Commands, tickets and prepared statements' handles: the bytes that clients send, decoded with care.

use std::sync::LazyLock;

use arrow_flight::Ticket;
use arrow_flight::sql::{Any, Command, ProstMessageExt, TicketStatementQuery};
use bytes::Bytes;
use prost::Message;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::call::Call;
use super::proto::{PreparedStatement, QueryTicket};
use super::upload::{Decoder, Upload, is_compressed};
use crate::query::{Parameters, Request};
use crate::session::Session;
use alula_core::error::{Error, ErrorKind, Result};

/// The handle carries them back to the client, whose messages may be limited to 16 MiB.
pub(super) const MAX_QUERY_PARAMETER_BYTES: usize = 8 << 20;
pub(super) const MAX_UPDATE_PARAMETER_BYTES: usize = 64 << 20;
const FEW_PARAMETER_BYTES: usize = 64 << 10;

/// For all calls together. Parameters arrive before their query, and so are in no account.
static PARAMETER_BYTES: LazyLock<Semaphore> = LazyLock::new(|| {
    Semaphore::new(MAX_UPDATE_PARAMETER_BYTES.max(alula_core::machine::largest_batch_bytes() as usize))
});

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

    /// The id of the query whose rows a ticket, or a poll's descriptor, stands for.
    pub fn query_of(bytes: &Bytes) -> Option<String> {
        let Command::TicketStatementQuery(command) = decode_command(bytes.clone()).ok()? else { return None };
        Self::from_command(command).ok().filter(|ticket| ticket.has_rows).map(|ticket| ticket.query_id)
    }
}

impl PreparedStatement {
    /// Fails if the command names a transaction that is not open.
    pub fn unbound(sql: String, transaction_id: Option<&[u8]>, session: &Session) -> Result<Self> {
        let is_in_transaction = session.names_transaction(transaction_id)?;
        Ok(Self { sql, parameters: Vec::new(), seal: Bytes::new(), is_in_transaction })
    }

    pub fn sealed(self, session: &Session) -> Self {
        Self { seal: session.signer.sign(&self.sql).into(), ..self }
    }

    /// What the engine is to be asked, with the values that are bound.
    pub async fn request(&self, call: &Call) -> Result<Request> {
        let parameters = self.values().await?;
        let request = if self.is_in_transaction {
            call.session.request_in_transaction(&self.sql, call.deadline)
        } else {
            call.session.request_without_transaction(&self.sql, call.deadline)
        };
        Ok(Request { parameters, ..request })
    }

    pub fn from_handle(handle: Bytes, session: &Session) -> Result<Self> {
        let statement: Self = decode(handle, "prepared statement's handle")?;
        session.signer.verify(&statement.sql, &statement.seal).map(|()| statement)
    }

    pub fn to_handle(&self) -> Bytes {
        self.encode_to_vec().into()
    }

    /// Keeps an upload as the statement's parameters. Returns its room among all uploads, to be held while they are used.
    pub async fn bind(&mut self, mut upload: Upload, most_bytes: usize) -> Result<Vec<SemaphorePermit<'static>>> {
        self.parameters.clear();
        let (mut bytes, mut room) = (0, Vec::new());
        while let Some(message) = upload.next().await? {
            bytes += message.encoded_len();
            check_size(bytes, most_bytes)?;
            let busy = |_| ErrorKind::Exhausted.because("the server has too many parameters in flight; try again");
            room.push(PARAMETER_BYTES.try_acquire_many(message.encoded_len() as u32).map_err(busy)?);
            self.parameters.push(message.encode_to_vec().into());
        }
        Ok(room)
    }

    /// Many are decoded off the I/O threads.
    pub async fn values(&self) -> Result<Parameters> {
        let is_compressed = |message: &Bytes| decode(message.clone(), "handle").is_ok_and(|it| is_compressed(&it));
        let are_few = self.parameters.iter().map(Bytes::len).sum::<usize>() < FEW_PARAMETER_BYTES;
        if are_few && !self.parameters.iter().any(is_compressed) {
            return self.decode_values();
        }
        let statement = self.clone();
        alula_core::runtime::spawn_blocking(move || statement.decode_values()).await
    }

    fn decode_values(&self) -> Result<Parameters> {
        let (mut decoder, mut batches, mut bytes) =
            (Decoder::new(2 * MAX_UPDATE_PARAMETER_BYTES as u64), Vec::new(), 0);
        for message in &self.parameters {
            let batch = decoder.decode(decode(message.clone(), "handle")?)?;
            // They may have come compressed.
            bytes += alula_core::batch::batch_bytes(&batch);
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
