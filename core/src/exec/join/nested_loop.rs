//! The nested-loop join and the cross join, for joins that have no key to hash or sort by.
//!
//! ```sql
//! SELECT * FROM pages p JOIN words w ON strpos(p.title, w.word) > 0
//! ```
//!
//! Every build row is a candidate for every probe row, and the join's filter decides which pairs match. It is chosen
//! for a join that neither equates its sides nor compares them by order, and for all joins under
//! `SET alula.join = 'nested_loop'`.

use std::sync::Arc;

use arrow::array::RecordBatch;

use super::probe::{CandidateRun, Candidates};
use super::store::RowStore;
use super::table::{JoinTable, Lookup};
use crate::error::Result;

pub fn build(rows: &Arc<RowStore>) -> JoinTable {
    JoinTable { lookup: Box::new(AllRows(CandidateRun::of_rows(0..rows.len()))), rows: Arc::clone(rows) }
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
