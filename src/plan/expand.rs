//! Finds what a statement's names stand for, through any number of views, and plans it once its tables are open.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef};
use datafusion::catalog::TableProvider;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Column, ScalarValue, TableReference};
use datafusion::datasource::{ViewTable, provider_as_source};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, cast};

use super::context::Context;
use super::parse::{Body, Parsed, Url};
use super::resolve::{Unresolved, resolve};
use super::{QueryPlanner, information};
use crate::catalog::{CATALOG_NAME, DEFAULT_SCHEMA, Entry, Freshness, INFORMATION_SCHEMA, Relation, SYSTEM_SCHEMA};
use crate::error::{Error, ErrorKind, Result};
use crate::scan::{OpenTable, Table, Wildcard};

const MAX_VIEW_DEPTH: usize = 64;
/// A view that uses another twice doubles it, so a few short definitions can mean a vast plan.
const MAX_VIEW_OPERATORS: usize = 20_000;

#[derive(Default)]
pub(super) struct Expansion {
    /// Each view comes before its users, and the statement itself last.
    parts: Vec<Part>,
    pub tables: Vec<Arc<Table>>,
}

struct Part {
    body: Body,
    view: Option<Arc<Entry>>,
    targets: Vec<(TableReference, Target)>,
}

enum Target {
    /// Its place among the tables, or the parts.
    Table(usize),
    View(usize),
    Other(Arc<dyn TableProvider>),
}

pub(super) enum Found {
    Entry(Arc<Entry>),
    BuiltIn(Arc<dyn TableProvider>),
}

impl QueryPlanner {
    /// A view's names are in the default schema, and a shared view sees no session's tables.
    pub(super) async fn find(&self, name: &TableReference, view: Option<&Entry>) -> Result<Option<Found>> {
        if name.catalog().is_some_and(|catalog| !catalog.eq_ignore_ascii_case(CATALOG_NAME)) {
            return Ok(None);
        }
        let schema = name.schema().unwrap_or(if view.is_some() { DEFAULT_SCHEMA } else { self.options.schema() });
        let table = name.table().to_lowercase();
        Ok(match schema.to_lowercase().as_str() {
            SYSTEM_SCHEMA => self.system.table(&table).await?.map(Found::BuiltIn),
            INFORMATION_SCHEMA => information::table(self, &table).await?.map(Found::BuiltIn),
            DEFAULT_SCHEMA => match self.temporary.find(&table).filter(|_| view.is_none_or(|view| view.is_temporary)) {
                Some(entry) => Some(Found::Entry(Arc::clone(entry))),
                None => {
                    // DataFusion counts a table function among the tables, which is no reason to ask the store.
                    let is_function = self.state.table_functions().contains_key(&table);
                    let freshness = if is_function { Freshness::Any } else { self.freshness };
                    self.catalog.find(&table, freshness).await?.map(Found::Entry)
                }
            },
            _ => None,
        })
    }
}

impl Expansion {
    /// And of no view.
    pub fn is_of_one_table(&self) -> bool {
        matches!(&self.parts[..], [only] if only.targets.len() == 1)
    }

    pub async fn of_statement(planner: &QueryPlanner, body: Body, values: &[ScalarValue]) -> Result<Self> {
        let mut expansion = Self::default();
        expansion.add(planner, body, &[], values).await?;
        Ok(expansion)
    }

    pub async fn of_view(planner: &QueryPlanner, view: &Arc<Entry>) -> Result<Self> {
        let mut expansion = Self::default();
        expansion.target(planner, view, &[]).await?;
        Ok(expansion)
    }

    pub fn wildcard(&self) -> Wildcard {
        self.parts.iter().map(|part| part.body.wildcard).max().unwrap_or_default()
    }

    /// `within` are the views that are being expanded, of which the last has this body.
    async fn add(
        &mut self,
        planner: &QueryPlanner,
        body: Body,
        within: &[Arc<Entry>],
        values: &[ScalarValue],
    ) -> Result<()> {
        let (view, mut targets) = (within.last(), Vec::new());
        for (name, urls) in &body.url_lists {
            let urls = urls.iter().map(|url| url_text(url, values)).collect::<Result<_>>()?;
            targets.push((name.clone(), self.table(&planner.catalog.unnamed_table(urls)?)));
        }
        for name in &body.tables {
            // By name, since a new definition is not in the catalog yet.
            let is_meant = |outer: &&Arc<Entry>| {
                view.is_some_and(|view| view.is_temporary == outer.is_temporary)
                    && name.schema().is_none_or(|schema| schema == DEFAULT_SCHEMA)
                    && outer.name.to_lowercase() == name.table().to_lowercase()
            };
            if let Some(view) = within.iter().find(is_meant) {
                return Err(Error::invalid(format!("view '{}' depends on itself", view.name)));
            }
            match planner.find(name, view.map(Arc::as_ref)).await? {
                Some(Found::Entry(entry)) => targets.push((name.clone(), self.target(planner, &entry, within).await?)),
                Some(Found::BuiltIn(table)) => targets.push((name.clone(), Target::Other(table))),
                None => {}
            }
        }
        self.parts.push(Part { body, view: view.cloned(), targets });
        Ok(())
    }

