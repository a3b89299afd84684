//! Turns every dependent join into an ordinary one, so that no subquery is run once for each row.
//!
//! The outermost join goes first, as in Neumann's "Improving Unnesting of Complex Queries". Its right side loses its
//! outer columns in the first of these ways that applies:
//!
//! 1. `apply`: the right side's operators move above the join. That suits `LATERAL`, and subqueries of one row.
//! 2. `pull`: the filters that use outer columns become the join's conditions.
//! 3. `push`: the right side is computed once for all distinct values of the outer columns, its `domain`, and is then
//!    joined on those. That works for any subquery.
//!
//! ```sql
//! SELECT (SELECT count(*) FROM u WHERE u.b < t.b) FROM t
//! -- becomes
//! SELECT coalesce(n, 0) FROM t LEFT JOIN (
//!     SELECT d.b, count(*) AS n FROM (SELECT DISTINCT b FROM t) d JOIN u ON u.b < d.b GROUP BY d.b
//! ) s ON t.b IS NOT DISTINCT FROM s.b
//! ```

mod domain;
mod pull;
mod push;

use datafusion::logical_expr::{Expr, Operator, lit};

use crate::algebra::expr::{self, as_aggregate, choose, column};
use crate::algebra::{Aggregate, BoundQuery, Branch, ColumnTable, Id, Item, Join, JoinKind, Rel};
use alula_core::error::Result;
use alula_core::runtime::checkpoint;
use domain::Domain;

pub(super) fn unnest_subqueries(query: &mut BoundQuery) -> Result<()> {
    let mut unnester = Unnester { columns: &mut query.columns, subplans: &mut query.subplans };
    for subplan in 0..unnester.subplans.len() {
        let mut rel = unnester.subplans[subplan].rel.take();
        unnester.visit(&mut rel)?;
        unnester.subplans[subplan].rel = rel;
    }
    unnester.visit(&mut query.root)
}

struct Unnester<'a> {
    columns: &'a mut ColumnTable,
    subplans: &'a mut Vec<Branch>,
}

/// The columns of `left` that `right` uses.
fn outer_columns(left: &Rel, right: &Rel) -> Vec<Id> {
    let free = right.free_ids();
    if free.is_empty() {
        Vec::new()
    } else {
        left.outputs().into_iter().filter(|id| free.contains(*id)).cloned().collect()
    }
}

