//! One partition of an unordered scan: it decodes whatever the queue gives it.

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::physical_plan::metrics::Time;

use super::queue::{Job, RowGroupQueue};
use super::request::ScanRequest;
use super::summary;
use crate::batch::{BATCH_BYTES, Coalescer, is_within};
use crate::error::Result;
use crate::format::parquet::decode::{Decoder, Scratch};
use crate::runtime::{BatchSource, checkpoint};

/// A batch of at least this many rows is passed on as it is. Smaller ones are gathered, which also lets go of the
/// pages that their few strings point into.
const FULL_ROWS: usize = 2048;

/// A decoder whose batches are never empty, and seldom small.
pub(super) struct Gathered {
    decoder: Option<Decoder>,
    small: Option<Coalescer>,
    /// Comes after those.
    wide: Option<RecordBatch>,
    /// What the decoder leaves when it is done.
    scratch: Scratch,
}

impl Gathered {
    pub fn new(request: &ScanRequest, decoder: Decoder) -> Self {
        // An operator that tightens the filter needs the first rows at once.
        let gathers = !request.read.filter.is_empty() && !request.read.pruner.may_tighten();
        let small = Coalescer::new(Arc::clone(&request.output.decoded), request.read.batch_rows);
        Self {
            scratch: Scratch::default(),
            decoder: Some(decoder),
            wide: None,
            small: gathers.then(|| small.passing_over(FULL_ROWS)),
        }
    }

    pub async fn next_batch(&mut self, decoding: &Time) -> Result<Option<RecordBatch>> {
        loop {
            let ready = self.small.as_mut().and_then(Coalescer::pop).or_else(|| self.wide.take());
            let Some(decoder) = self.decoder.as_mut().filter(|_| ready.is_none()) else {
                return Ok(ready);
            };
            checkpoint::pass().await;
            let _timer = decoding.timer();
            match (decoder.next_batch()?, &mut self.small) {
                (Some(batch), _) if batch.num_rows() == 0 => {}
                // Gathering would copy each of the strings that a dictionary has once.
                (Some(batch), Some(small)) if !is_within(&batch, BATCH_BYTES) => {
                    small.finish()?;
                    self.wide = Some(batch);
                }
                (Some(batch), Some(small)) => small.push(batch)?,
                (Some(batch), None) => return Ok(Some(batch)),
                (None, small) => {
                    small.as_mut().map(Coalescer::finish).transpose()?;
                    self.scratch = std::mem::take(&mut decoder.scratch);
                    self.decoder = None;
                }
            }
        }
    }
}

pub(super) struct ScanPartition {
    queue: Arc<RowGroupQueue>,
    batches: Option<Gathered>,
    decoding: Time,
}

impl ScanPartition {
    pub fn new(queue: Arc<RowGroupQueue>, decoding: Time) -> Self {
        Self { queue, batches: None, decoding }
    }
}

impl BatchSource for ScanPartition {
    async fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        let request = &self.queue.request;
        loop {
            let mut scratch = Scratch::default();
            if let Some(batches) = &mut self.batches {
                match (batches.next_batch(&self.decoding).await?, &request.output.parts) {
                    (Some(batch), Some(parts)) => {
                        return summary::of_rows(&batch, parts, &request.output.schema).map(Some);
                    }
                    (Some(batch), None) => return Ok(Some(batch)),
                    (None, _) => (scratch, self.batches) = (std::mem::take(&mut batches.scratch), None),
                }
            }
            checkpoint::pass().await;
            match self.queue.next().await? {
                Some(Job::Decode(morsel)) => {
                    // Another partition may have been waiting for the queue, and the first pages take milliseconds.
                    checkpoint::give_way().await;
                    let mut decoder = Decoder::start(&request.read, morsel).await?;
                    decoder.scratch = scratch;
                    self.batches = Some(Gathered::new(request, decoder));
                }
                Some(Job::Deliver(batch)) => return Ok(Some(batch)),
                None => return Ok(None),
            }
        }
    }
}
