//! Makes arithmetic on integers and decimals, and casts to them, fail where they would overflow.
//!
//! Ranks are unsigned, and so is a difference of two. A negative one is an overflow only if it is needed in that type:
//!
//! ```sql
//! SELECT count(*) FROM (SELECT rank() OVER v - rank() OVER w AS island FROM t) GROUP BY island
//! ```

use std::collections::HashSet;

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::binary::BinaryTypeCoercer;
use datafusion::logical_expr::{BinaryExpr, Cast, Expr, ExprSchemable, Operator, binary_expr, cast, lit};

use crate::algebra::expr::{as_column, for_each_column};
use crate::algebra::{BoundQuery, ColumnTable, Id, Rel};
use alula_core::error::Result;
use alula_core::kernels::casts::{self, CAST, TRY_CAST};
use alula_core::kernels::numbers::{ADD, MULTIPLY, SHIFT_COUNT, SUBTRACT, scale_of, wide_decimal_for};

/// It holds any integer.
pub(in crate::optimizer::logical) const WIDE_INTEGER: DataType = DataType::Decimal128(20, 0);

/// For one node, whose operands have been checked.
pub(super) fn check(expr: Expr, columns: &ColumnTable) -> Result<Expr> {
    use Operator::{BitwiseShiftLeft, BitwiseShiftRight, Minus, Multiply, Plus};
    Ok(match expr {
        // One operand tells the kind of both, and a long chain has its short one on the right.
        Expr::BinaryExpr(BinaryExpr { left, op: op @ (Plus | Minus | Multiply), right })
            if scale_of(&right.get_type(columns)?).is_some() =>
        {
            let kernel = match op {
                Plus => ADD,
                Minus => SUBTRACT,
                _ => MULTIPLY,
            };
            kernel.call([*left, *right])
        }
        // DataFusion computes a number of days, but its analysis of a filter expects a duration, and fails.
        Expr::BinaryExpr(BinaryExpr { left, op: Minus, right })
            if right.get_type(columns)? == DataType::Date32 && left.get_type(columns)? == DataType::Date32 =>
        {
            SUBTRACT.call([cast(*left, DataType::Int64), cast(*right, DataType::Int64)])
        }
        Expr::BinaryExpr(binary @ BinaryExpr { op: Operator::Modulo, .. }) => widen_remainder(binary, columns)?,
        Expr::BinaryExpr(BinaryExpr { left, op: op @ (BitwiseShiftLeft | BitwiseShiftRight), right }) => {
            binary_expr(*left, op, SHIFT_COUNT.call([*right]))
        }
        Expr::Negative(operand) => match operand.get_type(columns)? {
            integer if integer.is_integer() => SUBTRACT.call([lit(ScalarValue::new_zero(&integer)?), *operand]),
            _ => Expr::Negative(operand),
        },
        Expr::Cast(cast) => check_cast(cast, columns)?,
        Expr::TryCast(cast) if casts::is_ours(&cast.expr.get_type(columns)?, cast.field.data_type()) => {
            TRY_CAST.call_as(*cast.expr, cast.field.data_type())?
        }
        other => other,
    })
}

/// Arrow brings two decimals to one scale, which they may not fit, though their remainder does.
fn widen_remainder(remainder: BinaryExpr, columns: &ColumnTable) -> Result<Expr> {
    let divisor = remainder.right.get_type(columns)?;
    if !matches!(divisor, DataType::Decimal128(..)) {
        return Ok(Expr::BinaryExpr(remainder));
    }
    let types = [remainder.left.get_type(columns)?, divisor];
    let Some(wide) = wide_decimal_for(&types) else { return Ok(Expr::BinaryExpr(remainder)) };
    let result = BinaryTypeCoercer::new(&types[0], &remainder.op, &types[1]).get_result_type()?;
    CAST.call_as(cast(*remainder.left, wide.clone()) % cast(*remainder.right, wide), &result)
}

