//! The queue that all partitions of a scan share. Its row groups are already downloading, so it is the read-ahead too.

use std::sync::{Arc, Weak};

use arrow::array::RecordBatch;
use tokio::sync::{Mutex, mpsc, watch};

use super::request::ScanRequest;
use super::scheduler::schedule;
use crate::error::Result;
use crate::format::parquet::{Morsel, ReadRequest, RowGroup};
use crate::runtime::{self, ScanBudget, Task, checkpoint};
use crate::storage::QUERY_REQUESTS;

/// Beyond two row groups for each thread, a scan downloads ahead only while it holds less than this for each: about
/// what one decodes in two round trips. More only costs memory, and delays the first row groups.
const THREAD_BYTES_AHEAD: usize = 20 << 20;
const LOCAL_AHEAD: usize = 16;

pub(super) enum Work {
    RowGroup(RowGroup),
    /// Rows that came from a footer.
    Ready(RecordBatch),
}

impl Work {
    fn bytes(&self) -> usize {
        match self {
            Self::RowGroup(row_group) => row_group.held_bytes(),
            Self::Ready(_) => 0,
        }
    }
}

/// What a partition is to do next.
pub(super) enum Job {
    Decode(Arc<Morsel>),
    Deliver(RecordBatch),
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
    pub request: Arc<ScanRequest>,
    backlog: watch::Sender<Backlog>,
    feed: Mutex<Option<Feed>>,
}

struct Feed {
    entries: mpsc::UnboundedReceiver<Entry>,
    feeder: Task<()>,
    end: Option<Result<()>>,
    /// What the partitions are decoding now.
    morsels: Vec<Weak<Morsel>>,
}

/// The feeder's end.
#[derive(Clone)]
pub(super) struct Inlet {
    entries: mpsc::UnboundedSender<Entry>,
    backlog: watch::Sender<Backlog>,
    budget: Arc<ScanBudget>,
    threads: usize,
    /// The filter may yet tighten, so the read-ahead grows only as its row groups turn out to be read.
    is_wary: bool,
}

impl Inlet {
    pub async fn until_there_is_room(&self, is_local: bool) {
        // Each local row group holds its file open.
        let most = if is_local { LOCAL_AHEAD * self.threads } else { QUERY_REQUESTS }.min(QUERY_REQUESTS);
        let has_room = |backlog: &Backlog, most: usize| {
            let earned = if self.is_wary { 2 * backlog.taken.saturating_sub(2 * self.threads) } else { usize::MAX };
            let is_far_from_full =
                backlog.entries < earned.min(most) && backlog.bytes < self.threads * THREAD_BYTES_AHEAD;
            backlog.entries == 0 || ((backlog.entries < 2 * self.threads || is_far_from_full) && self.budget.has_room())
        };
        if !has_room(&self.backlog.borrow(), most) {
            // Local row groups are queued in bursts, which is cheaper than in turns with the partitions.
            let _ = self
                .backlog
                .subscribe()
                .wait_for(|backlog| has_room(backlog, if is_local { most / 2 } else { most }))
                .await;
        }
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
    pub fn new(request: ScanRequest) -> Self {
        Self { request: Arc::new(request), backlog: watch::Sender::default(), feed: Mutex::default() }
    }

    pub async fn next(&self) -> Result<Option<Job>> {
        let ScanRequest { read, limit, threads, .. } = &*self.request;
        let ReadRequest { pruner, counters, .. } = &**read;
        let mut feed = self.feed.lock().await;
        // The feeder starts only now, when a join above has built its table and filled its filter.
        let feed = feed.get_or_insert_with(|| self.start_feeder());
        feed.morsels.retain(|morsel| morsel.strong_count() > 0);
        while let Some((work, generation)) = feed.entries.recv().await {
            let keep = match &work {
                Work::RowGroup(row_group) => {
                    generation == pruner.generation() || pruner.keep(&row_group.statistics())[0]
                }
                Work::Ready(_) => true,
            };
            self.backlog.send_modify(|backlog| {
                (backlog.entries, backlog.bytes) = (backlog.entries - 1, backlog.bytes - work.bytes());
                backlog.taken += usize::from(keep);
            });
            match work {
                Work::Ready(batch) => return Ok(Some(Job::Deliver(batch))),
                Work::RowGroup(row_group) if keep => {
                    counters.row_groups_read.add(1);
                    return Ok(Some(feed.hand_out(Morsel::whole(row_group))));
                }
                Work::RowGroup(_) => counters.row_groups_pruned.add(1),
            }
            checkpoint::pass().await;
        }
        let end = match feed.end.take() {
            Some(end) => end,
            None => (&mut feed.feeder).await,
        };
        feed.end.insert(end).clone()?;
        let largest = feed.morsels.iter().filter_map(Weak::upgrade).max_by_key(|morsel| morsel.rows_left());
        let stolen = largest.filter(|_| limit.is_none()).and_then(|morsel| morsel.steal(*threads));
        Ok(stolen.inspect(|_| counters.row_groups_split.add(1)).map(|morsel| feed.hand_out(morsel)))
    }

    fn start_feeder(&self) -> Feed {
        let ((sender, entries), request) = (mpsc::unbounded_channel(), &self.request);
        let inlet = Inlet {
            entries: sender,
            backlog: self.backlog.clone(),
            budget: Arc::clone(&request.read.budget),
            threads: request.threads,
            is_wary: request.read.pruner.may_tighten(),
        };
        Feed { entries, feeder: runtime::spawn(schedule(Arc::clone(request), inlet)), end: None, morsels: Vec::new() }
    }
}

impl Feed {
    fn hand_out(&mut self, morsel: Arc<Morsel>) -> Job {
        self.morsels.push(Arc::downgrade(&morsel));
        Job::Decode(morsel)
    }
}
