//! What the engine is asked, and what it answers.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use tokio::time::Instant;

use super::{Caller, Parameters};
use crate::catalog::{Edit, Temporary, UndoLog};
use crate::error::Result;
use crate::sql::{Change, Options, TransactionStep};

/// A statement, with what its session hands down.
pub struct Request {
    pub sql: Arc<str>,
    pub parameters: Parameters,
    pub caller: Arc<Caller>,
    pub session: Arc<str>,
    pub options: Options,
    pub temporary: Temporary,
    /// Present within a transaction.
    pub undo: Option<Arc<UndoLog>>,
    /// When the client stops waiting for this call.
    pub deadline: Option<Instant>,
}

pub enum Submitted {
    /// The query waits for `fetch`.
    Rows(SchemaRef),
    Effect(Effect),
}

/// What is left for the session to do when a statement without rows has run.
pub enum Effect {
    None,
    Set(Change),
    /// With the number of rows that it adds.
    EditOwn(Edit, u64),
    EditedShared,
    Transaction(TransactionStep),
}

/// Where a result goes. It is called on the CPU pool, and holds the query back while the client is behind.
#[async_trait]
pub trait ResultSink: Send {
    async fn start(&mut self, schema: SchemaRef) -> Result<()>;
    async fn send(&mut self, batch: RecordBatch) -> Result<()>;
}
