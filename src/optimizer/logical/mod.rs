//! The rules that rewrite a bound query's relational algebra. Each goes through the query once, in this order:
//!
//! - `scalars` merges equal scalar subqueries.
//! - `inline` inlines views and common table expressions. Required.
//! - `simplify` folds constants and normalizes conditions. Required.
//! - `unnest` turns correlated subqueries into ordinary joins. Required.
//! - `nulls` turns null-safe join keys into equalities, and outer joins into inner ones.
//! - `filters` pushes conditions down.
//! - `extremes` compares with a subquery's `min` or `max` instead of with all its rows.
//! - `not_in` splits a correlated `IN` or `NOT IN` into two hash joins.
//! - `limits` drops needless sorts and pushes limits down.
//! - `prune` drops unused columns and joins.
//! - `fields` reads the fields of a struct as columns.
//! - `first_rows` turns `row_number() = 1` into an aggregate.
//! - `keys` drops grouping keys that follow from the others.
//! - `eager` aggregates below a join that has no equality.
//! - `distinct` turns `DISTINCT` aggregates into grouping.
//! - `sums` computes `sum(x + 1), sum(x + 2)` from one sum and one count.
//! - `summaries` answers `count`, `min` and `max` from footers.
//! - `alike` makes near copies of a join equal, so that they can be computed once.
//! - `json` parses a JSON column once for several extractions.
//! - `exact` checks overflow and gives comparisons SQL's meaning. Required.
//! - `windows` computes window keys first, and moves `FILTER` into the argument. Required.
//! - `seal` compiles the expressions that DataFusion cannot plan. Required.
//!
//! The rules that are not required only make a query faster, and the option `alula.optimizer` turns them off. `partial`
//! is no rule: it splits an aggregate in two for `eager` and `distinct`.

mod alike;
mod distinct;
mod eager;
mod exact;
mod extremes;
mod fields;
mod filters;
mod first_rows;
mod inline;
mod json;
mod keys;
mod limits;
mod not_in;
mod nulls;
mod partial;
mod prune;
mod scalars;
mod seal;
mod simplify;
mod summaries;
mod sums;
mod unnest;
mod windows;

use datafusion::execution::SessionState;

use super::Settings;
use crate::algebra::{BoundQuery, ColumnTable, Rel};
use alula_core::error::{ErrorKind, Result};
use alula_core::runtime::checkpoint;
pub use seal::MOST_NESTED_CASES_AND_CASTS;
use simplify::Simplifier;
pub use simplify::simplified_constant;

/// Rules and operators go through a plan by recursion.
const MAX_DEPTH: usize = 3000;

pub(super) fn rewrite(query: &mut BoundQuery, state: &SessionState, settings: Settings) -> Result<()> {
    let simplifier = Simplifier::new(state);
    if settings.is_optimizing {
        scalars::merge_equal_subqueries(query)?;
    }
    inline::inline_subplans(query)?;
    check_depth(query)?;
    each_node(query, |node, columns| simplifier.simplify_node(node, columns))?;
    unnest::unnest_subqueries(query)?;
    check_depth(query)?;
    if settings.is_optimizing {
        optimize(query, &simplifier)?;
    }
    exact::make_exact(query)?;
    each_node(query, windows::compute_keys_first)?;
    each_node(query, |node, columns| seal::seal_node(node, columns, &simplifier.props))
}

/// The rules that only make a query faster.
fn optimize(query: &mut BoundQuery, simplifier: &Simplifier) -> Result<()> {
    each_node(query, nulls::make_keys_strict)?;
    each_tree(query, |tree, _| nulls::reduce_outer_joins(tree))?;
    each_tree(query, |tree, columns| filters::push_down(tree, columns, simplifier))?;
    each_node(query, extremes::compare_with_extremes)?;
    each_node(query, not_in::split_correlated_in)?;
    limits::settle_sorts_and_limits(query)?;
    prune::prune_columns(query)?;
    each_tree(query, |tree, columns| {
        // The new columns may allow more, such as comparing without a cast.
        if fields::read_fields_alone(tree, columns) {
            each_node_of(tree, &mut |node| simplifier.simplify_node(node, columns))
        } else {
            Ok(())
        }
    })?;
    first_rows::first_rows_as_groups(query)?;
    each_node(query, keys::drop_derived_keys)?;
    each_node(query, eager::group_before_join)?;
    each_node(query, distinct::distinct_as_groups)?;
    each_node(query, sums::share_sums)?;
    each_node(query, summaries::use_summary)?;
    alike::unite_alike_joins(query)?;
    each_node(query, json::parse_once)
}

fn each_tree(query: &mut BoundQuery, mut rule: impl FnMut(&mut Rel, &mut ColumnTable) -> Result<()>) -> Result<()> {
    let subplans = query.subplans.iter_mut().map(|subplan| &mut subplan.rel);
    subplans
        .chain([&mut query.root])
        .try_for_each(|tree| checkpoint::check().and_then(|()| rule(tree, &mut query.columns)))
}

/// A node comes after its inputs.
fn each_node(query: &mut BoundQuery, mut rule: impl FnMut(&mut Rel, &mut ColumnTable) -> Result<()>) -> Result<()> {
    each_tree(query, |tree, columns| each_node_of(tree, &mut |node| rule(node, columns)))
}

fn each_node_of(tree: &mut Rel, rule: &mut dyn FnMut(&mut Rel) -> Result<()>) -> Result<()> {
    tree.inputs_mut().into_iter().try_for_each(|input| each_node_of(input, rule))?;
    checkpoint::check()?;
    rule(tree)
}

fn check_depth(query: &BoundQuery) -> Result<()> {
    let mut depths = vec![0; query.subplans.len()];
    for subplan in query.used_subplans() {
        depths[subplan] = query.subplans[subplan].rel.depth(&depths);
    }
    if query.root.depth(&depths) <= MAX_DEPTH {
        return Ok(());
    }
    Err(ErrorKind::Exhausted.because(format!(
        "with its views and subqueries written out, the statement stacks too many operators; the limit is {MAX_DEPTH}"
    )))
}
