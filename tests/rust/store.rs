//! A store in memory that counts its requests, and holds or breaks those that a test names.

use std::fmt;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use async_trait::async_trait;
use futures::stream::{self, BoxStream, StreamExt};
use object_store::memory::InMemory;
use object_store::path::Path;
use object_store::*;
use parquet::arrow::ArrowWriter;
use parquet::file::properties::WriterProperties;
use tokio::sync::watch;

#[derive(Debug, Default)]
pub struct Traffic {
    /// Each request as `LIST prefix` or `GET path`. A listing ends with a request `END prefix`.
    pub requests: Vec<String>,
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
        self.objects.put(&path.into(), writer.into_inner().unwrap().into()).await.unwrap();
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
    let (fails, panics) = (names(&traffic.borrow().fail), names(&traffic.borrow().panic));
    assert!(!panics, "a planted panic");
    if fails { Err(Error::Generic { store: "test", source: "a planted failure".into() }) } else { Ok(()) }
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
        let gate = |kind| {
            let admitted = admit(self.traffic.clone(), format!("{kind} {}", prefix.unwrap()));
            stream::once(admitted).filter_map(|admitted| async { admitted.err().map(Err) })
        };
        gate("LIST").chain(self.objects.list(prefix)).chain(gate("END")).boxed()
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
