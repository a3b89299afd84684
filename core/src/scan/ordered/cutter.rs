//! Cuts the key space into ranges of bounded size, and gathers each range's rows from the files that overlap it.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::{DynComparator, RecordBatch, make_comparator};
use datafusion::common::ScalarValue;
use datafusion::physical_plan::metrics::Time;

use super::merge::{FileRows, KeyRange};
use super::run::{Lead, Run};
use super::{ASCENDING, Order, out_of_order};
use crate::error::Result;
use crate::kernels::equality::canonical;
use crate::runtime::checkpoint;
use crate::scan::opener::Opener;
use crate::scan::request::ScanRequest;
use crate::scan::scheduler::Candidate;
use crate::storage::DataFile;

/// About how many rows a range has: few enough to be merged within the cache.
const RANGE_ROWS: usize = 32_768;
const LEAST_RUN_ROWS: usize = 64;
/// For each thread, how many decoded batches all runs together may have waiting.
const BATCHES_AHEAD: usize = 16;
/// From a bucket, how many row groups are fetched ahead in all.
const REMOTE_AHEAD: usize = 32;

/// A row, as its batch and its position in that.
type Key = (RecordBatch, usize);

pub struct Cutter<'a> {
    request: &'a Arc<ScanRequest>,
    order: &'a Order,
    decoding: &'a Time,
    /// The files whose keys have not been reached, the next one last.
    pending: Vec<Run>,
    /// In the order of their paths, which breaks ties.
    active: Vec<Run>,
    /// Where the last range ended.
    floor: Option<Key>,
    /// The file that gave the latest bound.
    bounding: Option<Arc<DataFile>>,
}

impl<'a> Cutter<'a> {
    /// Any file may hold the least key, so all footers come first.
    pub async fn start(request: &'a Arc<ScanRequest>, order: &'a Order, decoding: &'a Time) -> Result<Self> {
        let (mut files, mut pending) = (Opener::new(request), Vec::new());
        while let Some((mut open, columns)) = files.next().await? {
            open.drop_large_tail();
            pending.extend(Run::new(Candidate::all_of(request, &open, &columns), order.keys[0])?);
        }
        pending.sort_by(|a, b| b.least.partial_cmp(&a.least).unwrap_or(Ordering::Equal));
        Ok(Self { request, order, decoding, pending, active: Vec::new(), floor: None, bounding: None })
    }

    /// Compares rows of a batch with one key.
    fn against(&self, batch: &RecordBatch, (other, row): &Key) -> Result<impl Fn(usize) -> Ordering + use<>> {
        let comparator = |key: &usize| {
            let (own, other) = (canonical(batch.column(*key))?, canonical(&other.column(*key).slice(*row, 1))?);
            Ok(make_comparator(&own, &other, ASCENDING)?)
        };
        let comparators: Vec<DynComparator> = self.order.keys.iter().map(comparator).collect::<Result<_>>()?;
        Ok(move |own| {
            comparators.iter().map(|compare| compare(own, 0)).find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
        })
    }

    fn lead(&self) -> Lead {
        let (threads, runs) = (self.request.threads, self.active.len().max(1));
        let is_local = self.active.first().is_none_or(|run| run.file.is_local());
        let row_groups = if is_local { threads + 1 } else { REMOTE_AHEAD.max(threads + 1) }.div_ceil(runs);
        Lead { row_groups, batches: (BATCHES_AHEAD * threads / (runs * row_groups)).max(1) }
    }

    /// The least of the keys that the active runs have `step` rows ahead, or at their end.
    async fn next_bound(&mut self, step: usize) -> Result<Option<Key>> {
        let lead = self.lead();
        self.active.iter_mut().try_for_each(|run| run.read_ahead(self.request, lead, self.decoding))?;
        let spare = lead.row_groups.saturating_sub(1);
        for run in self.pending.iter_mut().rev().take(spare).filter(|_| self.request.read.budget.has_room()) {
            run.read_ahead(self.request, Lead { row_groups: 1, ..lead }, self.decoding)?;
        }
        let mut bound: Option<Key> = None;
        for index in 0..self.active.len() {
            checkpoint::pass().await;
            while self.active[index].rows() < step
                && self.active[index].extend(self.request, lead, self.decoding).await?
            {}
            let run = &self.active[index];
            // A run that ends sooner holds nothing back.
            let Some((batch, row)) = run.row(step - 1) else { continue };
            if bound
                .as_ref()
                .map_or(Ok(true), |bound| self.against(batch, bound).map(|compare| compare(row).is_lt()))?
            {
                (bound, self.bounding) = (Some((batch.clone(), row)), Some(Arc::clone(&run.file)));
            }
        }
        self.active.retain(|run| !run.batches.is_empty());
        Ok(bound)
    }

