//! Computes a subplan once if the query has it several times, as it does after a common table expression is inlined.
//!
//! ```text
//! Join(Aggregate(t), Filter(Aggregate(t)))                          before
//! Join(Shared#1(Aggregate(t)), Filter(Shared#1(Aggregate(t))))      after: only one of the copies runs
//! ```
//!
//! It applies to equal hash aggregates, and to equal joins that are estimated to give far fewer rows than they read.
//! Their subplans must give the same rows each time, and so have no limit or volatile function. Nothing is shared in
//! this way within a recursive query or a distributed plan.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::logical_expr::AggregateUDF;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::union::UnionExec;

use super::rebuild::{is_movable, map_columns, map_inputs};
use crate::optimizer::RuleOptions;
use crate::optimizer::cost::Estimator;
use alula_core::exec::aggregate::HashAggregateExec;
use alula_core::exec::join::JoinExec;
use alula_core::exec::{RecursiveExec, SharedExec};
use alula_core::runtime::checkpoint;
use alula_core::scan::ScanExec;
use alula_core::tree::Plan;

/// Keeping a join's rows pays only if it reads this many times more than it gives: no key filter reaches a shared plan.
const LEAST_REDUCTION: f64 = 8.0;

#[derive(Debug)]
pub struct ShareRepeats;

impl PhysicalOptimizerRule for ShareRepeats {
    fn optimize(&self, plan: Plan, config: &ConfigOptions) -> Result<Plan> {
        // Rows are shared only within a process.
        let RuleOptions { settings, distributor, .. } = RuleOptions::of(config);
        if distributor.is_some_and(|distributor| distributor.takes(&plan))
            || !has_several_leaves(&plan)
            || !settings.is_optimizing
        {
            return Ok(plan);
        }
        let mut repeats = Repeats { partitions: config.execution.target_partitions, ..Repeats::default() };
        repeats.identify(&plan)?;
        repeats.count_uses(&plan);
        repeats.share(&plan)
    }

