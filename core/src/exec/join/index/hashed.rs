//! The directory for any codes. Rows are first split by hash into partitions that fit the cache, and then each
//! partition gets a table of its own, behind a small Bloom filter that turns most misses away.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use parking_lot::Mutex;

use super::{BuildCodes, List, STEP, in_parallel, select};
use crate::error::Result;
use crate::exec::join::keys::Codes;
use crate::exec::join::probe::{CandidateRun, Candidates};
use crate::exec::spread;
use crate::runtime::checkpoint;

const PARTITION_ROWS: usize = 16 << 10;
const MAX_PARTITIONS: usize = 1024;
/// A partition's rows are kept in chunks, since one key may have nearly all and growing a vector copies it.
const CHUNK_ROWS: usize = 1024;
const PROBED_AT_ONCE: usize = 128;

/// Codes with their rows' numbers.
type Chunk = Vec<(u64, u32)>;

pub struct HashDirectory {
    tables: Vec<Table>,
}

/// Takes the hash's top bits. `Table` uses those below.
#[inline]
fn partition_of(hash: u64, partitions: usize) -> usize {
    (hash >> (64 - MAX_PARTITIONS.ilog2())) as usize & (partitions - 1)
}

impl HashDirectory {
    pub async fn build(source: &BuildCodes, list: &List) -> Result<Self> {
        let rows = source.rows.len();
        let partitions = (rows / PARTITION_ROWS).next_power_of_two().min(MAX_PARTITIONS);
        let scratch = source.rows.memory.new_empty();
        source.reserve(&scratch, rows * size_of::<(u64, u32)>())?;
        let scatter = move |chunks: &mut Vec<Vec<Chunk>>, first_row: u32, codes: &Codes| {
            chunks.resize_with(partitions, Vec::new);
            codes.for_each(|position, code| {
                let chunks = &mut chunks[partition_of(spread(code), partitions)];
                match chunks.last_mut().filter(|chunk| chunk.len() < CHUNK_ROWS) {
                    Some(chunk) => chunk,
                    None => chunks.push_mut(Vec::with_capacity(CHUNK_ROWS)),
                }
                .push((code, first_row + position));
            });
        };
        let mut scattered = source.each_block(source.workers(), scatter).await?;

        let (mut jobs, mut list_start) = (Vec::new(), 0);
        for partition in 0..partitions {
            let parts = scattered.iter_mut().filter_map(|worker| worker.get_mut(partition));
            let chunks: Vec<Chunk> = parts.flat_map(std::mem::take).collect();
            let rows: usize = chunks.iter().map(Vec::len).sum();
            jobs.push((partition, chunks, rows, list_start));
            list_start += rows as u32;
        }
        let jobs = Arc::new(Mutex::new(jobs));
        let built = in_parallel(source.workers(), || {
            let (source, jobs, list) = (source.clone(), Arc::clone(&jobs), Arc::clone(list));
            async move {
                let mut tables = Vec::new();
                while let Some((partition, chunks, count, list_start)) = { jobs.lock().pop() } {
                    // Hashing spreads distinct codes evenly, so a partition far above the mean holds repeats.
                    let expected_codes = count.min(2 * rows / partitions);
                    tables.push((partition, Table::build(&source, chunks, expected_codes, &list, list_start).await?));
                }
                Ok(tables)
            }
        });
        let mut tables: Vec<_> = built.await?.into_iter().flatten().collect();
        tables.sort_by_key(|(partition, _)| *partition);
        Ok(Self { tables: tables.into_iter().map(|(_, table)| table).collect() })
    }

