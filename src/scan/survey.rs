//! Opens a table for one query, from a bounded sample of its files. The scan then continues the same listing.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::ExecutionPlan;
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;

use super::exec::ScanExec;
use super::queue::CONCURRENT_FOOTERS;
use super::schema::UnitedSchema;
use crate::error::{Error, ErrorKind, Result};
use crate::lake::{DataFile, Footer, Lake, Listing, Location};
use crate::runtime::checkpoint;

/// A table of at most this many files gets its exact schema and row count before planning.
const SURVEYED_FILES: usize = 64;
/// Once a file has been found, planning waits no longer than this for the next.
const PATIENCE: Duration = Duration::from_millis(250);

/// A table's definition. Nothing is listed until a query opens it.
#[derive(Debug)]
pub struct Table {
    pub name: String,
    locations: Arc<[Location]>,
    /// Columns and wider types that scans met beyond a survey, for later queries to plan with.
    late_columns: Mutex<UnitedSchema>,
}

impl Table {
    pub fn new(name: String, locations: Vec<Location>) -> Self {
        Self { name, locations: locations.into(), late_columns: Mutex::default() }
    }

    pub async fn open(self: &Arc<Self>, lake: &Arc<Lake>) -> Result<OpenTable> {
        let listing = lake.list(Arc::clone(&self.locations));
        let mut is_complete = false;
        let files = stream::try_unfold((0, &mut is_complete), |(position, is_complete)| {
            let next = listing.file(position);
            async move {
                let file = match position {
                    0 => next.await?,
                    _ => match tokio::time::timeout(PATIENCE, next).await {
                        Ok(file) => file?,
                        Err(_) => return Ok(None),
                    },
                };
                *is_complete = file.is_none();
                Ok(file.filter(|_| position < SURVEYED_FILES).map(|file| (file, (position + 1, is_complete))))
            }
        });
        let with_footer = |file: Arc<DataFile>| async move {
            checkpoint::pass().await;
            Ok::<_, Error>((lake.footer(&file).await?, file))
        };
        let footers = files.map_ok(with_footer).try_buffer_unordered(CONCURRENT_FOOTERS).boxed();
        let mut sample: Vec<_> = footers.try_collect().await?;
        if sample.is_empty() {
            let paths: Vec<_> = self.locations.iter().map(ToString::to_string).collect();
            return Err(ErrorKind::NotFound.because(format!("there are no Parquet files in {}", paths.join(", "))));
        }

        // Files arrive in any order, but the order of the columns should not depend on that.
        sample.sort_by(|(_, a), (_, b)| a.meta.location.cmp(&b.meta.location));
        let mut columns = UnitedSchema::default();
        for (footer, file) in &sample {
            checkpoint::pass().await;
            columns.add_file(file, footer.schema())?;
        }
        let mut late_columns = self.late_columns.lock();
        // What was learnt from files that have since been replaced must not outlive them.
        let mut widened = columns.clone();
        match widened.add_all(&late_columns) {
            Ok(()) if !is_complete => columns = widened,
            _ => *late_columns = UnitedSchema::default(),
        }
        Ok(OpenTable(Arc::new(Survey {
            table: Arc::clone(self),
            lake: Arc::clone(lake),
            listing,
            schema: columns.to_arrow(),
            columns,
            sample_bytes: sample.iter().map(|(_, file)| file.meta.size).sum(),
            sample: sample.into_iter().map(|(footer, _)| footer).collect(),
            is_complete,
        })))
    }
}

/// What one query knows of a table.
pub(super) struct Survey {
    pub table: Arc<Table>,
    pub lake: Arc<Lake>,
    pub listing: Listing,
    pub schema: SchemaRef,
    columns: UnitedSchema,
    pub sample: Vec<Arc<Footer>>,
    pub sample_bytes: u64,
    /// The sample is the whole table.
    pub is_complete: bool,
}

impl Survey {
    /// Notes a file whose columns go beyond the surveyed schema. Fails if they contradict it.
    pub fn learn(&self, file: &DataFile, footer: &Footer) -> Result<()> {
        self.columns.clone().add_file(file, footer.schema())?;
        self.table.late_columns.lock().add_file(file, footer.schema())
    }
}

impl fmt::Debug for Survey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Survey").field("table", &self.table.name).finish_non_exhaustive()
    }
}

/// A table as DataFusion plans with it.
#[derive(Debug)]
pub struct OpenTable(Arc<Survey>);

#[async_trait]
impl TableProvider for OpenTable {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.0.schema)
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
    ) -> datafusion::error::Result<Arc<dyn ExecutionPlan>> {
        let schema = datafusion::common::project_schema(&self.0.schema, projection)?;
        Ok(Arc::new(ScanExec::new(Arc::clone(&self.0), schema, limit, state.config().target_partitions())))
    }
}
