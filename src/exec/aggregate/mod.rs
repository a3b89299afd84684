//! The hash aggregate. No table in it grows large, so neither growing nor emitting one takes long.
//!
//! First each thread aggregates its input in a table of bounded size (`partial`), and empties that into buckets by
//! hash (`buckets`). Then the threads take buckets in turn, and merge and emit each (`merge`).

mod buckets;
mod exec;
mod merge;
mod partial;
mod quantile;
mod table;

pub use exec::HashAggregateExec;
