//! Splits a correlated `IN` or `NOT IN` that can be unknown into two joins that both can hash.
//!
//! As one join it can hash only the correlation, and compares every pair of rows that share a key.
//!
//! ```sql
//! SELECT * FROM t WHERE x NOT IN (SELECT y FROM u WHERE u.k = t.k)
//! -- becomes
//! SELECT * FROM t ANTI JOIN u ON u.k = t.k AND x = y
//! ANTI JOIN (SELECT DISTINCT k, y IS NULL AS is_null FROM u) n ON n.k = t.k AND (x IS NULL OR is_null)
//! ```

use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Operator, binary_expr, lit};

use crate::algebra::expr::{self, as_comparison, column};
use crate::algebra::{ColumnTable, Item, JoinKind, Rel};
use alula_core::error::Result;

/// The subquery is copied, with the copies within it.
const MOST_COPIED_OPERATORS: usize = 30;

pub(super) fn split_correlated_in(node: &mut Rel, columns: &mut ColumnTable) -> Result<()> {
    let Rel::Join(join) = node else { return Ok(()) };
    if join.comparison.len() != 1 || join.conditions.is_empty() || join.right.size() > MOST_COPIED_OPERATORS {
        return Ok(());
    }
    let on_right = join.right.output_set();
    let tests = join.conditions.iter().chain(&join.comparison).map(|it| as_comparison(it, |id| on_right.contains(id)));
    let is_key = |operator| matches!(operator, Operator::Eq | Operator::IsNotDistinctFrom);
    let Some(mut keys) = tests.map(|test| test.filter(|test| is_key(test.operator))).collect::<Option<Vec<_>>>() else {
        return Ok(());
    };
    let Some(compared) = keys.pop().filter(|test| test.operator == Operator::Eq && !join.right.may_vary()) else {
        return Ok(());
    };

    let (copy, new_ids) = columns.copy(&join.right)?;
    let mut in_copy = |name: &str, mut expr| {
        expr::rename(&mut expr, &new_ids);
        columns.add_item(name, expr)
    };
    let is_null = in_copy("is_null", compared.right.clone().is_null())?;
    let mut is_unknown = vec![compared.left.clone().is_null().or(column(&is_null.id))];
    let mut items = vec![is_null];
    for key in keys {
        let item = in_copy("key", key.right.clone())?;
        is_unknown.push(binary_expr(key.left.clone(), key.operator, column(&item.id)));
        items.push(item);
    }
    let ids = items.iter().map(|item| item.id.clone()).collect();
    let nulls = copy.map(items).distinct(ids);

    join.conditions.append(&mut join.comparison);
    let JoinKind::Mark(mark) = &mut join.kind else {
        node.replace(|unmatched| unmatched.join(JoinKind::Anti, nulls, is_unknown));
        return Ok(());
    };
    let (is_found, meets_null) = (columns.add_like(mark), columns.add_like(mark));
    let expr = column(&is_found).or(column(&meets_null).and(lit(ScalarValue::Boolean(None))));
    let mark = Item { id: std::mem::replace(mark, is_found), expr };
    node.replace(|marked| marked.join(JoinKind::Mark(meets_null), nulls, is_unknown).map(vec![mark]));
    Ok(())
}
