//! One query's work: plan, wait for the reader, execute.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use arrow::datatypes::DataType;
use datafusion::common::DFSchema;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use futures::TryStreamExt;
use tokio::sync::oneshot;

use super::{Query, Registry, Request, ResultSink, State, Submitted};
use crate::error::{ErrorKind, Result};
use crate::plan::{Planned, QueryPlanner};
use crate::runtime::checkpoint;

const MAX_ATTEMPTS: usize = 4;

/// A plan's output, with the plan, so that both are freed together.
type Running = (SendableRecordBatchStream, Arc<dyn ExecutionPlan>);

/// JDBC cannot abort the calls that find a schema, so they have a deadline even where a query has none.
pub(super) async fn find_schema<T>(patience: Duration, planning: impl Future<Output = Result<T>>) -> Result<T> {
    let too_slow = "the query was stopped: its schema was not found within --idle-timeout";
    tokio::time::timeout(patience, planning)
        .await
        .unwrap_or_else(|_| Err(ErrorKind::DeadlineExceeded.because(too_slow)))
}

/// DataFusion's own comparison takes all timestamps, and all decimals, for one type.
fn columns_of(schema: &DFSchema) -> Vec<(&String, &DataType)> {
    schema.fields().iter().map(|field| (field.name(), field.data_type())).collect()
}

/// What a query does on the CPU pool.
pub(super) struct Work {
    pub query: Arc<Query>,
    pub registry: Arc<Registry>,
    pub resources: Arc<RuntimeEnv>,
    pub idle_timeout: Duration,
    pub planner: QueryPlanner,
}

impl Work {
    pub async fn run(self, request: Request, answer: oneshot::Sender<Submitted>) -> Result<()> {
        // A caller that is gone has cancelled the query, so a failure to answer needs no handling.
        match find_schema(self.idle_timeout, self.planner.plan(request.sql.clone(), request.parameters.clone())).await?
        {
            Planned::Set(change) => drop(answer.send(Submitted::Set(change))),
            Planned::Kill(id) => {
                let victim = self.registry.find(&id)?;
                victim.cancel("KILL QUERY");
                let _ = victim.ended().await;
                drop(answer.send(Submitted::Done));
            }
            Planned::Refresh(table) => {
                table.refresh();
                drop(answer.send(Submitted::Done));
            }
            Planned::Rows(plan) => {
                let (reader, sink) = oneshot::channel();
                *self.query.reader.lock() = Some(reader);
                self.query.state.send_replace(State::Queued);
                drop(answer.send(Submitted::Rows(Arc::clone(plan.schema().inner()))));
                let Ok(Ok(sink)) = tokio::time::timeout(self.idle_timeout, sink).await else {
                    return Err(ErrorKind::Cancelled
                        .because("the query was cancelled: nobody fetched it within --idle-timeout"));
                };
                self.query.state.send_replace(State::Running);
                self.execute(&request, plan, sink).await?;
            }
        }
        Ok(())
    }

    /// If files turn out to have changed before any row has left, the query starts over, unless its columns then differ.
    async fn execute(
        &self,
        request: &Request,
        mut plan: Box<LogicalPlan>,
        mut sink: Box<dyn ResultSink>,
    ) -> Result<()> {
        let announced = Arc::clone(plan.schema());
        sink.start(Arc::clone(announced.inner())).await?;
        let mut attempts = 1;
        loop {
            let mut batches = self.start(self.planner.optimize(plan).await?)?;
            let outcome = self.deliver(&mut batches, sink.as_mut()).await;
            let is_untouched = attempts < MAX_ATTEMPTS && self.query.rows.load(Ordering::Relaxed) == 0;
            if outcome.as_ref().is_err_and(|error| error.kind == ErrorKind::Changed && is_untouched)
                && let Planned::Rows(again) = self.planner.plan(request.sql.clone(), request.parameters.clone()).await?
                && columns_of(again.schema()) == columns_of(&announced)
            {
                (plan, attempts) = (again, attempts + 1);
                self.query.scope.discard(batches);
                continue;
            }
            // The verdict comes first, or tasks that lose their reader could fail before it.
            self.query.end(outcome.clone());
            self.query.scope.discard(batches);
            return outcome;
        }
    }

    fn start(&self, plan: Arc<dyn ExecutionPlan>) -> Result<Running> {
        let resources = RuntimeEnv { memory_pool: self.query.memory.clone(), ..RuntimeEnv::clone(&self.resources) };
        let context = self.query.spills.attach(self.planner.task_context(resources))?;
        Ok((execute_stream(Arc::clone(&plan), Arc::new(context))?, plan))
    }

    async fn deliver(&self, (batches, _): &mut Running, sink: &mut dyn ResultSink) -> Result<()> {
        while let Some(batch) = batches.try_next().await? {
            self.query.rows.fetch_add(batch.num_rows() as u64, Ordering::Relaxed);
            sink.send(batch).await?;
            checkpoint::pass().await;
        }
        Ok(())
    }
}
