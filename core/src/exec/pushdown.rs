//! Lets filters from above pass through our operators, on their way to a scan.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::error::Result;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::filter_pushdown::ChildFilterDescription;

/// Hands `child` the filters that use only `columns`: output columns that copy the child's of their name.
pub fn pass_down(
    filters: &[PhysicalExprRef],
    child: &Arc<dyn ExecutionPlan>,
    columns: impl Iterator<Item = usize>,
) -> Result<ChildFilterDescription> {
    let allowed: HashSet<_> = columns.collect();
    // A filter with no columns at all must not pass to an input whose rows it does not speak of.
    if allowed.is_empty() {
        return Ok(ChildFilterDescription::all_unsupported(filters));
    }
    ChildFilterDescription::from_child_with_allowed_indices(filters, allowed, child)
}
