//! A store in memory that counts its requests, and holds or breaks those that a test names.

use std::fmt;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use async_trait::async_trait;
use futures::stream::{BoxStream, TryStreamExt};
use object_store::list::PaginatedListOptions;
use object_store::memory::InMemory;
use object_store::path::Path;
use object_store::*;
use parquet::arrow::ArrowWriter;
use parquet::file::properties::WriterProperties;
use tokio::sync::watch;

use alula_core::storage::store::{Failure, ListReply, StoreClient, Version};

/// How a store falls short of S3.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Quirk {
    #[default]
    None,
    IgnoresOffsets,
    RefusesOffsets,
    Unordered,
    /// Each page is sorted, but the pages are not.
    OrderedWithinPages,
}

#[derive(Debug, Default)]
pub struct Traffic {
    /// Each request as `LIST prefix` or `GET path`. A page after the first is `LIST+ prefix`.
    pub requests: Vec<String>,
    /// 1,000 if not set.
    pub page_keys: Option<usize>,
    pub quirk: Quirk,
    /// So many of the next requests are told to slow down.
    pub throttle: usize,
    /// Requests that start with one of these wait until it is removed.
    pub hold: Vec<&'static str>,
    pub fail: Vec<&'static str>,
    pub panic: Vec<&'static str>,
    /// Requests that are waiting now.
    pub held: usize,
}

#[derive(Debug, Default)]
pub struct TestStore {
    objects: InMemory,
    traffic: watch::Sender<Traffic>,
}

impl TestStore {
    pub async fn put_parquet(&self, path: &str, batch: &RecordBatch, row_group_rows: usize) {
        let properties = WriterProperties::builder().set_max_row_group_row_count(Some(row_group_rows)).build();
        let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties)).unwrap();
        writer.write(batch).unwrap();
        self.objects.put(&Path::parse(path).unwrap(), writer.into_inner().unwrap().into()).await.unwrap();
    }

    /// A file with one column, `n`.
    pub async fn put_numbers(&self, path: &str, numbers: std::ops::Range<i64>, row_group_rows: usize) {
        let numbers: ArrayRef = Arc::new(Int64Array::from_iter_values(numbers));
        self.put_parquet(path, &RecordBatch::try_from_iter([("n", numbers)]).unwrap(), row_group_rows).await;
    }

    pub fn set(&self, change: impl FnOnce(&mut Traffic)) {
        self.traffic.send_modify(change);
    }

    pub async fn until(&self, condition: impl FnMut(&Traffic) -> bool) {
        self.traffic.subscribe().wait_for(condition).await.unwrap();
    }

    /// Counts the requests of one kind since the last call.
    pub fn take_count(&self, kind: &str) -> usize {
        let mut requests = Vec::new();
        self.set(|traffic| requests = std::mem::take(&mut traffic.requests));
        requests.iter().filter(|request| request.starts_with(kind)).count()
    }
}

async fn admit(traffic: watch::Sender<Traffic>, request: String) -> Result<()> {
    struct Held(watch::Sender<Traffic>);
    impl Drop for Held {
        fn drop(&mut self) {
            self.0.send_modify(|traffic| traffic.held -= 1);
        }
    }
    let names = |patterns: &[&str]| patterns.iter().any(|pattern| request.starts_with(pattern));
    traffic.send_modify(|traffic| traffic.requests.push(request.clone()));
    if names(&traffic.borrow().hold) {
        traffic.send_modify(|traffic| traffic.held += 1);
        let _held = Held(traffic.clone());
        traffic.subscribe().wait_for(|traffic| !names(&traffic.hold)).await.unwrap();
    }
    let (mut fails, mut panics, mut is_throttled) = (false, false, false);
    traffic.send_modify(|traffic| {
        (fails, panics, is_throttled) = (names(&traffic.fail), names(&traffic.panic), traffic.throttle > 0);
        traffic.throttle = traffic.throttle.saturating_sub(1);
    });
    assert!(!panics, "a planted panic");
    match (fails, is_throttled) {
        (true, _) => Err(reply(409, "a planted failure")),
        (_, true) => Err(reply(503, "slow down")),
        _ => Ok(()),
    }
}

