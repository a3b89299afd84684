//! The hash aggregate. No table in it grows large, so neither growing nor emitting one takes long.
//!
//! First each thread aggregates its input in a table of bounded size (`partial`), and empties that into buckets by
//! hash, which may spill. Then the threads take buckets in turn, and merge and emit each (`merge`).

mod collect;
mod exec;
mod keys;
mod merge;
mod numbers;
mod partial;
mod per_group;
mod quantile;
mod sets;
mod state;
mod sum;
mod table;
mod top;

use std::sync::Arc;

use datafusion::execution::SessionStateDefaults;
use datafusion::logical_expr::AggregateUDF;

pub use collect::array_agg;
pub use exec::{HashAggregateExec, Phase};
pub use quantile::{percentile_of, position_of};
pub use state::{StateGrowth, check_state_size};
pub use sum::{digit_limit, sum};
pub use top::{MOST_TOP_KEYS, top, top_function};

/// Every aggregate function that a plan may call. Of two with one name, the later counts.
pub fn aggregate_functions() -> Vec<Arc<AggregateUDF>> {
    let all = [
        SessionStateDefaults::default_aggregate_functions(),
        sum::sum_functions().into(),
        per_group::per_group_functions().into(),
        collect::collecting_functions().into(),
        vec![top_function()],
    ];
    all.into_iter().flatten().filter(|function| StateGrowth::of(function.name()).is_some()).collect()
}
