//! Sizes and ranges for the optimizer, from the surveyed footers.

use arrow::datatypes::SchemaRef;
use datafusion::common::stats::Precision;
use datafusion::common::{ColumnStatistics, Statistics};
use datafusion::functions_aggregate::min_max::{MaxAccumulator, MinAccumulator};
use datafusion::logical_expr::Accumulator;

use super::columns::ColumnMap;
use super::statistics::{Bound, RowGroupStatistics};
use super::survey::Survey;

/// DataFusion answers queries from `Exact` figures, so only the row count of a wholly surveyed table is one.
pub(super) fn estimate(survey: &Survey, columns: &[usize], wanted: &SchemaRef) -> Statistics {
    let files: Vec<_> = survey.sample.iter().filter_map(|open| survey.layout.map(open, columns, wanted).ok()).collect();
    if files.len() < survey.sample.len() {
        return Statistics::new_unknown(wanted);
    }
    let row_groups = files.iter().flat_map(|file| file.footer.metadata().row_groups());
    let rows = row_groups.map(|group| group.num_rows().max(0) as usize).fold(0, usize::saturating_add);
    let scale = survey.scale;
    let columns: Vec<_> = (0..columns.len()).map(|column| estimate_column(&files, column, rows, survey)).collect();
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

fn estimate_column(files: &[ColumnMap], column: usize, rows: usize, survey: &Survey) -> ColumnStatistics {
    /// The width of a string's view, which is also a fair floor for nested values.
    const VIEW_BYTES: usize = 16;
    let Some(data_type) = files.first().map(|file| file.wanted.field(column).data_type()) else {
        return ColumnStatistics::new_unknown();
    };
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
        for file in files {
            let statistics = RowGroupStatistics { columns: file, row_groups: file.footer.metadata().row_groups() };
            accumulator.update_batch(&[statistics.bounds(column, bound)?]).ok()?;
        }
        accumulator.evaluate().ok().filter(|value| !value.is_null())
    };
    let range = || {
        // The range of a few files says little of the others', and would make a filter beyond it look empty.
        data_type.primitive_width().filter(|_| survey.is_complete)?;
        let min = extreme(Bound::Min, &mut MinAccumulator::try_new(data_type).ok()?)?;
        let max = extreme(Bound::Max, &mut MaxAccumulator::try_new(data_type).ok()?)?;
        (min <= max).then_some((Precision::Inexact(min), Precision::Inexact(max)))
    };
    let (min_value, max_value) = range().unwrap_or_default();
    ColumnStatistics {
        min_value,
        max_value,
        byte_size: Precision::Inexact((bytes as f64 * survey.scale) as usize),
        ..ColumnStatistics::new_unknown()
    }
}
