//! The task that fills a scan's queue: it prunes each file's row groups, and starts the downloads of the rest.

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::ScalarValue;

use super::opener::Opener;
use super::queue::{Inlet, Work};
use super::ranking::Ranking;
use super::request::ScanRequest;
use super::summary;
use crate::error::Result;
use crate::format::parquet::{Bound, ColumnMap, OpenFile, RowGroup, RowGroupStatistics};
use crate::format::{FileTask, Split};
use crate::runtime::checkpoint;
use crate::storage::QUERY_REQUESTS;

/// A row group that the filter of some generation has let through.
pub(super) struct Candidate {
    pub open: OpenFile,
    pub columns: Arc<ColumnMap>,
    pub index: usize,
    generation: u64,
}

impl Candidate {
    pub fn all_of(request: &ScanRequest, open: &OpenFile, columns: &Arc<ColumnMap>) -> Vec<Self> {
        let (row_groups, generation) = (open.footer.metadata().row_groups(), request.read.pruner.generation());
        let verdicts = request.read.pruner.keep(&RowGroupStatistics::of(columns, 0..row_groups.len()));
        let own: Vec<_> =
            open.own_row_groups().enumerate().filter_map(|(index, is_own)| is_own.then_some(index)).collect();
        let kept = own.iter().copied().filter(|index| verdicts[*index] && row_groups[*index].num_rows() > 0);
        let kept: Vec<_> =
            kept.map(|index| Self { open: open.clone(), columns: Arc::clone(columns), index, generation }).collect();
        request.read.counters.row_groups_pruned.add(own.len() - kept.len());
        let is_pruned = !verdicts.iter().zip(row_groups).any(|(keep, row_group)| *keep && row_group.num_rows() > 0);
        request.read.counters.files_pruned.add(usize::from(is_pruned && open.task.split.is_first()));
        kept
    }

    pub fn statistics(&self) -> RowGroupStatistics<'_> {
        RowGroupStatistics::of(&self.columns, self.index..self.index + 1)
    }

    pub fn bound(&self, column: usize, bound: Bound) -> Option<ScalarValue> {
        ScalarValue::try_from_array(&self.statistics().bounds(column, bound)?, 0).ok().filter(|value| !value.is_null())
    }

    /// The filter may have tightened since, and a download is not worth starting only to be dropped.
    pub fn start(&self, request: &Arc<ScanRequest>) -> Result<Option<(RowGroup, u64)>> {
        let generation = request.read.pruner.generation();
        if generation != self.generation && !request.read.pruner.keep(&self.statistics())[0] {
            request.read.counters.row_groups_pruned.add(1);
            return Ok(None);
        }
        Ok(Some((RowGroup::start(&request.read, &self.open, &self.columns, self.index)?, generation)))
    }
}

pub(super) async fn schedule(request: Arc<ScanRequest>, queue: Inlet) -> Result<()> {
    if let Some(count) = summary::of_table(&request) {
        queue.send_batch(count).await;
        return Ok(());
    }
    let mut files = Opener::new(&request);
    if request.output.parts.is_some() {
        let (request, queue) = (Arc::clone(&request), queue.clone());
        files.sift(move |tasks| count_from_metadata(Arc::clone(&request), queue.clone(), tasks));
    }
    let mut scheduler = Scheduler { rows_wanted: request.limit.unwrap_or(usize::MAX), request: &request, queue };
    if let Some(priority) =
        request.priority.filter(|_| request.read.pruner.may_tighten() && request.output.parts.is_none())
    {
        while let Some(mut ranking) = Ranking::next_round(&request, &mut files, priority).await? {
            scheduler.enqueue(std::iter::from_fn(|| ranking.next(&request))).await?;
        }
        return Ok(());
    }
    while scheduler.rows_wanted > 0
        && let Some((open, columns)) = files.next().await?
    {
        let row_groups = open.footer.metadata().row_groups();
        if open.task.split == Split::WHOLE
            && open.deleted.is_none()
            && row_groups.iter().all(|group| group.num_rows() > 0)
            && let Some(batch) = scheduler.summarize(&RowGroupStatistics::of(&columns, 0..row_groups.len()))
        {
            scheduler.queue.send_batch(batch).await;
            continue;
        }
        let before = scheduler.rows_wanted;
        scheduler.enqueue(Candidate::all_of(&request, &open, &columns)).await?;
        // Under a limit, only as many files as it seems to take.
        let files_wanted = scheduler.rows_wanted.div_ceil((before - scheduler.rows_wanted).max(1));
        files.width = (2 * files.width).min(files_wanted).clamp(1, QUERY_REQUESTS);
    }
    Ok(())
}

/// Summarizes the files of which the table's metadata tells enough. Returns the others.
async fn count_from_metadata(request: Arc<ScanRequest>, queue: Inlet, tasks: Vec<FileTask>) -> Result<Vec<FileTask>> {
    let is_counted = |task: &FileTask| task.live_rows.is_some() && task.split == Split::WHOLE;
    let (mut counted, mut others): (Vec<_>, Vec<_>) = tasks.into_iter().partition(is_counted);
    // A group without rows must not appear.
    counted.retain(|task| task.live_rows != Some(0));
    match summary::of_tasks(&request, &counted) {
        Some(batch) => queue.send_batch(batch).await,
        None => others.extend(counted),
    }
    Ok(others)
}

struct Scheduler<'a> {
    request: &'a Arc<ScanRequest>,
    queue: Inlet,
    rows_wanted: usize,
}

impl Scheduler<'_> {
    fn summarize(&self, statistics: &RowGroupStatistics<'_>) -> Option<RecordBatch> {
        let ScanRequest { output, read, .. } = &**self.request;
        let batch = summary::of_statistics(statistics, output.parts.as_ref()?, &output.schema)?;
        read.counters.row_groups_from_footers.add(statistics.row_groups.len());
        Some(batch)
    }

    async fn enqueue(&mut self, candidates: impl IntoIterator<Item = Candidate>) -> Result<()> {
        for candidate in candidates {
            checkpoint::pass().await;
            if self.rows_wanted == 0 {
                break;
            }
            // Footers count deleted rows too.
            if candidate.open.deleted.is_none()
                && let Some(batch) = self.summarize(&candidate.statistics())
            {
                self.queue.send_batch(batch).await;
                continue;
            }
            self.queue.until_there_is_room(candidate.open.task.file.is_local()).await;
            if let Some((row_group, generation)) = candidate.start(self.request)? {
                self.rows_wanted = self.rows_wanted.saturating_sub(row_group.live_rows());
                self.queue.send(Work::RowGroup(row_group), generation);
            }
        }
        Ok(())
    }
}
