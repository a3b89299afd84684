//! Whether an earlier shuffle has already brought each group's rows to one worker.

use datafusion::common::{JoinSide, JoinType};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{Partitioning, PhysicalExprRef};
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::aggregates::PhysicalGroupBy;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion_distributed::NetworkShuffleExec;

use crate::cluster::Plan;
use alula_core::exec::join::JoinExec;

pub(super) fn keeps_groups_together(input: &Plan, by: &PhysicalGroupBy) -> bool {
    !by.has_grouping_set() && is_split_by(input, by.expr().iter().filter_map(|(key, _)| column_of(key)).collect())
}

fn column_of(expr: &PhysicalExprRef) -> Option<usize> {
    expr.downcast_ref().map(Column::index)
}

/// Whether rows that are equal in all these columns are on one worker.
fn is_split_by(plan: &Plan, columns: Vec<usize>) -> bool {
    let below = |input: usize, source: &dyn Fn(usize) -> Option<usize>| {
        is_split_by(plan.children()[input], columns.iter().copied().filter_map(source).collect())
    };
    if let (true, Partitioning::Hash(keys, _)) = (plan.is::<NetworkShuffleExec>(), plan.output_partitioning()) {
        keys.iter().all(|key| column_of(key).is_some_and(|key| columns.contains(&key)))
    } else if let Some(projection) = plan.downcast_ref::<ProjectionExec>() {
        below(0, &|column| column_of(&projection.expr()[column].expr))
    } else if let Some(filter) = plan.downcast_ref::<FilterExec>() {
        below(0, &|column| Some(filter.projection().as_ref().map_or(column, |kept| kept[column])))
    } else if let Some(join) = plan.downcast_ref::<JoinExec>() {
        // The NULLs of a side that is padded are on any worker.
        let sides = [(0, JoinSide::Left, JoinType::Right), (1, JoinSide::Right, JoinType::Left)];
        sides.into_iter().any(|(input, side, padding)| {
            let source = |column: usize| Some(&join.output()[column]).filter(|it| it.side == side).map(|it| it.index);
            ![padding, JoinType::Full].contains(&join.condition().join_type) && below(input, &source)
        })
    } else {
        false
    }
}
