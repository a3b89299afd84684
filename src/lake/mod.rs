//! From URLs to files: stores, listing, partitions, footers, and their caches.

mod bytes;
mod document;
mod fence;
mod file;
mod footer;
mod glob;
pub(crate) mod listing;
mod location;
mod names;
mod pages;
pub mod shapes;
pub(crate) mod store;
pub mod thrift;

use std::sync::Arc;

pub use bytes::FileBytes;
pub use document::{Document, Edition, Fetched};
pub use fence::Fence;
pub use file::DataFile;
pub use footer::{Footer, NullCounts, OpenFile, Trust, has_whole_page_bounds};
pub use listing::{Files, FolderFilter, Sources};
pub use location::Location;
pub use names::{Partition, partitions};
pub use pages::CachedPages;
pub use store::{QUERY_REQUESTS, RequestBound, Traffic};

use crate::config::Config;
use crate::error::Result;

/// What all queries share: the clients of the stores, and the caches.
#[derive(Debug)]
pub struct Lake {
    pub stores: store::Stores,
    listings: Arc<listing::ListingCache>,
    footers: footer::FooterCache,
    pages: pages::PageCache,
}

impl Lake {
    pub fn new(config: &Config) -> Self {
        let half = config.cache_size as u64 / 2;
        Self {
            stores: store::Stores::default(),
            listings: Arc::new(listing::ListingCache::new(half, config.listing_lifetime)),
            footers: footer::FooterCache::new(half),
            pages: pages::PageCache::new(config.page_cache as u64),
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
