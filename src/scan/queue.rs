//! The queue that all partitions of a scan share. Its row groups are already downloading, so it is the read-ahead too.

use std::sync::Arc;

use arrow::array::RecordBatch;
use tokio::sync::{Mutex, mpsc, watch};

use super::decode::RowGroup;
use super::feed::{Request, fill};
use crate::error::Result;
use crate::lake::QUERY_REQUESTS;
use crate::runtime::{self, Task, checkpoint};

/// Beyond two row groups for each partition, a scan downloads ahead only while it holds less than this.
const BYTES_AHEAD: usize = 64 << 20;

pub(super) enum Work {
    RowGroup(RowGroup),
    /// Rows that came from a footer.
    Ready(RecordBatch),
}

impl Work {
    fn bytes(&self) -> usize {
        match self {
            Self::RowGroup(row_group) => row_group.downloaded_bytes(),
            Self::Ready(_) => 0,
        }
    }
}

/// With the generation of the filter that let it through.
type Entry = (Work, u64);

#[derive(Default)]
struct Backlog {
    entries: usize,
    bytes: usize,
    /// How many row groups have been taken to be read.
    taken: usize,
}

pub(super) struct RowGroupQueue {
    request: Arc<Request>,
    partitions: usize,
    backlog: watch::Sender<Backlog>,
    feed: Mutex<Option<Feed>>,
}

struct Feed {
    entries: mpsc::UnboundedReceiver<Entry>,
    feeder: Task<()>,
    end: Option<Result<()>>,
}

/// The feeder's end.
pub(super) struct Inlet {
    entries: mpsc::UnboundedSender<Entry>,
    backlog: watch::Sender<Backlog>,
    least_ahead: usize,
    /// The filter may yet tighten, so the read-ahead grows only as its row groups turn out to be read.
    is_wary: bool,
}

impl Inlet {
    pub async fn until_there_is_room(&self, is_local: bool) {
        let has_room = |backlog: &Backlog| {
            let earned = if self.is_wary { 2 * backlog.taken.saturating_sub(self.least_ahead) } else { usize::MAX };
            let is_far_from_full = backlog.entries < earned.min(QUERY_REQUESTS) && backlog.bytes < BYTES_AHEAD;
            backlog.entries < self.least_ahead || (!is_local && is_far_from_full)
        };
        let _ = self.backlog.subscribe().wait_for(has_room).await;
    }

    pub fn send(&self, work: Work, generation: u64) {
        self.backlog.send_if_modified(|backlog| {
            (backlog.entries, backlog.bytes) = (backlog.entries + 1, backlog.bytes + work.bytes());
            false
        });
        // The receiver outlives the feeder, which its owner aborts.
        let _ = self.entries.send((work, generation));
    }

    pub async fn send_batch(&self, batch: RecordBatch) {
        let _ = self.backlog.subscribe().wait_for(|backlog| backlog.entries < QUERY_REQUESTS).await;
        self.send(Work::Ready(batch), 0);
    }
}

impl RowGroupQueue {
    pub fn new(request: Request, partitions: usize) -> Self {
        Self { request: Arc::new(request), partitions, backlog: watch::Sender::default(), feed: Mutex::default() }
    }

    pub async fn next(&self) -> Result<Option<Work>> {
        let Request { pruner, counters, .. } = &*self.request;
        while let Some((work, generation)) = self.receive().await? {
            let keep = match &work {
                Work::RowGroup(row_group) => {
                    let keep = generation == pruner.generation() || pruner.keep(&row_group.statistics())[0];
                    if keep { &counters.row_groups_read } else { &counters.row_groups_pruned }.add(1);
                    keep
                }
                Work::Ready(_) => true,
            };
            self.backlog.send_modify(|backlog| {
                (backlog.entries, backlog.bytes) = (backlog.entries - 1, backlog.bytes - work.bytes());
                backlog.taken += usize::from(keep);
            });
            if keep {
                return Ok(Some(work));
            }
            checkpoint::pass().await;
        }
        Ok(None)
    }

    async fn receive(&self) -> Result<Option<Entry>> {
        let mut feed = self.feed.lock().await;
        // The feeder starts only now, when a join above has built its table and filled its filter.
        let feed = feed.get_or_insert_with(|| {
            let (sender, entries) = mpsc::unbounded_channel();
            let (backlog, is_wary) = (self.backlog.clone(), self.request.pruner.may_tighten());
            let inlet = Inlet { entries: sender, backlog, least_ahead: 2 * self.partitions, is_wary };
            Feed { entries, feeder: runtime::spawn(fill(Arc::clone(&self.request), inlet)), end: None }
        });
        if let Some(entry) = feed.entries.recv().await {
            return Ok(Some(entry));
        }
        let end = match feed.end.take() {
            Some(end) => end,
            None => (&mut feed.feeder).await,
        };
        feed.end.insert(end).clone().map(|()| None)
    }
}
