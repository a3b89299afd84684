//! Pushes filters and projections into scans, which then decode only the rows and columns that are needed.
//!
//! ```text
//! Projection(a, Filter(b > 0, Scan(columns=[a, b])))    before
//! Scan(columns=[a], filter=b > 0)                       after
//! ```
//!
//! DataFusion's rules do the work, but on a whole plan they can change results or raise errors. So
//! [`HandFiltersToScans`] applies only to a filter that stands on a scan, with at most projections between.
//! [`PushProjections`] never moves a computation below a filter or a limit. Neither merges projections into an
//! expression that would be very large.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::{CaseExpr, CastExpr, Column};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::filter_pushdown::FilterPushdown;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::projection::{
    ProjectionExec, ProjectionExpr, remove_unnecessary_projections, try_embed_projection,
};

use super::rebuild::{is_movable, map_inputs};
use crate::optimizer::MOST_NESTED_CASES_AND_CASTS;
use alula_core::runtime::checkpoint;
use alula_core::scan::ScanExec;
use alula_core::tree::{Plan, TreeWalk};

/// Written out, a chain of projections that each use a column twice would double with each.
const MOST_ADDED_PARTS: usize = 1000;
const MOST_MERGED_DEPTH: usize = 32;

/// Hands a filter that stands on a scan to that scan. The logical rules have moved down all that may move.
///
/// On a whole plan, DataFusion's rule would also test `r < 0.5` on a second `random()`, and merge two filters so that
/// the guard comes last.
#[derive(Debug)]
pub(super) struct HandFiltersToScans;

impl PhysicalOptimizerRule for HandFiltersToScans {
    fn optimize(&self, plan: Plan, config: &ConfigOptions) -> Result<Plan> {
        let hand_over = |plan: Plan| match checkpoint::check().map(|()| plan.downcast_ref::<FilterExec>())? {
            Some(filter) if is_scan(filter.input()) && can_write_out(filter.input(), [filter.predicate()]) => {
                FilterPushdown::new().optimize(plan, config).map(Transformed::yes)
            }
            _ => Ok(Transformed::no(plan)),
        };
        plan.transform_up(hand_over).data()
    }

    fn name(&self) -> &str {
        "HandFiltersToScans"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

/// Under any projections that can be written out in a condition.
fn is_scan(plan: &Plan) -> bool {
    match plan.downcast_ref::<ProjectionExec>() {
        Some(projection) => projection.expr().iter().all(|item| is_movable(&item.expr)) && is_scan(projection.input()),
        None => plan.is::<ScanExec>(),
    }
}

/// Merges projections, and moves those down that drop columns.
///
/// DataFusion's rule would also compute `(a + b) / n` before the filter `n <> 0`, or before a sort with a limit.
#[derive(Debug)]
pub(super) struct PushProjections;

impl PhysicalOptimizerRule for PushProjections {
    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> Result<Plan> {
        plan.transform_down(push).data()
    }

    fn name(&self) -> &str {
        "PushProjections"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

/// The size of an expression, once the projections below it are written out in it.
#[derive(Clone, Copy, Default)]
struct Extent {
    /// Those that come from the projections.
    added_parts: usize,
    depth: usize,
    nested_cases_and_casts: usize,
}

impl Extent {
    /// `columns` has those of the input's columns, unless they are no projection's.
    fn of(expr: &PhysicalExprRef, columns: &[Self], parts: &mut usize) -> Self {
        if let Some(column) = expr.downcast_ref::<Column>() {
            return columns.get(column.index()).copied().unwrap_or_default();
        }
        *parts += 1;
        let operands = expr.children().into_iter().map(|operand| Self::of(operand, columns, parts));
        let below = operands.fold(Self::default(), |all, operand| Self {
            added_parts: all.added_parts.saturating_add(operand.added_parts),
            depth: all.depth.max(operand.depth),
            nested_cases_and_casts: all.nested_cases_and_casts.max(operand.nested_cases_and_casts),
        });
        let own = usize::from(expr.is::<CaseExpr>() || expr.is::<CastExpr>());
        Self { depth: below.depth + 1, nested_cases_and_casts: below.nested_cases_and_casts + own, ..below }
    }

    fn is_modest(self) -> bool {
        self.added_parts == 0
            || (self.added_parts <= MOST_ADDED_PARTS
                && self.depth <= MOST_MERGED_DEPTH
                && self.nested_cases_and_casts <= MOST_NESTED_CASES_AND_CASTS)
    }
}

/// Whether the expressions stay modest with the projections at the top of their `input` written out in them.
fn can_write_out<'a>(input: &Plan, exprs: impl IntoIterator<Item = &'a PhysicalExprRef>) -> bool {
    let stack = std::iter::successors(input.downcast_ref::<ProjectionExec>(), |above| above.input().downcast_ref());
    let stack: Vec<_> = stack.take(MOST_MERGED_DEPTH + 1).collect();
    if stack.is_empty() || stack.len() > MOST_MERGED_DEPTH {
        return stack.is_empty();
    }
    let mut columns = Vec::new();
    for projection in stack.into_iter().rev() {
        let extent_of = |item: &ProjectionExpr| {
            let mut own_parts = 0;
            let extent = Extent::of(&item.expr, &columns, &mut own_parts);
            extent.is_modest().then(|| Extent { added_parts: extent.added_parts + own_parts, ..extent })
        };
        let Some(extents) = projection.expr().iter().map(extent_of).collect() else { return false };
        columns = extents;
    }
    exprs.into_iter().all(|expr| expr.is::<Column>() || Extent::of(expr, &columns, &mut 0).is_modest())
}

fn push(plan: Plan) -> Result<Transformed<Plan>> {
    checkpoint::check()?;
    let Some(top) = plan.downcast_ref::<ProjectionExec>() else { return Ok(Transformed::no(plan)) };
    if !can_write_out(top.input(), top.expr().iter().map(|item| &item.expr)) {
        return Ok(Transformed::no(plan));
    }
    let (mut input, mut computes) = (&plan, false);
    while let Some(projection) = input.downcast_ref::<ProjectionExec>() {
        computes |= projection.expr().iter().any(|item| !item.expr.is::<Column>());
        input = projection.input();
    }
    if !computes || !(input.is::<FilterExec>() || input.fetch().is_some()) {
        return remove_unnecessary_projections(plan);
    }
    // They are merged on a stand-in, below which nothing can move.
    let stand_in: Plan = Arc::new(EmptyExec::new(input.schema()));
    let merged = on_input(&remove_unnecessary_projections(on_input(&plan, &stand_in)?)?.data, input)?;
    let narrowed = match merged.downcast_ref::<ProjectionExec>() {
        Some(projection) if let Some(filter) = projection.input().downcast_ref::<FilterExec>() => {
            try_embed_projection(projection, filter)?
        }
        _ => None,
    };
    Ok(Transformed::yes(narrowed.unwrap_or(merged)))
}

/// The same stack of projections, on another input.
fn on_input(projections: &Plan, input: &Plan) -> Result<Plan> {
    if !projections.is::<ProjectionExec>() {
        return Ok(Arc::clone(input));
    }
    map_inputs(projections, |_, below| on_input(below, input))
}
