//! Finds a table's files. All its paths are listed at once, and each file is passed on as soon as it is found.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use futures::{StreamExt, TryStreamExt, stream};
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt};
use tokio::sync::{Mutex, mpsc};

use super::location::Bucket;
use super::stores::store_error;
use super::{DataFile, Lake, Location};
use crate::error::{Error, ErrorKind, Result};
use crate::runtime::{self, Task};

/// How many of a table's paths are listed at once.
const CONCURRENT_PATHS: usize = 64;
/// How far the listing may run ahead of its readers. A satisfied `LIMIT` thereby stops it.
const FILES_AHEAD: usize = 4096;
const PARQUET_EXTENSIONS: [&str; 4] = ["parquet", "parq", "pqt", "pq"];

/// One query's view of a table's files. Every scan of the table in that query sees the same files in the same order.
pub struct Listing {
    found: parking_lot::Mutex<Vec<Arc<DataFile>>>,
    source: Mutex<Source>,
    listed_bytes: Arc<AtomicU64>,
}

struct Source {
    files: mpsc::Receiver<Arc<DataFile>>,
    lister: Task<()>,
    end: Option<Result<()>>,
    /// Kept only where paths might overlap.
    seen: Option<HashSet<String>>,
}

/// Where the lister puts what it finds.
struct Found {
    files: mpsc::Sender<Arc<DataFile>>,
    bytes: Arc<AtomicU64>,
}

impl Listing {
    pub(super) fn start(lake: Arc<Lake>, locations: Arc<[Location]>) -> Self {
        let (sender, files) = mpsc::channel(FILES_AHEAD);
        let seen = (locations.len() > 1).then(HashSet::new);
        let listed_bytes = Arc::<AtomicU64>::default();
        let sender = Found { files: sender, bytes: Arc::clone(&listed_bytes) };
        let lister = runtime::spawn_io(async move {
            let (lake, locations, sender) = (&lake, &locations, &sender);
            let list = |index: usize| async move {
                let location = &locations[index];
                list_location(lake, location, sender).await.map_err(|error| error.about(location))
            };
            stream::iter(0..locations.len()).map(Ok).try_for_each_concurrent(CONCURRENT_PATHS, list).await
        });
        Self {
            found: parking_lot::Mutex::default(),
            source: Mutex::new(Source { files, lister, end: None, seen }),
            listed_bytes,
        }
    }

    /// The size of the files listed so far, including those that no reader has asked for yet.
    pub fn listed_bytes(&self) -> u64 {
        self.listed_bytes.load(Relaxed)
    }

    /// The file at `position`, once it has been found, or `None` if the listing ends before it.
    pub async fn file(&self, position: usize) -> Result<Option<Arc<DataFile>>> {
        let known = || self.found.lock().get(position).cloned();
        if let Some(file) = known() {
            return Ok(Some(file));
        }
        let source = &mut *self.source.lock().await;
        loop {
            if let Some(file) = known() {
                return Ok(Some(file));
            }
            if let Some(end) = &source.end {
                return end.clone().map(|()| None);
            }
            match source.files.recv().await {
                Some(file) if source.seen.as_mut().is_some_and(|seen| !seen.insert(file.url())) => {}
                Some(file) => self.found.lock().push(file),
                None => source.end = Some((&mut source.lister).await),
            }
        }
    }
}

async fn list_location(lake: &Lake, location: &Location, found: &Found) -> Result<()> {
    let store = lake.stores.get(&location.bucket).await?;
    let send = |meta: ObjectMeta| async {
        found.bytes.fetch_add(meta.size, Relaxed);
        // The receiver outlives this task, which it owns.
        let _ = found.files.send(Arc::new(DataFile::new(location.bucket.clone(), Arc::clone(&store), meta))).await;
    };
    // A URL does not say whether it is a file or a folder, so try the likelier first.
    let named_like_file = location.root.extension().is_some_and(is_parquet_extension);
    let try_file_first = !location.is_folder && (named_like_file || location.bucket == Bucket::Local);
    if try_file_first && let Some(meta) = as_file(&store, location).await? {
        send(meta).await;
        return Ok(());
    }
    let mut exists = false;
    let mut objects = store.list(Some(&location.root));
    while let Some(meta) = objects.try_next().await.map_err(store_error)? {
        exists = true;
        if is_data_file(location, &meta)? {
            send(meta).await;
        }
    }
    if exists {
        return Ok(());
    }
    if !try_file_first
        && !location.is_folder
        && let Some(meta) = as_file(&store, location).await?
    {
        send(meta).await;
        return Ok(());
    }
    if location.bucket == Bucket::Local
        && tokio::fs::try_exists(location.bucket.url_of(&location.root)).await.unwrap_or(false)
    {
        return Ok(());
    }
    Err(ErrorKind::NotFound.because("no such file or folder"))
}

async fn as_file(store: &Arc<dyn ObjectStore>, location: &Location) -> Result<Option<ObjectMeta>> {
    match store.head(&location.root).await {
        // An empty object is a folder's marker.
        Ok(meta) if meta.size == 0 && location.bucket != Bucket::Local => Ok(None),
        Ok(meta) => Ok(Some(meta)),
        Err(object_store::Error::NotFound { .. }) => Ok(None),
        Err(error) => Err(store_error(error)),
    }
}

fn is_parquet_extension(extension: &str) -> bool {
    PARQUET_EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known))
}

/// Tells data from the markers, checksums and unfinished output that writers leave beside it.
fn is_data_file(location: &Location, meta: &ObjectMeta) -> Result<bool> {
    let relative = meta.location.as_ref().strip_prefix(location.root.as_ref()).unwrap_or_default();
    let relative = relative.trim_start_matches('/');
    let (folders, name) = relative.rsplit_once('/').unwrap_or(("", relative));
    if folders.split('/').any(|folder| folder == "_delta_log") {
        return Err(table_format("a Delta Lake"));
    }
    if folders.rsplit('/').next() == Some("metadata") && name.ends_with(".metadata.json") {
        return Err(table_format("an Iceberg"));
    }
    let is_hidden = |name: &str| name.starts_with(['.', '_']);
    let hidden = is_hidden(name) || folders.split('/').any(|folder| is_hidden(folder) && !folder.contains('='));
    let extension = name.rsplit_once('.').map(|(_, extension)| extension);
    let is_parquet = extension.is_none_or(|found| is_parquet_extension(found) || location.names_extension(found));
    Ok(meta.size > 0 && !hidden && is_parquet && !name.ends_with("_$folder$") && location.selects(relative))
}

fn table_format(name: &str) -> Error {
    ErrorKind::Unsupported.because(format!("this is {name} table; reading its files alone would return deleted rows"))
}
