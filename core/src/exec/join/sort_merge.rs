//! The sort-merge join, which joins sorted inputs without holding either in full. Both sides arrive in key order, and
//! only a window of the left side is in memory. If the rows of one key do not fit, a hash join on disk
//! takes over from that key on.
//!
//! ```sql
//! SET alula.join = 'sort_merge';
//! SELECT * FROM t JOIN u ON t.k = u.k
//! ```
//!
//! It is chosen only under that setting, and a side that is not in key order is sorted first. The hash join still takes
//! float, nested and dictionary keys, single joins, and joins in which a NULL makes a match unknown, as in `NOT IN`.

use std::sync::Arc;

use arrow::array::{AsArray, BinaryArray, RecordBatch};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use arrow::row::{RowConverter, SortField};
use datafusion::execution::SendableRecordBatchStream;
use futures::TryStreamExt;

use super::build::{Builder, spill_rest};
use super::probe::{CandidateRun, Probe};
use super::spec::{JoinSpec, Matches, Pass};
use super::spilled::{Jobs, Worker};
use super::store::RowStore;
use crate::batch::{BATCH_BYTES, BLOCK_ROWS, locate};
use crate::error::Result;
use crate::exec::new_batch;
use crate::runtime::{BatchSource, checkpoint};
use crate::scan::ASCENDING;

/// Whether keys of this type are equal exactly when their sortable bytes are. Floats have two zeros.
pub fn supports(key: &DataType) -> bool {
    !key.is_floating() && !key.is_nested() && !matches!(key, DataType::Dictionary(..) | DataType::RunEndEncoded(..))
}

pub struct SortMergeJoin {
    spec: Arc<JoinSpec>,
    overflow: Arc<Builder>,
    /// Once the window is full. It gets the rows from the cursor on.
    spilled: Option<Worker>,
    /// Turns keys into bytes that compare in `ASCENDING` order.
    converter: RowConverter,
    /// `None` once it has ended.
    left: Option<SendableRecordBatchStream>,
    right: Option<SendableRecordBatchStream>,
    /// Left rows, with their keys' bytes as a last column.
    window: RowStore,
    window_schema: SchemaRef,
    /// The rows before this are less than every right row still to come.
    cursor: usize,
    pending: Option<RightRows>,
    probe: Probe,
}

/// Right rows that have yet to be matched.
struct RightRows {
    keyed: RecordBatch,
    keys: BinaryArray,
    nulls: Option<NullBuffer>,
}

impl SortMergeJoin {
    pub fn new(overflow: Arc<Builder>, [left, right]: [SendableRecordBatchStream; 2]) -> Result<Self> {
        let spec = Arc::clone(&overflow.spec);
        let keys = &spec.left.keys;
        let fields = keys
            .columns
            .iter()
            .map(|column| SortField::new_with_options(keys.schema.field(*column).data_type().clone(), ASCENDING));
        let bytes = Arc::new(Field::new("sortable", DataType::Binary, false));
        let window_schema = Arc::new(Schema::new([&keys.schema.fields()[..], &[bytes]].concat()));
        Ok(Self {
            converter: RowConverter::new(fields.collect())?,
            left: Some(left),
            right: Some(right),
            window: RowStore::new(&window_schema, overflow.room.spillable()),
            overflow,
            spilled: None,
            window_schema,
            cursor: 0,
            pending: None,
            probe: Probe::new(Arc::clone(&spec), false),
            spec,
        })
    }

    async fn extend_window(&mut self) -> Result<()> {
        let Some(batch) = next(&mut self.left).await? else {
            return Ok(());
        };
        let keyed = self.spec.left.keys.append_to(&batch)?;
        let bytes = self.converter.convert_columns(&self.spec.left.keys.of(&keyed))?.try_into_binary()?;
        self.window.push(new_batch(
            &self.window_schema,
            [keyed.columns(), &[Arc::new(bytes)]].concat(),
            batch.num_rows(),
        )?)
    }

    /// No left row from the cursor on has matched yet, and no right row that is left matches one before it. So the rest
    /// is a join of its own. Returns the lone rows before the cursor, which is in the first block.
    async fn spill(&mut self, right: RightRows) -> Result<Option<RecordBatch>> {
        let (spec, overflow) = (Arc::clone(&self.spec), Arc::clone(&self.overflow));
        let matches =
            Matches { certain: self.window.matched_in_block(Pass::Matching, 0).slice(0, self.cursor), possible: None };
        let lone_rows = spec.lone_output(&spec.left, &self.window.blocks()[0].slice(0, self.cursor), &matches)?;
        let [mut build, mut probe] =
            [&spec.left, &spec.right].map(|side| overflow.scatter(side, overflow.buckets(), 1));
        while let Some(block) = self.window.blocks().first() {
            let rest = block.slice(self.cursor, block.num_rows() - self.cursor);
            let columns = rest.columns()[..rest.num_columns() - 1].to_vec();
            build.push(&new_batch(&spec.left.keys.schema, columns, rest.num_rows())?).await?;
            self.window.evict_block();
            self.cursor = 0;
        }
        let build = spill_rest(&spec.left, self.left.take(), build).await?;
        probe.push(&right.keyed).await?;
        let probe = spill_rest(&spec.right, self.right.take(), probe).await?;
        self.spilled = Some(Worker::new(Arc::new(Jobs::new(overflow, build, probe))));
        Ok(lone_rows)
    }

