//! Parquet footers: fetched with one request where they fit, and cached by the file's version.
//!
//! This file fetches and caches them. `decode` checks a footer against the limits and decodes it, and `contents` holds
//! the result. `types` chooses each column's Arrow type, and `trust` decides which statistics can be believed.

mod contents;
mod decode;
mod trust;
mod types;

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use arrow::datatypes::{Schema, SchemaRef};
use bytes::Bytes;
use futures::future::{BoxFuture, FutureExt, Shared, WeakShared};
use moka::sync::Cache;
use parking_lot::Mutex;
use parquet::file::FOOTER_SIZE;
use parquet::file::metadata::FooterTail;
use parquet::file::reader::ChunkReader;
use roaring::RoaringBitmap;

use crate::error::{Error, ErrorKind, Result};
use crate::format::task::{FileTask, Split};
use crate::runtime::{self, meter};
use crate::storage::store::Version;
use crate::storage::{DataFile, FileBytes};
pub use contents::Footer;
pub use trust::{NullCounts, has_whole_page_bounds};
pub use types::{map_leaves, name_apart, with_views};

const MAX_FOOTER_BYTES: u64 = 256 << 20;
const WAITING_TAIL_BYTES: usize = 16 << 10;
const RECENT_SCHEMAS: usize = 16;
const SET_ASIDE_BYTES: u64 = 64 << 20;
const SET_ASIDE_TIME: Duration = Duration::from_secs(2);
/// A disk has no round trip to save.
const LOCAL_TAIL_BYTES: u64 = 16 << 10;
/// What the cache's own entry and each column's Arrow field take, which the library's figure leaves out.
const ENTRY_BYTES: usize = 1024;
const FIELD_BYTES: usize = 384;

/// A file task whose footer has been read.
#[derive(Clone)]
pub struct OpenFile {
    pub task: FileTask,
    pub footer: Arc<Footer>,
    pub footer_bytes: u64,
    /// The end of the file, if it has just been downloaded for the footer. Of a small file that is all.
    pub tail: Option<FileBytes>,
    /// The positions of its deleted rows, if it has any.
    pub deleted: Option<Arc<RoaringBitmap>>,
}

impl OpenFile {
    /// For each row group, whether it is in the task's split. Each goes to the part that has least so far, so that the
    /// parts are alike in size, and a range of rows is spread over all.
    pub fn own_row_groups(&self) -> impl Iterator<Item = bool> {
        let Split { index: own, count: parts } = self.task.split;
        let mut sizes: BinaryHeap<_> = (0..parts).map(|part| Reverse((0_i64, part))).collect();
        self.footer.metadata().row_groups().iter().map(move |row_group| {
            let Some(mut least) = sizes.peek_mut().filter(|_| parts > 1) else { return true };
            let Reverse((size, part)) = &mut *least;
            *size = size.saturating_add(row_group.compressed_size());
            *part == own
        })
    }

    /// For a file that may wait long for its turn, among many: only a very small tail stays in memory with it.
    pub fn drop_large_tail(&mut self) {
        self.tail.take_if(|tail| tail.bytes_in_memory() > WAITING_TAIL_BYTES);
    }
}

type Key = (String, Version);
/// The end of a file, and the length of the footer in it.
type Tail = (Bytes, usize);
type Load = BoxFuture<'static, Result<Tail>>;

#[derive(Debug)]
pub struct FooterCache {
    footers: Cache<Key, (Arc<Footer>, u64)>,
    loads: Arc<Loads>,
    /// Small files that preparing a statement has fetched whole. Each goes to the first query that opens it.
    set_aside: Cache<Key, FileBytes>,
    /// The files of a table share one, which saves memory and makes comparing theirs a matter of pointers.
    recent_schemas: Mutex<VecDeque<SchemaRef>>,
}

/// Only the queries that wait for a load hold it, so it ends with the last of them.
type Loads = Mutex<HashMap<Key, WeakShared<Load>>>;

/// One of the queries that wait for a load.
struct LoadWaiter {
    loads: Arc<Loads>,
    key: Key,
    load: Option<Shared<Load>>,
}

impl LoadWaiter {
    async fn wait(self) -> Result<(Self, Tail)> {
        let tail = self.load.clone().ok_or_else(|| Error::internal("a footer's load is gone"))?.await?;
        Ok((self, tail))
    }
}

impl Drop for LoadWaiter {
    fn drop(&mut self) {
        self.load = None;
        let mut loads = self.loads.lock();
        if loads.get(&self.key).is_some_and(|load| load.upgrade().is_none()) {
            loads.remove(&self.key);
        }
    }
}

impl FooterCache {
    pub fn bytes(&self) -> u64 {
        self.footers.weighted_size() + self.set_aside.weighted_size()
    }

    pub fn new(bytes: u64) -> Self {
        let weigh = |(url, _): &Key, (footer, _): &(Arc<Footer>, u64)| {
            let fields = FIELD_BYTES * footer.parquet_schema().num_columns();
            (footer.metadata().memory_size() + fields + url.len() + ENTRY_BYTES).try_into().unwrap_or(u32::MAX)
        };
        let set_aside = Cache::builder().max_capacity(SET_ASIDE_BYTES).time_to_live(SET_ASIDE_TIME);
        let set_aside = set_aside.weigher(|_, file: &FileBytes| file.bytes_in_memory() as u32).build();
        let footers = Cache::builder().max_capacity(bytes).weigher(weigh).build();
        Self { footers, loads: Arc::default(), set_aside, recent_schemas: Mutex::default() }
    }