    fn name(&self) -> &str {
        "ShareRepeats"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

fn has_several_leaves(mut plan: &Plan) -> bool {
    while let [only] = plan.children()[..] {
        plan = only;
    }
    !plan.children().is_empty()
}

fn only_renames(projection: &ProjectionExec) -> bool {
    let sources = projection.expr().iter().map(|item| item.expr.downcast_ref().map(Column::index));
    sources.eq((0..projection.input().schema().fields().len()).map(Some))
}

/// All that decides what a node gives, but for names.
#[derive(Default, PartialEq, Eq, Hash)]
struct Signature {
    settings: String,
    exprs: Vec<PhysicalExprRef>,
    functions: Vec<AggregateUDF>,
    inputs: Vec<usize>,
}

/// `None` for a node that is not known to give the same rows each time.
fn signature(plan: &Plan, inputs: Vec<usize>) -> Option<Signature> {
    let (mut exprs, mut functions) = (Vec::new(), Vec::new());
    let settings = if let Some(scan) = plan.downcast_ref::<ScanExec>() {
        exprs.extend_from_slice(scan.conditions());
        scan.identity()?
    } else if let Some(projection) = plan.downcast_ref::<ProjectionExec>() {
        exprs.extend(projection.expr().iter().map(|item| Arc::clone(&item.expr)));
        String::new()
    } else if let Some(filter) = plan.downcast_ref::<FilterExec>() {
        exprs.push(Arc::clone(filter.predicate()));
        format!("{:?}", filter.projection())
    } else if let Some(join) = plan.downcast_ref::<JoinExec>() {
        let (condition, filter) = (join.condition(), join.condition().filter.as_ref());
        exprs.extend(condition.on.iter().cloned().flat_map(<[_; 2]>::from));
        exprs.extend(filter.map(|filter| Arc::clone(filter.expression())));
        let kind = (
            condition.join_type,
            condition.null_equality,
            condition.null_aware,
            condition.is_single,
            condition.is_three_valued(),
        );
        format!("{:?}", (kind, filter.map(|filter| filter.column_indices()), join.output()))
    } else if let Some(aggregate) = plan.downcast_ref::<HashAggregateExec>() {
        let mut settings = format!("{:?}", (aggregate.group_by().groups(), aggregate.group_by().has_grouping_set()));
        exprs.extend(aggregate.group_by().input_exprs());
        for (function, filter) in aggregate.functions() {
            let (arguments, order) = (function.expressions(), function.order_bys());
            let options: Vec<_> = order.iter().map(|key| key.options).collect();
            let flags = (function.is_distinct(), function.ignore_nulls(), filter.is_some());
            settings += &format!("{:?}", (flags, arguments.len(), options));
            exprs.extend(
                arguments.into_iter().chain(order.iter().map(|key| Arc::clone(&key.expr))).chain(filter.cloned()),
            );
            functions.push(function.fun().clone());
        }
        settings
    } else {
        plan.is::<UnionExec>().then(String::new)?
    };
    let nameless = |expr| is_movable(expr).then(|| map_columns(expr, |index| Arc::new(Column::new("", index))).ok())?;
    let exprs = exprs.iter().map(nameless).collect::<Option<_>>()?;
    plan.fetch().is_none().then(|| Signature {
        settings: format!("{} {settings}", plan.name()),
        exprs,
        functions,
        inputs,
    })
}

#[derive(Default)]
struct Repeats {
    partitions: usize,
    kinds: HashMap<Signature, usize>,
    /// By a node's address.
    kind_of: HashMap<usize, usize>,
    /// How often each kind that is worth sharing would be run, if all such were shared.
    uses: HashMap<usize, usize>,
    first: HashMap<usize, SharedExec>,
    estimator: Estimator,
}

impl Repeats {
    fn identify(&mut self, plan: &Plan) -> Result<Option<usize>> {
        checkpoint::check()?;
        // It runs its plan anew for each round.
        if plan.is::<RecursiveExec>() {
            return Ok(None);
        }
        let inputs = plan.children().into_iter().map(|input| self.identify(input)).collect::<Result<Vec<_>>>()?;
        if plan.downcast_ref().is_some_and(only_renames) {
            return Ok(inputs[0]);
        }
        let Some(signature) = inputs.into_iter().collect::<Option<_>>().and_then(|inputs| signature(plan, inputs))
        else {
            return Ok(None);
        };
        let next = self.kinds.len();
        let kind = *self.kinds.entry(signature).or_insert(next);
        if plan.is::<HashAggregateExec>() || plan.is::<JoinExec>() {
            self.kind_of.insert(Arc::as_ptr(plan).addr(), kind);
            *self.uses.entry(kind).or_default() += 1;
        }
        Ok(Some(kind))
    }

    /// What is within a repeated plan runs only once, however often that is used.
    fn count_uses(&mut self, root: &Plan) {
        let (copies, mut pending) = (std::mem::take(&mut self.uses), vec![root]);
        while let Some(plan) = pending.pop() {
            let kind = self.kind_of.get(&Arc::as_ptr(plan).addr()).copied();
            if let Some(kind) = kind.filter(|kind| copies[kind] > 1 && self.is_worth_keeping(plan)) {
                let uses = self.uses.entry(kind).or_default();
                *uses += 1;
                if *uses > 1 {
                    continue;
                }
            }
            pending.extend(plan.children());
        }
    }

    fn is_worth_keeping(&mut self, plan: &Plan) -> bool {
        let estimate = self.estimator.of(plan);
        plan.is::<HashAggregateExec>() || estimate.rows * LEAST_REDUCTION <= estimate.source_rows
    }

    fn share(&mut self, plan: &Plan) -> Result<Plan> {
        let kind = self.kind_of.get(&Arc::as_ptr(plan).addr()).copied();
        let Some(kind) = kind.filter(|kind| self.uses.get(kind).is_some_and(|uses| *uses > 1)) else {
            return map_inputs(plan, |_, input| self.share(input));
        };
        if let Some(first) = self.first.get(&kind) {
            return Ok(Arc::new(first.again(plan.schema())));
        }
        let input = map_inputs(plan, |_, input| self.share(input))?;
        let first = SharedExec::new(input, self.first.len() + 1, self.uses[&kind], self.partitions);
        self.first.insert(kind, first.clone());
        Ok(Arc::new(first))
    }
}
