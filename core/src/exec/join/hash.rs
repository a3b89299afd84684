//! The hash join, which avoids comparing every pair of rows by indexing the build side on its keys.
//!
//! ```sql
//! SELECT * FROM orders JOIN customer ON o_custkey = c_custkey
//! ```
//!
//! A probe row's candidates are the build rows whose keys have the same 64-bit code. The build side's keys also filter
//! the scans of the probe side. If the build side does not fit in memory, both sides spill.
//!
//! It is chosen for every join with an equality between its sides, unless `alula.join` asks for another algorithm that
//! can run the join.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use arrow::array::RecordBatch;

use super::index::{BuildCodes, Index};
use super::key_set::{describe, key_range};
use super::keys::code_range;
use super::probe::{CandidateRun, Candidates};
use super::spec::JoinSpec;
use super::store::RowStore;
use super::table::{JoinTable, Lookup};
use crate::batch::BLOCK_ROWS;
use crate::error::Result;
use crate::format::KeySet;
use crate::runtime::checkpoint;
use crate::scan::KeyFilter;

/// Indexes the build side, and tells the probe side's scans what its keys are through `filters`.
pub async fn build(source: BuildCodes, filters: &[Option<Arc<KeyFilter>>]) -> Result<JoinTable> {
    let BuildCodes { spec, rows, .. } = source.clone();
    let (keys, mut codes, mut key_sets) = (&spec.left.keys, None, Vec::new());
    for (position, column) in keys.columns.iter().enumerate() {
        let filter = filters.get(position).and_then(Option::as_ref);
        if (keys.is_exact || filter.is_some())
            && let Some(range) = key_range(&rows, *column, keys.schema.field(*column).data_type()).await?
        {
            codes = code_range(&range)?.filter(|_| keys.is_exact);
            if let Some(filter) = filter {
                let (described, set) = describe(&source, *column, range).await?;
                filter.publish(Some(described));
                key_sets.push(set);
            }
        }
    }
    let index = Index::build(source, codes).await?;
    let null_keys = if spec.condition.null_aware {
        list_null_keys(&spec, &rows, &index).await
    } else {
        CandidateRun::of_rows(0..0)
    };
    let all_rows = CandidateRun::of_rows(0..rows.len());
    Ok(JoinTable { rows, lookup: Box::new(HashLookup { spec, index, all_rows, null_keys, _key_sets: key_sets }) })
}

/// Rows with a NULL key are not indexed, which leaves just enough room for them at the end of the index's list.
async fn list_null_keys(spec: &JoinSpec, rows: &RowStore, index: &Index) -> CandidateRun {
    let mut start = index.list.len();
    for (number, block) in rows.blocks().iter().enumerate() {
        checkpoint::pass().await;
        let Some(nulls) = spec.left.keys.nulls(&spec.left.keys.of(block)) else { continue };
        for position in (!nulls.inner()).set_indices() {
            start -= 1;
            index.list[start].store((number * BLOCK_ROWS + position) as u32, Relaxed);
        }
    }
    CandidateRun { is_listed: true, ..CandidateRun::of_rows(start..index.list.len()) }
}

struct HashLookup {
    spec: Arc<JoinSpec>,
    index: Index,
    all_rows: CandidateRun,
    /// Only for `IN` and `NOT IN`.
    null_keys: CandidateRun,
    _key_sets: Vec<Arc<dyn KeySet>>,
}

impl Lookup for HashLookup {
    fn find(&self, keyed: &RecordBatch, candidates: &mut Vec<Candidates>) -> Result<()> {
        self.index.find(&self.spec.right.keys.codes(keyed)?, candidates);
        Ok(())
    }

    fn find_own(&self, block: &RecordBatch, candidates: &mut Vec<Candidates>) -> Result<()> {
        self.index.find(&self.spec.left.keys.codes(block)?, candidates);
        Ok(())
    }

    fn find_nulls(&self, keyed: &RecordBatch, candidates: &mut Vec<Candidates>) {
        if self.spec.condition.null_aware {
            let nulls = self.spec.right.keys.nulls(&self.spec.right.keys.of(keyed));
            let is_null = |row: u32| nulls.as_ref().is_some_and(|nulls| nulls.is_null(row as usize));
            let unknown = (0..keyed.num_rows() as u32)
                .map(|row| (row, if is_null(row) { self.all_rows } else { self.null_keys }));
            candidates.extend(unknown.filter(|(_, run)| run.len > 0));
        }
    }

    fn list(&self) -> &[AtomicU32] {
        &self.index.list
    }

    fn is_exact(&self) -> bool {
        self.spec.left.keys.is_exact
    }
}
