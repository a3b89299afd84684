//! The steps of planning one query: parse, open its tables, resolve names and types, optimize.

use std::ops::ControlFlow;
use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};
use datafusion::catalog::{
    CatalogProvider, CatalogProviderList, MemoryCatalogProvider, MemoryCatalogProviderList, SchemaProvider,
    TableProvider,
};
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{ScalarValue, TableReference};
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::execution::{SessionState, TaskContext};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::sql::parser::Statement;
use datafusion::sql::planner::object_name_to_table_reference;
use futures::executor::block_on;
use futures::future::try_join_all;

use super::parse::{Parsed, parse};
use super::resolve::{Unresolved, resolve};
use super::{Change, Options, parameters, rules};
use crate::catalog::{CATALOG_NAME, Catalog, DEFAULT_SCHEMA, QueryTables};
use crate::error::{Error, ErrorKind, Result, suggest};
use crate::runtime::spawn_blocking;
use crate::scan::{Needs, Table};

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
    Refresh(Arc<Table>),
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
        let tables = self.catalog.for_query();
        schemas.register_schema(DEFAULT_SCHEMA, tables.clone())?;
        schemas.register_schema("system", system)?;
        let catalogs = MemoryCatalogProviderList::new();
        catalogs.register_catalog(CATALOG_NAME.to_owned(), Arc::new(schemas));

        let mut state = self.template.clone();
        state.register_catalog_list(Arc::new(catalogs));
        state.config_mut().options_mut().extensions.insert(options.clone());
        state.mark_start_execution();
        Ok(QueryPlanner { state: Arc::new(state), tables })
    }
}

#[derive(Clone)]
pub struct QueryPlanner {
    state: Arc<SessionState>,
    tables: Arc<QueryTables>,
}

impl QueryPlanner {
    /// Does only what the result's schema needs, since some clients cannot cancel this step.
    /// Each call opens the tables anew.
    pub async fn plan(&self, sql: Arc<str>, values: Vec<ScalarValue>) -> Result<Planned> {
        match self.parse(sql).await? {
            (Parsed::Query { statement, parameters: count, wildcard }, tables) => {
                let finish =
                    move |planner: &Self, plan| planner.analyze(parameters::bind(plan, count, values.clone())?);
                let needs = Needs { wildcard, ..Needs::default() };
                Ok(Planned::Rows(Box::new(self.open_and_resolve(*statement, &tables, needs, finish).await?)))
            }
            (Parsed::Set(change), _) => Ok(Planned::Set(change)),
            (Parsed::Kill(id), _) => Ok(Planned::Kill(id)),
            (Parsed::Refresh(name), _) => {
                let name = object_name_to_table_reference(name, true)?;
                let table = self.tables.find(name.table()).filter(|_| is_in_default_schema(&name));
                table
                    .map(Planned::Refresh)
                    .ok_or_else(|| self.suggest_table(Error::invalid(format!("table '{name}' not found"))))
            }
        }
    }

    pub async fn describe(&self, sql: Arc<str>) -> Result<Description> {
        let (Parsed::Query { statement, parameters: count, wildcard }, tables) = self.parse(sql).await? else {
            return Ok(Description { columns: None, parameters: Schema::empty() });
        };
        // With no table opened here, `EXPLAIN ANALYZE` makes, and so reports, all of a cold query's requests.
        if count == 0 && matches!(statement.as_ref(), Statement::Explain(_)) {
            return Ok(Description { columns: Some(LogicalPlan::explain_schema()), parameters: Schema::empty() });
        }
        let finish = move |planner: &Self, plan: LogicalPlan| {
            let parameters = parameters::infer(&plan, count);
            let unsettled = Arc::clone(plan.schema().inner());
            let columns = match planner.analyze(plan) {
                Ok(plan) => Arc::clone(plan.schema().inner()),
                // The types may yet work out with the values that are bound.
                Err(_) if count > 0 => unsettled,
                Err(error) => return Err(error),
            };
            Ok(Description { columns: Some(columns), parameters })
        };
        self.open_and_resolve(*statement, &tables, Needs { wildcard, is_preparing: true, is_thorough: false }, finish)
            .await
    }

