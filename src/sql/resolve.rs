//! Finds what a statement's names stand for, through any number of views, and binds it once its tables are open.

use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::common::{ScalarValue, TableReference};

use super::commands::TARGET;
use super::parse::{Body, Parsed, TableCall, Wanted};
use super::query_plan::{QueryPlan, description_of};
use super::{QueryPlanner, information_schema};
use crate::catalog::{CATALOG_NAME, DEFAULT_SCHEMA, Entry, INFORMATION_SCHEMA, Relation, SYSTEM_SCHEMA};
use crate::sql::{BindContext, BindError, Binder, BoundView, Missing, Placeholders, TableBinding};
use alula_core::error::{Error, ErrorKind, Result};
use alula_core::scan::OpenTable;
use alula_core::table::{AsOf, Table, Wildcard};

const MAX_VIEW_DEPTH: usize = 64;

#[derive(Default)]
pub(super) struct Expansion {
    /// Each view comes before its users, and the statement itself last.
    parts: Vec<Part>,
    /// Each with the version that is read, if not the latest.
    pub tables: Vec<(Arc<Table>, Option<AsOf>)>,
}

struct Part {
    body: Body,
    view: Option<Arc<Entry>>,
    targets: Vec<(TableReference, Target)>,
}

enum Target {
    /// Its position among the tables, or the parts.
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
        if let Some(target) = self.target.as_ref().filter(|_| *name == TableReference::bare(TARGET) && view.is_none()) {
            return Ok(Some(Found::BuiltIn(Arc::clone(target) as _)));
        }
        if let TableReference::Full { catalog, schema, table } = name
            && !catalog.eq_ignore_ascii_case(CATALOG_NAME)
        {
            return Ok(self.catalog.in_other(catalog, schema, table).map(Found::Entry));
        }
        let schema = name.schema().unwrap_or(if view.is_some() { DEFAULT_SCHEMA } else { self.options.schema() });
        let table = name.table().to_lowercase();
        Ok(match schema.to_lowercase().as_str() {
            SYSTEM_SCHEMA if table == information_schema::SYSTEM_TABLES => {
                Some(Found::BuiltIn(information_schema::system_tables(self)?))
            }
            SYSTEM_SCHEMA => self.system.table(&table).await?.map(Found::BuiltIn),
            INFORMATION_SCHEMA => information_schema::table(self, &table).await?.map(Found::BuiltIn),
            DEFAULT_SCHEMA => match self.temporary.find(&table).filter(|_| view.is_none_or(|view| view.is_temporary)) {
                Some(entry) => Some(Found::Entry(Arc::clone(entry))),
                None if let Some(created) = self.pending_entry(&table) => Some(Found::Entry(created)),
                None => self.catalog.find(&table, self.freshness).await?.map(Found::Entry),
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
        self.parts.iter().map(|part| part.body.tables.wildcard).max().unwrap_or_default()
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
        for (name, call) in &body.tables.calls {
            targets.push((name.clone(), self.called(planner, call, view.map(Arc::as_ref), values).await?));
        }
        for name in &body.tables.names {
            // By name, since a new definition is not in the catalog yet.
            let is_meant = |outer: &&Arc<Entry>| {
                view.is_some_and(|view| view.is_temporary == outer.is_temporary)
                    && name.catalog().is_none_or(|catalog| catalog == CATALOG_NAME)
                    && name.schema().is_none_or(|schema| schema == DEFAULT_SCHEMA)
                    && outer.name.to_lowercase() == name.table().to_lowercase()
            };
            if let Some(view) = within.iter().find(is_meant) {
                return Err(Error::invalid(format!("view '{}' depends on itself", view.name)));
            }
            match planner.find(name, view.map(Arc::as_ref)).await? {
                Some(Found::Entry(entry)) => targets.push((name.clone(), self.target(planner, &entry, within).await?)),
                Some(Found::BuiltIn(table)) => targets.push((name.clone(), Target::Other(table))),
                None if body.tables.urls.contains(name) => {
                    targets.push((name.clone(), self.table(planner.table_at(name.table())?, None)));
                }
                None => {}
            }
        }
        self.parts.push(Part { body, view: view.cloned(), targets });
        Ok(())
    }

    async fn target(&mut self, planner: &QueryPlanner, entry: &Arc<Entry>, within: &[Arc<Entry>]) -> Result<Target> {
        let view = match &entry.relation {
            Relation::Files(table) => return Ok(self.table(Arc::clone(table), None)),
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

    async fn called(
        &mut self,
        planner: &QueryPlanner,
        call: &TableCall,
        view: Option<&Entry>,
        values: &[ScalarValue],
    ) -> Result<Target> {
        let table = planner.called_table(&call.table, view, values).await?;
        Ok(match &call.wanted {
            Wanted::History => Target::Other(planner.history_of(&table).await?),
            version => self.table(table, planner.as_of(version, values)?),
        })
    }

    fn table(&mut self, table: Arc<Table>, as_of: Option<AsOf>) -> Target {
        let known = self.tables.iter().position(|known| known.0.is_same(&table) && known.1 == as_of);
        Target::Table(known.unwrap_or_else(|| {
            self.tables.push((table, as_of));
            self.tables.len() - 1
        }))
    }

    /// `opened` are the `tables`. Wherever the statement names one, it gets the same snapshot.
    pub fn bind(
        &self,
        planner: &QueryPlanner,
        opened: &[Arc<OpenTable>],
        parameters: Placeholders,
    ) -> Result<QueryPlan, BindError> {
        let options = &planner.options;
        let session = BindContext {
            state: &planner.state,
            registry: &planner.registry,
            schema: options.schema(),
            user: &planner.user,
            pivot_values: &planner.pivot_values,
            time_zone: options.time_zone.clone(),
            is_inserting: self.parts.iter().any(|part| part.body.is_inserted),
        };
        let (mut binder, mut views) = (Binder::new(session, parameters), Vec::<BoundView>::new());
        for Part { body, view, targets } in &self.parts {
            let binding = |target: &Target| match target {
                Target::Table(position) => TableBinding::Table(Arc::clone(&opened[*position]) as _),
                Target::Other(table) => TableBinding::Table(Arc::clone(table)),
                Target::View(position) => TableBinding::View(views[*position].clone()),
            };
            binder.tables = targets.iter().map(|(name, target)| (name.clone(), binding(target))).collect();
            let Some(entry) = view else {
                let bound = binder.bind_query(&body.query)?;
                let bound = if body.is_described { description_of(&bound.schema)? } else { bound };
                return Ok(QueryPlan::new(bound, body.explain.clone()));
            };
            let names = if let Relation::View(view) = &entry.relation { &view.columns[..] } else { &[] };
            views.push(binder.bind_view(&body.query, names).map_err(|failure| failure_in_view(failure, entry))?);
        }
        let view = views.last().ok_or_else(|| Error::internal("nothing was expanded"))?;
        Ok(QueryPlan::new(binder.bind_whole_view(view)?, None))
    }
}

fn failure_in_view(mut failure: BindError, view: &Entry) -> BindError {
    if let Some(Missing::Table { is_in_view, .. }) = &mut failure.missing {
        *is_in_view = true;
    }
    BindError { error: in_view(failure.error, view), ..failure }
}

fn in_view(error: Error, view: &Entry) -> Error {
    error.about(format_args!("view '{}'", view.name))
}
