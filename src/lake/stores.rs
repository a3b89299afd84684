//! One client for each bucket, made when a query first needs it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::azure::MicrosoftAzureBuilder;
use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::local::LocalFileSystem;
use object_store::{ClientConfigKey, ObjectStore, RetryConfig};
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::location::Bucket;
use crate::error::{Error, ErrorKind, Result};
use crate::runtime::Task;

/// Made once, however many paths ask for it at the same time.
type Client = Arc<OnceCell<Arc<dyn ObjectStore>>>;

#[derive(Debug, Default)]
pub struct Stores(Mutex<HashMap<Bucket, Client>>);

impl Stores {
    pub(super) async fn get(&self, bucket: &Bucket) -> Result<Arc<dyn ObjectStore>> {
        let client = Arc::clone(self.0.lock().entry(bucket.clone()).or_default());
        // Making a client reads credential and certificate files. It serves later queries too, so it is in no scope.
        let make = || {
            let bucket = bucket.clone();
            Task::from(tokio::task::spawn_blocking(move || {
                connect(&bucket).map_err(|error| Error::invalid(error.to_string()))
            }))
        };
        client.get_or_try_init(make).await.cloned()
    }

    /// Serves `s3://name` from the given store.
    #[cfg(test)]
    pub fn mount(&self, name: &str, store: Arc<dyn ObjectStore>) {
        self.0.lock().insert(Bucket::S3(name.to_owned()), Arc::new(store.into()));
    }
}

fn connect(bucket: &Bucket) -> object_store::Result<Arc<dyn ObjectStore>> {
    // A person is waiting, so give up far sooner than the default three minutes.
    let retry = RetryConfig { max_retries: 6, retry_timeout: Duration::from_secs(30), ..RetryConfig::default() };
    Ok(match bucket {
        Bucket::Local => Arc::new(LocalFileSystem::new()),
        Bucket::S3(name) => {
            let mut builder = AmazonS3Builder::from_env().with_bucket_name(name).with_retry(retry);
            // Whoever names an http:// endpoint means it, as the AWS tools assume.
            let allow_http = AmazonS3ConfigKey::Client(ClientConfigKey::AllowHttp);
            let endpoints = [AmazonS3ConfigKey::Endpoint, AmazonS3ConfigKey::S3Endpoint];
            let is_plain = |key| builder.get_config_value(key).is_some_and(|url| url.starts_with("http://"));
            if endpoints.iter().any(is_plain) && std::env::var_os("AWS_ALLOW_HTTP").is_none() {
                builder = builder.with_config(allow_http, "true");
            }
            Arc::new(builder.build()?)
        }
        Bucket::Gcs(name) => {
            Arc::new(GoogleCloudStorageBuilder::from_env().with_bucket_name(name).with_retry(retry).build()?)
        }
        Bucket::Azure(name) => {
            Arc::new(MicrosoftAzureBuilder::from_env().with_container_name(name).with_retry(retry).build()?)
        }
    })
}

/// Says what a store's failure means for the query.
pub(super) fn store_error(error: object_store::Error) -> Error {
    use object_store::Error::{NotFound, PermissionDenied, Precondition, Unauthenticated};
    let detail = error.to_string();
    // A failed listing is always `Generic`, with the status only in its text.
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| detail.contains(phrase));
    match error {
        Precondition { .. } | NotFound { .. } => changed(),
        PermissionDenied { .. } | Unauthenticated { .. } => denied(),
        _ if says(&["403 Forbidden", "401 Unauthorized", "Permission denied"]) => denied(),
        _ if says(&["404 Not Found"]) => ErrorKind::NotFound.because("the bucket does not exist"),
        _ => ErrorKind::Unavailable.because(detail),
    }
}

pub(super) fn changed() -> Error {
    ErrorKind::Changed.because("the file was changed or deleted during the query; run it again")
}

pub(super) fn denied() -> Error {
    ErrorKind::Denied.because("access is denied; check the server's credentials and permissions")
}
