//! A decimal becomes a float where it meets one, and in a division, as in DuckDB.
//!
//! DataFusion would make the float a `DECIMAL(30, 15)`, so that `ratio > 0.5` fails on NaN and takes 1e-20 for zero.
//! And it would cut `1.0 / 300000` off after five places, at zero.

use arrow::datatypes::DataType;
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::{Expr, ExprSchemable, Operator, cast, lit};

use super::coerce::{Bound, NO_COLUMNS, takes_these_types};
use crate::algebra::expr::replace_parts;

/// A float tells all decimals of so many digits apart.
const EXACT_DIGITS: u8 = 15;

/// The items of these functions' lists meet no other argument, and so keep their type.
const KEEP_LISTS_APART: [&str; 5] = ["array_to_string", "arrays_zip", "cast_to_type", "map", "try_cast_to_type"];

pub(super) fn type_of(operand: &Expr) -> DataType {
    operand.get_type(&*NO_COLUMNS).unwrap_or(DataType::Null)
}

/// Casts the operands of one node.
pub(super) fn prefer_floats(expr: &mut Expr) {
    match expr {
        Expr::BinaryExpr(binary) if binary.op == Operator::Divide => {
            let operands = [&mut *binary.left, &mut *binary.right];
            if operands.iter().any(|operand| type_of(operand).is_decimal()) {
                for operand in operands.into_iter().filter(|operand| type_of(operand).is_numeric()) {
                    *operand = cast(std::mem::take(operand), DataType::Float64);
                }
            }
        }
        Expr::BinaryExpr(binary) if !binary.op.is_logic_operator() => unify(vec![&mut binary.left, &mut binary.right]),
        Expr::Between(between) => unify(vec![&mut between.expr, &mut between.low, &mut between.high]),
        Expr::InList(list) => unify(list.list.iter_mut().chain([&mut *list.expr]).collect()),
        // The fields of a struct do not meet, so one is not cast at the cost of its digits.
        Expr::ScalarFunction(call) if matches!(call.name(), "struct" | "named_struct") => {
            convert(without_decimal_lists(call), |it| matches!(it, DataType::Decimal128(..=EXACT_DIGITS, _)));
        }
        Expr::ScalarFunction(call) => {
            let lists_meet = !KEEP_LISTS_APART.contains(&call.name());
            unify(if lists_meet { call.args.iter_mut().collect() } else { without_decimal_lists(call) });
            if refuses_decimals(call) {
                cast_each(call.args.iter_mut().collect(), DataType::is_decimal, &DataType::Float64);
            }
        }
        Expr::Case(case) => {
            let (tests, results): (Vec<_>, Vec<_>) =
                case.when_then_expr.iter_mut().map(|(test, result)| (&mut **test, &mut **result)).unzip();
            if let Some(subject) = case.expr.as_deref_mut() {
                unify(tests.into_iter().chain([subject]).collect());
            }
            let results = results.into_iter().chain(case.else_expr.as_deref_mut()).collect();
            convert(results, |data_type| data_type.is_decimal() || data_type.is_integer());
        }
        _ => {}
    }
}

fn without_decimal_lists(call: &mut ScalarFunction) -> Vec<&mut Expr> {
    let is_decimal_list = |data_type: DataType| data_type.is_list() && item_type(&data_type).is_decimal();
    call.args.iter_mut().filter(|argument| !is_decimal_list(type_of(argument))).collect()
}

/// Such as `array_has([1, 2], 1.5)`, which does take a float.
fn refuses_decimals(call: &ScalarFunction) -> bool {
    call.args.iter().any(|argument| item_type(&type_of(argument)).is_decimal()) && !takes_these_types(call)
}

/// In the generated name of a function on lists that takes its decimals as floats, they stand as text.
pub(super) fn name_decimals_for_lists(call: &Expr, operands: &mut [Bound]) {
    let Expr::ScalarFunction(call) = call else { return };
    if operands.iter().any(|operand| operand.data_type().is_list()) && refuses_decimals(call) {
        for operand in operands {
            replace_parts(&mut operand.written, |part| {
                let decimal = part.as_literal().filter(|value| value.data_type().is_decimal())?;
                decimal.cast_to(&DataType::Utf8).ok().map(|text| cast(lit(text), DataType::Float64))
            });
        }
    }
}

fn unify(operands: Vec<&mut Expr>) {
    convert(operands, DataType::is_decimal);
}

fn item_type(data_type: &DataType) -> &DataType {
    if let DataType::List(item) = data_type { item.data_type() } else { data_type }
}

/// If any operand is a float or a list of floats, casts the values and lists of the types that `gives_way` names.
fn convert(operands: Vec<&mut Expr>, gives_way: fn(&DataType) -> bool) {
    let types: Vec<_> = operands.iter().map(|operand| type_of(operand)).collect();
    let floats = types.iter().map(item_type).filter(|data_type| data_type.is_floating());
    if let Some(float) = floats.max_by_key(|data_type| data_type.primitive_width()) {
        cast_each(operands, gives_way, float);
    }
}

fn cast_each(operands: Vec<&mut Expr>, gives_way: fn(&DataType) -> bool, float: &DataType) {
    for operand in operands {
        let data_type = &type_of(operand);
        if gives_way(data_type) {
            *operand = cast(std::mem::take(operand), float.clone());
        } else if item_type(data_type).is_decimal() && gives_way(item_type(data_type)) {
            *operand = cast(std::mem::take(operand), DataType::new_list(float.clone(), true));
        }
    }
}
