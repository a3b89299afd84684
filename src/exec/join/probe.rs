//! Works through one probe batch's candidates. However many there are, a checkpoint follows each chunk of them,
//! also when none matches and nothing is emitted.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use arrow::array::{BooleanBufferBuilder, RecordBatch};
use arrow::buffer::BooleanBuffer;

use super::spec::{Lone, Pairs, Rows, Spec};
use super::store::RowStore;
use crate::error::Result;
use crate::runtime::checkpoint;

pub const CHUNK_PAIRS: usize = 8192;
/// A shorter run is quicker to look through again than to remember.
const LONG_RUN: u32 = 16;

/// Rows of the build side: `start..start + len` are their numbers, or if `is_listed`, their places in an index's list.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Run {
    pub start: u32,
    pub len: u32,
    pub is_listed: bool,
}

impl Run {
    pub fn of_rows(rows: std::ops::Range<usize>) -> Self {
        Self { start: rows.start as u32, len: rows.len() as u32, is_listed: false }
    }
}

/// A row of the probe batch, and a run that is not empty.
pub type Candidates = (u32, Run);

pub struct Probe {
    spec: Arc<Spec>,
    compare_keys: bool,
    batch: Option<RecordBatch>,
    /// Filled by the algorithm before `start`.
    pub candidates: Vec<Candidates>,
    /// The place in `candidates`, and in that run.
    position: (usize, u32),
    /// How much of each run the current sweep takes. Where one match settles a probe row, sweeps start short.
    quota: u32,
    matched: BooleanBufferBuilder,
    /// Where one match settles a build row: the long runs that have no unmatched row left.
    pub settled_runs: HashSet<Run>,
    run_is_settled: bool,
}

impl Probe {
    pub fn new(spec: Arc<Spec>, compare_keys: bool) -> Self {
        Self {
            spec,
            compare_keys,
            batch: None,
            candidates: Vec::new(),
            position: (0, 0),
            quota: 0,
            matched: BooleanBufferBuilder::new(0),
            settled_runs: HashSet::new(),
            run_is_settled: true,
        }
    }

    pub fn start(&mut self, keyed: RecordBatch) {
        self.quota = if !self.spec.emits_pairs && self.spec.right.lone != Lone::Never { 1 } else { u32::MAX };
        self.matched.append_n(keyed.num_rows(), false);
        self.batch = Some(keyed);
    }

    /// The batch's next output, or `None` when it is done. `list` is what listed runs point into.
    pub async fn next_output(&mut self, build: &RowStore, list: &[AtomicU32]) -> Result<Option<RecordBatch>> {
        if let Some(output) = self.next_pairs(build, list).await? {
            return Ok(Some(output));
        }
        self.finish().map_or(Ok(None), |(batch, matched)| self.spec.lone_output(&self.spec.right, &batch, matched))
    }

    /// Gives the batch back, with the rows that have matched.
    pub fn finish(&mut self) -> Option<(RecordBatch, BooleanBuffer)> {
        self.batch.take().map(|batch| (batch, self.matched.finish()))
    }

    /// `next_output`, without the batch's lone rows.
    pub async fn next_pairs(&mut self, build: &RowStore, list: &[AtomicU32]) -> Result<Option<RecordBatch>> {
        while !self.candidates.is_empty() {
            checkpoint::pass().await;
            let output = self.match_chunk(build, list)?;
            if self.position.0 == self.candidates.len() {
                self.end_sweep();
            }
            if output.is_some() {
                return Ok(output);
            }
        }
        Ok(None)
    }

    fn match_chunk(&mut self, build: &RowStore, list: &[AtomicU32]) -> Result<Option<RecordBatch>> {
        let (left, right) = self.next_chunk(build, list);
        let Some(batch) = &self.batch else {
            return Ok(None);
        };
        let mut pairs = Pairs { left: (Rows::Stored(build), left.into()), right: (Rows::Batch(batch), right.into()) };
        self.spec.verify(&mut pairs, self.compare_keys)?;
        if self.spec.left.lone != Lone::Never {
            pairs.left.1.values().iter().for_each(|row| _ = build.set_matched(*row));
        }
        if self.spec.right.lone != Lone::Never {
            pairs.right.1.values().iter().for_each(|row| self.matched.set_bit(*row as usize, true));
        }
        self.spec.pair_output(&pairs)
    }

    fn next_chunk(&mut self, build: &RowStore, list: &[AtomicU32]) -> (Vec<u32>, Vec<u32>) {
        let skips_matched = !self.spec.emits_pairs && self.spec.left.lone != Lone::Never;
        let (mut left, mut right) = (Vec::with_capacity(CHUNK_PAIRS), Vec::with_capacity(CHUNK_PAIRS));
        let (mut next, mut taken) = self.position;
        let mut budget = CHUNK_PAIRS as u32;
        while budget > 0
            && let Some(&(probe_row, run)) = self.candidates.get(next)
        {
            if run.len == 1 && !run.is_listed && !skips_matched {
                left.push(run.start);
                right.push(probe_row);
                (next, budget) = (next + 1, budget - 1);
                continue;
            }
            let is_remembered = skips_matched && run.len >= LONG_RUN;
            if is_remembered && taken == 0 && self.settled_runs.contains(&run) {
                (next, budget) = (next + 1, budget - 1);
                continue;
            }
            let end = run.len.min(self.quota);
            let count = budget.min(end - taken);
            let places = run.start + taken..run.start + taken + count;
            let listed = |place: u32| list[place as usize].load(Relaxed);
            match (run.is_listed, skips_matched) {
                (false, false) => left.extend(places),
                (true, false) => left.extend(places.map(listed)),
                (false, true) => left.extend(places.filter(|row| !build.is_matched(*row))),
                (true, true) => left.extend(places.map(listed).filter(|row| !build.is_matched(*row))),
            }
            self.run_is_settled &= left.len() == right.len();
            right.resize(left.len(), probe_row);
            (taken, budget) = (taken + count, budget - count);
            if taken == end {
                if std::mem::replace(&mut self.run_is_settled, true) && is_remembered {
                    self.settled_runs.insert(run);
                }
                (next, taken) = (next + 1, 0);
            }
        }
        self.position = (next, taken);
        (left, right)
    }

    /// Keeps, for a longer sweep, what this one has left of the runs of unmatched rows.
    fn end_sweep(&mut self) {
        let (quota, matched) = (self.quota, &self.matched);
        if quota == u32::MAX {
            self.candidates.clear();
        }
        self.candidates.retain_mut(|(probe_row, run)| {
            let taken = run.len.min(quota);
            (run.start, run.len) = (run.start + taken, run.len - taken);
            run.len > 0 && !matched.get_bit(*probe_row as usize)
        });
        (self.position, self.quota) = ((0, 0), quota.saturating_mul(8));
    }
}
