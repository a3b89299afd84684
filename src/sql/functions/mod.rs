//! What Alula adds to DataFusion's functions: `guard` makes costly calls stoppable, `only_row` is the check of a
//! scalar subquery that may not be evaluated, and `to_char` takes PostgreSQL's patterns.

pub mod guard;
mod only_row;
mod to_char;

use std::sync::Arc;

use datafusion::execution::SessionStateDefaults;
use datafusion::logical_expr::ScalarUDF;

pub use guard::Guard;
pub use only_row::only_row;

/// Every scalar function that a plan may call.
pub fn scalar_functions() -> Vec<Arc<ScalarUDF>> {
    // Of two with one name, the later stays.
    guard::guard_costly(
        [SessionStateDefaults::default_scalar_functions(), vec![to_char::to_char(), only_row()]].concat(),
    )
}
