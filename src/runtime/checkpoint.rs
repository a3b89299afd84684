//! Checkpoints: the places where running work learns of a stop, and lets other queries run.
//!
//! The scope of the running task is kept in a thread-local, so that code called by DataFusion finds it too.

use std::cell::RefCell;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use super::Scope;
use crate::error::Result;

/// How long a task keeps its thread. Tokio's own budget counts batches, which may take any time.
const TIME_SLICE: Duration = Duration::from_millis(1);

/// Whom a task works for.
#[derive(Clone)]
pub(super) struct Owner {
    pub scope: Arc<Scope>,
}

impl Owner {
    pub fn new(scope: &Arc<Scope>) -> Self {
        Self { scope: Arc::clone(scope) }
    }
}

struct Turn {
    owner: Owner,
    began: Instant,
    last_checkpoint: Instant,
}

impl Turn {
    fn end_stretch(&mut self) {
        let now = Instant::now();
        let nanos = (now - self.last_checkpoint).as_nanos() as u64;
        self.owner.scope.record_stretch(nanos);
        self.last_checkpoint = now;
    }

    fn is_overdue(&self) -> bool {
        self.last_checkpoint - self.began >= TIME_SLICE
    }
}

thread_local! {
    static TURN: RefCell<Option<Turn>> = const { RefCell::new(None) };
}

fn with_turn<T>(action: impl FnOnce(&mut Turn) -> T) -> Option<T> {
    TURN.with_borrow_mut(|turn| turn.as_mut().map(action))
}

pub(super) fn current_owner() -> Option<Owner> {
    with_turn(|turn| turn.owner.clone())
}

/// Marks this thread as working for `owner` until the result is dropped.
pub(super) fn enter(owner: Owner) -> impl Drop {
    struct Leave(Option<Turn>);
    impl Drop for Leave {
        fn drop(&mut self) {
            if let Some(mut turn) = TURN.replace(self.0.take()) {
                turn.end_stretch();
            }
        }
    }
    let now = Instant::now();
    Leave(TURN.replace(Some(Turn { owner, began: now, last_checkpoint: now })))
}

/// The checkpoint for code that cannot yield: fails once the query is stopped.
pub fn check() -> Result<()> {
    let reason = with_turn(|turn| {
        turn.end_stretch();
        turn.owner.scope.stop_reason().cloned()
    });
    reason.flatten().map_or(Ok(()), Err)
}

/// The checkpoint for async code: yields when the time slice is used up, and never returns once the query is stopped.
pub async fn pass() {
    std::future::poll_fn(poll_pass).await;
}

/// `pass`, for hand-written streams.
pub fn poll_pass(cx: &mut Context<'_>) -> Poll<()> {
    let must_yield = with_turn(|turn| {
        turn.end_stretch();
        turn.is_overdue() || turn.owner.scope.stop_reason().is_some()
    });
    if must_yield == Some(true) {
        cx.waker().wake_by_ref();
        return Poll::Pending;
    }
    Poll::Ready(())
}
