//! Skips row groups whose statistics show that no row can pass the filters.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::pruning::PruningStatistics;
use datafusion::physical_expr::expressions::{CastExpr, DynamicFilterPhysicalExpr, TryCastExpr};
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr::{PhysicalExprRef, conjunction, split_conjunction};
use datafusion::physical_expr_common::physical_expr::snapshot_generation;
use datafusion::physical_optimizer::pruning::{PruningPredicate, PruningPredicateBuilder};
use futures::FutureExt;
use parking_lot::Mutex;

use super::float_ranges::{FloatRange, as_doubles};
use crate::kernels::casts::never_decreases;
use crate::tree::TreeWalk;

/// Of one condition. DataFusion's pruning takes time by their square.
const MOST_COLUMNS: usize = 256;

/// What is known of the values in some row groups.
pub trait Statistics: PruningStatistics {
    /// The minimums and maximums of a float column's values other than NaN.
    fn float_bounds(&self, column: usize) -> Option<[ArrayRef; 2]>;
}

pub struct Pruner {
    float_ranges: Vec<FloatRange>,
    filter: Option<PhysicalExprRef>,
    schema: SchemaRef,
    /// The predicate for one generation of the filter. Joins and top-k sorts tighten theirs as the scan runs.
    compiled: Mutex<Option<(u64, Option<Arc<PruningPredicate>>)>>,
}

impl Pruner {
    pub fn new(filter: Option<PhysicalExprRef>, schema: SchemaRef) -> Self {
        let float_ranges = filter.iter().flat_map(|filter| FloatRange::all_of(filter, &schema)).collect();
        Self { float_ranges, filter, schema, compiled: Mutex::default() }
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
    pub fn keep(&self, statistics: &impl Statistics) -> Vec<bool> {
        let verdicts = self.predicate().and_then(|predicate| predicate.prune(statistics).ok());
        let mut verdicts = verdicts.unwrap_or_else(|| vec![true; statistics.num_containers()]);
        for range in &self.float_ranges {
            let bounds = statistics.float_bounds(range.column).map(|bounds| bounds.each_ref().map(as_doubles));
            if let Some([Some(mins), Some(maxes)]) = bounds {
                range.prune([mins, maxes], &mut verdicts);
            }
        }
        verdicts
    }

    pub fn predicate(&self) -> Option<Arc<PruningPredicate>> {
        let filter = self.filter.as_ref()?;
        let generation = self.generation();
        let mut compiled = self.compiled.lock();
        if compiled.as_ref().is_none_or(|(known, _)| *known != generation) {
            let builder = PruningPredicateBuilder::new().with_file_schema(Arc::clone(&self.schema));
            let usable = split_conjunction(filter).into_iter().filter(|condition| {
                collect_columns(condition).len() <= MOST_COLUMNS && !has_misleading_cast(condition, &self.schema)
            });
            *compiled = Some((generation, builder.build(conjunction(usable.cloned()))));
        }
        compiled.as_ref()?.1.clone()
    }
}

/// DataFusion's pruning applies any cast to a column's bounds, or moves it onto the constant and rounds that. So it would
/// take `CAST(price AS INT) = 7` for `price = 7`, and find no `CAST(ts AS TIME)` in a row group that spans midnight.
fn has_misleading_cast(condition: &PhysicalExprRef, schema: &SchemaRef) -> bool {
    let misleads = |part: &PhysicalExprRef| {
        let Some(cast) = part.downcast_ref::<CastExpr>() else { return Ok(part.is::<TryCastExpr>()) };
        Ok(match (&cast.expr().data_type(schema)?, cast.cast_type()) {
            (DataType::Timestamp(unit, _), DataType::Timestamp(other, _)) if unit != other => true,
            (from, to) => !never_decreases(from, to),
        })
    };
    condition.exists(misleads).unwrap_or(true)
}
