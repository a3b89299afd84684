//! The steps of planning one query: parse, open its tables, resolve names and types, optimize.

use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use datafusion::catalog::SchemaProvider;
use datafusion::common::ScalarValue;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::execution::{FunctionRegistry, SessionState, TaskContext};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::ExecutionPlan;
use futures::executor::block_on;
use futures::future::try_join_all;

use super::expand::Expansion;
use super::parse::{Body, Parsed, parse};
use super::resolve::Unresolved;
use super::{Change, Distributor, Fill, FillSource, Options, TransactionStep, parameters, rules};
use crate::catalog::{Catalog, Edit, Freshness, Temporary};
use crate::error::{Error, Result};
use crate::lake::RequestBound;
use crate::runtime::spawn_blocking;
use crate::scan::{Needs, OpenTable, Table};

/// Parsing this much takes well under a time slice, and less time than handing it to another thread.
const SHORT_STATEMENT_BYTES: usize = 2048;

/// Such a statement on one table is also resolved and optimized within about a time slice.
const TINY_STATEMENT_BYTES: usize = 256;

pub struct Planner {
    /// Made for the first query, since a server that stands by is a good deal smaller without it.
    template: OnceLock<SessionState>,
    threads: usize,
    catalog: Arc<Catalog>,
}

/// A statement that is ready to be carried out.
pub enum Planned {
    Rows(Box<LogicalPlan>),
    Fill(Fill, FillSource),
    Edit { edit: Edit, is_temporary: bool },
    Set(Change),
    Transaction(TransactionStep),
    Kill(String),
    Refresh(Arc<Table>),
    Nothing,
}

impl Planner {
    pub fn new(catalog: Arc<Catalog>, threads: usize) -> Self {
        Self { template: OnceLock::new(), threads, catalog }
    }

    pub fn for_query(
        &self,
        options: Options,
        temporary: Temporary,
        system: Arc<dyn SchemaProvider>,
    ) -> Result<QueryPlanner> {
        let template = self.template.get_or_init(|| rules::template(self.threads));
        let mut state = template.clone();
        state.config_mut().options_mut().extensions.insert(options.clone());
        if let Some(zone) = &options.time_zone {
            state.config_mut().options_mut().execution.time_zone = Some(zone.to_string());
            // `now()` and its kind take the zone when they are made.
            for function in template.scalar_functions().values() {
                if let Some(in_zone) = function.inner().with_updated_config(state.config_options()) {
                    state.register_udf(Arc::new(in_zone))?;
                }
            }
        }
        state.mark_start_execution();
        Ok(QueryPlanner {
            state: Arc::new(state),
            options,
            catalog: Arc::clone(&self.catalog),
            freshness: Freshness::Recent,
            temporary,
            system,
            bound: Arc::default(),
            has_ordered_table: Arc::default(),
            is_tiny: Arc::default(),
        })
    }
}

#[derive(Clone)]
pub struct QueryPlanner {
    pub(super) state: Arc<SessionState>,
    pub(super) options: Options,
    pub catalog: Arc<Catalog>,
    pub(super) freshness: Freshness,
    pub temporary: Temporary,
    pub(super) system: Arc<dyn SchemaProvider>,
    bound: Arc<RequestBound>,
    has_ordered_table: Arc<AtomicBool>,
    /// Then planning stays on the CPU pool, which saves a lookup four changes of thread.
    is_tiny: Arc<AtomicBool>,
}

impl QueryPlanner {
    /// Does only what the result's schema needs, since some clients cannot cancel this step.
    /// Each call opens the tables anew.
    pub async fn plan(&self, sql: Arc<str>, values: Vec<ScalarValue>) -> Result<Planned> {
        self.is_tiny.store(sql.len() <= TINY_STATEMENT_BYTES, Relaxed);
        let (parsed, count) = self.parse(sql).await?;
        parameters::check_count(count, &values)?;
        self.plan_parsed(parsed, values).await
    }

    pub(super) async fn plan_rows(&self, body: Body, values: Vec<ScalarValue>) -> Result<Box<LogicalPlan>> {
        let expansion = Expansion::of_statement(self, body, &values).await?;
        self.with_open_tables(expansion, Needs::default(), move |planner, expansion, opened| {
            let plan = expansion.resolve(planner, opened, (&parameters::types_of(&values), &values))?;
            Ok(Box::new(planner.analyze(parameters::bind(plan, &values)?)?))
        })
        .await
    }

