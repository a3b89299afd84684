//! Parts of an expression that need an operator of their own below the one that evaluates the rest.
//!
//! A subquery is a dependent join, and stands in its expression as the column that this join gives. The join cannot
//! be made while the expression is bound, since its left side, such as the query's groups, does not exist yet. So it
//! waits here until [`Binder::attach`] is shown an expression that uses its column.

use std::collections::{BTreeSet, HashMap, HashSet};

use datafusion::logical_expr::Expr;

use super::Binder;
use super::coerce::Bound;
use crate::algebra::expr::{any_column, columns_of};
use crate::algebra::{Id, Item, Join, JoinKind, Rel};

pub(super) enum Work {
    /// Its left side is yet to be filled in.
    Subquery(Join),
    /// A select item that is volatile, or made of large aliases. It has one value however many clauses name it.
    Value(Item),
}

pub(super) struct Deferred {
    /// The frame in which it was bound.
    level: usize,
    /// The columns of this and outer queries that it uses.
    pub uses: BTreeSet<Id>,
    /// `None` once it is attached.
    pub work: Option<Work>,
}

#[derive(Default)]
pub(super) struct Deferrals {
    all: Vec<Deferred>,
    by_column: HashMap<Id, usize>,
}

impl Deferrals {
    pub fn len(&self) -> usize {
        self.all.len()
    }

    /// The one that gives this column.
    pub fn get_mut(&mut self, id: &str) -> Option<&mut Deferred> {
        Some(&mut self.all[*self.by_column.get(id)?])
    }

    /// The columns that the expressions use, with those that a waiting one is made from in its place.
    pub fn columns_behind<'a>(&'a self, exprs: impl IntoIterator<Item = &'a Expr>) -> BTreeSet<&'a str> {
        let mut pending = Vec::from_iter(columns_of(exprs));
        let (mut columns, mut seen) = (BTreeSet::new(), HashSet::new());
        while let Some(id) = pending.pop() {
            match self.by_column.get(id).filter(|index| self.all[**index].work.is_some()) {
                Some(index) if seen.insert(index) => pending.extend(self.all[*index].uses.iter().map(Id::as_str)),
                Some(_) => {}
                None => _ = columns.insert(id),
            }
        }
        columns
    }

    fn waiting(&self, id: &str) -> Option<&Work> {
        self.all[*self.by_column.get(id)?].work.as_ref()
    }

    pub fn is_waiting_in(&self, expr: &Expr) -> bool {
        any_column(expr, |id| self.waiting(id).is_some())
    }
}

impl Work {
    pub fn uses(&self) -> BTreeSet<Id> {
        match self {
            Self::Value(item) => columns_of([&item.expr]).into_iter().map(Id::from).collect(),
            Self::Subquery(Join { right, comparison, .. }) => {
                let own = right.output_set();
                let compared = columns_of(comparison).into_iter().filter(|id| !own.contains(*id)).map(Id::from);
                right.free_ids().into_iter().chain(compared).collect()
            }
        }
    }
}

impl Binder<'_> {
    pub(super) fn defer(&mut self, gives: &[Id], work: Work) {
        let deferrals = &mut self.deferrals;
        deferrals.by_column.extend(gives.iter().map(|id| (id.clone(), deferrals.all.len())));
        deferrals.all.push(Deferred { level: self.frames.len() - 1, uses: work.uses(), work: Some(work) });
    }

    pub(super) fn evaluate_once(&mut self, value: Bound) -> Bound {
        if !value.expr.is_volatile() || self.lambda_depth > 0 {
            return value;
        }
        let column = self.as_column(&value);
        value.computed_as(column)
    }

    /// A column that has the value.
    pub(super) fn as_column(&mut self, value: &Bound) -> Bound {
        let id = self.columns.add("value", &value.field);
        self.defer(std::slice::from_ref(&id), Work::Value(Item { id: id.clone(), expr: value.expr.clone() }));
        self.bound_id(&id)
    }

    /// Adds to `rel` the deferred columns that the expressions use.
    pub(super) fn attach<'e>(&mut self, rel: &mut Rel, exprs: impl IntoIterator<Item = &'e Expr>) {
        for id in columns_of(exprs) {
            self.attach_column(rel, id);
        }
    }

    pub(super) fn attach_column(&mut self, rel: &mut Rel, id: &str) {
        // One of an outer query, which an alias has brought here, is left to that query.
        let level = self.frames.len() - 1;
        let Some(deferred) = self.deferrals.get_mut(id).filter(|deferred| deferred.level >= level) else { return };
        let Some(work) = deferred.work.take() else { return };
        for used in deferred.uses.clone() {
            self.attach_column(rel, &used);
        }
        rel.replace(|rel| match work {
            Work::Value(item) => rel.map(vec![item]),
            Work::Subquery(join) => Rel::Join(Join { left: Box::new(rel), ..join }),
        });
    }

    /// Applies the conditions that have no subquery first, and those whose subquery may fail last, so that each
    /// subquery is run for few rows, and fails for none that the others rule out.
    pub(super) fn filter(&mut self, rel: &mut Rel, conditions: Vec<Expr>) {
        let (mut with_subqueries, plain): (Vec<_>, Vec<_>) =
            conditions.into_iter().partition(|condition| self.deferrals.is_waiting_in(condition));
        rel.replace(|rel| rel.filter(plain));
        let is_scalar =
            |id: &Id| matches!(self.deferrals.waiting(id), Some(Work::Subquery(Join { kind: JoinKind::Single, .. })));
        with_subqueries.sort_by_key(|condition| any_column(condition, is_scalar));
        for condition in with_subqueries {
            self.attach(rel, [&condition]);
            rel.replace(|rel| rel.filter(vec![condition]));
        }
    }
}
