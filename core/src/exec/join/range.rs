//! The range join, which avoids trying every pair of rows where the sides are compared by `<`, `<=`, `>` or `>=`.
//!
//! ```sql
//! SELECT * FROM events e JOIN periods p ON e.time >= p.first AND e.time < p.last
//! ```
//!
//! Each build row is taken for an interval: a probe row bounds its *start* from above, and its *end* from below. Either
//! may be missing, or both may be one value. The rows are sorted by start. A search then finds the last row that starts
//! early enough, and another the first up to which some row ends late enough. One long interval would keep all after it
//! among the candidates, so intervals of very different lengths are sorted apart. The join's filter checks each
//! candidate, so the bounds may be rough.
//!
//! It is chosen for a join that has such a comparison and no equality. Beside an equality it narrows down the rows of
//! each key, if the keys repeat often.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use arrow::buffer::{NullBuffer, ScalarBuffer};
use arrow::compute::SortOptions;

use super::bounds::RangeBounds;
use super::index::BuildCodes;
use super::probe::{CandidateRun, Candidates};
use super::table::{JoinTable, Lookup};
use crate::batch::{BLOCK_ROWS, locate};
use crate::error::Result;
use crate::exec::sort::RadixSort;
use crate::runtime::checkpoint;

/// So few candidates are checked sooner than they are searched.
const FEW_CANDIDATES: usize = 8;
const SAMPLED_BLOCKS: usize = 4;
/// The lengths in one class differ by a factor of up to two to this power.
const CLASS_BITS: u32 = 3;
/// What indexing takes for each row: its three keys, its end, its entry in the sort, and its place in the index.
const BYTES_PER_ROW: usize = 64;
/// Of the rows that can match nothing.
const NO_KEY: i64 = -1;

struct RangeLookup {
    bounds: Arc<RangeBounds>,
    /// Finds the rows that have a key, or all rows if there is none.
    by_key: Box<dyn Lookup>,
    /// For each of its runs, the first of the classes into which that is divided, from 1 on.
    first_classes: Vec<u32>,
    classes: Vec<Class>,
    /// The rows by key, class and start.
    list: Vec<AtomicU32>,
    starts: Vec<i64>,
    /// The latest end in the class so far.
    latest_ends: Vec<i64>,
}

struct Class {
    key: u32,
    length: i64,
    /// In the list.
    rows: Range<u32>,
}

/// Different runs have different numbers, below twice the number of rows.
fn number_of(run: CandidateRun) -> usize {
    2 * run.start as usize + usize::from(run.is_listed)
}

/// Adds the index to a table, if that pays.
pub async fn narrow(table: JoinTable, source: &BuildCodes) -> Result<JoinTable> {
    let Some(bounds) = &source.spec.bounds else { return Ok(table) };
    if !has_many_candidates(&table)? {
        return Ok(table);
    }
    source.reserve(&table.rows.memory, BYTES_PER_ROW * table.rows.len())?;
    let (mut keys, mut all_ends) = (Vec::new(), Vec::new());
    for block in table.rows.blocks() {
        checkpoint::pass().await;
        // The filter may guard a bound from the rows on which it fails.
        let Ok(([starts, ends], nulls)) = bounds.of_build_rows(block) else { return Ok(table) };
        keys.push(sort_keys(table.lookup.as_ref(), block, &starts, &ends, nulls.as_ref(), bounds.is_interval)?);
        all_ends.push(ends);
    }
    let rows = table.rows.len();
    let mut lookup = RangeLookup {
        bounds: Arc::clone(bounds),
        by_key: table.lookup,
        first_classes: source.zeroed(2 * rows).await?,
        classes: Vec::with_capacity(rows),
        list: Vec::with_capacity(rows),
        starts: Vec::with_capacity(rows),
        latest_ends: Vec::with_capacity(rows),
    };
    let as_arrays =
        |keys: &[ScalarBuffer<i64>; 3]| keys.clone().map(|it| Arc::new(Int64Array::new(it, None)) as ArrayRef);
    let columns: Vec<Vec<ArrayRef>> = keys.iter().map(|keys| as_arrays(keys).into()).collect();
    let mut sort = RadixSort::new(&columns, &[SortOptions::default(); 3])?;
    while let Some(job) = sort.next_job()? {
        checkpoint::pass().await;
        for row in job.run()? {
            let (block, offset) = locate(row);
            let [key, length, start] = keys[block].each_ref().map(|keys| keys[offset]);
            if key != NO_KEY {
                lookup.push(row, key as u32, length, start..all_ends[block][offset]);
            }
        }
    }
    Ok(JoinTable { rows: table.rows, lookup: Box::new(lookup) })
}

