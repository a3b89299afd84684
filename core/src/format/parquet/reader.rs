//! Opens the Parquet files of one table, and remembers what makes the next ones quicker or right to read.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use super::footer::{FooterCache, OpenFile};
use super::page_cache::{CachedPages, PageCache};
use crate::error::Result;
use crate::format::task::FileTask;
use crate::storage::DataFile;

/// The first request for a footer reads this much of a file's end, until the table's footers have shown their size.
const FIRST_TAIL_BYTES: u64 = 256 << 10;
const LEAST_TAIL_BYTES: u64 = 64 << 10;
const MOST_TAIL_BYTES: u64 = 4 << 20;
/// A file of up to this size is fetched whole with its footer, unless only the footer is wanted.
pub const SMALL_FILE_BYTES: u64 = 1 << 20;

/// The footers and pages that all tables' readers keep.
#[derive(Debug)]
pub struct ParquetCaches {
    footers: FooterCache,
    pages: PageCache,
}

impl ParquetCaches {
    pub fn new(footer_bytes: u64, page_bytes: u64) -> Self {
        Self { footers: FooterCache::new(footer_bytes), pages: PageCache::new(page_bytes) }
    }

    pub fn bytes(&self) -> u64 {
        self.footers.bytes() + self.pages.bytes()
    }
}

#[derive(Debug)]
pub struct ParquetReader {
    caches: Arc<ParquetCaches>,
    /// An INT96 timestamp of the table has had digits below the microsecond.
    has_nanoseconds: AtomicBool,
    largest_footer: AtomicU64,
}

impl ParquetReader {
    pub fn new(caches: &Arc<ParquetCaches>) -> Self {
        Self { caches: Arc::clone(caches), has_nanoseconds: AtomicBool::new(false), largest_footer: AtomicU64::new(0) }
    }

    /// Reads a file's footer, unless it is cached.
    pub async fn open(&self, task: FileTask, wants_rows: bool) -> Result<OpenFile> {
        let tail_bytes = match self.largest_footer.load(Relaxed) {
            _ if wants_rows && task.file.size() <= SMALL_FILE_BYTES => SMALL_FILE_BYTES,
            0 => FIRST_TAIL_BYTES,
            largest => (largest + largest / 2).clamp(LEAST_TAIL_BYTES, MOST_TAIL_BYTES),
        };
        let open = self.caches.footers.open(task, tail_bytes).await?;
        self.largest_footer.fetch_max(open.footer_bytes, Relaxed);
        Ok(open)
    }

    /// Keeps a file that came whole with its footer for a moment, for the next query that opens it.
    pub fn set_aside(&self, open: &OpenFile) {
        self.caches.footers.set_aside(open);
    }

    pub(super) fn cached_pages(&self, file: &DataFile) -> Option<CachedPages> {
        self.caches.pages.of(file)
    }

    pub fn has_nanoseconds(&self) -> bool {
        self.has_nanoseconds.load(Relaxed)
    }

    pub fn set_nanoseconds(&self, has_nanoseconds: bool) {
        self.has_nanoseconds.store(has_nanoseconds, Relaxed);
    }
}