    pub async fn next_range(&mut self) -> Result<Option<KeyRange>> {
        let (bound, step) = loop {
            let step = (RANGE_ROWS / self.active.len().max(1)).max(LEAST_RUN_ROWS);
            let bound = self.next_bound(step).await?;
            let Some(next) = self.pending.last() else { break (bound, step) };
            // Where all active runs are about to end, their last key is the bound, so that a file that overlaps
            // nothing is a range of its own.
            let bound = if bound.is_some() { bound } else { self.greatest_key()? };
            let reach = match &bound {
                Some((batch, row)) => Some(ScalarValue::try_from_array(batch.column(self.order.keys[0]), *row)?),
                None => next.least.clone(),
            };
            let is_reached = |run: &mut Run| {
                run.least.is_none()
                    || reach.as_ref().is_some_and(|reach| reach.is_null() || run.least.as_ref() <= Some(reach))
            };
            let before = self.active.len();
            // Files join by doubling, since each may lower the bound and make the rest needless.
            self.active
                .extend(std::iter::from_fn(|| self.pending.pop_if(is_reached)).take(before.max(self.request.threads)));
            if self.active.len() == before {
                break (bound, step);
            }
            self.active.sort_by(|a, b| a.file.key().cmp(b.file.key()));
        };
        if self.active.is_empty() {
            return Ok(None);
        }
        let mut pieces = Vec::new();
        for index in 0..self.active.len() {
            checkpoint::pass().await;
            let batches = self.take_up_to(index, bound.as_ref(), step).await?;
            pieces.extend(
                (!batches.is_empty()).then(|| FileRows { file: Arc::clone(&self.active[index].file), batches }),
            );
        }
        if pieces.is_empty() {
            return Err(out_of_order(self.bounding.as_ref().unwrap_or(&self.active[0].file), "its rows are"));
        }
        self.floor = bound;
        Ok(Some(KeyRange { pieces }))
    }

    fn greatest_key(&self) -> Result<Option<Key>> {
        let mut greatest: Option<Key> = None;
        for batch in self.active.iter().filter_map(|run| run.batches.back()) {
            let row = batch.num_rows() - 1;
            if greatest.as_ref().map_or(Ok(true), |key| self.against(batch, key).map(|compare| compare(row).is_gt()))? {
                greatest = Some((batch.clone(), row));
            }
        }
        Ok(greatest)
    }

    /// A run's rows up to and including the bound. All versions of a key must meet, but mere ties can wait.
    async fn take_up_to(&mut self, index: usize, bound: Option<&Key>, step: usize) -> Result<Vec<RecordBatch>> {
        let (lead, mut taken) = (self.lead(), Vec::new());
        let mut room = if self.order.version.is_some() { usize::MAX } else { step };
        while room > 0 {
            if self.active[index].batches.is_empty()
                && !self.active[index].extend(self.request, lead, self.decoding).await?
            {
                break;
            }
            let run = &self.active[index];
            let first = &run.batches[0];
            if let Some(floor) = self.floor.as_ref().filter(|_| taken.is_empty()) {
                let order = self.against(first, floor)?(0);
                if order.is_lt() || (order.is_eq() && self.order.version.is_some()) {
                    return Err(out_of_order(&run.file, "its rows are"));
                }
            }
            let (mut within, mut beyond) = (0, first.num_rows().min(room));
            let offered = beyond;
            if let Some(bound) = bound {
                let compare = self.against(first, bound)?;
                while within < beyond {
                    let middle = within.midpoint(beyond);
                    if compare(middle).is_le() { within = middle + 1 } else { beyond = middle }
                }
            }
            taken.extend(self.active[index].take(beyond));
            room = if beyond < offered { 0 } else { room - beyond };
            checkpoint::pass().await;
        }
        Ok(taken)
    }
}
