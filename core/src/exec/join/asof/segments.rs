//! Sorts the right side of an ASOF join. If it does not fit in memory, both sides go to disk, split at the same points
//! of the sort order. The split is by time as well as by key, so one key may have any number of rows.

use std::sync::Arc;

use arrow::array::{RecordBatch, UInt32Array};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use arrow::row::{RowConverter, Rows};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{LexOrdering, PhysicalSortExpr};
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;

use super::Layout;
use super::timeline::{Timeline, bytes_to_index};
use crate::batch::{BLOCK_ROWS, compact, cut, slices};
use crate::error::{Error, Result};
use crate::exec::each_partition;
use crate::exec::sort::{Goal, Sorter};
use crate::exec::spill::{Appender, HashBucket, Piece, Room, Scatter, Scattering};
use crate::runtime::{BatchSource, checkpoint, new_batch};
use crate::tree::Plan;

/// A timeline numbers its rows in 32 bits.
const MOST_BLOCKS: usize = u32::MAX as usize / BLOCK_ROWS;

#[derive(Clone)]
pub enum RightSide {
    InMemory(Arc<Timeline>),
    OnDisk(Arc<Segments>),
}

pub async fn sort_right_side(
    layout: Arc<Layout>,
    [left, right]: [Plan; 2],
    context: Arc<TaskContext>,
    room: Room,
) -> Result<RightSide> {
    let key = |column: usize| {
        let name = layout.right.field(column).name();
        PhysicalSortExpr::new(Arc::new(Column::new(name, column)), layout.condition.sort_options())
    };
    let order = LexOrdering::new(layout.condition.operands(&layout.right).map(key));
    let order = order.ok_or_else(|| Error::internal("an ASOF join has no time"))?;
    let inputs = (0..right.output_partitioning().partition_count()).map(|it| right.execute(it, Arc::clone(&context)));
    let inputs = inputs.collect::<datafusion::error::Result<_>>()?;
    let mut sorted = Sorter::new(inputs, Goal { order, fetch: None, batch_rows: BLOCK_ROWS }, room.clone());

    let (memory, mut blocks, mut fits) = (room.spillable(), Vec::new(), true);
    while fits && let Some(batch) = sorted.next_batch().await? {
        for rows in slices(batch.num_rows(), BLOCK_ROWS) {
            let block = blocks.push_mut(compact(&batch.slice(rows.start, rows.len()))?);
            fits &= memory.try_grow(bytes_to_index(&layout, block)).is_ok() && blocks.len() < MOST_BLOCKS;
        }
    }
    if fits {
        return Ok(RightSide::InMemory(Arc::new(Timeline::new(&layout, blocks, memory).await?)));
    }

    // Each thread will hold one segment.
    let mut cutter = Cutter::new(&layout, &room, (memory.size() / room.threads).max(room.step_bytes))?;
    for block in blocks {
        cutter.push(block).await?;
    }
    drop(memory);
    while let Some(batch) = sorted.next_batch().await? {
        cutter.push(batch).await?;
    }
    let Cutter { boundaries, segments, .. } = cutter;
    let boundaries = Arc::new(boundaries);
    let scatter = |batches| scatter_left_side(batches, Arc::clone(&layout), Arc::clone(&boundaries), room.clone());
    let buckets = HashBucket::unite(each_partition(&left, &context, scatter).await?).await;
    let waiting = segments.into_iter().zip(buckets).filter(|(_, left)| left.rows > 0).collect();
    Ok(RightSide::OnDisk(Arc::new(Segments { layout, room, waiting: Mutex::new(waiting) })))
}

/// The operands of each segment's first row.
struct Boundaries {
    encoder: RowConverter,
    first_rows: Rows,
}

/// Writes sorted rows to disk, and starts a new segment whenever one is full.
struct Cutter<'a> {
    layout: &'a Layout,
    file: Appender,
    segment_bytes: usize,
    /// Of the last segment.
    free_bytes: usize,
    segments: Vec<Vec<Piece>>,
    boundaries: Boundaries,
}

