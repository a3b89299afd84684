//! Starts queries, and does each one's work: plan, wait for the reader, execute.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::common::ScalarValue;
use datafusion::execution::disk_manager::DiskManager;
use datafusion::execution::memory_pool::{FairSpillPool, MemoryPool, UnboundedMemoryPool};
use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::execute_stream;
use futures::TryStreamExt;
use tokio::sync::oneshot;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::supervise::Supervisor;
use super::system::SystemTables;
use super::{Attachment, Query, Registry, State};
use crate::catalog::Catalog;
use crate::config::Config;
use crate::error::{Error, ErrorKind, Result};
use crate::exec::SpillFolder;
use crate::lake::Lake;
use crate::plan::{Change, Description, Options, Planned, Planner, QueryPlanner};
use crate::runtime::{CpuPool, MemoryAccount, Scope, checkpoint};

/// A statement, with what its session hands down.
pub struct Request {
    pub sql: Arc<str>,
    pub parameters: Vec<ScalarValue>,
    pub session: Arc<str>,
    pub options: Options,
    /// When the client stops waiting for this call.
    pub deadline: Option<Instant>,
}

pub enum Submitted {
    /// The query waits for `fetch`.
    Rows(SchemaRef),
    /// The session is to change.
    Set(Change),
    /// The statement has had its effect.
    Done,
}

/// Where a result goes. It is called on the CPU pool, and holds the query back while the client is behind.
#[async_trait]
pub trait ResultSink: Send {
    async fn start(&mut self, schema: SchemaRef) -> Result<()>;
    async fn send(&mut self, batch: RecordBatch) -> Result<()>;
}

pub struct Engine {
    pub registry: Arc<Registry>,
    pub idle_timeout: Duration,
    query_timeout: Option<Duration>,
    spill_dir: PathBuf,
    planner: Planner,
    resources: Arc<RuntimeEnv>,
    token: CancellationToken,
    supervisors: TaskTracker,
    cpu: CpuPool,
}

impl Engine {
    /// Must be called on the I/O runtime.
    pub fn start(config: &Config, lake: Arc<Lake>) -> Result<Self> {
        let memory: Arc<dyn MemoryPool> = match config.memory_limit {
            Some(limit) => Arc::new(FairSpillPool::new(limit)),
            None => Arc::new(UnboundedMemoryPool::default()),
        };
        if config.memory_limit.is_some() && !config.spill_dir.is_dir() {
            return Err(Error::invalid(format!("--spill-dir: {} is not a folder", config.spill_dir.display())));
        }
        Ok(Self {
            registry: Arc::default(),
            idle_timeout: config.idle_timeout,
            query_timeout: config.query_timeout,
            spill_dir: config.spill_dir.clone(),
            planner: Planner::new(Catalog::new(lake, &config.tables)?, config.threads),
            resources: RuntimeEnvBuilder::new().with_memory_pool(memory).build_arc()?,
            token: CancellationToken::new(),
            supervisors: TaskTracker::new(),
            cpu: CpuPool::start(config.threads)
                .map_err(|error| Error::internal(format!("cannot start threads: {error}")))?,
        })
    }

    /// Cancels every query, also those yet to come, and waits until they have stopped.
    pub async fn shut_down(&self) {
        self.token.cancel();
        self.supervisors.close();
        self.supervisors.wait().await;
    }

    /// Finds a statement's columns and parameters without running it.
    pub async fn describe(&self, request: Request) -> Result<Description> {
        let (call, planner) = self.register(&request)?;
        let ((answer, description), patience) = (oneshot::channel(), self.idle_timeout);
        self.supervise(&call.query, true, async move {
            let _ = answer.send(find_schema(patience, planner.describe(request.sql)).await?);
            Ok(())
        });
        call.query.ended().await?;
        description.await.map_err(|_| no_answer())
    }

    /// Plans a statement, or carries it out if it only has an effect.
    pub async fn submit(&self, request: Request) -> Result<(Arc<Query>, Submitted)> {
        let (call, planner) = self.register(&request)?;
        let (answer, submitted) = oneshot::channel();
        let work = Work {
            query: Arc::clone(&call.query),
            registry: Arc::clone(&self.registry),
            resources: Arc::clone(&self.resources),
            idle_timeout: self.idle_timeout,
            planner,
        };
        self.supervise(&call.query, false, work.run(request, answer));
        let submitted = tokio::select! {
            biased;
            Err(error) = call.query.ended() => return Err(error),
            Ok(submitted) = submitted => submitted,
            else => return Err(no_answer()),
        };
        if !matches!(submitted, Submitted::Rows(_)) {
            call.query.ended().await?;
        }
        Ok((call.detach(), submitted))
    }

