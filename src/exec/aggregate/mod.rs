//! The hash aggregate. No table in it grows large, so neither growing nor emitting one takes long.
//!
//! First each thread aggregates its input in a table of bounded size (`partial`), and empties that into buckets by
//! hash, which may spill. Then the threads take buckets in turn, and merge and emit each (`merge`).

mod exec;
mod keys;
mod merge;
mod numbers;
mod partial;
mod per_group;
mod quantile;
mod sets;
mod sum;
mod table;
mod top;

pub use exec::{HashAggregateExec, Phase};
pub use per_group::per_group_functions;
pub use quantile::{percentile_of, position_of};
pub use sum::{digit_limit, sum, sum_functions};
pub use top::{MOST_TOP_KEYS, top, top_function};
