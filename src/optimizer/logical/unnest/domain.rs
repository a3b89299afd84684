//! A subquery's domain: the distinct values of the outer columns that it uses.
//!
//! It comes from the part of the outer query that gives those columns: from a copy of that, or from its own rows where
//! a copy would be large or could come out differently.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use datafusion::logical_expr::Expr;

use super::Unnester;
use crate::algebra::expr::{self, column, same};
use crate::algebra::{Branch, ColumnTable, Id, Join, JoinKind, Rel};
use alula_core::error::Result;

/// Copies of more would double the plan with each subquery.
const MOST_COPIED_OPERATORS: usize = 24;

pub(super) struct Domain<'a> {
    left: &'a mut Rel,
    pub outer: &'a [Id],
    /// Whether the subquery may fail on a value that no outer row has. Otherwise those do no harm.
    must_be_exact: bool,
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
        Self { left, outer, must_be_exact: subquery.may_fail(columns), columns, subplans }
    }

    /// A new carrier.
    pub fn carrier_for(&mut self, outer: &str) -> Id {
        let id = self.columns.add_like(outer);
        self.columns.make_nullable(&id);
        id
    }

    /// The distinct values of some of the outer columns.
    pub fn values_of(&mut self, wanted: &BTreeSet<Id>) -> Result<(Rel, Carriers)> {
        let source = source_of(self.left, wanted, self.must_be_exact);
        let is_large = source.size() > MOST_COPIED_OPERATORS;
        // A work table's rows differ from round to round, and so cannot be shared.
        if (is_large || source.may_vary() || source.may_round_differently(self.columns)) && source.free_ids().is_empty()
        {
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
fn source_of<'r>(mut rel: &'r mut Rel, wanted: &BTreeSet<Id>, must_be_exact: bool) -> &'r mut Rel {
    let gives_all = |rel: &Rel| rel.outputs().into_iter().filter(|id| wanted.contains(*id)).count() == wanted.len();
    loop {
        let usable_inputs = match &*rel {
            Rel::Map { .. } | Rel::Window { .. } | Rel::Sort { .. } => 1,
            Rel::Join(Join { kind: JoinKind::Left | JoinKind::Single | JoinKind::Mark(_), .. }) => 1,
            Rel::Join(Join { kind: JoinKind::Inner, conditions, .. }) if conditions.is_empty() && !must_be_exact => 2,
            _ => 0,
        };
        match rel.inputs().into_iter().take(usable_inputs).position(gives_all) {
            Some(position) => rel = rel.inputs_mut().swap_remove(position),
            None => return rel,
        }
    }
}
