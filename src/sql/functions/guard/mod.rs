//! Makes costly expressions stoppable. A function is one call for a whole batch, and cannot yield.
//!
//! So each call on strings or lists is wrapped (`sliced`), to run on as many rows at a time as take about a time
//! slice, judged by `cost`, which also limits what a single row may ask for. This is done in the logical plan, so
//! that it holds in every operator and in constant folding.

mod cost;
mod like;
mod operator;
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

use crate::kernels;
use crate::runtime::checkpoint;
use cost::Shape;
use operator::OperatorCall;
use sliced::Sliced;

/// These only move or describe values, and the optimizer finds some of them by their type.
const UNWRAPPED: [&str; 8] = [
    "get_field",
    "named_struct",
    "struct",
    "make_array",
    "arrow_cast",
    "arrow_try_cast",
    "arrow_typeof",
    "arrow_metadata",
];

/// The functions whose work can outgrow their arguments are registered wrapped. A table function's arguments are
/// folded while names are resolved, before any rule has run.
pub(super) fn guard_costly(functions: Vec<Arc<ScalarUDF>>) -> Vec<Arc<ScalarUDF>> {
    let wrap = |function: Arc<ScalarUDF>| match Shape::of(function.name()) {
        Shape::Linear => function,
        _ => Arc::new(ScalarUDF::new_from_impl(Sliced::new(function))),
    };
    functions.into_iter().map(wrap).collect()
}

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
            Self::None => return kernels::named(name).or_else(|| functions.udf(name).ok()),
            Self::OfFunction => Self::None.make(name, functions)?,
            Self::OfOperator => Arc::new(ScalarUDF::new_from_impl(OperatorCall::named(name)?)),
        };
        let bare = function.inner().downcast_ref::<Sliced>().map_or(&function, |wrapped| &wrapped.function);
        Some(Arc::new(ScalarUDF::new_from_impl(Sliced::new(Arc::clone(bare)))))
    }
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
        // Each call learns its own pace, so one that was registered wrapped is wrapped anew.
        (Expr::ScalarFunction(call), _) if let Some(wrapped) = call.func.inner().downcast_ref::<Sliced>() => {
            (Arc::clone(&wrapped.function), call.args.clone())
        }
        (Expr::ScalarFunction(call), _) if is_costly(call, &expr, inputs) => {
            (Arc::clone(&call.func), call.args.clone())
        }
        _ => return Ok(Transformed::no(expr)),
    };
    Ok(Transformed::yes(ScalarUDF::new_from_impl(Sliced::new(function)).call(arguments)))
}

fn is_costly(call: &ScalarFunction, expr: &Expr, inputs: &DFSchema) -> bool {
    let is_fixed =
        |data_type: DataType| data_type.is_primitive() || matches!(data_type, DataType::Boolean | DataType::Null);
    // A constant such as the unit of `date_part` costs the same for any batch.
    let is_constant = call.args.iter().all(is_literal);
    let varying = call.args.iter().filter(|argument| is_constant || !is_literal(argument));
    let has_any_size = varying.chain([expr]).any(|part| !part.get_type(inputs).is_ok_and(is_fixed));
    has_any_size && !call.func.short_circuits() && !UNWRAPPED.contains(&call.func.name())
}

fn is_literal(expr: &Expr) -> bool {
    matches!(expr, Expr::Literal(..))
}
