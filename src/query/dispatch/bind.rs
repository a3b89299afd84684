//! The first stage: from SQL to a bound statement, within a deadline and the memory limit.

use std::sync::Arc;

use datafusion::common::ScalarValue;
use datafusion::execution::memory_pool::MemoryConsumer;
use tracing::{Instrument, info_span};

use super::Dispatcher;
use crate::sql::{BoundStatement, Description, MAX_STATEMENT_BYTES, QueryPlanner};
use alula_core::error::{ErrorKind, Result};
use alula_core::runtime::meter;

/// About what a long list of numbers takes as tokens and trees, for each byte of its text.
const PLAN_BYTES_PER_BYTE: usize = 150;

impl Dispatcher {
    /// Binds the statement with the first row of its parameters, which settles the result's columns.
    pub async fn bind_first_row(&self) -> Result<BoundStatement> {
        self.within_idle_timeout(self.bind(self.request.parameters.first()?)).await
    }

    /// Finds the statement's columns and parameters, with no values for those.
    pub async fn describe(&self) -> Result<Description> {
        let describing = self.planner.describe(Arc::clone(&self.request.sql));
        self.within_idle_timeout(self.with_planning_memory(describing)).await
    }

    pub(super) async fn bind(&self, values: Vec<ScalarValue>) -> Result<BoundStatement> {
        self.bind_with(&self.planner, values).await
    }

    pub(super) async fn bind_with(&self, planner: &QueryPlanner, values: Vec<ScalarValue>) -> Result<BoundStatement> {
        let binding = planner.bind(Arc::clone(&self.request.sql), values);
        self.with_planning_memory(binding).instrument(info_span!("plan")).await
    }

    /// The trees of a long statement are large, so it waits for room, and they count against the limit.
    pub(super) async fn with_planning_memory<T>(&self, step: impl Future<Output = Result<T>>) -> Result<T> {
        let bytes = self.request.sql.len().min(MAX_STATEMENT_BYTES) * PLAN_BYTES_PER_BYTE;
        let units = self.shared.workspace.units_for_bytes(bytes);
        if units == 0 {
            return step.await;
        }
        self.take_workspace(units).await;
        let memory = MemoryConsumer::new("planning").register(&(self.query.memory.clone() as _));
        meter::reserve(&memory, bytes)?;
        let outcome = step.await;
        self.take_workspace(0).await;
        outcome
    }

    /// JDBC cannot abort the calls that find a schema, so they have a deadline even where a query has none.
    async fn within_idle_timeout<T>(&self, step: impl Future<Output = Result<T>>) -> Result<T> {
        let too_slow = "the query was stopped: its schema was not found within --idle-timeout";
        tokio::time::timeout(self.shared.idle_timeout, step)
            .await
            .unwrap_or_else(|_| Err(ErrorKind::DeadlineExceeded.because(too_slow)))
    }
}
