//! The symmetric hash join, which gives its first rows without waiting for a whole build side. Each batch is matched
//! with what the other side has sent so far. Once memory is full, later batches are still matched with those
//! rows, and then go to disk, where a hash join matches them with each other.
//!
//! ```sql
//! SET alula.join = 'symmetric_hash';
//! SELECT * FROM t JOIN u ON t.k = u.k LIMIT 10
//! ```
//!
//! It is chosen only under that setting, for joins with an equality. The hash join still takes single joins, and joins
//! in which a NULL makes a match unknown, as in `NOT IN`.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{BooleanArray, RecordBatch, UInt32Array};
use arrow::compute::{filter_record_batch, not};
use datafusion::execution::SendableRecordBatchStream;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};

use super::build::Builder;
use super::probe::CHUNK_PAIRS;
use super::spec::{JoinRows, JoinSpec, Lone, Pairs, Pass, Side};
use super::spilled::{Jobs, Worker, with_match_flags};
use super::store::RowStore;
use crate::batch::{BLOCK_ROWS, batch_bytes, locate};
use crate::error::Result;
use crate::exec::spill::Scatter;
use crate::exec::spread;
use crate::runtime::{BatchSource, checkpoint, new_batch};

const LEFT: usize = 0;
const RIGHT: usize = 1;
/// The table grows one small shard at a time.
const SHARDS: usize = 1024;
const NO_ROW: u32 = u32::MAX;
/// A row's link, and its share of a table that is half empty at worst.
const INDEX_BYTES_PER_ROW: usize = 4 + 2 * size_of::<(u64, u32)>();

/// What one side has sent so far. Rows with one code form a chain, from the newest back.
struct Arrived {
    rows: RowStore,
    newest: Vec<HashMap<u64, u32>>,
    /// By block.
    previous: Vec<Vec<u32>>,
}

impl Arrived {
    fn new(side: &Side, overflow: &Builder) -> Self {
        let rows = RowStore::new(&side.keys.schema, overflow.room.spillable());
        Self { rows, newest: vec![HashMap::new(); SHARDS], previous: Vec::new() }
    }
}

fn shard_of(code: u64) -> usize {
    (spread(code) >> (64 - SHARDS.ilog2())) as usize
}

pub struct SymmetricHashJoin {
    spec: Arc<JoinSpec>,
    overflow: Arc<Builder>,
    /// Each side's rows that found no room, from the first on that did not.
    late: Option<[Scatter; 2]>,
    /// The latest batch, if it is one of those.
    passing: Option<RowStore>,
    spilled: Option<Worker>,
    /// Each batch with its side.
    inputs: BoxStream<'static, datafusion::error::Result<(usize, RecordBatch)>>,
    arrived: [Arrived; 2],
    /// The side of the latest batch.
    latest: usize,
    /// Its rows that have candidates left, each with the next of them.
    walks: Vec<(u32, u32)>,
    /// Once both sides have ended, the blocks whose lone rows are still to be emitted.
    unfinished: Option<Vec<(usize, usize)>>,
}

impl SymmetricHashJoin {
    pub fn new(overflow: Arc<Builder>, [left, right]: [SendableRecordBatchStream; 2]) -> Self {
        let spec = Arc::clone(&overflow.spec);
        let arrived = [&spec.left, &spec.right].map(|side| Arrived::new(side, &overflow));
        let inputs = stream::select(left.map_ok(|batch| (LEFT, batch)), right.map_ok(|batch| (RIGHT, batch))).boxed();
        Self {
            spec,
            overflow,
            late: None,
            passing: None,
            spilled: None,
            inputs,
            arrived,
            latest: LEFT,
            walks: Vec::new(),
            unfinished: None,
        }
    }

    fn side(&self, side: usize) -> &Side {
        [&self.spec.left, &self.spec.right][side]
    }

    async fn admit(&mut self, side: usize, batch: &RecordBatch) -> Result<()> {
        /// Shards of equal size all grow within a few batches, so even one batch's inserts can take long.
        const ROWS_PER_STEP: usize = 256;
        let keyed = self.side(side).keys.append_to(batch)?;
        let codes = self.side(side).keys.codes(&keyed)?;
        self.latest = side;
        let index_bytes = batch.num_rows() * INDEX_BYTES_PER_ROW;
        if self.late.is_some() || !self.arrived[side].rows.has_room_for(index_bytes + batch_bytes(&keyed)) {
            let other = &self.arrived[1 - side];
            codes.for_each(|row, code| self.walks.extend(other.newest[shard_of(code)].get(&code).map(|it| (row, *it))));
            let scatter = |side| self.overflow.scatter(side, self.overflow.buckets(), 1);
            self.late.get_or_insert_with(|| [&self.spec.left, &self.spec.right].map(scatter));
            return self.passing.insert(RowStore::new(keyed.schema_ref(), self.overflow.room.essential())).push(keyed);
        }
        let [left, right] = &mut self.arrived;
        let (own, other) = if side == LEFT { (left, &*right) } else { (right, &*left) };
        let first_row = own.rows.len() as u32;
        own.rows.memory.grow(index_bytes);
        own.rows.push(keyed)?;
        own.previous.resize_with(own.rows.blocks().len(), || vec![NO_ROW; BLOCK_ROWS]);

        let mut entries = Vec::with_capacity(batch.num_rows());
        codes.for_each(|position, code| entries.push((first_row + position, code)));
        for step in entries.chunks(ROWS_PER_STEP) {
            checkpoint::pass().await;
            for &(row, code) in step {
                let (block, offset) = locate(row);
                own.previous[block][offset] = own.newest[shard_of(code)].insert(code, row).unwrap_or(NO_ROW);
                self.walks.extend(other.newest[shard_of(code)].get(&code).map(|candidate| (row, *candidate)));
            }
        }
        Ok(())
    }