/// Judges by what some of the build side's own rows would find.
fn has_many_candidates(table: &JoinTable) -> Result<bool> {
    let (blocks, mut found) = (table.rows.blocks(), Vec::new());
    for block in blocks.iter().step_by(blocks.len().div_ceil(SAMPLED_BLOCKS).max(1)) {
        table.lookup.find_own(block, &mut found)?;
    }
    let candidates: usize = found.iter().map(|(_, run)| run.len as usize).sum();
    Ok(candidates > FEW_CANDIDATES * found.len() && u32::try_from(2 * table.rows.len() + BLOCK_ROWS).is_ok())
}

/// Each row's key, class of length, and start.
fn sort_keys(
    by_key: &dyn Lookup,
    block: &RecordBatch,
    starts: &ScalarBuffer<i64>,
    ends: &[i64],
    nulls: Option<&NullBuffer>,
    is_interval: bool,
) -> Result<[ScalarBuffer<i64>; 3]> {
    let (mut keys, mut found) = (vec![NO_KEY; block.num_rows()], Vec::new());
    by_key.find_own(block, &mut found)?;
    for (row, run) in found.into_iter().filter(|(row, _)| nulls.is_none_or(|nulls| nulls.is_valid(*row as usize))) {
        keys[row as usize] = number_of(run) as i64;
    }
    let class = |(start, end): (&i64, &i64)| {
        let length = if is_interval { end.saturating_sub(*start).max(1) } else { 1 };
        i64::from(length.ilog2() / CLASS_BITS)
    };
    Ok([keys.into(), starts.iter().zip(ends).map(class).collect(), starts.clone()])
}

impl RangeLookup {
    fn push(&mut self, row: u32, key: u32, length: i64, interval: Range<i64>) {
        let position = self.list.len() as u32;
        let mut latest_end = interval.end;
        match self.classes.last_mut() {
            Some(class) if (class.key, class.length) == (key, length) => {
                class.rows.end += 1;
                latest_end = latest_end.max(self.latest_ends[position as usize - 1]);
            }
            _ => self.classes.push(Class { key, length, rows: position..position + 1 }),
        }
        if self.first_classes[key as usize] == 0 {
            self.first_classes[key as usize] = self.classes.len() as u32;
        }
        self.list.push(row.into());
        self.starts.push(interval.start);
        self.latest_ends.push(latest_end);
    }
}

/// How many of the last `values`, which ascend, are at least `least`. It looks at few if they are few.
fn count_from_end(values: &[i64], least: i64) -> usize {
    let mut reach = 1;
    while reach < values.len() && values[values.len() - reach] >= least {
        reach *= 4;
    }
    let last = &values[values.len().saturating_sub(reach)..];
    last.len() - last.partition_point(|value| *value < least)
}

impl Lookup for RangeLookup {
    fn find(&self, keyed: &RecordBatch, candidates: &mut Vec<Candidates>) -> Result<()> {
        let mut by_key = Vec::with_capacity(keyed.num_rows());
        self.by_key.find(keyed, &mut by_key)?;
        let ([latest_starts, earliest_ends], nulls) = self.bounds.of_probe_rows(keyed);
        for (row, run) in by_key {
            let (index, key) = (row as usize, number_of(run));
            let first_class = self.first_classes[key].checked_sub(1);
            let Some(first_class) = first_class.filter(|_| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(index)))
            else {
                continue;
            };
            for class in self.classes[first_class as usize..].iter().take_while(|class| class.key as usize == key) {
                let first = class.rows.start as usize;
                let starts = &self.starts[first..class.rows.end as usize];
                let end = first + starts.partition_point(|start| *start <= latest_starts[index]);
                let count = count_from_end(&self.latest_ends[first..end], earliest_ends[index]);
                if count > 0 {
                    candidates.push((row, CandidateRun { is_listed: true, ..CandidateRun::of_rows(end - count..end) }));
                }
            }
        }
        Ok(())
    }

    fn list(&self) -> &[AtomicU32] {
        &self.list
    }

    fn is_exact(&self) -> bool {
        self.by_key.is_exact()
    }
}
