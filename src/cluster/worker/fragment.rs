//! A worker's fragment of one query. It owns the tasks' plans, so that all they hold goes when the query does.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use axum::http::HeaderMap;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SessionStateBuilder, TaskContext};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::metrics::MetricValue;
use datafusion_distributed::{DistributedExt, ExecuteTaskRequest, ProducerHead, Worker, WorkerQueryContext};
use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio::time::{Instant, interval_at};
use tokio_util::sync::CancellationToken;

use super::tasks::{StageTask, Unpack};
use crate::cluster::coordinator::outline;
use crate::cluster::transport::{Channels, FRAGMENT_HEADER, Links};
use alula_core::error::{Error, ErrorKind, Result};
use alula_core::exec::SpillFolder;
use alula_core::messages::{self, Failure, Report, ScanReport};
use alula_core::runtime::Scope;
use alula_core::scan::ScanExec;
use alula_core::storage::RequestBound;
use alula_core::table::FileAccess;

const REPORT_PAUSE: Duration = Duration::from_millis(200);
/// The library forgets a task that nobody has asked for in ten minutes, as a probe side's may wait for a long build.
const REMINDER_PAUSE: Duration = Duration::from_secs(60);

type ById = Mutex<HashMap<String, Weak<RunningFragment>>>;

/// All that a worker is taking part in.
pub struct Fragments {
    /// The library's server for tasks and rows.
    pub worker: Worker,
    by_id: Arc<ById>,
    links: Arc<Links>,
    files: FileAccess,
}

/// What the worker gives a query.
pub struct Resources {
    pub scope: Arc<Scope>,
    pub context: Arc<TaskContext>,
    pub spills: Arc<SpillFolder>,
}

pub struct RunningFragment {
    pub(super) resources: Resources,
    pub(super) channels: Arc<Channels>,
    pub(super) files: (FileAccess, RequestBound),
    pub(super) tasks: Mutex<Vec<Arc<StageTask>>>,
    pub(super) scans: Mutex<Vec<(u32, ScanExec)>>,
    /// Set before any of its streams can end because of the failure.
    pub(super) has_failed: Arc<AtomicBool>,
    /// For each stream, the message that is being sent. A stream whose reader hangs may outlast the query.
    outgoing: Mutex<Vec<Arc<MemoryReservation>>>,
    finished: CancellationToken,
    by_id: Arc<ById>,
}

fn find(by_id: &ById, headers: &HeaderMap) -> Result<Arc<RunningFragment>> {
    let id = headers.get(FRAGMENT_HEADER).and_then(|id| id.to_str().ok()).unwrap_or_default();
    let found = by_id.lock().get(id).and_then(Weak::upgrade);
    found.ok_or_else(|| ErrorKind::NotFound.because("the worker has no share in this query, or has ended it"))
}

impl Fragments {
    pub fn new(links: Arc<Links>, files: FileAccess) -> Self {
        let by_id = Arc::<ById>::default();
        let known = Arc::clone(&by_id);
        let worker = Worker::from_session_builder(move |mut task: WorkerQueryContext| {
            let state = find(&known, &task.headers).map(|fragment| {
                let mut config = task.builder.config().take().unwrap_or_default();
                config.set_distributed_user_codec(Unpack(Arc::downgrade(&fragment)));
                let runtime = fragment.resources.context.runtime_env();
                SessionStateBuilder::new().with_config(config).with_runtime_env(runtime).build()
            });
            std::future::ready(state.map_err(Into::into))
        });
        Self { worker, by_id, links, files }
    }

    /// From now on its tasks are accepted. The result is the work of the query, which sends the `reports`.
    pub fn take_on(
        &self,
        order: messages::Fragment,
        resources: Resources,
        reports: mpsc::Sender<Report>,
    ) -> impl Future<Output = Result<()>> + use<> {
        let (sender, failures) = mpsc::unbounded_channel();
        let channels = Arc::new(Channels {
            links: Arc::clone(&self.links),
            fragment: order.id.clone(),
            workers: order.workers,
            own: Some((order.worker_index as usize, self.worker.clone())),
            functions: Arc::clone(&resources.context),
            failures: sender,
        });
        let fragment = Arc::new(RunningFragment {
            resources,
            channels,
            files: (self.files.clone(), RequestBound::default()),
            tasks: Mutex::default(),
            scans: Mutex::default(),
            has_failed: Arc::default(),
            outgoing: Mutex::default(),
            finished: CancellationToken::new(),
            by_id: Arc::clone(&self.by_id),
        });
        self.by_id.lock().insert(order.id, Arc::downgrade(&fragment));
        let worker = self.worker.clone();
        async move {
            let outcome = fragment.run(&worker, failures, &reports).await;
            // The verdict comes first, and the plans are freed off the query threads.
            let scope = Arc::clone(&fragment.resources.scope);
            fragment.has_failed.store(true, Ordering::SeqCst);
            scope.discard(fragment);
            outcome
        }
    }

