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
    /// How many of the server's queries hold memory.
    holders: Arc<AtomicUsize>,
    reserved: AtomicUsize,
    peak: AtomicUsize,
}

impl MemoryAccount {
    pub fn new(server: Arc<dyn MemoryPool>, holders: Arc<AtomicUsize>) -> Self {
        Self { server, holders, reserved: AtomicUsize::new(0), peak: AtomicUsize::new(0) }
    }

    pub fn peak(&self) -> usize {
        self.peak.load(Relaxed)
    }

    fn add(&self, bytes: usize) {
        let before = self.reserved.fetch_add(bytes, Relaxed);
        self.peak.fetch_max(before + bytes, Relaxed);
        if before == 0 && bytes > 0 {
            self.holders.fetch_add(1, Relaxed);
        }
    }

    /// Whether the query would hold no more than an equal part, with room kept for one that has yet to come.
    fn is_within_share(&self, additional: usize, limit: usize) -> bool {
        self.reserved() + additional <= limit / self.holders.load(Relaxed).saturating_add(1).max(2)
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
        if self.reserved.fetch_sub(shrink, Relaxed) == shrink && shrink > 0 {
            self.holders.fetch_sub(1, Relaxed);
        }
    }

    fn try_grow(&self, reservation: &MemoryReservation, additional: usize) -> Result<()> {
        if let MemoryLimit::Finite(limit) = self.server.memory_limit() {
            let own = reservation.size() + additional;
            // A scan takes its next row group even past the limit, which must not fail a `count(*)` above it.
            let is_trifle = own <= TRIFLE_BYTES.min(limit / 256);
            // A modest query does not fail because a greedy one came first. That one fails or spills when it next grows.
            let may_overdraw = !reservation.consumer().can_spill()
                && self.is_within_share(additional, limit)
                && self.server.reserved() + additional <= limit.saturating_add(limit / 8);
            if is_trifle || may_overdraw {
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
