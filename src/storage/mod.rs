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
use std::time::Duration;

pub use allow_list::AllowList;
pub use bytes::FileBytes;
pub use document::{Document, Edition, Fetched};
pub use file::DataFile;
pub use listing::{Files, FolderFilter, TableUrls};
pub use location::Location;
pub use store::{QUERY_REQUESTS, RequestBound, Traffic};

/// The clients of the stores and the cache of listings, which all queries share.
#[derive(Debug)]
pub struct Storage {
    pub stores: store::Stores,
    listings: Arc<listing::ListingCache>,
}

impl Storage {
    pub fn new(cache_bytes: u64, listing_lifetime: Duration) -> Self {
        Self {
            stores: store::Stores::default(),
            listings: Arc::new(listing::ListingCache::new(cache_bytes, listing_lifetime)),
        }
    }

    /// Has the client of a URL's store ready for the first query. Nothing is sent.
    pub fn prepare(&self, location: &Location) {
        self.stores.get(&location.bucket);
    }

    pub fn cached_bytes(&self) -> u64 {
        self.listings.bytes()
    }

    pub fn forget_listing(&self, location: &Location) {
        self.listings.forget(location);
    }
}
