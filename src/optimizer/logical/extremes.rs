//! Whether any value is greater than `x` depends only on the greatest, so a test by one inequality need not meet every
//! row of its subquery.
//!
//! ```sql
//! SELECT * FROM t WHERE EXISTS (SELECT 1 FROM u WHERE u.k = t.k AND u.b > t.b)
//! -- becomes
//! SELECT * FROM t SEMI JOIN (SELECT k, max(b) AS b FROM u GROUP BY k) u ON u.k = t.k AND u.b > t.b
//! ```
//!
//! This serves `ANY` and `ALL` too. There a NULL makes the answer unknown, so NULLs are kept as a group of their own.

use arrow::datatypes::DataType;
use datafusion::functions_aggregate::expr_fn::{max, min};
use datafusion::logical_expr::{Expr, ExprSchemable, Operator, binary_expr};

use crate::algebra::expr::{as_column, as_comparison, column};
use crate::algebra::{ColumnTable, Rel};
use alula_core::error::Result;

pub(super) fn compare_with_extremes(node: &mut Rel, columns: &mut ColumnTable) -> Result<()> {
    use Operator::*;
    let Rel::Join(join) = node else { return Ok(()) };
    if join.kind.gives_right_columns() || join.right.has_at_most_one_row() {
        return Ok(());
    }
    let on_right = join.right.output_set();
    let tests = join.conditions.iter().chain(&join.comparison).map(|it| as_comparison(it, |id| on_right.contains(id)));
    let Some(mut keys) = tests.collect::<Option<Vec<_>>>() else { return Ok(()) };
    // The comparison comes last. The other conditions are tested on each group's keys.
    let is_inequality = |operator| !matches!(operator, Eq | IsNotDistinctFrom);
    let Some(position) = keys.iter().rposition(|test| is_inequality(test.operator)) else { return Ok(()) };
    let inequality = keys.remove(position);
    let is_three_valued = !join.comparison.is_empty();
    if is_three_valued && (position != join.conditions.len() || join.comparison.len() > 1) {
        return Ok(());
    }
    // Within a join's key, a search for a different value mostly ends at once, and a second inequality leaves little
    // to group.
    let equalities = keys.iter().filter(|key| !is_inequality(key.operator)).count();
    let is_worthwhile = equalities == 0 || inequality.operator != NotEq && equalities == keys.len();
    let data_type = inequality.right.get_type(columns)?;
    if !is_worthwhile || !has_extremes(&data_type) {
        return Ok(());
    }

    let (mut items, mut group_keys, mut conditions) = (Vec::new(), Vec::new(), Vec::new());
    let mut group_by = |name: &str, key: Expr| -> Result<Expr> {
        let id = match as_column(&key) {
            Some(id) => id.clone(),
            None => items.push_mut(columns.add_item(name, key)?).id.clone(),
        };
        if !group_keys.contains(&id) {
            group_keys.push(id.clone());
        }
        Ok(column(&id))
    };
    for key in keys {
        conditions.push(binary_expr(key.left.clone(), key.operator, group_by("key", key.right.clone())?));
    }
    if is_three_valued {
        group_by("is_null", inequality.right.clone().is_null())?;
    }
    let are_ascending: &[bool] = match inequality.operator {
        Lt | LtEq => &[false],
        Gt | GtEq => &[true],
        _ => &[true, false],
    };
    let call = |is_ascending: &bool| extreme(inequality.right, *is_ascending);
    let calls = are_ascending.iter().map(|it| columns.add_item("extreme", call(it))).collect::<Result<Vec<_>>>()?;
    let tests = calls.iter().map(|call| binary_expr(inequality.left.clone(), inequality.operator, column(&call.id)));
    let test = Vec::from_iter(tests.reduce(Expr::or));

    (join.conditions, join.comparison) =
        if is_three_valued { (conditions, test) } else { ([conditions, test].concat(), Vec::new()) };
    join.right.replace(|right| right.map(items).aggregate(group_keys, calls));
    Ok(())
}

/// The call that gives the first value that is not NULL, in a sort of a type that `has_extremes`.
pub(super) fn extreme(value: &Expr, is_ascending: bool) -> Expr {
    if is_ascending { min(value.clone()) } else { max(value.clone()) }
}

/// Whether `min` and `max` order its values as `<` does.
pub(super) fn has_extremes(data_type: &DataType) -> bool {
    data_type.is_numeric() || data_type.is_string() || data_type.is_temporal()
}
