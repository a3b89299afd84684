//! The bound on all queries' requests to one bucket. It halves when the store says "slow down", or when the link is
//! too slow for all of them, and grows back.

use parking_lot::Mutex;
use tokio::sync::Semaphore;

const WIDEST: usize = 512;
/// The bound grows by an eighth in each round trip.
const SUCCESSES_PER_STEP: usize = 8;
/// Fewer requests do not crowd one another out. So one that hangs never narrows the gate to itself alone.
const FEWEST_IN_A_CROWD: usize = 4;

#[derive(Debug)]
pub(super) struct Gate {
    permits: Semaphore,
    state: Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    width: usize,
    in_flight: usize,
    /// Permits beyond the width that are still in use, and are not to come back.
    excess: usize,
    successes: usize,
    /// How often the gate has narrowed. Requests from before a narrowing say nothing about the new width.
    epoch: u64,
}

impl Default for Gate {
    fn default() -> Self {
        Self { permits: Semaphore::new(WIDEST), state: Mutex::new(State { width: WIDEST, ..State::default() }) }
    }
}

impl Gate {
    pub async fn enter(&self) -> Pass<'_> {
        // The semaphore is never closed.
        if let Ok(permit) = self.permits.acquire().await {
            permit.forget();
        }
        let mut state = self.state.lock();
        state.in_flight += 1;
        Pass { gate: self, epoch: state.epoch }
    }

    fn release_one(&self, state: &mut State) {
        match state.excess.checked_sub(1) {
            Some(excess) => state.excess = excess,
            None => self.permits.add_permits(1),
        }
    }
}

/// One request's place. It comes back by being dropped.
pub(super) struct Pass<'a> {
    gate: &'a Gate,
    epoch: u64,
}

impl Pass<'_> {
    pub fn succeeded(self) {
        let mut state = self.gate.state.lock();
        state.successes += 1;
        if state.width < WIDEST && state.successes >= SUCCESSES_PER_STEP {
            state.successes = 0;
            state.width += 1;
            self.gate.release_one(&mut state);
        }
    }

    /// The request got nothing for a long time, while others did.
    pub fn crowded_out(self) {
        let in_flight = self.gate.state.lock().in_flight;
        if in_flight >= FEWEST_IN_A_CROWD {
            self.throttled();
        }
    }

    pub fn throttled(self) {
        let mut state = self.gate.state.lock();
        if self.epoch == state.epoch {
            let width = (state.in_flight.min(state.width) / 2).max(1);
            let cut = state.width - width;
            let excess = state.excess + cut - self.gate.permits.forget_permits(cut);
            *state = State { width, excess, successes: 0, epoch: state.epoch + 1, ..*state };
        }
    }
}

impl Drop for Pass<'_> {
    fn drop(&mut self) {
        let mut state = self.gate.state.lock();
        state.in_flight -= 1;
        self.gate.release_one(&mut state);
    }
}
