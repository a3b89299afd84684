//! Merges equal scalar subqueries. Each is bound as a subplan of its own, and so would be run once for each mention.
//!
//! ```sql
//! SELECT a - (SELECT avg(a) FROM t) FROM t WHERE a > (SELECT avg(a) FROM t)
//! -- becomes
//! SELECT a - v FROM t WHERE a > v    -- where v is the value of the one subplan SELECT avg(a) FROM t
//! ```
//!
//! It applies to uncorrelated subqueries that differ only in their column ids, unless the statement calls a volatile
//! function anywhere.

use std::collections::HashMap;

use datafusion::logical_expr::Expr;

use crate::algebra::{BoundQuery, Rel, expr};
use alula_core::error::Result;
use alula_core::runtime::checkpoint;

/// The binder has put each subplan before those that use it.
pub(super) fn merge_equal_subqueries(query: &mut BoundQuery) -> Result<()> {
    let is_volatile = |node: &Rel| node.exprs().into_iter().any(Expr::is_volatile);
    if query.subplans.len() < 2 || query.trees().any(|tree| tree.any_node(is_volatile)) {
        return Ok(());
    }
    let mut is_scalar = vec![false; query.subplans.len()];
    for tree in query.trees() {
        tree.for_each_node(&mut |node| node.for_each_scalar_subquery(&mut |subplan| is_scalar[subplan] = true));
    }
    let (mut by_shape, mut firsts) = (HashMap::new(), HashMap::new());
    for (number, subplan) in query.subplans.iter_mut().enumerate() {
        checkpoint::check()?;
        use_firsts(&mut subplan.rel, &firsts);
        if is_scalar[number] {
            let field = query.columns.field(&subplan.columns[0]);
            let first = by_shape.entry(subplan.shape()).or_insert_with(|| expr::scalar_subquery(number, field.clone()));
            firsts.insert(number, first.clone());
        }
    }
    use_firsts(&mut query.root, &firsts);
    Ok(())
}

fn use_firsts(tree: &mut Rel, firsts: &HashMap<usize, Expr>) {
    tree.for_each_node_mut(&mut |node| {
        for expr in node.exprs_mut() {
            expr::replace_parts(expr, |part| firsts.get(&expr::as_scalar_subquery(part)?).cloned());
        }
    });
}
