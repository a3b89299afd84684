//! Window functions over whole partitions, driven by us so that a partition of any size passes checkpoints.
//!
//! `exec` cuts the sorted input into partitions, `frames` and `ranges` find each row's frame, and `functions`
//! feeds DataFusion's evaluators and accumulators. `picks` has those that skip NULLs, and `running` those that need no
//! partition to be held.

mod exec;
mod frames;
mod functions;
mod picks;
mod ranges;
mod running;
mod sliding;

use std::sync::Arc;

use datafusion::execution::SessionStateDefaults;
use datafusion::logical_expr::WindowUDF;

pub use exec::WindowExec;
pub use functions::FunctionKind as WindowKind;
pub(super) use running::Changes;

/// The most rows that one call of an accumulator or a search is given.
const STEP_ROWS: usize = 2048;

/// Each takes constant or logarithmic time for a row, and gives a number or one of its values. No other is registered.
const DECLARED: [&str; 11] = [
    "cume_dist",
    "dense_rank",
    "first_value",
    "lag",
    "last_value",
    "lead",
    "nth_value",
    "ntile",
    "percent_rank",
    "rank",
    "row_number",
];

/// Every window function that a plan may call, beside the aggregates.
pub fn window_functions() -> Vec<Arc<WindowUDF>> {
    let builtin = SessionStateDefaults::default_window_functions().into_iter();
    builtin.filter(|function| DECLARED.contains(&function.name())).collect()
}
