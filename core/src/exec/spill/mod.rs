//! Rows that an operator keeps for later: in memory while the limit allows, and then on disk.
//!
//! `scatter` splits rows by the hash of their keys into `bucket`s, whose pieces go to a file in the query's `folder`.

mod bucket;
mod folder;
mod scatter;

use std::sync::Arc;

use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation};
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, SpillMetrics};

pub use bucket::{HashBucket, Piece};
pub use folder::{Appender, SpillFolder, SpillSpace};
pub use scatter::{Scatter, Scattering};

const MOST_BUCKETS: usize = 256;
/// A smaller piece costs more to write and read than its bytes do.
const USEFUL_PIECE_BYTES: usize = 32 << 10;

/// How much one thread of a spilling operator works on at a time. No reservation covers it.
pub fn step_bytes(memory_limit: usize, threads: usize) -> usize {
    (memory_limit / 24 / threads).clamp(16 << 10, MOST_BUCKETS * USEFUL_PIECE_BYTES)
}

/// One operator's memory and disk.
#[derive(Clone)]
pub struct Room {
    operator: &'static str,
    pool: Arc<dyn MemoryPool>,
    folder: Arc<SpillFolder>,
    metrics: SpillMetrics,
    pub threads: usize,
    pub step_bytes: usize,
}

impl Room {
    pub fn new(operator: &'static str, context: &TaskContext, metrics: &ExecutionPlanMetricsSet) -> Self {
        let (pool, threads) = (Arc::clone(context.memory_pool()), context.session_config().target_partitions());
        let limit = if let MemoryLimit::Finite(limit) = pool.memory_limit() { limit } else { usize::MAX };
        Self {
            operator,
            pool,
            folder: SpillFolder::of(context),
            metrics: SpillMetrics::new(metrics, 0),
            threads,
            step_bytes: step_bytes(limit, threads),
        }
    }

    /// For what can go to disk instead. It is refused well before the limit.
    pub fn spillable(&self) -> MemoryReservation {
        MemoryConsumer::new(self.operator).with_can_spill(true).register(&self.pool)
    }

    pub fn essential(&self) -> MemoryReservation {
        MemoryConsumer::new(self.operator).register(&self.pool)
    }

    /// Into how many buckets rows are split at once.
    pub fn fan_out(&self) -> usize {
        (self.step_bytes / USEFUL_PIECE_BYTES).max(8)
    }
}