impl<'a> Cutter<'a> {
    fn new(layout: &'a Layout, room: &Room, segment_bytes: usize) -> Result<Self> {
        let encoder = layout.encoder(0..layout.condition.key_count + 1)?;
        let boundaries = Boundaries { first_rows: encoder.empty_rows(0, 0), encoder };
        Ok(Self { layout, file: Appender::new(room), segment_bytes, free_bytes: 0, segments: Vec::new(), boundaries })
    }

    async fn push(&mut self, batch: RecordBatch) -> Result<()> {
        for rows in slices(batch.num_rows(), BLOCK_ROWS) {
            for block in cut(batch.slice(rows.start, rows.len()), self.segment_bytes / 2) {
                let (bytes, piece) = (bytes_to_index(self.layout, &block), Piece::write(&block, &mut self.file).await?);
                match self.segments.last_mut() {
                    Some(last) if bytes <= self.free_bytes && last.len() < MOST_BLOCKS => last.push(piece),
                    _ => {
                        let Boundaries { encoder, first_rows } = &mut self.boundaries;
                        encoder.append(first_rows, self.layout.right_operands(&block.slice(0, 1)))?;
                        self.segments.push(vec![piece]);
                        self.free_bytes = self.segment_bytes;
                    }
                }
                self.free_bytes = self.free_bytes.saturating_sub(bytes);
            }
        }
        Ok(())
    }
}

/// The left side's columns, and the number of each row's segment.
fn with_segment_numbers(left: &Schema) -> SchemaRef {
    Arc::new(Schema::new([left.fields(), &[Arc::new(Field::new("segment", DataType::UInt32, false))][..]].concat()))
}

/// A left row goes to the last segment that starts before it, since that has the last right row before it.
async fn scatter_left_side(
    mut batches: SendableRecordBatchStream,
    layout: Arc<Layout>,
    boundaries: Arc<Boundaries>,
    room: Room,
) -> Result<Vec<HashBucket>> {
    let (schema, starts) = (with_segment_numbers(&layout.left), Vec::from_iter(&boundaries.first_rows));
    let mut scatter = Scatter::new(&room, Scattering::ByNumberIn(layout.left.fields().len()), starts.len(), 1);
    while let Some(batch) = batches.try_next().await? {
        checkpoint::pass().await;
        let operands = boundaries.encoder.convert_columns(layout.left_operands(&batch))?;
        let segment_of = |row| starts[1..].partition_point(|start| layout.condition.is_before(*start, row)) as u32;
        let numbers = Arc::new(UInt32Array::from_iter_values(operands.iter().map(segment_of)));
        scatter.push(&new_batch(&schema, [batch.columns(), &[numbers]].concat(), batch.num_rows())?).await?;
    }
    scatter.finish_on_disk().await
}

pub struct Segments {
    layout: Arc<Layout>,
    room: Room,
    /// The right rows of each, and the left rows that fall into it.
    waiting: Mutex<Vec<(Vec<Piece>, HashBucket)>>,
}

impl Segments {
    /// The timeline of a segment that no partition has taken yet, and its left rows.
    pub async fn load_next(&self) -> Result<Option<(Timeline, SendableRecordBatchStream)>> {
        let Some((right, left)) = self.waiting.lock().pop() else { return Ok(None) };
        let (memory, mut blocks) = (self.room.spillable(), Vec::new());
        for piece in right {
            memory.grow(bytes_to_index(&self.layout, blocks.push_mut(piece.read().await?)));
        }
        let batches = stream::iter(left.pieces).then(async |piece| Ok(piece.read().await?));
        let batches = RecordBatchStreamAdapter::new(with_segment_numbers(&self.layout.left), batches);
        Ok(Some((Timeline::new(&self.layout, blocks, memory).await?, Box::pin(batches))))
    }
}
