//! One query's work: plan, wait for the reader, execute.

mod admit;
mod insert;

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use arrow::datatypes::{DataType, Schema};
use datafusion::common::ScalarValue;
use datafusion::execution::memory_pool::MemoryConsumer;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use futures::TryStreamExt;
use tokio::sync::oneshot;
use tracing::{Instrument, Span, info_span};

use super::lifecycle::{Query, State};
use super::observe::{SystemTables, Watched};
use super::{Effect, Request, ResultSink, Shared, Submitted};
use crate::cluster::Attempt;
use crate::error::{Error, ErrorKind, Result};
use crate::messages::KillOrder;
use crate::runtime::{checkpoint, meter};
use crate::sql::{InsertSource, MAX_STATEMENT_BYTES, Planned, QueryPlan, QueryPlanner};

const MAX_ATTEMPTS: usize = 4;
/// About what a long list of numbers takes as tokens and trees, for each byte of its text.
const PLAN_BYTES_PER_BYTE: usize = 150;

/// A plan's output, with the plan, so that both are freed together.
type Running = (SendableRecordBatchStream, Watched);

/// JDBC cannot abort the calls that find a schema, so they have a deadline even where a query has none.
pub(super) async fn find_schema<T>(patience: Duration, planning: impl Future<Output = Result<T>>) -> Result<T> {
    let too_slow = "the query was stopped: its schema was not found within --idle-timeout";
    tokio::time::timeout(patience, planning)
        .await
        .unwrap_or_else(|_| Err(ErrorKind::DeadlineExceeded.because(too_slow)))
}

/// A column may be nullable in one run and not in the next.
fn columns_of(schema: &Schema) -> Vec<(&String, &DataType)> {
    schema.fields().iter().map(|field| (field.name(), field.data_type())).collect()
}

/// What a query does on the CPU pool.
pub(super) struct Dispatcher {
    pub query: Arc<Query>,
    pub request: Request,
    pub shared: Arc<Shared>,
    pub system: Arc<SystemTables>,
    pub span: Span,
    pub planner: QueryPlanner,
}

impl Dispatcher {
    pub async fn run(self, answer: oneshot::Sender<Submitted>) -> Result<()> {
        let effect = match find_schema(self.shared.idle_timeout, self.plan(self.request.parameters.first()?)).await? {
            Planned::Rows(plan) => return self.serve(plan, answer).await,
            Planned::Insert(insert, source) => self.insert(insert, source).await?,
            Planned::Edit { edit, is_temporary: true } => Effect::EditOwn(edit, 0),
            Planned::Edit { is_temporary: false, .. } if !self.request.caller.is_admin => {
                return Err(ErrorKind::Denied.because(
                    "only an administrator changes the tables and views that all share; write TEMP for your own",
                ));
            }
            Planned::Edit { edit, is_temporary: false } => {
                self.planner.catalog.edit(&edit, self.request.undo.as_deref()).await?;
                Effect::EditedShared
            }
            Planned::Set(change) => Effect::Set(change),
            Planned::Transaction(step) => Effect::Transaction(step),
            Planned::Kill(query_id) => {
                let (Shared { registry, replicas, .. }, caller) = (&*self.shared, &self.request.caller);
                let order = KillOrder { query_id, user: caller.user.to_string(), is_admin: caller.is_admin };
                match replicas.home_of(&order.query_id) {
                    Some(home) => replicas.kill(&home, order).await?,
                    None => registry.kill(&order).await?,
                }
                Effect::None
            }
            Planned::Refresh(table) => {
                table.refresh();
                Effect::None
            }
            Planned::Nothing => Effect::None,
        };
        // A caller that is gone has cancelled the query, so a failure to answer needs no handling.
        drop(answer.send(Submitted::Effect(effect)));
        Ok(())
    }

    pub(super) async fn plan(&self, values: Vec<ScalarValue>) -> Result<Planned> {
        self.planning(self.planner.plan(Arc::clone(&self.request.sql), values)).instrument(info_span!("plan")).await
    }

