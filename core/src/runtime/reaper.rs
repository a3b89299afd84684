//! The thread that frees what ended queries leave, since freeing gigabytes would stall a query thread.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use tokio::runtime::Handle;

use super::allocator;

/// Freed memory is kept for the next query this long after the last one, since new pages are slow to touch.
const TRIM_WHEN_IDLE: Duration = Duration::from_secs(5);
const TRIM_WHEN_BUSY: Duration = Duration::from_secs(60);

#[derive(Clone, Debug)]
pub(super) struct Reaper(mpsc::Sender<Box<dyn Send>>);

impl Reaper {
    /// The thread ends when the last clone of the result is dropped.
    pub fn start(runtime: Handle) -> std::io::Result<Self> {
        let (sender, remains) = mpsc::channel();
        let thread = std::thread::Builder::new().name("alula-reaper".into()).stack_size(super::pools::STACK_BYTES);
        thread.spawn(move || {
            let _context = runtime.enter();
            while let Ok(first) = remains.recv() {
                free_until_idle(first, &remains);
                allocator::trim();
            }
        })?;
        Ok(Self(sender))
    }

    /// Values are dropped in the order in which they were sent.
    pub fn discard(&self, value: impl Send + 'static) {
        // If the thread is gone, the value is dropped here with the error.
        let _ = self.0.send(Box::new(value));
    }

    /// Gives all freed memory back to the kernel, once what was discarded so far is freed.
    pub fn trim(&self) {
        struct Trim;
        impl Drop for Trim {
            fn drop(&mut self) {
                allocator::trim();
            }
        }
        self.discard(Trim);
    }
}

fn free_until_idle(first: Box<dyn Send>, remains: &Receiver<Box<dyn Send>>) {
    let (began, mut next) = (Instant::now(), Ok::<_, RecvTimeoutError>(first));
    while let Ok(value) = next {
        // The panic hook has logged a destructor's panic, and other queries still need this thread.
        let _ = catch_unwind(AssertUnwindSafe(|| drop(value)));
        if began.elapsed() > TRIM_WHEN_BUSY {
            return;
        }
        next = remains.recv_timeout(TRIM_WHEN_IDLE);
    }
}
