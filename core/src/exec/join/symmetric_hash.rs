//! The symmetric hash join, which gives its first rows without waiting for a whole build side. Each batch is matched
//! with what the other side has sent so far. Both sides stay in memory, and cannot spill.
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

use arrow::array::{RecordBatch, UInt32Array};
use datafusion::execution::SendableRecordBatchStream;
use datafusion::execution::memory_pool::MemoryReservation;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};

use super::probe::CHUNK_PAIRS;
use super::spec::{JoinRows, JoinSpec, Lone, Pairs, Pass, Side};
use super::store::{BLOCK_ROWS, RowStore, locate};
use crate::error::Result;
use crate::exec::spread;
use crate::runtime::{BatchSource, checkpoint};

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

fn shard_of(code: u64) -> usize {
    (spread(code) >> (64 - SHARDS.ilog2())) as usize
}

pub struct SymmetricHashJoin {
    spec: Arc<JoinSpec>,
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
    pub fn new(spec: Arc<JoinSpec>, [left, right]: [SendableRecordBatchStream; 2], memory: MemoryReservation) -> Self {
        let arrived = [&spec.left, &spec.right].map(|side| Arrived {
            rows: RowStore::new(&side.keys.schema, memory.new_empty()),
            newest: vec![HashMap::new(); SHARDS],
            previous: Vec::new(),
        });
        let inputs = stream::select(left.map_ok(|batch| (LEFT, batch)), right.map_ok(|batch| (RIGHT, batch))).boxed();
        Self { spec, inputs, arrived, latest: LEFT, walks: Vec::new(), unfinished: None }
    }

    fn side(&self, side: usize) -> &Side {
        [&self.spec.left, &self.spec.right][side]
    }

    async fn admit(&mut self, side: usize, batch: &RecordBatch) -> Result<()> {
        /// Shards of equal size all grow within a few batches, so even one batch's inserts can take long.
        const ROWS_PER_STEP: usize = 256;
        let keyed = self.side(side).keys.append_to(batch)?;
        let codes = self.side(side).keys.codes(&keyed)?;
        let [left, right] = &mut self.arrived;
        let (own, other) = if side == LEFT { (left, &*right) } else { (right, &*left) };
        let first_row = own.rows.len() as u32;
        own.rows.memory.try_grow(batch.num_rows() * INDEX_BYTES_PER_ROW)?;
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
        self.latest = side;
        Ok(())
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
        let stored = |side: usize| JoinRows::Stored(&self.arrived[side].rows);
        let mut pairs = Pairs { left: (stored(LEFT), left), right: (stored(RIGHT), right) };
        self.spec.verify(&mut pairs, !self.spec.left.keys.is_exact, Pass::Matching)?;

        for (side, (_, matches)) in [(LEFT, &pairs.left), (RIGHT, &pairs.right)] {
            let rows = &self.arrived[side].rows;
            let first_matches = matches.values().iter().copied().filter(|row| rows.set_matched(Pass::Matching, *row));
            let first_matches = UInt32Array::from_iter_values(first_matches);
            // A semi join need not wait for the end.
            if self.side(side).lone == Lone::IfMatched {
                let fetch = |source: &datafusion::physical_plan::joins::utils::ColumnIndex| {
                    rows.gather(source.index, &first_matches)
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
            } else if let Some(unfinished) = &mut self.unfinished {
                let Some((side, block)) = unfinished.pop() else {
                    return Ok(None);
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
