//! Chooses the order of joins, and the build side of each, by estimated cost. The order in which a query names its
//! tables may make huge intermediate results.
//!
//! ```text
//! Join(Join(lineitem, orders), Filter(customer))    before: the left input is the build side
//! Join(Join(Filter(customer), orders), lineitem)    after, if the filter keeps few customers
//! ```
//!
//! It applies to each tree of adjacent joins. Inner joins move freely. An outer, semi, anti or mark join may come at
//! any point after the relations that it needs, and a full join only has its sides chosen.
//!
//! `flatten` takes the joins apart into a `graph` of relations and conditions, `search` finds the cheapest tree for it,
//! and `assemble` makes that a plan again.

mod assemble;
mod flatten;
mod graph;
mod search;

use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_optimizer::PhysicalOptimizerRule;

use super::cost::Estimator;
use super::physical::map_inputs;
use crate::optimizer::RuleOptions;
use alula_core::exec::join::Algorithm;
use alula_core::tree::Plan;

#[derive(Debug)]
pub struct OrderJoins;

impl PhysicalOptimizerRule for OrderJoins {
    fn optimize(&self, plan: Plan, config: &ConfigOptions) -> Result<Plan> {
        if !config.optimizer.join_reordering {
            return Ok(plan);
        }
        Orderer { estimator: Estimator::default(), algorithm: RuleOptions::of(config).settings.join }.order(&plan)
    }

    fn name(&self) -> &str {
        "OrderJoins"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

struct Orderer {
    estimator: Estimator,
    algorithm: Algorithm,
}

impl Orderer {
    fn order(&mut self, plan: &Plan) -> Result<Plan> {
        match flatten::flatten(plan, self)? {
            Some(graph) => assemble::assemble(&graph, &*search::cheapest(&graph)?, &plan.schema(), self.algorithm),
            None => map_inputs(plan, |_, input| self.order(input)),
        }
    }
}
