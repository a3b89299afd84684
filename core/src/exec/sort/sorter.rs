//! Collects the rows of one or more streams, and gives them as one sorted stream. Runs that do not fit in memory go to
//! disk.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::common::utils::memory::get_record_batch_memory_size;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream};

use super::run::{KeyedBlock, SortedRun};
use super::{Goal, RunMerge};
use crate::batch::{BLOCK_ROWS, Coalescer, array_bytes, batch_bytes, compact, cut, slices};
use crate::error::Result;
use crate::exec::evaluate;
use crate::exec::spill::{Appender, Piece, Room};
use crate::runtime::{self, BatchSource, checkpoint};

/// How many runs one merge reads. Each batch that it gives costs time in proportion.
const FAN_IN: usize = 64;
/// A merge of runs on disk holds one piece of each. Pieces are of a size that lets it read at least so many.
const SPILLED_FAN_IN: usize = 16;
/// A row's entry, which a radix pass copies.
const ENTRY_BYTES: usize = 16;
/// The most by which a normalized key is longer than its value, as a rule.
const KEY_OVERHEAD_BYTES: usize = 8;
/// Rows are numbered in 32 bits.
const MOST_BLOCKS: usize = u32::MAX as usize / BLOCK_ROWS;

pub struct Sorter {
    /// Empty once they have been read.
    inputs: Vec<SendableRecordBatchStream>,
    runs: Runs,
    output: Option<SendableRecordBatchStream>,
}

impl Sorter {
    /// There must be an input.
    pub fn new(inputs: Vec<SendableRecordBatchStream>, goal: Goal, room: Room) -> Self {
        Self { runs: Runs::new(inputs[0].schema(), goal, room), inputs, output: None }
    }

    async fn sort(&mut self) -> Result<SendableRecordBatchStream> {
        let (all, threads) = (&mut self.runs, self.inputs.len());
        let collect = |input| {
            let own = Runs::new(Arc::clone(&all.schema), all.goal.clone(), all.room.clone());
            runtime::spawn(own.collect(input, MOST_BLOCKS / threads))
        };
        let mut parts = try_join_all(self.inputs.drain(..).map(collect).collect::<Vec<_>>()).await?;
        if parts.iter().any(|part| !part.spilled.is_empty()) {
            let spill = |mut part: Runs| runtime::spawn(async move { part.spill_blocks().await.map(|()| part) });
            parts = try_join_all(parts.into_iter().map(spill).collect::<Vec<_>>()).await?;
        }
        for mut part in parts {
            all.blocks.append(&mut part.blocks);
            all.spilled.append(&mut part.spilled);
            all.memory.grow(part.memory.free());
        }
        if all.spilled.is_empty() {
            return all.sort_blocks(threads).await;
        }
        loop {
            let merged = all.merge_oldest_spilled()?;
            if all.spilled.is_empty() {
                return Ok(merged);
            }
            all.spill(merged).await?;
        }
    }
}

impl BatchSource for Sorter {
    async fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        if !self.inputs.is_empty() {
            self.output = Some(self.sort().await?);
        }
        let Some(output) = &mut self.output else { return Ok(None) };
        let batch = output.try_next().await?;
        if batch.is_none() {
            self.output = None;
            self.runs.memory.free();
        }
        Ok(batch)
    }
}

/// Unsorted rows in memory, and sorted runs on disk.
struct Runs {
    schema: SchemaRef,
    goal: Goal,
    blocks: Vec<KeyedBlock>,
    /// In `blocks`.
    rows: usize,
    /// The oldest first.
    spilled: VecDeque<Vec<Piece>>,
    room: Room,
    memory: MemoryReservation,
}

fn bytes_to_sort(KeyedBlock { rows, keys }: &KeyedBlock) -> usize {
    let key_bytes: usize = keys.iter().map(|key| array_bytes(key) + KEY_OVERHEAD_BYTES * key.len()).sum();
    // The first counts all of a buffer that has other rows too, and the second a text once for each row that shares it.
    get_record_batch_memory_size(rows).min(batch_bytes(rows)) + key_bytes + ENTRY_BYTES * rows.num_rows()
}

fn widest_piece(run: &[Piece]) -> usize {
    run.iter().map(|piece| piece.bytes).max().unwrap_or(0)
}

fn uncounted() -> BaselineMetrics {
    BaselineMetrics::new(&ExecutionPlanMetricsSet::new(), 0)
}

