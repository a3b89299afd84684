//! What the engine is asked, and what it answers.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use tokio::time::Instant;

use super::{Caller, Parameters};
use crate::catalog::{Temporary, TransactionLog};
use crate::sql::{Options, SessionChange};
use alula_core::error::Result;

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
}
