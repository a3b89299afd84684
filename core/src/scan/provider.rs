//! A table as DataFusion plans with it.

use std::sync::Arc;

use arrow::datatypes::{FieldRef, Schema, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::ExecutionPlan;
use futures::future::BoxFuture;

use super::exec::ScanExec;
use super::ordered::Order;
use super::request::{FieldPath, Output, field_at, wanted_schema};
use super::summary::{self, Part};
use crate::table::{Snapshot, SortOrder};

#[derive(Clone, Debug)]
pub struct OpenTable {
    snapshot: Arc<Snapshot>,
    schema: SchemaRef,
    /// Present where the table gives a summary in place of its rows.
    parts: Option<Vec<Part>>,
    /// The fields of its structs that it gives as further columns.
    fields: Vec<(usize, FieldPath)>,
}

impl OpenTable {
    pub fn new(snapshot: Snapshot) -> Self {
        Self { schema: Arc::clone(&snapshot.schema), snapshot: Arc::new(snapshot), parts: None, fields: Vec::new() }
    }

    /// Whether it may have columns that its schema lacks.
    pub fn is_known_in_part(&self) -> bool {
        self.snapshot.source.may_lack_columns()
    }

    /// See `FileSource::delta_version`.
    pub fn delta_version(&self) -> Option<(String, i64)> {
        self.snapshot.source.delta_version()
    }

    /// Footers count old versions too.
    pub fn can_be_summarized(&self) -> bool {
        self.parts.is_none() && self.fields.is_empty() && !self.snapshot.has_versions() && self.snapshot.text.is_none()
    }

    fn is_ordered(&self) -> bool {
        !self.snapshot.sort_order.keys.is_empty()
    }

    pub fn is_partition(&self, column: usize) -> bool {
        self.snapshot.source.is_partition(column)
    }

    /// Gives a field of a struct as its last column, unless a column has that name. Returns the new column.
    pub fn add_field(&mut self, column: usize, path: &FieldPath) -> Option<FieldRef> {
        let field = field_at(&self.snapshot.schema, column, path)?;
        let name = field.name().to_lowercase();
        if self.parts.is_some()
            || self.is_ordered()
            || self.snapshot.text.is_some()
            || self.schema.fields().iter().any(|it| it.name().to_lowercase() == name)
        {
            return None;
        }
        self.schema = Arc::new(Schema::new([self.schema.fields(), &[Arc::clone(&field)][..]].concat()));
        self.fields.push((column, path.clone()));
        Some(field)
    }

    /// A table with one column for each part, whose few rows stand for many.
    pub fn summary(&self, parts: Vec<Part>) -> Self {
        Self {
            snapshot: Arc::clone(&self.snapshot),
            schema: summary::schema(&self.schema, &parts),
            parts: Some(parts),
            fields: Vec::new(),
        }
    }
}

impl TableProvider for OpenTable {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    /// Filters reach the scan later, from the physical plan, together with the dynamic ones.
    ///
    /// Not an `async fn`: proving that a future which holds an `Expr` is `Send` takes the compiler five seconds.
    fn scan<'a, 'b, 'c, 'd, 'future>(
        &'a self,
        state: &'b dyn Session,
        projection: Option<&'c Vec<usize>>,
        _filters: &'d [Expr],
        limit: Option<usize>,
    ) -> BoxFuture<'future, Result<Arc<dyn ExecutionPlan>>>
    where
        'a: 'future,
        'b: 'future,
        'c: 'future,
        'd: 'future,
    {
        let plan = || -> Result<Arc<dyn ExecutionPlan>> {
            let mut columns = projection.cloned().unwrap_or_else(|| (0..self.schema.fields().len()).collect());
            let schema = Arc::new(self.schema.project(&columns)?);
            let parts = self.parts.as_ref().map(|parts| {
                let parts: Vec<_> = columns.iter().map(|column| parts[*column]).collect();
                columns = parts.iter().filter_map(|part| part.column()).collect();
                columns.sort_unstable();
                columns.dedup();
                parts.into_iter().map(|part| part.renumber(|column| columns.partition_point(|c| *c < column))).collect()
            });
            let (projection, table) = ((0..columns.len()).collect(), &self.snapshot.schema);
            let mut paths = vec![FieldPath::new(); columns.len()];
            for (column, path) in columns.iter_mut().zip(&mut paths) {
                if let Some(field) = column.checked_sub(table.fields().len()) {
                    (*column, *path) = self.fields[field].clone();
                }
            }
            let decoded = wanted_schema(table, &columns, &paths)?;
            // The merge needs its columns, whether or not the query does.
            let mut position_of = |column: &usize| {
                columns.iter().position(|read| read == column).unwrap_or_else(|| {
                    columns.push(*column);
                    columns.len() - 1
                })
            };
            let SortOrder { keys, version } = &self.snapshot.sort_order;
            let order = (self.is_ordered() && parts.is_none()).then(|| Order {
                keys: keys.iter().map(&mut position_of).collect(),
                version: version.as_ref().map(position_of),
            });
            paths.resize(columns.len(), FieldPath::new());
            let wanted = wanted_schema(table, &columns, &paths)?;
            let output = match order {
                Some(_) => Output {
                    projection: (0..columns.len()).collect(),
                    decoded: Arc::clone(&wanted),
                    schema,
                    columns,
                    wanted,
                    paths,
                    parts,
                },
                None => Output { projection, decoded, schema, columns, wanted, paths, parts },
            };
            Ok(Arc::new(ScanExec::new(
                Arc::clone(&self.snapshot),
                output,
                order,
                limit,
                state.config().target_partitions(),
            )))
        };
        Box::pin(std::future::ready(plan()))
    }
}
