//! Conditions at joins: which go to a side, and which stay as the join's own.

use std::collections::{BTreeSet, HashMap, HashSet};

use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr, ExprSchemable, Operator, lit};

use super::{Pusher, derive};
use crate::algebra::expr::{self, any_column, column};
use crate::algebra::{Id, Item, Join, JoinKind, Rel};
use alula_core::error::Result;
use alula_core::runtime::checkpoint;

impl Pusher<'_> {
    /// `above` are conditions on the join's result.
    pub(super) fn join(&self, mut join: Join, mut above: Vec<Expr>) -> Result<Rel> {
        let is_movable = |condition: &Expr| !condition.is_volatile();
        if join.kind == JoinKind::Inner && join.conditions.iter().all(is_movable) {
            return self.inner_joins(join, above);
        }
        if let Some(mark) = mark_as_filter(&mut join, &mut above) {
            let mut rel = Rel::Join(join).map(vec![mark]);
            self.push(&mut rel, above)?;
            return Ok(rel);
        }
        if join.kind == JoinKind::Full {
            self.push(&mut join.left, Vec::new())?;
            self.push(&mut join.right, Vec::new())?;
            return Ok(Rel::Join(join).filter(above));
        }
        let is_two_valued =
            |part: &mut Expr| join.kind == JoinKind::Semi || part.nullable(self.columns).is_ok_and(|it| !it);
        join.conditions.extend(join.comparison.extract_if(.., is_two_valued));

        let mut added: HashSet<&Id> = join.right.outputs().into_iter().collect();
        if let JoinKind::Mark(mark) = &join.kind {
            added.insert(mark);
        }
        let (on_left, on_right) = (|id: &Id| !added.contains(id), |id: &Id| added.contains(id));
        let mut to_left: Vec<_> = above.extract_if(.., |it| !any_column(it, on_right)).collect();
        let mut to_right: Vec<_> =
            join.conditions.extract_if(.., |it| is_movable(it) && !any_column(it, on_left)).collect();
        to_left.extend(above.iter().filter_map(|it| derive::implied_of(it, &on_left, self.columns)));
        to_right.extend(join.conditions.iter().filter_map(|it| derive::implied_of(it, &on_right, self.columns)));
        if join.kind == JoinKind::Semi {
            to_left.extend(join.conditions.extract_if(.., |it| is_movable(it) && !any_column(it, on_right)));
        }
        // What holds of a key on one side holds of its partner's.
        let known: Vec<_> = to_left.iter().chain(&to_right).chain(&join.conditions).cloned().collect();
        for inferred in derive::by_equalities(&known, self.columns) {
            if any_column(&inferred, on_right) {
                to_right.push(inferred);
            } else if join.kind == JoinKind::Semi {
                to_left.push(inferred);
            }
        }
        self.push(&mut join.left, to_left)?;
        self.push(&mut join.right, to_right)?;
        Ok(Rel::Join(join).filter(above))
    }

    /// Takes adjacent inner joins apart, and joins their inputs again so that each join has a condition if it can.
    fn inner_joins(&self, join: Join, above: Vec<Expr>) -> Result<Rel> {
        let (mut inputs, mut conditions) = (Vec::new(), Vec::new());
        flatten(Rel::Join(join), &mut inputs, &mut conditions);
        conditions.extend(above);
        conditions.extend(derive::by_equalities(&conditions, self.columns));
        let conditions = expr::without_repeats(conditions);

        let used = expr::columns_of(&conditions);
        let mut owners: HashMap<Id, usize> = HashMap::new();
        for (position, input) in inputs.iter().enumerate() {
            let own = input.outputs().into_iter().filter(|id| used.contains(id.as_str()));
            owners.extend(own.map(|id| (id.clone(), position)));
        }
        let (mut filters, mut edges) = (vec![Vec::new(); inputs.len()], Vec::new());
        for condition in conditions {
            checkpoint::check()?;
            let needs: BTreeSet<usize> = expr::columns_of([&condition]).into_iter().map(|id| owners[id]).collect();
            if needs.len() < 2 {
                filters[needs.first().copied().unwrap_or(0)].push(condition);
                continue;
            }
            for input in &needs {
                filters[*input].extend(derive::implied_of(&condition, &|id| owners[id] == *input, self.columns));
            }
            edges.push(Edge { condition, needs });
        }
        for (input, conditions) in inputs.iter_mut().zip(filters) {
            self.push(input, conditions)?;
        }
        let is_empty = inputs.iter().any(Rel::is_empty);
        let joined = join_by_edges(inputs, edges)?;
        Ok(if is_empty { joined.emptied() } else { joined })
    }
}

/// A mark join whose mark is required to be true is a semi join, and one whose mark is required to be false an anti
/// join. Returns the mark, which is then a constant.
fn mark_as_filter(join: &mut Join, above: &mut Vec<Expr>) -> Option<Item> {
    let JoinKind::Mark(id) = join.kind.clone() else { return None };
    let (is_true, is_false) = (column(&id), !column(&id));
    let position = above.iter().position(|condition| *condition == is_true || *condition == is_false)?;
    let has_partner = above.remove(position) == is_true;
    join.kind = if has_partner { JoinKind::Semi } else { JoinKind::Anti };
    Some(Item { id, expr: lit(ScalarValue::from(has_partner)) })
}

fn flatten(rel: Rel, inputs: &mut Vec<Rel>, all_conditions: &mut Vec<Expr>) {
    match rel {
        Rel::Join(join) if join.kind == JoinKind::Inner && !join.conditions.iter().any(Expr::is_volatile) => {
            flatten(*join.left, inputs, all_conditions);
            flatten(*join.right, inputs, all_conditions);
            all_conditions.extend(join.conditions);
        }
        Rel::Filter { input, conditions } if !conditions.iter().any(Expr::is_volatile) => {
            flatten(*input, inputs, all_conditions);
            all_conditions.extend(conditions);
        }
        other => inputs.push(other),
    }
}

/// A condition on several inputs.
struct Edge {
    condition: Expr,
    /// Those that are not joined yet.
    needs: BTreeSet<usize>,
}

/// Keeps the written order, except that an input with an equality goes first, and then one with any condition. The
/// order by cost is chosen later, but only among a limited number of neighbours.
fn join_by_edges(inputs: Vec<Rel>, mut edges: Vec<Edge>) -> Result<Rel> {
    let mut waiting: Vec<Option<Rel>> = inputs.into_iter().map(Some).collect();
    let mut joined: Option<Rel> = None;
    loop {
        checkpoint::check()?;
        let is_equality = |edge: &Edge| matches!(&edge.condition, Expr::BinaryExpr(test) if test.op == Operator::Eq);
        let due = edges.iter().filter(|edge| edge.needs.len() == 1);
        let connected = due.filter_map(|edge| Some((!is_equality(edge), *edge.needs.first()?))).min();
        let next = connected.map(|(_, input)| input).or_else(|| waiting.iter().position(Option::is_some));
        let Some((next, input)) = next.and_then(|next| Some((next, waiting[next].take()?))) else {
            return Ok(joined.unwrap_or_default());
        };
        let conditions = edges.extract_if(.., |edge| edge.needs.remove(&next) && edge.needs.is_empty());
        let conditions = conditions.map(|edge| edge.condition).collect();
        joined = Some(match joined {
            Some(left) => left.join(JoinKind::Inner, input, conditions),
            None => input,
        });
    }
}
