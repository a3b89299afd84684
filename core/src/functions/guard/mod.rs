//! Makes costly expressions stoppable. A function is one call for a whole batch, and cannot yield.
//!
//! So each call on strings or lists is wrapped (`sliced`), to run on as many rows at a time as take about a time
//! slice, and to charge its result to the query beforehand. Each function declares its `growth`, from which `cost`
//! judges each row, and limits what a single one may ask for. This is done in the logical plan, so that it holds in
//! every operator and in constant folding.
//!
//! `operator` restates costly operators as functions, with `like` for `LIKE` and `similar` for `SIMILAR TO`. `patterns`
//! estimates the cost of matching a pattern, and `series` the length of a generated series. `repeats` spares a
//! slow function the texts that it has just seen.

mod cost;
mod growth;
mod like;
mod operator;
mod patterns;
mod repeats;
mod series;
mod similar;
mod sliced;

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::DFSchema;
use datafusion::common::tree_node::Transformed;
use datafusion::error::Result;
use datafusion::execution::FunctionRegistry;
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::{Expr, ExprSchemable, ScalarUDF};

use super::primitives;
use crate::batch::scalar_bytes;
use crate::kernels;
use crate::runtime::checkpoint;
pub(super) use cost::MAX_VALUE_BYTES;
pub use growth::Growth;
use operator::OperatorCall;
use sliced::Sliced;

/// How a function in a plan is made from its name, so that another process can make it again.
#[derive(Clone, Copy)]
pub enum Guard {
    None,
    OfFunction,
    OfOperator,
}

impl Guard {
    pub const ALL: [Self; 3] = [Self::OfOperator, Self::OfFunction, Self::None];

    pub fn make(self, name: &str, functions: &dyn FunctionRegistry) -> Option<Arc<ScalarUDF>> {
        let function = match self {
            Self::None => {
                let primitive = || primitives::named(name).map(|kernel| Arc::new(kernel.function()));
                return kernels::named(name).or_else(primitive).or_else(|| functions.udf(name).ok());
            }
            Self::OfFunction => Self::None.make(name, functions)?,
            Self::OfOperator => Arc::new(ScalarUDF::new_from_impl(OperatorCall::named(name)?)),
        };
        Some(Arc::new(ScalarUDF::new_from_impl(Sliced::new(function)?)))
    }
}

/// The function as a plan calls it on strings or lists.
#[cfg(feature = "testing")]
pub fn guarded(function: Arc<ScalarUDF>) -> Arc<ScalarUDF> {
    Sliced::new(Arc::clone(&function)).map_or(function, |sliced| Arc::new(sliced.into()))
}

/// Wraps one call, if it is costly.
pub fn guard(expr: Expr, inputs: &DFSchema) -> Result<Transformed<Expr>> {
    checkpoint::check()?;
    if let Expr::SimilarTo(similar) = expr {
        return guard(similar::as_regex_match(similar)?, inputs);
    }
    let (function, arguments) = match (&expr, OperatorCall::of(&expr)) {
        (_, Some((operator, operands))) => {
            (Arc::new(ScalarUDF::new_from_impl(operator)), operands.map(Expr::clone).into())
        }
        (Expr::ScalarFunction(call), _) if is_costly(call, &expr, inputs) => {
            (Arc::clone(&call.func), call.args.clone())
        }
        _ => return Ok(Transformed::no(expr)),
    };
    Ok(match Sliced::new(function) {
        Some(sliced) => Transformed::yes(ScalarUDF::new_from_impl(sliced).call(arguments)),
        None => Transformed::no(expr),
    })
}

fn is_costly(call: &ScalarFunction, expr: &Expr, inputs: &DFSchema) -> bool {
    let is_fixed =
        |data_type: DataType| data_type.is_primitive() || matches!(data_type, DataType::Boolean | DataType::Null);
    // A constant such as the unit of `date_part` costs the same for any batch.
    let is_constant = call.args.iter().all(is_short_literal);
    let varying = call.args.iter().filter(|argument| is_constant || !is_short_literal(argument));
    let has_any_size = varying.chain([expr]).any(|part| !part.get_type(inputs).is_ok_and(is_fixed));
    has_any_size && !is_guarded(call)
}

fn is_short_literal(expr: &Expr) -> bool {
    expr.as_literal().is_some_and(|value| scalar_bytes(value) <= 64)
}

fn is_guarded(call: &ScalarFunction) -> bool {
    call.func.inner().downcast_ref::<Sliced>().is_some()
}
