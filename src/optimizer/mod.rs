//! From a bound query to DataFusion's plan of it.
//!
//! `logical` rewrites the algebra, and `lower` makes a `LogicalPlan` of the result. Of DataFusion's own logical rules
//! only two are used: the simplification of expressions, and the elimination of common subexpressions.

mod logical;
mod lower;

use std::sync::Arc;

use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_planner::{DefaultPhysicalPlanner, PhysicalPlanner};

use crate::algebra::BoundQuery;
use crate::error::Result;
use crate::exec::join::Algorithm;
pub use logical::simplified_constant;

#[derive(Clone, Copy)]
pub struct Settings {
    /// For every join to which it can apply.
    pub join: Algorithm,
    /// Whether to apply the rules that only make a query faster.
    pub is_optimizing: bool,
}

/// Its columns are named by their ids.
pub fn logical_plan(mut query: BoundQuery, state: &SessionState, settings: Settings) -> Result<LogicalPlan> {
    logical::rewrite(&mut query, state, settings)?;
    let plan = lower::lower(&query, state, settings)?;
    if settings.is_optimizing { Ok(state.optimizer().optimize(plan, state, |_, _| {})?) } else { Ok(plan) }
}

pub async fn physical_plan(plan: &LogicalPlan, state: &SessionState) -> Result<Arc<dyn ExecutionPlan>> {
    let planner = DefaultPhysicalPlanner::with_extension_planners(vec![Arc::new(lower::NodePlanner::default())]);
    Ok(planner.create_physical_plan(plan, state).await?)
}
