//! The nested-loop and cross join: every build row is a candidate for every probe row.

use std::sync::Arc;

use arrow::array::RecordBatch;

use super::probe::{CandidateRun, Candidates};
use super::store::RowStore;
use super::table::{JoinTable, Lookup};
use crate::error::Result;

pub fn build(rows: RowStore) -> JoinTable {
    JoinTable { lookup: Box::new(AllRows(CandidateRun::of_rows(0..rows.len()))), rows: Arc::new(rows) }
}

struct AllRows(CandidateRun);

impl Lookup for AllRows {
    fn find(&self, keyed: &RecordBatch, candidates: &mut Vec<Candidates>) -> Result<()> {
        if self.0.len > 0 {
            candidates.extend((0..keyed.num_rows() as u32).map(|row| (row, self.0)));
        }
        Ok(())
    }

    fn is_exact(&self) -> bool {
        false
    }
}
