//! The one bound on what all scans have downloaded and decompressed.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use datafusion::execution::memory_pool::MemoryReservation;

const MOST_BYTES: usize = 1 << 30;

/// While it is spent, a scan reads nothing ahead. It can always read its next row group, or a probe side's
/// read-ahead could starve the build side that it waits for.
#[derive(Debug)]
pub struct ScanBudget {
    limit: usize,
    held: AtomicUsize,
}

impl ScanBudget {
    pub fn new(memory_limit: Option<usize>) -> Self {
        Self { limit: memory_limit.map_or(MOST_BYTES, |limit| (limit / 8).min(MOST_BYTES)), held: AtomicUsize::new(0) }
    }

    pub fn has_room(&self) -> bool {
        self.held.load(Relaxed) < self.limit
    }
}

/// Bytes that count against both the budget and the memory limit. They are never refused.
pub struct Holding {
    budget: Arc<ScanBudget>,
    memory: MemoryReservation,
}

impl Holding {
    pub fn new(budget: &Arc<ScanBudget>, memory: MemoryReservation) -> Self {
        Self { budget: Arc::clone(budget), memory }
    }

    pub fn bytes(&self) -> usize {
        self.memory.size()
    }

    pub fn resize(&self, bytes: usize) {
        if bytes != self.bytes() {
            self.budget.held.fetch_add(bytes.wrapping_sub(self.bytes()), Relaxed);
            self.memory.resize(bytes);
        }
    }
}

impl Drop for Holding {
    fn drop(&mut self) {
        self.budget.held.fetch_sub(self.bytes(), Relaxed);
    }
}
