//! Sizes for the optimizer, from the sampled footers.

use arrow::datatypes::SchemaRef;
use datafusion::common::Statistics;
use datafusion::common::stats::Precision;

use super::request::Output;
use crate::table::{ColumnStats, Snapshot};

/// DataFusion relies on `Exact` figures, so only the row count of a wholly sampled table is one.
pub(super) fn estimate(snapshot: &Snapshot, schema: &SchemaRef) -> Statistics {
    if let Some(totals) = snapshot.sample.totals {
        return Statistics::new_unknown(schema).with_num_rows(Precision::Inexact(totals.rows as usize));
    }
    let row_groups = snapshot.sample.files.iter().flat_map(|open| open.footer.metadata().row_groups());
    let rows = row_groups.map(|group| group.num_rows().max(0) as usize).fold(0, usize::saturating_add);
    Statistics::new_unknown(schema).with_num_rows(match snapshot.sample.is_complete {
        true => Precision::Exact(rows),
        false => Precision::Inexact((rows as f64 * snapshot.sample.scale) as usize),
    })
}

pub(super) fn column_stats(snapshot: &Snapshot, output: &Output, rows: f64) -> Vec<ColumnStats> {
    let files: Vec<_> = snapshot.sample.files.iter().filter_map(|open| output.map(snapshot, open).ok()).collect();
    if files.is_empty() {
        return output.wanted.fields().iter().map(|field| ColumnStats::unknown(field.data_type(), rows)).collect();
    }
    let fields = output.wanted.fields().iter().enumerate();
    fields
        .map(|(column, field)| ColumnStats::of(&files, column, field.data_type(), rows, snapshot.sample.scale))
        .collect()
}
