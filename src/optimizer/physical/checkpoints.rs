//! Wraps every operator in checkpoints, whoever wrote it, so that a cancel is seen between any two batches.
//!
//! `FilterExec` over `ScanExec` becomes `CheckpointedExec(FilterExec)` over `CheckpointedExec(ScanExec)`. `EXPLAIN` shows
//! no difference, since the wrapper passes for what it wraps. It applies to every plan, as the last rule.

use std::sync::Arc;

use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_optimizer::PhysicalOptimizerRule;

use super::rebuild::map_inputs;
use crate::optimizer::RuleOptions;
use crate::optimizer::cost::Estimator;
use alula_core::exec::{CheckpointedExec, Consumer, SharedExec};
use alula_core::tree::Plan;

#[derive(Debug)]
pub struct AddCheckpoints {
    /// Whether a shared subplan appears under its first use. Not within a distributed plan, whose library would take
    /// the subplan's stages for its own.
    pub shows_subplans: bool,
}

impl PhysicalOptimizerRule for AddCheckpoints {
    fn optimize(&self, plan: Plan, config: &ConfigOptions) -> Result<Plan> {
        let mut estimator = RuleOptions::of(config).shows_estimates.then(Estimator::default);
        self.wrap(&plan, &Arc::default(), &mut estimator)
    }

    fn name(&self) -> &str {
        "AddCheckpoints"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

impl AddCheckpoints {
    /// `consumer` describes the operator above `plan`. With an `estimator`, each wrapper reports its estimated rows.
    fn wrap(&self, plan: &Plan, consumer: &Arc<Consumer>, estimator: &mut Option<Estimator>) -> Result<Plan> {
        let estimated_rows = estimator.as_mut().map(|estimator| estimator.of(plan).rows as usize);
        let as_consumer = Arc::new(Consumer::of(plan)?);
        let mut plan = map_inputs(plan, |_, input| self.wrap(input, &as_consumer, estimator))?;
        let properties = Arc::clone(plan.properties());
        if self.shows_subplans
            && let Some(shared) = plan.downcast_ref::<SharedExec>()
            && shared.hidden_input().is_some()
        {
            plan = Arc::new(shared.shown_if_first());
        }
        CheckpointedExec::wrap(plan, properties, consumer, estimated_rows)
    }
}
