//! One query's share of the server's memory pool.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use datafusion::common::resources_err;
use datafusion::error::Result;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation};

/// Passes reservations on to the server's pool, and keeps the query's own total.
#[derive(Debug)]
pub struct MemoryAccount {
    server: Arc<dyn MemoryPool>,
    reserved: AtomicUsize,
    peak: AtomicUsize,
}

impl MemoryAccount {
    pub fn new(server: Arc<dyn MemoryPool>) -> Self {
        Self { server, reserved: AtomicUsize::new(0), peak: AtomicUsize::new(0) }
    }

    pub fn peak(&self) -> usize {
        self.peak.load(Relaxed)
    }

    fn add(&self, bytes: usize) {
        self.peak.fetch_max(self.reserved.fetch_add(bytes, Relaxed) + bytes, Relaxed);
    }
}

impl fmt::Display for MemoryAccount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.server.fmt(f)
    }
}

impl MemoryPool for MemoryAccount {
    fn name(&self) -> &str {
        "query"
    }

    fn register(&self, consumer: &MemoryConsumer) {
        self.server.register(consumer);
    }

    fn unregister(&self, consumer: &MemoryConsumer) {
        self.server.unregister(consumer);
    }

    fn grow(&self, reservation: &MemoryReservation, additional: usize) {
        self.server.grow(reservation, additional);
        self.add(additional);
    }

    fn shrink(&self, reservation: &MemoryReservation, shrink: usize) {
        self.server.shrink(reservation, shrink);
        self.reserved.fetch_sub(shrink, Relaxed);
    }

    fn try_grow(&self, reservation: &MemoryReservation, additional: usize) -> Result<()> {
        // Otherwise sorts would fill the pool, and the merge above them, which cannot spill, would fail.
        if let MemoryLimit::Finite(limit) = self.server.memory_limit()
            && reservation.consumer().can_spill()
            && self.server.reserved() + additional > limit / 4 * 3
        {
            return resources_err!("the last quarter of the memory is kept for operators that cannot spill");
        }
        self.server.try_grow(reservation, additional)?;
        self.add(additional);
        Ok(())
    }

    fn reserved(&self) -> usize {
        self.reserved.load(Relaxed)
    }

    fn memory_limit(&self) -> MemoryLimit {
        self.server.memory_limit()
    }
}
