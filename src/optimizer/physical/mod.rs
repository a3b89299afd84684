//! DataFusion as Alula configures it: its rules, and where ours go among them.
//!
//! These physical rules of DataFusion are left out:
//! - `JoinSelection`, `EnsureRequirements`, `ProjectionPushdown`, `LimitPushPastWindows` and `EnsureCooperative`, for
//!   which we have our own.
//! - `OptimizeAggregateOrder`, which believes every order that DataFusion infers.
//! - `OutputRequirements` and `SanityCheckPlan`, which only guard against `EnsureRequirements`. The check also fails on
//!   some plans that are in order.
//! - `AggregateStatistics`, which passes over a `FILTER`, and gives a constant a sum even where there are no rows. Our
//!   `summaries` answers from footers.
//! - `TopKAggregation` and `TopKRepartition`, which take rows away from a window above.
//! - `WindowTopN` and `HashJoinBuffering`, which are off by default.

mod bounds;
mod checked;
mod distribute;
mod key_filters;
mod limits;
mod operators;
mod pushdown;
mod rebuild;
mod repeats;
mod requirements;
mod sortedness;
mod top_k;

use std::sync::Arc;

use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::optimizer::OptimizerRule;
use datafusion::optimizer::common_subexpr_eliminate::CommonSubexprEliminate;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::combine_partial_final_agg::CombinePartialFinalAggregate;
use datafusion::physical_optimizer::limit_pushdown::LimitPushdown;
use datafusion::physical_optimizer::limited_distinct_aggregation::LimitedDistinctAggregation;
use datafusion::physical_optimizer::pushdown_sort::PushdownSort;
use datafusion::prelude::SessionConfig;

use super::join_order::OrderJoins;
use crate::catalog::{CATALOG_NAME, DEFAULT_TIME_ZONE};
use crate::exec::aggregate::aggregate_functions;
use crate::exec::window_functions;
use crate::sql::functions::scalar_functions;
use checked::Checked;
use operators::{AddCheckpoints, UseOurAggregates};

pub use distribute::finish;
pub use key_filters::{Offers, StageBoundaries};
pub use rebuild::{is_movable, map_columns, map_inputs};

/// The state that every query's own is copied from.
pub fn template(threads: usize) -> SessionState {
    let mut config = SessionConfig::new().with_target_partitions(threads).with_create_default_catalog_and_schema(false);
    config.options_mut().catalog.default_catalog = CATALOG_NAME.to_owned();
    config.options_mut().execution.time_zone = Some(DEFAULT_TIME_ZONE.to_owned());
    config.options_mut().optimizer.max_passes = 1;
    // It takes a column that is nullable only in the physical plan for a fault.
    config.options_mut().execution.skip_physical_aggregate_schema_check = true;

    let only_rule: Arc<dyn OptimizerRule + Send + Sync> = Arc::new(CommonSubexprEliminate::new());
    SessionStateBuilder::new()
        .with_config(config)
        .with_default_features()
        .with_scalar_functions(scalar_functions())
        .with_aggregate_functions(aggregate_functions())
        .with_window_functions(window_functions())
        .with_optimizer_rules(vec![Arc::new(Checked(only_rule))])
        .with_physical_optimizer_rules(physical_rules())
        .build()
}

/// DataFusion's rules are named one by one, so that an upgrade brings in none unread.
fn physical_rules() -> Vec<Arc<dyn PhysicalOptimizerRule + Send + Sync>> {
    let rules: Vec<Arc<dyn PhysicalOptimizerRule + Send + Sync>> = vec![
        Arc::new(LimitedDistinctAggregation::new()),
        Arc::new(pushdown::HandFiltersToScans),
        // By now the scans have their filters, and nothing relies yet on an order or partitioning that ours lack.
        Arc::new(UseOurAggregates),
        Arc::new(repeats::ShareRepeats),
        Arc::new(OrderJoins),
        Arc::new(requirements::MeetRequirements),
        Arc::new(CombinePartialFinalAggregate::new()),
        Arc::new(pushdown::PushProjections),
        Arc::new(limits::LimitWindowSorts),
        Arc::new(LimitPushdown::new()),
        Arc::new(pushdown::PushProjections),
        Arc::new(PushdownSort::new()),
        // Before the sort hands its filter down.
        Arc::new(top_k::ShareTopK),
        Arc::new(bounds::PassBounds),
        Arc::new(limits::DropStaleLimits),
        Arc::new(distribute::Distribute),
        Arc::new(key_filters::PassKeyFilters),
        Arc::new(AddCheckpoints { shows_subplans: true }),
    ];
    rules.into_iter().map(|rule| Arc::new(Checked(rule)) as _).collect()
}
