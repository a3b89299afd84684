//! Corrections of `log`, `round` and `trunc`.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Float64Array};
use arrow::compute::{binary, cast};
use arrow::datatypes::{DataType, Float64Type};
use datafusion::logical_expr::{ColumnarValue, ScalarFunctionArgs, ScalarUDF};

use super::corrected::with_clamped;
use crate::error::Result;
use crate::kernels::on_arrays;

fn as_doubles(values: &ArrayRef) -> Result<Float64Array> {
    Ok(cast(values, &DataType::Float64)?.as_primitive::<Float64Type>().clone())
}

/// DataFusion divides two natural logarithms, so that `floor(log(1000))` would be 2.
pub(super) fn log(_: &ScalarUDF, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
    let logarithm = |base: f64, value: f64| {
        let quotient = if base == 10.0 { value.log10() } else { value.log2() / base.log2() };
        let whole = quotient.round();
        if whole.is_finite() && base.powf(whole) == value { whole } else { quotient }
    };
    on_arrays(&call.args, |arguments| {
        let values = as_doubles(&arguments[arguments.len() - 1])?;
        let logarithms: Float64Array = match arguments {
            [bases, _] => binary(&as_doubles(bases)?, &values, logarithm)?,
            _ => values.unary(f64::log10),
        };
        Ok(cast(&logarithms, call.return_type())?)
    })
}

/// DataFusion scales a float by a power of ten, which may leave the range of floats. The value then has no digits to
/// lose, or else loses them all.
pub(super) fn round(builtin: &ScalarUDF, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
    let data_type = call.return_type().clone();
    let [values, places] = match &call.args[..] {
        [values, places] if data_type.is_floating() => [values.clone(), places.clone()],
        _ => return Ok(builtin.invoke_with_args(call)?),
    };
    // `trunc` would cut the places to 32 bits.
    let rounded = with_clamped(builtin, call, 1, i32::MIN.into()..=i32::MAX.into())?;
    if as_doubles(&rounded.to_array(1)?)?.values().iter().all(|value| value.is_finite()) {
        return Ok(rounded);
    }
    on_arrays(&[rounded, values, places], |columns| {
        let [rounded, values, places] = [as_doubles(&columns[0])?, as_doubles(&columns[1])?, as_doubles(&columns[2])?];
        let mend = |(row, rounded): (usize, Option<f64>)| match rounded? {
            finite if finite.is_finite() => Some(finite),
            _ if places.value(row) < 0.0 && values.value(row).is_finite() && rounded?.is_nan() => Some(0.0),
            _ => Some(values.value(row)),
        };
        let mended: ArrayRef = Arc::new(rounded.iter().enumerate().map(mend).collect::<Float64Array>());
        Ok(cast(&mended, &data_type)?)
    })
}