    async fn read_right(&mut self) -> Result<()> {
        if let Some(batch) = next(&mut self.right).await?.filter(|batch| batch.num_rows() > 0) {
            let keyed = self.spec.right.keys.append_to(&batch)?;
            let columns = self.spec.right.keys.of(&keyed);
            let keys = self.converter.convert_columns(&columns)?.try_into_binary()?;
            self.pending = Some(RightRows { keyed, keys, nulls: self.spec.right.keys.nulls(&columns) });
        }
        Ok(())
    }

    /// Finds the runs of as many right rows as the window is sure to hold all partners of, and returns how many.
    fn merge(&mut self, right: &RightRows) -> usize {
        let mut end = self.cursor;
        for row in 0..right.keyed.num_rows() {
            if right.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
                continue;
            }
            let key = right.keys.value(row);
            if row == 0 || key != right.keys.value(row - 1) {
                self.cursor = self.gallop(end, |left| left < key);
                end = self.gallop(self.cursor, |left| left == key);
                if end == self.window.len() && self.left.is_some() {
                    return row;
                }
            }
            if end > self.cursor {
                self.probe.candidates.push((row as u32, CandidateRun::of_rows(self.cursor..end)));
            }
        }
        right.keyed.num_rows()
    }

    /// The first row from `start` on whose key fails the test, found in logarithmic time of its distance.
    fn gallop(&self, start: usize, passes: impl Fn(&[u8]) -> bool) -> usize {
        let passes = |row: usize| {
            let (block, offset) = locate(row as u32);
            let columns = self.window.blocks()[block].columns();
            passes(columns[columns.len() - 1].as_binary::<i32>().value(offset))
        };
        let (mut low, mut step) = (start, 1);
        while low + step <= self.window.len() && passes(low + step - 1) {
            (low, step) = (low + step, 2 * step);
        }
        while step > 1 {
            step /= 2;
            if low + step <= self.window.len() && passes(low + step - 1) {
                low += step;
            }
        }
        low
    }
}

async fn next(input: &mut Option<SendableRecordBatchStream>) -> Result<Option<RecordBatch>> {
    let Some(batches) = input else {
        return Ok(None);
    };
    let batch = batches.try_next().await?;
    if batch.is_none() {
        *input = None;
    }
    Ok(batch)
}

impl BatchSource for SortMergeJoin {
    async fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        loop {
            checkpoint::pass().await;
            if let Some(worker) = &mut self.spilled {
                return worker.next_batch().await;
            }
            if let Some(output) = self.probe.next_output(&self.window, &[]).await? {
                return Ok(Some(output));
            }
            let right_is_done = self.right.is_none();
            if self.cursor >= BLOCK_ROWS || (right_is_done && self.window.len() > 0) {
                let output = self.spec.lone_output_of_block(&self.spec.left, &self.window, 0)?;
                self.window.evict_block();
                self.cursor = self.cursor.saturating_sub(BLOCK_ROWS);
                self.probe.forget_runs();
                if output.is_some() {
                    return Ok(output);
                }
            } else if let Some(right) = self.pending.take() {
                let (done, rows) = (self.merge(&right), right.keyed.num_rows());
                if done == 0 && self.cursor < BLOCK_ROWS && !self.window.has_room_for(BATCH_BYTES / 16) {
                    match self.spill(right).await? {
                        None => continue,
                        lone_rows => return Ok(lone_rows),
                    }
                }
                self.probe.start(right.keyed.slice(0, done));
                if done < rows {
                    let RightRows { keyed, keys, nulls } = right;
                    let (keyed, keys) = (keyed.slice(done, rows - done), keys.slice(done, rows - done));
                    self.pending =
                        Some(RightRows { keyed, keys, nulls: nulls.map(|nulls| nulls.slice(done, rows - done)) });
                    self.extend_window().await?;
                }
            } else if !right_is_done {
                self.read_right().await?;
            } else if self.left.is_some() && self.spec.left.lone.includes_unmatched() {
                self.extend_window().await?;
            } else {
                return Ok(None);
            }
        }
    }
}
