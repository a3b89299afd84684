//! A join whose sides are on disk, in buckets. The output partitions take one pair of buckets after another.
//!
//! A build bucket that does not fit is split again. Where that cannot help, as when one key has all its rows, it is
//! loaded a part at a time, and the probe bucket is read once for each such round.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::execution::memory_pool::MemoryReservation;
use parking_lot::Mutex;

use super::build::Builder;
use super::probe::Probe;
use super::spec::{Lone, Matches, Pass, Side, several_rows};
use super::store::RowStore;
use super::table::JoinTable;
use crate::batch::{BLOCK_ROWS, Coalescer};
use crate::error::Result;
use crate::exec::spill::{HashBucket, Piece};
use crate::runtime::checkpoint;

/// The most that a hash index takes while it is built.
const INDEX_BYTES_PER_ROW: usize = 56;
const MOST_DEPTH: u64 = 6;
/// A bucket that has kept more than this fraction of its rows through a split has mostly one key.
const UNSPLIT_FRACTION: f64 = 0.9;

pub struct Jobs {
    builder: Arc<Builder>,
    waiting: Mutex<Vec<Job>>,
}

struct Job {
    build: HashBucket,
    probe: HashBucket,
    can_split: bool,
}

impl Jobs {
    pub fn new(builder: Arc<Builder>, build: Vec<HashBucket>, probe: Vec<HashBucket>) -> Self {
        let jobs = Self { builder, waiting: Mutex::default() };
        jobs.add(build, probe);
        jobs
    }

    fn add(&self, build: Vec<HashBucket>, probe: Vec<HashBucket>) {
        let (spec, all_rows) = (&self.builder.spec, build.iter().map(|bucket| bucket.rows).sum::<usize>());
        let matters = |(build, probe): &(HashBucket, HashBucket)| {
            (build.rows > 0 || spec.needs_unmatched_right()) && (probe.rows > 0 || spec.left.lone.includes_unmatched())
        };
        self.waiting.lock().extend(build.into_iter().zip(probe).filter(matters).map(|(build, probe)| {
            let can_split = build.depth < MOST_DEPTH && (build.rows as f64) < UNSPLIT_FRACTION * all_rows as f64;
            Job { can_split: can_split && build.pieces.len() > 1, build, probe }
        }));
    }

    async fn split(&self, Job { build, probe, .. }: Job) -> Result<()> {
        let (builder, depth) = (&self.builder, build.depth + 1);
        let count = (needed_bytes(&build.pieces) / builder.room.step_bytes).clamp(2, builder.buckets());
        let split = async |side: &Side, bucket: HashBucket| {
            let mut scatter = builder.scatter(side, count, depth);
            for piece in bucket.pieces {
                scatter.push(&piece.read().await?).await?;
            }
            scatter.finish_on_disk().await
        };
        self.add(split(&builder.spec.left, build).await?, split(&builder.spec.right, probe).await?);
        Ok(())
    }
}

/// See `Builder::has_match_flags`.
pub fn with_match_flags(keyed: &Schema) -> SchemaRef {
    Arc::new(Schema::new([keyed.fields(), &[Arc::new(Field::new("matched", DataType::Boolean, false))][..]].concat()))
}

fn match_flags(rows: &RecordBatch) -> &BooleanBuffer {
    rows.column(rows.num_columns() - 1).as_boolean().values()
}

fn needed_bytes(pieces: &[Piece]) -> usize {
    pieces.iter().map(|piece| piece.bytes + piece.rows * INDEX_BYTES_PER_ROW).sum()
}

pub struct Worker {
    jobs: Arc<Jobs>,
    /// The current job's build rows that no round has taken yet.
    build: VecDeque<Piece>,
    /// Its probe rows, with those that earlier rounds have matched.
    probe: Vec<(Piece, Option<Matches>)>,
    round: Option<Round>,
}

struct Round {
    table: JoinTable,
    probe: Probe,
    /// How many probe pieces have been started, and how many build blocks finished.
    started: usize,
    finished: usize,
}

impl Worker {
    pub fn new(jobs: Arc<Jobs>) -> Self {
        Self { jobs, build: VecDeque::new(), probe: Vec::new(), round: None }
    }

