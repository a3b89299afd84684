//! A subquery's domain: the distinct values of the outer columns that it uses.
//!
//! It is a copy of the part of the outer query that those columns come from. Values that no outer row has do no harm,
//! since their results find no partner, unless the subquery fails on them.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use datafusion::logical_expr::Expr;

use super::Unnester;
use crate::algebra::expr::{self, column, same};
use crate::algebra::{Branch, ColumnTable, Id, Join, JoinKind, Rel};
use crate::error::Result;

/// Of a larger outer query, the filters and joins at the top are left out of the copy. Otherwise each subquery of a
/// `WHERE` would double the plan.
const MOST_COPIED_OPERATORS: usize = 50;
/// The same, for a subquery that may fail on the values which that adds.
const MOST_COPIED_TO_BE_EXACT: usize = 500;

pub(super) struct Domain<'a> {
    left: &'a mut Rel,
    pub outer: &'a [Id],
    most_copied: usize,
    pub columns: &'a mut ColumnTable,
    subplans: &'a mut Vec<Branch>,
}

/// For each outer column that a part of the subquery uses, the column which says what value each of its rows is for.
#[derive(Clone, Default)]
pub(super) struct Carriers(pub BTreeMap<Id, Id>);

impl Carriers {
    pub fn outer_ids(&self) -> BTreeSet<Id> {
        self.0.keys().cloned().collect()
    }

    pub fn ids(&self) -> impl Iterator<Item = Id> {
        self.0.values().cloned()
    }

    pub fn same_as_outer(&self) -> Vec<Expr> {
        self.0.iter().map(|(outer, carrier)| same(column(outer), column(carrier))).collect()
    }

    /// That two rows are for the same values, in the outer columns that both carry.
    pub fn same_as(&self, other: &Self) -> Vec<Expr> {
        self.0.iter().filter_map(|(outer, own)| Some(same(column(own), column(other.0.get(outer)?)))).collect()
    }

    /// Adds those that it lacks.
    pub fn merge(mut self, mut other: Self) -> Self {
        other.0.append(&mut self.0);
        other
    }

    pub fn as_renaming(&self) -> HashMap<Id, Id> {
        self.0.clone().into_iter().collect()
    }

    pub fn rename<'e>(&self, exprs: impl IntoIterator<Item = &'e mut Expr>) {
        for expr in exprs.into_iter().filter(|_| !self.0.is_empty()) {
            expr::substitute(expr, |id| self.0.get(id).map(|carrier| column(carrier)));
        }
    }
}

impl<'a> Domain<'a> {
    pub fn new(left: &'a mut Rel, outer: &'a [Id], subquery: &Rel, unnester: &'a mut Unnester) -> Self {
        let Unnester { columns, subplans } = unnester;
        let most_copied = if subquery.may_fail(columns) { MOST_COPIED_TO_BE_EXACT } else { MOST_COPIED_OPERATORS };
        Self { left, outer, most_copied, columns, subplans }
    }

    /// A new carrier.
    pub fn carrier_for(&mut self, outer: &str) -> Id {
        let id = self.columns.add_like(outer);
        self.columns.make_nullable(&id);
        id
    }

    /// The distinct values of some of the outer columns.
    pub fn values_of(&mut self, wanted: &BTreeSet<Id>) -> Result<(Rel, Carriers)> {
        let source = source_of(self.left, wanted, self.most_copied);
        // A copy could come out differently, so both read the same rows. A work table's differ from round to round.
        if (source.may_vary() || source.may_round_differently(self.columns)) && source.free_ids().is_empty() {
            let columns: Vec<Id> = source.outputs().into_iter().cloned().collect();
            let shared = Branch { rel: source.take(), columns: columns.clone() };
            self.subplans.push(self.columns.copy_branch(&shared)?);
            *source = Rel::Reference { subplan: self.subplans.len() - 1, columns };
        }
        let (copy, new_ids) = self.columns.copy(source)?;
        let carriers = Carriers(wanted.iter().map(|outer| (outer.clone(), new_ids[outer].clone())).collect());
        carriers.ids().for_each(|id| self.columns.make_nullable(&id));
        Ok((copy.distinct(carriers.ids().collect()), carriers))
    }

    /// Repeats each row for the values of those of the `wanted` outer columns that it does not carry yet.
    pub fn extend(&mut self, (rel, carriers): (Rel, Carriers), wanted: &BTreeSet<Id>) -> Result<(Rel, Carriers)> {
        if wanted.iter().all(|outer| carriers.0.contains_key(outer)) {
            return Ok((rel, carriers));
        }
        let (values, own) = self.values_of(&(wanted | &carriers.outer_ids()))?;
        Ok((values.join(JoinKind::Inner, rel, own.same_as(&carriers)), own.merge(carriers)))
    }
}

/// The part of the outer query that has at least all the values of the `wanted` columns.
fn source_of<'r>(mut rel: &'r mut Rel, wanted: &BTreeSet<Id>, most_copied: usize) -> &'r mut Rel {
    let gives_all = |rel: &Rel| rel.outputs().into_iter().filter(|id| wanted.contains(*id)).count() == wanted.len();
    loop {
        let is_large = || rel.size() > most_copied;
        let usable_inputs = match &*rel {
            Rel::Map { .. } | Rel::Window { .. } | Rel::Sort { .. } => 1,
            Rel::Join(Join { kind: JoinKind::Left | JoinKind::Single | JoinKind::Mark(_), .. }) => 1,
            Rel::Join(Join { kind: JoinKind::Inner, conditions, .. }) if conditions.is_empty() || is_large() => 2,
            Rel::Filter { .. } | Rel::Join(Join { kind: JoinKind::Semi | JoinKind::Anti, .. }) if is_large() => 1,
            _ => 0,
        };
        match rel.inputs().into_iter().take(usable_inputs).position(gives_all) {
            Some(position) => rel = rel.inputs_mut().swap_remove(position),
            None => return rel,
        }
    }
}
