//! Writes files to the disk or a bucket. A reader sees each whole or not at all.
//!
//! A [`Destination`] is a folder that may be written. It makes each `new_file`, by way of `disk` or of an `upload`.
//! `staging` knows which files a statement has made, and removes them unless the statement commits.

mod disk;
mod new_file;
mod staging;
mod upload;

use std::sync::Arc;

use bytes::Bytes;
use object_store::PutMode;

pub(super) use disk::{disk_error, real_path};
pub use new_file::NewFile;
pub use staging::{Stage, Staging};

use super::store::{PageRequest, Start, Store, Traffic};
use super::{Location, RequestBound, Storage};
use crate::error::{Error, Result};
use crate::runtime::{checkpoint, spawn_blocking, spawn_io, spawn_request};

/// A bucket deletes at most so many objects in one request.
const DELETES_AT_ONCE: usize = 1000;

/// What becomes of a file that already has the name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IfPresent {
    Keep,
    Replace,
}

/// A file at any depth below a folder.
pub struct StoredFile {
    pub name: String,
    /// Milliseconds since 1970.
    pub modified: i64,
}

/// Names are relative to its folder. No link within the folder is followed.
#[derive(Clone, Debug)]
pub struct Destination {
    storage: Arc<Storage>,
    folder: Arc<Location>,
    store: Store,
    traffic: Arc<Traffic>,
}

impl Destination {
    pub fn new(storage: &Arc<Storage>, folder: &Location) -> Self {
        let (store, traffic) = (storage.stores.get(&folder.bucket), RequestBound::default().for_table());
        Self { storage: Arc::clone(storage), folder: Arc::new(folder.clone()), store, traffic }
    }

    pub fn url_of(&self, name: &str) -> String {
        self.folder.bucket.url_of(&self.key_of(name))
    }

    fn key_of(&self, name: &str) -> String {
        self.folder.folder() + name
    }

    fn about(&self, name: &str) -> impl Fn(Error) -> Error + use<> {
        let url = self.url_of(name);
        move |error| error.about(format_args!("cannot write {url}"))
    }

    /// Writes a small file durably. Returns false if another was kept, or if that was ours from a try whose reply was
    /// lost.
    pub async fn put(&self, name: &str, bytes: Bytes, if_present: IfPresent) -> Result<bool> {
        let (own, own_name) = (self.clone(), name.to_owned());
        let put = match self.store.clone() {
            Store::Disk => spawn_blocking(move || {
                let mut file = disk::HiddenFile::create(&own.url_of(""), &own_name)?;
                file.write(&bytes)?;
                file.sync()?;
                file.publish(if_present)
            }),
            Store::Remote(remote) => spawn_io(async move {
                let mode = if if_present == IfPresent::Keep { PutMode::Create } else { PutMode::Overwrite };
                remote.put(&own.key_of(&own_name), bytes, mode, &own.traffic).await
            }),
        };
        put.await.map_err(self.about(name))
    }

    /// Fails unless `IfPresent::Keep` can be relied on.
    pub async fn check_conditional_writes(&self) -> Result<()> {
        let Store::Remote(remote) = self.store.clone() else { return Ok(()) };
        let (key, traffic) = (self.key_of(&format!(".probe-{}", uuid::Uuid::new_v4())), Arc::clone(&self.traffic));
        spawn_io(async move { remote.check_conditional_writes(&key, &traffic).await }).await.map_err(self.about(""))
    }

    pub async fn has(&self, name: &str) -> Result<bool> {
        let (own, name) = (self.clone(), name.to_owned());
        match self.store.clone() {
            Store::Disk => spawn_blocking(move || Ok(std::fs::symlink_metadata(own.url_of(&name)).is_ok())).await,
            store => spawn_io(async move { Ok(store.find(&own.key_of(&name), &own.traffic).await?.is_some()) }).await,
        }
    }

    pub async fn list(&self) -> Result<Vec<StoredFile>> {
        let root = self.url_of("");
        if matches!(self.store, Store::Disk) {
            return spawn_blocking(move || disk::list(&root).map_err(|error| error.about(root))).await;
        }
        let (mut files, mut start) = (Vec::new(), Start::Beginning);
        loop {
            checkpoint::pass().await;
            let request =
                PageRequest { root: self.key_of(""), prefix: String::new(), by_folder: false, start, allow_list: None };
            let own = self.clone();
            let page = spawn_request(async move { own.store.page(request, &own.traffic).await }).await;
            let page = page.map_err(|error| error.about(&root))?;
            for entry in page.entries.iter().filter(|entry| !entry.is_folder()) {
                files.push(StoredFile { name: entry.name.to_owned(), modified: entry.modified_nanos / 1_000_000 });
            }
            match page.next {
                Some(cursor) => start = Start::Next(cursor),
                None => return Ok(files),
            }
        }
    }

    /// Deletes files, if they are there. On the disk, the folders that this leaves empty go too.
    pub async fn remove(&self, names: &[String]) -> Result<()> {
        for names in names.chunks(DELETES_AT_ONCE) {
            let (own, names) = (self.clone(), names.to_vec());
            let removal = match self.store.clone() {
                Store::Disk => spawn_blocking(move || disk::remove(&own.url_of(""), &names)),
                Store::Remote(remote) => spawn_io(async move {
                    remote.delete(&Vec::from_iter(names.iter().map(|name| own.key_of(name))), &own.traffic).await
                }),
            };
            removal.await.map_err(|error| error.about(format_args!("cannot delete files in {}", self.url_of(""))))?;
        }
        Ok(())
    }

    /// Lets this server's next query see what has been written here.
    pub fn forget_listings(&self) {
        self.storage.listings.forget_overlapping(&self.folder);
    }
}
