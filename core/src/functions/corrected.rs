//! DataFusion's functions of which we compute some or all values ourselves. Their names and types stay DataFusion's.

use std::hash::{Hash, Hasher};
use std::ops::RangeInclusive;
use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::{DataType, FieldRef, Int64Type};
use datafusion::common::ScalarValue;
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::logical_expr::preimage::PreimageResult;
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::sort_properties::{ExprProperties, SortProperties};
use datafusion::logical_expr::{
    ColumnarValue, Documentation, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
};

use super::{lists, long_lists, long_texts, math, texts, times, to_char};

/// It is given DataFusion's function, for the values that that gets right.
type Correction = fn(&ScalarUDF, ScalarFunctionArgs) -> crate::error::Result<ColumnarValue>;

pub(super) fn corrected(builtin: Arc<ScalarUDF>) -> Arc<ScalarUDF> {
    let correction: Correction = match builtin.name() {
        "array_concat" => lists::array_concat,
        "array_dims" => lists::array_dims,
        "array_has_all" | "array_has_any" => long_lists::has_items,
        "array_distinct" | "array_except" | "array_intersect" | "array_union" => long_lists::set_operation,
        "array_length" => lists::array_length,
        // It subtracts one from the start.
        "array_position" => |builtin, call| lists::find_item(builtin, clamped(call, 2, i64::MIN + 1..=i64::MAX)),
        "array_positions" | "array_replace" | "array_replace_all" | "array_replace_n" => lists::find_item,
        "array_remove" | "array_remove_all" | "array_remove_n" => lists::find_item,
        // It adds the stride to an index of 32 bits.
        "array_slice" => |builtin, call| with_clamped(builtin, call, 3, -(1 << 30)..=1 << 30),
        "array_sort" => long_lists::array_sort,
        "btrim" | "ltrim" | "rtrim" => long_texts::trim,
        "character_length" => texts::character_length,
        "date_bin" => times::date_bin,
        "date_part" => times::date_part,
        "date_trunc" => times::date_trunc,
        "from_unixtime" => times::from_unixtime,
        "log" => math::log,
        // It reserves room by the length, taken as unsigned.
        "lpad" | "rpad" => |builtin, call| with_clamped(builtin, call, 1, 0..=i64::MAX),
        "map" => lists::map,
        "regexp_count" => long_texts::regexp_count,
        "regexp_instr" => long_texts::regexp_instr,
        "regexp_replace" => regexp_replace,
        "round" | "trunc" => math::round,
        "strpos" => long_texts::strpos,
        "to_char" => to_char::to_char,
        "to_timestamp" => times::to_timestamp,
        "to_unixtime" => times::to_unixtime,
        _ => return builtin,
    };
    Arc::new(Corrected { builtin, correction }.into())
}

/// For a function that overflows on an integer beyond this `range`, and means the same by the nearest within it.
pub(super) fn with_clamped(
    builtin: &ScalarUDF,
    call: ScalarFunctionArgs,
    argument: usize,
    range: RangeInclusive<i64>,
) -> crate::error::Result<ColumnarValue> {
    Ok(builtin.invoke_with_args(clamped(call, argument, range))?)
}

fn clamped(mut call: ScalarFunctionArgs, argument: usize, range: RangeInclusive<i64>) -> ScalarFunctionArgs {
    let clamp = |number: i64| number.clamp(*range.start(), *range.end());
    match call.args.get_mut(argument) {
        Some(ColumnarValue::Scalar(ScalarValue::Int64(Some(number)))) => *number = clamp(*number),
        Some(ColumnarValue::Array(numbers)) if *numbers.data_type() == DataType::Int64 => {
            *numbers = Arc::new(numbers.as_primitive::<Int64Type>().unary::<_, Int64Type>(clamp));
        }
        _ => {}
    }
    call
}

/// DataFusion has a shortcut for patterns like `^(a).*$`, which drops text if they have alternatives. Brackets hide those.
fn regexp_replace(builtin: &ScalarUDF, mut call: ScalarFunctionArgs) -> crate::error::Result<ColumnarValue> {
    if let Some(replaced) = long_texts::replace_all_matches(&call)? {
        return Ok(replaced);
    }
    if let ColumnarValue::Scalar(pattern) = &mut call.args[1]
        && let Some(text) = pattern.try_as_str().flatten()
        && text.starts_with('^')
        && text.contains('|')
    {
        *pattern = ScalarValue::from(format!("(?:{text})")).cast_to(&pattern.data_type())?;
    }
    Ok(builtin.invoke_with_args(call)?)
}

#[derive(Debug)]
struct Corrected {
    builtin: Arc<ScalarUDF>,
    correction: Correction,
}

impl PartialEq for Corrected {
    fn eq(&self, other: &Self) -> bool {
        self.builtin == other.builtin
    }
}

impl Eq for Corrected {}

impl Hash for Corrected {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.builtin.hash(state);
    }
}

impl ScalarUDFImpl for Corrected {
    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        Ok((self.correction)(&self.builtin, call)?)
    }

    fn with_updated_config(&self, config: &ConfigOptions) -> Option<ScalarUDF> {
        Some(Self { builtin: Arc::new(self.builtin.inner().with_updated_config(config)?), ..*self }.into())
    }

    fn name(&self) -> &str {
        self.builtin.name()
    }

    fn signature(&self) -> &Signature {
        self.builtin.signature()
    }

    fn aliases(&self) -> &[String] {
        self.builtin.aliases()
    }

    fn schema_name(&self, arguments: &[Expr]) -> Result<String> {
        self.builtin.schema_name(arguments)
    }

    fn coerce_types(&self, arguments: &[DataType]) -> Result<Vec<DataType>> {
        self.builtin.coerce_types(arguments)
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        self.builtin.return_type(arguments)
    }

    fn return_field_from_args(&self, arguments: ReturnFieldArgs) -> Result<FieldRef> {
        self.builtin.return_field_from_args(arguments)
    }

    fn documentation(&self) -> Option<&Documentation> {
        self.builtin.documentation()
    }

    fn simplify(&self, arguments: Vec<Expr>, context: &SimplifyContext) -> Result<ExprSimplifyResult> {
        self.builtin.simplify(arguments, context)
    }

    fn preimage(&self, arguments: &[Expr], value: &Expr, context: &SimplifyContext) -> Result<PreimageResult> {
        self.builtin.preimage(arguments, value, context)
    }

    fn output_ordering(&self, inputs: &[ExprProperties]) -> Result<SortProperties> {
        self.builtin.output_ordering(inputs)
    }
}