    pub async fn optimize(&self, plan: Box<LogicalPlan>) -> Result<Arc<dyn ExecutionPlan>> {
        let mut state = Arc::clone(&self.state);
        // Rather than spread an ordered scan's rows over threads and sort them again.
        if self.tables.has_opened_ordered_table() {
            Arc::make_mut(&mut state).config_mut().options_mut().optimizer.prefer_existing_sort = true;
        }
        if matches!(*plan, LogicalPlan::Analyze(_))
            && let Some(options) = Arc::make_mut(&mut state).config_mut().options_mut().extensions.get_mut::<Options>()
        {
            options.shows_estimates = true;
        }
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

    pub fn task_context(&self, runtime: RuntimeEnv) -> TaskContext {
        TaskContext::from(self.state.as_ref()).with_runtime(Arc::new(runtime))
    }

    /// Also gives the names of the statement's tables.
    async fn parse(&self, sql: Arc<str>) -> Result<(Parsed, Vec<TableReference>)> {
        let (state, is_short) = (Arc::clone(&self.state), sql.len() <= SHORT_STATEMENT_BYTES);
        let parse = move || {
            let parsed = parse(&sql)?;
            let names = match &parsed {
                Parsed::Query { statement, .. } => state.resolve_table_references(statement)?,
                _ => Vec::new(),
            };
            Ok((parsed, names.into_iter().filter(is_in_default_schema).collect()))
        };
        if is_short { parse() } else { spawn_blocking(parse).await }
    }

    /// Opens the tables, all at once where DataFusion would take them in turn. If the statement names a column that
    /// their quick surveys lack, they are surveyed again, thoroughly.
    async fn open_and_resolve<T: Send + 'static>(
        &self,
        mut statement: Statement,
        tables: &[TableReference],
        mut needs: Needs,
        finish: impl Fn(&Self, LogicalPlan) -> Result<T> + Send + Sync + 'static,
    ) -> Result<T> {
        let finish = Arc::new(finish);
        loop {
            let opened = try_join_all(tables.iter().map(|name| self.tables.open(name.table(), needs))).await?;
            let schemas: Vec<_> = opened.iter().flatten().map(|table| table.schema()).collect();
            let (planner, finish) = (self.clone(), Arc::clone(&finish));
            let resolve = move || match resolve(&planner.state, &statement, &schemas) {
                Ok(plan) => finish(&planner, plan).map(ControlFlow::Break),
                Err(Unresolved { error, lacks_column: true }) => Ok(ControlFlow::Continue((statement, error))),
                Err(Unresolved { error, .. }) => Err(planner.suggest_table(error)),
            };
            let error;
            (statement, error) = match spawn_blocking(resolve).await? {
                ControlFlow::Break(finished) => return Ok(finished),
                ControlFlow::Continue(failed) => failed,
            };
            if !opened.iter().flatten().any(|table| table.is_known_in_part()) {
                return Err(error);
            }
            if std::mem::replace(&mut needs.is_thorough, true) {
                let hint = "Only a sample of the files was read; if others have it, declare the table's columns.";
                return Err(error.kind.because(format!("{error} {hint}")));
            }
        }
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

fn is_in_default_schema(name: &TableReference) -> bool {
    name.catalog().is_none_or(|name| name == CATALOG_NAME) && name.schema().is_none_or(|name| name == DEFAULT_SCHEMA)
}

fn is_recursive(plan: &LogicalPlan) -> Result<bool> {
    let find = |node: &LogicalPlan| match node {
        LogicalPlan::RecursiveQuery(_) => Ok(TreeNodeRecursion::Stop),
        _ => Ok(TreeNodeRecursion::Continue),
    };
    Ok(plan.apply_with_subqueries(find)? == TreeNodeRecursion::Stop)
}
