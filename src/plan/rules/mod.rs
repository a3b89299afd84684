//! DataFusion as Alula configures it: its rules, and where ours go among them.

mod checked;
mod distribute;
mod key_filters;
mod limits;
mod operators;
mod repeats;
mod requirements;
mod statistics;
mod top_k;

use std::sync::Arc;

use datafusion::execution::{SessionState, SessionStateBuilder, SessionStateDefaults};
use datafusion::optimizer::OptimizerRule;
use datafusion::optimizer::common_subexpr_eliminate::CommonSubexprEliminate;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::optimizer::PhysicalOptimizer;
use datafusion::prelude::SessionConfig;

use super::order::OrderJoins;
use crate::catalog::{CATALOG_NAME, DEFAULT_TIME_ZONE};
use crate::exec::aggregate::top_function;
use crate::sql::functions::scalar_functions;
use checked::Checked;
use operators::{AddCheckpoints, UseOurAggregates};

pub use distribute::{Distributor, finish};
pub use key_filters::{Borders, Offers};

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
        .with_aggregate_functions([SessionStateDefaults::default_aggregate_functions(), vec![top_function()]].concat())
        .with_optimizer_rules(vec![Arc::new(Checked(only_rule))])
        .with_physical_optimizer_rules(physical_rules())
        .build()
}

fn physical_rules() -> Vec<Arc<dyn PhysicalOptimizerRule + Send + Sync>> {
    let mut rules: Vec<Arc<dyn PhysicalOptimizerRule + Send + Sync>> = Vec::new();
    for rule in PhysicalOptimizer::new().rules {
        match rule.name() {
            "aggregate_statistics" => rules.push(Arc::new(statistics::AnswerFromStatistics)),
            // `OrderJoins` chooses the sides.
            "join_selection" => {}
            // By then the scans have their filters, and nothing relies yet on an order or partitioning that ours lack.
            "EnsureRequirements" => rules.extend([
                Arc::new(UseOurAggregates) as _,
                Arc::new(repeats::ShareRepeats) as _,
                Arc::new(OrderJoins) as _,
                Arc::new(requirements::MeetRequirements) as _,
            ]),
            // They only guard against the rule that ours replaces. The check also fails on some plans that are in order.
            "OutputRequirements" | "SanityCheckPlan" => {}
            // Before the sort hands its filter down.
            "PushdownSort" => rules.extend([rule, Arc::new(top_k::ShareTopK) as _]),
            // It yields only at the leaves, and by a count of batches.
            "EnsureCooperative" => {}
            _ => rules.push(rule),
        }
    }
    rules.extend([
        Arc::new(limits::DropStaleLimits) as _,
        Arc::new(distribute::Distribute) as _,
        Arc::new(key_filters::PassKeyFilters) as _,
        Arc::new(AddCheckpoints { shows_subplans: true }) as _,
    ]);
    rules.into_iter().map(|rule| Arc::new(Checked(rule)) as _).collect()
}
