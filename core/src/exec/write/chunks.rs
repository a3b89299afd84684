//! Cuts the rows that are to be written into chunks, each of one partition.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use arrow::array::{RecordBatch, UInt64Array};
use arrow::compute::partition;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::execution::SendableRecordBatchStream;
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{LexOrdering, PhysicalSortExpr};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::stream;
use tokio::sync::{Mutex, mpsc};

use crate::batch::{BLOCK_ROWS, batch_bytes};
use crate::error::{Error, ErrorKind, Result};
use crate::exec::sort::{Goal, Sorter};
use crate::exec::spill::Room;
use crate::runtime::{BatchSource, checkpoint, new_batch};
use crate::table::write::{FileLayout, PartitionValues, stored_columns};

/// Larger row groups are hardly smaller on disk, and leave threads idle while the last is encoded.
const MOST_CHUNK_ROWS: usize = 1 << 17;
/// A chunk may have so many of a spilling operator's steps, and has one even if the memory is short.
const CHUNK_STEPS: usize = 6;

/// The batches that the statement hands over.
pub struct Inbox {
    batches: mpsc::Receiver<RecordBatch>,
    is_complete: Arc<AtomicBool>,
    rows: u64,
}

impl Inbox {
    pub fn new(batches: mpsc::Receiver<RecordBatch>, is_complete: Arc<AtomicBool>) -> Self {
        Self { batches, is_complete, rows: 0 }
    }

    /// A statement that fails also closes the channel, and what it has sent must not pass for a whole file.
    async fn next(&mut self) -> Result<Option<RecordBatch>> {
        match self.batches.recv().await {
            None if !self.is_complete.load(Ordering::Acquire) => {
                Err(ErrorKind::Cancelled.because("the rows broke off"))
            }
            batch => Ok(batch),
        }
    }

    /// With each row's position as a last column.
    async fn next_numbered(&mut self, schema: &SchemaRef) -> Result<Option<RecordBatch>> {
        let Some(batch) = self.next().await? else { return Ok(None) };
        let first = self.rows;
        self.rows += batch.num_rows() as u64;
        let positions = Arc::new(UInt64Array::from_iter_values(first..self.rows));
        new_batch(schema, [batch.columns(), &[positions]].concat(), batch.num_rows()).map(Some)
    }

    /// The rows of each partition keep their order.
    fn sorted_by(self, layout: &FileLayout, room: &Room) -> Result<Sorter> {
        let position = Arc::new(Field::new("position", DataType::UInt64, false));
        let schema = Arc::new(Schema::new([layout.schema.fields(), &[position][..]].concat()));
        let keys = layout.partition_columns.iter().copied().chain([layout.schema.fields().len()]);
        let keys = keys.map(|key| PhysicalSortExpr::new_default(Arc::new(Column::new(schema.field(key).name(), key))));
        let order = LexOrdering::new(keys).ok_or_else(|| Error::internal("a sort has no key"))?;
        let inbox = Arc::new(Mutex::new(self));
        let share = |_| -> SendableRecordBatchStream {
            let batches = stream::try_unfold((Arc::clone(&inbox), Arc::clone(&schema)), async |(inbox, schema)| {
                let batch = inbox.lock().await.next_numbered(&schema).await?;
                Ok(batch.map(|batch| (batch, (inbox, schema))))
            });
            Box::pin(RecordBatchStreamAdapter::new(Arc::clone(&schema), batches))
        };
        let goal = Goal { order, fetch: None, batch_rows: BLOCK_ROWS };
        Ok(Sorter::new((0..room.threads).map(share).collect(), goal, room.clone()))
    }
}

enum Input {
    AsItComes(Inbox),
    ByPartition(Box<Sorter>),
}

pub struct RowChunk {
    pub partition: PartitionValues,
    /// With only the columns that the files have.
    pub batches: Vec<RecordBatch>,
    pub memory: MemoryReservation,
}

pub struct Chunker {
    input: Input,
    layout: Arc<FileLayout>,
    stored: Vec<usize>,
    room: Room,
    /// The rest of the last batch, by partition.
    pending: VecDeque<(PartitionValues, RecordBatch)>,
}

impl Chunker {
    pub fn new(inbox: Inbox, layout: &Arc<FileLayout>, room: &Room) -> Result<Self> {
        let input = match layout.partition_columns.is_empty() {
            true => Input::AsItComes(inbox),
            false => Input::ByPartition(Box::new(inbox.sorted_by(layout, room)?)),
        };
        let stored = stored_columns(&layout.schema, &layout.partition_columns);
        Ok(Self { input, layout: Arc::clone(layout), stored, room: room.clone(), pending: VecDeque::new() })
    }

    pub async fn next(&mut self) -> Result<Option<RowChunk>> {
        self.fill().await?;
        let Some((partition, _)) = self.pending.front() else { return Ok(None) };
        let mut chunk =
            RowChunk { partition: Arc::clone(partition), batches: Vec::new(), memory: self.room.spillable() };
        let mut rows = 0;
        while let Some((_, batch)) = self.pending.pop_front_if(|(partition, _)| *partition == chunk.partition) {
            let bytes = batch_bytes(&batch);
            let has_room = chunk.memory.try_grow(bytes).inspect_err(|_| chunk.memory.grow(bytes)).is_ok();
            rows += batch.num_rows();
            chunk.batches.push(batch);
            let most_bytes = self.room.step_bytes * if has_room { CHUNK_STEPS } else { 1 };
            if rows >= MOST_CHUNK_ROWS || chunk.memory.size() >= most_bytes {
                break;
            }
            self.fill().await?;
        }
        Ok(Some(chunk))
    }

    /// Leaves nothing pending only at the end of the rows.
    async fn fill(&mut self) -> Result<()> {
        while self.pending.is_empty() {
            let batch = match &mut self.input {
                Input::AsItComes(inbox) => inbox.next().await?,
                Input::ByPartition(sorter) => sorter.next_batch().await?,
            };
            let Some(batch) = batch else { break };
            let keys = batch.project(&self.layout.partition_columns)?;
            let runs = match keys.columns() {
                [] => Vec::from_iter((batch.num_rows() > 0).then(|| 0..batch.num_rows())),
                keys => partition(keys)?.ranges(),
            };
            let stored = batch.project(&self.stored)?;
            for rows in runs {
                checkpoint::pass().await;
                let partition = self.layout.partition_of(&batch, rows.start)?;
                self.pending.push_back((partition, stored.slice(rows.start, rows.len())));
            }
        }
        Ok(())
    }
}
