//! The real S3 client over a link in memory, with a clock that jumps: slow is slow, and only silence is a failure.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use async_trait::async_trait;
use axum::http::Response;
use bytes::Bytes;
use futures::stream;
use http_body::Frame;
use http_body_util::StreamBody;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpRequest, HttpResponse, HttpResponseBody, HttpService,
};
use object_store::{ClientConfigKey, ClientOptions, RetryConfig};
use parquet::file::reader::ChunkReader;
use tokio::sync::Semaphore;

use alula_core::config::{Config, Given};
use alula_core::error::{ErrorKind, Result};
use alula_core::storage::store::{Connector, for_s3_bucket};
use alula_core::storage::{FileKind, Location, RequestBound, TableUrls};
use alula_core::table::Lake;

/// A reply brings this much in each second.
const PIECE_BYTES: usize = 100_000;
const MEGABYTE: usize = 1_000_000;

/// A bucket with one file, `t/a.parquet`.
#[derive(Clone, Debug)]
struct Link {
    file: Bytes,
    /// So many replies flow at once, and the others are silent meanwhile.
    lanes: Arc<Semaphore>,
    /// Every reply falls silent for good after so many pieces.
    most_pieces: usize,
    /// The file has another ETag from this request on, and the store ignores `If-Match`.
    overwritten_at: usize,
    gets: Arc<AtomicUsize>,
    sent_bytes: Arc<AtomicUsize>,
}

impl Link {
    fn new(bytes: usize, lanes: usize) -> Self {
        let pattern: Vec<u8> = (0..251).collect();
        Self {
            file: Bytes::from(pattern.repeat(bytes / pattern.len() + 1)).slice(..bytes),
            lanes: Arc::new(Semaphore::new(lanes)),
            most_pieces: usize::MAX,
            overwritten_at: usize::MAX,
            gets: Arc::default(),
            sent_bytes: Arc::default(),
        }
    }

    fn listing(&self) -> String {
        let size = self.file.len();
        let about = format!("<Size>{size}</Size><LastModified>2024-01-01T00:00:00Z</LastModified><ETag>old</ETag>");
        format!("<ListBucketResult><Contents><Key>t/a.parquet</Key>{about}</Contents></ListBucketResult>")
    }

    async fn body(&self, range: Range<usize>) -> HttpResponseBody {
        let lane = Arc::clone(&self.lanes).acquire_owned().await.unwrap();
        let start = (self.clone(), self.file.slice(range), lane);
        let frames = stream::unfold(start, |(mut link, mut rest, lane)| async move {
            if rest.is_empty() {
                return None;
            }
            if link.most_pieces == 0 {
                std::future::pending::<()>().await;
            }
            link.most_pieces -= 1;
            tokio::time::sleep(Duration::from_secs(1)).await;
            let piece = rest.split_to(PIECE_BYTES.min(rest.len()));
            link.sent_bytes.fetch_add(piece.len(), Relaxed);
            Some((Ok::<_, HttpError>(Frame::data(piece)), (link, rest, lane)))
        });
        HttpResponseBody::new(StreamBody::new(frames))
    }

    /// Lists the bucket, downloads the file, and checks its bytes.
    async fn download(&self) -> Result<()> {
        let builder = AmazonS3Builder::new()
            .with_endpoint("http://127.0.0.1:1")
            .with_region("us-east-1")
            .with_access_key_id("test")
            .with_secret_access_key("test")
            .with_retry(RetryConfig { max_retries: 0, ..RetryConfig::default() })
            .with_http_connector(Connector(self.clone()));
        let lake = Lake::new(&Config::load(&Given::default()).unwrap());
        lake.storage.stores.mount("test", Arc::new(for_s3_bucket(builder, "test").build().unwrap()));
        let location = [Arc::new(Location::parse("s3://test/t/", "/".as_ref()).unwrap())];
        let mut files =
            TableUrls::new(&lake.storage, &location, FileKind::Parquet, &RequestBound::default().for_table())
                .files(None, true);
        let file = Arc::new(files.next().await?.unwrap().remove(0));
        let whole = 0..file.size();
        let bytes = file.download(vec![whole]).await?;
        assert!(bytes.get_bytes(0, self.file.len()).unwrap() == self.file, "the bytes differ");
        Ok(())
    }
}