    async fn target(&mut self, planner: &QueryPlanner, entry: &Arc<Entry>, within: &[Arc<Entry>]) -> Result<Target> {
        let view = match &entry.relation {
            Relation::Files(table) => return Ok(self.table(table)),
            Relation::Rows(rows) => return Ok(Target::Other(Arc::new(rows.as_table()?))),
            Relation::Broken(error) => return Err(error.clone()),
            Relation::View(view) => view,
        };
        if let Some(known) =
            self.parts.iter().position(|part| part.view.as_ref().is_some_and(|v| Arc::ptr_eq(v, entry)))
        {
            return Ok(Target::View(known));
        }
        if within.len() >= MAX_VIEW_DEPTH {
            return Err(
                ErrorKind::Exhausted.because(format!("views are nested too deeply; the limit is {MAX_VIEW_DEPTH}"))
            );
        }
        let (Parsed::Query(body), 0) =
            planner.parse(Arc::clone(&view.sql)).await.map_err(|error| in_view(error, entry))?
        else {
            return Err(in_view(ErrorKind::BadData.because("its definition is not a query"), entry));
        };
        Box::pin(self.add(planner, body, &[within, std::slice::from_ref(entry)].concat(), &[])).await?;
        Ok(Target::View(self.parts.len() - 1))
    }

    fn table(&mut self, table: &Arc<Table>) -> Target {
        Target::Table(self.tables.iter().position(|known| Arc::ptr_eq(known, table)).unwrap_or_else(|| {
            self.tables.push(Arc::clone(table));
            self.tables.len() - 1
        }))
    }

    /// `opened` are the `tables`. Wherever the statement names one, it gets the same survey.
    pub fn resolve(
        &self,
        planner: &QueryPlanner,
        opened: &[Arc<OpenTable>],
        (types, values): (&[Option<FieldRef>], &[ScalarValue]),
    ) -> Result<LogicalPlan, Unresolved> {
        let mut plans: Vec<LogicalPlan> = Vec::new();
        for Part { body, view, targets } in &self.parts {
            let mut tables = HashMap::new();
            for (name, target) in targets {
                let table = match target {
                    Target::Table(place) => in_time_zone(planner, name, Arc::clone(&opened[*place]) as _)?,
                    Target::Other(table) => in_time_zone(planner, name, Arc::clone(table))?,
                    Target::View(place) => Arc::new(ViewTable::new(plans[*place].clone(), None)),
                };
                tables.insert(name.clone(), provider_as_source(table));
            }
            let context = Context { state: &planner.state, options: &planner.options, tables: &tables, values };
            let plan = resolve(&context, &body.statement, types);
            plans.push(match view {
                None => plan?,
                Some(view) => plan
                    .and_then(|plan| Ok(finish_view(planner, plan, view)?))
                    .map_err(|failure| Unresolved { error: in_view(failure.error, view), ..failure })?,
            });
        }
        Ok(plans.pop().ok_or_else(|| Error::internal("nothing was expanded"))?)
    }
}

fn in_view(error: Error, view: &Entry) -> Error {
    error.about(format_args!("view '{}'", view.name))
}

fn url_text(url: &Url, values: &[ScalarValue]) -> Result<String> {
    let text = match url {
        Url::Text(text) => Some(text.as_str()),
        Url::Parameter(place) => values.get(*place).and_then(|value| value.try_as_str()?),
    };
    text.map(str::to_owned).ok_or_else(|| Error::invalid("a URL of read_parquet must be a string"))
}

/// Gives the columns their final types, and the names that the view declares.
fn finish_view(planner: &QueryPlanner, plan: LogicalPlan, entry: &Entry) -> Result<LogicalPlan> {
    let mut operators = 0;
    plan.apply_with_subqueries(|_| {
        operators += 1;
        Ok(if operators > MAX_VIEW_OPERATORS { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
    })?;
    if operators > MAX_VIEW_OPERATORS {
        let message =
            format!("with the views that it uses, it has more operators than the limit of {MAX_VIEW_OPERATORS}");
        return Err(ErrorKind::Exhausted.because(message));
    }
    let plan = planner.coerce(plan)?;
    let Relation::View(view) = &entry.relation else { return Ok(plan) };
    let (names, columns) = (view.columns.len(), plan.schema().columns());
    if names > columns.len() {
        return Err(Error::invalid(format!("it names {names} columns, but its query has {}", columns.len())));
    }
    let mut names = view.columns.iter();
    let rename = |column: Column| match names.next() {
        Some(name) => Expr::Column(column).alias(name),
        None => Expr::Column(column),
    };
    Ok(LogicalPlanBuilder::new(plan).project(columns.into_iter().map(rename))?.build()?)
}

/// An instant is taken apart and shown in the zone of its type, so a session that has set one gets it on every column.
fn in_time_zone(
    planner: &QueryPlanner,
    name: &TableReference,
    table: Arc<dyn TableProvider>,
) -> Result<Arc<dyn TableProvider>> {
    let moved = |field: &FieldRef| match (field.data_type(), &planner.options.time_zone) {
        (DataType::Timestamp(unit, Some(own)), Some(zone)) if own != zone => {
            Some(DataType::Timestamp(*unit, Some(Arc::clone(zone))))
        }
        _ => None,
    };
    let schema = table.schema();
    if !schema.fields().iter().any(|field| moved(field).is_some()) {
        return Ok(table);
    }
    let columns = schema.fields().iter().map(|field| {
        let column = Expr::Column(Column::from_name(field.name()));
        moved(field).map_or(column.clone(), |data_type| cast(column, data_type).alias(field.name()))
    });
    let plan = LogicalPlanBuilder::scan(name.clone(), provider_as_source(table), None)?.project(columns)?;
    Ok(Arc::new(ViewTable::new(plan.build()?, None)))
}
