//! How the state of each aggregate function grows. A function that is not declared here is not registered.

use datafusion::common::ScalarValue;
use datafusion::logical_expr::Expr;

use crate::error::{ErrorKind, Result};

/// Room for all of them is taken at every update.
const MAX_CENTROIDS: u64 = 100_000;

/// Of one group, without `DISTINCT`. With it, any state grows with the distinct values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StateGrowth {
    /// A few numbers, or one of the values.
    Small,
    /// A summary of some kilobytes.
    Sketch,
    /// A summary of as many centroids as this argument says.
    Digest(usize),
    /// All values, or as many as an argument says.
    Values,
}

impl StateGrowth {
    pub fn of(function: &str) -> Option<Self> {
        Some(match function {
            "any_value" | "avg" | "bit_and" | "bit_or" | "bit_xor" | "bool_and" | "bool_or" | "corr" | "count"
            | "covar_pop" | "covar_samp" | "first_value" | "grouping" | "last_value" | "max" | "min" | "regr_avgx"
            | "regr_avgy" | "regr_count" | "regr_intercept" | "regr_r2" | "regr_slope" | "regr_sxx" | "regr_sxy"
            | "regr_syy" | "stddev" | "stddev_pop" | "sum" | "var" | "var_pop" | "$product" | "$top" => Self::Small,
            "approx_distinct" | "approx_median" => Self::Sketch,
            "approx_percentile_cont" => Self::Digest(2),
            "approx_percentile_cont_with_weight" => Self::Digest(3),
            "array_agg" | "median" | "nth_value" | "percentile_cont" | "string_agg" | "$extended" | "$histogram" => {
                Self::Values
            }
            _ => return None,
        })
    }
}

/// Refuses a call whose constants ask for too large a state. They must have been folded.
pub fn check_state_size(function: &str, arguments: &[Expr]) -> Result<()> {
    let Some(StateGrowth::Digest(argument)) = StateGrowth::of(function) else { return Ok(()) };
    let centroids = arguments.get(argument).and_then(Expr::as_literal).filter(|it| it.data_type().is_integer());
    match centroids.and_then(|centroids| centroids.cast_to(&arrow::datatypes::DataType::UInt64).ok()) {
        Some(ScalarValue::UInt64(Some(0))) => Err(ErrorKind::Invalid.because(format!("{function} needs a centroid"))),
        Some(ScalarValue::UInt64(Some(count))) if count > MAX_CENTROIDS => {
            Err(ErrorKind::Exhausted.because(format!("{function}: {count} centroids; the limit is {MAX_CENTROIDS}")))
        }
        _ => Ok(()),
    }
}
