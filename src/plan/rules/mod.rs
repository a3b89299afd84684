//! DataFusion as Alula configures it: its rules, and where ours go among them.

mod alike;
mod checked;
mod distinct;
mod distribute;
mod floats;
mod in_subquery;
mod key_filters;
mod operators;
mod repeats;
mod summaries;
mod times;
mod top_k;
mod unambiguous;
mod window_filter;

use std::sync::Arc;

use datafusion::execution::{SessionState, SessionStateBuilder, SessionStateDefaults};
use datafusion::logical_expr::planner::ExprPlanner;
use datafusion::optimizer::analyzer::type_coercion::TypeCoercion;
use datafusion::optimizer::{Analyzer, AnalyzerRule, Optimizer, OptimizerRule};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::optimizer::PhysicalOptimizer;
use datafusion::prelude::SessionConfig;

use super::guard::{self, GuardCostlyCalls};
use super::order::OrderJoins;
use crate::catalog::{CATALOG_NAME, DEFAULT_TIME_ZONE};
use checked::{CheckWhileResolving, Checked};
use operators::{AddCheckpoints, UseOurOperators};

pub use distribute::{Distributor, finish};
pub use key_filters::{Borders, Offers};

/// The state that every query's own is copied from.
pub fn template(threads: usize) -> SessionState {
    let mut config = SessionConfig::new().with_target_partitions(threads).with_create_default_catalog_and_schema(false);
    config.options_mut().catalog.default_catalog = CATALOG_NAME.to_owned();
    config.options_mut().execution.time_zone = Some(DEFAULT_TIME_ZONE.to_owned());
    // As floats, 0.06 + 0.01 is less than 0.07.
    config.options_mut().sql_parser.parse_float_as_decimal = true;

    let ours: [Arc<dyn ExprPlanner>; 3] =
        [Arc::new(CheckWhileResolving), Arc::new(times::AlignTimes), Arc::new(window_filter::FilterAsCase)];
    SessionStateBuilder::new()
        .with_config(config)
        .with_default_features()
        .with_scalar_functions(guard::scalar_functions())
        .with_expr_planners(ours.into_iter().chain(SessionStateDefaults::default_expr_planners()).collect())
        .with_relation_planners(vec![Arc::new(CheckWhileResolving)])
        .with_analyzer_rules(analyzer_rules())
        .with_optimizer_rules(logical_rules())
        .with_physical_optimizer_rules(physical_rules())
        .build()
}

pub(super) fn coercion_rules() -> Vec<Arc<dyn AnalyzerRule + Send + Sync>> {
    vec![Arc::new(floats::PreferFloats), Arc::new(times::AlignTimes), Arc::new(TypeCoercion::new())]
}

fn analyzer_rules() -> Vec<Arc<dyn AnalyzerRule + Send + Sync>> {
    let mut rules = Analyzer::new().rules;
    rules.splice(0..0, [Arc::new(floats::PreferFloats) as _, Arc::new(times::AlignTimes) as _]);
    // After types are settled, and before the optimizer folds constants.
    rules.push(Arc::new(GuardCostlyCalls));
    rules.push(Arc::new(in_subquery::SpellOutNullsOfIn));
    rules.into_iter().map(|rule| Arc::new(Checked(rule)) as _).collect()
}

fn logical_rules() -> Vec<Arc<dyn OptimizerRule + Send + Sync>> {
    let mut rules = Vec::new();
    for rule in Optimizer::new().rules {
        let follower = (rule.name() == "single_distinct_aggregation_to_group_by")
            .then(|| Arc::new(distinct::DistinctAsGroups) as _);
        rules.extend([rule].into_iter().chain(follower));
    }
    rules.extend([Arc::new(summaries::UseSummaries) as _, Arc::new(alike::UniteAlikeJoins) as _]);
    rules.into_iter().map(|rule| Arc::new(Checked(rule)) as _).collect()
}

fn physical_rules() -> Vec<Arc<dyn PhysicalOptimizerRule + Send + Sync>> {
    let mut rules: Vec<Arc<dyn PhysicalOptimizerRule + Send + Sync>> = Vec::new();
    for rule in PhysicalOptimizer::new().rules {
        match rule.name() {
            // `OrderJoins` chooses the sides.
            "join_selection" => {}
            "FilterPushdown" | "FilterPushdown(Post)" => rules.push(Arc::new(unambiguous::WhereUnambiguous(rule))),
            // By then the scans have their filters, and nothing relies yet on an order or partitioning that ours lack.
            "EnsureRequirements" => rules.extend([
                Arc::new(UseOurOperators) as _,
                Arc::new(repeats::ShareRepeats) as _,
                Arc::new(OrderJoins) as _,
                rule,
            ]),
            // Before the sort hands its filter down.
            "PushdownSort" => rules.extend([rule, Arc::new(top_k::ShareTopK) as _]),
            // It yields only at the leaves, and by a count of batches.
            "EnsureCooperative" => {}
            _ => rules.push(rule),
        }
    }
    rules.extend([
        Arc::new(distribute::Distribute) as _,
        Arc::new(key_filters::PassKeyFilters) as _,
        Arc::new(AddCheckpoints) as _,
    ]);
    rules.into_iter().map(|rule| Arc::new(Checked(rule)) as _).collect()
}
