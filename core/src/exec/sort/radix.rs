//! Sorts rows by their normalized keys. Radix passes split them into parts that fit the cache, and each part is then
//! sorted by comparison. Equal rows keep their order.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::compute::SortOptions;

use super::keys::SortKeys;
use crate::batch::BLOCK_ROWS;
use crate::error::Result;
use crate::runtime::checkpoint;

/// A pass aims at parts of this many rows, but makes no more parts than the cache has room to write to.
const USUAL_PART_ROWS: usize = 512;
const MOST_RADIX_BITS: u32 = 11;
/// So few ties are quicker to compare in full than word by word.
const FEW_TIES: usize = 8;
/// A pass over more entries takes more than a time slice.
const MOST_ROWS_ON_POOL: usize = 128 << 10;
const STEP_ENTRIES: usize = 32 << 10;
const HUGE_PAGE_ENTRIES: usize = (2 << 20) / size_of::<u64>();

/// Rows that follow each other in the result. They tie up to the word that their entries hold, which ends at `depth`.
struct Part {
    entries: Vec<u64>,
    depth: usize,
}

/// Hands out the rows in jobs, of which each sorts after the one before.
pub struct RadixSort {
    keys: Arc<SortKeys>,
    /// The next comes last.
    parts: Vec<Part>,
}

/// At most a block of rows, which any thread can sort.
pub struct SortJob {
    keys: Arc<SortKeys>,
    parts: Vec<Part>,
}

fn on_pool_if_short<T>(rows: usize, work: impl FnOnce() -> T) -> T {
    if rows <= MOST_ROWS_ON_POOL { work() } else { checkpoint::off_pool(work) }
}

impl RadixSort {
    /// `blocks` has each block's keys. There must be a block, and each must have rows.
    pub fn new(blocks: &[Vec<ArrayRef>], directions: &[SortOptions]) -> Result<Self> {
        let rows = blocks.iter().map(|keys| keys[0].len()).sum();
        on_pool_if_short(rows * directions.len(), || {
            let keys = SortKeys::new(blocks, directions)?;
            let mut all = Part { entries: Vec::with_capacity(rows), depth: 0 };
            for (number, block) in blocks.iter().enumerate() {
                checkpoint::check()?;
                let (first_row, first_entry) = ((number * BLOCK_ROWS) as u64, all.entries.len());
                all.entries.extend(first_row..first_row + block[0].len() as u64);
                if !keys.is_in_tail(0) {
                    all.depth = keys.load(&mut all.entries[first_entry..], 0);
                }
            }
            Ok(Self { keys: Arc::new(keys), parts: vec![all] })
        })
    }

    pub fn next_job(&mut self) -> Result<Option<SortJob>> {
        let (mut parts, mut rows) = (Vec::new(), 0);
        loop {
            if let Some(large) = self.parts.pop_if(|part| part.entries.len() > BLOCK_ROWS) {
                let smaller = on_pool_if_short(large.entries.len(), || split(&self.keys, large))?;
                self.parts.extend(smaller.into_iter().rev());
            } else if let Some(part) = self.parts.pop_if(|part| rows + part.entries.len() <= BLOCK_ROWS) {
                rows += part.entries.len();
                parts.push(part);
            } else {
                return Ok((rows > 0).then(|| SortJob { keys: Arc::clone(&self.keys), parts }));
            }
        }
    }
}

/// `None` if all entries hold the same word.
fn range_of_words(keys: &SortKeys, entries: &[u64]) -> Result<Option<(u64, u64)>> {
    let (mut least, mut most) = (u64::MAX, 0);
    for step in entries.chunks(STEP_ENTRIES) {
        checkpoint::check()?;
        (least, most) = widen_range(step, (least, most));
    }
    let (least, most) = (least >> keys.row_bits, most >> keys.row_bits);
    Ok((least < most).then_some((least, most)))
}

#[multiversion::multiversion(targets("x86_64+avx2+bmi2+popcnt"))]
fn widen_range(entries: &[u64], (mut least, mut most): (u64, u64)) -> (u64, u64) {
    for entry in entries {
        (least, most) = (least.min(*entry), most.max(*entry));
    }
    (least, most)
}

