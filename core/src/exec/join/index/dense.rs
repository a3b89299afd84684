//! The directory for integer keys in a modest range: a bitmap, in which a key's rank gives its position in the list.
//!
//! A miss costs one load, and probes in key order, as files often are, read memory in order.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

use super::{BuildCodes, List, STEP, select};
use crate::error::Result;
use crate::exec::join::keys::Codes;
use crate::exec::join::probe::{CandidateRun, Candidates};
use crate::runtime::checkpoint;

/// With fewer keys, threads would spend their time taking the counters from each other.
const CONTENDED_KEYS: usize = 4096;

/// The bitmap takes a quarter of a byte for each value in the range. This keeps it near a hash table's size.
pub fn suits((min, max): (u64, u64), rows: usize) -> bool {
    max.wrapping_sub(min) <= 256 * rows as u64 + (1 << 20)
}

#[derive(Clone)]
struct Bitmap {
    min: u64,
    /// The low half of a word says which of 32 keys are present, and the high half how many are before them.
    /// The last word is empty, and stands for all keys out of range.
    words: Arc<Vec<AtomicU64>>,
}

impl Bitmap {
    #[inline(always)]
    fn locate(&self, code: u64) -> (&AtomicU64, u32) {
        let offset = code.wrapping_sub(self.min);
        (&self.words[(offset / 32).min(self.words.len() as u64 - 1) as usize], 1 << (offset % 32))
    }

    #[inline(always)]
    fn contains(&self, code: u64) -> bool {
        let (word, bit) = self.locate(code);
        word.load(Relaxed) as u32 & bit != 0
    }

    /// How many of the present keys are less than this one.
    #[inline(always)]
    fn rank(&self, code: u64) -> usize {
        let (word, bit) = self.locate(code);
        let word = word.load(Relaxed);
        ((word >> 32) as u32 + (word as u32 & (bit - 1)).count_ones()) as usize
    }
}

pub struct DenseDirectory {
    bitmap: Bitmap,
    /// By rank, where each key's rows start in the list. `None` if keys are unique, so that the rank is the position.
    starts: Option<List>,
}

impl DenseDirectory {
    pub async fn build(source: &BuildCodes, (min, max): (u64, u64), list: &List) -> Result<Self> {
        let bitmap = Bitmap { min, words: Arc::new(source.zeroed((max.wrapping_sub(min) / 32) as usize + 2).await?) };
        let shared = bitmap.clone();
        let mark = move |rows: &mut usize, _, codes: &Codes| {
            codes.for_each(|_, code| {
                *rows += 1;
                if !shared.contains(code) {
                    let (word, bit) = shared.locate(code);
                    word.fetch_or(bit.into(), Relaxed);
                }
            });
        };
        let rows: usize = source.each_block(source.workers(), mark).await?.into_iter().sum();

        let mut keys = 0;
        for step in bitmap.words.chunks(STEP) {
            checkpoint::pass().await;
            for word in step {
                let bits = word.load(Relaxed);
                word.store(bits | (keys as u64) << 32, Relaxed);
                keys += bits.count_ones() as usize;
            }
        }

        let workers = if keys < CONTENDED_KEYS { 1 } else { source.workers() };
        let starts = if keys == rows { None } else { Some(count_ends(source, workers, &bitmap, keys).await?) };
        let (shared, ends, list) = (bitmap.clone(), starts.clone(), Arc::clone(list));
        let fill = move |(): &mut (), first_row: u32, codes: &Codes| {
            let positions = select(codes, |_| true);
            let mut slots = ranks(&shared, &codes.values, &positions);
            // Filling each key's part of the list from its end turns the ends into starts.
            if let Some(ends) = &ends {
                fetch_counters(ends, &slots);
                slots.iter_mut().for_each(|slot| *slot = ends[*slot as usize].fetch_sub(1, Relaxed) - 1);
            }
            for (slot, position) in slots.into_iter().zip(positions) {
                list[slot as usize].store(first_row + position, Relaxed);
            }
        };
        source.each_block(workers, fill).await?;
        Ok(Self { bitmap, starts })
    }

    pub fn find(&self, codes: &Codes, list: &[AtomicU32], candidates: &mut Vec<Candidates>) {
        let hits = select(codes, |code| self.bitmap.contains(code));
        // A pass for each step keeps the loops short, so that their cache misses overlap.
        let mut found = ranks(&self.bitmap, &codes.values, &hits);
        let Some(starts) = &self.starts else {
            found.iter_mut().for_each(|rank| *rank = list[*rank as usize].load(Relaxed));
            return candidates.extend(
                hits.into_iter().zip(found).map(|(row, start)| (row, CandidateRun { start, len: 1, is_listed: false })),
            );
        };
        candidates.extend(hits.into_iter().zip(found).map(|(row, rank)| {
            let start = starts[rank as usize].load(Relaxed);
            (row, CandidateRun { start, len: starts[rank as usize + 1].load(Relaxed) - start, is_listed: true })
        }));
    }
}

#[multiversion::multiversion(targets("x86_64+avx2+bmi2+popcnt"))]
fn ranks(bitmap: &Bitmap, codes: &[u64], rows: &[u32]) -> Vec<u32> {
    let mut ranks = vec![0; rows.len()];
    for (rank, row) in ranks.iter_mut().zip(rows) {
        *rank = bitmap.rank(codes[*row as usize]) as u32;
    }
    ranks
}

/// Brings counters into the cache. The misses of plain loads overlap, while an atomic addition waits for each.
fn fetch_counters(counters: &[AtomicU32], ranks: &[u32]) {
    std::hint::black_box(ranks.iter().fold(0, |all, rank| all | counters[*rank as usize].load(Relaxed)));
}

/// By rank, where each key's rows end in the list, and then once more where the last does.
async fn count_ends(source: &BuildCodes, workers: usize, bitmap: &Bitmap, keys: usize) -> Result<List> {
    let ends: List = Arc::new(source.zeroed(keys + 1).await?);
    let (bitmap, counts) = (bitmap.clone(), Arc::clone(&ends));
    let count = move |(): &mut (), _, codes: &Codes| {
        let ranks = ranks(&bitmap, &codes.values, &select(codes, |_| true));
        fetch_counters(&counts, &ranks);
        ranks.into_iter().for_each(|rank| _ = counts[rank as usize].fetch_add(1, Relaxed));
    };
    source.each_block(workers, count).await?;
    let mut end = 0;
    for step in ends.chunks(STEP) {
        checkpoint::pass().await;
        for count in step {
            end += count.load(Relaxed);
            count.store(end, Relaxed);
        }
    }
    Ok(ends)
}
