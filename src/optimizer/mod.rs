//! Turns a bound query into a physical plan.
//!
//! `logical` rewrites the relational algebra, and `lower` makes DataFusion's `LogicalPlan` of the result. Of
//! DataFusion's own logical rules only one is used: the elimination of common subexpressions. DataFusion then makes a
//! physical plan, which the rules of `physical` rewrite. One of them is `join_order`, which chooses by the estimates of
//! `cost`. `settings` carries a session's options to the rules.

mod cost;
mod join_order;
mod logical;
mod lower;
pub mod physical;
mod settings;

use std::sync::Arc;

use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_planner::{DefaultPhysicalPlanner, PhysicalPlanner};

use crate::algebra::BoundQuery;
use alula_core::error::Result;
use alula_core::exec::SharedExec;
pub use cost::{Estimator, rows_of_source};
pub use logical::{MOST_NESTED_CASES_AND_CASTS, simplified_constant};
pub use settings::{Distributor, RuleOptions, Settings};

/// Columns are named by their ids.
pub struct LogicalPlans {
    pub main: LogicalPlan,
    /// The subplans that are run once for all their uses, by their numbers. Each comes before those that use it.
    shared: Vec<(usize, LogicalPlan)>,
}

pub fn logical_plans(mut query: BoundQuery, state: &SessionState, settings: Settings) -> Result<LogicalPlans> {
    logical::rewrite(&mut query, state, settings)?;
    let mut plans = lower::lower(&query, settings)?;
    if settings.is_optimizing {
        for plan in plans.shared.iter_mut().map(|(_, plan)| plan).chain([&mut plans.main]) {
            *plan = state.optimizer().optimize(std::mem::take(plan), state, |_, _| {})?;
        }
    }
    Ok(plans)
}

pub async fn physical_plan(plans: &LogicalPlans, state: &SessionState) -> Result<Arc<dyn ExecutionPlan>> {
    let nodes = Arc::new(lower::NodePlanner::default());
    let planner = DefaultPhysicalPlanner::with_extension_planners(vec![Arc::clone(&nodes) as _]);
    for (number, subplan) in &plans.shared {
        let plan = planner.create_physical_plan(subplan, state).await?;
        nodes
            .shared
            .lock()
            .insert(*number, SharedExec::of_finished_plan(plan, *number, state.config().target_partitions()));
    }
    Ok(planner.create_physical_plan(&plans.main, state).await?)
}