fn check_cast(Cast { expr: mut operand, field }: Cast, columns: &ColumnTable) -> Result<Expr> {
    let to = field.data_type();
    if to.is_numeric()
        && !to.is_unsigned_integer()
        && let Expr::ScalarFunction(call) = &mut *operand
        && SUBTRACT.is_named(call.name())
        && call.args[1].get_type(columns)?.is_unsigned_integer()
    {
        call.args.iter_mut().for_each(widen);
    }
    if casts::is_ours(&operand.get_type(columns)?, to) {
        return CAST.call_as(*operand, to);
    }
    Ok(Expr::Cast(Cast { expr: operand, field }))
}

fn widen(integer: &mut Expr) {
    *integer = cast(std::mem::take(integer), WIDE_INTEGER);
}

/// Makes it signed, if it is a difference of unsigned integers.
fn widen_difference(expr: &mut Expr, columns: &ColumnTable) -> bool {
    let Some(difference) = as_unsigned_difference(expr, columns) else { return false };
    [&mut *difference.left, &mut *difference.right].into_iter().for_each(widen);
    true
}

fn as_unsigned_difference<'a>(expr: &'a mut Expr, columns: &ColumnTable) -> Option<&'a mut BinaryExpr> {
    let Expr::BinaryExpr(binary @ BinaryExpr { op: Operator::Minus, .. }) = expr else { return None };
    binary.right.get_type(columns).is_ok_and(|it| it.is_unsigned_integer()).then_some(binary)
}

/// A key only groups or orders rows, so its type is free.
pub(super) fn widen_differences_in_keys(query: &mut BoundQuery) -> Result<()> {
    let values = used_as_values(query);
    let subplans = query.subplans.iter_mut().map(|subplan| &mut subplan.rel);
    let (columns, mut widened) = (&query.columns, Vec::new());
    for tree in subplans.chain([&mut query.root]) {
        tree.for_each_node_mut(&mut |node| match node {
            Rel::Map { items, .. } => {
                for item in items.iter_mut().filter(|item| !values.contains(&item.id)) {
                    if widen_difference(&mut item.expr, columns) {
                        widened.push(item.clone());
                    }
                }
            }
            Rel::Sort { keys, .. } => keys.iter_mut().for_each(|key| _ = widen_difference(&mut key.expr, columns)),
            Rel::Window { calls, .. } => {
                for call in calls {
                    let Expr::WindowFunction(call) = &mut call.expr else { continue };
                    call.params.partition_by.iter_mut().for_each(|key| _ = widen_difference(key, columns));
                }
            }
            _ => {}
        });
    }
    for item in widened {
        query.columns.set_type(&item.id, item.expr.get_type(&query.columns)?);
    }
    Ok(())
}

/// The columns with any use but as a whole key of a group, a partition or a sort.
fn used_as_values(query: &BoundQuery) -> HashSet<Id> {
    let outputs = query.subplans.iter().flat_map(|subplan| &subplan.columns).chain(&query.outputs);
    let mut used: HashSet<&Id> = outputs.collect();
    for tree in query.trees() {
        tree.for_each_node(&mut |node| {
            let mut values = Vec::new();
            match node {
                Rel::Aggregate(_) => values = node.exprs(),
                Rel::Sort { .. } => values.extend(node.exprs().into_iter().filter(|key| as_column(key).is_none())),
                Rel::Window { .. } => {
                    for call in node.exprs() {
                        let Expr::WindowFunction(call) = call else { continue };
                        let params = &call.params;
                        values.extend(params.args.iter().chain(params.filter.as_deref()));
                        values.extend(params.order_by.iter().map(|key| &key.expr));
                        values.extend(params.partition_by.iter().filter(|key| as_column(key).is_none()));
                    }
                }
                _ => node.for_each_use(&mut |id| _ = used.insert(id)),
            }
            values.into_iter().for_each(|value| for_each_column(value, |id| _ = used.insert(id)));
        });
    }
    used.into_iter().cloned().collect()
}