    /// The trees of a long statement are large, so it waits for room, and they count against the limit.
    pub(super) async fn planning<T>(&self, step: impl Future<Output = Result<T>>) -> Result<T> {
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

    async fn serve(&self, plan: Box<QueryPlan>, answer: oneshot::Sender<Submitted>) -> Result<()> {
        let (reader, sink) = oneshot::channel();
        *self.query.reader.lock() = Some(reader);
        self.query.state.send_replace(State::Queued);
        drop(answer.send(Submitted::Rows(Arc::clone(&plan.schema))));
        let Ok(Ok(mut sink)) = tokio::time::timeout(self.shared.idle_timeout, sink).await else {
            return Err(
                ErrorKind::Cancelled.because("the query was cancelled: nobody fetched it within --idle-timeout")
            );
        };
        self.execute(plan, sink.as_mut(), true).await
    }

    /// Runs the statement for each row of parameters. `first` is its plan for the first.
    pub(super) async fn execute(
        &self,
        first: Box<QueryPlan>,
        sink: &mut dyn ResultSink,
        ends_query: bool,
    ) -> Result<()> {
        let (announced, parameters) = (Arc::clone(&first.schema), &self.request.parameters);
        let slot = self.lane(&first).enter(&self.request.caller.user)?;
        // With its schema, a result can be kept alive while it waits.
        sink.start(Arc::clone(&announced)).await?;
        self.take_slot(slot).instrument(info_span!("queue")).await?;
        let (mut first, runs) = (Some(first), parameters.runs());
        for (run, values) in (1..).zip(parameters.rows()) {
            let values = values?;
            let plan = match first.take() {
                Some(plan) => plan,
                None => self.plan_alike(&values, &announced).await?.ok_or_else(|| {
                    Error::invalid(format!("row {run} of the parameters gives other columns or types than the first"))
                })?,
            };
            self.execute_once(plan, &values, sink, ends_query && run == runs).await?;
        }
        Ok(())
    }

    /// `None` if its columns are not the `announced` ones.
    async fn plan_alike(&self, values: &[ScalarValue], announced: &Schema) -> Result<Option<Box<QueryPlan>>> {
        let (Planned::Rows(plan) | Planned::Insert(_, InsertSource::Query(plan))) = self.plan(values.to_vec()).await?
        else {
            return Ok(None);
        };
        Ok(Some(plan).filter(|plan| columns_of(&plan.schema) == columns_of(announced)))
    }

    /// If files change or a worker is lost before any row has left, the run starts over, unless its columns then differ.
    async fn execute_once(
        &self,
        mut plan: Box<QueryPlan>,
        values: &[ScalarValue],
        sink: &mut dyn ResultSink,
        ends_query: bool,
    ) -> Result<()> {
        let rows_sent = || self.query.rows.load(Ordering::Relaxed);
        let (announced, rows_before, mut attempts) = (Arc::clone(&plan.schema), rows_sent(), 1);
        loop {
            let (planning, asking) =
                ((&self.planner, &self.request.options), (&*self.query.id, &*self.request.caller.user));
            let attempt = Attempt::begin(&self.shared.workers, planning, asking).await;
            let optimized = self.planner.optimize(plan, attempt.clone().map(|attempt| attempt as _));
            let optimized = self.planning(optimized).instrument(info_span!("optimize")).await?;
            self.take_workspace(self.shared.workspace.units_for(&optimized)).await;
            let mut batches = self.start(optimized)?;
            let outcome = self.deliver(&mut batches, sink).instrument(info_span!("execute")).await;
            let is_untouched = attempts < MAX_ATTEMPTS && rows_sent() == rows_before;
            let has_lost_worker = attempt.is_some_and(|attempt| attempt.has_lost_worker());
            if outcome
                .as_ref()
                .is_err_and(|error| (error.kind == ErrorKind::Changed || has_lost_worker) && is_untouched)
                && let Some(again) = self.plan_alike(values, &announced).await?
            {
                (plan, attempts) = (again, attempts + 1);
                self.query.scope.discard(batches);
                continue;
            }
            // The verdict comes first, or tasks that lose their reader could fail before it.
            if ends_query || outcome.is_err() {
                self.query.end(outcome.clone());
            }
            self.query.scope.discard(batches);
            return outcome;
        }
    }

    pub(super) fn context(&self) -> Result<Arc<TaskContext>> {
        let resources =
            RuntimeEnv { memory_pool: self.query.memory.clone(), ..RuntimeEnv::clone(&self.shared.resources) };
        Ok(Arc::new(self.query.spills.attach(self.planner.task_context(resources))?))
    }

    fn start(&self, plan: Arc<dyn ExecutionPlan>) -> Result<Running> {
        Ok((execute_stream(Arc::clone(&plan), self.context()?)?, self.query.watch(plan)))
    }

    async fn deliver(&self, (batches, _): &mut Running, sink: &mut dyn ResultSink) -> Result<()> {
        while let Some(batch) = batches.try_next().await? {
            self.query.rows.fetch_add(batch.num_rows() as u64, Ordering::Relaxed);
            self.wait_for_reader(sink.send(batch)).await?;
            checkpoint::pass().await;
        }
        Ok(())
    }
}
