//! Cuts a plan into stages: each exchange makes a stage of what is below it, and gives its scans their feeds.

use std::sync::Arc;

use datafusion::error::Result;
use datafusion::physical_expr::{LexOrdering, PhysicalExprRef};
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::{ExecutionPlanProperties, Partitioning};
use datafusion_distributed::{
    BroadcastExec, NetworkBoundary, NetworkBoundaryExt, NetworkBroadcastExec, NetworkCoalesceExec, NetworkShuffleExec,
    Stage,
};
use uuid::Uuid;

use super::{Plan, codec};
use crate::cluster::coordinator::{Attempt, outline};
use crate::cluster::operators::{FedScan, Node};
use crate::optimizer::physical::map_inputs;
use alula_core::error::Error;
use alula_core::exec::walk;
use alula_core::messages::Outline;
use alula_core::scan::{ScanExec, preference};

/// Where the rows of a part of the plan are made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Site {
    /// In one process, whichever needs them.
    Anywhere,
    /// On one worker, since there is much to read.
    Worker,
    Coordinator,
    /// On all workers, each of which has some of each partition.
    Spread,
}

pub struct Placed {
    pub plan: Plan,
    pub site: Site,
}

#[derive(Debug)]
pub struct PlannedStage {
    /// Their positions.
    pub workers: Vec<usize>,
    pub outline: Outline,
}

pub struct Stages<'a> {
    pub attempt: &'a Attempt,
    pub id: Uuid,
    /// Their numbers start at 1.
    pub planned: Vec<PlannedStage>,
    pub scans: Vec<Arc<FedScan>>,
    /// False once a stage has turned out not to be serializable.
    pub can_be_sent: bool,
}

/// A stage of one task goes where its table's footers are. It must give the same before and after its feeds are added.
pub fn route(stage: &Plan, tasks: usize, workers: &[&str]) -> Vec<usize> {
    if tasks > 1 {
        return (0..tasks).collect();
    }
    let table = walk(stage, |node| !node.is_network_boundary()).find_map(|(_, node)| {
        node.downcast_ref().or_else(|| Some(&Node::<FedScan>::operator_of(node)?.scan)).map(ScanExec::table_name)
    });
    preference(table.unwrap_or_default(), workers).into_iter().take(1).collect()
}

/// One partition with all rows, in the `order` that each of the plan's has.
pub(super) fn as_one(plan: Plan, order: Option<&LexOrdering>, fetch: Option<usize>) -> Plan {
    match order {
        _ if plan.output_partitioning().partition_count() == 1 => plan,
        Some(order) => Arc::new(SortPreservingMergeExec::new(order.clone(), plan).with_fetch(fetch)),
        None => Arc::new(CoalescePartitionsExec::new(plan).with_fetch(fetch)),
    }
}

impl Stages<'_> {
    /// Brings all rows to one partition of one process.
    pub fn gather(&mut self, input: Placed, order: Option<&LexOrdering>, fetch: Option<usize>) -> Result<Placed> {
        let (plan, tasks) = self.with_feeds(input)?;
        let plan = as_one(plan, order, fetch);
        let gathered = self.cut(&NetworkCoalesceExec::try_new(Arc::clone(&plan), tasks, 1)?, plan)?;
        Ok(Placed { plan: as_one(gathered, order, fetch), site: Site::Anywhere })
    }

    /// Rows with equal `keys` come to one partition of one worker.
    pub fn shuffle(&mut self, input: Placed, keys: Vec<PhysicalExprRef>) -> Result<Placed> {
        let ((plan, tasks), Attempt { workers, partitions, .. }) = (self.with_feeds(input)?, self.attempt);
        let split = |parts| -> Result<Plan> {
            Ok(Arc::new(RepartitionExec::try_new(Arc::clone(&plan), Partitioning::Hash(keys.clone(), parts))?))
        };
        let exchange = NetworkShuffleExec::try_new(split(*partitions)?, tasks)?;
        Ok(Placed { plan: self.cut(&exchange, split(partitions * workers.len())?)?, site: Site::Spread })
    }

    /// Every worker gets all rows.
    pub fn broadcast(&mut self, input: Placed) -> Result<Plan> {
        let ((plan, tasks), workers) = (self.with_feeds(input)?, self.attempt.workers.len());
        let exchange = NetworkBroadcastExec::try_new(Arc::new(BroadcastExec::new(Arc::clone(&plan), 1)), tasks)?;
        self.cut(&exchange, Arc::new(BroadcastExec::new(plan, workers)))
    }

    /// Also gives the number of the stage's tasks.
    fn with_feeds(&mut self, Placed { plan, site }: Placed) -> Result<(Plan, usize)> {
        let (all, tasks) =
            (self.attempt.addresses(), if site == Site::Spread { self.attempt.workers.len() } else { 1 });
        let workers: Vec<_> = route(&plan, tasks, &all).into_iter().map(|index| all[index].to_owned()).collect();
        Ok((self.feed(&plan, &workers)?, tasks))
    }

    fn feed(&mut self, plan: &Plan, workers: &[String]) -> Result<Plan> {
        if plan.is_network_boundary() {
            return Ok(Arc::clone(plan));
        }
        let Some(scan) = plan.downcast_ref::<ScanExec>() else {
            return map_inputs(plan, |_, input| self.feed(input, workers));
        };
        let fed = Arc::new(FedScan::new(self.scans.len(), scan.clone(), workers.to_vec()));
        self.scans.push(Arc::clone(&fed));
        Ok(Node::<FedScan>::in_place_of(plan, fed))
    }

    /// The library's own planner would number the stages too, but it runs any stage of one task on the coordinator.
    fn cut(&mut self, exchange: &dyn NetworkBoundary, plan: Plan) -> Result<Plan> {
        let Stage::Local(mut stage) = exchange.input_stage().clone() else {
            return Err(Error::internal("a new stage has been sent").into());
        };
        self.can_be_sent &= codec::can_carry_stage(&plan, &self.scans, self.attempt.functions());
        let workers = route(&plan, stage.tasks, &self.attempt.addresses());
        self.planned.push(PlannedStage { workers, outline: outline(&plan) });
        (stage.query_id, stage.num, stage.plan) = (self.id, self.planned.len(), plan);
        Ok(exchange.with_input_stage(Stage::Local(stage))?)
    }
}