    pub fn finish(&self, id: &str) {
        let found = self.by_id.lock().get(id).and_then(Weak::upgrade);
        found.inspect(|fragment| fragment.finished.cancel());
    }

    /// The scope in which a call of the library's must run, and a test of whether its rows can still be trusted to be all.
    pub fn scope_of(&self, headers: &HeaderMap) -> Result<(Arc<Scope>, impl Fn() -> bool + use<>)> {
        let fragment = find(&self.by_id, headers)?;
        let (scope, has_failed) = (Arc::clone(&fragment.resources.scope), Arc::clone(&fragment.has_failed));
        Ok((Arc::clone(&scope), move || scope.stop_reason().is_none() && !has_failed.load(Ordering::SeqCst)))
    }

    /// The account of what such a call has given to its connection.
    pub fn outgoing_of(&self, headers: &HeaderMap) -> Result<Weak<MemoryReservation>> {
        let fragment = find(&self.by_id, headers)?;
        let pool = fragment.resources.context.memory_pool();
        let memory = Arc::new(MemoryConsumer::new("a message being sent").register(pool));
        fragment.outgoing.lock().push(Arc::clone(&memory));
        Ok(Arc::downgrade(&memory))
    }
}

impl RunningFragment {
    async fn run(
        &self,
        worker: &Worker,
        mut failures: mpsc::UnboundedReceiver<Failure>,
        reports: &mpsc::Sender<Report>,
    ) -> Result<()> {
        let [mut reporting, mut reminding] =
            [REPORT_PAUSE, REMINDER_PAUSE].map(|pause| interval_at(Instant::now() + pause, pause));
        loop {
            // A coordinator that has gone has cancelled the query, so a failure to send needs no handling.
            tokio::select! {
                biased;
                () = self.finished.cancelled() => {
                    drop(reports.send(self.report()).await);
                    return Ok(());
                }
                Some(failure) = failures.recv() => {
                    let learnt = |(number, scan): &(u32, ScanExec)| Ok((*number, scan.learnt()?));
                    let scans = self.scans.lock().iter().map(learnt).collect::<Result<_>>()?;
                    drop(reports.send(Report { scans, failure: Some(failure.clone()), ..Report::default() }).await);
                    return Err(Error::from(failure));
                }
                _ = reporting.tick() => drop(reports.try_send(self.report())),
                _ = reminding.tick() => self.remind(worker).await,
            }
        }
    }

    fn report(&self) -> Report {
        let counted = |(number, scan): &(u32, ScanExec)| {
            let metrics = scan.metrics().unwrap_or_default().aggregate_by_name();
            let counts = metrics.iter().filter_map(|metric| match metric.value() {
                MetricValue::Count { name, count } => Some((name.to_string(), count.value() as u64)),
                _ => None,
            });
            (*number, ScanReport { counts: counts.collect(), ..ScanReport::default() })
        };
        let (tasks, scans) = (self.tasks.lock().clone(), self.scans.lock().iter().map(counted).collect());
        let stages =
            tasks.iter().filter_map(|task| Some((task.key.stage_id as u32, outline(task.running_plan()?)))).collect();
        Report { stages, scans, failure: None }
    }

    async fn remind(&self, worker: &Worker) {
        let keys: Vec<_> = self.tasks.lock().iter().map(|task| task.key).collect();
        for task_key in keys {
            let (target_partition_start, target_partition_end, producer_head) = (0, 0, ProducerHead::None);
            let nothing = ExecuteTaskRequest { task_key, target_partition_start, target_partition_end, producer_head };
            let _ = worker.execute_task(nothing).await;
        }
    }
}

impl Drop for RunningFragment {
    fn drop(&mut self) {
        self.by_id.lock().remove(&self.channels.fragment);
    }
}