    fn share(&self, schema: Schema) -> SchemaRef {
        let mut recent = self.recent_schemas.lock();
        let known = recent.iter().position(|known| **known == schema).and_then(|index| recent.remove(index));
        let schema = known.unwrap_or_else(|| Arc::new(schema));
        recent.truncate(RECENT_SCHEMAS - 1);
        recent.push_front(Arc::clone(&schema));
        schema
    }

    pub fn set_aside(&self, OpenFile { task: FileTask { file, .. }, tail, .. }: &OpenFile) {
        if let Some(tail) = tail {
            self.set_aside.insert((file.url(), file.version.clone()), tail.clone());
        }
    }

    pub async fn open(&self, task: FileTask, tail_bytes: u64) -> Result<OpenFile> {
        let file = &task.file;
        let key = (file.url(), file.version.clone());
        if let Some((footer, footer_bytes)) = self.footers.get(&key) {
            let tail = self.set_aside.contains_key(&key).then(|| self.set_aside.remove(&key)).flatten();
            return Ok(OpenFile { task, footer, footer_bytes, tail, deleted: None });
        }
        if file.is_local() {
            let (tail, length) = fetch(file, LOCAL_TAIL_BYTES, |length| read_local_end(file, length)).await?;
            return self.keep(&key, task, &tail, length).map(|open| OpenFile { tail: None, ..open });
        }
        let waiter = self.join(key, file, tail_bytes);
        // The task holds the waiter, so that a stop ends the request at once. It then comes back, so that the load
        // can be found until the cache has the footer.
        let (waiter, (tail, length)) = runtime::spawn_io(waiter.wait()).await?;
        self.keep(&waiter.key, task, &tail, length)
    }

    fn join(&self, key: Key, file: &Arc<DataFile>, tail_bytes: u64) -> LoadWaiter {
        let mut loads = self.loads.lock();
        let load = loads.get(&key).and_then(WeakShared::upgrade).unwrap_or_else(|| {
            let file = Arc::clone(file);
            let load =
                async move { fetch(&file, tail_bytes, |end| file.request(file.size() - end..file.size())).await };
            let load = load.boxed().shared();
            loads.extend(load.downgrade().map(|load| (key.clone(), load)));
            load
        });
        LoadWaiter { loads: Arc::clone(&self.loads), key, load: Some(load) }
    }

    fn keep(&self, key: &Key, task: FileTask, tail: &Bytes, length: usize) -> Result<OpenFile> {
        let file = &task.file;
        let (footer, footer_bytes) = match self.footers.get(key) {
            Some(known) => known,
            None => {
                let bytes = &tail[tail.len() - length..tail.len() - FOOTER_SIZE];
                let footer = meter::apart(|| Footer::decode(bytes, |schema| self.share(schema)));
                let footer = footer.map_err(|error| match error.kind {
                    ErrorKind::BadData => file.damaged(error),
                    ErrorKind::Exhausted => error.about(file.url()),
                    _ => error,
                });
                let decoded = (Arc::new(footer?), length as u64);
                self.footers.insert(key.clone(), decoded.clone());
                decoded
            }
        };
        let tail = FileBytes::downloaded(file.size(), vec![(file.size() - tail.len() as u64, tail.clone())]);
        Ok(OpenFile { task, footer, footer_bytes, tail: Some(tail), deleted: None })
    }
}

async fn fetch<F>(file: &DataFile, first_bytes: u64, read_end: impl Fn(u64) -> F) -> Result<Tail>
where
    F: Future<Output = Result<Bytes>>,
{
    let end = read_end(first_bytes.min(file.size())).await?;
    let tail = end.last_chunk::<FOOTER_SIZE>().ok_or_else(|| file.damaged("it is too short to have a footer"))?;
    let tail = FooterTail::try_new(tail).map_err(|_| file.damaged("it has no footer; it may be truncated"))?;
    if tail.is_encrypted_footer() {
        return Err(ErrorKind::Unsupported.because(format!("{}: the file is encrypted", file.url())));
    }
    let length = tail.metadata_length() + FOOTER_SIZE;
    if length as u64 > file.size() {
        return Err(file.damaged("its footer claims to be longer than the file"));
    }
    if length as u64 > MAX_FOOTER_BYTES {
        let limit = MAX_FOOTER_BYTES >> 20;
        return Err(
            ErrorKind::Exhausted.because(format!("{}: the footer is over the limit of {limit} MiB", file.url()))
        );
    }
    Ok((if length > end.len() { read_end(length as u64).await? } else { end }, length))
}

async fn read_local_end(file: &Arc<DataFile>, length: u64) -> Result<Bytes> {
    let range = file.size() - length..file.size();
    let bytes = match file.open_cached(std::slice::from_ref(&range))? {
        Some(bytes) => bytes,
        None => file.download(vec![range.clone()]).await?,
    };
    let end = bytes.get_bytes(range.start, length as usize);
    file.verify(&bytes)?;
    end.map_err(|error| file.damaged(error))
}
