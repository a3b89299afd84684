//! What a footer says about the values in its row groups.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray, UInt64Array};
use datafusion::common::pruning::PruningStatistics;
use datafusion::common::{Column, ScalarValue};
use parquet::basic::SortOrder;
use parquet::file::metadata::RowGroupMetaData;

use super::columns::ColumnMap;
use super::footer::NullCounts;
use crate::format::prune::Statistics;

/// The statistics of some row groups of one file.
pub struct RowGroupStatistics<'a> {
    pub columns: &'a ColumnMap,
    pub row_groups: &'a [RowGroupMetaData],
}

#[derive(Clone, Copy)]
pub enum Bound {
    Min,
    Max,
}

impl<'a> RowGroupStatistics<'a> {
    pub fn of(columns: &'a ColumnMap, row_groups: Range<usize>) -> Self {
        Self { columns, row_groups: &columns.footer.metadata().row_groups()[row_groups] }
    }

    pub fn bounds(&self, column: usize, bound: Bound) -> Option<ArrayRef> {
        if let Some(value) = self.columns.constant(column) {
            return value.to_array_of_size(self.row_groups.len()).ok().filter(|_| !value.data_type().is_nested());
        }
        let converter = self.columns.statistics(column).filter(|_| self.has_true_bounds(column))?;
        let values = match bound {
            Bound::Min => converter.row_group_mins(self.row_groups),
            Bound::Max => converter.row_group_maxes(self.row_groups),
        };
        self.columns.widen(column, &values.ok()?).ok()
    }

    pub fn nulls(&self, column: usize) -> Option<UInt64Array> {
        if let Some(value) = self.columns.constant(column) {
            return Some(self.rows().unary(|rows| if value.is_null() { rows } else { 0 }));
        }
        let leaf = self.flat_leaf(column)?;
        let count = |row_group: &RowGroupMetaData| {
            let count = row_group.column(leaf).statistics()?.null_count_opt()?;
            let is_right = match self.columns.null_counts(column) {
                NullCounts::Right => count <= row_group.num_rows() as u64 && !contradicts_itself(row_group, leaf),
                NullCounts::TooHigh => count == 0,
                NullCounts::Unknown => false,
            };
            is_right.then_some(count)
        };
        Some(self.row_groups.iter().map(count).collect())
    }

    /// The leaf of a column that the file stores and that is not nested.
    fn flat_leaf(&self, column: usize) -> Option<usize> {
        self.columns.statistics(column)?;
        Some(self.columns.leaves_of(column).start)
    }

    /// Whether a row group's bounds, if it has any, are values of its rows: a writer may cut long ones short.
    pub fn is_exact(&self, column: usize, row_group: usize) -> bool {
        self.columns.leaves_of(column).next().is_none_or(|leaf| {
            let stored = self.row_groups[row_group].column(leaf).statistics();
            self.columns.footer.trust(leaf).are_exact
                && stored.is_some_and(|it| it.min_is_exact() && it.max_is_exact())
                && !contradicts_itself(&self.row_groups[row_group], leaf)
        })
    }

    pub fn rows(&self) -> UInt64Array {
        UInt64Array::from_iter_values(self.row_groups.iter().map(|group| group.num_rows() as u64))
    }

    /// Whether the statistics prove that every row has this value.
    pub fn prove(&self, column: usize, value: &ScalarValue) -> Option<bool> {
        let (rows, nulls) = (self.rows(), self.nulls(column)?);
        if value.is_null() {
            return Some(nulls == rows);
        }
        let (min, max) = (self.bounds(column, Bound::Min)?, self.bounds(column, Bound::Max)?);
        let is_value = |bounds: &ArrayRef, group| ScalarValue::try_from_array(bounds, group).is_ok_and(|b| b == *value);
        let agrees =
            |group| nulls.is_valid(group) && nulls.value(group) == 0 && is_value(&min, group) && is_value(&max, group);
        Some((0..rows.len()).all(|group| rows.value(group) == 0 || agrees(group)))
    }

    /// Writers leave NaN out of a float's bounds, though SQL orders it.
    pub fn has_true_bounds(&self, column: usize) -> bool {
        let Some(converter) = self.columns.trusted_bounds(column) else {
            return false;
        };
        let (footer, leaf) = (&self.columns.footer, self.columns.leaves_of(column).start);
        footer.parquet_schema().column(leaf).sort_order() != SortOrder::UNDEFINED
            && !converter.arrow_field().data_type().is_floating()
    }

    fn position(&self, column: &Column) -> Option<usize> {
        self.columns.wanted.index_of(column.name()).ok()
    }
}

/// Whether a chunk is said to have both bounds and only NULLs. Either may be the mistake.
fn contradicts_itself(row_group: &RowGroupMetaData, leaf: usize) -> bool {
    row_group.column(leaf).statistics().is_some_and(|statistics| {
        statistics.null_count_opt() == Some(row_group.num_rows() as u64) && statistics.min_bytes_opt().is_some()
    })
}

impl Statistics for RowGroupStatistics<'_> {
    fn float_bounds(&self, column: usize) -> Option<[ArrayRef; 2]> {
        let converter = self.columns.trusted_bounds(column)?;
        let bounds = [converter.row_group_mins(self.row_groups), converter.row_group_maxes(self.row_groups)];
        let [mins, maxes] = bounds.map(|bounds| self.columns.widen(column, &bounds.ok()?).ok());
        Some([mins?, maxes?])
    }
}

impl PruningStatistics for RowGroupStatistics<'_> {
    fn min_values(&self, column: &Column) -> Option<ArrayRef> {
        self.bounds(self.position(column)?, Bound::Min)
    }

    fn max_values(&self, column: &Column) -> Option<ArrayRef> {
        self.bounds(self.position(column)?, Bound::Max)
    }

    fn num_containers(&self) -> usize {
        self.row_groups.len()
    }

    fn null_counts(&self, column: &Column) -> Option<ArrayRef> {
        Some(Arc::new(self.nulls(self.position(column)?)?))
    }

    fn row_counts(&self) -> Option<ArrayRef> {
        Some(Arc::new(self.rows()))
    }

    fn contained(&self, _column: &Column, _values: &HashSet<ScalarValue>) -> Option<BooleanArray> {
        None
    }
}
