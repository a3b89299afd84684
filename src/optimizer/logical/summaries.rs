//! Answers `count`, `min` and `max` from a table's summary, where only partition columns filter and group its rows.
//!
//! ```sql
//! SELECT day, count(*), max(b) FROM t WHERE day > '2024-01-01' GROUP BY day
//! -- becomes
//! SELECT day, sum(rows), max(b) FROM (the bounds and counts in t's footers) WHERE day > '2024-01-01' GROUP BY day
//! ```

use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::logical_expr::{Expr, lit};

use crate::algebra::expr::{self, as_aggregate, choose, column};
use crate::algebra::{Aggregate, ColumnTable, Id, Item, Rel, Scan};
use alula_core::error::Result;
use alula_core::exec::aggregate::sum;
use alula_core::kernels::equality::has_equal_forms;
use alula_core::scan::{OpenTable, Part};

pub(super) fn use_summary(node: &mut Rel, columns: &mut ColumnTable) -> Result<()> {
    let Rel::Aggregate(aggregate @ Aggregate { sets: None, .. }) = node else { return Ok(()) };
    let Some(Summary { table, parts, counted }) = summary_for(aggregate) else { return Ok(()) };
    let mut rows = &mut *aggregate.input;
    while let Rel::Filter { input, .. } | Rel::Map { input, .. } = rows {
        rows = input;
    }
    let Rel::Scan(scan) = rows else { return Ok(()) };
    let schema = table.schema();
    let id_of = |(part, field): (&Part, _)| match part {
        Part::Key(column) | Part::Bounds(column) => scan.columns[*column].clone(),
        Part::Count(_) => columns.add_field(field),
    };
    scan.columns = parts.iter().zip(schema.fields()).map(id_of).collect();
    scan.table = Arc::new(table);

    let mut counts = Vec::new();
    for (call, counted) in aggregate.calls.iter_mut().zip(counted) {
        let Some(part) = counted else { continue };
        let total = columns.add_item(&call.id, sum(column(&scan.columns[part])))?;
        // The sum of no rows is NULL, but their count is zero.
        let expr = choose(column(&total.id).is_null(), lit(0_i64), Some(column(&total.id)));
        counts.push(Item { id: std::mem::replace(call, total).id, expr });
    }
    node.replace(|groups| groups.map(counts));
    Ok(())
}

struct Summary {
    table: OpenTable,
    /// Its columns.
    parts: Vec<Part>,
    /// For each call, the column that it adds up, if it is a count.
    counted: Vec<Option<usize>>,
}

/// The scan below some filters and computed columns, whose expressions are added to `exprs`.
fn scan_below<'a>(rel: &'a Rel, exprs: &mut Vec<&'a Expr>) -> Option<&'a Scan> {
    match rel {
        Rel::Scan(scan) => Some(scan),
        Rel::Filter { input, .. } | Rel::Map { input, .. } => {
            exprs.extend(rel.exprs());
            scan_below(input, exprs)
        }
        _ => None,
    }
}

fn summary_for(aggregate: &Aggregate) -> Option<Summary> {
    let mut exprs = Vec::new();
    let scan = scan_below(&aggregate.input, &mut exprs)?;
    let table = scan.table.downcast_ref::<OpenTable>().filter(|table| table.can_be_summarized())?;
    let is_special =
        |expr: &&Expr| expr.is_volatile() || expr::any_part(expr, |part| expr::as_scalar_subquery(part).is_some());
    if exprs.iter().any(is_special) {
        return None;
    }
    let mut used = expr::columns_of(exprs);
    used.extend(aggregate.keys.iter().map(Id::as_str));
    let keys = (0..scan.columns.len()).filter(|column| used.contains(scan.columns[*column].as_str()));
    let mut parts: Vec<_> =
        keys.map(|column| table.is_partition(column).then_some(Part::Key(column))).collect::<Option<_>>()?;
    let mut position_of = |part: Part| {
        let as_key = part.column().filter(|_| matches!(part, Part::Bounds(_))).map(Part::Key);
        parts.iter().position(|known| *known == part || Some(*known) == as_key).unwrap_or_else(|| {
            parts.push(part);
            parts.len() - 1
        })
    };

    let (schema, mut counted) = (table.schema(), Vec::new());
    for call in &aggregate.calls {
        let call = as_aggregate(&call.expr)?;
        let is_bare = !call.params.distinct && call.params.filter.is_none() && call.params.order_by.is_empty();
        let column = match call.params.args.as_slice() {
            [Expr::Literal(value, _)] if is_bare && !value.is_null() => None,
            [Expr::Column(column)] if is_bare => Some(scan.columns.iter().position(|id| *id == column.name)?),
            _ => return None,
        };
        counted.push(match (call.func.name(), column.map(|column| (column, schema.field(column).data_type()))) {
            (_, Some((_, data_type))) if data_type.is_nested() => return None,
            ("count", _) => Some(position_of(Part::Count(column))),
            ("min" | "max", Some((column, data_type))) if !has_equal_forms(data_type) => {
                position_of(Part::Bounds(column));
                None
            }
            _ => return None,
        });
    }
    Some(Summary { table: table.summary(parts.clone()), parts, counted })
}
