//! What all work runs under: the two thread pools, and each query's scope, checkpoints and accounts.

pub mod allocator;
pub mod checkpoint;
mod execution;
mod memory;
pub mod meter;
mod pace;
mod pools;
mod reaper;
mod scan_budget;
mod scope;
mod task;
#[cfg(test)]
mod tripwire;

pub use execution::{BatchSource, PerExecution, new_batch};
pub use memory::MemoryAccount;
pub use pace::Pace;
pub use pools::{CpuPool, Pools, io_runtime};
pub use scan_budget::{Holding, ScanBudget};
pub use scope::Scope;
pub use task::{Task, spawn, spawn_blocking, spawn_io, spawn_request};
