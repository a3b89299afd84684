//! Starts queries, and connects them with their readers.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::common::ScalarValue;
use datafusion::execution::memory_pool::{GreedyMemoryPool, MemoryPool, UnboundedMemoryPool};
use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use tokio::sync::oneshot;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::supervise::Supervisor;
use super::system::SystemTables;
use super::work::{Work, find_schema};
use super::{Attachment, Query, Registry};
use crate::catalog::Catalog;
use crate::config::Config;
use crate::error::{Error, ErrorKind, Result};
use crate::exec::SpillFolder;
use crate::lake::Lake;
use crate::plan::{Change, Description, Options, Planner, QueryPlanner};
use crate::runtime::{CpuPool, MemoryAccount, Scope};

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
            Some(limit) => Arc::new(GreedyMemoryPool::new(limit)),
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
            planner: Planner::new(Catalog::new(&lake, config)?, config.threads),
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

fn no_answer() -> Error {
    Error::internal("the query ended without an answer")
}
