//! Keeps a long condition from the parts of DataFusion that take more than linear time on it.
//!
//! DataFusion splits a filter at its `AND`s, and joins the terms again as a chain as deep as they are many. Each time
//! that it makes a filter, it also estimates the rows by comparing every part with every other. Together that is cubic,
//! and passes no checkpoint. It does neither with `IS TRUE`, so a long filter ends in one:
//!
//! ```sql
//! a1 AND a2 AND … AND a1000    -- before
//! a1 AND a2 AND … AND a100 AND (a101 AND … AND a1000) IS TRUE    -- after
//! ```

use datafusion::logical_expr::Expr;

use crate::algebra::expr::{all, size_of};

/// Only these can prune row groups.
const MOST_TERMS: usize = 100;
const MOST_ESTIMATED_PARTS: usize = 1000;

/// True where all conditions are. It may be false where their `AND` is NULL.
pub(super) fn predicate(mut conditions: Vec<Expr>) -> Expr {
    let rest = conditions.split_off(conditions.len().min(MOST_TERMS));
    let is_large =
        |condition: &Expr| !matches!(condition, Expr::InList(_)) && size_of(condition) > MOST_ESTIMATED_PARTS;
    if !rest.is_empty() || conditions.iter().any(is_large) {
        conditions.push(all(rest).is_true());
    }
    all(conditions)
}
