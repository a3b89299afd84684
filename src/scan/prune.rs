//! Skips row groups whose statistics show that no row can pass the filters.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::common::pruning::PruningStatistics;
use datafusion::common::tree_node::TreeNode;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::DynamicFilterPhysicalExpr;
use datafusion::physical_expr_common::physical_expr::snapshot_generation;
use datafusion::physical_optimizer::pruning::{PruningPredicate, PruningPredicateBuilder};
use futures::FutureExt;
use parking_lot::Mutex;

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

    pub fn filter(&self) -> Option<&PhysicalExprRef> {
        self.filter.as_ref()
    }

    /// Whether an operator is still working on the filter, as a top-k sort is. A join's is done before the scan starts.
    pub fn may_tighten(&self) -> bool {
        let is_open = |part: &PhysicalExprRef| {
            let dynamic = part.downcast_ref::<DynamicFilterPhysicalExpr>();
            Ok(dynamic.is_some_and(|dynamic| dynamic.wait_complete().now_or_never().is_none()))
        };
        self.filter.as_ref().is_some_and(|filter| filter.exists(is_open).unwrap_or(true))
    }

    /// Changes whenever the filter does.
    pub fn generation(&self) -> u64 {
        self.filter.as_ref().map_or(0, snapshot_generation)
    }

    /// For each row group, whether it must be read. Pruning is only a shortcut, so where it fails, all are.
    pub fn keep(&self, statistics: &impl PruningStatistics) -> Vec<bool> {
        let verdicts = self.predicate().and_then(|predicate| predicate.prune(statistics).ok());
        verdicts.unwrap_or_else(|| vec![true; statistics.num_containers()])
    }

    pub fn predicate(&self) -> Option<Arc<PruningPredicate>> {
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