impl HttpConnector for Link {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        assert_eq!(options.get_config_value(&ClientConfigKey::Timeout), None, "a whole request has no time limit");
        Ok(HttpClient::new(self.clone()))
    }
}

#[async_trait]
impl HttpService for Link {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let Some(range) = request.headers().get("range") else {
            return Ok(HttpResponse::new(self.listing().into()));
        };
        let (first, last) = range.to_str().unwrap().trim_start_matches("bytes=").split_once('-').unwrap();
        let range = first.parse::<usize>().unwrap()..last.parse::<usize>().unwrap() + 1;
        let tag = if self.gets.fetch_add(1, Relaxed) < self.overwritten_at { "old" } else { "new" };
        let content_range = format!("bytes {first}-{last}/{}", self.file.len());
        let length = range.len();
        let body = self.body(range).await;
        let head = Response::builder().status(206_u16).header("etag", tag).header("content-length", length);
        Ok(head.header("content-range", content_range).body(body).unwrap())
    }
}

#[tokio::test(start_paused = true)]
async fn parts_that_share_a_slow_link_take_their_time() {
    let link = Link::new(20 * MEGABYTE, 5);
    link.download().await.unwrap();
    assert_eq!(link.gets.load(Relaxed), 5);
}

#[tokio::test(start_paused = true)]
async fn parts_that_crowd_one_another_out_are_sent_fewer_at_a_time() {
    let link = Link::new(32 * MEGABYTE, 1);
    link.download().await.unwrap();
    // Eight parts of 40 s each. If all that wait kept asking, they would make about 40 requests.
    let gets = link.gets.load(Relaxed);
    assert!(gets < 32, "{gets} requests");
}

#[tokio::test(start_paused = true)]
async fn a_part_goes_on_where_it_broke_off_however_often() {
    let link = Link { most_pieces: 1, ..Link::new(3 * MEGABYTE, 1) };
    link.download().await.unwrap();
    assert_eq!((link.gets.load(Relaxed), link.sent_bytes.load(Relaxed)), (30, 3 * MEGABYTE));
}

#[tokio::test(start_paused = true)]
async fn a_part_does_not_go_on_in_another_version() {
    let link = Link { most_pieces: 1, overwritten_at: 1, ..Link::new(MEGABYTE, 1) };
    assert_eq!(link.download().await.unwrap_err().kind, ErrorKind::Changed);
}

#[tokio::test(start_paused = true)]
async fn a_store_that_stays_silent_fails_the_read() {
    for link in [Link::new(MEGABYTE, 0), Link { most_pieces: 0, ..Link::new(MEGABYTE, 1) }] {
        let error = link.download().await.unwrap_err();
        assert_eq!(error, ErrorKind::Unavailable.because("s3://test/t/a.parquet: nothing arrived for 30s"));
        assert!(link.gets.load(Relaxed) <= 3);
    }
}

#[test]
fn a_buckets_name_says_whether_it_is_a_directory_bucket() {
    // Only the settings are looked at: no client is built.
    let is_express = |shared: &AmazonS3Builder, name: &str| {
        for_s3_bucket(shared.clone(), name).get_config_value(&AmazonS3ConfigKey::S3Express).unwrap() == "true"
    };
    for shared in [AmazonS3Builder::new(), AmazonS3Builder::new().with_s3_express(true)] {
        assert!(is_express(&shared, "fast--use1-az4--x-s3"));
        assert!(!is_express(&shared, "ordinary"));
    }
    assert!(!is_express(&AmazonS3Builder::new().with_endpoint("http://127.0.0.1:1"), "fast--use1-az4--x-s3"));
}
