//! Regroups long chains of `AND` or `OR` into balanced trees. DataFusion finds the type of each operator by walking
//! all below it, so a chain as parsed would take quadratic time, in calls that cannot be interrupted.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{BinaryOperator, Expr, Statement, Value, VisitMut, VisitorMut};

/// Shorter chains keep their shape, and so their look in `EXPLAIN`.
const LONG_CHAIN: usize = 32;

pub(super) fn balance_chains(statement: &mut Statement) {
    let _ = statement.visit(&mut Balancer);
}

struct Balancer;

impl VisitorMut for Balancer {
    type Break = ();

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
        if let Expr::BinaryOp { op: operator @ (BinaryOperator::And | BinaryOperator::Or), .. } = &*expr
            && std::iter::successors(Some(&*expr), |link| left_of(link, operator)).nth(LONG_CHAIN).is_some()
        {
            let (operator, mut terms) = (operator.clone(), Vec::new());
            let mut rest = std::mem::replace(expr, Expr::value(Value::Null));
            loop {
                match rest {
                    Expr::BinaryOp { left, op, right } if op == operator => {
                        terms.push(*right);
                        rest = *left;
                    }
                    first => break terms.push(first),
                }
            }
            *expr = join(terms.len(), &mut terms, &operator);
        }
        ControlFlow::Continue(())
    }
}

fn left_of<'a>(expr: &'a Expr, operator: &BinaryOperator) -> Option<&'a Expr> {
    match expr {
        Expr::BinaryOp { left, op, .. } if op == operator => Some(left),
        _ => None,
    }
}

/// Joins the next `count` terms, which are taken from the end, so that their order stays.
fn join(count: usize, terms: &mut Vec<Expr>, operator: &BinaryOperator) -> Expr {
    if count == 1 {
        return terms.pop().unwrap_or(Expr::value(Value::Null));
    }
    let (left, right) = (join(count / 2, terms, operator), join(count - count / 2, terms, operator));
    Expr::BinaryOp { left: Box::new(left), op: operator.clone(), right: Box::new(right) }
}
