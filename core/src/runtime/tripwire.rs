//! Lets a test act at the nth checkpoint of a query, so that it never has to race a timer. It also counts the work
//! that functions have declared between two checkpoints.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;

type Action = Box<dyn FnOnce() + Send>;

#[derive(Default)]
pub struct Tripwire {
    passed: AtomicU64,
    most_steps: AtomicU64,
    armed: Mutex<Option<(u64, Action)>>,
}

impl Tripwire {
    /// How many checkpoints the query has passed.
    pub fn passed(&self) -> u64 {
        self.passed.load(Relaxed)
    }

    pub fn most_steps(&self) -> u64 {
        self.most_steps.load(Relaxed)
    }

    pub fn after(&self, checkpoints: u64, action: impl FnOnce() + Send + 'static) {
        *self.armed.lock() = Some((self.passed() + checkpoints, Box::new(action)));
    }

    pub(super) fn pass(&self, steps: u64) {
        self.most_steps.fetch_max(steps, Relaxed);
        let passed = self.passed.fetch_add(1, Relaxed) + 1;
        let due = self.armed.lock().take_if(|(at, _)| *at <= passed);
        if let Some((_, action)) = due {
            action();
        }
    }
}
