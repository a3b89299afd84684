//! From URLs to files: stores, listing and footers.

mod file;
mod footer;
mod listing;
mod location;
mod stores;

use std::sync::Arc;

pub use file::{DataFile, FileBytes};
pub use footer::Footer;
pub use listing::Listing;
pub use location::Location;

use crate::error::Result;

/// What all queries share: the clients of the stores, and the footer cache.
#[derive(Debug, Default)]
pub struct Lake {
    pub stores: stores::Stores,
    footers: footer::FooterCache,
}

impl Lake {
    /// Starts to list `locations`, all at once, in the current query's scope.
    pub fn list(self: &Arc<Self>, locations: Arc<[Location]>) -> Listing {
        Listing::start(Arc::clone(self), locations)
    }

    pub async fn footer(&self, file: &Arc<DataFile>) -> Result<Arc<Footer>> {
        self.footers.get(file).await
    }
}
