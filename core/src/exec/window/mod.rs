//! The window operator. DataFusion's can compute a whole partition in one call; ours passes checkpoints within a
//! partition of any size. A partition that is held must fit in memory.
//!
//! ```sql
//! SELECT a / sum(a) OVER (PARTITION BY k) FROM t
//! ```
//!
//! It is chosen for windows over sorted input. DataFusion's streaming operator stays where each value needs only a few
//! nearby rows, unless `running` has all the functions. DataFusion also keeps a call that still has a `FILTER`.
//!
//! `exec` cuts the input into partitions, `frames` and `ranges` find each row's frame, and `functions` feeds
//! DataFusion's evaluators and accumulators. `sliding` moves a frame for aggregates that cannot remove a row, `picks`
//! has the functions with `IGNORE NULLS`, and `running` has the ranks and running totals that need no partition to be
//! held.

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