/// An empty buffer whose huge pages have been touched. Otherwise one step of a pass, which writes to every part, could
/// wait while the kernel clears a page for each.
fn mapped_buffer(entries: usize) -> Result<Vec<u64>> {
    let mut buffer = Vec::with_capacity(entries);
    for page in buffer.spare_capacity_mut().chunks_mut(HUGE_PAGE_ENTRIES / 2) {
        checkpoint::check()?;
        std::hint::black_box(page[0].write(0));
    }
    Ok(buffer)
}

/// One radix pass, on the first bits in which the keys differ.
fn split(keys: &SortKeys, Part { mut entries, mut depth }: Part) -> Result<Vec<Part>> {
    let (least, most) = loop {
        if let Some(range) = range_of_words(keys, &entries)? {
            break range;
        }
        if keys.has_ended(entries[0], depth) {
            let part = |rows: &[u64]| checkpoint::check().map(|()| Part { entries: rows.to_vec(), depth });
            return entries.chunks(BLOCK_ROWS).map(part).collect();
        }
        let start = keys.skip_common(&entries, depth)?;
        for step in entries.chunks_mut(BLOCK_ROWS) {
            checkpoint::check()?;
            depth = keys.load(step, start);
        }
    };
    let radix_bits = (entries.len() / USUAL_PART_ROWS).ilog2().min(MOST_RADIX_BITS);
    let shift = keys.row_bits as u32 + ((most - least).ilog2() + 1).saturating_sub(radix_bits);
    let least = least << keys.row_bits;
    let part_of = |entry: u64| ((entry - least) >> shift) as usize;
    let mut counts = vec![0; 1 << radix_bits];
    for step in entries.chunks(STEP_ENTRIES) {
        checkpoint::check()?;
        step.iter().for_each(|entry| counts[part_of(*entry)] += 1);
    }
    let mut parts = counts.into_iter().map(mapped_buffer).collect::<Result<Vec<_>>>()?;
    for step in entries.chunks(STEP_ENTRIES) {
        checkpoint::check()?;
        step.iter().for_each(|entry| parts[part_of(*entry)].push(*entry));
    }
    if entries.len() > MOST_ROWS_ON_POOL {
        checkpoint::discard(entries);
    }
    Ok(parts.into_iter().filter(|entries| !entries.is_empty()).map(|entries| Part { entries, depth }).collect())
}

impl SortJob {
    /// The rows' numbers, in order.
    pub fn run(self) -> Result<Vec<u32>> {
        let mut rows = Vec::with_capacity(BLOCK_ROWS);
        for Part { mut entries, depth } in self.parts {
            sort_part(&self.keys, &mut entries, depth)?;
            rows.extend(entries.iter().map(|entry| self.keys.row_of(*entry)));
        }
        Ok(rows)
    }
}

fn sort_part(keys: &SortKeys, entries: &mut [u64], depth: usize) -> Result<()> {
    let mut unsorted: Vec<(Range<usize>, usize)> = vec![(0..entries.len(), depth)];
    let mut loaded = 0;
    while let Some((range, depth)) = unsorted.pop() {
        let mut end = range.start;
        let entries = &mut entries[range];
        entries.sort_unstable();
        if keys.have_all_ended(depth) {
            continue;
        }
        for ties in entries.chunk_by_mut(|a, b| (a ^ b) >> keys.row_bits == 0) {
            end += ties.len();
            if ties.len() == 1 || keys.has_ended(ties[0], depth) {
                continue;
            }
            if keys.is_in_tail(depth) && ties.len() <= FEW_TIES {
                ties.sort_by_key(|entry| keys.tail(*entry, depth));
            } else {
                let start = keys.skip_common(ties, depth)?;
                unsorted.push((end - ties.len()..end, keys.load(ties, start)));
            }
            loaded += ties.len();
            if loaded >= BLOCK_ROWS {
                loaded = 0;
                checkpoint::check()?;
            }
        }
    }
    Ok(())
}
