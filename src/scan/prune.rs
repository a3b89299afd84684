//! Skips row groups whose statistics show that no row can pass the filters.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::common::pruning::PruningStatistics;
use datafusion::common::tree_node::TreeNode;
use datafusion::physical_expr::expressions::{CastExpr, DynamicFilterPhysicalExpr, TryCastExpr};
use datafusion::physical_expr::{PhysicalExprRef, conjunction, split_conjunction};
use datafusion::physical_expr_common::physical_expr::snapshot_generation;
use datafusion::physical_optimizer::pruning::{PruningPredicate, PruningPredicateBuilder};
use futures::FutureExt;
use parking_lot::Mutex;

use crate::kernels::numbers::scale_of;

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
            let usable = split_conjunction(filter).into_iter().filter(|it| !rounds_a_number(it, &self.schema));
            *compiled = Some((generation, builder.build(conjunction(usable.cloned()))));
        }
        compiled.as_ref()?.1.clone()
    }
}

/// DataFusion's pruning would take `CAST(price AS INT) = 7` for `price = 7`.
fn rounds_a_number(condition: &PhysicalExprRef, schema: &SchemaRef) -> bool {
    let rounds = |part: &PhysicalExprRef| {
        if !part.is::<CastExpr>() && !part.is::<TryCastExpr>() {
            return Ok(false);
        }
        let (from, to) = (part.children()[0].data_type(schema)?, part.data_type(schema)?);
        Ok(scale_of(&from).zip(scale_of(&to)).is_some_and(|(old, new)| new < old))
    };
    condition.exists(rounds).unwrap_or(true)
}
