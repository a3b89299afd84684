//! Starts queries, and connects them with their readers.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::execution::memory_pool::{GreedyMemoryPool, MemoryPool, UnboundedMemoryPool};
use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use futures::StreamExt;
use futures::stream::BoxStream;
use tokio::sync::oneshot;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::supervise::Supervisor;
use super::system::SystemTables;
use super::work::{Work, find_schema};
use super::{Attachment, Parameters, Query, Registry};
use crate::catalog::{Catalog, Edit, RowMemory, Temporary, UndoLog};
use crate::config::Config;
use crate::error::{Error, ErrorKind, Result};
use crate::exec::SpillFolder;
use crate::lake::Lake;
use crate::plan::{Change, Description, Fill, Listed, Options, Planner, TransactionStep};
use crate::runtime::{CpuPool, MemoryAccount, Scope};

/// A statement, with what its session hands down.
pub struct Request {
    pub sql: Arc<str>,
    pub parameters: Parameters,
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

pub struct Engine {
    pub registry: Arc<Registry>,
    pub catalog: Arc<Catalog>,
    pub row_memory: Arc<RowMemory>,
    pub idle_timeout: Duration,
    pub session_timeout: Duration,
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
            Some(limit) => Arc::new(GreedyMemoryPool::new(limit)),
            None => Arc::new(UnboundedMemoryPool::default()),
        };
        if config.memory_limit.is_some() && !config.spill_dir.is_dir() {
            return Err(Error::invalid(format!("--spill-dir: {} is not a folder", config.spill_dir.display())));
        }
        let (registry, catalog) = (Arc::<Registry>::default(), Arc::new(Catalog::new(&lake, config)?));
        let system = Arc::new(SystemTables(Arc::clone(&registry)));
        Ok(Self {
            registry,
            row_memory: Arc::new(RowMemory::new(&memory)),
            session_timeout: config.session_timeout,
            idle_timeout: config.idle_timeout,
            query_timeout: config.query_timeout,
            spill_dir: config.spill_dir.clone(),
            planner: Planner::new(Arc::clone(&catalog), system, config.threads),
            catalog,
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
        let describe =
            |work: Work| async move { find_schema(work.idle_timeout, work.planner.describe(work.request.sql)).await };
        self.run(request, true, describe).await
    }

    /// The tables that `choose` keeps. Only with `wants_columns` are they opened.
    pub async fn browse(
        &self,
        request: Request,
        choose: impl FnOnce(Vec<Listed>) -> Result<Vec<Listed>> + Send + 'static,
        wants_columns: bool,
    ) -> Result<Vec<(Listed, Option<Result<SchemaRef>>)>> {
        self.run(request, true, |Work { planner, .. }| async move {
            let tables = choose(planner.list().await?)?;
            Ok(match wants_columns {
                true => planner.with_columns(tables).map(|(table, columns)| (table, Some(columns))).collect().await,
                false => tables.into_iter().map(|table| (table, None)).collect(),
            })
        })
        .await
    }

    /// Collects an upload for one of the session's tables.
    pub async fn ingest(
        &self,
        request: Request,
        fill: Fill,
        batches: BoxStream<'static, Result<RecordBatch>>,
    ) -> Result<Effect> {
        self.run(request, false, |work| work.ingest(fill, batches)).await
    }

    /// Runs a query that lasts no longer than its call.
    async fn run<T: Send + 'static, Running: Future<Output = Result<T>> + Send + 'static>(
        &self,
        request: Request,
        forget_success: bool,
        start: impl FnOnce(Work) -> Running,
    ) -> Result<T> {
        let ((call, work), (answer, answered)) = (self.register(request)?, oneshot::channel());
        let running = start(work);
        self.supervise(&call.query, forget_success, async move {
            let _ = answer.send(running.await?);
            Ok(())
        });
        call.query.ended().await?;
        answered.await.map_err(|_| no_answer())
    }

    /// Plans a statement, or carries it out if it only has an effect.
    pub async fn submit(&self, request: Request) -> Result<(Arc<Query>, Submitted)> {
        let ((call, work), (answer, submitted)) = (self.register(request)?, oneshot::channel());
        self.supervise(&call.query, false, work.run(answer));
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

    fn register(&self, request: Request) -> Result<(Attachment, Work)> {
        let planner = self.planner.for_query(request.options.clone(), request.temporary.clone())?;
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
        let call = query.attach(request.deadline);
        let (registry, resources) = (Arc::clone(&self.registry), Arc::clone(&self.resources));
        let (row_memory, idle_timeout) = (Arc::clone(&self.row_memory), self.idle_timeout);
        Ok((call, Work { query, request, registry, resources, row_memory, idle_timeout, planner }))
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

fn no_answer() -> Error {
    Error::internal("the query ended without an answer")
}
