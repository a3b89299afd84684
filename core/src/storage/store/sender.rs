//! Sends the requests to one bucket or service: bounded, counted, and retried with back-off.

use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use datafusion::physical_plan::metrics::Count;
use object_store::Extensions;

use super::Traffic;
use super::failure::{Failure, Retry};
use super::gate::Gate;
use super::transport::Arrivals;

/// A person is waiting: these are about 5 s of pauses, and about 25 s for a store that is there but busy.
const RETRIES: u32 = 7;
const THROTTLED_RETRIES: u32 = 16;
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(3);
/// No retry starts after tries that brought nothing have taken this long.
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Debug, Default)]
pub(super) struct Sender {
    gate: Gate,
    arrivals: Arrivals,
}

impl Sender {
    /// What every request carries down to the transport.
    pub fn extensions(&self) -> Extensions {
        let mut extensions = Extensions::new();
        extensions.insert(self.arrivals.clone());
        extensions
    }

    /// Tries until the request succeeds, or has failed too often in a row without bringing a byte.
    pub async fn send<T, F>(&self, traffic: &Traffic, count: &Count, request: impl Fn() -> F) -> Result<T, Failure>
    where
        F: Future<Output = Result<T, Failure>>,
    {
        let _slot = traffic.slots.acquire().await;
        let mut retries = 0;
        let mut spent = Duration::ZERO;
        let mut kept_pass = None;
        loop {
            let pass = match kept_pass.take() {
                Some(pass) => pass,
                None => self.gate.enter().await,
            };
            count.add(1);
            let sent = tokio::time::Instant::now();
            let arrivals_before = self.arrivals.count();
            let failure = match request().await {
                Ok(reply) => {
                    pass.succeeded();
                    return Ok(reply);
                }
                Err(failure) => failure,
            };
            let is_crowded_out = failure.retry == Retry::Stalled && self.arrivals.count() != arrivals_before;
            if failure.has_advanced {
                retries = 0;
                spent = Duration::ZERO;
            } else if !is_crowded_out {
                spent += sent.elapsed();
            }
            let allowed = match failure.retry {
                Retry::Never => 0,
                Retry::Failed => {
                    drop(pass);
                    RETRIES
                }
                Retry::Throttled => {
                    pass.throttled();
                    THROTTLED_RETRIES
                }
                Retry::Stalled if is_crowded_out => {
                    pass.crowded_out();
                    THROTTLED_RETRIES
                }
                // The store is silent to all. Behind the others that wait for it, the request would take hours to fail.
                Retry::Stalled => {
                    kept_pass = Some(pass);
                    RETRIES
                }
            };
            if retries >= allowed || spent > PATIENCE {
                return Err(failure);
            }
            // At random, so that requests that failed together do not come back together.
            let jitter = 0.5 + (RandomState::new().hash_one(()) % 512) as f64 / 1024.0;
            tokio::time::sleep((FIRST_PAUSE * (1 << retries)).min(LONGEST_PAUSE).mul_f64(jitter)).await;
            retries += 1;
            traffic.retries.add(1);
        }
    }
}
