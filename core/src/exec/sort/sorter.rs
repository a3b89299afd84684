//! One partition of a sort: its runs in memory and on disk.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::common::utils::memory::get_record_batch_memory_size;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet};
use datafusion::physical_plan::sorts::sort::sort_batch;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::{Stream, StreamExt, TryStreamExt, stream};

use super::{Goal, RunMerge};
use crate::batch::{Coalescer, compact, cut};
use crate::error::Result;
use crate::exec::spill::{Appender, Piece, Room};
use crate::runtime::{BatchSource, checkpoint};

/// How many runs one merge reads. Each batch that it gives costs time in proportion.
const FAN_IN: usize = 64;
/// A merge of runs on disk holds one piece of each. Pieces are of a size that lets it read at least so many.
const SPILLED_FAN_IN: usize = 16;
/// What a merge keeps for each row beside its key.
const MERGE_BYTES_PER_ROW: usize = 16;

pub struct Sorter {
    schema: SchemaRef,
    goal: Goal,
    runs: Vec<Vec<RecordBatch>>,
    /// In `runs`.
    rows: usize,
    /// The oldest first.
    spilled: VecDeque<Vec<Piece>>,
    room: Room,
    memory: MemoryReservation,
    input: Option<SendableRecordBatchStream>,
    output: Option<SendableRecordBatchStream>,
}

impl BatchSource for Sorter {
    async fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        if let Some(input) = self.input.take() {
            self.output = Some(self.sort(input).await?);
        }
        let Some(output) = &mut self.output else { return Ok(None) };
        let batch = output.try_next().await?;
        if batch.is_none() {
            self.output = None;
            self.memory.free();
        }
        Ok(batch)
    }
}

/// A merge holds each run's keys a second time.
fn bytes_to_merge(run: &RecordBatch) -> usize {
    2 * get_record_batch_memory_size(run) + MERGE_BYTES_PER_ROW * run.num_rows()
}

fn widest_piece(run: &[Piece]) -> usize {
    run.iter().map(|piece| piece.bytes).max().unwrap_or(0)
}

impl Sorter {
    pub fn new(input: SendableRecordBatchStream, goal: Goal, room: Room) -> Self {
        Self {
            schema: input.schema(),
            goal,
            runs: Vec::new(),
            rows: 0,
            spilled: VecDeque::new(),
            memory: room.spillable(),
            room,
            input: Some(input),
            output: None,
        }
    }

    async fn sort(&mut self, mut input: SendableRecordBatchStream) -> Result<SendableRecordBatchStream> {
        let mut coalescer = Coalescer::new(Arc::clone(&self.schema), self.goal.batch_rows);
        let mut is_done = false;
        while !is_done {
            match input.try_next().await? {
                Some(batch) => coalescer.push(batch)?,
                None => is_done = coalescer.finish().map(|()| true)?,
            }
            while let Some(batch) = coalescer.pop() {
                checkpoint::pass().await;
                self.add_run(sort_batch(&batch, &self.goal.order, self.goal.fetch)?).await?;
            }
        }
        drop(input);
        if self.spilled.is_empty() {
            return self.merge_runs();
        }
        self.spill_runs().await?;
        loop {
            let merged = self.merge_oldest_spilled()?;
            if self.spilled.is_empty() {
                return Ok(merged);
            }
            self.spill(merged).await?;
        }
    }

    async fn add_run(&mut self, run: RecordBatch) -> Result<()> {
        let fits = self.memory.try_grow(bytes_to_merge(&run)).is_ok();
        self.rows += run.num_rows();
        self.runs.push(vec![run]);
        if !fits {
            return self.spill_runs().await;
        }
        // Under a limit, only the first rows so far can matter.
        if let Some(fetch) = self.goal.fetch.filter(|fetch| self.rows / 4 > *fetch) {
            let best: Vec<_> = self.merge_runs()?.map(|batch| compact(&batch?)).try_collect().await?;
            self.memory.resize(best.iter().map(bytes_to_merge).sum::<usize>().min(self.memory.size()));
            (self.runs, self.rows) = (vec![best], fetch);
        }
        Ok(())
    }

    async fn spill_runs(&mut self) -> Result<()> {
        let merged = self.merge_runs()?;
        self.spill(merged).await?;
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
        let (mut runs, mut bytes) = (Vec::new(), 0);
        while runs.len() < FAN_IN
            && let Some(run) =
                self.spilled.pop_front_if(|run| runs.len() < 2 || bytes + widest_piece(run) <= most_bytes)
        {
            bytes += widest_piece(&run);
            runs.push(self.as_stream(stream::iter(run).then(async |piece| Ok(piece.read().await?))));
        }
        // The merge must not fail just when it has freed memory.
        self.memory.resize(2 * bytes);
        self.merge(runs)
    }

    fn merge_runs(&mut self) -> Result<SendableRecordBatchStream> {
        self.rows = 0;
        let runs = std::mem::take(&mut self.runs).into_iter();
        let mut level: Vec<_> = runs.map(|run| self.as_stream(stream::iter(run).map(Ok))).collect();
        while level.len() > FAN_IN {
            let mut lower = level.into_iter().peekable();
            level = Vec::new();
            while lower.peek().is_some() {
                level.push(self.merge(lower.by_ref().take(FAN_IN).collect())?);
            }
        }
        self.merge(level)
    }

    fn merge(&self, mut runs: Vec<SendableRecordBatchStream>) -> Result<SendableRecordBatchStream> {
        // No run has more rows than are to be fetched.
        if runs.len() == 1 {
            return Ok(runs.remove(0));
        }
        let merge = RunMerge::new(Arc::clone(&self.schema), runs, self.goal.clone())?;
        Ok(merge.into_stream(Arc::clone(&self.schema), BaselineMetrics::new(&ExecutionPlanMetricsSet::new(), 0)))
    }

    fn as_stream(
        &self,
        batches: impl Stream<Item = datafusion::error::Result<RecordBatch>> + Send + 'static,
    ) -> SendableRecordBatchStream {
        Box::pin(RecordBatchStreamAdapter::new(Arc::clone(&self.schema), batches))
    }
}
