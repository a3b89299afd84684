//! Makes join conditions of a subquery's correlated filters, where nothing else in it is correlated and nothing above
//! them groups or counts rows.
//!
//! ```sql
//! SELECT * FROM t WHERE EXISTS (SELECT 1 FROM u WHERE u.k = t.k AND u.b <> t.b)
//! -- becomes
//! SELECT * FROM t SEMI JOIN u ON u.k = t.k AND u.b <> t.b
//! ```

use datafusion::logical_expr::{Expr, Operator};

use crate::algebra::expr::{any_column, as_comparison};
use crate::algebra::{ColumnTable, Id, Join, JoinKind, Rel};

fn is_correlated(expr: &Expr, outer: &[Id]) -> bool {
    any_column(expr, |id| outer.contains(id))
}

/// An operator that a filter is lifted past sees more rows than the query shows it, so it must not fail on any.
pub(super) fn can_pull(rel: &Rel, outer: &[Id], columns: &ColumnTable) -> bool {
    let is_plain = || !rel.may_fail_itself(columns) && !rel.exprs().into_iter().any(|expr| is_correlated(expr, outer));
    match rel {
        Rel::Filter { input, .. } => can_pull(input, outer, columns),
        Rel::Map { input, .. } | Rel::Sort { input, .. } | Rel::Unnest { input, .. } if is_plain() => {
            can_pull(input, outer, columns)
        }
        Rel::Join(Join { kind: JoinKind::Inner, is_dependent: false, left, right, .. }) => {
            can_pull(left, outer, columns) && can_pull(right, outer, columns)
        }
        Rel::Join(Join { kind, left, right, .. }) if *kind != JoinKind::Full && is_plain() => {
            !right.uses_any(outer) && can_pull(left, outer, columns)
        }
        _ => !rel.uses_any(outer),
    }
}

pub(super) fn pull_conditions(rel: &mut Rel, outer: &[Id], pulled: &mut Vec<Expr>) {
    rel.inputs_mut().into_iter().for_each(|input| pull_conditions(input, outer, pulled));
    if let Rel::Filter { conditions, .. } | Rel::Join(Join { conditions, .. }) = rel {
        pulled.extend(conditions.extract_if(.., |condition| is_correlated(condition, outer)));
    }
    if let Rel::Filter { input, conditions } = rel
        && conditions.is_empty()
    {
        *rel = input.take();
    }
}

/// Whether it is `ANY` or `ALL` by an inequality, and has no equality to correlate it either. With a domain it needs
/// only one extreme for each outer value, and then has that value for a key.
pub(super) fn compares_all_pairs(join: &Join, outer: &[Id]) -> bool {
    let is_equality = |condition: &Expr| {
        let test = as_comparison(condition, |id| !outer.contains(id));
        test.is_some_and(|test| matches!(test.operator, Operator::Eq | Operator::IsNotDistinctFrom))
    };
    let is_by_inequality = matches!(&join.comparison[..], [Expr::BinaryExpr(test)] if test.op != Operator::Eq);
    is_by_inequality && !join.right.any_node(|node| node.exprs().into_iter().any(is_equality))
}
