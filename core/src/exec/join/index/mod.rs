//! The hash join's index, from a key's 64-bit code to the build rows that have it. All threads build the index, a block
//! at a time.
//!
//! The rows of one code lie side by side in one list, so a probe never follows a chain. A directory finds a code's part
//! of that list: `dense` for integer keys in a modest range, and `hashed` for all others.

mod dense;
mod hashed;

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering::Relaxed};

use arrow::array::RecordBatch;
use datafusion::execution::memory_pool::MemoryReservation;
use futures::future::try_join_all;

use super::keys::Codes;
use super::probe::Candidates;
use super::spec::JoinSpec;
use super::store::RowStore;
use crate::batch::{BLOCK_ROWS, slices};
use crate::error::Result;
use crate::runtime::{self, checkpoint};

/// How many entries of an array are filled or summed between two checkpoints.
const STEP: usize = 64 << 10;
/// Fewer blocks are indexed sooner than a task starts.
const BLOCKS_PER_THREAD: usize = 4;

type List = Arc<Vec<AtomicU32>>;

pub struct Index {
    /// As long as the build side. Rows that can match nothing leave their positions at its end unused.
    pub list: List,
    directory: Directory,
}

enum Directory {
    Dense(dense::DenseDirectory),
    Hashed(hashed::HashDirectory),
}

impl Index {
    /// `code_range` is the least and greatest code, where codes are the keys themselves.
    pub async fn build(source: BuildCodes, code_range: Option<(u64, u64)>) -> Result<Self> {
        let list = Arc::new(source.zeroed(source.rows.len()).await?);
        let directory = match code_range.filter(|range| dense::suits(*range, source.rows.len())) {
            Some(range) => Directory::Dense(dense::DenseDirectory::build(&source, range, &list).await?),
            None => Directory::Hashed(hashed::HashDirectory::build(&source, &list).await?),
        };
        Ok(Self { list, directory })
    }

    pub fn find(&self, codes: &Codes, candidates: &mut Vec<Candidates>) {
        match &self.directory {
            Directory::Dense(directory) => directory.find(codes, &self.list, candidates),
            Directory::Hashed(directory) => directory.find(codes, candidates),
        }
    }
}

/// The positions of the rows that pass a quick test. It does not branch, since nothing predicts which rows do.
#[inline]
fn select(codes: &Codes, passes: impl Fn(u64) -> bool) -> Vec<u32> {
    let (mut selected, mut count) = (vec![0; codes.values.len() + 1], 0);
    codes.for_each(|row, code| {
        selected[count] = row;
        count += usize::from(passes(code));
    });
    selected.truncate(count);
    selected
}

/// The rows to index.
#[derive(Clone)]
pub struct BuildCodes {
    pub spec: Arc<JoinSpec>,
    pub rows: Arc<RowStore>,
    pub threads: usize,
    /// Otherwise the memory has been asked for already.
    pub may_refuse: bool,
}

impl BuildCodes {
    pub fn reserve(&self, memory: &MemoryReservation, bytes: usize) -> Result<()> {
        if self.may_refuse {
            memory.try_grow(bytes)?
        } else {
            memory.grow(bytes)
        }
        Ok(())
    }

    /// Touching gigabytes of new memory takes the kernel seconds, so it is done in steps.
    pub async fn zeroed<T: Default>(&self, length: usize) -> Result<Vec<T>> {
        self.reserve(&self.rows.memory, length * size_of::<T>())?;
        let mut values = Vec::with_capacity(length);
        for step in slices(length, STEP) {
            checkpoint::pass().await;
            values.resize_with(step.end, T::default);
        }
        Ok(values)
    }

    pub fn workers(&self) -> usize {
        (self.rows.blocks().len() / BLOCKS_PER_THREAD).clamp(1, self.threads)
    }

    /// Calls `visit` with a worker's own state, the number of a block's first row, and its codes, for every block.
    async fn each_block<State: Default + Send + 'static>(
        &self,
        workers: usize,
        visit: impl Fn(&mut State, u32, &Codes) + Clone + Send + 'static,
    ) -> Result<Vec<State>> {
        let spec = Arc::clone(&self.spec);
        self.each_block_by(workers, move |block| spec.left.keys.codes(block), visit).await
    }

    pub async fn each_block_by<State: Default + Send + 'static>(
        &self,
        workers: usize,
        codes_of: impl Fn(&RecordBatch) -> Result<Codes> + Clone + Send + 'static,
        visit: impl Fn(&mut State, u32, &Codes) + Clone + Send + 'static,
    ) -> Result<Vec<State>> {
        let next_block = Arc::new(AtomicUsize::new(0));
        in_parallel(workers, || {
            let (rows, next_block) = (Arc::clone(&self.rows), Arc::clone(&next_block));
            let (codes_of, visit) = (codes_of.clone(), visit.clone());
            async move {
                let mut state = State::default();
                loop {
                    checkpoint::pass().await;
                    let number = next_block.fetch_add(1, Relaxed);
                    let Some(block) = rows.blocks().get(number) else {
                        return Ok(state);
                    };
                    visit(&mut state, (number * BLOCK_ROWS) as u32, &codes_of(block)?);
                }
            }
        })
        .await
    }
}

async fn in_parallel<T: Send + 'static, Work>(workers: usize, work: impl Fn() -> Work) -> Result<Vec<T>>
where
    Work: Future<Output = Result<T>> + Send + 'static,
{
    if workers == 1 {
        return Ok(vec![work().await?]);
    }
    try_join_all((0..workers).map(|_| runtime::spawn(work())).collect::<Vec<_>>()).await
}
