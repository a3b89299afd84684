//! The task that fills a scan's queue: it takes files from the listing, reads their footers, prunes, and starts downloads.

use std::collections::VecDeque;
use std::sync::Arc;

use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::physical_plan::metrics::{Count, ExecutionPlanMetricsSet, MetricBuilder};
use futures::stream::{FuturesUnordered, StreamExt};

use super::columns::ColumnMap;
use super::decode::RowGroup;
use super::exec::Output;
use super::folders::FolderPruner;
use super::prune::Pruner;
use super::queue::{Inlet, Work};
use super::statistics::RowGroupStatistics;
use super::summary;
use super::survey::Survey;
use crate::error::Result;
use crate::lake::{FolderFilter, OpenFile, QUERY_REQUESTS};
use crate::runtime::checkpoint;

/// Local footers are mostly in the kernel's cache, and each of the others takes a thread.
const LOCAL_FOOTERS: usize = 16;

/// What one execution of a scan is to read.
pub(super) struct Request {
    pub survey: Arc<Survey>,
    pub output: Arc<Output>,
    pub pruner: Pruner,
    pub limit: Option<usize>,
    pub memory: MemoryReservation,
    pub counters: Counters,
}

pub(super) struct Counters {
    files: Count,
    pub row_groups_read: Count,
    pub row_groups_pruned: Count,
    row_groups_from_footers: Count,
}

impl Counters {
    pub fn new(metrics: &ExecutionPlanMetricsSet) -> Self {
        let counter = |name| MetricBuilder::new(metrics).global_counter(name);
        Self {
            files: counter("files"),
            row_groups_read: counter("row_groups_read"),
            row_groups_pruned: counter("row_groups_pruned"),
            row_groups_from_footers: counter("row_groups_from_footers"),
        }
    }
}

pub(super) async fn fill(request: Arc<Request>, mut queue: Inlet) -> Result<()> {
    let Request { survey, output, pruner, limit, .. } = &*request;
    let folders = pruner.filter().and_then(|filter| FolderPruner::new(survey, output, filter));
    let folders = folders.map(|folders| Arc::new(folders) as Arc<dyn FolderFilter>);
    let mut listing = Some(survey.sources.files(folders, limit.is_none()));
    let (mut listed, mut opening) = (VecDeque::new(), FuturesUnordered::new());
    let mut rows_wanted = limit.unwrap_or(usize::MAX);
    let mut width = if limit.is_some() { 1 } else { QUERY_REQUESTS };

    while rows_wanted > 0 {
        let has_room = |file: &mut crate::lake::DataFile, busy| {
            busy < if file.is_local() { width.min(LOCAL_FOOTERS) } else { width }
        };
        while let Some(file) = listed.pop_front_if(|file| has_room(file, opening.len())) {
            opening.push(async move {
                checkpoint::pass().await;
                survey.table.open_file(file).await
            });
        }
        let wants_files = listing.is_some() && listed.is_empty() && opening.len() < width;
        tokio::select! {
            biased;
            page = async { listing.as_mut()?.next().await.transpose() }, if wants_files => match page {
                Some(files) => listed.extend(files?),
                None => listing = None,
            },
            Some(open) = opening.next() => {
                let rows = enqueue(&request, &open?, &mut queue, rows_wanted).await?;
                rows_wanted = rows_wanted.saturating_sub(rows);
                // Under a limit, only as many files as it seems to take.
                width = if limit.is_some() { (2 * width).min(rows_wanted.div_ceil(rows.max(1))).clamp(1, QUERY_REQUESTS) } else { width };
            }
            else => break,
        }
        checkpoint::pass().await;
    }
    Ok(())
}

/// Queues the row groups of one file that can matter, until they have `rows_wanted`. Returns how many rows they have.
async fn enqueue(request: &Request, open: &OpenFile, queue: &mut Inlet, rows_wanted: usize) -> Result<usize> {
    let Request { survey, output, pruner, counters, .. } = request;
    counters.files.add(1);
    survey.check(open, &output.columns)?;
    let columns = Arc::new(survey.layout.map(open, &output.columns, &output.wanted)?);
    let row_groups = open.footer.metadata().row_groups();
    let statistics = |groups| statistics_of(&columns, groups);
    let summarize = |groups| summary::of_statistics(&statistics(groups), output.parts.as_ref()?, &output.schema);
    if row_groups.iter().all(|group| group.num_rows() > 0)
        && let Some(batch) = summarize(0..row_groups.len())
    {
        counters.row_groups_from_footers.add(row_groups.len());
        queue.send_batch(batch).await;
        return Ok(0);
    }

    let (generation, mut queued_rows) = (pruner.generation(), 0_usize);
    for (index, keep) in pruner.keep(&statistics(0..row_groups.len())).into_iter().enumerate() {
        let rows = row_groups[index].num_rows().max(0) as usize;
        if !keep || rows == 0 {
            counters.row_groups_pruned.add(1);
            continue;
        }
        checkpoint::pass().await;
        if let Some(batch) = summarize(index..index + 1) {
            counters.row_groups_from_footers.add(1);
            queue.send_batch(batch).await;
            continue;
        }
        queue.until_there_is_room(open.file.is_local()).await;
        // The filter may have tightened during the wait, and a download is not worth starting only to be dropped.
        let current = pruner.generation();
        if current != generation && !pruner.keep(&statistics(index..index + 1))[0] {
            counters.row_groups_pruned.add(1);
            continue;
        }
        queue.send(Work::RowGroup(RowGroup::start(open, &columns, index, &request.memory)?), current);
        queued_rows = queued_rows.saturating_add(rows);
        if queued_rows >= rows_wanted {
            break;
        }
    }
    Ok(queued_rows)
}

fn statistics_of(columns: &ColumnMap, groups: std::ops::Range<usize>) -> RowGroupStatistics<'_> {
    RowGroupStatistics { columns, row_groups: &columns.footer.metadata().row_groups()[groups] }
}
