//! Aggregates and window functions in DataFusion's plan.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::hash::BuildHasher;
use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::cse::NormalizeEq;
use datafusion::logical_expr::expr::WindowFunctionParams;
use datafusion::logical_expr::{
    self as logical, EmptyRelation, Expr, LogicalPlan, Projection, Window, bitwise_and, bitwise_shift_right, cast,
    grouping_set, lit,
};

use super::{Lowerer, is_wide, names_of, project, results_of, schema_of};
use crate::algebra::expr::{as_aggregate, as_column, column, for_each_part};
use crate::algebra::{Aggregate, Id, Item};
use alula_core::error::Result;
use alula_core::runtime::checkpoint;

fn is_call_of(call: &Item, function: &str) -> bool {
    as_aggregate(&call.expr).is_some_and(|call| call.func.name() == function)
}

impl Lowerer<'_> {
    pub(super) fn aggregate(&self, aggregate: &Aggregate, input: LogicalPlan) -> Result<LogicalPlan> {
        let Aggregate { input: _, keys, sets, calls } = aggregate;
        let columns = |ids: &Vec<Id>| ids.iter().map(|id| column(id)).collect();
        let keys: Vec<Expr> = match sets {
            Some(sets) => vec![grouping_set(sets.iter().map(columns).collect())],
            None => columns(keys),
        };
        let (groupings, calls): (Vec<_>, Vec<_>) = calls.iter().cloned().partition(|call| is_call_of(call, "grouping"));
        if keys.is_empty() && calls.is_empty() {
            return Ok(LogicalPlan::EmptyRelation(EmptyRelation { produce_one_row: true, schema: schema_of([])? }));
        }
        let calls = self.items(&calls)?;
        let plan = LogicalPlan::Aggregate(if sets.is_none() && is_wide(&input) {
            let schema = results_of(&[&keys[..], &calls[..]].concat(), &input)?;
            logical::Aggregate::try_new_with_schema(Arc::new(input), keys, calls, schema)?
        } else {
            logical::Aggregate::try_new(Arc::new(input), keys, calls)?
        });
        let groupings = groupings.iter().map(|call| grouping(call, &plan, sets.is_some()).alias(&call.id));
        let exprs = self.needed_of(&plan).into_iter().chain(groupings).collect();
        project(plan, exprs)
    }

    /// One node computes the functions that share their keys. Longer keys go first, so that their sort may serve others.
    ///
    /// The rule for common subexpressions would move calls that look alike into a projection, where they cannot run. It
    /// looks for them in a whole stack of window nodes. So a node makes each once, and a projection parts two nodes.
    pub(super) fn window(&self, calls: &[Item], mut plan: LogicalPlan) -> Result<LogicalPlan> {
        let mut repeats = Vec::new();
        let mut groups: Vec<WindowGroup> = Vec::new();
        for call in calls {
            checkpoint::check()?;
            let Expr::WindowFunction(function) = &call.expr else { continue };
            let own = &function.params;
            let found = groups
                .iter()
                .position(|it| it.keys.partition_by == own.partition_by && it.keys.order_by == own.order_by);
            let index = found.unwrap_or_else(|| {
                groups.push(WindowGroup { keys: own, calls: Vec::new(), known: KnownCalls::default() });
                groups.len() - 1
            });
            let group = &mut groups[index];
            match group.known.alike(call) {
                Some(first) => repeats.push(column(&first.id).alias(&call.id)),
                None => {
                    group.known.add(call);
                    group.calls.push(call);
                }
            }
        }
        groups.sort_by_key(|group| Reverse(group.keys.partition_by.len() + group.keys.order_by.len()));
        let mut below = KnownCalls::default();
        for WindowGroup { calls, .. } in groups {
            checkpoint::check()?;
            let may_clash = below.0.is_empty() || calls.iter().any(|call| below.alike(call).is_some());
            if may_clash && matches!(plan, LogicalPlan::Window(_)) {
                let columns = names_of(&plan).map(|id| column(id)).collect();
                plan = LogicalPlan::Projection(Projection::try_new(columns, Arc::new(plan))?);
            }
            let items: Vec<_> = calls.iter().copied().cloned().collect();
            plan = LogicalPlan::Window(Window::try_new(self.items(&items)?, Arc::new(plan))?);
            calls.into_iter().for_each(|call| below.add(call));
        }
        let exprs = names_of(&plan).map(|id| column(id)).chain(repeats).collect();
        project(plan, exprs)
    }
}

/// The window calls that share their keys.
struct WindowGroup<'a> {
    keys: &'a WindowFunctionParams,
    calls: Vec<&'a Item>,
    known: KnownCalls<'a>,
}

/// Window calls, by a hash that is equal for those that look alike.
#[derive(Default)]
struct KnownCalls<'a>(HashMap<u64, Vec<&'a Item>>);

impl<'a> KnownCalls<'a> {
    /// Of the columns and constants in its arguments, in any order.
    fn hash(&self, call: &Item) -> u64 {
        let Expr::WindowFunction(function) = &call.expr else { return 0 };
        let mut sum = 0_u64;
        for argument in &function.params.args {
            for_each_part(argument, |part| {
                if matches!(part, Expr::Column(_) | Expr::Literal(..)) {
                    sum = sum.wrapping_add(self.0.hasher().hash_one(part));
                }
            });
        }
        sum
    }

    fn add(&mut self, call: &'a Item) {
        self.0.entry(self.hash(call)).or_default().push(call);
    }

    /// To DataFusion, `x + y` is `y + x`, and two lists of keys are the same if one begins with the other.
    fn alike(&self, call: &Item) -> Option<&'a Item> {
        let mut known = self.0.get(&self.hash(call))?.iter().copied();
        known.find(|other| other.expr.normalize_eq(&call.expr)).filter(|other| !other.expr.is_volatile())
    }
}

/// The plan's keys are followed by an id, which has a bit for each key that its set leaves out: the lowest for the last.
fn grouping(call: &Item, plan: &LogicalPlan, has_sets: bool) -> Expr {
    const ID: &str = logical::Aggregate::INTERNAL_GROUPING_ID;
    let keys: Vec<_> = names_of(plan).take_while(|name| *name != ID).collect();
    let is_left_out = |argument: &Expr| {
        let bit = keys.iter().rev().position(|key| has_sets && as_column(argument) == Some(key))?;
        let shifted = bitwise_shift_right(cast(column(ID), DataType::UInt64), lit(bit as u64));
        Some(cast(bitwise_and(shifted, lit(1_u64)), DataType::Int32))
    };
    let arguments = as_aggregate(&call.expr).into_iter().flat_map(|call| &call.params.args);
    arguments.filter_map(is_left_out).reduce(|high, low| high * lit(2_i32) + low).unwrap_or(lit(0_i32))
}
