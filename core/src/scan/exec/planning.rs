//! What our own rules ask of a scan and give it, and how far it has come.

use std::sync::Arc;

use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::Column;

use super::ScanExec;
use crate::scan::KeyFilter;
use crate::scan::estimate::column_stats;
use crate::scan::request::Output;
use crate::table::ColumnStats;

impl ScanExec {
    /// The rows before any filter, and what each column that is read is like. Nothing is known of a summary's.
    pub fn column_stats(&self) -> (f64, &[ColumnStats]) {
        let rows = self.statistics.num_rows.get_value().map_or(0.0, |rows| *rows as f64);
        let find =
            || if self.output.parts.is_some() { Vec::new() } else { column_stats(&self.snapshot, &self.output, rows) };
        (self.limit.map_or(rows, |limit| rows.min(limit as f64)), self.column_stats.get_or_init(find))
    }

    /// What it has taken over, in terms of the columns that are read.
    pub fn conditions(&self) -> &[PhysicalExprRef] {
        &self.required
    }

    /// Their positions among the columns that are read.
    pub fn delivered_columns(&self) -> &[usize] {
        &self.output.projection
    }

    /// Two scans of a query with the same identity and conditions give the same rows.
    pub fn identity(&self) -> Option<String> {
        let Output { columns, paths, projection, parts, schema, .. } = &*self.output;
        let identity =
            (Arc::as_ptr(&self.snapshot), columns, paths, projection, parts, schema.fields().len(), &self.hints);
        self.limit.is_none().then(|| format!("{identity:?}"))
    }

    /// About how many of its rows it has decoded or ruled out so far, and how many there are.
    pub fn progress(&self) -> (f64, f64) {
        let (rows, metrics) =
            (self.statistics.num_rows.get_value().map_or(0, |rows| *rows), self.metrics.clone_inner());
        let sum = |names: &[&str]| {
            names.iter().filter_map(|name| metrics.sum_by_name(name)).map(|n| n.as_usize()).sum::<usize>()
        };
        let sampled: usize =
            self.snapshot.sample.files.iter().map(|open| open.footer.metadata().num_row_groups()).sum();
        let row_groups =
            if sampled == 0 { f64::INFINITY } else { (sampled as f64 * self.snapshot.sample.scale).max(1.0) };
        let skipped = sum(&["row_groups_pruned", "row_groups_from_footers"]) as f64 / row_groups * rows as f64;
        let passed = sum(&["rows_decoded", "rows_pruned_by_bloom_filter", "rows_pruned_by_page_index"]) as f64;
        ((skipped + passed).min(rows as f64), rows as f64)
    }

    /// Each filter comes with the position of its column in the output.
    pub fn with_key_filters(&self, filters: Vec<(usize, Arc<KeyFilter>)>) -> Self {
        let filters = filters.into_iter().filter(|_| self.limit.is_none() && self.output.parts.is_none());
        let filters = filters.filter_map(|(column, filter)| {
            let wanted = self.output.projection[column];
            let column = Column::new(self.output.wanted.field(wanted).name(), wanted);
            let is_allowed =
                self.order.as_ref().is_none_or(|order| order.allows_early(&(Arc::new(column.clone()) as _)));
            is_allowed.then_some((column, filter))
        });
        Self { key_filters: filters.collect(), ..self.clone() }
    }
}
