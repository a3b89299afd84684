//! Values of one SQL type that Arrow lays out differently, such as a `TIME` in seconds and one in microseconds.
//!
//! Files choose the layout, so users cannot see it. DataFusion refuses some of these pairs where they meet.

use arrow::datatypes::{DataType, IntervalUnit, TimeUnit};
use datafusion::logical_expr::{BinaryExpr, Expr, Operator, WindowFunctionDefinition, cast};

use super::floats::type_of;
use crate::algebra::expr::compared_operands;

/// A layout that holds all the values, unless they have one already or are of several SQL types.
pub(super) fn common_layout(types: &[DataType]) -> Option<DataType> {
    use DataType::*;
    let known: Vec<_> = types.iter().filter(|it| !it.is_null()).collect();
    let are_all = |test: fn(&DataType) -> bool| known.iter().all(|it| test(it));
    if known.iter().all(|it| *it == known[0]) {
        None
    } else if are_all(|it| matches!(it, Time32(_) | Time64(_))) {
        Some(Time64(TimeUnit::Nanosecond))
    } else if are_all(|it| matches!(it, Interval(_) | Duration(_))) {
        Some(Interval(IntervalUnit::MonthDayNano))
    } else if are_all(DataType::is_binary) {
        [BinaryView, LargeBinary].into_iter().find(|it| types.contains(it)).or(Some(Binary))
    } else {
        None
    }
}

/// Casts the operands of one node.
pub(super) fn align_layouts(expr: &mut Expr) {
    align(compared_operands(expr));
    match expr {
        Expr::Case(case) => {
            let results = case.when_then_expr.iter_mut().map(|(_, result)| result).chain(&mut case.else_expr);
            align(results.map(|result| &mut **result).collect());
        }
        Expr::ScalarFunction(call) => match call.func.name() {
            "coalesce" | "greatest" | "least" | "make_array" | "nullif" | "nvl" => {
                align(call.args.iter_mut().collect())
            }
            "nvl2" => align(call.args.iter_mut().skip(1).collect()),
            _ => {}
        },
        // DataFusion would give the result the fixed length of an operand.
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::StringConcat, right }) => {
            for operand in [left, right] {
                if matches!(type_of(operand), DataType::FixedSizeBinary(_)) {
                    **operand = cast(std::mem::take(&mut **operand), DataType::Binary);
                }
            }
        }
        _ => {}
    }
}

/// DataFusion strings together the dictionaries of all batches and groups, until they are too long for their keys.
pub(super) fn decode_aggregated_dictionaries(expr: &mut Expr) {
    let operands: Vec<_> = match expr {
        Expr::AggregateFunction(call) => {
            call.params.args.iter_mut().chain(call.params.order_by.iter_mut().map(|key| &mut key.expr)).collect()
        }
        Expr::WindowFunction(call) if matches!(call.fun, WindowFunctionDefinition::AggregateUDF(_)) => {
            call.params.args.iter_mut().collect()
        }
        _ => return,
    };
    for operand in operands {
        if let DataType::Dictionary(_, entries) = type_of(operand) {
            *operand = cast(std::mem::take(operand), *entries);
        }
    }
}

fn align(operands: Vec<&mut Expr>) {
    let types: Vec<_> = operands.iter().map(|operand| type_of(operand)).collect();
    let Some(layout) = common_layout(&types) else { return };
    for (operand, _) in operands.into_iter().zip(types).filter(|(_, own)| *own != layout) {
        *operand = cast(std::mem::take(operand), layout.clone());
    }
}
