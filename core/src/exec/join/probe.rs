//! Works through one probe batch's candidates. However many there are, a checkpoint follows each chunk of them,
//! also when none matches and nothing is emitted.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use arrow::array::{BooleanBufferBuilder, RecordBatch};

use super::spec::{JoinRows, JoinSpec, Lone, Matches, Pairs, Pass, several_rows};
use super::store::RowStore;
use crate::batch::{BATCH_BYTES, NARROW_ROW_BYTES, RowBytes, runs_within, widest_row_bound};
use crate::error::Result;
use crate::runtime::checkpoint;

pub const CHUNK_PAIRS: usize = 8192;
/// A shorter run is quicker to look through again than to remember.
const LONG_RUN: u32 = 16;

/// Rows of the build side: `start..start + len` are their numbers, or if `is_listed`, their positions in an index's list.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CandidateRun {
    pub start: u32,
    pub len: u32,
    pub is_listed: bool,
}

impl CandidateRun {
    pub fn of_rows(rows: std::ops::Range<usize>) -> Self {
        Self { start: rows.start as u32, len: rows.len() as u32, is_listed: false }
    }
}

/// A row of the probe batch, and a run that is not empty.
pub type Candidates = (u32, CandidateRun);

/// Pairs to be checked: each one's row of the build side, and its row of the probe batch.
type Chunk = (Vec<u32>, Vec<u32>);

pub struct Probe {
    spec: Arc<JoinSpec>,
    compare_keys: bool,
    batch: Option<RecordBatch>,
    /// Of the batch, if it may have a row that is not narrow.
    row_bytes: Option<RowBytes>,
    /// What is left of a chunk that was cut because its rows are wide.
    chunks: VecDeque<Chunk>,
    /// Filled by the algorithm before `start`.
    pub candidates: Vec<Candidates>,
    /// Those with a NULL key, in a join where that may equal any. Filled likewise.
    pub null_candidates: Vec<Candidates>,
    pass: Pass,
    /// The position in `candidates`, and in that run.
    position: (usize, u32),
    /// How much of each run the current sweep takes. Where one match settles a probe row, sweeps start short.
    quota: u32,
    /// Of each pass, like `settled_runs`.
    matched: [BooleanBufferBuilder; 2],
    /// Where one match settles a build row: the long runs that have no unmatched row left.
    settled_runs: [HashSet<CandidateRun>; 2],
    run_is_settled: bool,
}

impl Probe {
    pub fn new(spec: Arc<JoinSpec>, compare_keys: bool) -> Self {
        Self {
            spec,
            compare_keys,
            batch: None,
            row_bytes: None,
            chunks: VecDeque::new(),
            candidates: Vec::new(),
            null_candidates: Vec::new(),
            pass: Pass::Matching,
            position: (0, 0),
            quota: 0,
            matched: [0, 0].map(BooleanBufferBuilder::new),
            settled_runs: Default::default(),
            run_is_settled: true,
        }
    }

    pub fn start(&mut self, keyed: RecordBatch) {
        self.matched[Pass::Matching as usize].append_n(keyed.num_rows(), false);
        if self.spec.condition.is_three_valued() {
            self.matched[Pass::Possible as usize].append_n(keyed.num_rows(), false);
            // A pair whose keys are equal can still be unknown by the filter.
            if self.compare_keys || self.spec.condition.filter.is_some() {
                self.null_candidates.extend(&self.candidates);
            }
        } else {
            self.candidates.append(&mut self.null_candidates);
        }
        self.row_bytes = (widest_row_bound(&keyed) > NARROW_ROW_BYTES).then(|| RowBytes::of_columns(keyed.columns()));
        self.batch = Some(keyed);
        self.start_pass(Pass::Matching);
    }

    fn start_pass(&mut self, pass: Pass) {
        self.pass = pass;
        self.quota = if !self.spec.emits_pairs && self.spec.right.lone != Lone::Never { 1 } else { u32::MAX };
    }

    /// For when the build side's rows get other numbers.
    pub fn forget_runs(&mut self) {
        self.settled_runs.iter_mut().for_each(HashSet::clear);
    }

    /// The batch's next output, or `None` when it is done. `list` is what listed runs point into.
    pub async fn next_output(&mut self, build: &RowStore, list: &[AtomicU32]) -> Result<Option<RecordBatch>> {
        if let Some(output) = self.next_pairs(build, list).await? {
            return Ok(Some(output));
        }
        self.finish().map_or(Ok(None), |(batch, matched)| self.spec.lone_output(&self.spec.right, &batch, &matched))
    }