    /// Runs a submitted query into `sink`. Dropping the result cancels it.
    pub fn fetch(&self, id: &str, sink: Box<dyn ResultSink>, deadline: Option<Instant>) -> Result<Attachment> {
        let query = self.registry.find(id)?;
        if let Some(error) = query.failure() {
            return Err(error.clone());
        }
        let reader = query.reader.lock().take();
        let reader = reader
            .ok_or_else(|| ErrorKind::NotFound.because("this result was already fetched; run the query again"))?;
        // If the query has ended meanwhile, the caller learns why from `ended`.
        let _ = reader.send(sink);
        Ok(query.attach(deadline))
    }

    fn register(&self, request: &Request) -> Result<(Attachment, QueryPlanner)> {
        let planner = self.planner.for_query(&request.options, Arc::new(SystemTables(Arc::clone(&self.registry))))?;
        let scope = Scope::new(self.cpu.pools().clone(), self.token.child_token());
        let memory = MemoryAccount::new(Arc::clone(&self.resources.memory_pool));
        let query = Arc::new(Query::new(
            &request.sql,
            Arc::clone(&request.session),
            scope,
            memory,
            SpillFolder::new(self.spill_dir.clone()),
        ));
        self.registry.add(Arc::clone(&query));
        Ok((query.attach(request.deadline), planner))
    }

    fn supervise(
        &self,
        query: &Arc<Query>,
        forget_success: bool,
        work: impl Future<Output = Result<()>> + Send + 'static,
    ) {
        let work = query.scope.spawn(work);
        let (query, registry) = (Arc::clone(query), Arc::clone(&self.registry));
        self.supervisors.spawn(Supervisor { query, registry, timeout: self.query_timeout, forget_success }.run(work));
    }
}

/// JDBC cannot abort the calls that find a schema, so they have a deadline even where a query has none.
async fn find_schema<T>(patience: Duration, planning: impl Future<Output = Result<T>>) -> Result<T> {
    let too_slow = "the query was stopped: its schema was not found within --idle-timeout";
    tokio::time::timeout(patience, planning)
        .await
        .unwrap_or_else(|_| Err(ErrorKind::DeadlineExceeded.because(too_slow)))
}

fn no_answer() -> Error {
    Error::internal("the query ended without an answer")
}

/// What a query does on the CPU pool.
struct Work {
    query: Arc<Query>,
    registry: Arc<Registry>,
    resources: Arc<RuntimeEnv>,
    idle_timeout: Duration,
    planner: QueryPlanner,
}

impl Work {
    async fn run(self, request: Request, answer: oneshot::Sender<Submitted>) -> Result<()> {
        // A caller that is gone has cancelled the query, so a failure to answer needs no handling.
        match find_schema(self.idle_timeout, self.planner.plan(request.sql, request.parameters)).await? {
            Planned::Set(change) => drop(answer.send(Submitted::Set(change))),
            Planned::Kill(id) => {
                let victim = self.registry.find(&id)?;
                victim.cancel("KILL QUERY");
                let _ = victim.ended().await;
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
                self.execute(plan, sink).await?;
            }
        }
        Ok(())
    }

    async fn execute(&self, plan: Box<LogicalPlan>, mut sink: Box<dyn ResultSink>) -> Result<()> {
        sink.start(Arc::clone(plan.schema().inner())).await?;
        let plan = self.planner.optimize(plan).await?;
        let disk_manager = Arc::new(DiskManager::builder().with_temp_file_factory(self.query.spills.clone()).build()?);
        let resources =
            RuntimeEnv { memory_pool: self.query.memory.clone(), disk_manager, ..RuntimeEnv::clone(&self.resources) };
        let mut batches = execute_stream(Arc::clone(&plan), self.planner.task_context(resources))?;
        let delivered = async {
            while let Some(batch) = batches.try_next().await? {
                self.query.rows.fetch_add(batch.num_rows() as u64, Ordering::Relaxed);
                sink.send(batch).await?;
                checkpoint::pass().await;
            }
            Ok(())
        };
        let outcome = delivered.await;
        // The verdict comes first, or tasks that lose their reader could fail before it.
        self.query.end(outcome.clone());
        self.query.scope.discard((batches, plan));
        outcome
    }
}
