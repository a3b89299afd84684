//! The thread that frees what ended queries leave, since freeing gigabytes would stall a query thread.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc;

use tokio::runtime::Handle;

#[derive(Clone, Debug)]
pub(super) struct Reaper(mpsc::Sender<Box<dyn Send>>);

impl Reaper {
    /// The thread ends when the last clone of the result is dropped.
    pub fn start(runtime: Handle) -> std::io::Result<Self> {
        let (sender, remains) = mpsc::channel::<Box<dyn Send>>();
        let thread = std::thread::Builder::new().name("alula-reaper".into()).stack_size(super::pools::STACK_BYTES);
        thread.spawn(move || {
            let _context = runtime.enter();
            for value in remains {
                // The panic hook has logged a destructor's panic, and other queries still need this thread.
                let _ = catch_unwind(AssertUnwindSafe(|| drop(value)));
            }
        })?;
        Ok(Self(sender))
    }

    /// Values are dropped in the order in which they were sent.
    pub fn discard(&self, value: impl Send + 'static) {
        // If the thread is gone, the value is dropped here with the error.
        let _ = self.0.send(Box::new(value));
    }
}