    pub async fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        loop {
            if let Some(output) = self.next_of_round().await? {
                return Ok(Some(output));
            }
            self.round = None;
            let memory = self.jobs.builder.room.spillable();
            if self.build.is_empty() && !self.take_job(&memory).await? {
                return Ok(None);
            }
            self.round = Some(self.load(memory).await?);
        }
    }

    /// Returns whether there was one.
    async fn take_job(&mut self, memory: &MemoryReservation) -> Result<bool> {
        self.probe.clear();
        while let Some(job) = { self.jobs.waiting.lock().pop() } {
            if job.can_split && memory.try_grow(needed_bytes(&job.build.pieces)).is_err() {
                self.jobs.split(job).await?;
                continue;
            }
            self.build = job.build.pieces.into();
            self.probe = job.probe.pieces.into_iter().map(|piece| (piece, None)).collect();
            return Ok(true);
        }
        Ok(false)
    }

    /// Takes as many build pieces as fit, and at least one.
    async fn load(&mut self, memory: MemoryReservation) -> Result<Round> {
        let builder = &self.jobs.builder;
        let keyed = &builder.spec.left.keys.schema;
        let schema = &if builder.has_match_flags { with_match_flags(keyed) } else { Arc::clone(keyed) };
        let (mut blocks, mut needed, mut bytes) = (Coalescer::new(Arc::clone(schema), BLOCK_ROWS), 0, 0);
        let mut fits = |piece: &mut Piece| {
            let is_first = needed == 0;
            needed += needed_bytes(std::slice::from_ref(piece));
            is_first || needed <= memory.size() || memory.try_resize(needed).is_ok()
        };
        while let Some(piece) = self.build.pop_front_if(&mut fits) {
            blocks.push(piece.read().await?)?;
            bytes += piece.bytes;
        }
        blocks.finish()?;
        memory.resize(bytes);
        let rows = RowStore::of_batches(schema, std::iter::from_fn(|| blocks.pop()).collect(), memory);
        let table = builder.index(rows.await?, &[], false).await?;
        for (number, block) in table.rows.blocks().iter().enumerate().filter(|_| builder.has_match_flags) {
            checkpoint::pass().await;
            let rows = match_flags(block).set_indices().map(|offset| (number * BLOCK_ROWS + offset) as u32);
            rows.for_each(|row| _ = table.rows.set_matched(Pass::Matching, row));
        }
        let probe = Probe::new(Arc::clone(&builder.spec), !table.lookup.is_exact());
        Ok(Round { table, probe, started: 0, finished: 0 })
    }

    async fn next_of_round(&mut self) -> Result<Option<RecordBatch>> {
        let Some(Round { table, probe, started, finished }) = &mut self.round else { return Ok(None) };
        let spec = &self.jobs.builder.spec;
        loop {
            if let Some(output) = probe.next_pairs(&table.rows, table.lookup.list()).await? {
                return Ok(Some(output));
            }
            if let Some((batch, mut matched)) = probe.finish().filter(|_| spec.right.lone != Lone::Never) {
                if self.jobs.builder.has_match_flags {
                    matched.certain = &matched.certain | match_flags(&batch);
                }
                let earlier = &mut self.probe[*started - 1].1;
                let matches_again = |earlier: &Matches| (&earlier.certain & &matched.certain).count_set_bits() > 0;
                if spec.condition.is_single && earlier.as_ref().is_some_and(matches_again) {
                    return Err(several_rows());
                }
                let matched = earlier.take().map_or_else(|| matched.clone(), |earlier| earlier.union(&matched));
                if !self.build.is_empty() {
                    *earlier = Some(matched);
                } else if let Some(output) = spec.lone_output(&spec.right, &batch, &matched)? {
                    return Ok(Some(output));
                }
            }
            let Some((piece, _)) = self.probe.get(*started) else { break };
            table.start_probe(probe, piece.read().await?)?;
            *started += 1;
        }
        while spec.left.lone != Lone::Never && *finished < table.rows.blocks().len() {
            checkpoint::pass().await;
            *finished += 1;
            if let Some(output) = spec.lone_output_of_block(&spec.left, &table.rows, *finished - 1)? {
                return Ok(Some(output));
            }
        }
        Ok(None)
    }
}