    /// Those of the latest batch are the `passing` rows, if there are any.
    fn rows_of(&self, side: usize) -> &RowStore {
        self.passing.as_ref().filter(|_| side == self.latest).unwrap_or(&self.arrived[side].rows)
    }

    /// Each row goes with a flag that says whether it has matched. A semi join has given those rows already.
    async fn spill(&mut self, passed: RowStore) -> Result<()> {
        let is_semi = self.side(self.latest).lone == Lone::IfMatched;
        let Some(late) = &mut self.late else { return Ok(()) };
        for (number, block) in passed.blocks().iter().enumerate() {
            let flags = BooleanArray::from(passed.matched_in_block(Pass::Matching, number));
            let columns = [block.columns(), &[Arc::new(flags.clone())]].concat();
            let rows = new_batch(&with_match_flags(block.schema_ref()), columns, block.num_rows())?;
            late[self.latest].push(&if is_semi { filter_record_batch(&rows, &not(&flags)?)? } else { rows }).await?;
        }
        Ok(())
    }

    /// Once all that concerns the rows in memory has been given.
    async fn join_late_rows(&mut self, [build, probe]: [Scatter; 2]) -> Result<Worker> {
        let empty = [&self.spec.left, &self.spec.right].map(|side| Arrived::new(side, &self.overflow));
        checkpoint::discard(std::mem::replace(&mut self.arrived, empty));
        let (build, probe) = (build.finish_on_disk().await?, probe.finish_on_disk().await?);
        Ok(Worker::new(Arc::new(Jobs::new(Arc::clone(&self.overflow), build, probe))))
    }

    fn match_chunk(&mut self) -> Result<Option<RecordBatch>> {
        let (own, other) = (self.latest, 1 - self.latest);
        let mut numbers = [Vec::new(), Vec::new()];
        while numbers[own].len() < CHUNK_PAIRS
            && let Some((row, candidate)) = self.walks.pop()
        {
            numbers[own].push(row);
            numbers[other].push(candidate);
            let (block, offset) = locate(candidate);
            let previous = self.arrived[other].previous[block][offset];
            self.walks.extend((previous != NO_ROW).then_some((row, previous)));
        }
        let [left, right] = numbers.map(UInt32Array::from);
        let stored = |side: usize| JoinRows::Stored(self.rows_of(side));
        let mut pairs = Pairs { left: (stored(LEFT), left), right: (stored(RIGHT), right) };
        self.spec.verify(&mut pairs, !self.spec.left.keys.is_exact, Pass::Matching)?;

        for (side, (_, matches)) in [(LEFT, &pairs.left), (RIGHT, &pairs.right)] {
            let rows = self.rows_of(side);
            let first_matches = matches.values().iter().copied().filter(|row| rows.set_matched(Pass::Matching, *row));
            let first_matches = UInt32Array::from_iter_values(first_matches);
            // A semi join need not wait for the end.
            if self.side(side).lone == Lone::IfMatched {
                let fetch = |source: &datafusion::physical_plan::joins::utils::ColumnIndex| {
                    rows.contents.gather(source.index, &first_matches)
                };
                return self.spec.one_sided_output(self.side(side), first_matches.len(), fetch);
            }
        }
        self.spec.pair_output(&pairs)
    }
}

impl BatchSource for SymmetricHashJoin {
    async fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        loop {
            checkpoint::pass().await;
            let output = if !self.walks.is_empty() {
                self.match_chunk()?
            } else if let Some(passed) = self.passing.take() {
                self.spill(passed).await?;
                None
            } else if let Some(worker) = &mut self.spilled {
                return worker.next_batch().await;
            } else if let Some(unfinished) = &mut self.unfinished {
                let Some((side, block)) = unfinished.pop() else {
                    let Some(late) = self.late.take() else { return Ok(None) };
                    self.spilled = Some(self.join_late_rows(late).await?);
                    continue;
                };
                self.spec.lone_output_of_block(self.side(side), &self.arrived[side].rows, block)?
            } else if let Some((side, batch)) = self.inputs.try_next().await? {
                self.admit(side, &batch).await?;
                None
            } else {
                let waiting = [LEFT, RIGHT].into_iter().filter(|side| self.side(*side).lone.includes_unmatched());
                let blocks = waiting
                    .flat_map(|side| (0..self.arrived[side].rows.blocks().len()).map(move |block| (side, block)));
                self.unfinished = Some(blocks.collect());
                None
            };
            if output.is_some() {
                return Ok(output);
            }
        }
    }
}
