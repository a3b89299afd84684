//! From URLs to files: stores, listing, partitions, footers, and their caches.

mod allow_list;
mod bytes;
mod document;
mod file;
mod glob;
pub(crate) mod listing;
mod location;
mod names;
pub(crate) mod store;

use std::sync::Arc;

pub use allow_list::AllowList;
pub use bytes::FileBytes;
pub use document::{Document, Edition, Fetched};
pub use file::DataFile;
pub use listing::{Files, FolderFilter, TableUrls};
pub use location::Location;
pub use names::{Partition, partitions};
pub use store::{QUERY_REQUESTS, RequestBound, Traffic};

use crate::config::Config;
use crate::error::Result;
use crate::format::parquet::{CachedPages, FooterCache, OpenFile, PageCache};

/// What all queries share: the clients of the stores, and the caches.
#[derive(Debug)]
pub struct Lake {
    pub stores: store::Stores,
    listings: Arc<listing::ListingCache>,
    footers: FooterCache,
    pages: PageCache,
}

impl Lake {
    pub fn new(config: &Config) -> Self {
        let half = config.cache_size as u64 / 2;
        Self {
            stores: store::Stores::default(),
            listings: Arc::new(listing::ListingCache::new(half, config.listing_lifetime)),
            footers: FooterCache::new(half),
            pages: PageCache::new(config.page_cache as u64),
        }
    }

    /// Has the client of a URL's store ready for the first query. Nothing is sent.
    pub fn prepare(&self, location: &Location) {
        self.stores.get(&location.bucket);
    }

    /// Roughly, since a cache counts its latest entries late.
    pub fn cached_bytes(&self) -> usize {
        (self.listings.bytes() + self.footers.bytes() + self.pages.bytes()) as usize
    }

    pub fn forget_listing(&self, location: &Location) {
        self.listings.forget(location);
    }

    /// Keeps a file that came whole with its footer for a moment, for the next query that opens it.
    pub fn set_aside(&self, open: &OpenFile) {
        self.footers.set_aside(open);
    }

    pub fn cached_pages(&self, file: &DataFile) -> Option<CachedPages> {
        self.pages.of(file)
    }

    /// Reads a file's footer, unless it is cached, with a first request for the last `tail_bytes`.
    pub async fn open(&self, file: DataFile, tail_bytes: u64) -> Result<OpenFile> {
        self.footers.open(Arc::new(file), tail_bytes).await
    }
}