    pub fn find(&self, codes: &Codes, candidates: &mut Vec<Candidates>) {
        let table_of = |hash| &self.tables[partition_of(hash, self.tables.len())];
        for rows in select(codes, |code| table_of(spread(code)).may_contain(spread(code))).chunks(PROBED_AT_ONCE) {
            // These loads depend on no branch, so their cache misses overlap.
            let mut firsts = [Slot::default(); PROBED_AT_ONCE];
            for (first, row) in firsts.iter_mut().zip(rows) {
                let hash = spread(codes.values[*row as usize]);
                let slots = &table_of(hash).slots;
                *first = slots[scale(hash, slots.len())];
            }
            for (first, row) in firsts.iter().zip(rows) {
                let code = codes.values[*row as usize];
                let Slot { start, len, .. } = match first {
                    slot if slot.code == code || slot.len == 0 => *slot,
                    _ => table_of(spread(code)).slots[table_of(spread(code)).slot_of(code)],
                };
                if len > 0 {
                    candidates.push((*row, CandidateRun { start, len, is_listed: len > 1 }));
                }
            }
        }
    }
}

/// Empty while `len` is zero. For a code with one row, `start` is that row, which saves a look at the list.
#[derive(Clone, Copy, Default)]
struct Slot {
    code: u64,
    start: u32,
    len: u32,
}

/// Open addressing, at most half full.
struct Table {
    slots: Vec<Slot>,
    filter: Vec<u64>,
}

/// Maps 32 bits of the hash onto `0..length`.
#[inline]
fn scale(hash: u64, length: usize) -> usize {
    ((u64::from((hash >> 22) as u32) * length as u64) >> 32) as usize
}

#[inline]
fn filter_bits(hash: u64) -> u64 {
    1 << ((hash >> 10) & 63) | 1 << ((hash >> 16) & 63)
}

impl Table {
    async fn build(
        source: &BuildCodes,
        chunks: Vec<Chunk>,
        expected_codes: usize,
        list: &[AtomicU32],
        list_start: u32,
    ) -> Result<Self> {
        let mut capacity = expected_codes + 1;
        let (mut table, has_repeats) = loop {
            let mut table =
                Self { slots: source.zeroed(2 * capacity).await?, filter: source.zeroed(capacity.div_ceil(4)).await? };
            match table.count(&chunks, capacity).await {
                Some(has_repeats) => break (table, has_repeats),
                None => capacity *= 4,
            }
        };
        if has_repeats {
            let mut end = list_start;
            for step in table.slots.chunks_mut(STEP) {
                checkpoint::pass().await;
                for slot in step.iter_mut().filter(|slot| slot.len > 1) {
                    end += slot.len;
                    slot.start = end;
                }
            }
        }
        for chunk in chunks {
            checkpoint::pass().await;
            // Filling each code's part of the list from its end leaves `start` at its start.
            for (code, row) in chunk.into_iter().filter(|_| has_repeats) {
                let position = table.slot_of(code);
                let slot = &mut table.slots[position];
                if slot.len > 1 {
                    slot.start -= 1;
                    list[slot.start as usize].store(row, Relaxed);
                }
            }
        }
        Ok(table)
    }

    /// Counts each code's rows. Returns whether any has several, or `None` if there are over `capacity` codes.
    async fn count(&mut self, chunks: &[Chunk], mut capacity: usize) -> Option<bool> {
        let mut has_repeats = false;
        for chunk in chunks {
            checkpoint::pass().await;
            for &(code, row) in chunk {
                let position = self.slot_of(code);
                let slot = &mut self.slots[position];
                if slot.len == 0 {
                    capacity = capacity.checked_sub(1)?;
                    (slot.code, slot.start) = (code, row);
                    let word = scale(spread(code), self.filter.len());
                    self.filter[word] |= filter_bits(spread(code));
                }
                has_repeats |= slot.len > 0;
                slot.len += 1;
            }
        }
        Some(has_repeats)
    }

    #[inline]
    fn may_contain(&self, hash: u64) -> bool {
        self.filter[scale(hash, self.filter.len())] & filter_bits(hash) == filter_bits(hash)
    }

    /// The code's slot, or the empty one where it would be.
    #[inline]
    fn slot_of(&self, code: u64) -> usize {
        let mut row = scale(spread(code), self.slots.len());
        while self.slots[row].len != 0 && self.slots[row].code != code {
            row = if row + 1 == self.slots.len() { 0 } else { row + 1 };
        }
        row
    }
}
