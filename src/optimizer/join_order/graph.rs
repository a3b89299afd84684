//! Relations, and the conditions between them. Expressions number the columns of all relations in one sequence.

use std::ops::Range;

use datafusion::logical_expr::Operator;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::BinaryExpr;
use datafusion::physical_expr::utils::collect_columns;

use super::Plan;
use crate::optimizer::cost::{Facts, selectivity};
use alula_core::exec::join::Condition;

/// A set of relations, as a bit for each.
pub type Set = u64;

pub fn is_within(part: Set, whole: Set) -> bool {
    part & !whole == 0
}

pub struct JoinInput {
    pub plan: Plan,
    pub rows: f64,
    pub source_rows: f64,
    /// Its plan's columns. A mark join's mark comes right after them.
    pub columns: Range<usize>,
    pub attachment: Option<AttachedJoin>,
}

/// A join other than a plain inner one. It can be done at any point once the relations that it `needs` are joined.
pub struct AttachedJoin {
    pub needs: Set,
    /// With those relations on the left, and the attached one on the right. Its filter is taken out.
    pub condition: Condition,
    pub filter: Option<PhysicalExprRef>,
}

/// An expression, with the relations that must be joined before it can be evaluated.
#[derive(Clone)]
pub struct Term {
    pub expr: PhysicalExprRef,
    pub needs: Set,
    pub facts: Facts,
}

/// Terms of one relation each that must all be equal, so that any two of them can join. Larger relations come first.
pub struct Class(pub Vec<Term>);

impl Class {
    pub fn within(&self, set: Set) -> impl Iterator<Item = &Term> {
        self.0.iter().filter(move |member| member.needs & set != 0)
    }
}

/// Any other condition.
pub struct Predicate {
    pub expr: PhysicalExprRef,
    pub needs: Set,
    pub selectivity: f64,
    /// If it is an equality.
    pub sides: Option<[Term; 2]>,
}

impl Predicate {
    /// Whether joining these two is the first chance to apply it.
    pub fn is_due(&self, left: Set, right: Set) -> bool {
        is_within(self.needs, left | right) && !is_within(self.needs, left) && !is_within(self.needs, right)
    }

    pub fn as_key(&self, left: Set, right: Set) -> Option<(&Term, &Term)> {
        let [a, b] = self.sides.as_ref()?;
        [(a, b), (b, a)].into_iter().find(|(a, b)| is_within(a.needs, left) && is_within(b.needs, right))
    }
}

#[derive(Default)]
pub struct Graph {
    pub relations: Vec<JoinInput>,
    pub facts: Vec<Facts>,
    /// Each column's relation.
    pub owners: Vec<usize>,
    pub classes: Vec<Class>,
    pub predicates: Vec<Predicate>,
    pub output: Vec<PhysicalExprRef>,
}

impl Graph {
    pub fn all(&self) -> Set {
        Set::MAX >> (Set::BITS as usize - self.relations.len())
    }

    /// If the set is one relation.
    pub fn only(&self, set: Set) -> Option<&JoinInput> {
        set.is_power_of_two().then(|| &self.relations[set.trailing_zeros() as usize])
    }

    pub fn attachment(&self, set: Set) -> Option<&AttachedJoin> {
        self.only(set)?.attachment.as_ref()
    }

    /// An attached relation's columns may be padded with NULLs, so they exist only after its join.
    pub fn needs(&self, expr: &PhysicalExprRef) -> Set {
        let owners = collect_columns(expr).into_iter().map(|column| 1 << self.owners[column.index()]);
        owners.fold(0, |needs, owner| needs | owner | self.attachment(owner).map_or(0, |attached| attached.needs))
    }

    pub fn term(&self, expr: &PhysicalExprRef) -> Term {
        Term { expr: PhysicalExprRef::clone(expr), needs: self.needs(expr), facts: Facts::of(expr, &self.facts) }
    }

    /// Must come after all relations. `is_key` says that it is an equality which a join can hash.
    pub fn add_condition(&mut self, expr: PhysicalExprRef, is_key: bool) {
        let equality = expr.downcast_ref::<BinaryExpr>().filter(|binary| is_key && *binary.op() == Operator::Eq);
        let sides = equality.map(|equality| [self.term(equality.left()), self.term(equality.right())]);
        match sides {
            Some([a, b]) if a.needs.is_power_of_two() && b.needs.is_power_of_two() && a.needs != b.needs => {
                self.equate([a, b]);
            }
            sides => {
                let needs = Some(self.needs(&expr)).filter(|needs| *needs != 0).unwrap_or(self.all());
                self.predicates.push(Predicate { needs, selectivity: selectivity(&expr, &self.facts), expr, sides });
            }
        }
    }

    fn equate(&mut self, terms: [Term; 2]) {
        let mut members: Vec<Term> = Vec::new();
        for term in terms {
            let has_it = |members: &[Term]| members.iter().any(|member| member.expr.eq(&term.expr));
            match self.classes.iter().position(|class| has_it(&class.0)) {
                Some(class) => members.append(&mut self.classes.remove(class).0),
                None if has_it(&members) => {}
                None => members.push(term),
            }
        }
        let rows = |member: &Term| self.only(member.needs).map_or(0.0, |relation| relation.rows);
        members.sort_by(|a, b| rows(b).total_cmp(&rows(a)));
        self.classes.push(Class(members));
    }
}

pub fn equality(left: &PhysicalExprRef, right: &PhysicalExprRef) -> PhysicalExprRef {
    std::sync::Arc::new(BinaryExpr::new(PhysicalExprRef::clone(left), Operator::Eq, PhysicalExprRef::clone(right)))
}
