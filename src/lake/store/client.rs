//! Makes the client of a bucket from its cloud's usual variables.

use std::sync::Arc;

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::azure::MicrosoftAzureBuilder;
use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::list::PaginatedListStore;
use object_store::{ClientConfigKey, ObjectStore, RetryConfig};

use crate::error::{Error, Result};
use crate::lake::location::Bucket;

pub trait Client: ObjectStore + PaginatedListStore {}

impl<T: ObjectStore + PaginatedListStore> Client for T {}

/// Reads credential and certificate files, and sends nothing.
pub(super) fn build(bucket: &Bucket) -> Result<Arc<dyn Client>> {
    // Retrying is ours, so that a throttled request gives up its place while it waits, and a cut listing is retried too.
    let retry = RetryConfig { max_retries: 0, ..RetryConfig::default() };
    let invalid = |error: object_store::Error| Error::invalid(error.to_string());
    Ok(match bucket {
        Bucket::Local => return Err(Error::internal("the disk has no client")),
        Bucket::S3(name) => {
            let mut builder = AmazonS3Builder::from_env().with_bucket_name(name).with_retry(retry);
            // Whoever names an http:// endpoint means it, as the AWS tools assume.
            let allow_http = AmazonS3ConfigKey::Client(ClientConfigKey::AllowHttp);
            let endpoints = [AmazonS3ConfigKey::Endpoint, AmazonS3ConfigKey::S3Endpoint];
            let is_plain = |key| builder.get_config_value(key).is_some_and(|url| url.starts_with("http://"));
            if endpoints.iter().any(is_plain) && std::env::var_os("AWS_ALLOW_HTTP").is_none() {
                builder = builder.with_config(allow_http, "true");
            }
            Arc::new(builder.build().map_err(invalid)?)
        }
        Bucket::Gcs(name) => {
            let builder = GoogleCloudStorageBuilder::from_env().with_bucket_name(name).with_retry(retry);
            Arc::new(builder.build().map_err(invalid)?)
        }
        Bucket::Azure(name) => {
            let builder = MicrosoftAzureBuilder::from_env().with_container_name(name).with_retry(retry);
            Arc::new(builder.build().map_err(invalid)?)
        }
    })
}
