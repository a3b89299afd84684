//! One sorted file, whose row groups are decoded ahead by tasks of their own.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::ScalarValue;
use datafusion::physical_plan::metrics::Time;
use tokio::sync::mpsc;

use super::out_of_order;
use crate::error::Result;
use crate::format::parquet::decode::Decoder;
use crate::format::parquet::{Bound, Morsel};
use crate::runtime::{self, Task};
use crate::scan::partition::Gathered;
use crate::scan::request::ScanRequest;
use crate::scan::scheduler::Candidate;
use crate::storage::DataFile;

/// How far a run's decoding goes ahead of the merge.
#[derive(Clone, Copy)]
pub struct Lead {
    pub row_groups: usize,
    /// For each of those.
    pub batches: usize,
}

pub struct Run {
    pub file: Arc<DataFile>,
    /// Of the first key column, if the statistics give it.
    pub least: Option<ScalarValue>,
    waiting: VecDeque<Candidate>,
    decoding: VecDeque<(mpsc::Receiver<RecordBatch>, Task<()>)>,
    /// The rows that have been decoded and are in no range yet. No batch is empty.
    pub batches: VecDeque<RecordBatch>,
}

impl Run {
    /// `None` if no row group is left to read.
    pub fn new(row_groups: Vec<Candidate>, first_key: usize) -> Result<Option<Self>> {
        let Some(first) = row_groups.first() else {
            return Ok(None);
        };
        for [earlier, later] in row_groups.array_windows() {
            // A bound that was cut short lies beyond the values, so it proves nothing against a neighbour.
            let greatest = earlier.bound(first_key, Bound::Max).filter(|_| earlier.statistics().is_exact(first_key, 0));
            let least = later.bound(first_key, Bound::Min).filter(|_| later.statistics().is_exact(first_key, 0));
            if greatest.zip(least).is_some_and(|(greatest, least)| greatest > least) {
                return Err(out_of_order(&first.open.task.file, "its row groups' statistics are"));
            }
        }
        let (file, least) = (Arc::clone(&first.open.task.file), first.bound(first_key, Bound::Min));
        Ok(Some(Self { file, least, waiting: row_groups.into(), decoding: VecDeque::new(), batches: VecDeque::new() }))
    }

    pub fn read_ahead(&mut self, request: &Arc<ScanRequest>, lead: Lead, decoding: &Time) -> Result<()> {
        while (self.decoding.is_empty() || (self.decoding.len() < lead.row_groups && request.read.budget.has_room()))
            && let Some(candidate) = self.waiting.pop_front()
        {
            let Some((row_group, _)) = candidate.start(request)? else { continue };
            request.read.counters.row_groups_read.add(1);
            let ((sender, batches), request, decoding) =
                (mpsc::channel(lead.batches), Arc::clone(request), decoding.clone());
            let decode = async move {
                let mut batches =
                    Gathered::new(&request, Decoder::start(&request.read, Morsel::whole(row_group)).await?);
                while let Some(batch) = batches.next_batch(&decoding).await?
                    && sender.send(batch).await.is_ok()
                {}
                Ok(())
            };
            self.decoding.push_back((batches, runtime::spawn(decode)));
        }
        Ok(())
    }

    /// Adds a batch, and returns whether there was one.
    pub async fn extend(&mut self, request: &Arc<ScanRequest>, lead: Lead, decoding: &Time) -> Result<bool> {
        loop {
            self.read_ahead(request, lead, decoding)?;
            let Some((batches, task)) = self.decoding.front_mut() else {
                return Ok(false);
            };
            if let Some(batch) = batches.recv().await {
                self.batches.push_back(batch);
                return Ok(true);
            }
            task.await?;
            self.decoding.pop_front();
        }
    }

    pub fn rows(&self) -> usize {
        self.batches.iter().map(RecordBatch::num_rows).sum()
    }

    /// The decoded row at `position`, as its batch and its position in that.
    pub fn row(&self, mut position: usize) -> Option<(&RecordBatch, usize)> {
        for batch in &self.batches {
            match position.checked_sub(batch.num_rows()) {
                Some(rest) => position = rest,
                None => return Some((batch, position)),
            }
        }
        None
    }

    /// Takes the first rows of the first batch.
    pub fn take(&mut self, rows: usize) -> Option<RecordBatch> {
        let first = self.batches.pop_front_if(|_| rows > 0)?;
        if rows < first.num_rows() {
            self.batches.push_front(first.slice(rows, first.num_rows() - rows));
        }
        Some(first.slice(0, rows))
    }
}
