//! The steps of planning one query: parse, open its tables, resolve names and types, optimize.

use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};
use datafusion::catalog::{
    CatalogProvider, CatalogProviderList, MemoryCatalogProvider, MemoryCatalogProviderList, SchemaProvider,
};
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{ScalarValue, TableReference};
use datafusion::execution::context::SQLOptions;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::execution::{SessionState, TaskContext};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::sql::parser::Statement;
use futures::executor::block_on;
use futures::future::try_join_all;

use super::parse::{Parsed, parse, read_only};
use super::repair::repair;
use super::{Change, Options, parameters, rules};
use crate::catalog::{CATALOG_NAME, Catalog, DEFAULT_SCHEMA};
use crate::error::{Error, ErrorKind, Result, suggest};
use crate::runtime::spawn_blocking;

/// Parsing this much takes well under a time slice, and less time than handing it to another thread.
const SHORT_STATEMENT_BYTES: usize = 2048;

pub struct Planner {
    template: SessionState,
    catalog: Arc<Catalog>,
}

/// A statement that is ready to be carried out.
pub enum Planned {
    Rows(Box<LogicalPlan>),
    Set(Change),
    Kill(String),
}

/// What a client learns by preparing a statement.
pub struct Description {
    /// `None` for a statement that only has an effect.
    pub columns: Option<SchemaRef>,
    pub parameters: Schema,
}

impl Planner {
    pub fn new(catalog: Catalog, threads: usize) -> Self {
        Self { template: rules::template(threads), catalog: Arc::new(catalog) }
    }

    pub fn for_query(&self, options: &Options, system: Arc<dyn SchemaProvider>) -> Result<QueryPlanner> {
        let schemas = MemoryCatalogProvider::new();
        schemas.register_schema(DEFAULT_SCHEMA, self.catalog.for_query())?;
        schemas.register_schema("system", system)?;
        let catalogs = MemoryCatalogProviderList::new();
        catalogs.register_catalog(CATALOG_NAME.to_owned(), Arc::new(schemas));

        let mut state = self.template.clone();
        state.register_catalog_list(Arc::new(catalogs));
        state.config_mut().options_mut().extensions.insert(options.clone());
        state.mark_start_execution();
        Ok(QueryPlanner { state: Arc::new(state) })
    }
}

#[derive(Clone)]
pub struct QueryPlanner {
    state: Arc<SessionState>,
}

impl QueryPlanner {
    /// Does only what the result's schema needs, since some clients cannot cancel this step.
    pub async fn plan(&self, sql: Arc<str>, values: Vec<ScalarValue>) -> Result<Planned> {
        let (statement, count) = match self.parse_and_open(sql).await? {
            Parsed::Query { statement, parameters } => (statement, parameters),
            Parsed::Set(change) => return Ok(Planned::Set(change)),
            Parsed::Kill(id) => return Ok(Planned::Kill(id)),
        };
        let planner = self.clone();
        spawn_blocking(move || {
            let plan = parameters::bind(planner.resolve(*statement)?, count, values)?;
            Ok(Planned::Rows(Box::new(planner.analyze(plan)?)))
        })
        .await
    }

    pub async fn describe(&self, sql: Arc<str>) -> Result<Description> {
        let Parsed::Query { statement, parameters: count } = self.parse_and_open(sql).await? else {
            return Ok(Description { columns: None, parameters: Schema::empty() });
        };
        let planner = self.clone();
        spawn_blocking(move || {
            let plan = planner.resolve(*statement)?;
            let parameters = parameters::infer(&plan, count);
            let unsettled = Arc::clone(plan.schema().inner());
            let columns = match planner.analyze(plan) {
                Ok(plan) => Arc::clone(plan.schema().inner()),
                // The types may yet work out with the values that are bound.
                Err(_) if count > 0 => unsettled,
                Err(error) => return Err(error),
            };
            Ok(Description { columns: Some(columns), parameters })
        })
        .await
    }

