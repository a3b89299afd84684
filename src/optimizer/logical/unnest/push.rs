//! Rewrites a subquery to give its rows for all values of the outer columns at once.
//!
//! From the leaves up, each operator that uses an outer column gets a carrier in its place: a column that says which
//! value a row is for. A carrier comes from a join with the domain, or without one from an equality: the rows of
//! `u WHERE u.k = t.k` are each for the value `u.k`. Operators above then keep different values apart, by grouping,
//! partitioning or joining on the carriers.

use std::collections::BTreeSet;

use datafusion::functions_aggregate::count::count_udaf;
use datafusion::functions_aggregate::grouping::grouping_udaf;
use datafusion::logical_expr::{Expr, Operator, lit};

use super::defaults_for_no_rows;
use super::domain::{Carriers, Domain};
use crate::algebra::expr::{self, choose, column, row_number};
use crate::algebra::{Aggregate, AsofJoin, Branch, Id, Item, Join, JoinKind, Recursive, Rel};
use alula_core::error::Result;
use alula_core::runtime::checkpoint;

type Carried = (Rel, Carriers);

/// Whether the operators above may be shown rows for values that are not in the domain.
#[derive(Clone, Copy, PartialEq)]
enum Strays {
    Harmless,
    MayFail,
}

impl Domain<'_> {
    pub fn push_into(&mut self, subquery: Rel) -> Result<Carried> {
        self.push(subquery, Strays::Harmless)
    }

    /// Makes one group of a total for each value, and none for a value that has no rows.
    pub fn push_into_groups(&mut self, total: Aggregate) -> Result<Carried> {
        let may_fail = total.calls.iter().any(|call| expr::may_fail(&call.expr, self.columns));
        let (total, carriers) = self.push_below(total, if may_fail { Strays::MayFail } else { Strays::Harmless })?;
        Ok((group_by_carriers(total, &carriers), carriers))
    }

    fn used_by<'e>(&self, exprs: impl IntoIterator<Item = &'e Expr>) -> BTreeSet<Id> {
        let used = expr::columns_of(exprs);
        self.outer.iter().filter(|id| used.contains(id.as_str())).cloned().collect()
    }

    fn used_within(&self, rel: &Rel) -> BTreeSet<Id> {
        rel.free_ids().into_iter().filter(|id| self.outer.contains(id)).collect()
    }

    fn push(&mut self, mut rel: Rel, strays: Strays) -> Result<Carried> {
        checkpoint::check()?;
        let below = if rel.may_fail_itself(self.columns) { Strays::MayFail } else { strays };
        match rel {
            Rel::Filter { input, conditions } => {
                let input = self.push(*input, strays)?;
                self.filter(input, conditions, strays)
            }
            Rel::Aggregate(aggregate) => self.aggregate(aggregate, below),
            Rel::Limit { input, skip, fetch } => self.limit(*input, skip, fetch, strays),
            Rel::Join(join) => self.join(join, below),
            Rel::Asof(join) => self.asof_join(join, below),
            Rel::Union { branches, columns } => self.union(branches, columns, strays),
            Rel::Recursive(recursive) => self.recursive(recursive),
            Rel::Map { .. } | Rel::Window { .. } | Rel::Sort { .. } | Rel::Unnest { .. } => {
                let input = self.push(rel.inputs_mut()[0].take(), below)?;
                let (input, carriers) = self.extend(input, &self.used_by(rel.exprs()))?;
                *rel.inputs_mut()[0] = input;
                carriers.rename(rel.exprs_mut());
                for expr in rel.exprs_mut() {
                    if let Expr::WindowFunction(call) = expr {
                        call.params.partition_by.extend(carriers.ids().map(|id| column(&id)));
                    }
                }
                Ok((rel, carriers))
            }
            Rel::Scan(_) | Rel::Values { .. } | Rel::WorkTable { .. } | Rel::Reference { .. } => {
                Ok((rel, Carriers::default()))
            }
        }
    }

    fn filter(&mut self, (input, mut carriers): Carried, mut conditions: Vec<Expr>, strays: Strays) -> Result<Carried> {
        let mut copies = Vec::new();
        for condition in conditions.iter_mut().filter(|_| strays == Strays::Harmless) {
            let Some((outer, operator, value)) = self.as_binding(condition) else { continue };
            if carriers.0.contains_key(&outer) {
                continue;
            }
            let id = self.carrier_for(&outer);
            *condition = if operator == Operator::Eq { column(&id).is_not_null() } else { lit(true) };
            carriers.0.insert(outer, id.clone());
            copies.push(Item { id, expr: value });
        }
        conditions.retain(|condition| *condition != lit(true));
        let (input, carriers) = self.extend((input.map(copies), carriers), &self.used_by(&conditions))?;
        carriers.rename(&mut conditions);
        Ok((input.filter(conditions), carriers))
    }

    /// An equality of an outer column with a value that can stand for it.
    fn as_binding(&self, condition: &Expr) -> Option<(Id, Operator, Expr)> {
        let equality = expr::as_comparison(condition, |id| !self.outer.contains(id))?;
        let outer = expr::as_column(equality.left)?;
        let is_equality = matches!(equality.operator, Operator::Eq | Operator::IsNotDistinctFrom);
        let can_stand_in = expr::are_interchangeable(equality.left, equality.right, self.columns);
        (is_equality && can_stand_in && !expr::may_fail(equality.right, self.columns))
            .then(|| (outer.clone(), equality.operator, equality.right.clone()))
    }

    fn push_below(&mut self, mut aggregate: Aggregate, strays: Strays) -> Result<(Aggregate, Carriers)> {
        let input = self.push(aggregate.input.take(), strays)?;
        let (input, carriers) = self.extend(input, &self.used_by(aggregate.calls.iter().map(|call| &call.expr)))?;
        *aggregate.input = input;
        carriers.rename(aggregate.calls.iter_mut().map(|call| &mut call.expr));
        Ok((aggregate, carriers))
    }

    fn aggregate(&mut self, aggregate: Aggregate, strays: Strays) -> Result<Carried> {
        let (aggregate, carriers) = self.push_below(aggregate, strays)?;
        if carriers.0.is_empty() || !aggregate.has_total() {
            return Ok((group_by_carriers(aggregate, &carriers), carriers));
        }
        // A total has a row even for a value that has none.
        let (values, own) = self.values_of(&carriers.outer_ids())?;
        if aggregate.sets.is_some() {
            return self.sets_with_total(aggregate, &carriers, (values, own));
        }
        let mut groups = group_by_carriers(aggregate, &carriers);
        let defaults = defaults_for_no_rows(&mut groups, self.columns)?;
        Ok((values.join(JoinKind::Left, groups, own.same_as(&carriers)).map(defaults), own))
    }

    /// A value without rows gets one that no function counts, and keeps only the totals that this gives it.
    fn sets_with_total(
        &mut self,
        mut aggregate: Aggregate,
        carriers: &Carriers,
        (values, own): Carried,
    ) -> Result<Carried> {
        let is_present = self.columns.add_item("is_present", lit(true))?;
        let input = aggregate.input.take().map(vec![is_present.clone()]);
        self.columns.pad(&input);
        *aggregate.input = values.join(JoinKind::Left, input, own.same_as(carriers));
        for call in &mut aggregate.calls {
            if let Expr::AggregateFunction(call) = &mut call.expr
                && call.func.name() != "grouping"
            {
                let filters =
                    call.params.filter.take().map(|filter| *filter).into_iter().chain([column(&is_present.id)]);
                call.params.filter = Some(Box::new(expr::all(filters.collect())));
            }
        }
        let mut is_total = Vec::new();
        for key in &aggregate.keys {
            let is_left_out = self.columns.add_item("grouping", grouping_udaf().call(vec![column(key)]))?;
            is_total.push(column(&is_left_out.id).eq(lit(1_i32)));
            aggregate.calls.push(is_left_out);
        }
        let rows = self.columns.add_item("count", count_udaf().call(vec![column(&is_present.id)]))?;
        let is_real = column(&rows.id).gt(lit(0_i64)).or(expr::all(is_total));
        aggregate.calls.push(rows);
        Ok((group_by_carriers(aggregate, &own).filter(vec![is_real]), own))
    }

    /// Numbers each value's rows.
    fn limit(&mut self, input: Rel, skip: usize, fetch: Option<usize>, strays: Strays) -> Result<Carried> {
        let mut order = input.order().to_vec();
        let (mut input, carriers) = self.push(input, strays)?;
        if carriers.0.is_empty() {
            return Ok((input.limit(skip, fetch), carriers));
        }
        carriers.rename(order.iter_mut().map(|key| &mut key.expr));
        for key in order.iter_mut().filter(|key| key.expr.is_volatile()) {
            let draw = self.columns.add_item("draw", std::mem::take(&mut key.expr))?;
            key.expr = column(&draw.id);
            input = input.map(vec![draw]);
        }
        let position =
            self.columns.add_item("position", row_number(carriers.ids().map(|id| column(&id)).collect(), order))?;
        let after_start = (skip > 0).then(|| column(&position.id).gt(lit(skip as u64)));
        let before_end = fetch.map(|fetch| column(&position.id).lt_eq(lit(skip.saturating_add(fetch) as u64)));
        Ok((input.window(vec![position]).filter(after_start.into_iter().chain(before_end).collect()), carriers))
    }

    fn join(&mut self, mut join: Join, strays: Strays) -> Result<Carried> {
        let mut used = self.used_by(join.conditions.iter().chain(&join.comparison));
        if join.is_dependent {
            // Its right side will take these from its left, when its own turn comes.
            used.append(&mut self.used_within(&join.right));
            let strays = if join.right.may_fail(self.columns) { Strays::MayFail } else { strays };
            let left = self.push(join.left.take(), strays)?;
            let (left, carriers) = self.extend(left, &used)?;
            *join.left = left;
            join.right.rename(&carriers.as_renaming());
            carriers.rename(join.conditions.iter_mut().chain(&mut join.comparison));
            return Ok((Rel::Join(join), carriers));
        }

        let left = self.push(join.left.take(), strays)?;
        let mut right = self.push(join.right.take(), strays)?;
        if join.kind == JoinKind::Inner {
            let pairs = left.0.join(JoinKind::Inner, right.0, left.1.same_as(&right.1));
            return self.filter((pairs, left.1.merge(right.1)), join.conditions, strays);
        }
        used.append(&mut right.1.outer_ids());
        let (left, mut carriers) = self.extend(left, &used)?;
        if join.kind == JoinKind::Full {
            right = self.extend(right, &carriers.outer_ids())?;
        }
        carriers.rename(join.conditions.iter_mut().chain(&mut join.comparison));
        join.conditions.extend(carriers.same_as(&right.1));
        (*join.left, *join.right) = (left, right.0);
        let mut merged = Vec::new();
        for (outer, carrier) in carriers.0.iter_mut().filter(|_| join.kind == JoinKind::Full) {
            let expr = choose(column(carrier).is_null(), column(&right.1.0[outer]), Some(column(carrier)));
            *carrier = self.carrier_for(outer);
            merged.push(Item { id: carrier.clone(), expr });
        }
        Ok((Rel::Join(join).map(merged), carriers))
    }

    /// The carriers become keys, so that a row's partner is for the same values.
    fn asof_join(&mut self, mut join: AsofJoin, strays: Strays) -> Result<Carried> {
        let [by_left, by_right] =
            [0, 1].map(|side| self.used_by(join.keys.iter().chain([&*join.times]).map(|operands| &operands[side])));
        let right = self.push(join.right.take(), strays)?;
        let (right, of_right) = self.extend(right, &by_right)?;
        let left = self.push(join.left.take(), strays)?;
        let (left, carriers) = self.extend(left, &(&by_left | &of_right.outer_ids()))?;
        for [left, right] in join.keys.iter_mut().chain([&mut *join.times]) {
            carriers.rename([left]);
            of_right.rename([right]);
        }
        join.keys.extend(of_right.0.iter().map(|(outer, own)| [column(&carriers.0[outer]), column(own)]));
        if join.is_outer {
            self.columns.pad(&right);
        }
        (*join.left, *join.right) = (left, right);
        Ok((Rel::Asof(join), carriers))
    }

    fn union(&mut self, branches: Vec<Branch>, mut columns: Vec<Id>, strays: Strays) -> Result<Carried> {
        let used: BTreeSet<Id> = branches.iter().flat_map(|branch| self.used_within(&branch.rel)).collect();
        let branches = branches.into_iter().map(|branch| self.branch(branch, &used, strays)).collect::<Result<_>>()?;
        let carriers = self.carriers_for(&used);
        columns.extend(carriers.ids());
        Ok((Rel::Union { branches, columns }, carriers))
    }

    fn carriers_for(&mut self, outer: &BTreeSet<Id>) -> Carriers {
        Carriers(outer.iter().map(|outer| (outer.clone(), self.carrier_for(outer))).collect())
    }

    /// Its last columns become the carriers of `used`, in that order.
    fn branch(&mut self, Branch { rel, mut columns }: Branch, used: &BTreeSet<Id>, strays: Strays) -> Result<Branch> {
        let carried = self.push(rel, strays)?;
        let (rel, carriers) = self.extend(carried, used)?;
        columns.extend(carriers.ids());
        Ok(Branch { rel, columns })
    }

    /// The work table holds the rows of all values, and each value's next round reads its own.
    fn recursive(&mut self, recursive: Recursive) -> Result<Carried> {
        let Recursive { name, mut columns, anchor, mut step, is_distinct } = recursive;
        let used = &self.used_within(&anchor.rel) | &self.used_within(&step.rel);
        let mut pending = vec![&mut step.rel];
        while let Some(node) = pending.pop() {
            match node {
                Rel::WorkTable { name: own, columns } if *own == name => {
                    let carriers = self.carriers_for(&used);
                    columns.extend(carriers.ids());

                    node.replace(|rows| rows.filter(carriers.same_as_outer()));
                }
                _ => pending.extend(node.inputs_mut()),
            }
        }
        let anchor = Box::new(self.branch(*anchor, &used, Strays::MayFail)?);
        let step = Box::new(self.branch(*step, &used, Strays::MayFail)?);
        let carriers = self.carriers_for(&used);
        columns.extend(carriers.ids());
        Ok((Rel::Recursive(Recursive { name, columns, anchor, step, is_distinct }), carriers))
    }
}

fn group_by_carriers(mut aggregate: Aggregate, carriers: &Carriers) -> Rel {
    aggregate.keys.extend(carriers.ids());
    aggregate.sets.iter_mut().flatten().for_each(|set| set.extend(carriers.ids()));
    Rel::Aggregate(aggregate)
}
