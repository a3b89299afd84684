//! One try at a query, with the workers that were ready when it began.

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use datafusion::execution::TaskContext;
use datafusion::physical_plan::analyze::AnalyzeExec;
use datafusion::physical_plan::memory::LazyMemoryExec;
use datafusion::physical_plan::scalar_subquery::ScalarSubqueryExec;
use uuid::Uuid;

use super::Dispatch;
use crate::cluster::Plan;
use crate::cluster::membership::{Member, Members};
use crate::cluster::placement::{Placer, Stages};
use crate::optimizer::physical::map_inputs;
use crate::optimizer::{Distributor, Estimator};
use crate::sql::{Options, QueryPlanner};
use alula_core::error::{Error, ErrorKind};
use alula_core::exec::walk;
use alula_core::messages::{Failure, Fragment, Peer};
use alula_core::scan::ScanExec;

pub struct Attempt {
    pub(super) members: Arc<Members>,
    pub workers: Vec<Peer>,
    /// Of each task.
    pub partitions: usize,
    pub least_memory: u64,
    /// By `SET alula.distribute = 'always'`.
    pub is_forced: bool,
    /// What each worker is told, but for the ids.
    pub(super) fragment: Fragment,
    /// Why there are no workers, for a query that must have some.
    absence: Option<Error>,
    planner: QueryPlanner,
    functions: OnceLock<Arc<TaskContext>>,
    has_lost_worker: AtomicBool,
}

impl Attempt {
    /// `None` if the query is to run in this process, whatever its size.
    pub async fn begin(
        members: &Arc<Members>,
        (planner, options): (&QueryPlanner, &Options),
        (query_id, user): (&str, &str),
    ) -> Option<Arc<Self>> {
        if !members.are_expected() || options.distribute == Some(false) {
            return None;
        }
        let is_forced = options.distribute.is_some();
        let (workers, statuses): (Vec<_>, Vec<_>) = members.ready(is_forced).await.into_iter().unzip();
        let absence = match workers.is_empty() {
            true if is_forced => Some(absence(&members.all().await)),
            true => return None,
            false => None,
        };
        let fragment = Fragment {
            query_id: query_id.to_owned(),
            user: user.to_owned(),
            time_zone: options.time_zone.as_deref().map(str::to_owned),
            workers: workers.clone(),
            ..Fragment::default()
        };
        Some(Arc::new(Self {
            members: Arc::clone(members),
            workers,
            partitions: statuses.iter().map(|status| status.threads as usize).fold(1, usize::max),
            least_memory: statuses.iter().filter_map(|status| status.memory_limit).fold(u64::MAX, u64::min),
            is_forced,
            fragment,
            absence,
            planner: planner.clone(),
            functions: OnceLock::new(),
            has_lost_worker: AtomicBool::new(false),
        }))
    }

    /// Then another attempt, without that one, may succeed.
    pub fn has_lost_worker(&self) -> bool {
        self.has_lost_worker.load(Relaxed)
    }

    pub fn addresses(&self) -> Vec<&str> {
        self.workers.iter().map(|worker| worker.address.as_str()).collect()
    }

    pub fn functions(&self) -> &Arc<TaskContext> {
        self.functions.get_or_init(|| Arc::new(self.planner.functions()))
    }

    /// What the query fails with.
    pub(super) fn blame(&self, failure: Failure) -> Error {
        let (lost, error) = (failure.lost_worker.and_then(|index| self.workers.get(index as usize)), failure.into());
        let Some(worker) = lost else { return error };
        self.members.lose(worker, &error);
        self.has_lost_worker.store(true, Relaxed);
        error.about(format_args!("the worker {} was lost", worker.address))
    }
}

fn absence(members: &[Member]) -> Error {
    let why = |member: &Member| match &member.status {
        Ok(_) => format!("{}: it is stopping", member.peer.address),
        Err(why) => format!("{}: {why}", member.peer.address),
    };
    let reasons: Vec<_> = members.iter().map(why).collect();
    ErrorKind::Unavailable
        .because(format!("alula.distribute is 'always', but no worker is ready; {}", reasons.join("; ")))
}

/// Scalar subqueries run first, each as a distributed plan of its own, and their values then go into the main plan.
fn is_above_plans(plan: &Plan) -> bool {
    let mut stem = walk(plan, |node| node.children().len() == 1);
    plan.is::<AnalyzeExec>() || stem.any(|(_, node)| node.is::<ScalarSubqueryExec>())
}

impl Distributor for Attempt {
    fn takes(&self, plan: &Plan) -> bool {
        let mut nodes = walk(plan, |_| true).map(|(_, node)| node);
        if self.is_forced {
            return nodes.any(|node| node.is::<ScanExec>() || node.is::<LazyMemoryExec>());
        }
        let bytes: f64 = nodes.filter_map(|node| node.downcast_ref().map(ScanExec::bytes_to_read)).sum();
        bytes > self.members.distribute_above as f64
    }

    fn distribute(self: Arc<Self>, plan: Plan) -> datafusion::error::Result<Plan> {
        if let Some(absence) = &self.absence {
            return Err(absence.clone().into());
        }
        if is_above_plans(&plan) {
            return map_inputs(&plan, |_, input| Arc::clone(&self).distribute(Arc::clone(input)));
        }
        let stages =
            Stages { attempt: &self, id: Uuid::new_v4(), planned: Vec::new(), scans: Vec::new(), can_be_sent: true };
        let mut placer = Placer { stages, estimator: Estimator::default() };
        let head = placer.place_root(&plan)?;
        let Stages { planned, scans, can_be_sent, .. } = placer.stages;
        Ok(if can_be_sent && !planned.is_empty() { Dispatch::plan(self, &plan, head, planned, scans) } else { plan })
    }
}

impl fmt::Debug for Attempt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Attempt").field("workers", &self.workers).finish_non_exhaustive()
    }
}
