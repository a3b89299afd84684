//! What one execution of a scan is to read, and what all its tasks share.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use parking_lot::Mutex;

use super::summary::Part;
use crate::error::Result;
use crate::format::parquet::{ColumnMap, OpenFile, ReadRequest, with_views};
use crate::messages::given;
use crate::table::{AssignedSplits, FileTasks, Snapshot, TaskFilter};

/// The columns that a scan reads and delivers.
#[derive(Clone, Debug)]
pub struct Output {
    /// The table's columns that are read, and their schema. Filters speak of these.
    pub columns: Vec<usize>,
    pub wanted: SchemaRef,
    /// For each of them, the one field of it that is wanted, if not the whole.
    pub paths: Vec<FieldPath>,
    /// Those of them that the decoder gives, and their schema.
    pub projection: Vec<usize>,
    pub decoded: SchemaRef,
    /// Present where the scan delivers a summary of the decoded columns, and not their rows.
    pub parts: Option<Vec<Part>>,
    pub schema: SchemaRef,
}

/// The position of a field at each level of a struct. Empty for the whole.
pub type FieldPath = Vec<usize>;

impl Output {
    /// Where a file has the wanted columns.
    pub fn map(&self, snapshot: &Snapshot, open: &OpenFile) -> Result<ColumnMap> {
        snapshot.source.map_columns(open, &self.columns, &self.wanted)?.narrowed(&self.paths)
    }
}

/// A field of a table's column, as a column. `None` if there is no such field.
pub(super) fn field_at(table: &Schema, column: usize, path: &[usize]) -> Option<FieldRef> {
    path.iter().try_fold(Arc::clone(table.fields().get(column)?), |outer, position| {
        let DataType::Struct(fields) = outer.data_type() else { return None };
        let inner = fields.get(*position)?;
        let name = format!("{}.{}", outer.name(), inner.name());
        Some(Arc::new(with_views(Field::new(name, inner.data_type().clone(), true))))
    })
}

pub(super) fn wanted_schema(table: &Schema, columns: &[usize], paths: &[FieldPath]) -> Result<SchemaRef> {
    let fields = columns.iter().zip(paths).map(|(column, path)| field_at(table, *column, path));
    let fields: Option<Vec<_>> = fields.collect::<Option<_>>().filter(|_| columns.len() == paths.len());
    Ok(Arc::new(Schema::new_with_metadata(given(fields)?, table.metadata().clone())))
}

/// The wanted column by whose bounds row groups are taken, and whether the greatest come first.
pub(super) type Priority = (usize, bool);

pub struct ScanRequest {
    pub snapshot: Arc<Snapshot>,
    pub output: Arc<Output>,
    pub read: Arc<ReadRequest>,
    pub limit: Option<usize>,
    pub priority: Option<Priority>,
    pub threads: usize,
    /// On a worker, until the scan takes it in place of a listing.
    pub assigned: Mutex<Option<AssignedSplits>>,
}

impl ScanRequest {
    /// Starts to find the files that its filter does not rule out.
    pub fn tasks(&self) -> FileTasks {
        let filter = self.read.pruner.filter().map(|condition| TaskFilter { condition, columns: &self.output.wanted });
        match self.assigned.lock().take() {
            Some(splits) => self.snapshot.source.assigned_tasks(splits, filter),
            None => self.snapshot.source.tasks(filter, self.limit.is_none()),
        }
    }
}
