//! Sorts the distinct values of `array_agg` and `string_agg` after they are collected.
//!
//! ```sql
//! SELECT string_agg(DISTINCT s, ',' ORDER BY s DESC) FROM t
//! -- becomes
//! SELECT array_to_string(array_sort(array_agg(DISTINCT s) IGNORE NULLS, 'DESC', 'NULLS FIRST'), ',') FROM t
//! ```
//!
//! DataFusion reverses a call's order to share a sort of the input, and forgets to turn distinct values round again.
//! So the rewrite applies to the calls that have both `DISTINCT` and `ORDER BY`.

use datafusion::functions_nested::expr_fn::{array_sort, array_to_string};
use datafusion::logical_expr::expr::NullTreatment;
use datafusion::logical_expr::{Expr, ExprSchemable, cast, lit};

use crate::algebra::expr::column;
use crate::algebra::{Aggregate, ColumnTable, Item, Rel};
use alula_core::error::Result;
use alula_core::exec::aggregate::array_agg;

/// Returns what is left to compute above the aggregate.
pub(super) fn sort_afterwards(node: &mut Rel, columns: &mut ColumnTable) -> Result<Vec<Item>> {
    let Rel::Aggregate(Aggregate { calls, .. }) = node else { return Ok(Vec::new()) };
    calls.iter_mut().filter_map(|call| split_call(call, columns).transpose()).collect()
}

fn split_call(Item { id, expr }: &mut Item, columns: &mut ColumnTable) -> Result<Option<Item>> {
    let Expr::AggregateFunction(call) = expr else { return Ok(None) };
    let params = &mut call.params;
    let key = match &params.order_by[..] {
        [key] if params.distinct && params.args.first() == Some(&key.expr) => key.clone(),
        _ => return Ok(None),
    };
    let separator = match (call.func.name(), &params.args[..]) {
        ("array_agg", _) => None,
        ("string_agg", [_, Expr::Literal(separator, _)]) => {
            params.null_treatment = Some(NullTreatment::IgnoreNulls);
            Some(lit(separator.try_as_str().flatten().unwrap_or_default()))
        }
        _ => return Ok(None),
    };
    params.args.truncate(1);
    params.order_by.clear();
    call.func = array_agg();

    let set = columns.add_item(id, std::mem::take(expr))?;
    let direction = if key.asc { "ASC" } else { "DESC" };
    let nulls = if key.nulls_first { "NULLS FIRST" } else { "NULLS LAST" };
    let mut value = array_sort(column(&set.id), lit(direction), lit(nulls));
    if let Some(separator) = separator {
        value = array_to_string(value, separator);
    }
    if value.get_type(columns)? != *columns.type_of(id) {
        value = cast(value, columns.type_of(id).clone());
    }
    *expr = set.expr;
    Ok(Some(Item { id: std::mem::replace(id, set.id), expr: value }))
}
