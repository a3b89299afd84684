//! What footers say about columns: bounds for pruning, and estimates for the optimizer.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, UInt64Array};
use arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::pruning::PruningStatistics;
use datafusion::common::stats::Precision;
use datafusion::common::{Column, ColumnStatistics, ScalarValue, Statistics};
use datafusion::functions_aggregate::min_max::{MaxAccumulator, MinAccumulator};
use datafusion::logical_expr::Accumulator;
use parquet::basic::{SortOrder, Type};
use parquet::file::metadata::RowGroupMetaData;

use super::columns::ColumnMap;
use super::survey::Survey;

/// The statistics of some row groups of one file.
pub(super) struct RowGroupStatistics<'a> {
    pub columns: &'a ColumnMap,
    pub row_groups: &'a [RowGroupMetaData],
}

#[derive(Clone, Copy)]
enum Bound {
    Min,
    Max,
}

impl RowGroupStatistics<'_> {
    fn bounds(&self, column: usize, bound: Bound) -> Option<ArrayRef> {
        let converter = self.columns.statistics(column)?;
        if !self.has_true_bounds(converter.parquet_column_index()?, converter.arrow_field().data_type()) {
            return None;
        }
        let values = match bound {
            Bound::Min => converter.row_group_mins(self.row_groups),
            Bound::Max => converter.row_group_maxes(self.row_groups),
        };
        self.columns.widen(column, &values.ok()?).ok()
    }

    /// Writers leave NaN out of a float's bounds, though SQL orders it. Old writers compared all bytes as signed.
    fn has_true_bounds(&self, leaf: usize, data_type: &DataType) -> bool {
        let column = self.columns.footer.parquet_schema().column(leaf);
        let is_signed_number =
            column.sort_order() == SortOrder::SIGNED && matches!(column.physical_type(), Type::INT32 | Type::INT64);
        let is_old = |row_group: &RowGroupMetaData| {
            let statistics = row_group.column(leaf).statistics();
            statistics.is_some_and(|old| old.is_min_max_deprecated() && old.min_bytes_opt().is_some())
        };
        !data_type.is_floating()
            && column.sort_order() != SortOrder::UNDEFINED
            && (is_signed_number || !self.row_groups.iter().any(is_old))
    }

    fn position(&self, column: &Column) -> Option<usize> {
        self.columns.wanted.index_of(column.name()).ok()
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
        let column = self.position(column)?;
        if self.columns.is_missing(column) {
            return self.row_counts();
        }
        Some(Arc::new(self.columns.statistics(column)?.row_group_null_counts(self.row_groups).ok()?))
    }

    fn row_counts(&self) -> Option<ArrayRef> {
        Some(Arc::new(UInt64Array::from_iter_values(self.row_groups.iter().map(|group| group.num_rows() as u64))))
    }

    fn contained(&self, _column: &Column, _values: &HashSet<ScalarValue>) -> Option<BooleanArray> {
        None
    }
}

/// Sizes and ranges of the `wanted` columns, from the surveyed footers.
///
/// DataFusion answers queries from `Exact` figures, so only the row count of a wholly surveyed table is one.
pub(super) fn estimate(survey: &Survey, wanted: &SchemaRef) -> Statistics {
    let files: Vec<_> =
        survey.sample.iter().map(|footer| ColumnMap::new(Arc::clone(footer), Arc::clone(wanted))).collect();
    let row_groups = files.iter().flat_map(|file| file.footer.metadata().row_groups());
    let rows = row_groups.map(|group| group.num_rows().max(0) as usize).fold(0, usize::saturating_add);
    // The files listed since the survey are taken to be like it.
    let scale =
        if survey.is_complete { 1.0 } else { survey.listing.listed_bytes() as f64 / survey.sample_bytes as f64 };
    let columns: Vec<_> =
        (0..wanted.fields().len()).map(|column| estimate_column(&files, column, rows, scale)).collect();
    let bytes =
        columns.iter().filter_map(|column| column.byte_size.get_value().copied()).fold(0, usize::saturating_add);
    Statistics {
        num_rows: if survey.is_complete {
            Precision::Exact(rows)
        } else {
            Precision::Inexact((rows as f64 * scale) as usize)
        },
        total_byte_size: Precision::Inexact(bytes),
        column_statistics: columns,
    }
}

fn estimate_column(files: &[ColumnMap], column: usize, rows: usize, scale: f64) -> ColumnStatistics {
    /// The width of a string's view, which is also a fair floor for nested values.
    const VIEW_BYTES: usize = 16;
    let data_type = files[0].wanted.field(column).data_type();
    let stored_bytes = || {
        let chunks = files.iter().flat_map(|file| {
            let row_groups = file.footer.metadata().row_groups().iter();
            row_groups.flat_map(move |group| &group.columns()[file.leaves_of(column)])
        });
        chunks.map(|chunk| chunk.uncompressed_size().max(0) as usize).fold(0, usize::saturating_add)
    };
    let bytes = match data_type.primitive_width() {
        Some(width) => rows.saturating_mul(width),
        None => rows.saturating_mul(VIEW_BYTES).saturating_add(stored_bytes()),
    };
    let extreme = |bound: Bound, accumulator: &mut dyn Accumulator| {
        for file in files.iter().filter(|file| !file.is_missing(column)) {
            let statistics = RowGroupStatistics { columns: file, row_groups: file.footer.metadata().row_groups() };
            accumulator.update_batch(&[statistics.bounds(column, bound)?]).ok()?;
        }
        accumulator.evaluate().ok().filter(|value| !value.is_null())
    };
    let range = || {
        data_type.primitive_width()?;
        let min = extreme(Bound::Min, &mut MinAccumulator::try_new(data_type).ok()?)?;
        let max = extreme(Bound::Max, &mut MaxAccumulator::try_new(data_type).ok()?)?;
        (min <= max).then_some((Precision::Inexact(min), Precision::Inexact(max)))
    };
    let (min_value, max_value) = range().unwrap_or_default();
    ColumnStatistics {
        min_value,
        max_value,
        byte_size: Precision::Inexact((bytes as f64 * scale) as usize),
        ..ColumnStatistics::new_unknown()
    }
}
