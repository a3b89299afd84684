//! One query's share of the server's memory pool.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use datafusion::common::resources_err;
use datafusion::error::Result;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation};

const TRIFLE_BYTES: usize = 256 << 10;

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
        if let MemoryLimit::Finite(limit) = self.server.memory_limit() {
            let own = reservation.size() + additional;
            // A scan takes its next row group even past the limit, which must not fail a `count(*)` above it.
            if own <= TRIFLE_BYTES.min(limit / 256) {
                self.grow(reservation, additional);
                return Ok(());
            }
            // What can spill leaves a quarter of the limit to what cannot, and takes at most twice what it leaves of the
            // rest, so that whoever comes next finds room. Small reservations would free little by spilling.
            let left = (limit / 4 * 3).saturating_sub(self.server.reserved() + additional);
            if reservation.consumer().can_spill() && own > limit / 64 && own / 2 > left {
                return resources_err!("the rest of the memory is kept for other operators");
            }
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