impl Runs {
    fn new(schema: SchemaRef, goal: Goal, room: Room) -> Self {
        Self { schema, goal, blocks: Vec::new(), rows: 0, spilled: VecDeque::new(), memory: room.spillable(), room }
    }

    async fn collect(mut self, mut input: SendableRecordBatchStream, most_blocks: usize) -> Result<Self> {
        let mut coalescer = Coalescer::new(Arc::clone(&self.schema), BLOCK_ROWS).passing_over(BLOCK_ROWS / 4);
        let mut is_done = false;
        while !is_done {
            match input.try_next().await? {
                Some(batch) => coalescer.push(batch)?,
                None => is_done = coalescer.finish().map(|()| true)?,
            }
            while let Some(batch) = coalescer.pop() {
                checkpoint::pass().await;
                let bytes = self.add(&batch)?;
                if self.memory.try_grow(bytes).is_err() || self.blocks.len() >= most_blocks {
                    self.spill_blocks().await?;
                } else if self.goal.fetch.is_some_and(|fetch| self.rows / 4 > fetch) {
                    self.keep_first_rows().await?;
                }
            }
        }
        Ok(self)
    }

    /// Returns the memory that the rows need.
    fn add(&mut self, batch: &RecordBatch) -> Result<usize> {
        let mut bytes = 0;
        for rows in slices(batch.num_rows(), BLOCK_ROWS) {
            let rows = compact(&batch.slice(rows.start, rows.len()))?;
            let keys = evaluate(self.goal.order.iter().map(|key| &key.expr), &rows)?;
            bytes += bytes_to_sort(self.blocks.push_mut(KeyedBlock { rows, keys }));
        }
        self.rows += batch.num_rows();
        Ok(bytes)
    }

    /// Under a limit, only the first rows so far can matter.
    async fn keep_first_rows(&mut self) -> Result<()> {
        let (mut first_rows, mut bytes) = (self.sort_blocks(1).await?, 0);
        while let Some(batch) = first_rows.try_next().await? {
            bytes += self.add(&batch)?;
        }
        self.memory.resize(bytes.min(self.memory.size()));
        Ok(())
    }

    async fn sort_blocks(&mut self, threads: usize) -> Result<SendableRecordBatchStream> {
        self.rows = 0;
        let run = SortedRun::new(&self.schema, std::mem::take(&mut self.blocks), &self.goal, threads).await?;
        Ok(run.into_stream(Arc::clone(&self.schema), uncounted()))
    }

    async fn spill_blocks(&mut self) -> Result<()> {
        if !self.blocks.is_empty() {
            let sorted = self.sort_blocks(1).await?;
            self.spill(sorted).await?;
        }
        self.memory.free();
        Ok(())
    }

    /// What the pieces of one merge may take together.
    fn merge_bytes(&self) -> usize {
        self.room.step_bytes.max(1 << 20)
    }

    async fn spill(&mut self, mut sorted: SendableRecordBatchStream) -> Result<()> {
        let (mut file, mut run) = (Appender::new(&self.room), Vec::new());
        while let Some(batch) = sorted.try_next().await? {
            for rows in cut(batch, self.merge_bytes() / SPILLED_FAN_IN) {
                run.push(Piece::write(&rows, &mut file).await?);
            }
        }
        self.spilled.push_back(run);
        Ok(())
    }

    /// Takes as many as there is room for, and at least two.
    fn merge_oldest_spilled(&mut self) -> Result<SendableRecordBatchStream> {
        // A piece takes a little more on disk than its rows do.
        let most_bytes = self.merge_bytes() / 4 * 5;
        let (mut runs, mut bytes) = (Vec::<SendableRecordBatchStream>::new(), 0);
        while runs.len() < FAN_IN
            && let Some(run) =
                self.spilled.pop_front_if(|run| runs.len() < 2 || bytes + widest_piece(run) <= most_bytes)
        {
            bytes += widest_piece(&run);
            let batches = stream::iter(run).then(async |piece| Ok(piece.read().await?));
            runs.push(Box::pin(RecordBatchStreamAdapter::new(Arc::clone(&self.schema), batches)));
        }
        // The merge must not fail just when it has freed memory.
        self.memory.resize(2 * bytes);
        // No run has more rows than are to be fetched.
        if runs.len() == 1 {
            return Ok(runs.remove(0));
        }
        let merge = RunMerge::new(Arc::clone(&self.schema), runs, self.goal.clone())?;
        Ok(merge.into_stream(Arc::clone(&self.schema), uncounted()))
    }
}
