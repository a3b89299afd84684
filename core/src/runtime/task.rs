//! Spawning. Every task, DataFusion's included, joins the scope of the task that spawns it.

use std::any::Any;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{Ordering, fence};
use std::task::{Context, Poll};

use datafusion::common::runtime::{JoinSetTracer, set_join_set_tracer};
use futures::FutureExt;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio::task::{JoinError, JoinHandle};
use tokio_util::task::AbortOnDropHandle;

use super::Scope;
use super::checkpoint::{self, Owner};
use super::scope::Membership;
use crate::error::{Error, ErrorKind, Result};

/// A task's result. Dropping this aborts the task, and a panic in the task becomes an error.
pub struct Task<T>(AbortOnDropHandle<Result<T>>);

impl<T> From<JoinHandle<Result<T>>> for Task<T> {
    fn from(handle: JoinHandle<Result<T>>) -> Self {
        Self(AbortOnDropHandle::new(handle))
    }
}

impl<T> Future for Task<T> {
    type Output = Result<T>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.0.poll_unpin(cx).map(|joined| joined.unwrap_or_else(|error| Err(join_error(error))))
    }
}

fn join_error(error: JoinError) -> Error {
    let Ok(panic) = error.try_into_panic() else {
        return ErrorKind::Cancelled.because("the server is shutting down");
    };
    // Work that cannot return an error unwinds with it instead.
    if let Some(error) = panic.downcast_ref::<Error>() {
        return error.clone();
    }
    let text = panic.downcast_ref::<String>().map(String::as_str).or_else(|| panic.downcast_ref::<&str>().copied());
    Error::internal(format!("the query hit a bug and was stopped: {}", text.unwrap_or("panic")))
}

impl Scope {
    /// Starts a scope's first task, on the CPU pool.
    pub fn spawn<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Task<T> {
        self.pools().cpu.spawn(Scoped::new(Owner::new(self), Pool::Cpu, work.boxed())).into()
    }
}

/// Runs `work` on the CPU pool, in the current scope.
pub fn spawn<T: Send + 'static>(work: impl Future<Output = Result<T>> + Send + 'static) -> Task<T> {
    spawn_on(Pool::Cpu, work.boxed())
}

/// Runs `work` on the I/O runtime, in the current scope.
pub fn spawn_io<T: Send + 'static>(work: impl Future<Output = Result<T>> + Send + 'static) -> Task<T> {
    spawn_on(Pool::Io, work.boxed())
}

/// Runs a request whose reply takes long to parse on the CPU pool. Its sockets and timers are the I/O runtime's.
pub fn spawn_request<T: Send + 'static>(work: impl Future<Output = Result<T>> + Send + 'static) -> Task<T> {
    spawn_on(Pool::CpuWithIo, work.boxed())
}

fn spawn_on<T: Send + 'static>(pool: Pool, work: BoxFuture<'static, Result<T>>) -> Task<T> {
    let Some(owner) = checkpoint::current_owner() else {
        return tokio::spawn(work).into();
    };
    let runtime = match pool {
        Pool::Cpu | Pool::CpuWithIo => owner.scope.pools().cpu.clone(),
        Pool::Io => owner.scope.pools().io.clone(),
    };
    runtime.spawn(Scoped::new(owner, pool, work)).into()
}

/// Runs work that cannot yield on a thread of its own, in the current scope. It must call `checkpoint::check`.
pub fn spawn_blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Task<T> {
    tokio::task::spawn_blocking(scoped_call(Box::new(|| checkpoint::check().and_then(|()| work())))).into()
}

fn scoped_call<T: 'static>(call: Box<dyn FnOnce() -> T + Send>) -> Box<dyn FnOnce() -> T + Send> {
    let Some(owner) = checkpoint::current_owner() else {
        return call;
    };
    let membership = owner.scope.admit();
    Box::new(move || {
        let _membership = membership;
        let _running = checkpoint::enter(owner);
        call()
    })
}

#[derive(Clone, Copy, PartialEq)]
enum Pool {
    Cpu,
    CpuWithIo,
    Io,
}

pub(super) trait Halt: Send + Sync {
    /// Ends the task, unless it is being polled right now.
    fn halt(&self);
}

/// A future that its scope can take away. A stop therefore never waits for the task's turn in a busy run queue.
/// What is left stays pending until its handle is dropped.
struct Scoped<T>(Arc<Slot<T>>);

struct Slot<T> {
    owner: Owner,
    pool: Pool,
    work: Mutex<Option<(BoxFuture<'static, T>, Membership)>>,
}

impl<T: 'static> Scoped<T> {
    fn new(owner: Owner, pool: Pool, work: BoxFuture<'static, T>) -> Self {
        let membership = owner.scope.admit();
        let id = membership.id;
        let slot = Arc::new(Slot { owner, pool, work: Mutex::new(Some((work, membership))) });
        slot.owner.scope.halt_on_stop(id, slot.clone());
        Self(slot)
    }
}

impl<T: 'static> Halt for Slot<T> {
    fn halt(&self) {
        let Some((work, _membership)) = self.work.try_lock().and_then(|mut work| work.take()) else {
            return;
        };
        match self.pool {
            Pool::Cpu => self.owner.scope.discard(work),
            // Dropping is what aborts a request, so it must not queue behind a large free.
            Pool::Io | Pool::CpuWithIo => drop(work),
        }
    }
}

impl<T: 'static> Future for Scoped<T> {
    type Output = T;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<T> {
        let slot = &self.0;
        let stopped = || slot.owner.scope.stop_reason().is_some();
        let poll = match slot.work.lock().as_mut() {
            Some((work, _)) if !stopped() => {
                let _running = checkpoint::enter(slot.owner.clone());
                let _io = (slot.pool == Pool::CpuWithIo).then(|| slot.owner.scope.pools().io.enter());
                work.poll_unpin(cx)
            }
            _ => Poll::Pending,
        };
        fence(Ordering::SeqCst);
        if stopped() {
            slot.halt();
        }
        poll
    }
}

impl<T> Drop for Scoped<T> {
    fn drop(&mut self) {
        let work = self.0.work.lock().take();
        drop(work);
    }
}

type Erased = Box<dyn Any + Send>;

struct ScopeTracer;

impl JoinSetTracer for ScopeTracer {
    fn trace_future(&self, work: BoxFuture<'static, Erased>) -> BoxFuture<'static, Erased> {
        match checkpoint::current_owner() {
            Some(owner) => Scoped::new(owner, Pool::Cpu, work).boxed(),
            None => work,
        }
    }

    fn trace_block(&self, call: Box<dyn FnOnce() -> Erased + Send>) -> Box<dyn FnOnce() -> Erased + Send> {
        scoped_call(call)
    }
}

pub(super) fn track_datafusion_tasks() {
    // It fails only when an earlier server in this process has set it.
    let _ = set_join_set_tracer(&ScopeTracer);
}