    pub async fn optimize(
        &self,
        plan: Box<LogicalPlan>,
        distributor: Option<Arc<dyn Distributor>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let mut state = Arc::clone(&self.state);
        if distributor.is_some() {
            let config = Arc::make_mut(&mut state).config_mut().options_mut();
            // With one partition, the plan would not show where rows have to meet.
            config.execution.target_partitions = config.execution.target_partitions.max(2);
            let mut options = self.options.clone();
            options.distributor = distributor;
            config.extensions.insert(options);
        }
        // Rather than spread an ordered scan's rows over threads and sort them again.
        if self.has_ordered_table.load(Relaxed) {
            Arc::make_mut(&mut state).config_mut().options_mut().optimizer.prefer_existing_sort = true;
        }
        if matches!(*plan, LogicalPlan::Analyze(_))
            && let Some(options) = Arc::make_mut(&mut state).config_mut().options_mut().extensions.get_mut::<Options>()
        {
            options.shows_estimates = true;
        }
        let optimize = async move {
            // A filter left from one round of a recursive query would prune the scans of the next.
            if is_recursive(&plan)? {
                let options = &mut Arc::make_mut(&mut state).config_mut().options_mut().optimizer;
                options.enable_join_dynamic_filter_pushdown = false;
                options.enable_topk_dynamic_filter_pushdown = false;
                options.enable_aggregate_dynamic_filter_pushdown = false;
            }
            let optimized = match *plan {
                LogicalPlan::Explain(_) => state.optimize(&plan)?,
                analyzed => state.optimizer().optimize(analyzed, state.as_ref(), |_, _| {})?,
            };
            Ok(state.query_planner().create_physical_plan(&optimized, state.as_ref()).await?)
        };
        // Its tables are open, so it waits for nothing.
        if self.is_tiny.load(Relaxed) { optimize.await } else { spawn_blocking(|| block_on(optimize)).await }
    }

    /// For finding functions by name.
    pub fn functions(&self) -> TaskContext {
        TaskContext::from(self.state.as_ref())
    }

    pub fn task_context(&self, runtime: RuntimeEnv) -> TaskContext {
        TaskContext::from(self.state.as_ref()).with_runtime(Arc::new(runtime))
    }

    pub(super) async fn parse(&self, sql: Arc<str>) -> Result<(Parsed, usize)> {
        if sql.len() <= SHORT_STATEMENT_BYTES { parse(&sql) } else { spawn_blocking(move || parse(&sql)).await }
    }

    pub(super) async fn open(&self, table: &Arc<Table>, needs: Needs) -> Result<Arc<OpenTable>> {
        let open = table.open(needs, &self.bound).await;
        let open = open.map_err(|error| error.about(format_args!("table '{}'", table.name)))?;
        self.has_ordered_table.fetch_or(open.is_ordered(), Relaxed);
        Ok(Arc::new(open))
    }

    /// Opens the tables, all at once where DataFusion would take them in turn. If the statement names a column that
    /// their quick surveys lack, they are surveyed again, thoroughly.
    pub(super) async fn with_open_tables<T: Send + 'static>(
        &self,
        expansion: Expansion,
        needs: Needs,
        resolve: impl Fn(&Self, &Expansion, &[Arc<OpenTable>]) -> Result<T, Unresolved> + Send + Sync + 'static,
    ) -> Result<T> {
        self.is_tiny.fetch_and(expansion.is_of_one_table(), Relaxed);
        let (mut needs, shared) = (Needs { wildcard: expansion.wildcard(), ..needs }, Arc::new((expansion, resolve)));
        loop {
            let opened = try_join_all(shared.0.tables.iter().map(|table| self.open(table, needs))).await?;
            let is_known_in_part = opened.iter().any(|table| table.is_known_in_part());
            let (planner, shared) = (self.clone(), Arc::clone(&shared));
            let resolve = move || {
                Ok(shared.1(&planner, &shared.0, &opened).map_or_else(ControlFlow::Continue, ControlFlow::Break))
            };
            let resolved = if self.is_tiny.load(Relaxed) { resolve() } else { spawn_blocking(resolve).await };
            let error = match resolved? {
                ControlFlow::Break(resolved) => return Ok(resolved),
                ControlFlow::Continue(Unresolved { error, lacks_column: true }) if is_known_in_part => error,
                ControlFlow::Continue(Unresolved { error, .. }) => return Err(self.suggest_table(error).await),
            };
            if std::mem::replace(&mut needs.is_thorough, true) {
                let hint = "Only a sample of the files was read; if others have it, declare the table's columns.";
                return Err(error.kind.because(format!("{error} {hint}")));
            }
        }
    }

    /// Settles the types of all expressions. `EXPLAIN` does so later, to show the steps.
    pub(super) fn analyze(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        if matches!(plan, LogicalPlan::Explain(_)) {
            return Ok(plan);
        }
        Ok(self.state.analyzer().execute_and_check(plan, self.state.config_options(), |_, _| {})?)
    }

    /// Only the rules that settle types, which may run again when the plan becomes part of another.
    pub(super) fn coerce(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        let mut rules = rules::coercion_rules().into_iter();
        rules.try_fold(plan, |plan, rule| rule.analyze(plan, self.state.config_options())).map_err(Error::from)
    }
}

fn is_recursive(plan: &LogicalPlan) -> Result<bool> {
    let find = |node: &LogicalPlan| match node {
        LogicalPlan::RecursiveQuery(_) => Ok(TreeNodeRecursion::Stop),
        _ => Ok(TreeNodeRecursion::Continue),
    };
    Ok(plan.apply_with_subqueries(find)? == TreeNodeRecursion::Stop)
}
