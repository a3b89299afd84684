//! Window functions over whole partitions, driven by us so that a partition of any size passes checkpoints.
//!
//! `exec` cuts the sorted input into partitions, `frames` and `ranges` find each row's frame, and `functions`
//! feeds DataFusion's evaluators and accumulators. `running` has those that need no partition to be held.

mod exec;
mod frames;
mod functions;
mod ranges;
mod running;
mod sliding;

pub use exec::WindowExec;
pub use functions::Kind as WindowKind;

/// The most rows that one call of an accumulator or a search is given.
const STEP_ROWS: usize = 2048;