    /// Gives the batch back, with the rows that have matched.
    pub fn finish(&mut self) -> Option<(RecordBatch, Matches)> {
        let batch = self.batch.take()?;
        let [certain, possible] = &mut self.matched;
        let possible = self.spec.condition.is_three_valued().then(|| possible.finish());
        Some((batch, Matches { certain: certain.finish(), possible }))
    }

    /// `next_output`, without the batch's lone rows.
    pub async fn next_pairs(&mut self, build: &RowStore, list: &[AtomicU32]) -> Result<Option<RecordBatch>> {
        while !self.candidates.is_empty() || self.start_second_pass() {
            checkpoint::pass().await;
            let output = self.match_chunk(build, list)?;
            if self.chunks.is_empty() && self.position.0 == self.candidates.len() {
                self.end_sweep();
            }
            if output.is_some() {
                return Ok(output);
            }
        }
        Ok(None)
    }

    /// Returns whether it has any candidates.
    fn start_second_pass(&mut self) -> bool {
        let matched = &self.matched[Pass::Matching as usize];
        self.candidates.extend(self.null_candidates.drain(..).filter(|(row, _)| !matched.get_bit(*row as usize)));
        self.start_pass(Pass::Possible);
        !self.candidates.is_empty()
    }

    fn match_chunk(&mut self, build: &RowStore, list: &[AtomicU32]) -> Result<Option<RecordBatch>> {
        if self.chunks.is_empty() {
            let chunk = self.next_chunk(build, list);
            self.queue(chunk, build);
        }
        let Some(((left, right), batch)) = self.chunks.pop_front().zip(self.batch.as_ref()) else {
            return Ok(None);
        };
        let mut pairs =
            Pairs { left: (JoinRows::Stored(build), left.into()), right: (JoinRows::Batch(batch), right.into()) };
        self.spec.verify(&mut pairs, self.compare_keys, self.pass)?;
        let (matched, mut has_second_partner) = (&mut self.matched[self.pass as usize], false);
        if self.spec.left.lone != Lone::Never {
            pairs.left.1.values().iter().for_each(|row| has_second_partner |= !build.set_matched(self.pass, *row));
        }
        if self.spec.right.lone != Lone::Never {
            for row in pairs.right.1.values() {
                has_second_partner |= matched.get_bit(*row as usize);
                matched.set_bit(*row as usize, true);
            }
        }
        if has_second_partner && self.spec.condition.is_single {
            return Err(several_rows());
        }
        self.spec.pair_output(&pairs)
    }

    /// Each pair gets a copy of both its rows.
    fn queue(&mut self, (left, right): Chunk, build: &RowStore) {
        if self.row_bytes.is_none() && !build.contents.has_wide_rows() {
            return self.chunks.push_back((left, right));
        }
        let probe_bytes = |row: u32| self.row_bytes.as_ref().map_or(0, |bytes| bytes.at(row as usize));
        let runs =
            runs_within(left.len(), BATCH_BYTES, |pair| build.contents.bytes_of(left[pair]) + probe_bytes(right[pair]));
        self.chunks.extend(runs.into_iter().map(|pairs| (left[pairs.clone()].to_vec(), right[pairs].to_vec())));
    }

    fn next_chunk(&mut self, build: &RowStore, list: &[AtomicU32]) -> Chunk {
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
            if is_remembered && taken == 0 && self.settled_runs[self.pass as usize].contains(&run) {
                (next, budget) = (next + 1, budget - 1);
                continue;
            }
            let end = run.len.min(self.quota);
            let count = budget.min(end - taken);
            let indices = run.start + taken..run.start + taken + count;
            let listed = |index: u32| list[index as usize].load(Relaxed);
            match (run.is_listed, skips_matched) {
                (false, false) => left.extend(indices),
                (true, false) => left.extend(indices.map(listed)),
                (false, true) => left.extend(indices.filter(|row| !build.is_matched(self.pass, *row))),
                (true, true) => left.extend(indices.map(listed).filter(|row| !build.is_matched(self.pass, *row))),
            }
            self.run_is_settled &= left.len() == right.len();
            right.resize(left.len(), probe_row);
            (taken, budget) = (taken + count, budget - count);
            if taken == end {
                if std::mem::replace(&mut self.run_is_settled, true) && is_remembered {
                    self.settled_runs[self.pass as usize].insert(run);
                }
                (next, taken) = (next + 1, 0);
            }
        }
        self.position = (next, taken);
        (left, right)
    }

    /// Keeps, for a longer sweep, what this one has left of the runs of unmatched rows.
    fn end_sweep(&mut self) {
        let (quota, matched) = (self.quota, &self.matched[self.pass as usize]);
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
