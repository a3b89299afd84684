//! What the engine is asked, and what it answers.

use std::sync::Arc;
use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use tokio::sync::mpsc::{self, error::SendTimeoutError};
use tokio::time::Instant;

use super::{Caller, Parameters};
use crate::catalog::{Temporary, TransactionLog};
use crate::sql::{Options, SessionChange};
use alula_core::error::{ErrorKind, Result};

/// A statement, with what its session hands down.
pub struct Request {
    pub sql: Arc<str>,
    pub parameters: Parameters,
    pub caller: Arc<Caller>,
    pub session: Arc<str>,
    pub options: Options,
    pub temporary: Temporary,
    /// Present within a transaction.
    pub transaction: Option<Arc<TransactionLog>>,
    /// The client names a transaction that this server does not have, so a write could not be a part of it.
    pub has_lost_transaction: bool,
    /// When the client stops waiting for this call.
    pub deadline: Option<Instant>,
}

/// What the engine answers.
pub struct Answer {
    pub outcome: Outcome,
    /// What is left for the session to commit.
    pub change: Option<SessionChange>,
}

/// What a protocol learns of a statement.
pub enum Outcome {
    /// The result's columns. The query waits for `Engine::fetch`.
    Rows(SchemaRef),
    /// The statement is over, and has added or changed this many rows.
    Done(u64),
}

impl Answer {
    pub(super) const DONE: Self = Self { outcome: Outcome::Done(0), change: None };

    pub(super) fn changing(change: SessionChange) -> Self {
        Self { outcome: Outcome::Done(0), change: Some(change) }
    }
}

/// Where a result goes. It is called on the CPU pool, and holds the query back while the client is behind.
#[async_trait]
pub trait ResultSink: Send {
    async fn start(&mut self, schema: SchemaRef) -> Result<()>;
    async fn send(&mut self, batch: RecordBatch) -> Result<()>;

    /// How many rows it has kept, once it wants no more. The query then finishes with those.
    fn rows_if_full(&self) -> Option<u64> {
        None
    }

    /// Follows the last row of a result that a client has fetched. It must not wait for the client.
    async fn finish_result(&mut self) -> Result<()> {
        Ok(())
    }
}

/// Hands part of a result to the task that serves a client. One that takes nothing for too long loses its query.
pub async fn send_to_client<T>(client: &mpsc::Sender<T>, part: T, idle_timeout: Duration) -> Result<()> {
    let reason = match client.send_timeout(part, idle_timeout).await {
        Ok(()) => return Ok(()),
        Err(SendTimeoutError::Timeout(_)) => "its client read nothing within --idle-timeout",
        Err(SendTimeoutError::Closed(_)) => "the client went away",
    };
    Err(ErrorKind::Cancelled.because(format!("the query was cancelled: {reason}")))
}
