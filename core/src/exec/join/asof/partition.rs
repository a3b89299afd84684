//! One output partition of an ASOF join. It searches the one timeline for its part of the left side, or else takes one
//! segment after another.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{RecordBatch, UInt32Array, new_null_array};
use arrow::compute::take_arrays;
use datafusion::execution::SendableRecordBatchStream;
use futures::TryStreamExt;
use futures::future::{BoxFuture, Shared};

use super::Layout;
use super::segments::{RightSide, Segments};
use super::timeline::{Partners, Timeline};
use crate::batch::{BATCH_BYTES, runs_within};
use crate::error::Result;
use crate::runtime::{BatchSource, checkpoint, new_batch};

/// Sorting starts when the first partition asks for a batch.
pub type SharedSide = Shared<BoxFuture<'static, Result<RightSide>>>;
type StartLeft = Box<dyn Fn() -> datafusion::error::Result<SendableRecordBatchStream> + Send>;

pub struct AsofPartition {
    layout: Arc<Layout>,
    /// Until the right side is sorted.
    waiting: Option<(SharedSide, StartLeft)>,
    segments: Option<Arc<Segments>>,
    search: Option<Search>,
}

/// Left rows on their way past a timeline.
struct Search {
    timeline: Arc<Timeline>,
    left: SendableRecordBatchStream,
    found: Option<Found>,
}

/// A left batch whose pairs have yet to be emitted.
struct Found {
    rows: RecordBatch,
    partners: Partners,
    /// The pairs that make each output batch.
    steps: VecDeque<Range<usize>>,
}

impl AsofPartition {
    pub fn new(
        layout: Arc<Layout>,
        right_side: SharedSide,
        start: impl Fn() -> datafusion::error::Result<SendableRecordBatchStream> + Send + 'static,
    ) -> Self {
        Self { layout, waiting: Some((right_side, Box::new(start))), segments: None, search: None }
    }
}

impl BatchSource for AsofPartition {
    async fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        if let Some((right_side, start)) = self.waiting.take() {
            match right_side.await? {
                RightSide::InMemory(timeline) if timeline.is_empty() && !self.layout.condition.is_outer => {}
                RightSide::InMemory(timeline) => self.search = Some(Search { timeline, left: start()?, found: None }),
                RightSide::OnDisk(segments) => self.segments = Some(segments),
            }
        }
        loop {
            if let Some(search) = &mut self.search
                && let Some(output) = search.next_output(&self.layout).await?
            {
                return Ok(Some(output));
            }
            self.search = None;
            let Some(segments) = &self.segments else { return Ok(None) };
            let Some((timeline, left)) = segments.load_next().await? else { return Ok(None) };
            self.search = Some(Search { timeline: Arc::new(timeline), left, found: None });
        }
    }
}

impl Search {
    async fn next_output(&mut self, layout: &Layout) -> Result<Option<RecordBatch>> {
        loop {
            checkpoint::pass().await;
            if let Some(Found { rows, partners, steps }) = &mut self.found
                && let Some(pairs) = steps.pop_front()
            {
                return pair_output(layout, &self.timeline, rows, partners, pairs).map(Some);
            }
            self.found = None;
            let Some(rows) = self.left.try_next().await? else { return Ok(None) };
            let partners = self.timeline.find(layout.left_operands(&rows))?;
            let padded = padded_output(layout, &rows, &partners)?;
            let (right, count) = (&self.timeline.rows, partners.left.len());
            let steps = match right.has_wide_rows() {
                true => runs_within(count, BATCH_BYTES, |pair| right.bytes_of(partners.right[pair])).into(),
                false => (count > 0).then_some(0..count).into_iter().collect(),
            };
            self.found = Some(Found { rows, partners, steps });
            if padded.is_some() {
                return Ok(padded);
            }
        }
    }
}

fn pair_output(
    layout: &Layout,
    timeline: &Timeline,
    rows: &RecordBatch,
    partners: &Partners,
    pairs: Range<usize>,
) -> Result<RecordBatch> {
    let of_left = &rows.columns()[..layout.condition.operands(&layout.left).start];
    let mut columns = match pairs.len() == rows.num_rows() {
        true => of_left.to_vec(),
        false => take_arrays(of_left, &UInt32Array::from(partners.left[pairs.clone()].to_vec()), None)?,
    };
    let right_rows = UInt32Array::from(partners.right[pairs].to_vec());
    for column in 0..layout.condition.operands(&layout.right).start {
        columns.push(timeline.rows.gather(column, &right_rows)?);
    }
    new_batch(&layout.output, columns, right_rows.len())
}

/// The rows without a partner, if the join keeps them and there are any.
fn padded_output(layout: &Layout, rows: &RecordBatch, partners: &Partners) -> Result<Option<RecordBatch>> {
    if !layout.condition.is_outer || partners.left.len() == rows.num_rows() {
        return Ok(None);
    }
    let mut matched = partners.left.iter().peekable();
    let lone: UInt32Array = (0..rows.num_rows() as u32).filter(|row| matched.next_if_eq(&row).is_none()).collect();
    let mut columns = take_arrays(&rows.columns()[..layout.condition.operands(&layout.left).start], &lone, None)?;
    let of_right = layout.output.fields().iter().skip(columns.len());
    columns.extend(of_right.map(|field| new_null_array(field.data_type(), lone.len())));
    new_batch(&layout.output, columns, lone.len()).map(Some)
}