    pub async fn optimize(&self, plan: Box<LogicalPlan>) -> Result<Arc<dyn ExecutionPlan>> {
        let mut state = Arc::clone(&self.state);
        spawn_blocking(move || {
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
            // Its tables are open, so this waits for nothing.
            Ok(block_on(state.query_planner().create_physical_plan(&optimized, state.as_ref()))?)
        })
        .await
    }

    pub fn task_context(&self, runtime: RuntimeEnv) -> Arc<TaskContext> {
        Arc::new(TaskContext::from(self.state.as_ref()).with_runtime(Arc::new(runtime)))
    }

    /// DataFusion would open the tables one after another.
    async fn parse_and_open(&self, sql: Arc<str>) -> Result<Parsed> {
        let (state, is_short) = (Arc::clone(&self.state), sql.len() <= SHORT_STATEMENT_BYTES);
        let parse = move || {
            let parsed = parse(&sql)?;
            let names = match &parsed {
                Parsed::Query { statement, .. } => state.resolve_table_references(statement)?,
                _ => Vec::new(),
            };
            Ok((parsed, names))
        };
        let (parsed, names) = if is_short { parse()? } else { spawn_blocking(parse).await? };
        let open = |name: TableReference| async move {
            match self.state.schema_for_ref(name.clone()) {
                Ok(schema) if name.schema().is_none_or(|schema| schema == DEFAULT_SCHEMA) => {
                    schema.table(name.table()).await
                }
                _ => Ok(None),
            }
        };
        try_join_all(names.into_iter().map(open)).await?;
        Ok(parsed)
    }

    fn resolve(&self, mut statement: Statement) -> Result<LogicalPlan> {
        let plan = loop {
            match block_on(self.state.statement_to_plan(statement.clone())).map_err(Error::from) {
                Ok(plan) => break plan,
                Err(error) if repair(&mut statement, &error) => {}
                Err(error) => return Err(self.suggest_table(error)),
            }
        };
        // `SELECT … INTO` passes for a query until now.
        let reads_only = SQLOptions::new().with_allow_ddl(false).with_allow_dml(false).with_allow_statements(false);
        reads_only.verify_plan(&plan).map_err(|_| read_only())?;
        Ok(plan)
    }

    /// Settles the types of all expressions. `EXPLAIN` does so later, to show the steps.
    fn analyze(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        if matches!(plan, LogicalPlan::Explain(_)) {
            return Ok(plan);
        }
        Ok(self.state.analyzer().execute_and_check(plan, self.state.config_options(), |_, _| {})?)
    }

    fn suggest_table(&self, error: Error) -> Error {
        let missing = error.message.strip_prefix("table '").and_then(|rest| rest.strip_suffix("' not found"));
        let (Some(missing), Some(catalog)) = (missing, self.state.catalog_list().catalog(CATALOG_NAME)) else {
            return error;
        };
        let shorten = |name: &str| {
            let name = name.strip_prefix(CATALOG_NAME).and_then(|rest| rest.strip_prefix('.')).unwrap_or(name);
            name.strip_prefix(DEFAULT_SCHEMA).and_then(|rest| rest.strip_prefix('.')).unwrap_or(name).to_owned()
        };
        let tables_of = |schema: String| {
            let tables = catalog.schema(&schema).map(|tables| tables.table_names()).unwrap_or_default();
            tables.into_iter().map(move |table| shorten(&format!("{schema}.{table}")))
        };
        let mut known: Vec<_> = catalog.schema_names().into_iter().flat_map(tables_of).collect();
        known.sort();
        let missing = shorten(missing);
        ErrorKind::NotFound.because(format!("there is no table '{missing}'{}", suggest(&missing, &known)))
    }
}

fn is_recursive(plan: &LogicalPlan) -> Result<bool> {
    let find = |node: &LogicalPlan| match node {
        LogicalPlan::RecursiveQuery(_) => Ok(TreeNodeRecursion::Stop),
        _ => Ok(TreeNodeRecursion::Continue),
    };
    Ok(plan.apply_with_subqueries(find)? == TreeNodeRecursion::Stop)
}
