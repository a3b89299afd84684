//! The client of a bucket whose credentials a catalog hands out, for one table and for a short time.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use async_trait::async_trait;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey, AwsCredential};
use object_store::azure::{AzureCredential, MicrosoftAzureBuilder};
use object_store::client::{HttpClient, HttpConnector};
use object_store::gcp::{GcpCredential, GoogleCloudStorageBuilder};
use object_store::{ClientOptions, CredentialProvider};

use super::Service;
use super::client::{StoreClient, invalid, no_retries};
use super::failure::Failure;
use crate::error::{Error, ErrorKind, Result};
use crate::storage::location::Bucket;

/// Credentials, and where they are valid. What is absent comes from the cloud's usual variables.
#[derive(Clone)]
pub enum Grant {
    S3 { credential: Arc<AwsCredential>, endpoint: Option<String>, region: Option<String> },
    Gcs { credential: Arc<GcpCredential>, endpoint: Option<String> },
    Azure { credential: Arc<AzureCredential>, account: String },
}

#[async_trait]
pub trait Vendor: Send + Sync + 'static {
    /// Asked before each request. It renews the credentials in time.
    async fn grant(&self) -> Result<Grant>;

    fn service(&self) -> &Service;
}

pub(super) async fn build(bucket: Bucket, vendor: Arc<dyn Vendor>) -> Result<Arc<dyn StoreClient>> {
    let connector = SharedConnector(vendor.service().http().await?.clone());
    Ok(match (bucket, vendor.grant().await?) {
        (Bucket::S3(name), Grant::S3 { endpoint, region, .. }) => {
            let mut builder = AmazonS3Builder::from_env().with_bucket_name(name).with_s3_express(false);
            if let Some(endpoint) = endpoint {
                let endpoint = endpoint.trim_end_matches('/');
                builder = builder.with_config(AmazonS3ConfigKey::S3Endpoint, endpoint);
                builder = builder.with_virtual_hosted_style_request(false);
            }
            if let Some(region) = region {
                builder = builder.with_region(region);
            }
            let builder = builder.with_skip_signature(false).with_credentials(Vended::from(vendor));
            Arc::new(builder.with_retry(no_retries()).with_http_connector(connector).build().map_err(invalid)?)
        }
        (Bucket::Gcs(name), Grant::Gcs { endpoint, .. }) => {
            let mut builder = GoogleCloudStorageBuilder::from_env().with_bucket_name(name);
            if let Some(endpoint) = endpoint {
                builder = builder.with_base_url(endpoint.trim_end_matches('/'));
            }
            let builder = builder.with_skip_signature(false).with_credentials(Vended::from(vendor));
            Arc::new(builder.with_retry(no_retries()).with_http_connector(connector).build().map_err(invalid)?)
        }
        (Bucket::Azure(name), Grant::Azure { account, .. }) => {
            let builder = MicrosoftAzureBuilder::from_env().with_container_name(name).with_account(account);
            let builder = builder.with_skip_signature(false).with_credentials(Vended::from(vendor));
            Arc::new(builder.with_retry(no_retries()).with_http_connector(connector).build().map_err(invalid)?)
        }
        _ => return Err(of_another_cloud()),
    })
}

fn of_another_cloud() -> Error {
    ErrorKind::Changed.because("the table has moved to another cloud; run the query again")
}

/// With it, a client costs no connections of its own, and can be made for one query.
#[derive(Debug)]
struct SharedConnector(HttpClient);

impl HttpConnector for SharedConnector {
    fn connect(&self, _options: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(self.0.clone())
    }
}

/// One cloud's kind of credential.
trait Granted: Send + Sync + 'static {
    fn of(grant: Grant) -> Option<Arc<Self>>;
}

impl Granted for AwsCredential {
    fn of(grant: Grant) -> Option<Arc<Self>> {
        if let Grant::S3 { credential, .. } = grant { Some(credential) } else { None }
    }
}

impl Granted for GcpCredential {
    fn of(grant: Grant) -> Option<Arc<Self>> {
        if let Grant::Gcs { credential, .. } = grant { Some(credential) } else { None }
    }
}

impl Granted for AzureCredential {
    fn of(grant: Grant) -> Option<Arc<Self>> {
        if let Grant::Azure { credential, .. } = grant { Some(credential) } else { None }
    }
}

struct Vended<T>(Arc<dyn Vendor>, PhantomData<T>);

impl<T> Vended<T> {
    fn from(vendor: Arc<dyn Vendor>) -> Arc<Self> {
        Arc::new(Self(vendor, PhantomData))
    }
}

impl<T> fmt::Debug for Vended<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Vended")
    }
}

#[async_trait]
impl<T: Granted> CredentialProvider for Vended<T> {
    type Credential = T;

    async fn get_credential(&self) -> object_store::Result<Arc<T>> {
        let credential = self.0.grant().await.and_then(|grant| T::of(grant).ok_or_else(of_another_cloud));
        credential
            .map_err(|error| object_store::Error::Generic { store: "catalog", source: Failure::from(error).into() })
    }
}
