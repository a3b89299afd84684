//! Regroups long chains of `AND`, `OR` or `UNION` into balanced trees. A chain as parsed is as deep as it is long,
//! and DataFusion walks all that is below each link of an expression, in calls that cannot be interrupted.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    BinaryOperator, Expr, Query, SetExpr, SetOperator, SetQuantifier, Value, Values, VisitorMut,
};

use alula_core::error::{Error, Result};

/// Shorter chains keep their shape, and so their look in `EXPLAIN`.
const LONG_CHAIN: usize = 32;

pub(super) fn balance_chains(query: &mut Query) -> Result<()> {
    super::walk(query, &mut Balancer)
}

struct Balancer;

impl VisitorMut for Balancer {
    type Break = Error;

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        balance(expr);
        ControlFlow::Continue(())
    }

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        balance(query.body.as_mut());
        ControlFlow::Continue(())
    }
}

/// A tree whose links may be grouped in any way, so long as their order stays.
trait Chain: Sized {
    type Link: Clone + PartialEq;

    fn as_link(&mut self) -> Option<(&mut Self, Self::Link, &mut Self)>;
    fn link(left: Self, link: Self::Link, right: Self) -> Self;
    /// Moves the value out, and leaves a stand-in.
    fn take(&mut self) -> Self;
}

fn balance<T: Chain>(root: &mut T) {
    let Some((_, link, _)) = root.as_link() else { return };
    let (mut length, mut node) = (0, &mut *root);
    while let Some((left, _, _)) = node.as_link().filter(|(_, other, _)| *other == link) {
        (length, node) = (length + 1, left);
    }
    if length > LONG_CHAIN {
        let (mut terms, mut rest) = (Vec::new(), root.take());
        while let Some((left, _, right)) = rest.as_link().filter(|(_, other, _)| *other == link) {
            terms.push(right.take());
            rest = left.take();
        }
        terms.push(rest);
        terms.reverse();
        *root = join(&mut terms, &link);
    }
}

fn join<T: Chain>(terms: &mut [T], link: &T::Link) -> T {
    match terms.split_at_mut(terms.len() / 2) {
        ([], only) => only[0].take(),
        (left, right) => T::link(join(left, link), link.clone(), join(right, link)),
    }
}

impl Chain for Expr {
    type Link = BinaryOperator;

    fn as_link(&mut self) -> Option<(&mut Self, BinaryOperator, &mut Self)> {
        match self {
            Self::BinaryOp { left, op: op @ (BinaryOperator::And | BinaryOperator::Or), right } => {
                Some((left, op.clone(), right))
            }
            _ => None,
        }
    }

    fn link(left: Self, op: BinaryOperator, right: Self) -> Self {
        Self::BinaryOp { left: Box::new(left), op, right: Box::new(right) }
    }

    fn take(&mut self) -> Self {
        std::mem::replace(self, Self::value(Value::Null))
    }
}

impl Chain for SetExpr {
    type Link = SetQuantifier;

    fn as_link(&mut self) -> Option<(&mut Self, SetQuantifier, &mut Self)> {
        match self {
            Self::SetOperation { left, op: SetOperator::Union, set_quantifier, right } => {
                Some((left, *set_quantifier, right))
            }
            _ => None,
        }
    }

    fn link(left: Self, set_quantifier: SetQuantifier, right: Self) -> Self {
        Self::SetOperation { left: Box::new(left), op: SetOperator::Union, set_quantifier, right: Box::new(right) }
    }

    fn take(&mut self) -> Self {
        std::mem::replace(self, Self::Values(Values { explicit_row: false, value_keyword: false, rows: Vec::new() }))
    }
}
