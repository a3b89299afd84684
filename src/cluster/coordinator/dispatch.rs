//! The coordinator's node for a distributed plan. It holds one call open to each worker: through that the worker reports,
//! and when it ends for any reason, the worker stops.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use arrow::array::RecordBatch;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::metrics::{BaselineMetrics, Count, ExecutionPlanMetricsSet};
use futures::future::{join_all, try_join_all};
use futures::{FutureExt, TryStreamExt};
use parking_lot::Mutex;
use tokio::sync::mpsc;
use tonic::Streaming;
use uuid::Uuid;

use super::Attempt;
use super::start;
use super::view::PlanView;
use crate::cluster::Plan;
use crate::cluster::operators::{FedScan, Node, Operator};
use crate::cluster::placement::PlannedStage;
use crate::cluster::transport::{Channels, Links, loss};
use alula_core::error::{Error, ErrorKind, Result};
use alula_core::exec::walk;
use alula_core::messages::{Failure, Fragment, FragmentId, Nothing, Report};
use alula_core::runtime::{self, BatchSource, Task};
use alula_core::scan::ScanExec;

/// How long a complete result waits for the workers' last figures.
const LAST_REPORT_PATIENCE: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub struct Dispatch {
    attempt: Arc<Attempt>,
    /// The coordinator's part, with the stages within it.
    pub head: Plan,
    pub fed: Vec<Arc<FedScan>>,
    /// Wherever they run. Each counts what all its tasks do.
    pub scans: Vec<ScanExec>,
    /// By scan, worker and name.
    counters: Mutex<HashMap<(u32, usize, String), Count>>,
    pub view: PlanView,
    planned_view: Plan,
    final_view: OnceLock<Plan>,
}

impl Dispatch {
    pub(super) fn plan(
        attempt: Arc<Attempt>,
        local: &Plan,
        head: Plan,
        stages: Vec<PlannedStage>,
        fed: Vec<Arc<FedScan>>,
    ) -> Plan {
        let addresses = attempt.addresses().into_iter().map(str::to_owned).collect();
        let view = PlanView { addresses, stages, head: OnceLock::new(), reports: Mutex::default() };
        let dispatch = Self {
            scans: walk(local, |_| true).filter_map(|(_, node)| node.downcast_ref().cloned()).collect(),
            counters: Mutex::default(),
            planned_view: view.of(&head),
            final_view: OnceLock::new(),
            attempt,
            head,
            fed,
            view,
        };
        Node::<Self>::plan(dispatch, Vec::new(), local.schema(), 1)
    }

    pub fn of(plan: &Plan) -> Option<&Self> {
        Node::<Self>::operator_of(plan).map(Arc::as_ref)
    }

    /// With the figures so far.
    pub fn view(&self) -> Plan {
        self.view.of(&self.head)
    }

    /// Takes a worker's reports, until its last or until it fails.
    async fn follow(&self, worker_index: usize, mut reports: Streaming<Report>) -> Result<(), Failure> {
        while let Some(mut report) =
            reports.message().await.map_err(|status| loss(worker_index, Links::explain(status)))?
        {
            if let Some(failure) = report.failure.take() {
                return Err(self.take_in(worker_index, failure, &report));
            }
            for (number, scan) in &report.scans {
                let (Some(fed), counters) = (self.fed.get(*number as usize), &mut *self.counters.lock()) else {
                    continue;
                };
                for (name, value) in &scan.counts {
                    let counter = counters.entry((*number, worker_index, name.clone()));
                    let counter = counter.or_insert_with(|| fed.scan.counter(name.clone()));
                    counter.add((*value as usize).saturating_sub(counter.value()));
                }
            }
            self.view.reports.lock().insert(worker_index, report);
        }
        Ok(())
    }

    fn take_in(&self, worker_index: usize, failure: Failure, report: &Report) -> Failure {
        let error = Error::from(failure.clone());
        let learn =
            |(number, scan): (&u32, _)| self.fed.get(*number as usize).map_or(Ok(()), |fed| fed.scan.learn(scan));
        match error.kind {
            _ if failure.lost_worker.is_some() => failure,
            // Nothing but its own shutdown cancels a worker's fragment.
            ErrorKind::Cancelled => loss(worker_index, "it is shutting down"),
            ErrorKind::Changed => report.scans.iter().try_for_each(learn).err().unwrap_or(error).into(),
            // Those are the statement's or the data's fault, wherever they are found.
            ErrorKind::Invalid | ErrorKind::BadData => failure,
            _ => error.about(format_args!("on the worker {}", self.view.addresses[worker_index])).into(),
        }
    }
}

