//! Watches the process: it keeps the recent load, and steps in before the kernel would kill the server for memory.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use datafusion::execution::memory_pool::MemoryPool;
use parking_lot::Mutex;
use serde::Serialize;
use tokio::time::{Instant, timeout};

use super::{Admission, Query, Registry, State};
use alula_core::error::{ErrorKind, Result};
use alula_core::machine::{self, Usage};
use alula_core::runtime::Pools;
use alula_core::table::Lake;

const SAMPLE_PAUSE: Duration = Duration::from_secs(1);
const KEPT_SAMPLES: usize = 300;
/// While queries run, the process is looked at again before its threads could have filled what is free.
const BYTES_OF_A_THREAD_A_SECOND: f64 = 4e9;
const LEAST_GUARD_PAUSE: Duration = Duration::from_millis(10);
/// What a server takes that has run a few queries.
const IDLE_BYTES: usize = 64 << 20;
/// Memory that was given back is slow to touch again.
const TRIM_PAUSE: Duration = Duration::from_millis(100);
/// Other queries go on growing meanwhile.
const RELEASE_PATIENCE: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Default, Serialize)]
pub struct LoadSample {
    running: usize,
    queued: usize,
    busy_cores: f64,
    resident_bytes: usize,
}

#[derive(Default)]
pub struct History(Mutex<VecDeque<LoadSample>>);

impl History {
    /// One for each second, oldest first.
    pub fn samples(&self) -> Vec<LoadSample> {
        self.0.lock().iter().copied().collect()
    }
}

pub(super) struct Monitor {
    pub registry: Arc<Registry>,
    pub admission: Arc<Admission>,
    pub history: Arc<History>,
    pub pools: Pools,
    pub lake: Arc<Lake>,
    pub memory_limit: usize,
    pub threads: usize,
}

impl Monitor {
    pub async fn run(self) -> Result<()> {
        let memory = machine::memory().unwrap_or(usize::MAX);
        let most = memory / 20 * 17;
        let mut usage = Usage::default();
        let (mut sampled, mut trimmed) = ((Instant::now(), usage.read().1), Instant::now());
        let mut pause = LEAST_GUARD_PAUSE;
        loop {
            let until_sample = || SAMPLE_PAUSE.saturating_sub(sampled.0.elapsed());
            let _ = timeout(until_sample(), self.registry.until_busy()).await;
            tokio::time::sleep(pause.min(until_sample()).max(LEAST_GUARD_PAUSE)).await;
            let (resident_bytes, cpu) = usage.read();
            let usual = self.usual_bytes().min(memory / 10 * 7);
            let free = usual.saturating_sub(resident_bytes) as f64;
            pause = Duration::from_secs_f64(free / BYTES_OF_A_THREAD_A_SECOND / self.threads as f64);
            if resident_bytes > most || (resident_bytes > usual && trimmed.elapsed() > TRIM_PAUSE) {
                let _ = timeout(RELEASE_PATIENCE, self.pools.trimmed()).await;
                trimmed = Instant::now();
                if usage.read().0 > most {
                    self.stop_largest_query(memory).await;
                }
            }
            if sampled.0.elapsed() >= SAMPLE_PAUSE {
                let (running, queued) = self.admission.load();
                let busy_cores = cpu.saturating_sub(sampled.1).div_duration_f64(sampled.0.elapsed());
                let samples = &mut *self.history.0.lock();
                samples.drain(..samples.len().saturating_sub(KEPT_SAMPLES - 1));
                samples.push_back(LoadSample { running, queued, busy_cores, resident_bytes });
                sampled = (Instant::now(), cpu);
            }
        }
    }

    /// Above this, freed memory is not kept for the next query.
    fn usual_bytes(&self) -> usize {
        self.memory_limit.saturating_add(self.memory_limit / 8 + IDLE_BYTES + self.lake.cached_bytes())
    }

    async fn stop_largest_query(&self, memory: usize) {
        let is_running = |query: &Arc<Query>| query.state() == State::Running && query.failure().is_none();
        let suspicion = |query: &Arc<Query>| (query.memory.reserved(), query.began);
        if let Some(query) = self.registry.queries().into_iter().filter(is_running).max_by_key(suspicion) {
            query.end(Err(ErrorKind::Exhausted.because(format!(
                "the query was stopped: beyond --memory-limit, the server came near the {} that it may use in all",
                bytesize::ByteSize(memory as u64)
            ))));
            let _ = timeout(RELEASE_PATIENCE, query.ended()).await;
        }
    }
}
