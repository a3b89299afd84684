//! Lets filters from above pass through our operators, on their way to a scan.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::error::Result;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::filter_pushdown::ChildFilterDescription;

/// Hands `child` the filters that use only `columns`: each an output column, with the child's column that it copies.
pub fn pass_down(
    filters: &[PhysicalExprRef],
    parent: &dyn ExecutionPlan,
    child: &Arc<dyn ExecutionPlan>,
    columns: impl Iterator<Item = (usize, usize)>,
) -> Result<ChildFilterDescription> {
    // DataFusion finds the child's column by name, which is the wrong one where a join has left two of that name.
    let (output, input) = (parent.schema(), child.schema());
    let found_by_name =
        columns.filter(|(ours, theirs)| input.index_of(output.field(*ours).name()).ok() == Some(*theirs));
    let allowed: HashSet<_> = found_by_name.map(|(ours, _)| ours).collect();
    // A filter with no columns at all must not pass to an input whose rows it does not speak of.
    if allowed.is_empty() {
        return Ok(ChildFilterDescription::all_unsupported(filters));
    }
    ChildFilterDescription::from_child_with_allowed_indices(filters, allowed, child)
}
