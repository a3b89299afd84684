//! Gives each operator the partitioning and the order that it requires of its inputs, from the leaves up.
//!
//! ```text
//! Window(PARTITION BY k ORDER BY a, Scan)                                      before
//! Window(PARTITION BY k ORDER BY a, Sort(k, a, Repartition(hash(k), Scan)))    after
//! ```
//!
//! It applies to every plan, and also spreads a large input over idle threads. It replaces DataFusion's
//! `EnsureRequirements`, which also moves and drops sorts, and loses rows and orders around `OFFSET`, unions and
//! constant keys. Here a sort stays where the query has it, unless its input is already in order.

use std::sync::Arc;

use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_expr::{Distribution, LexOrdering, PhysicalExprRef};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::limit::{GlobalLimitExec, LocalLimitExec};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::unnest::UnnestExec;
use datafusion::physical_plan::{ExecutionPlanProperties, Partitioning};

use super::rebuild::map_inputs;
use super::sortedness::{has_doubtful_order, is_in_order, may_be_misjudged};
use crate::optimizer::cost::Estimator;
use alula_core::exec::RecursiveExec;
use alula_core::tree::Plan;

/// A repartition that keeps an order merges 8,192 rows at a time, and cannot spill those. Wider rows are sorted anew.
const MOST_MERGED_ROW_BYTES: f64 = 2048.0;

#[derive(Debug)]
pub struct MeetRequirements;

impl PhysicalOptimizerRule for MeetRequirements {
    fn optimize(&self, plan: Plan, config: &ConfigOptions) -> Result<Plan> {
        let (threads, batch_rows) = (config.execution.target_partitions, config.execution.batch_size.get() as f64);
        Ok(Requirements { threads, batch_rows, estimator: Estimator::default() }.meet(&plan)?.plan)
    }

    fn name(&self) -> &str {
        "MeetRequirements"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

struct Requirements {
    threads: usize,
    batch_rows: f64,
    estimator: Estimator,
}

struct Met {
    plan: Plan,
    /// Whether it is one stream in the order of an `ORDER BY`, which a limit or the client may rely on.
    is_sorted: bool,
}

fn partitions(plan: &Plan) -> usize {
    plan.output_partitioning().partition_count()
}

/// Rows without columns are all alike, and DataFusion cannot sort or merge them.
fn has_columns(plan: &Plan) -> bool {
    !plan.schema().fields().is_empty()
}

/// Whether it makes use of the order that its input is said to have, without requiring it.
fn uses_any_order(plan: &Plan) -> bool {
    plan.downcast_ref::<AggregateExec>().is_some_and(|aggregate| {
        !aggregate.group_expr().is_empty() || aggregate.aggr_expr().iter().any(|call| !call.order_bys().is_empty())
    })
}

/// One stream, of whose order DataFusion assumes nothing.
fn unordered(plan: Plan) -> Plan {
    Arc::new(CoalescePartitionsExec::new(plan))
}

/// Each partition by itself.
fn sorted(plan: Plan, order: &LexOrdering, fetch: Option<usize>) -> Result<Plan> {
    if !has_columns(&plan) || is_in_order(&plan, order)? {
        return Ok(plan);
    }
    let plan = if may_be_misjudged(&plan, order)? { unordered(plan) } else { plan };
    let is_parallel = partitions(&plan) > 1;
    Ok(Arc::new(SortExec::new(order.clone(), plan).with_preserve_partitioning(is_parallel).with_fetch(fetch)))
}

fn merged(plan: Plan, order: Option<&LexOrdering>, fetch: Option<usize>) -> Result<Plan> {
    let plan = order.iter().try_fold(plan, |plan, order| sorted(plan, order, fetch))?;
    Ok(match order.filter(|_| has_columns(&plan)) {
        _ if partitions(&plan) == 1 => plan,
        Some(order) => Arc::new(SortPreservingMergeExec::new(order.clone(), plan).with_fetch(fetch)),
        None => unordered(plan),
    })
}

impl Requirements {
    fn meet(&mut self, plan: &Plan) -> Result<Met> {
        let inputs = plan.children().into_iter().map(|input| self.meet(input)).collect::<Result<Vec<_>>>()?;
        if let Some(sort) = plan.downcast_ref::<SortExec>() {
            // A sort has a `fetch` only below a limit, so that need not be kept where the sort is not.
            let plan = merged(Arc::clone(&inputs[0].plan), Some(sort.expr()), sort.fetch())?;
            return Ok(Met { plan, is_sorted: true });
        }
        let is_limit = plan.is::<GlobalLimitExec>() || plan.is::<LocalLimitExec>();
        let takes_each_row = plan.is::<ProjectionExec>() || plan.is::<FilterExec>() || plan.is::<UnnestExec>();
        let is_sorted = (is_limit || takes_each_row) && inputs[0].is_sorted;

        let (needs, orders) = (plan.input_distribution_requirements().into_per_child(), plan.required_input_ordering());
        let may_spread = plan.benefits_from_input_partitioning();
        let is_parallel = inputs.iter().any(|input| partitions(&input.plan) > 1 || self.is_large(&input.plan));
        let plan = map_inputs(plan, |position, _| {
            let input = Arc::clone(&inputs[position].plan);
            let input = if uses_any_order(plan) && has_doubtful_order(&input) { unordered(input) } else { input };
            let order = orders[position].clone().map(|required| LexOrdering::from(required.into_single()));
            let input = match &needs[position] {
                Distribution::KeyPartitioned(keys) if is_parallel && self.threads > 1 => {
                    self.hashed(input, keys, order.as_ref())?
                }
                Distribution::UnspecifiedDistribution => {
                    let is_idle = may_spread[position] && partitions(&input) < self.threads && self.is_large(&input);
                    let is_streaming = order.as_ref().map_or(Ok(is_sorted), |order| is_in_order(&input, order))?;
                    match is_idle && !is_streaming {
                        true => Arc::new(RepartitionExec::try_new(input, Partitioning::RoundRobinBatch(self.threads))?),
                        false => input,
                    }
                }
                _ => return merged(input, order.as_ref(), None),
            };
            order.iter().try_fold(input, |input, order| sorted(input, order, None))
        })?;
        Ok(Met { plan, is_sorted })
    }

    /// Whether its rows may be worth several threads.
    fn is_large(&mut self, plan: &Plan) -> bool {
        let estimate = self.estimator.of(plan);
        let may_grow = plan.is::<UnnestExec>() || plan.is::<RecursiveExec>();
        may_grow || estimate.rows.max(estimate.source_rows) > self.batch_rows
    }

    fn hashed(&mut self, plan: Plan, keys: &[PhysicalExprRef], order: Option<&LexOrdering>) -> Result<Plan> {
        // Now, or `sorted` would undo the split.
        let is_misjudged = order.map_or(Ok(false), |order| may_be_misjudged(&plan, order))?;
        let plan = if is_misjudged { unordered(plan) } else { plan };
        if matches!(plan.output_partitioning(), Partitioning::Hash(own, count) if own == keys && *count == self.threads)
        {
            return Ok(plan);
        }
        let row_bytes: f64 = self.estimator.of(&plan).columns.iter().map(|facts| facts.values.bytes).sum();
        let order = if row_bytes <= MOST_MERGED_ROW_BYTES { order } else { None };
        let split = RepartitionExec::try_new(plan, Partitioning::Hash(keys.to_vec(), self.threads))?;
        let merging: Plan = Arc::new(split.clone().with_preserve_order());
        Ok(if order.map_or(Ok(false), |order| is_in_order(&merging, order))? { merging } else { Arc::new(split) })
    }
}
