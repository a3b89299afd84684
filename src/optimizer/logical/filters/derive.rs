//! Conditions that follow from others, and can be applied sooner than those.

use std::collections::{HashMap, HashSet};

use datafusion::logical_expr::utils::{split_binary, split_conjunction};
use datafusion::logical_expr::{BinaryExpr, Expr, Operator};

use crate::algebra::expr::{self, any_column, as_column, column, without_repeats};
use crate::algebra::{ColumnTable, Id};

/// Many conditions on a key that many tables share would otherwise multiply.
const MOST_INFERRED_PARTS: usize = 100_000;

/// From `a = b AND a > 5` follows `b > 5`.
pub(super) fn by_equalities(conditions: &[Expr], columns: &ColumnTable) -> Vec<Expr> {
    let mut partners: HashMap<&str, Vec<&str>> = HashMap::new();
    for condition in conditions {
        if let Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) = condition
            && let Some((a, b)) = as_column(left).zip(as_column(right))
            && expr::are_interchangeable(left, right, columns)
        {
            partners.entry(a).or_default().push(b);
            partners.entry(b).or_default().push(a);
        }
    }
    let (mut inferred, mut parts) = (Vec::new(), 0);
    for condition in conditions.iter().filter(|_| !partners.is_empty()) {
        let mut class = Vec::from_iter(expr::columns_of([condition]));
        let is_worthless = matches!(condition, Expr::IsNotNull(_));
        if class.len() != 1 || is_worthless || condition.is_volatile() || expr::may_fail(condition, columns) {
            continue;
        }
        let mut seen = HashSet::from([class[0]]);
        while let Some(member) = class.pop().filter(|_| parts < MOST_INFERRED_PARTS) {
            for partner in partners.get(member).into_iter().flatten().filter(|partner| seen.insert(partner)) {
                let mut copy = condition.clone();
                expr::substitute(&mut copy, |_| Some(column(partner)));
                parts += expr::size_of(&copy);
                inferred.push(copy);
                class.push(partner);
            }
        }
    }
    inferred
}

/// What a disjunction requires of some columns alone: from `(a = 1 AND x = 2) OR (a = 3 AND x = 4)` follows
/// `a = 1 OR a = 3`.
pub(super) fn implied_of(condition: &Expr, is_own: &dyn Fn(&Id) -> bool, columns: &ColumnTable) -> Option<Expr> {
    let alternatives = split_binary(condition, Operator::Or);
    if alternatives.len() < 2 || condition.is_volatile() {
        return None;
    }
    let own_part = |part: &Expr| {
        if any_column(part, |id| !is_own(id)) {
            return implied_of(part, is_own, columns);
        }
        (any_column(part, |_| true) && !expr::may_fail(part, columns)).then(|| part.clone())
    };
    let required_by = |alternative: &Expr| {
        let parts: Vec<_> = split_conjunction(alternative).into_iter().filter_map(own_part).collect();
        (!parts.is_empty()).then(|| expr::all(parts))
    };
    let required = alternatives.into_iter().map(required_by).collect::<Option<_>>()?;
    Some(expr::chain(Operator::Or, without_repeats(required)))
}
