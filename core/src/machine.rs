//! What the machine, or the container's cgroup, allows this process, and how much of it is in use.

use std::sync::LazyLock;
use std::time::Duration;

use sysinfo::{Pid, Process, ProcessRefreshKind, ProcessesToUpdate, System};

/// Within the cgroup's quota and set of CPUs.
pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// The bytes past which the kernel would kill the process, if that can be told.
pub fn memory() -> Option<usize> {
    static MEMORY: LazyLock<Option<usize>> = LazyLock::new(|| {
        let mut usage = Usage::default();
        let cgroup = usage.process().and_then(Process::cgroup_limits).map(|limits| limits.total_memory);
        let system = usage.0.as_mut()?;
        system.refresh_memory();
        cgroup.into_iter().chain([system.total_memory()]).filter(|bytes| *bytes > 0).min()?.try_into().ok()
    });
    *MEMORY
}

pub fn host_name() -> String {
    System::host_name().unwrap_or_else(|_| "localhost".to_owned())
}

/// The most that one batch may take when it is made. That happens in one step, before any account knows of it.
pub fn largest_batch_bytes() -> u64 {
    (memory().unwrap_or(usize::MAX) as u64 / 16).min(1 << 30)
}

/// All zeros where the system cannot tell.
pub struct Usage(Option<System>);

impl Default for Usage {
    fn default() -> Self {
        Self(System::new().ok())
    }
}

impl Usage {
    /// Resident bytes, and the CPU time so far.
    pub fn read(&mut self) -> (usize, Duration) {
        let read =
            |process: &Process| (process.memory() as usize, Duration::from_millis(process.accumulated_cpu_time()));
        self.process().map(read).unwrap_or_default()
    }

    fn process(&mut self) -> Option<&Process> {
        let (own, wanted) = (Pid::from_u32(std::process::id()), ProcessRefreshKind::nothing().without_tasks());
        let system = self.0.as_mut()?;
        system.refresh_processes_specifics(ProcessesToUpdate::Some(&[own]), false, wanted.with_memory().with_cpu());
        system.process(own)
    }
}
