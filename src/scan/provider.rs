//! A table as DataFusion plans with it.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::ExecutionPlan;

use super::exec::{Output, ScanExec};
use super::summary::{self, Part};
use super::survey::Survey;

#[derive(Debug)]
pub struct OpenTable {
    survey: Arc<Survey>,
    schema: SchemaRef,
    /// Present where the table gives a summary in place of its rows.
    parts: Option<Vec<Part>>,
}

impl OpenTable {
    pub(super) fn new(survey: Survey) -> Self {
        Self { schema: Arc::clone(&survey.layout.schema), survey: Arc::new(survey), parts: None }
    }

    /// Whether it may have columns that its schema lacks.
    pub fn is_known_in_part(&self) -> bool {
        !self.survey.is_complete && !self.survey.layout.is_declared
    }

    pub fn is_summary(&self) -> bool {
        self.parts.is_some()
    }

    pub fn is_partition(&self, column: usize) -> bool {
        self.survey.layout.is_partition(column)
    }

    /// A table with one column for each part, whose few rows stand for many.
    pub fn summary(&self, parts: Vec<Part>) -> Self {
        Self { survey: Arc::clone(&self.survey), schema: summary::schema(&self.schema, &parts), parts: Some(parts) }
    }
}

#[async_trait]
impl TableProvider for OpenTable {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    /// Filters reach the scan later, from the physical plan, together with the dynamic ones.
    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        _filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let mut columns = projection.cloned().unwrap_or_else(|| (0..self.schema.fields().len()).collect());
        let schema = Arc::new(self.schema.project(&columns)?);
        let parts = self.parts.as_ref().map(|parts| {
            let parts: Vec<_> = columns.iter().map(|column| parts[*column]).collect();
            columns = parts.iter().filter_map(|part| part.column()).collect();
            columns.sort_unstable();
            columns.dedup();
            parts.into_iter().map(|part| part.renumber(|column| columns.partition_point(|c| *c < column))).collect()
        });
        let wanted = Arc::new(self.survey.layout.schema.project(&columns)?);
        let output = Output { schema, columns, wanted, parts };
        Ok(Arc::new(ScanExec::new(Arc::clone(&self.survey), output, limit, state.config().target_partitions())))
    }
}
