//! A window's input, numbered from its first row on. It is read as far ahead as a function needs, and kept until all
//! functions have passed it: in memory while the limit allows, and then on disk.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanBufferBuilder, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::compute::partition;
use arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::execution::SendableRecordBatchStream;
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::window::WindowExpr;
use futures::TryStreamExt;

use super::marks::Marks;
use crate::batch::{batch_bytes, compact, concat};
use crate::error::{Error, Result};
use crate::exec::evaluate;
use crate::exec::spill::{Appender, Piece, Room};
use crate::runtime::{checkpoint, new_batch};

/// A short frame needs the current batch and its neighbours, which are never spilled.
const UNSPILLED_BLOCKS: usize = 3;

/// Marks the rows whose keys differ from those of the row before.
struct Changes {
    keys: Vec<PhysicalExprRef>,
    last: Option<Vec<ArrayRef>>,
}

impl Changes {
    /// The batch must have rows. The very first row counts as a change.
    fn within(&mut self, batch: &RecordBatch) -> Result<BooleanBuffer> {
        let keys = evaluate(&self.keys, batch)?;
        let mut changes = BooleanBufferBuilder::new(batch.num_rows());
        changes.append_n(batch.num_rows(), false);
        let row_of_keys = |row| keys.iter().map(|key| key.slice(row, 1)).collect::<Vec<_>>();
        let last = self.last.replace(row_of_keys(batch.num_rows() - 1));
        changes.set_bit(0, last.is_none());
        if !keys.is_empty() {
            partition(&keys)?.ranges().iter().skip(1).for_each(|range| changes.set_bit(range.start, true));
            if let Some(last) = last {
                let seam = last.into_iter().zip(row_of_keys(0)).map(|(last, first)| concat(&[last, first]));
                changes.set_bit(0, partition(&seam.collect::<Result<Vec<_>>>()?)?.len() > 1);
            }
        }
        Ok(changes.finish())
    }
}

enum Content {
    /// With the bytes that are reserved for it.
    Held(RecordBatch, usize),
    Spilled(Piece),
}

pub struct Tape {
    /// `None` once it has ended.
    input: Option<SendableRecordBatchStream>,
    /// The input's columns, and then the `computed`.
    schema: SchemaRef,
    computed: Vec<PhysicalExprRef>,
    blocks: VecDeque<(Range<usize>, Content)>,
    /// How many have been read.
    pub rows: usize,
    partition_keys: Changes,
    order_keys: Changes,
    needs_peers: bool,
    /// The first row of each partition.
    pub partitions: Marks,
    /// The first of each group of rows that are equal in `ORDER BY`. Empty unless they are needed.
    pub peers: Marks,
    /// For some columns, the rows that are not NULL.
    values: Vec<(usize, Marks)>,
    memory: MemoryReservation,
    /// The marks do not spill.
    marks_memory: MemoryReservation,
    file: Appender,
}

/// What the functions need is declared before the first row is read.
impl Tape {
    pub fn new(input: SendableRecordBatchStream, window: &dyn WindowExpr, room: &Room) -> Self {
        let order_keys = window.order_by().iter().map(|key| Arc::clone(&key.expr)).collect();
        Self {
            schema: input.schema(),
            input: Some(input),
            computed: Vec::new(),
            blocks: VecDeque::new(),
            rows: 0,
            partition_keys: Changes { keys: window.partition_by().to_vec(), last: None },
            order_keys: Changes { keys: order_keys, last: None },
            needs_peers: false,
            partitions: Marks::default(),
            peers: Marks::default(),
            values: Vec::new(),
            memory: room.spillable(),
            marks_memory: room.essential(),
            file: Appender::new(room),
        }
    }

    pub fn schema(&self) -> &Schema {
        &self.schema
    }

    /// The column that will have an expression's values.
    pub fn keep(&mut self, expr: &PhysicalExprRef) -> Result<usize> {
        if let Some(column) = expr.downcast_ref::<Column>() {
            return Ok(column.index());
        }
        let field = Arc::new(Field::new("argument", expr.data_type(&self.schema)?, true));
        self.schema = Arc::new(Schema::new([self.schema.fields(), &[field][..]].concat()));
        self.computed.push(Arc::clone(expr));
        Ok(self.schema.fields().len() - 1)
    }

