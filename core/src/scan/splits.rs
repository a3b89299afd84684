//! How the files of one listing are assigned to workers, and how a worker's scan gets them.
//!
//! The coordinator reads no footer for this. It gives a large file to several workers, each of which finds its own part of
//! the row groups from the footer.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use futures::stream::TryStreamExt;

use crate::error::Result;
use crate::format::parquet::SMALL_FILE_BYTES;
use crate::messages::FilePart;
use crate::runtime::checkpoint;
use crate::storage::DataFile;
use crate::table::{FileTasks, Snapshot};

/// Files are cut until each worker has about this many pieces.
const PIECES_OF_A_WORKER: u64 = 8;
/// A worker may be ahead of the last by a piece, or else by one part in so many, and still get the files that prefer it.
const TOLERANCE: u64 = 32;
/// Opening a file costs about as much as reading this much of it.
const OPENING_BYTES: u64 = 64 << 10;

pub(super) struct SplitAssigner<'a> {
    pub snapshot: &'a Snapshot,
    pub workers: &'a [&'a str],
    /// Otherwise only the footers are wanted.
    pub wants_rows: bool,
}

fn hash(value: impl std::hash::Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(value)
}

/// Each name has its own order of the workers, which changes little when one comes or goes. So a file goes to the worker
/// that has had it before, and has its footer.
pub fn preference(name: &str, workers: &[&str]) -> Vec<usize> {
    let (name, mut order): (_, Vec<_>) = (hash(name), (0..workers.len()).collect());
    order.sort_by_cached_key(|worker| hash((name, workers[*worker])));
    order
}

impl SplitAssigner<'_> {
    /// `give` takes a worker's position, and what it is to read.
    pub async fn assign(&self, mut tasks: FileTasks, mut give: impl FnMut(usize, FilePart)) -> Result<()> {
        let (mut loads, mut listed_bytes) = (vec![0; self.workers.len()], 0);
        while let Some(page) = tasks.try_next().await? {
            listed_bytes += page.iter().map(|task| task.file.size()).sum::<u64>();
            let piece_bytes = (listed_bytes / (PIECES_OF_A_WORKER * loads.len() as u64)).max(1);
            for task in page {
                let file = &task.file;
                checkpoint::pass().await;
                let parts = self.parts_of(file, piece_bytes);
                let weight = OPENING_BYTES + if self.wants_rows { file.size() / parts as u64 } else { 0 };
                let least: u64 = loads.iter().copied().min().unwrap_or(0);
                let mut order = preference(file.key(), self.workers);
                order.sort_by_key(|worker| loads[*worker] >= least + weight.max(least / TOLERANCE));
                let whole = self.snapshot.source.describe(&task)?;
                for (part, worker) in (0..).zip(&order[..parts]) {
                    loads[*worker] += weight;
                    give(*worker, FilePart { part, parts: parts as u32, ..whole.clone() });
                }
            }
        }
        Ok(())
    }

    fn parts_of(&self, file: &DataFile, piece_bytes: u64) -> usize {
        if !self.wants_rows || self.snapshot.text.is_some() || (file.size() <= SMALL_FILE_BYTES && !file.is_local()) {
            return 1;
        }
        let known = self.snapshot.sampled(file).map_or(usize::MAX, |open| open.footer.metadata().num_row_groups());
        (file.size().div_ceil(piece_bytes) as usize).min(known).clamp(1, self.workers.len())
    }
}
