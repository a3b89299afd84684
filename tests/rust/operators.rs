//! Runs plans without a server, on our operators or on DataFusion's own.

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::JoinType;
use datafusion::execution::memory_pool::{GreedyMemoryPool, MemoryPool};
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::{ExecutionPlan, collect, displayable};
use datafusion::prelude::SessionContext;
use tokio_util::sync::CancellationToken;

use crate::error::Result;
use crate::exec::SpillFolder;
use crate::exec::join::Algorithm;
use crate::plan::{Change, Options, rules};
use crate::runtime::{CpuPool, MemoryAccount, Scope, Task};

pub const THREADS: usize = 3;
pub const JOIN_TYPES: [JoinType; 10] = {
    use JoinType::*;
    [Inner, Left, Right, Full, LeftSemi, RightSemi, LeftAnti, RightAnti, LeftMark, RightMark]
};

/// Joins keep their sides, so that a test decides which one builds.
fn context(mut state: SessionState) -> SessionContext {
    let options = state.config_mut().options_mut();
    options.optimizer.join_reordering = false;
    options.catalog.create_default_catalog_and_schema = true;
    let config = state.config().clone();
    SessionContext::new_with_state(SessionStateBuilder::new_from_existing(state).with_config(config).build())
}

pub fn ours(algorithm: Algorithm) -> SessionContext {
    let (mut state, mut options) = (rules::template(THREADS), Options::default());
    options.apply(Change::Join(Some(algorithm)));
    state.config_mut().options_mut().extensions.insert(options);
    context(state)
}

pub fn stock() -> SessionContext {
    context(
        SessionStateBuilder::new()
            .with_config(rules::template(THREADS).config().clone())
            .with_default_features()
            .build(),
    )
}

/// Skips the logical optimizer, which would turn one join type into another.
pub async fn plan_as_written(context: &SessionContext, plan: &LogicalPlan) -> Arc<dyn ExecutionPlan> {
    let state = context.state();
    state.query_planner().create_physical_plan(plan, &state).await.unwrap()
}

pub async fn plan_sql(context: &SessionContext, sql: &str) -> Arc<dyn ExecutionPlan> {
    let frame = context.sql(sql).await.unwrap_or_else(|error| panic!("{sql}: {error}"));
    frame.create_physical_plan().await.unwrap_or_else(|error| panic!("{sql}: {error}"))
}

pub fn explain(plan: &Arc<dyn ExecutionPlan>) -> String {
    displayable(plan.as_ref()).indent(false).to_string()
}

/// One execution's scope and accounts.
pub struct Execution {
    pub scope: Arc<Scope>,
    pub memory: Arc<MemoryAccount>,
    pub spills: Arc<SpillFolder>,
}

impl Execution {
    pub fn new(cpu: &CpuPool, memory_limit: usize) -> Self {
        Self {
            scope: Scope::new(cpu.pools().clone(), CancellationToken::new()),
            memory: Arc::new(MemoryAccount::new(Arc::new(GreedyMemoryPool::new(memory_limit)), Arc::default())),
            spills: Arc::new(SpillFolder::default()),
        }
    }

    pub fn start(&self, context: &SessionContext, plan: Arc<dyn ExecutionPlan>) -> Task<Vec<RecordBatch>> {
        let resources = RuntimeEnvBuilder::new().with_memory_pool(self.memory.clone());
        let task = datafusion::execution::TaskContext::from(context).with_runtime(resources.build_arc().unwrap());
        let task = self.spills.attach(task).unwrap();
        self.scope.spawn(async move { Ok(collect(plan, Arc::new(task)).await?) })
    }

    /// Waits for a stopped scope, and returns its tasks, bytes and spill files.
    pub async fn leftovers(&self) -> [usize; 3] {
        self.scope.idle().await;
        self.scope.released().await;
        [self.scope.live_tasks(), self.memory.reserved(), self.spills.open_files()]
    }
}

pub async fn run(cpu: &CpuPool, context: &SessionContext, plan: Arc<dyn ExecutionPlan>) -> Result<Vec<RecordBatch>> {
    Execution::new(cpu, usize::MAX).start(context, plan).await
}

/// How many files the plan's operators have spilled to.
pub fn spills(plan: &Arc<dyn ExecutionPlan>) -> usize {
    plan.metrics().and_then(|metrics| metrics.spill_count()).unwrap_or(0)
        + plan.children().into_iter().map(spills).sum::<usize>()
}
