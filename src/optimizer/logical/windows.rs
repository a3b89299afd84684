//! Brings window functions into the form that the operators handle: keys are columns, and filters are in the arguments.
//!
//! A key that is an expression would be computed three times, to partition, sort and compare. DataFusion may also fail
//! to see that the rows are sorted by it. And our window operator cannot run a call that has a `FILTER`.
//!
//! ```sql
//! SELECT sum(x) FILTER (WHERE p) OVER (PARTITION BY a + b) FROM t
//! -- becomes
//! SELECT sum(CASE WHEN p THEN x END) OVER (PARTITION BY k) FROM (SELECT *, a + b AS k FROM t)
//! ```
//!
//! It applies to every window. A filter moves only for the aggregates that skip NULLs, and for `array_agg`.

use datafusion::functions::core::expr_fn::r#struct;
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::expr::NullTreatment;

use crate::algebra::expr::{choose, column};
use crate::algebra::{ColumnTable, Item, Rel};
use alula_core::error::Result;
use alula_core::exec::aggregate::takes_filter_as_nulls;
use alula_core::kernels::nulls::FIRST_FIELDS;

pub(super) fn compute_keys_first(node: &mut Rel, columns: &mut ColumnTable) -> Result<()> {
    let Rel::Window { input, calls } = node else { return Ok(()) };
    let mut computed: Vec<Item> = Vec::new();
    let results = calls.iter_mut().filter_map(|call| collect_without_filter(call, columns).transpose());
    let results = results.collect::<Result<_>>()?;
    for call in calls {
        let Expr::WindowFunction(call) = &mut call.expr else { continue };
        let params = &mut call.params;
        let skips_nulls = takes_filter_as_nulls(call.fun.name());
        if let Some((filter, argument)) = params.filter.take_if(|_| skips_nulls).zip(params.args.first_mut()) {
            *argument = choose(*filter, std::mem::take(argument), None);
        }
        params.partition_by.retain(|key| key.as_literal().is_none());
        let keys = params.partition_by.iter_mut().chain(params.order_by.iter_mut().map(|key| &mut key.expr));
        for key in keys.filter(|key| !matches!(key, Expr::Column(_) | Expr::Literal(..))) {
            if computed.iter().all(|item| item.expr != *key) {
                computed.push(columns.add_item("key", key.clone())?);
            }
            *key = computed.iter().find(|item| item.expr == *key).map(|item| column(&item.id)).unwrap_or_default();
        }
    }
    input.replace(|input| input.map(computed));
    node.replace(|windows| windows.map(results));
    Ok(())
}

/// `array_agg` keeps NULLs, so each value that passes its filter is put into a struct. Returns what takes them out.
fn collect_without_filter(Item { id, expr }: &mut Item, columns: &mut ColumnTable) -> Result<Option<Item>> {
    let Expr::WindowFunction(call) = expr else { return Ok(None) };
    let is_collecting = call.fun.name() == "array_agg";
    let Some(filter) = call.params.filter.take_if(|_| is_collecting) else { return Ok(None) };
    let value = std::mem::take(&mut call.params.args[0]);
    if call.params.null_treatment.replace(NullTreatment::IgnoreNulls) == Some(NullTreatment::IgnoreNulls) {
        call.params.args[0] = choose(*filter, value, None);
        return Ok(None);
    }
    call.params.args[0] = choose(*filter, r#struct(vec![value]), None);
    let structs = columns.add_item(id, std::mem::take(expr))?;
    let values = FIRST_FIELDS.call_as(column(&structs.id), columns.type_of(id))?;
    *expr = structs.expr;
    Ok(Some(Item { id: std::mem::replace(id, structs.id), expr: values }))
}
