//! Reads the fields of a struct as columns of their own. The scan then decodes only those fields, and prunes by them.
//!
//! ```sql
//! SELECT device.version FROM t WHERE device.os = 'ios'
//! -- becomes
//! SELECT "device.version" FROM t WHERE "device.os" = 'ios'
//! ```
//!
//! It applies to fields that are not nested themselves, of a struct that comes from a table of files and is no grouping
//! key.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::catalog::TableProvider;
use datafusion::logical_expr::{Expr, cast};

use crate::algebra::expr::{self, as_column, column};
use crate::algebra::{ColumnTable, Id, Rel, Scan};
use alula_core::scan::{FieldPath, OpenTable};

/// A column, and the position of a field at each level.
type Access = (Id, FieldPath);

/// Returns whether it has changed anything.
pub(super) fn read_fields_alone(tree: &mut Rel, columns: &mut ColumnTable) -> bool {
    let mut wanted: HashMap<Id, Vec<FieldPath>> = HashMap::new();
    tree.for_each_node(&mut |node| {
        for expr in node.exprs() {
            expr::for_each_part(expr, |part| {
                if let Some(((id, path), _)) = as_access(part, columns).filter(|(_, found)| !found.is_nested()) {
                    wanted.entry(id).or_default().push(path);
                }
            });
        }
    });
    if wanted.is_empty() {
        return false;
    }
    // Above an aggregate there are only its keys.
    tree.for_each_node(&mut |node| {
        if let Rel::Aggregate(aggregate) = node {
            wanted.retain(|id, _| !aggregate.keys.contains(id));
        }
    });
    let mut new_ids = HashMap::new();
    tree.for_each_node_mut(&mut |node| {
        if let Rel::Scan(scan) = node {
            add_fields(scan, &wanted, &mut new_ids, columns);
        }
    });
    let replacement = |part: &Expr| {
        let (access, data_type) = as_access(part, columns)?;
        let id = new_ids.get(&access)?;
        Some(if columns.type_of(id) == data_type { column(id) } else { cast(column(id), data_type.clone()) })
    };
    tree.for_each_node_mut(&mut |node| {
        node.exprs_mut().into_iter().for_each(|it| expr::replace_parts(it, replacement))
    });
    !new_ids.is_empty()
}

/// With the type of what it finds.
fn as_access<'a>(expr: &Expr, columns: &'a ColumnTable) -> Option<(Access, &'a DataType)> {
    let Expr::ScalarFunction(call) = expr else { return None };
    let (operand, names) = call.args.split_first().filter(|_| call.name() == "get_field")?;
    let ((id, mut path), mut data_type) = match as_column(operand) {
        Some(id) => ((id.clone(), Vec::new()), columns.type_of(id)),
        None => as_access(operand, columns)?,
    };
    for name in names {
        let DataType::Struct(fields) = data_type else { return None };
        let (position, field) = fields.find(name.as_literal()?.try_as_str()??)?;
        path.push(position);
        data_type = field.data_type();
    }
    Some(((id, path), data_type))
}

fn add_fields(
    scan: &mut Scan,
    wanted: &HashMap<Id, Vec<FieldPath>>,
    new_ids: &mut HashMap<Access, Id>,
    columns: &mut ColumnTable,
) {
    let Some(mut table) = scan.table.downcast_ref::<OpenTable>().cloned() else { return };
    let own_columns = scan.columns.len();
    for position in 0..own_columns {
        let id = scan.columns[position].clone();
        for path in wanted.get(&id).into_iter().flatten() {
            if let Some(field) = table.add_field(position, path) {
                let new_id = columns.add_field(&field);
                scan.columns.push(new_id.clone());
                new_ids.insert((id.clone(), path.clone()), new_id);
            }
        }
    }
    if scan.columns.len() > own_columns {
        scan.table = Arc::new(table) as Arc<dyn TableProvider>;
    }
}
