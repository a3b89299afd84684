//! A key that is constant, or computed from other keys, splits no group. It is computed once for each group instead.
//!
//! ```sql
//! SELECT a, a + 1, count(*) FROM t GROUP BY a, a + 1
//! -- becomes
//! SELECT a, a + 1, n FROM (SELECT a, count(*) AS n FROM t GROUP BY a)
//! ```
//!
//! It applies to an aggregate without grouping sets, as long as one of its keys is a plain column.

use crate::algebra::expr::{any_column, columns_of};
use crate::algebra::{Aggregate, ColumnTable, Id, Item, Rel};
use alula_core::error::Result;
use alula_core::kernels::equality::has_equal_forms;

pub(super) fn drop_derived_keys(node: &mut Rel, columns: &mut ColumnTable) -> Result<()> {
    let Rel::Aggregate(Aggregate { input, keys, sets: None, calls }) = node else { return Ok(()) };
    let Rel::Map { input: rows, items } = &mut **input else { return Ok(()) };
    // Without any key, there would be a row even for no input.
    if keys.iter().all(|key| items.iter().any(|item| item.id == *key)) {
        return Ok(());
    }
    let arguments = columns_of(calls.iter().map(|call| &call.expr));
    // The floats or intervals of one group may differ in form.
    let is_exact_key = |id: &Id| keys.contains(id) && !has_equal_forms(columns.type_of(id));
    let is_derived = |item: &mut Item| {
        let is_only_a_key = keys.contains(&item.id) && !arguments.contains(item.id.as_str());
        is_only_a_key && !item.expr.is_volatile() && !any_column(&item.expr, |id| !is_exact_key(id))
    };
    let derived: Vec<_> = items.extract_if(.., is_derived).collect();
    keys.retain(|key| derived.iter().all(|item| item.id != *key));
    **input = rows.take().map(std::mem::take(items));
    node.replace(|groups| groups.map(derived));
    Ok(())
}
