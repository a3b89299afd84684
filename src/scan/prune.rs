//! Skips row groups whose statistics show that no row can pass the filters.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr_common::physical_expr::snapshot_generation;
use datafusion::physical_optimizer::pruning::{PruningPredicate, PruningPredicateBuilder};
use parking_lot::Mutex;

use super::statistics::RowGroupStatistics;

pub(super) struct Pruner {
    filter: Option<PhysicalExprRef>,
    schema: SchemaRef,
    /// The predicate for one generation of the filter. Joins and top-k sorts tighten theirs as the scan runs.
    compiled: Mutex<Option<(u64, Option<Arc<PruningPredicate>>)>>,
}

impl Pruner {
    pub fn new(filter: Option<PhysicalExprRef>, schema: SchemaRef) -> Self {
        Self { filter, schema, compiled: Mutex::default() }
    }

    /// Changes whenever the filter does.
    pub fn generation(&self) -> u64 {
        self.filter.as_ref().map_or(0, snapshot_generation)
    }

    /// For each row group, whether it must be read. Pruning is only a shortcut, so where it fails, all are.
    pub fn keep(&self, statistics: &RowGroupStatistics<'_>) -> Vec<bool> {
        let verdicts = self.predicate().and_then(|predicate| predicate.prune(statistics).ok());
        verdicts.unwrap_or_else(|| vec![true; statistics.row_groups.len()])
    }

    fn predicate(&self) -> Option<Arc<PruningPredicate>> {
        let filter = self.filter.as_ref()?;
        let generation = self.generation();
        let mut compiled = self.compiled.lock();
        if compiled.as_ref().is_none_or(|(known, _)| *known != generation) {
            let builder = PruningPredicateBuilder::new().with_file_schema(Arc::clone(&self.schema));
            *compiled = Some((generation, builder.build(Arc::clone(filter))));
        }
        compiled.as_ref()?.1.clone()
    }
}
