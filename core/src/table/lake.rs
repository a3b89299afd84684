//! What all tables share.

use std::sync::Arc;

use super::RestCatalog;
use super::versioned::MetadataCache;
use crate::config::Config;
use crate::format::parquet::ParquetCaches;
use crate::runtime::ScanBudget;
use crate::storage::Storage;

/// The stores, the catalogs, the caches, and the bound on what scans read ahead.
#[derive(Debug)]
pub struct Lake {
    pub storage: Arc<Storage>,
    pub catalogs: Vec<Arc<RestCatalog>>,
    pub(super) parquet: Arc<ParquetCaches>,
    pub(super) metadata: MetadataCache,
    pub budget: Arc<ScanBudget>,
}

impl Lake {
    pub fn new(config: &Config) -> Self {
        let half = config.cache_size as u64 / 2;
        Self {
            storage: Arc::new(Storage::new(half, config.listing_lifetime)),
            catalogs: config.catalogs.iter().map(|catalog| Arc::new(RestCatalog::new(catalog))).collect(),
            metadata: MetadataCache::new(half),
            parquet: Arc::new(ParquetCaches::new(half, config.page_cache as u64)),
            budget: Arc::new(ScanBudget::new(config.memory_limit)),
        }
    }

    pub fn catalog(&self, name: &str) -> Option<&Arc<RestCatalog>> {
        self.catalogs.iter().find(|catalog| catalog.name().eq_ignore_ascii_case(name))
    }

    /// Roughly, since a cache counts its latest entries late.
    pub fn cached_bytes(&self) -> usize {
        (self.storage.cached_bytes() + self.parquet.bytes() + self.metadata.bytes()) as usize
    }
}
