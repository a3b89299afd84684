//! For `ORDER BY … LIMIT`: row groups in the order of their promise, less those that the sort's bound has since ruled out.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray, UInt64Array};
use arrow::compute::{SortOptions, sort_to_indices};
use datafusion::common::pruning::PruningStatistics;
use datafusion::common::{Column, ScalarValue};
use futures::future::try_join_all;

use super::opener::{Opener, map_columns};
use super::request::{Priority, ScanRequest};
use super::scheduler::Candidate;
use crate::error::Result;
use crate::format::parquet::{Bound, OpenFile};
use crate::runtime::{self, checkpoint};

/// Row groups are ranked in rounds of about this many.
const RANKED_AT_ONCE: usize = 4096;
/// The footers of so many are one task's work.
const TASK_ROW_GROUPS: usize = 64;

/// A row group, with what its footer says of the sort's first column.
struct Entry {
    candidate: Candidate,
    bound: ScalarValue,
    nulls: Option<u64>,
    rows: u64,
}

pub(super) struct Ranking {
    statistics: SortStatistics,
    candidates: Vec<Option<Candidate>>,
    order: std::vec::IntoIter<u32>,
    /// With the generation of the filter that gave them.
    verdicts: Option<(u64, Vec<bool>)>,
}

impl Ranking {
    /// `None` once there are no more files.
    pub async fn next_round(
        request: &Arc<ScanRequest>,
        files: &mut Opener,
        priority: Priority,
    ) -> Result<Option<Self>> {
        let (mut tasks, mut waiting, mut row_groups, mut handed_out) = (Vec::new(), Vec::new(), 0, 0);
        while row_groups < RANKED_AT_ONCE
            && let Some(mut open) = files.next_unmapped().await?
        {
            open.drop_large_tail();
            row_groups += open.footer.metadata().num_row_groups().max(1);
            waiting.push(open);
            if row_groups >= handed_out + TASK_ROW_GROUPS && request.threads > 1 {
                tasks.push(runtime::spawn(entries(Arc::clone(request), std::mem::take(&mut waiting), priority)));
                handed_out = row_groups;
            }
        }
        let last = entries(Arc::clone(request), waiting, priority).await?;
        let entries = try_join_all(tasks).await?.into_iter().flatten().chain(last);
        (row_groups > 0).then(|| Self::new(request, entries.collect(), priority)).transpose()
    }

    fn new(request: &ScanRequest, entries: Vec<Entry>, (column, is_descending): Priority) -> Result<Self> {
        let field = request.output.wanted.field(column);
        let unknown = || arrow::array::new_null_array(&arrow::datatypes::DataType::Null, entries.len());
        let bounds =
            ScalarValue::iter_to_array(entries.iter().map(|entry| entry.bound.clone())).unwrap_or_else(|_| unknown());
        // Those without a bound come first: they must be read in any case.
        let order = match bounds.logical_null_count() < bounds.len() {
            true => sort_to_indices(&bounds, Some(SortOptions::new(is_descending, true)), None)?.values().to_vec(),
            false => (0..entries.len() as u32).collect(),
        };
        let statistics = SortStatistics {
            name: field.name().clone(),
            is_descending,
            bounds: Some(bounds).filter(|bounds| bounds.data_type() == field.data_type()),
            nulls: entries.iter().map(|entry| entry.nulls).collect(),
            rows: entries.iter().map(|entry| entry.rows).collect(),
        };
        let candidates = entries.into_iter().map(|entry| Some(entry.candidate)).collect();
        Ok(Self { statistics, candidates, order: order.into_iter(), verdicts: None })
    }

    /// All are judged at once each time that the bound has moved, which is far quicker than one by one.
    pub fn next(&mut self, request: &ScanRequest) -> Option<Candidate> {
        let generation = request.read.pruner.generation();
        self.verdicts.take_if(|(known, _)| *known != generation);
        let (_, verdicts) =
            self.verdicts.get_or_insert_with(|| (generation, request.read.pruner.keep(&self.statistics)));
        let before = self.order.len();
        let index = self.order.find(|index| verdicts[*index as usize]);
        request.read.counters.row_groups_pruned.add(before - self.order.len() - usize::from(index.is_some()));
        self.candidates[index? as usize].take()
    }
}

async fn entries(
    request: Arc<ScanRequest>,
    files: Vec<OpenFile>,
    (column, is_descending): Priority,
) -> Result<Vec<Entry>> {
    let (mut entries, bound) = (Vec::new(), if is_descending { Bound::Max } else { Bound::Min });
    let unknown = ScalarValue::try_new_null(request.output.wanted.field(column).data_type())?;
    for open in files {
        for candidate in Candidate::all_of(&request, &open, &map_columns(&request, &open)?) {
            checkpoint::pass().await;
            let statistics = candidate.statistics();
            let nulls = statistics.nulls(column).and_then(|nulls| nulls.iter().next()?);
            let rows = statistics.row_groups[0].num_rows() as u64;
            let bound = candidate.bound(column, bound).unwrap_or_else(|| unknown.clone());
            entries.push(Entry { candidate, bound, nulls, rows });
        }
    }
    Ok(entries)
}

/// One bound of one column, for row groups of many files.
struct SortStatistics {
    name: String,
    is_descending: bool,
    bounds: Option<ArrayRef>,
    nulls: UInt64Array,
    rows: UInt64Array,
}

impl crate::format::Statistics for SortStatistics {
    fn float_bounds(&self, _column: usize) -> Option<[ArrayRef; 2]> {
        None
    }
}

impl PruningStatistics for SortStatistics {
    fn min_values(&self, column: &Column) -> Option<ArrayRef> {
        self.bounds.clone().filter(|_| !self.is_descending && column.name == self.name)
    }

    fn max_values(&self, column: &Column) -> Option<ArrayRef> {
        self.bounds.clone().filter(|_| self.is_descending && column.name == self.name)
    }

    fn num_containers(&self) -> usize {
        self.rows.len()
    }

    fn null_counts(&self, column: &Column) -> Option<ArrayRef> {
        (column.name == self.name).then(|| Arc::new(self.nulls.clone()) as _)
    }

    fn row_counts(&self) -> Option<ArrayRef> {
        Some(Arc::new(self.rows.clone()))
    }

    fn contained(&self, _column: &Column, _values: &HashSet<ScalarValue>) -> Option<BooleanArray> {
        None
    }
}
