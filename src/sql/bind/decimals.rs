//! Gives a decimal more digits where DataFusion's type has too few for a value on the way to the result.

use std::sync::Arc;

use arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr, cast};

use super::coerce::Bound;
use super::floats;
use crate::algebra::expr::compared_operands;
use alula_core::kernels::numbers::wide_decimal_for;

/// DataFusion compares decimals in 38 digits, even if one has more before the point and another more after it.
pub(super) fn widen_compared_decimals(expr: &mut Expr) {
    let operands = compared_operands(expr);
    let types: Vec<_> = operands.iter().map(|it| floats::type_of(it)).filter(|it| !it.is_null()).collect();
    if let Some(wide) = wide_decimal_for(&types) {
        operands.into_iter().for_each(|operand| *operand = cast(std::mem::take(operand), wide.clone()));
    }
}

/// `ceil` and `floor` keep a decimal's type, and a literal's has no digit to spare: `ceil(9.5)` needs one more.
pub(super) fn widen_rounded_literal(expr: &mut Expr) {
    if let Expr::ScalarFunction(call) = expr
        && let [Expr::Literal(ScalarValue::Decimal128(Some(value), precision, scale @ 0..), _)] = &mut call.args[..]
        && *precision < DECIMAL128_MAX_PRECISION
    {
        let last_whole = 10_i128.pow((*precision).into()) - 10_i128.pow(scale.unsigned_abs().into());
        let name = call.func.name();
        *precision += u8::from(name == "ceil" && *value > last_whole || name == "floor" && *value < -last_whole);
    }
}

/// So does that of a column. It gets one if the `node` compares or casts it, since its type is then not seen.
pub(super) fn widen_rounded_operands(node: &mut Expr, operands: &mut [Bound]) {
    if !matches!(node, Expr::Cast(_) | Expr::TryCast(_)) && compared_operands(node).is_empty() {
        return;
    }
    for Bound { expr, field, .. } in operands {
        if let (Expr::ScalarFunction(call), DataType::Decimal128(precision, scale)) = (expr, field.data_type())
            && matches!(call.name(), "ceil" | "floor")
            && *precision < DECIMAL128_MAX_PRECISION
        {
            let wider = DataType::Decimal128(precision + 1, *scale);
            call.args[0] = cast(std::mem::take(&mut call.args[0]), wider.clone());
            Arc::make_mut(field).set_data_type(wider);
        }
    }
}
