//! Whether a worker would get the same operator. One that it would not stays on the coordinator.

use std::sync::Arc;

use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::datasource::source::DataSourceExec;
use datafusion::execution::TaskContext;
use datafusion::physical_expr::window::{
    PlainAggregateWindowExpr, SlidingAggregateWindowExpr, StandardWindowExpr, WindowExpr,
};
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::limit::GlobalLimitExec;
use datafusion::physical_plan::memory::LazyMemoryExec;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};
use datafusion_distributed::NetworkBoundaryExt;

use super::{BuiltinCodec, read, read_all, write, write_all};
use crate::cluster::Plan;
use crate::cluster::operators::FedScan;
use alula_core::batch::batch_bytes;
use alula_core::error::Result;
use alula_core::exec::walk;
use alula_core::messages::{given, malformed};
use alula_core::scan::ScanExec;

/// The rows of a session's table are sent within the plan, in one step.
const MOST_SENT_BYTES: usize = 64 << 20;

/// Of one node, with the inputs that it has.
pub fn can_carry(plan: &Plan, functions: &Arc<TaskContext>) -> bool {
    let builtin = BuiltinCodec::new(functions);
    if let Some(scan) = plan.downcast_ref::<ScanExec>() {
        let mut conditions = scan.all_conditions();
        return conditions
            .all(|it| builtin.write_expr(it).and_then(|bytes| builtin.read_expr(&bytes, scan.wanted())).is_ok());
    }
    let round_trip = || -> Result<Plan> {
        let inputs = plan.children().into_iter().cloned().collect();
        read(write(plan, &builtin)?, inputs, &builtin, |_| Err(malformed("a scan")))
    };
    // `datafusion-proto` gives a series its column back, but not in its schema.
    let is_series_without_column = plan.is::<LazyMemoryExec>() && plan.schema().fields().is_empty();
    held_bytes(plan) <= MOST_SENT_BYTES
        && !is_series_without_column
        && windows_of(plan).iter().all(is_written_whole)
        && round_trip().is_ok_and(|copy| copy.schema() == plan.schema() && fragile_parts(&copy) == fragile_parts(plan))
}

/// A window may rely on what is known of its input, such as a constant column, and that does not cross between stages.
pub fn can_carry_stage(stage: &Plan, scans: &[Arc<FedScan>], functions: &Arc<TaskContext>) -> bool {
    let round_trip = || -> Result<Plan> {
        let (builtin, mut nodes) = (BuiltinCodec::new(functions), Vec::new());
        write_all(stage, &builtin, &mut nodes)?;
        read_all(nodes, &builtin, |scan| Ok(Arc::new(given(scans.get(scan.number as usize))?.scan.clone())))
    };
    let all = |plan: &Plan, test: fn(&Plan) -> bool| {
        walk(plan, |node| !node.is_network_boundary()).all(|(_, node)| test(node))
    };
    all(stage, |node| windows_of(node).is_empty()) || round_trip().is_ok_and(|copy| all(&copy, knows_partition_order))
}

/// A window finds this out only when it starts.
fn knows_partition_order(plan: &Plan) -> bool {
    let bounded = plan.downcast_ref().map(BoundedWindowAggExec::partition_by_sort_keys);
    bounded.or_else(|| plan.downcast_ref().map(WindowAggExec::partition_by_sort_keys)).is_none_or(|keys| keys.is_ok())
}

/// `datafusion-proto` cuts some limits to 32 bits, and loses a grouping set without keys.
fn fragile_parts(plan: &Plan) -> [Option<usize>; 3] {
    let sets = plan.downcast_ref::<AggregateExec>().map(AggregateExec::group_expr).filter(|it| it.has_grouping_set());
    [plan.fetch(), plan.downcast_ref().map(GlobalLimitExec::skip), sets.map(|sets| sets.groups().len())]
}

fn held_bytes(plan: &Plan) -> usize {
    let rows =
        plan.downcast_ref::<DataSourceExec>().and_then(|it| it.data_source().downcast_ref::<MemorySourceConfig>());
    rows.iter().flat_map(|rows| rows.partitions()).flatten().map(batch_bytes).sum()
}

fn windows_of(plan: &Plan) -> &[Arc<dyn WindowExpr>] {
    let bounded = plan.downcast_ref().map(BoundedWindowAggExec::window_expr);
    bounded.or_else(|| plan.downcast_ref().map(WindowAggExec::window_expr)).unwrap_or_default()
}

/// `datafusion-proto` drops `FILTER`, `IGNORE NULLS`, and that a function was reversed. Some of those show only in `Debug`.
fn is_written_whole(window: &Arc<dyn WindowExpr>) -> bool {
    let any = window.as_any();
    if let Some(standard) = any.downcast_ref::<StandardWindowExpr>() {
        return format!("{:?}", standard.get_standard_func_expr())
            .ends_with("is_reversed: false, ignore_nulls: false }");
    }
    let plain = any.downcast_ref().map(PlainAggregateWindowExpr::get_aggregate_expr);
    let aggregate = plain.or_else(|| any.downcast_ref().map(SlidingAggregateWindowExpr::get_aggregate_expr));
    let depends_on_direction = aggregate.is_none_or(|it| it.is_reversed() || !it.order_bys().is_empty());
    !depends_on_direction && format!("{window:?}").ends_with("filter: None }")
}
