//! Where files are kept: the disk, or a bucket. Both are listed a `page` at a time and read by byte range.
//!
//! `disk` lists local folders. `remote` makes the requests to a bucket, with the `object_store` client that `client`
//! builds on our HTTP `transport`, or that `vended` builds with a catalog's credentials. `sender` retries them, `gate`
//! bounds those in flight, and `failure` says why one failed. `download` fetches one byte range, and `list_reply` parses
//! the reply to a listing. `service` sends other HTTP requests, such as a catalog's, in the same way. `writes` has the
//! requests that upload in parts and delete.

mod client;
mod disk;
mod download;
mod failure;
mod gate;
mod list_reply;
mod page;
mod remote;
mod sender;
mod service;
mod transport;
mod vended;
mod writes;

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::physical_plan::metrics::Count;
use parking_lot::Mutex;
use tokio::sync::Semaphore;

#[cfg(feature = "testing")]
pub use client::{StoreClient, for_s3_bucket};
pub(super) use disk::{io_error, version_of};
pub use failure::Failure;
#[cfg(feature = "testing")]
pub use list_reply::ListReply;
pub use list_reply::endless_listing;
pub use page::{Cursor, Entries, ListEntry, ListPage, PageRequest, Start, Version};
pub(super) use remote::Remote;
pub use service::Service;
#[cfg(feature = "testing")]
pub use transport::Connector;
pub use vended::{Grant, Vendor};
pub(super) use writes::ignores_conditions;

use super::location::Bucket;
use crate::error::{Error, ErrorKind, Result};

/// How many requests one query has in flight, over all its tables.
pub const QUERY_REQUESTS: usize = 256;

/// The requests that one query makes for one table. A load that queries share counts for the one that started it.
#[derive(Debug)]
pub struct Traffic {
    slots: Arc<Semaphore>,
    pub lists: Count,
    pub gets: Count,
    pub retries: Count,
    pub bytes: Count,
}

/// One query's bound on its requests.
#[derive(Debug)]
pub struct RequestBound(Arc<Semaphore>);

impl Default for RequestBound {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(QUERY_REQUESTS)))
    }
}

impl RequestBound {
    pub fn for_table(&self) -> Arc<Traffic> {
        let [lists, gets, retries, bytes] = std::array::from_fn(|_| Count::new());
        Arc::new(Traffic { slots: Arc::clone(&self.0), lists, gets, retries, bytes })
    }
}

#[derive(Clone, Debug)]
pub(super) enum Store {
    Disk,
    Remote(Arc<Remote>),
}

impl Store {
    pub async fn page(&self, request: PageRequest, traffic: &Traffic) -> Result<ListPage> {
        match self {
            Self::Disk => disk::page(request, traffic).await,
            Self::Remote(remote) => remote.page(&request, traffic).await,
        }
    }

    /// The version of the file at `key`, if there is one.
    pub async fn find(&self, key: &str, traffic: &Traffic) -> Result<Option<Version>> {
        match self {
            Self::Disk => disk::find(key).await,
            Self::Remote(remote) => remote.find(key, traffic).await,
        }
    }
}

/// One client for each bucket, which all queries share.
#[derive(Debug, Default)]
pub struct Stores(Mutex<HashMap<Bucket, Arc<Remote>>>);

impl Stores {
    pub(super) fn get(&self, bucket: &Bucket) -> Store {
        if *bucket == Bucket::Local {
            return Store::Disk;
        }
        let mut stores = self.0.lock();
        Store::Remote(Arc::clone(stores.entry(bucket.clone()).or_insert_with(|| Arc::new(Remote::connect(bucket)))))
    }

    /// The bucket, read with the credentials that a `vendor` gives.
    pub(super) fn vended(&self, bucket: &Bucket, vendor: Arc<dyn Vendor>) -> Store {
        match self.get(bucket) {
            Store::Remote(own) => Store::Remote(Arc::new(own.with_client(vended::build(bucket.clone(), vendor)))),
            Store::Disk => Store::Disk,
        }
    }

    /// Serves `s3://name` from the given store.
    #[cfg(feature = "testing")]
    pub fn mount(&self, name: &str, client: Arc<dyn StoreClient>) {
        let bucket = Bucket::S3(name.to_owned());
        self.0.lock().insert(bucket.clone(), Arc::new(Remote::new(&bucket, futures::future::ok(client))));
    }
}

pub(super) fn changed() -> Error {
    ErrorKind::Changed.because("the file was changed or deleted during the query; run it again")
}

fn denied() -> Error {
    ErrorKind::Denied.because("access is denied; check the server's credentials and permissions")
}
