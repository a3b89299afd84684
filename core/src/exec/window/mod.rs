//! The window operator. DataFusion's computes one row or one whole partition at a time, and cannot spill. Ours computes a
//! batch at a time, however many partitions that has or is a part of.
//!
//! ```sql
//! SELECT a / sum(a) OVER (PARTITION BY k) FROM t
//! ```
//!
//! It is chosen for every window, and its input is sorted by the window's keys.
//!
//! `exec` is the plan node. Its input is a `tape`, with `marks` where partitions and peers start. Each of the `functions`
//! goes along the tape. `ranks` need only the marks. For the others, `frames` and `ranges` find each row's frame, from
//! which `picks` takes one row's value and `folds` the common aggregates. `accumulators` computes all other aggregates,
//! with `sliding` for those that cannot remove a row, and `extended` those with an order of their own or with `EXCLUDE`.
//! Both load their rows as a `span`. `leaders` is a plan node that thins out the rows for a rank.

mod accumulators;
mod exec;
mod extended;
mod folds;
mod frames;
mod functions;
mod leaders;
mod marks;
mod picks;
mod ranges;
mod ranks;
mod sliding;
mod span;
mod tape;

use std::sync::Arc;

use datafusion::execution::SessionStateDefaults;
use datafusion::logical_expr::WindowUDF;

pub use exec::WindowExec;
pub use extended::{Exclusion, ExtendedCall, extended_function};
pub use functions::FunctionKind as WindowKind;
pub use leaders::LeadersExec;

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
