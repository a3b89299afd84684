//! The rate limit on wrong passwords.
//!
//! It is tight for one name from one address, and loose for the address. So a colleague's stale password locks nobody else
//! out, even from behind the same proxy.

use std::net::{IpAddr, Ipv6Addr};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use moka::sync::Cache;
use tokio::time::Instant;

use alula_core::error::{ErrorKind, Result};

/// So many failures are allowed at once, and then one for each such time.
const OF_A_NAME: (u32, Duration) = (5, Duration::from_secs(10));
const OF_AN_ADDRESS: (u32, Duration) = (100, Duration::from_secs(1));
const MOST_KEYS: u64 = 100_000;

type Key = (Option<IpAddr>, Option<String>);

pub(super) struct Throttle {
    /// When all of a key's failures will have been forgiven.
    debts: Cache<Key, Instant>,
    pub failures: AtomicU64,
}

impl Default for Throttle {
    fn default() -> Self {
        let debts = Cache::builder().max_capacity(MOST_KEYS).time_to_live(Duration::from_secs(600)).build();
        Self { debts, failures: AtomicU64::new(0) }
    }
}

impl Throttle {
    pub fn check(&self, address: Option<IpAddr>, name: &str) -> Result<()> {
        for (key, (burst, each)) in keys(address, name) {
            let debt = self.debts.get(&key).map_or(Duration::ZERO, |until| until - Instant::now());
            if let Some(wait) = debt.checked_sub(each * (burst - 1)).filter(|wait| !wait.is_zero()) {
                let seconds = wait.as_secs() + 1;
                return Err(ErrorKind::Exhausted.because(format!("too many failed log-ins; try again in {seconds} s")));
            }
        }
        Ok(())
    }

    pub fn note_failure(&self, address: Option<IpAddr>, name: &str) {
        self.failures.fetch_add(1, Relaxed);
        let now = Instant::now();
        for (key, (_, each)) in keys(address, name) {
            self.debts.entry(key).and_upsert_with(|old| old.map_or(now, |old| now.max(*old.value())) + each);
        }
    }
}

fn keys(address: Option<IpAddr>, name: &str) -> [(Key, (u32, Duration)); 2] {
    // One host has a whole /64.
    let address = address.map(|address| match address.to_canonical() {
        IpAddr::V6(address) => IpAddr::V6(Ipv6Addr::from_bits(address.to_bits() >> 64 << 64)),
        four => four,
    });
    [((address, Some(alula_core::text::abridge(name, 256))), OF_A_NAME), ((address, None), OF_AN_ADDRESS)]
}
