//! The rules that rewrite a physical plan. [`physical_rules`] gives their order, among those taken from DataFusion.
//!
//! - `pushdown` hands filters to scans, and merges and pushes down projections.
//! - `operators` replaces DataFusion's aggregates, sorts and windows with ours.
//! - `repeats` computes a repeated subplan once.
//! - `optimizer::join_order` orders joins and picks their build sides.
//! - `requirements` adds the repartitions and sorts that operators need.
//! - `limits` passes a limit through a window to its sort, and drops limits that an aggregate can no longer use.
//! - `top_k` gives a small `ORDER BY … LIMIT` one heap for all threads.
//! - `bounds` lets a top-k, a `min` or a `max` prune its scans.
//! - `distribute` hands the plan to the cluster.
//! - `key_filters` lets a hash join filter the scans of its probe side.
//! - `windows` sorts the rows of a window bucket by bucket, and drops those that cannot rank among the first.
//! - `checkpoints` makes every operator cancellable.
//!
//! `checked` puts a checkpoint before each rule, `sortedness` says which orders can be believed, and `rebuild` replaces
//! a node's inputs or an expression's columns.
//!
//! These physical rules of DataFusion are left out:
//! - `JoinSelection`, `EnsureRequirements`, `ProjectionPushdown`, `LimitPushPastWindows` and `EnsureCooperative`, for
//!   which we have our own.
//! - `OptimizeAggregateOrder`, which believes every order that DataFusion infers.
//! - `OutputRequirements` and `SanityCheckPlan`, which only guard against `EnsureRequirements`. The check also fails on
//!   some plans that are in order.
//! - `AggregateStatistics`, which ignores a `FILTER`, and gives a constant a sum even where there are no rows. Our
//!   `logical::summaries` answers from footers.
//! - `TopKAggregation` and `TopKRepartition`, which take rows away from a window above.
//! - `WindowTopN` and `HashJoinBuffering`, which are off by default.

mod bounds;
mod checked;
mod checkpoints;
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
mod windows;

use std::sync::Arc;

use datafusion::optimizer::OptimizerRule;
use datafusion::optimizer::common_subexpr_eliminate::CommonSubexprEliminate;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::combine_partial_final_agg::CombinePartialFinalAggregate;
use datafusion::physical_optimizer::limit_pushdown::LimitPushdown;
use datafusion::physical_optimizer::limited_distinct_aggregation::LimitedDistinctAggregation;
use datafusion::physical_optimizer::pushdown_sort::PushdownSort;

use super::join_order::OrderJoins;
use checked::Checked;
use checkpoints::AddCheckpoints;
use operators::{UseOurAggregates, UseOurSortsAndWindows};

pub use distribute::finish;
pub use key_filters::{Offers, StageBoundaries};
pub use rebuild::{is_movable, map_columns, map_inputs};

/// Of DataFusion's logical rules, only the elimination of common subexpressions is used.
pub fn logical_rules() -> Vec<Arc<dyn OptimizerRule + Send + Sync>> {
    let only_rule: Arc<dyn OptimizerRule + Send + Sync> = Arc::new(CommonSubexprEliminate::new());
    vec![Arc::new(Checked(only_rule))]
}

/// DataFusion's rules are named one by one, so that an upgrade brings in none unread.
pub fn physical_rules() -> Vec<Arc<dyn PhysicalOptimizerRule + Send + Sync>> {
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
        Arc::new(windows::FeedWindows),
        Arc::new(UseOurSortsAndWindows),
        Arc::new(AddCheckpoints { shows_subplans: true }),
    ];
    rules.into_iter().map(|rule| Arc::new(Checked(rule)) as _).collect()
}
