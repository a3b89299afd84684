//! The files of a scan, on their way from the coordinator's listing to the workers.

use std::fmt;
use std::sync::Arc;

use datafusion::execution::TaskContext;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan};
use datafusion_distributed::{WorkUnitFeed, WorkUnitFeedProto, WorkUnitFeedProvider};
use futures::channel::mpsc::{UnboundedReceiver, UnboundedSender, unbounded};
use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};
use parking_lot::Mutex;

use super::node::Operator;
use alula_core::error::{Error, Result};
use alula_core::messages::{FilePart, given};
use alula_core::scan::{FileFeed, ScanExec};
use alula_core::table::AssignedSplits;

const PAGE_FILES: usize = 1000;

/// Stands for a scan in the coordinator's copy of a stage.
#[derive(Debug)]
pub struct FedScan {
    /// Among the query's.
    pub number: usize,
    pub scan: ScanExec,
    pub feed: WorkUnitFeed<TaskSplits>,
    /// Each task's worker.
    workers: Vec<String>,
    senders: Vec<UnboundedSender<FilePart>>,
}

/// What has been assigned to each task.
#[derive(Debug)]
pub struct TaskSplits {
    of_tasks: Mutex<Vec<Option<UnboundedReceiver<FilePart>>>>,
    partitions: usize,
}

impl FedScan {
    pub fn new(number: usize, scan: ScanExec, workers: Vec<String>) -> Self {
        let (senders, receivers): (_, Vec<_>) = workers.iter().map(|_| unbounded()).unzip();
        let (of_tasks, partitions) =
            (Mutex::new(receivers.into_iter().map(Some).collect()), scan.properties().partitioning.partition_count());
        Self { number, scan, feed: WorkUnitFeed::new(TaskSplits { of_tasks, partitions }), workers, senders }
    }

    pub async fn assign_splits(&self) -> Result<()> {
        let workers: Vec<_> = self.workers.iter().map(String::as_str).collect();
        // A task that has gone has its own way to fail the query.
        let give = |task: usize, part| drop(self.senders[task].unbounded_send(part));
        self.scan.assign_splits(&workers, give).await?;
        (0..workers.len()).for_each(|task| give(task, FilePart::default()));
        Ok(())
    }
}

impl Operator for FedScan {
    const NAME: &str = "FedScanExec";

    fn caption(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.scan.fmt_as(DisplayFormatType::Default, f)
    }
}

impl WorkUnitFeedProvider for TaskSplits {
    type WorkUnit = FilePart;

    /// A scan's partitions share one queue, so a task's first gets all its files.
    fn feed(
        &self,
        partition: usize,
        _context: Arc<TaskContext>,
    ) -> datafusion::error::Result<BoxStream<'static, datafusion::error::Result<FilePart>>> {
        if !partition.is_multiple_of(self.partitions) {
            return Ok(stream::empty().boxed());
        }
        let receiver = self.of_tasks.lock().get_mut(partition / self.partitions).and_then(Option::take);
        Ok(given(receiver)?.map(Ok).boxed())
    }
}

/// The worker's end.
#[derive(Debug)]
pub struct Received(WorkUnitFeed<TaskSplits>);

impl Received {
    pub fn new(feed_id: &[u8]) -> Result<Self> {
        Ok(Self(WorkUnitFeed::from_proto(WorkUnitFeedProto { id: feed_id.to_vec() })?))
    }
}

impl FileFeed for Received {
    /// A broken feed ends like any other, so only the last message ends the scan. Without that it waits to be stopped.
    fn open(&self, context: &Arc<TaskContext>) -> Result<AssignedSplits> {
        let parts = self.0.feed(0, Arc::clone(context))?.map_err(Error::from).chain(stream::pending());
        let parts = parts.try_take_while(|part| std::future::ready(Ok(part.parts > 0)));
        Ok(parts.ready_chunks(PAGE_FILES).map(|page| page.into_iter().collect()).boxed())
    }
}