fn reply(status: u16, message: &str) -> Error {
    Error::Generic { store: "test", source: Box::new(Failure::refusal(status, "", message)) }
}

#[async_trait]
impl StoreClient for TestStore {
    async fn list_page(&self, prefix: &str, options: PaginatedListOptions) -> Result<ListReply, Failure> {
        let is_first = options.offset.is_none() && options.page_token.is_none();
        admit(self.traffic.clone(), format!("LIST{} {prefix}", if is_first { "" } else { "+" })).await?;
        let Traffic { page_keys, quirk, .. } = *self.traffic.borrow();
        let page_keys = page_keys.unwrap_or(1000);
        if quirk == Quirk::RefusesOffsets && options.offset.is_some() {
            return Err(Failure::refusal(501, "", "no offsets"));
        }
        // A token holds the offset of its first request, and a position.
        let token = options.page_token.as_ref().and_then(|token| token.split_once(' '));
        let (start, offset) = token.map_or((0, options.offset.as_deref().unwrap_or_default()), |(index, offset)| {
            (index.parse().unwrap(), offset)
        });
        let folder = Path::parse(prefix.rsplit_once('/').unwrap_or_default().0).unwrap();
        let mut entries = Vec::new();
        for meta in self.objects.list(Some(&folder)).try_collect::<Vec<_>>().await? {
            let key = meta.location.to_string();
            let Some(rest) = key.strip_prefix(prefix).filter(|_| *key > *offset || quirk == Quirk::IgnoresOffsets)
            else {
                continue;
            };
            entries.push(match rest.find('/').filter(|_| options.delimiter.is_some()) {
                Some(slash) => (key[..=prefix.len() + slash].to_owned(), None),
                None => (key, Some(meta)),
            });
        }
        entries.dedup_by(|a, b| a.0 == b.0);
        if matches!(quirk, Quirk::Unordered | Quirk::OrderedWithinPages) {
            entries.sort_by_key(|(key, _)| BuildHasherDefault::<DefaultHasher>::new().hash_one(key));
        }
        let page_token = (start + page_keys < entries.len()).then(|| format!("{} {offset}", start + page_keys));
        let mut page: Vec<_> = entries.into_iter().skip(start).take(page_keys).collect();
        if quirk == Quirk::OrderedWithinPages {
            page.sort_by(|a, b| a.0.cmp(&b.0));
        }
        let mut listed = ListReply { objects: Vec::new(), folders: Vec::new(), token: page_token, is_truncated: None };
        for (key, meta) in page {
            match meta {
                Some(ObjectMeta { size, last_modified, e_tag, .. }) => {
                    let modified_nanos = last_modified.timestamp_nanos_opt().unwrap();
                    listed.objects.push((key, Version { size, modified_nanos, tag: e_tag.unwrap() }));
                }
                None => listed.folders.push(key),
            }
        }
        Ok(listed)
    }
}

impl fmt::Display for TestStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("TestStore")
    }
}

#[async_trait]
impl ObjectStore for TestStore {
    async fn get_opts(&self, location: &Path, options: GetOptions) -> Result<GetResult> {
        admit(self.traffic.clone(), format!("GET {location}")).await?;
        self.objects.get_opts(location, options).await
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        self.objects.list(prefix)
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.objects.list_with_delimiter(prefix).await
    }

    async fn put_opts(&self, location: &Path, payload: PutPayload, options: PutOptions) -> Result<PutResult> {
        self.objects.put_opts(location, payload, options).await
    }

    async fn put_multipart_opts(&self, path: &Path, options: PutMultipartOptions) -> Result<Box<dyn MultipartUpload>> {
        self.objects.put_multipart_opts(path, options).await
    }

    fn delete_stream(&self, locations: BoxStream<'static, Result<Path>>) -> BoxStream<'static, Result<Path>> {
        self.objects.delete_stream(locations)
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        self.objects.copy_opts(from, to, options).await
    }
}
