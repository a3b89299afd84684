//! The two Tokio runtimes. A saturated CPU pool must never delay a cancel, a health check or a download.

use std::io;

use tokio::runtime::{Builder, Handle, Runtime};

use super::reaper::Reaper;

/// Plans and expressions are walked by recursion. Only the pages that a thread touches become resident.
pub(super) const STACK_BYTES: usize = 64 << 20;

/// Of the CPU pool, above that of the process.
#[cfg(target_os = "linux")]
const NICENESS: i32 = 5;

/// The small runtime for gRPC, HTTP and object stores.
pub fn io_runtime() -> io::Result<Runtime> {
    let cores = crate::machine::cores();
    Builder::new_multi_thread().worker_threads((cores / 4).clamp(1, 8)).thread_name("alula-io").enable_all().build()
}

/// Tokio's `shutdown_background` detaches threads just as they exit, and glibc's `pthread_detach` may then read a stack
/// that is already unmapped. So another thread joins them, and is itself never detached.
pub fn stop_in_background(runtime: Runtime) {
    std::mem::forget(std::thread::Builder::new().name("alula-stop".into()).spawn(move || drop(runtime)));
}

/// Makes the kernel prefer the I/O threads, and a client on the same machine, to the calling thread. Otherwise each step
/// of a small request waits for the end of a busy thread's time slice.
fn lower_priority() {
    // Elsewhere a priority is the whole process's.
    #[cfg(target_os = "linux")]
    // SAFETY: neither call takes a pointer. If one fails, the thread keeps its priority.
    unsafe {
        let of_main_thread = libc::getpriority(libc::PRIO_PROCESS, std::process::id());
        libc::setpriority(libc::PRIO_PROCESS, 0, of_main_thread + NICENESS);
    }
}

/// Handles to the places where a query's work runs.
#[derive(Clone, Debug)]
pub struct Pools {
    pub io: Handle,
    pub cpu: Handle,
    pub(super) reaper: Reaper,
}

impl Pools {
    /// Frees what was discarded so far, and gives freed memory back to the kernel.
    pub async fn trimmed(&self) {
        self.reaper.trim();
        self.released().await;
    }

    /// Waits until all that was discarded so far has been freed.
    pub async fn released(&self) {
        let (marker, dropped) = tokio::sync::oneshot::channel::<()>();
        self.reaper.discard(marker);
        let _ = dropped.await;
    }
}

/// Owns the runtime for planning and execution.
#[derive(Debug)]
pub struct CpuPool {
    runtime: Option<Runtime>,
    pools: Pools,
}

impl CpuPool {
    /// Starts `threads` workers. The runtime that calls this becomes the I/O runtime.
    pub fn start(threads: usize) -> io::Result<Self> {
        super::task::track_datafusion_tasks();
        let runtime = Builder::new_multi_thread()
            .worker_threads(threads)
            .thread_name("alula-cpu")
            .thread_stack_size(STACK_BYTES)
            .on_thread_start(lower_priority)
            // A poll lasts a whole time slice, so look for new queries and due timers far more often than by default.
            .global_queue_interval(1)
            .event_interval(4)
            .enable_time()
            .build()?;
        let cpu = runtime.handle().clone();
        let pools = Pools { io: Handle::current(), reaper: Reaper::start(cpu.clone())?, cpu };
        Ok(Self { runtime: Some(runtime), pools })
    }

    pub fn pools(&self) -> &Pools {
        &self.pools
    }
}

impl Drop for CpuPool {
    fn drop(&mut self) {
        // A plain drop blocks, which Tokio forbids on the I/O runtime.
        if let Some(runtime) = self.runtime.take() {
            stop_in_background(runtime);
        }
    }
}
