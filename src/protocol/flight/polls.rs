//! `PollFlightInfo`: the query runs while the client polls, and its first rows wait here for `DoGet`.
//!
//! A poll is complete once rows are ready. A result is never stored, so the query then goes on as fast as it is read.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use arrow_flight::{FlightDescriptor, FlightInfo, PollInfo};
use parking_lot::Mutex;
use tokio::time::Instant;

use super::results::Response;
use alula_core::error::{ErrorKind, Result};
use alula_core::runtime::{self, Task};

/// How long one poll waits for rows.
const WAIT: Duration = Duration::from_millis(250);
/// ADBC pauses for up to 5 s between polls. A cancel during such a pause reaches nobody.
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// By query id. While a call waits for a query it is not here, so that dropping the call cancels it.
#[derive(Default)]
pub(super) struct Polls(Arc<Mutex<HashMap<String, Parked>>>);

/// With the task that ends it when its time is up.
type Parked = (Polled, Task<()>);

pub(super) struct Polled {
    pub response: Response,
    /// As `GetFlightInfo` would have answered.
    pub info: FlightInfo,
}

impl Polls {
    pub fn take(&self, query_id: &str) -> Option<Polled> {
        self.0.lock().remove(query_id).map(|(polled, _expiry)| polled)
    }

    pub async fn poll(
        &self,
        mut polled: Polled,
        deadline: Option<Instant>,
        idle_timeout: Duration,
    ) -> Result<PollInfo> {
        let wait = deadline.map_or(WAIT, |deadline| WAIT.min(deadline.saturating_duration_since(Instant::now()) / 2));
        let is_ready = tokio::time::timeout(wait, polled.response.until_ready()).await.ok().transpose()?.is_some();
        let (query, mut info) = (Arc::clone(polled.response.query()), polled.info.clone());
        let patience = if is_ready { idle_timeout } else { idle_timeout.min(LONGEST_PAUSE) };
        // The next poll names the query by its ticket.
        let endpoint = if is_ready { None } else { info.endpoint.pop() };
        let answer = PollInfo {
            flight_descriptor: endpoint.and_then(|endpoint| Some(FlightDescriptor::new_cmd(endpoint.ticket?.ticket))),
            progress: Some(if is_ready { 1.0 } else { query.progress() }),
            expiration_time: Some((SystemTime::now() + patience).into()),
            info: Some(info),
        };
        let (mut parked, (polls, id)) = (self.0.lock(), (Arc::downgrade(&self.0), query.id.clone()));
        let expiry = runtime::spawn(async move {
            tokio::time::sleep(patience).await;
            query.cancel("its client stopped polling");
            drop(polls.upgrade().and_then(|polls| polls.lock().remove(&query.id)));
            Ok(())
        });
        parked.insert(id, (polled, expiry));
        Ok(answer)
    }
}

pub(super) fn not_polled() -> alula_core::error::Error {
    ErrorKind::NotFound.because("this query is not waiting for a poll; it was fetched, or another call is polling it")
}
