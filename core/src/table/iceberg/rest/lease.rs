//! A token or credential that is renewed when half of its life has passed.

use std::time::{Duration, SystemTime};

use parking_lot::Mutex;

use crate::error::Result;

/// How long to keep one whose expiry is not known, and how long one is kept at least.
const UNKNOWN_HALF_LIFE: Duration = Duration::from_secs(300);
const SHORTEST_HALF_LIFE: Duration = Duration::from_millis(100);

/// Its times are the wall clock's, which goes on while a machine sleeps.
#[derive(Clone)]
pub(super) struct Lease<T> {
    value: T,
    renewal: SystemTime,
    expiry: Option<SystemTime>,
}

impl<T> Lease<T> {
    pub fn new(value: T, expiry: Option<SystemTime>) -> Self {
        let now = SystemTime::now();
        let half_life = expiry.map_or(UNKNOWN_HALF_LIFE, |expiry| expiry.duration_since(now).unwrap_or_default() / 2);
        Self { value, renewal: now + half_life.max(SHORTEST_HALF_LIFE), expiry }
    }

    fn is_due(&self) -> bool {
        SystemTime::now() >= self.renewal
    }

    fn has_expired(&self) -> bool {
        self.is_due() && self.expiry.is_some_and(|expiry| SystemTime::now() >= expiry)
    }
}

pub(super) struct Renewed<T> {
    current: Mutex<Option<Lease<T>>>,
    /// Held by the one caller who renews.
    turn: tokio::sync::Mutex<()>,
}

impl<T: Clone> Renewed<T> {
    pub fn new(first: Option<Lease<T>>) -> Self {
        Self { current: Mutex::new(first), turn: tokio::sync::Mutex::default() }
    }

    fn valid(&self) -> Option<Lease<T>> {
        self.current.lock().clone().filter(|lease| !lease.has_expired())
    }

    /// While one caller renews a value that is still valid, the others go on with it. They also do if that fails.
    pub async fn get(&self, renew: impl Future<Output = Result<Lease<T>>>) -> Result<T> {
        let _turn = match self.valid() {
            Some(lease) if !lease.is_due() => return Ok(lease.value),
            Some(lease) => match self.turn.try_lock() {
                Ok(turn) => turn,
                Err(_) => return Ok(lease.value),
            },
            None => self.turn.lock().await,
        };
        if let Some(lease) = self.valid().filter(|lease| !lease.is_due()) {
            return Ok(lease.value);
        }
        let lease = match renew.await {
            Ok(lease) => lease,
            Err(error) => self.valid().map(|old| Lease::new(old.value, old.expiry)).ok_or(error)?,
        };
        Ok(self.current.lock().insert(lease).value.clone())
    }

    /// Drops a value that has been refused, unless another has taken its place.
    pub fn revoke(&self, is_refused: impl FnOnce(&T) -> bool) {
        self.current.lock().take_if(|lease| is_refused(&lease.value));
    }
}
