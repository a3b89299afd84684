//! Sizes for the optimizer, from the surveyed footers.

use arrow::datatypes::SchemaRef;
use datafusion::common::Statistics;
use datafusion::common::stats::Precision;

use super::request::Output;
use crate::table::{Profile, Survey};

/// DataFusion relies on `Exact` figures, so only the row count of a wholly surveyed table is one.
pub(super) fn estimate(survey: &Survey, schema: &SchemaRef) -> Statistics {
    let row_groups = survey.sample.iter().flat_map(|open| open.footer.metadata().row_groups());
    let rows = row_groups.map(|group| group.num_rows().max(0) as usize).fold(0, usize::saturating_add);
    Statistics::new_unknown(schema).with_num_rows(match survey.is_complete {
        true => Precision::Exact(rows),
        false => Precision::Inexact((rows as f64 * survey.scale) as usize),
    })
}

pub(super) fn profiles(survey: &Survey, Output { columns, wanted, .. }: &Output, rows: f64) -> Vec<Profile> {
    let files: Vec<_> = survey.sample.iter().filter_map(|open| survey.layout.map(open, columns, wanted).ok()).collect();
    let fields = wanted.fields().iter().enumerate();
    fields.map(|(column, field)| Profile::of(&files, column, field.data_type(), rows, survey.scale)).collect()
}
