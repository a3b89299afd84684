//! Groups a side of a join that has no key before the join, which then compares fewer pairs of rows.
//!
//! ```sql
//! SELECT d.b, count(*) FROM d JOIN u ON u.b < d.b GROUP BY d.b
//! -- becomes
//! SELECT d.b, sum(n) FROM d JOIN (SELECT b, count(*) AS n FROM u GROUP BY b) u ON u.b < d.b GROUP BY d.b
//! ```
//!
//! It applies where the other side is grouped too, as a subquery's domain is.

use datafusion::logical_expr::Operator;

use super::partial::{Steps, can_be_split};
use crate::algebra::expr::{self, as_aggregate, as_comparison};
use crate::algebra::{Aggregate, ColumnTable, Id, Item, Join, JoinKind, Rel};
use alula_core::error::Result;

pub(super) fn group_before_join(node: &mut Rel, columns: &mut ColumnTable) -> Result<()> {
    let Rel::Aggregate(Aggregate { input, keys, sets: None, calls }) = node else { return Ok(()) };
    let (pairs, items) = match &mut **input {
        Rel::Map { input, items } => (&mut **input, items),
        other => (other, &mut Vec::new()),
    };
    let Rel::Join(Join { kind: JoinKind::Inner, left, right, conditions, .. }) = pairs else { return Ok(()) };
    if !matches!(**left, Rel::Aggregate(_)) || left.has_at_most_one_row() || conditions.is_empty() {
        return Ok(());
    }
    let mut on_right = right.output_set();
    on_right.extend(items.iter().map(|item| item.id.clone()));
    let mut tests = conditions.iter().filter_map(|it| as_comparison(it, |id| on_right.contains(id)));
    let has_key = tests.any(|test| matches!(test.operator, Operator::Eq | Operator::IsNotDistinctFrom));
    // The first step also sees the rows that have no partner.
    let can_go_first = |item: &Item| {
        let is_of_right = !expr::any_column(&item.expr, |id| !on_right.contains(id));
        let is_safe = !item.expr.is_volatile() && !expr::may_fail(&item.expr, columns);
        is_of_right && is_safe && as_aggregate(&item.expr).is_none_or(|call| can_be_split(call, columns))
    };
    let mut used = expr::columns_of(conditions.iter());
    used.extend(keys.iter().map(Id::as_str));
    let finer_keys: Vec<Id> = used.into_iter().filter(|id| on_right.contains(*id)).map(Id::from).collect();
    if has_key
        || finer_keys.is_empty()
        || conditions.iter().any(|it| it.is_volatile())
        || !calls.iter().chain(&*items).all(can_go_first)
    {
        return Ok(());
    }

    let mut steps = Steps::default();
    calls.drain(..).try_for_each(|call| steps.split(call, columns))?;
    *calls = steps.last;
    right.replace(|rows| rows.map(std::mem::take(items)).aggregate(finer_keys, steps.partial));
    **input = pairs.take();
    node.replace(|groups| groups.map(steps.results));
    Ok(())
}
