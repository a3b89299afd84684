//! Decompressed pages of local files, kept for the next lookup. Decompressing is most of what a lookup costs.

use std::sync::Arc;

use bytes::Bytes;
use moka::sync::Cache;

use crate::storage::DataFile;
use crate::storage::store::Version;

/// What the cache's own entry takes.
const ENTRY_BYTES: usize = 256;

type FileKey = Arc<(String, Version)>;

/// By the file's version, and where the page's body starts.
#[derive(Clone, Debug)]
pub struct PageCache(Option<Cache<(FileKey, u64), Bytes>>);

impl PageCache {
    pub fn new(bytes: u64) -> Self {
        let weigh = |(file, _): &(FileKey, u64), page: &Bytes| {
            (page.len() + file.0.len() + ENTRY_BYTES).try_into().unwrap_or(u32::MAX)
        };
        Self((bytes > 0).then(|| Cache::builder().max_capacity(bytes).weigher(weigh).build()))
    }

    pub fn bytes(&self) -> u64 {
        self.0.as_ref().map_or(0, Cache::weighted_size)
    }

    /// From a bucket, the download would still take far longer than what is saved.
    pub fn of(&self, file: &DataFile) -> Option<CachedPages> {
        let cache = self.0.clone().filter(|_| file.is_local())?;
        Some(CachedPages { cache, file: Arc::new((file.url(), file.version.clone())) })
    }
}

/// One file's part of the cache.
#[derive(Clone)]
pub struct CachedPages {
    cache: Cache<(FileKey, u64), Bytes>,
    file: FileKey,
}

impl CachedPages {
    pub fn get(&self, offset: u64) -> Option<Bytes> {
        self.cache.get(&(Arc::clone(&self.file), offset))
    }

    pub fn keep(&self, offset: u64, page: Bytes) {
        self.cache.insert((Arc::clone(&self.file), offset), page);
        // The cache evicts only now and then by itself, and a page can be megabytes.
        self.cache.run_pending_tasks();
    }
}
