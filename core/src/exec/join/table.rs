//! A build side in memory, with the means to find its rows.

use std::sync::Arc;
use std::sync::atomic::AtomicU32;

use arrow::array::RecordBatch;

use super::probe::{Candidates, Probe};
use super::store::RowStore;
use crate::error::Result;

/// How an algorithm finds the build rows that a probe row might match.
pub trait Lookup: Send + Sync {
    fn find(&self, keyed: &RecordBatch, candidates: &mut Vec<Candidates>) -> Result<()>;

    /// `find`, for a block of the build side itself.
    fn find_own(&self, block: &RecordBatch, candidates: &mut Vec<Candidates>) -> Result<()> {
        self.find(block, candidates)
    }

    /// Where a NULL key may equal any: the pairs that have one, unless `find` has them.
    fn find_nulls(&self, _keyed: &RecordBatch, _candidates: &mut Vec<Candidates>) {}

    /// What listed runs point into.
    fn list(&self) -> &[AtomicU32] {
        &[]
    }

    /// Whether candidates are known to have equal keys.
    fn is_exact(&self) -> bool;
}

pub struct JoinTable {
    pub rows: Arc<RowStore>,
    pub lookup: Box<dyn Lookup>,
}

impl JoinTable {
    pub fn start_probe(&self, probe: &mut Probe, keyed: RecordBatch) -> Result<()> {
        self.lookup.find(&keyed, &mut probe.candidates)?;
        self.lookup.find_nulls(&keyed, &mut probe.null_candidates);
        probe.start(keyed);
        Ok(())
    }
}
