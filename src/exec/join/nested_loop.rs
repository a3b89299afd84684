//! The nested-loop and cross join: every build row is a candidate for every probe row.

use std::sync::Arc;

use arrow::array::RecordBatch;

use super::probe::{Candidates, Run};
use super::store::RowStore;
use super::table::{Lookup, Table};
use crate::error::Result;

pub fn build(rows: RowStore) -> Table {
    Table { lookup: Box::new(AllRows(Run::of_rows(0..rows.len()))), rows: Arc::new(rows) }
}

struct AllRows(Run);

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
