//! Sizes the pieces of some work so that each takes about a millisecond.

use std::time::Duration;

const PIECE_TIME: Duration = Duration::from_millis(1);

#[derive(Debug)]
pub struct Pace {
    size: usize,
    least: usize,
    most: usize,
    /// What a piece costs however small it is, as compiling a pattern does. Known once one of the least size has run.
    overhead: Option<Duration>,
}

impl Pace {
    pub fn new(first: usize, least: usize, most: usize) -> Self {
        Self { size: first, least: least.min(most), most, overhead: None }
    }

    /// The size for the next piece.
    pub fn size(&self) -> usize {
        self.size
    }

    pub fn record(&mut self, size: usize, time: Duration) {
        if size <= self.least || self.overhead.is_some() {
            self.overhead = Some(self.overhead.map_or(time, |overhead| overhead.min(time)));
        }
        // Pieces so small that they are mostly overhead would make the work slow, and hardly quicker to stop.
        let target = PIECE_TIME.max(3 * self.overhead.unwrap_or_default());
        let fitting = (size as f64 * target.div_duration_f64(time)) as usize;
        let next = match self.overhead {
            _ if time <= 2 * target => fitting.clamp(self.size, self.size.saturating_mul(8)),
            None => self.least,
            Some(_) => fitting,
        };
        self.size = next.clamp(self.least, self.most);
    }
}

/// Sleeps for up to twice as long as a try has taken, after that has lost to another writer's. At random, or the one
/// that won would always be first again.
pub async fn pause_at_random(last_try: std::time::Duration) {
    use std::hash::{BuildHasher, RandomState};
    tokio::time::sleep(last_try.mul_f64((RandomState::new().hash_one(()) % 64) as f64 / 32.0)).await;
}
