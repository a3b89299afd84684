//! All that is shown of a query, in `system.queries` and on the page.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, UNIX_EPOCH};

use datafusion::execution::memory_pool::MemoryPool;
use serde::Serialize;

use super::progress::ReadCounts;
use crate::query::lifecycle::Query;

#[derive(Serialize)]
pub struct Report<'a> {
    pub id: &'a str,
    pub sql: &'a str,
    pub state: &'static str,
    pub reason: Option<&'a str>,
    pub user: &'a str,
    pub client: Option<String>,
    pub client_agent: &'a str,
    /// In microseconds since 1970, as is `ended_at`.
    pub started_at: i64,
    pub ended_at: Option<i64>,
    pub elapsed_ms: f64,
    pub queued_ms: f64,
    pub progress: f64,
    pub rows: usize,
    #[serde(flatten)]
    pub read: ReadCounts,
    pub tasks: usize,
    pub memory_bytes: usize,
    pub peak_memory_bytes: usize,
    pub spill_files: usize,
    pub spilled_bytes: usize,
    pub longest_stretch_ms: f64,
    pub stop_ms: Option<f64>,
    pub release_ms: Option<f64>,
}

pub fn milliseconds(time: Duration) -> f64 {
    time.as_micros() as f64 / 1000.0
}

impl Query {
    pub fn report(&self) -> Report<'_> {
        let started_at = self.started_at.duration_since(UNIX_EPOCH).unwrap_or_default();
        Report {
            id: &self.id,
            sql: &self.sql,
            state: self.state().name(),
            reason: self.failure().map(|error| error.message.as_str()),
            user: &self.caller.user,
            client: self.caller.address.map(|address| address.to_string()),
            client_agent: &self.caller.agent,
            started_at: started_at.as_micros() as i64,
            ended_at: self.verdict.get().map(|_| (started_at + self.elapsed()).as_micros() as i64),
            elapsed_ms: milliseconds(self.elapsed()),
            queued_ms: milliseconds(self.time_queued()),
            progress: self.progress(),
            rows: self.rows.load(Relaxed) as usize,
            read: self.read_counts(),
            tasks: self.scope.live_tasks(),
            memory_bytes: self.memory.reserved(),
            peak_memory_bytes: self.memory.peak(),
            spill_files: self.spills.open_files(),
            spilled_bytes: self.spills.written_bytes(),
            longest_stretch_ms: milliseconds(self.scope.longest_stretch()),
            stop_ms: self.time_to_stop.get().copied().map(milliseconds),
            release_ms: self.time_to_release.get().copied().map(milliseconds),
        }
    }
}
