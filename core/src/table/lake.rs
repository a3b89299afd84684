//! What all tables share.

use std::sync::Arc;

use super::versioned::MetadataCache;
use crate::config::Config;
use crate::format::parquet::ParquetCaches;
use crate::runtime::ScanBudget;
use crate::storage::Storage;

/// The stores, the caches, and the bound on what scans read ahead.
#[derive(Debug)]
pub struct Lake {
    pub storage: Arc<Storage>,
    pub(super) parquet: Arc<ParquetCaches>,
    pub(super) metadata: MetadataCache,
    pub budget: Arc<ScanBudget>,
}

impl Lake {
    pub fn new(config: &Config) -> Self {
        let half = config.cache_size as u64 / 2;
        Self {
            storage: Arc::new(Storage::new(half, config.listing_lifetime)),
            metadata: MetadataCache::new(half),
            parquet: Arc::new(ParquetCaches::new(half, config.page_cache as u64)),
            budget: Arc::new(ScanBudget::new(config.memory_limit)),
        }
    }

    /// Roughly, since a cache counts its latest entries late.
    pub fn cached_bytes(&self) -> usize {
        (self.storage.cached_bytes() + self.parquet.bytes() + self.metadata.bytes()) as usize
    }
}
