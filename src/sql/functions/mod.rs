//! What Alula adds to DataFusion's functions: `guard` makes costly calls stoppable, and `only_row` is the check of a
//! scalar subquery that may not be evaluated.

pub mod guard;
mod only_row;

use std::sync::Arc;

use datafusion::logical_expr::ScalarUDF;

pub use guard::Guard;
pub use only_row::only_row;

/// Every scalar function that a plan may call.
pub fn scalar_functions() -> Vec<Arc<ScalarUDF>> {
    guard::scalar_functions().into_iter().chain([only_row()]).collect()
}
