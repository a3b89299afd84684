//! Sums over all queries that have ended.

use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crate::query::lifecycle::{Query, State};

#[derive(Clone, Default)]
pub struct Totals {
    pub by_state: HashMap<&'static str, u64>,
    pub rows: u64,
    pub spilled_bytes: u64,
    pub elapsed: Histogram,
    pub queued: Histogram,
    /// Only of cancelled queries.
    pub time_to_stop: Histogram,
}

impl Totals {
    pub fn add(&mut self, query: &Query, state: State) {
        *self.by_state.entry(state.name()).or_default() += 1;
        self.rows += query.rows.load(Relaxed);
        self.spilled_bytes += query.spills.written_bytes() as u64;
        self.elapsed.add(query.elapsed());
        self.queued.add(query.time_queued());
        if let Some(time) = query.time_to_stop.get().filter(|_| state == State::Cancelled) {
            self.time_to_stop.add(*time);
        }
    }
}

#[derive(Clone, Default)]
pub struct Histogram {
    /// How many times were at most each of `BOUNDS`.
    pub at_most: [u64; Self::BOUNDS.len()],
    pub count: u64,
    pub seconds: f64,
}

impl Histogram {
    pub const BOUNDS: [f64; 14] =
        [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 2.5, 10.0, 60.0, 300.0, 3600.0];

    fn add(&mut self, time: Duration) {
        let seconds = time.as_secs_f64();
        (self.count, self.seconds) = (self.count + 1, self.seconds + seconds);
        self.at_most.iter_mut().zip(Self::BOUNDS).for_each(|(count, bound)| *count += u64::from(seconds <= bound));
    }
}