impl Operator for Dispatch {
    const NAME: &str = "DistributedExec";

    fn caption(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: stages={}, workers={}", Self::NAME, self.view.stages.len(), self.attempt.workers.len())
    }

    fn shown_below(&self) -> Option<&Plan> {
        Some(self.final_view.get().unwrap_or(&self.planned_view))
    }

    fn execute(
        node: &Node<Self>,
        _: usize,
        context: Arc<TaskContext>,
    ) -> datafusion::error::Result<SendableRecordBatchStream> {
        let ((sender, failures), attempt) = (mpsc::unbounded_channel(), &node.operator.attempt);
        let channels = Arc::new(Channels {
            links: Arc::clone(attempt.members.links()),
            fragment: Uuid::new_v4().to_string(),
            workers: attempt.workers.clone(),
            own: None,
            functions: Arc::clone(attempt.functions()),
            failures: sender,
        });
        let run = Run { dispatch: Arc::clone(&node.operator), context, channels, followers: Vec::new(), started: None };
        Ok(Watched(run, failures).into_stream(node.schema(), BaselineMetrics::new(&ExecutionPlanMetricsSet::new(), 0)))
    }
}

/// A run, with what goes wrong beside its rows. A failure is never taken for their end.
struct Watched(Run, mpsc::UnboundedReceiver<Failure>);

impl BatchSource for Watched {
    async fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        let Self(run, failures) = self;
        let next = tokio::select! {
            biased;
            Some(failure) = failures.recv() => Err(failure),
            next = run.next() => next,
        };
        let next = next.map_err(|failure| run.dispatch.attempt.blame(failure))?;
        if next.is_none() {
            let _ = tokio::time::timeout(LAST_REPORT_PATIENCE, run.finish()).await;
            run.dispatch.final_view.get_or_init(|| run.dispatch.view());
        }
        Ok(next)
    }
}

struct Run {
    dispatch: Arc<Dispatch>,
    context: Arc<TaskContext>,
    channels: Arc<Channels>,
    /// On the I/O runtime, so that a stop ends their calls at once.
    followers: Vec<Task<()>>,
    started: Option<start::Started>,
}

impl Run {
    async fn next(&mut self) -> Result<Option<RecordBatch>, Failure> {
        let started = match &mut self.started {
            Some(started) => started,
            None => {
                self.followers =
                    try_join_all(self.worker_indices().map(|worker_index| self.enlist(worker_index))).await?;
                self.started.insert(start::start(&self.dispatch, &self.context, &self.channels).await?)
            }
        };
        Ok(started.batches.try_next().await.map_err(Error::from)?)
    }

    /// Of the workers that have a task.
    fn worker_indices(&self) -> impl Iterator<Item = usize> + use<> {
        let stages = &self.dispatch.view.stages;
        let worker_indices: std::collections::BTreeSet<_> =
            stages.iter().flat_map(|stage| stage.workers.clone()).collect();
        worker_indices.into_iter()
    }

    fn enlist(&self, worker_index: usize) -> impl Future<Output = Result<Task<()>, Failure>> + use<> {
        let (dispatch, channels) = (Arc::clone(&self.dispatch), Arc::clone(&self.channels));
        async move {
            let (id, worker) = (channels.fragment.clone(), &channels.workers[worker_index]);
            let fragment = Fragment { id, worker_index: worker_index as u32, ..dispatch.attempt.fragment.clone() };
            let reports =
                channels.links.call(worker, "Assist", fragment).await.map_err(|why| loss(worker_index, why))?;
            Ok(runtime::spawn_io(async move {
                let _ = dispatch.follow(worker_index, reports).await.map_err(|failure| channels.failures.send(failure));
                Ok(())
            }))
        }
    }

    async fn finish(&mut self) {
        let (worker_indices, Channels { links, fragment, workers, .. }) = (self.worker_indices(), &*self.channels);
        let finish = |worker_index: usize| {
            links.ask::<Nothing>(&workers[worker_index], "Finish", FragmentId { id: fragment.clone() })
        };
        join_all(worker_indices.map(finish)).map(drop).await;
        join_all(&mut self.followers).await;
    }
}
