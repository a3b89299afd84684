//! Rules out files, or whole manifests, by what a table's metadata says of their values.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, NullArray, UInt64Array};
use arrow::datatypes::SchemaRef;
use datafusion::common::pruning::PruningStatistics;
use datafusion::common::{Column, ScalarValue};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr_common::physical_expr::snapshot_physical_expr;

use super::TableColumns;
use crate::error::Result;
use crate::format::{FileTask, Pruner, Statistics};
use crate::table::TaskFilter;
use crate::table::partition_filter::may_pass;

/// Of one column, for each of some files. A NULL means that nothing is known. The bounds of floats leave out NaN.
#[derive(Clone)]
pub struct Bounds {
    pub mins: ArrayRef,
    pub maxes: ArrayRef,
    pub null_counts: UInt64Array,
}

/// Columns go by their positions in the table.
pub trait FileStatistics {
    /// With deleted rows.
    fn row_counts(&self) -> UInt64Array;

    fn bounds(&self, column: usize) -> Option<Bounds>;

    /// False for each file that has none of the values, and NULL for the others.
    fn may_hold(&self, _column: usize, _values: &HashSet<ScalarValue>) -> Option<BooleanArray> {
        None
    }
}

pub struct FileFilter {
    table: Arc<TableColumns>,
    pruner: Pruner,
    condition: PhysicalExprRef,
    /// The columns that the condition numbers, and for each that it uses, its position in the table.
    wanted: SchemaRef,
    positions: Vec<Option<usize>>,
}

impl FileFilter {
    pub fn new(table: &Arc<TableColumns>, TaskFilter { condition, columns }: TaskFilter<'_>) -> Self {
        let mut positions = vec![None; columns.fields().len()];
        for column in collect_columns(condition) {
            positions[column.index()] = table.schema.index_of(column.name()).ok();
        }
        Self {
            table: Arc::clone(table),
            pruner: Pruner::new(Some(Arc::clone(condition)), Arc::clone(columns)),
            condition: Arc::clone(condition),
            wanted: Arc::clone(columns),
            positions,
        }
    }

    /// For each file, whether its statistics allow a row that passes.
    pub fn keep(&self, files: &impl FileStatistics) -> Vec<bool> {
        let bounds = self.positions.iter().map(|position| files.bounds((*position)?)).collect();
        self.pruner.keep(&Known { filter: self, files, row_counts: files.row_counts(), bounds })
    }

    /// Drops the tasks whose partition values fail the condition, which may be any expression of those.
    pub fn retain_partitions(&self, tasks: &mut Vec<FileTask>) -> Result<()> {
        let as_partition = |position: &Option<usize>| position.filter(|column| self.table.is_partition(*column));
        if tasks.is_empty() || self.positions.iter().all(|position| as_partition(position).is_none()) {
            return Ok(());
        }
        // A value that does not fit its column is reported by the scan, if the rest of the filter lets it.
        let values = |position| {
            let values =
                as_partition(position).and_then(|column| self.table.partition_values(column, tasks.iter()).ok());
            values.unwrap_or_else(|| Arc::new(NullArray::new(tasks.len())))
        };
        let condition = snapshot_physical_expr(Arc::clone(&self.condition))?;
        let verdicts = may_pass(&condition, &self.wanted, self.positions.iter().map(values).collect())?;
        let mut verdicts = verdicts.iter();
        tasks.retain(|_| verdicts.next() != Some(false));
        Ok(())
    }
}

struct Known<'a, Files> {
    filter: &'a FileFilter,
    files: &'a Files,
    row_counts: UInt64Array,
    /// For each wanted column.
    bounds: Vec<Option<Bounds>>,
}

impl<Files> Known<'_, Files> {
    fn bounds_of(&self, column: &Column) -> Option<&Bounds> {
        self.bounds[self.filter.wanted.index_of(column.name()).ok()?].as_ref()
    }

    fn true_bounds_of(&self, column: &Column) -> Option<&Bounds> {
        self.bounds_of(column).filter(|bounds| !bounds.mins.data_type().is_floating())
    }
}

impl<Files: FileStatistics> Statistics for Known<'_, Files> {
    fn float_bounds(&self, column: usize) -> Option<[ArrayRef; 2]> {
        self.bounds[column].clone().map(|bounds| [bounds.mins, bounds.maxes])
    }
}

impl<Files: FileStatistics> PruningStatistics for Known<'_, Files> {
    fn min_values(&self, column: &Column) -> Option<ArrayRef> {
        self.true_bounds_of(column).map(|bounds| Arc::clone(&bounds.mins))
    }

    fn max_values(&self, column: &Column) -> Option<ArrayRef> {
        self.true_bounds_of(column).map(|bounds| Arc::clone(&bounds.maxes))
    }

    fn num_containers(&self) -> usize {
        self.row_counts.len()
    }

    fn null_counts(&self, column: &Column) -> Option<ArrayRef> {
        Some(Arc::new(self.bounds_of(column)?.null_counts.clone()))
    }

    fn row_counts(&self) -> Option<ArrayRef> {
        Some(Arc::new(self.row_counts.clone()))
    }

    fn contained(&self, column: &Column, values: &HashSet<ScalarValue>) -> Option<BooleanArray> {
        self.files.may_hold(self.filter.positions[self.filter.wanted.index_of(column.name()).ok()?]?, values)
    }
}

/// A string above all that start with the `prefix`, for a maximum that a writer may have cut short.
pub fn above_prefix(prefix: &str) -> String {
    format!("{prefix}{0}{0}", char::MAX)
}
