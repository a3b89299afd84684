//! Brings window functions into the form that the operators handle: keys are columns, and few functions have a filter.
//!
//! A key that is an expression would be computed three times, to partition, sort and compare. DataFusion may also
//! fail to see that the rows are sorted by it.

use datafusion::logical_expr::Expr;

use crate::algebra::expr::{choose, column, ignores_nulls};
use crate::algebra::{ColumnTable, Item, Rel};
use crate::error::Result;

pub(super) fn compute_keys_first(node: &mut Rel, columns: &mut ColumnTable) -> Result<()> {
    let Rel::Window { input, calls } = node else { return Ok(()) };
    let mut computed: Vec<Item> = Vec::new();
    for call in calls {
        let Expr::WindowFunction(call) = &mut call.expr else { continue };
        let params = &mut call.params;
        let skips_nulls = ignores_nulls(call.fun.name())
            || ["bool_", "bit_", "string_agg", "covar", "corr", "regr_"]
                .iter()
                .any(|it| call.fun.name().starts_with(it));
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
    Ok(())
}
