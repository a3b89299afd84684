//! The hash aggregate. Growing or emitting one large hash table cannot be interrupted, so no table here grows large.
//!
//! ```sql
//! SELECT k, count(*), sum(a) FROM t GROUP BY k
//! ```
//!
//! It is chosen for aggregates with keys or with a quantile. DataFusion's stays under a small `LIMIT` that lets it stop
//! early, and where an ordered scan already brings each group's rows together.
//!
//! `exec` is the plan node. In `partial`, each thread aggregates its input in a `table` of bounded size, and empties
//! that into buckets by hash, which may spill. In `merge`, the threads take one bucket after another, and merge and
//! emit it. `keys` numbers the groups, packing the keys that `numbers` turns into integers, and leaving the others
//! to `hashed_keys` and its `slots`. `sets` computes grouping sets.
//!
//! `state` declares how each function's state grows. `sum`, `collect`, `quantile`, `correlation`, `per_group`,
//! `histogram`, `product` and `top` are the functions that we replace or add.

mod collect;
mod correlation;
mod exec;
mod hashed_keys;
mod histogram;
mod keys;
mod merge;
mod numbers;
mod partial;
mod per_group;
mod product;
mod quantile;
mod sets;
mod slots;
mod state;
mod sum;
mod table;
mod top;

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray};
use arrow::buffer::NullBuffer;
use datafusion::execution::SessionStateDefaults;
use datafusion::logical_expr::AggregateUDF;

pub use collect::array_agg;
pub use exec::{HashAggregateExec, Phase};
pub(super) use keys::GroupKeys;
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
        vec![top_function(), histogram::histogram_function(), product::product_function(), super::extended_function()],
    ];
    all.into_iter().flatten().filter(|function| StateGrowth::of(function.name()).is_some()).collect()
}

/// Whether an aggregate skips the rows in which its first argument is NULL.
pub fn ignores_nulls(function: &str) -> bool {
    matches!(function, "count" | "sum" | "avg" | "min" | "max" | "median" | "stddev" | "stddev_pop" | "var" | "var_pop")
}

/// Whether a window function's `FILTER` is always moved into its first argument, which is then NULL where that fails.
pub fn takes_filter_as_nulls(function: &str) -> bool {
    let others = [
        "any_value",
        "approx_",
        "percentile_cont",
        "bool_",
        "bit_",
        "string_agg",
        "covar",
        "corr",
        "regr_",
        "$histogram",
        "$product",
    ];
    ignores_nulls(function) || others.iter().any(|start| function.starts_with(start))
}

/// The rows that pass a `FILTER` and have all these `values`. `None` if all do.
fn counted_rows(values: &[ArrayRef], filter: Option<&BooleanArray>) -> Option<NullBuffer> {
    let passes = filter.into_iter().flat_map(|filter| [Some(filter.values().clone().into()), filter.logical_nulls()]);
    let all = values.iter().map(|column| column.logical_nulls()).chain(passes);
    all.fold(None, |all, more| NullBuffer::union(all.as_ref(), more.as_ref())).filter(|all| all.null_count() > 0)
}
