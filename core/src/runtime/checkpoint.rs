//! Checkpoints: the places where running work learns of a stop, and lets other queries run.
//!
//! The scope of the running task is kept in a thread-local, so that code called by DataFusion finds it too.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use super::Scope;
use super::meter::Meter;
use crate::error::Result;

/// How long a task keeps its thread. Tokio's own budget counts batches, which may take any time.
const TIME_SLICE: Duration = Duration::from_micros(500);

/// The longest of some stretches between two checkpoints, and their sum.
#[derive(Debug, Default)]
pub struct Stretch {
    longest: AtomicU64,
    total: AtomicU64,
}

impl Stretch {
    pub fn get(&self) -> Duration {
        Duration::from_nanos(self.longest.load(Relaxed))
    }

    pub fn take(&self) -> Duration {
        Duration::from_nanos(self.longest.swap(0, Relaxed))
    }

    /// Only an operator's stretches are summed.
    pub fn total(&self) -> Duration {
        Duration::from_nanos(self.total.load(Relaxed))
    }

    fn record(&self, nanos: u64) {
        // Most stretches set no record, and a load does not take the cache line from other threads.
        if nanos > self.longest.load(Relaxed) {
            self.longest.fetch_max(nanos, Relaxed);
        }
    }
}

/// Whom a task works for. The tasks that it spawns inherit this.
#[derive(Clone)]
pub(super) struct Owner {
    pub scope: Arc<Scope>,
    operator: Option<Arc<Stretch>>,
}

impl Owner {
    pub fn new(scope: &Arc<Scope>) -> Self {
        Self { scope: Arc::clone(scope), operator: None }
    }
}

/// One poll of a task, or the whole of a blocking call.
struct Polling {
    owner: Owner,
    began: Instant,
    last_checkpoint: Instant,
    next_stretch: Option<Arc<Stretch>>,
    /// What functions have made since an operator last handed on a batch.
    meter: Meter,
    /// What they have declared since the last checkpoint.
    #[cfg(feature = "testing")]
    steps: u64,
}

impl Polling {
    fn end_stretch(&mut self) {
        let now = Instant::now();
        let nanos = (now - self.last_checkpoint).as_nanos() as u64;
        self.last_checkpoint = now;
        self.owner.scope.longest_stretch.record(nanos);
        #[cfg(feature = "testing")]
        self.owner.scope.tripwire.pass(std::mem::take(&mut self.steps));
        for stretch in [&self.owner.operator, &self.next_stretch.take()].into_iter().flatten() {
            stretch.record(nanos);
        }
        if let Some(operator) = &self.owner.operator {
            operator.total.fetch_add(nanos, Relaxed);
        }
    }

    fn is_overdue(&self) -> bool {
        self.last_checkpoint - self.began >= TIME_SLICE
    }
}

thread_local! {
    static POLLING: RefCell<Option<Polling>> = const { RefCell::new(None) };
}

fn with_polling<T>(action: impl FnOnce(&mut Polling) -> T) -> Option<T> {
    POLLING.with_borrow_mut(|polling| polling.as_mut().map(action))
}

pub(super) fn with_meter<T>(action: impl FnOnce(&mut Meter, &Scope) -> T) -> Option<T> {
    with_polling(|polling| action(&mut polling.meter, &polling.owner.scope))
}

pub(super) fn current_owner() -> Option<Owner> {
    with_polling(|polling| polling.owner.clone())
}

/// Marks this thread as working for `owner` until the result is dropped.
pub(super) fn enter(owner: Owner) -> impl Drop {
    struct Leave(Option<Polling>);
    impl Drop for Leave {
        fn drop(&mut self) {
            if let Some(mut polling) = POLLING.replace(self.0.take()) {
                polling.end_stretch();
            }
        }
    }
    let now = Instant::now();
    let polling = Polling {
        owner,
        began: now,
        last_checkpoint: now,
        next_stretch: None,
        meter: Meter::default(),
        #[cfg(feature = "testing")]
        steps: 0,
    };
    Leave(POLLING.replace(Some(polling)))
}

/// Counts stretches as one operator's until the result is dropped. Put a checkpoint just before and after.
pub fn attribute_to(operator: &Arc<Stretch>) -> impl Drop + use<> {
    struct Restore(Option<Arc<Stretch>>);
    impl Drop for Restore {
        fn drop(&mut self) {
            with_polling(|polling| {
                polling.end_stretch();
                polling.owner.operator = self.0.take();
            });
        }
    }
    Restore(with_polling(|polling| polling.owner.operator.replace(Arc::clone(operator))).flatten())
}

/// Records in `stretch` how long it is from the last checkpoint to the next.
pub fn time_next_stretch(stretch: &Arc<Stretch>) {
    with_polling(|polling| (polling.next_stretch, polling.meter) = (Some(Arc::clone(stretch)), Meter::default()));
}

#[cfg(feature = "testing")]
pub fn note_steps(steps: u64) {
    with_polling(|polling| polling.steps += steps);
}

/// The checkpoint for code that cannot yield: fails once the query is stopped.
pub fn check() -> Result<()> {
    let reason = with_polling(|polling| {
        polling.end_stretch();
        polling.owner.scope.stop_reason().cloned()
    });
    reason.flatten().map_or(Ok(()), Err)
}

/// The checkpoint for code whose caller takes no error, or would ignore it. The stop unwinds as an `Error`.
#[cold]
pub fn unwind_if_stopped() {
    if let Err(stopped) = check() {
        std::panic::resume_unwind(Box::new(stopped));
    }
}

/// The checkpoint for async code: yields when the time slice is used up, and never returns once the query is stopped.
pub async fn pass() {
    std::future::poll_fn(poll_pass).await;
}

/// `pass`, for hand-written streams.
pub fn poll_pass(cx: &mut Context<'_>) -> Poll<()> {
    let must_yield = with_polling(|polling| {
        polling.end_stretch();
        polling.is_overdue() || polling.owner.scope.stop_reason().is_some()
    });
    if must_yield == Some(true) {
        cx.waker().wake_by_ref();
        return Poll::Pending;
    }
    Poll::Ready(())
}

/// Yields once. A task that this one has just woken waits for this very thread, and until then no idle one can take it.
pub async fn give_way() {
    let mut has_yielded = false;
    std::future::poll_fn(|cx| {
        if std::mem::replace(&mut has_yielded, true) {
            return Poll::Ready(());
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}

/// Runs long work that cannot yield, after handing this thread's place in the CPU pool to another thread.
pub fn off_pool<T>(work: impl FnOnce() -> T) -> T {
    if with_polling(|_| ()).is_some() { tokio::task::block_in_place(work) } else { work() }
}

/// Frees a large value off the query threads.
pub fn discard(value: impl Send + 'static) {
    if let Some(owner) = current_owner() {
        owner.scope.discard(value);
    }
}