    pub fn mark_peers(&mut self) {
        self.needs_peers = true;
    }

    /// Returns what `marked_values` knows them by.
    pub fn mark_values(&mut self, column: usize) -> usize {
        self.values.push((column, Marks::default()));
        self.values.len() - 1
    }
}

impl Tape {
    pub fn marked_values(&self, index: usize) -> &Marks {
        &self.values[index].1
    }

    /// Reads one batch, and returns whether there was one.
    pub async fn read(&mut self) -> Result<bool> {
        let Some(input) = &mut self.input else { return Ok(false) };
        let Some(batch) = input.try_filter(|batch| std::future::ready(batch.num_rows() > 0)).try_next().await? else {
            self.input = None;
            return Ok(false);
        };
        let starts = self.partition_keys.within(&batch)?;
        self.partitions.push(&starts);
        if self.needs_peers {
            self.peers.push(&(&starts | &self.order_keys.within(&batch)?));
        }
        let columns = [batch.columns(), &evaluate(&self.computed, &batch)?].concat();
        let batch = compact(&new_batch(&self.schema, columns, batch.num_rows())?)?;
        for (column, marks) in &mut self.values {
            let nulls = batch.column(*column).logical_nulls();
            marks.push(&nulls.map_or_else(|| BooleanBuffer::new_set(batch.num_rows()), |nulls| nulls.into_inner()));
        }
        self.marks_memory.try_resize(self.partitions.bytes() * (2 + self.values.len()))?;

        let (rows, bytes) = (self.rows..self.rows + batch.num_rows(), batch_bytes(&batch));
        let content = if self.blocks.len() < UNSPILLED_BLOCKS {
            self.memory.grow(bytes);
            Content::Held(batch, bytes)
        } else if self.memory.try_grow(bytes).is_ok() {
            Content::Held(batch, bytes)
        } else {
            Content::Spilled(Piece::write(&batch, &mut self.file).await?)
        };
        self.rows = rows.end;
        self.blocks.push_back((rows, content));
        Ok(true)
    }

    /// Reads until the partition of `row` is known to have ended, or `is_enough`.
    pub async fn read_partition(&mut self, row: usize, is_enough: impl Fn(&Self) -> bool) -> Result<()> {
        let partitions = self.partitions.count_before(row + 1);
        while self.partitions.count() == partitions && !is_enough(self) && self.read().await? {}
        Ok(())
    }

    /// Drops the batches before `needed`, and the marks before the partition of the `last` row that was given.
    pub async fn forget(&mut self, needed: usize, last: usize) {
        while let Some((_, content)) = self.blocks.pop_front_if(|(rows, _)| rows.end <= needed) {
            if let Content::Held(_, bytes) = content {
                self.memory.shrink(bytes);
            }
            checkpoint::pass().await;
        }
        let start = self.partitions.span_of(last).start;
        let peers = self.needs_peers.then_some(&mut self.peers);
        let values = self.values.iter_mut().map(|(_, marks)| marks);
        values.chain(peers).chain([&mut self.partitions]).for_each(|marks| marks.forget_before(start));
    }
}

/// One batch of the tape, which stays at hand even if the tape has spilled or dropped it.
#[derive(Default)]
pub struct TapeCursor {
    pub rows: Range<usize>,
    pub columns: Vec<ArrayRef>,
}

impl TapeCursor {
    /// Moves to the batch of a row that has been read.
    pub async fn seek(&mut self, tape: &mut Tape, row: usize) -> Result<()> {
        if self.rows.contains(&row) {
            return Ok(());
        }
        checkpoint::pass().await;
        let block = tape.blocks.get(tape.blocks.partition_point(|(rows, _)| rows.end <= row));
        let (rows, content) =
            block.filter(|(rows, _)| rows.contains(&row)).ok_or_else(|| Error::internal("a window has lost a row"))?;
        let batch = match content {
            Content::Held(batch, _) => batch.clone(),
            Content::Spilled(piece) => piece.read().await?,
        };
        (self.rows, self.columns) = (rows.clone(), batch.columns().to_vec());
        Ok(())
    }

    /// Of one column, in rows of the batch.
    pub fn slice(&self, column: usize, rows: &Range<usize>) -> ArrayRef {
        self.columns[column].slice(rows.start - self.rows.start, rows.len())
    }
}
