//! Where a cluster takes a plan over.

use std::fmt::Debug;
use std::sync::Arc;

use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;

use super::key_filters::{Borders, Offers, offer};
use super::operators::AddCheckpoints;
use crate::plan::Options;

type Plan = Arc<dyn ExecutionPlan>;

pub trait Distributor: Debug + Send + Sync {
    /// Whether workers are to run it. Its scans must have their filters.
    fn takes(&self, plan: &Plan) -> bool;

    /// The plan lacks only what `finish` adds.
    fn distribute(self: Arc<Self>, plan: Plan) -> Result<Plan>;
}

#[derive(Debug)]
pub struct Distribute;

impl PhysicalOptimizerRule for Distribute {
    fn optimize(&self, plan: Plan, config: &ConfigOptions) -> Result<Plan> {
        match Options::distributor_of(config).filter(|distributor| distributor.takes(&plan)) {
            Some(distributor) => Arc::clone(distributor).distribute(plan),
            None => Ok(plan),
        }
    }

    fn name(&self) -> &str {
        "Distribute"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

/// The last rules, for one stage of a distributed plan. What they add works only within a process.
pub fn finish(stage: &Plan, offers: Offers, borders: &mut dyn Borders, config: &ConfigOptions) -> Result<Plan> {
    AddCheckpoints { shows_subplans: false }.optimize(offer(stage, offers, borders)?, config)
}
