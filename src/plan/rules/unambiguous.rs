//! DataFusion hands filters down by the names of their columns, and picks the wrong one where a join has left two of
//! one name. So it is given only the parts of a plan that have no such pair.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;

use crate::plan::rewrite::map_inputs;

type Plan = Arc<dyn ExecutionPlan>;

#[derive(Debug)]
pub struct WhereUnambiguous(pub Arc<dyn PhysicalOptimizerRule + Send + Sync>);

impl WhereUnambiguous {
    /// `None`, with nothing done yet, if the whole plan is unambiguous.
    fn apply_below_ambiguity(&self, plan: &Plan, config: &ConfigOptions) -> Result<Option<Plan>> {
        let inputs = plan.children().into_iter().map(|input| self.apply_below_ambiguity(input, config));
        let (mut inputs, schema, mut names) = (inputs.collect::<Result<Vec<_>>>()?, plan.schema(), HashSet::new());
        if inputs.iter().all(Option::is_none) && schema.fields().iter().all(|field| names.insert(field.name())) {
            return Ok(None);
        }
        map_inputs(plan, |place, input| {
            inputs[place].take().map_or_else(|| self.0.optimize(Arc::clone(input), config), Ok)
        })
        .map(Some)
    }
}

impl PhysicalOptimizerRule for WhereUnambiguous {
    fn optimize(&self, plan: Plan, config: &ConfigOptions) -> Result<Plan> {
        self.apply_below_ambiguity(&plan, config)?.map_or_else(|| self.0.optimize(plan, config), Ok)
    }

    fn name(&self) -> &str {
        self.0.name()
    }

    fn schema_check(&self) -> bool {
        self.0.schema_check()
    }
}
