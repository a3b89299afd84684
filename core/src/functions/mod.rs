//! What Alula adds to DataFusion's functions: `guard` makes costly calls stoppable, `only_row` is the check of a
//! scalar subquery that may not be evaluated, and `corrected` puts `lists`, `long_lists`, `long_texts`, `math`,
//! `texts`, `times` and `to_char` in the place of calls that DataFusion gets wrong, or takes too long over.
//! `primitives` are what SQL's macros are made of, and `lambdas` applies a lambda to lists.

mod corrected;
pub mod guard;
pub mod lambdas;
mod lists;
mod long_lists;
mod long_texts;
mod math;
mod only_row;
pub mod primitives;
mod texts;
mod times;
mod to_char;

use std::sync::Arc;

use datafusion::execution::SessionStateDefaults;
use datafusion::logical_expr::ScalarUDF;

pub use guard::{Growth, Guard};
pub use only_row::only_row;

/// Every scalar function that a plan may call.
pub fn scalar_functions() -> Vec<Arc<ScalarUDF>> {
    let builtin = SessionStateDefaults::default_scalar_functions().into_iter().map(corrected::corrected);
    builtin.chain([only_row()]).filter(|function| Growth::of(function.name()).is_some()).collect()
}
