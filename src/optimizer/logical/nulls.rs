//! Simplifies joins by what is known of NULLs. An outer join restricts the join order, and a null-safe key cannot
//! filter a scan.
//!
//! ```sql
//! SELECT * FROM t LEFT JOIN u USING (k) WHERE u.b > 0
//! -- becomes
//! SELECT * FROM t JOIN u USING (k) WHERE u.b > 0
//! ```
//!
//! That applies where a condition above the join rejects the rows that it pads with NULLs. A full join likewise becomes
//! a left or an inner join. A join condition `a IS NOT DISTINCT FROM b` becomes `a = b` if either operand is never
//! NULL.

use std::collections::HashSet;

use datafusion::logical_expr::{Expr, ExprSchemable, Operator};

use crate::algebra::expr::{as_column, rejected_columns, strict_columns};
use crate::algebra::{Aggregate, ColumnTable, Id, Join, JoinKind, Rel};
use alula_core::error::Result;
use alula_core::runtime::checkpoint;

/// `a IS NOT DISTINCT FROM b` becomes `a = b` if either is never NULL. Only such a key can filter a scan.
pub(super) fn make_keys_strict(node: &mut Rel, columns: &mut ColumnTable) -> Result<()> {
    let Rel::Join(Join { left, right, conditions, .. }) = node else { return Ok(()) };
    let is_never_null = |operand: &Expr| {
        let is_filtered = |id: &Id| left.is_never_null(id) || right.is_never_null(id);
        operand.nullable(columns).is_ok_and(|may_be| !may_be) || as_column(operand).is_some_and(is_filtered)
    };
    for condition in conditions {
        if let Expr::BinaryExpr(test) = condition
            && test.op == Operator::IsNotDistinctFrom
            && (is_never_null(&test.left) || is_never_null(&test.right))
        {
            test.op = Operator::Eq;
        }
    }
    Ok(())
}

/// An outer join need not pad rows that a condition above it drops.
pub(super) fn reduce_outer_joins(tree: &mut Rel) -> Result<()> {
    reduce(tree, &mut HashSet::new())
}

/// A row with NULL in any of the `rejected` columns has no effect on the result.
fn reduce(node: &mut Rel, rejected: &mut HashSet<Id>) -> Result<()> {
    checkpoint::check()?;
    let reject_by = |conditions: &[Expr], rejected: &mut HashSet<Id>| {
        rejected.extend(conditions.iter().flat_map(rejected_columns).cloned());
    };
    match node {
        Rel::Filter { input, conditions } => {
            reject_by(conditions, rejected);
            reduce(input, rejected)
        }
        Rel::Map { input, items } => {
            for item in items {
                if rejected.contains(&item.id) {
                    rejected.extend(strict_columns(&item.expr).into_iter().cloned());
                }
            }
            reduce(input, rejected)
        }
        Rel::Sort { input, .. } | Rel::Unnest { input, .. } | Rel::Aggregate(Aggregate { input, sets: None, .. }) => {
            reduce(input, rejected)
        }
        Rel::Union { branches, columns } => branches.iter_mut().try_for_each(|branch| {
            let own = columns.iter().zip(&branch.columns).filter(|(id, _)| rejected.contains(*id));
            reduce(&mut branch.rel, &mut own.map(|(_, own)| own.clone()).collect())
        }),
        Rel::Join(join) => {
            let is_rejected = |side: &Rel| side.outputs().into_iter().any(|id| rejected.contains(id));
            if join.kind == JoinKind::Full && is_rejected(&join.left) {
                join.kind = JoinKind::Left;
            } else if join.kind == JoinKind::Full && is_rejected(&join.right) {
                std::mem::swap(&mut join.left, &mut join.right);
                join.kind = JoinKind::Left;
            }
            if join.kind == JoinKind::Left && is_rejected(&join.right) {
                join.kind = JoinKind::Inner;
            }
            if matches!(join.kind, JoinKind::Inner | JoinKind::Semi) {
                reject_by(&join.conditions, rejected);
            }
            reduce(&mut join.left, rejected)?;
            match join.kind {
                JoinKind::Inner => reduce(&mut join.right, rejected),
                JoinKind::Full => reduce_outer_joins(&mut join.right),
                _ => reduce(&mut join.right, &mut join.conditions.iter().flat_map(rejected_columns).cloned().collect()),
            }
        }
        _ => node.inputs_mut().into_iter().try_for_each(reduce_outer_joins),
    }
}