impl Unnester<'_> {
    /// The tree uses no outer column.
    fn visit(&mut self, rel: &mut Rel) -> Result<()> {
        checkpoint::check()?;
        match rel {
            Rel::Join(join) if join.is_dependent => {
                self.visit(&mut join.left)?;
                *rel = self.unnest(join.take())?;
                Ok(())
            }
            _ => rel.inputs_mut().into_iter().try_for_each(|input| self.visit(input)),
        }
    }

    /// The left side has been visited.
    fn unnest(&mut self, mut join: Join) -> Result<Rel> {
        checkpoint::check()?;
        join.is_dependent = false;
        if join.kind == JoinKind::Single && join.right.has_at_most_one_row() {
            join.kind = JoinKind::Left;
        }
        let mut outer = outer_columns(&join.left, &join.right);
        if outer.is_empty() {
            self.visit(&mut join.right)?;
            return Ok(Rel::Join(join));
        }
        if join.kind == JoinKind::Inner {
            return Ok(self.apply(*join.left, *join.right)?.filter(join.conditions));
        }
        if join.right.has_exactly_one_row() && (join.conditions.is_empty() || !join.kind.gives_right_columns()) {
            return self.apply_one_row(join);
        }
        if let Rel::Unnest { input, lists, .. } = &mut *join.right
            && join.kind == JoinKind::Left
            && join.conditions.is_empty()
            && input.has_exactly_one_row()
            && input.outputs().is_empty()
        {
            return Ok(Rel::Unnest { input: join.left, lists: std::mem::take(lists), is_outer: true });
        }

        let above = self.peel(&mut join, &outer)?;
        if pull::can_pull(&join.right, &outer, self.columns) && !pull::compares_all_pairs(&join, &outer) {
            pull::pull_conditions(&mut join.right, &outer, &mut join.conditions);
        } else {
            self.hoist_operands(&mut join.left, &mut join.right, &mut outer)?;
            let (right, carriers) =
                Domain::new(&mut join.left, &outer, &join.right, self).push_into(join.right.take())?;
            *join.right = right;
            join.conditions.extend(carriers.same_as_outer());
        }
        self.visit(&mut join.right)?;
        if join.kind.gives_right_columns() {
            self.columns.pad(&join.right);
        }
        Ok(above.into_iter().rev().fold(Rel::Join(join), Rel::map))
    }

    /// Each row of `left` with each of the rows that `right` has for it.
    fn apply(&mut self, mut left: Rel, mut right: Rel) -> Result<Rel> {
        checkpoint::check()?;
        let mut outer = outer_columns(&left, &right);
        Ok(match right {
            Rel::Values { columns, mut rows } if rows.len() == 1 => {
                left.map(columns.into_iter().zip(rows.remove(0)).map(|(id, expr)| Item { id, expr }).collect())
            }
            _ if outer.is_empty() => {
                self.visit(&mut right)?;
                left.join(JoinKind::Inner, right, Vec::new())
            }
            Rel::Map { input, items } => self.apply(left, *input)?.map(items),
            Rel::Filter { input, conditions } => self.apply(left, *input)?.filter(conditions),
            Rel::Sort { input, .. } => self.apply(left, *input)?,
            Rel::Unnest { input, lists, is_outer } => {
                Rel::Unnest { input: Box::new(self.apply(left, *input)?), lists, is_outer }
            }
            Rel::Join(mut join) if join.kind != JoinKind::Full => {
                *join.left = self.apply(left, join.left.take())?;
                self.unnest(join)?
            }
            _ => {
                self.hoist_operands(&mut left, &mut right, &mut outer)?;
                let mut domain = Domain::new(&mut left, &outer, &right, self);
                let ((mut right, carriers), kind) = match right {
                    Rel::Aggregate(total) if total.keys.is_empty() && total.sets.is_none() => {
                        (domain.push_into_groups(total)?, JoinKind::Left)
                    }
                    other => (domain.push_into(other)?, JoinKind::Inner),
                };
                let defaults =
                    if kind == JoinKind::Left { defaults_for_no_rows(&mut right, self.columns)? } else { Vec::new() };
                self.visit(&mut right)?;
                left.join(kind, right, carriers.same_as_outer()).map(defaults)
            }
        })
    }

    fn apply_one_row(&mut self, join: Join) -> Result<Rel> {
        let Join { kind, left, right, conditions, comparison, .. } = join;
        let pairs = self.apply(*left, *right)?;
        let matches = expr::verdict(conditions, comparison);
        Ok(match kind {
            JoinKind::Semi => pairs.filter(expr::conjuncts(matches)),
            JoinKind::Anti => pairs.filter(vec![!matches]),
            JoinKind::Mark(id) => pairs.map(vec![Item { id, expr: matches }]),
            _ => pairs,
        })
    }

    /// Takes from the top of the right side what the join does not need there. Returns the columns that are to be
    /// computed above the join instead, the topmost first.
    fn peel(&mut self, join: &mut Join, outer: &[Id]) -> Result<Vec<Vec<Item>>> {
        let is_test = !join.kind.gives_right_columns();
        let mut above: Vec<Vec<Item>> = Vec::new();
        loop {
            let is_unconditional = join.conditions.is_empty() && join.comparison.is_empty();
            let input = match &mut *join.right {
                Rel::Sort { input, .. } => input,
                Rel::Limit { input, skip: 0, fetch } if is_test && is_unconditional && *fetch != Some(0) => input,
                Rel::Aggregate(Aggregate { input, keys, sets: None, calls })
                    if is_test && calls.is_empty() && !keys.is_empty() =>
                {
                    input
                }
                Rel::Map { input, items } if is_test => {
                    let inlined =
                        |exprs: &[Expr]| exprs.iter().map(|it| expr::inlined(it, items)).collect::<Option<Vec<_>>>();
                    let Some(both) = inlined(&join.conditions).zip(inlined(&join.comparison)) else { break };
                    (join.conditions, join.comparison) = both;
                    input
                }
                Rel::Map { input, items } if is_unconditional => {
                    let is_stuck = |item: &Item| {
                        expr::any_column(&item.expr, |id| outer.contains(id))
                            || expr::may_fail(&item.expr, self.columns)
                    };
                    if !items.iter().any(is_stuck) {
                        break;
                    }
                    above.push(std::mem::take(items));
                    input
                }
                _ => break,
            };
            *join.right = input.take();
        }
        if !above.is_empty() {
            let is_present = self.columns.add_item("is_present", lit(true))?;
            for item in above.iter_mut().flatten() {
                item.expr = choose(column(&is_present.id), std::mem::take(&mut item.expr), None);
                self.columns.make_nullable(&item.id);
            }
            join.right.replace(|right| right.map(vec![is_present]));
        }
        Ok(above)
    }

    /// In `u.k = t.k + 1`, the sum is computed on the left. The subquery then compares with a plain outer column, and
    /// may need no domain.
    fn hoist_operands(&mut self, left: &mut Rel, right: &mut Rel, outer: &mut Vec<Id>) -> Result<()> {
        let mut hoisted: Vec<Item> = Vec::new();
        let mut pending = vec![right];
        while let Some(node) = pending.pop() {
            let conditions = if let Rel::Filter { conditions, .. } = node { &mut conditions[..] } else { &mut [] };
            for condition in conditions {
                let Expr::BinaryExpr(equality) = condition else { continue };
                for operand in [&mut equality.left, &mut equality.right] {
                    let is_outer =
                        expr::any_column(operand, |_| true) && !expr::any_column(operand, |id| !outer.contains(id));
                    let is_computed = expr::as_column(operand).is_none() && !operand.is_volatile();
                    if equality.op == Operator::Eq && is_outer && is_computed && !expr::may_fail(operand, self.columns)
                    {
                        let item = self.columns.add_item("operand", Expr::clone(operand))?;
                        **operand = column(&item.id);
                        hoisted.push(item);
                    }
                }
            }
            pending.extend(node.inputs_mut());
        }
        outer.extend(hoisted.iter().map(|item| item.id.clone()));
        left.replace(|left| left.map(hoisted));
        Ok(())
    }
}

/// For an aggregate that is left-joined where the query has a total. Over no rows, most functions give the NULL that
/// the join pads with, but `count` gives 0. Returns the columns that put this right.
fn defaults_for_no_rows(groups: &mut Rel, columns: &mut ColumnTable) -> Result<Vec<Item>> {
    let mut defaults = Vec::new();
    if let Rel::Aggregate(Aggregate { calls, .. }) = groups {
        for call in calls {
            let Some(function) = as_aggregate(&call.expr) else { continue };
            let default = function.func.default_value(columns.type_of(&call.id))?;
            if !default.is_null() {
                let padded = columns.add_like(&call.id);
                let expr = choose(column(&padded).is_null(), lit(default), Some(column(&padded)));
                defaults.push(Item { id: std::mem::replace(&mut call.id, padded), expr });
            }
        }
    }
    columns.pad(groups);
    Ok(defaults)
}
