//! Requests to a bucket: bounded, counted, and retried with back-off.

use std::fmt;
use std::hash::{BuildHasher, RandomState};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use datafusion::physical_plan::metrics::Count;
use futures::future::{BoxFuture, FutureExt, Shared};
use object_store::list::{PaginatedListOptions, PaginatedListResult};
use object_store::path::Path;
use object_store::{GetOptions, ObjectMeta, ObjectStoreExt, PutMode, UpdateVersion};

use super::client::{self, Client};
use super::gate::Gate;
use super::{Cursor, Entry, Page, PageRequest, Start, Traffic, Version, changed, denied};
use crate::error::{Error, ErrorKind, Result};
use crate::lake::location::Bucket;
use crate::lake::names::split_folder;
use crate::lake::{Edition, Fetched};
use crate::runtime::Task;

/// A person is waiting: these are about 5 s of pauses, and about 25 s for a store that is there but busy.
const RETRIES: u32 = 7;
const THROTTLED_RETRIES: u32 = 16;
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(3);
/// No retry starts after requests that hung have taken this long.
const PATIENCE: Duration = Duration::from_secs(60);

pub struct Remote {
    client: Shared<BoxFuture<'static, Result<Arc<dyn Client>>>>,
    gate: Gate,
    /// S3 Express lists in no order, and takes only whole folders as a prefix.
    is_express: bool,
    /// Azure's order depends on the kind of account, which a client cannot see.
    is_azure: bool,
}

impl fmt::Debug for Remote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Remote")
    }
}

impl Remote {
    /// Starts to make the client. It serves all queries, so that is in no scope.
    pub(super) fn connect(bucket: &Bucket) -> Self {
        let owned = bucket.clone();
        Self::new(bucket, Task::from(tokio::task::spawn_blocking(move || client::build(&owned))))
    }

    pub(super) fn new(bucket: &Bucket, client: impl Future<Output = Result<Arc<dyn Client>>> + Send + 'static) -> Self {
        let is_express = matches!(bucket, Bucket::S3(name) if name.ends_with("--x-s3") || name.ends_with("--xa-s3"));
        let is_azure = matches!(bucket, Bucket::Azure(_));
        Self { client: client.boxed().shared(), gate: Gate::default(), is_express, is_azure }
    }

    /// Whether a listing is worth starting at an offset. Each reply is checked all the same.
    pub fn promises_order(&self) -> bool {
        !self.is_express && !self.is_azure
    }

    /// A store that refuses the request's offset gives an `Unsupported` error.
    pub(super) async fn page(&self, request: &PageRequest, traffic: &Traffic) -> Result<Page> {
        let PageRequest { root, prefix, by_folder, start, .. } = request;
        let sent_prefix = format!("{root}{}", if self.is_express { split_folder(prefix).0 } else { prefix });
        let mut options = PaginatedListOptions { delimiter: by_folder.then(|| "/".into()), ..Default::default() };
        match start {
            Start::After(name) => options.offset = Some(format!("{root}{name}")),
            Start::Next(Cursor::Token(token)) => options.page_token = Some(token.clone()),
            _ => {}
        }
        let client = self.client.clone().await?;
        let list = || client.list_paginated(Some(sent_prefix.as_str()).filter(|p| !p.is_empty()), options.clone());
        match self.send(traffic, &traffic.lists, list).await {
            Ok(reply) => Ok(to_page(reply, root, prefix)),
            Err(error) if options.offset.is_some() && matches!(status(&error), Some(400 | 405 | 501)) => {
                Err(ErrorKind::Unsupported.because("the store cannot list from an offset"))
            }
            Err(error) => Err(store_error(&error)),
        }
    }

    pub(super) async fn find(&self, key: &str, traffic: &Traffic) -> Result<Option<Version>> {
        let (client, path) = (self.client.clone().await?, path_of(key)?);
        match self.send(traffic, &traffic.gets, || client.head(&path)).await {
            // An empty object is a folder's marker.
            Ok(meta) => Ok(Some(as_entry("", &meta).version()).filter(|version| version.size > 0)),
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            Err(error) => Err(store_error(&error)),
        }
    }

    /// Fails unless the object still is the `listed` version.
    pub async fn read(&self, key: &str, listed: &Version, range: Range<u64>, traffic: &Traffic) -> Result<Bytes> {
        let (client, path) = (self.client.clone().await?, path_of(key)?);
        let if_match = Some(listed.tag.clone()).filter(|tag| !tag.is_empty());
        let options = GetOptions { range: Some(range.clone().into()), if_match, ..Default::default() };
        let get = || async {
            let reply = client.get_opts(&path, options.clone()).await?;
            // Not every store honours the condition.
            let tag = reply.meta.e_tag.as_deref().unwrap_or_default().trim_matches('"');
            let is_other = !tag.is_empty() && !listed.tag.is_empty() && tag != listed.tag.trim_matches('"');
            if is_other || reply.meta.size != listed.size {
                return Ok(None);
            }
            let bytes = reply.bytes().await?;
            if (bytes.len() as u64) < range.end - range.start {
                return Err(object_store::Error::Generic { store: "HTTP", source: "the reply was cut short".into() });
            }
            Ok(Some(bytes))
        };
        let bytes = self.send(traffic, &traffic.gets, get).await.map_err(|error| store_error(&error))?;
        bytes.inspect(|bytes| traffic.bytes.add(bytes.len())).ok_or_else(changed)
    }

    /// A whole object, unless it still has the `known` version.
    pub async fn fetch(&self, key: &str, known: Option<&UpdateVersion>, traffic: &Traffic) -> Result<Fetched> {
        let (client, path) = (self.client.clone().await?, path_of(key)?);
        let options = GetOptions { if_none_match: known.and_then(|known| known.e_tag.clone()), ..Default::default() };
        let get = || async {
            let reply = client.get_opts(&path, options.clone()).await?;
            let version = UpdateVersion { e_tag: reply.meta.e_tag.clone(), version: reply.meta.version.clone() };
            Ok(Fetched::New(reply.bytes().await?, Edition::Object(version)))
        };
        match self.send(traffic, &traffic.gets, get).await {
            Err(object_store::Error::NotModified { .. }) => Ok(Fetched::Unchanged),
            Err(error) if error.to_string().contains("NoSuchBucket") => Err(no_bucket()),
            Err(object_store::Error::NotFound { .. }) => Ok(Fetched::Absent),
            other => other.map_err(|error| store_error(&error)),
        }
    }

    /// Writes an object, and returns whether the condition held.
    pub async fn put(&self, key: &str, bytes: Bytes, condition: PutMode, traffic: &Traffic) -> Result<bool> {
        let (client, path) = (self.client.clone().await?, path_of(key)?);
        let put = || client.put_opts(&path, bytes.clone().into(), condition.clone().into());
        match self.send(traffic, &Count::new(), put).await {
            Ok(_) => Ok(true),
            Err(object_store::Error::Precondition { .. } | object_store::Error::AlreadyExists { .. }) => Ok(false),
            Err(object_store::Error::NotFound { .. }) => Err(no_bucket()),
            Err(error) => Err(store_error(&error)),
        }
    }

    async fn send<T, F>(&self, traffic: &Traffic, count: &Count, request: impl Fn() -> F) -> object_store::Result<T>
    where
        F: Future<Output = object_store::Result<T>>,
    {
        let _slot = traffic.slots.acquire().await;
        let (mut retries, mut spent) = (0, Duration::ZERO);
        loop {
            let pass = self.gate.enter().await;
            count.add(1);
            let sent = tokio::time::Instant::now();
            let error = match request().await {
                Ok(reply) => {
                    pass.succeeded();
                    return Ok(reply);
                }
                Err(error) => error,
            };
            spent += sent.elapsed();
            let allowed = allowed_retries(&error);
            if allowed == THROTTLED_RETRIES {
                pass.throttled()
            } else {
                drop(pass)
            }
            if retries >= allowed || spent > PATIENCE {
                return Err(error);
            }
            // At random, so that requests that failed together do not come back together.
            let share = 0.5 + (RandomState::new().hash_one(()) % 512) as f64 / 1024.0;
            tokio::time::sleep((FIRST_PAUSE * (1 << retries)).min(LONGEST_PAUSE).mul_f64(share)).await;
            retries += 1;
            traffic.retries.add(1);
        }
    }
}

fn path_of(key: &str) -> Result<Path> {
    Path::parse(key).map_err(|error| Error::invalid(error.to_string()))
}

fn as_entry<'a>(name: &'a str, meta: &'a ObjectMeta) -> Entry<'a> {
    let modified_nanos = meta.last_modified.timestamp_nanos_opt().unwrap_or_default();
    Entry { name, size: meta.size, modified_nanos, tag: meta.e_tag.as_deref().unwrap_or_default() }
}

fn to_page(PaginatedListResult { result, page_token }: PaginatedListResult, root: &str, prefix: &str) -> Page {
    let folders: Vec<_> = result.common_prefixes.iter().map(|folder| format!("{folder}/")).collect();
    let folders = folders.iter().filter_map(|key| Some(Entry { name: key.strip_prefix(root)?, ..Entry::default() }));
    // The library drops a marker's last slash, so where it belongs in the order is not known.
    let files = result.objects.iter().filter(|meta| meta.size > 0);
    let files = files.filter_map(|meta| Some(as_entry(meta.location.as_ref().strip_prefix(root)?, meta)));
    Page {
        was_ordered: files.clone().is_sorted_by_key(|file| file.name) && folders.clone().is_sorted_by_key(|f| f.name),
        entries: files
            .chain(folders)
            .filter(|entry| !entry.name.is_empty() && entry.name.starts_with(prefix))
            .collect(),
        keys: result.objects.len() + result.common_prefixes.len(),
        next: page_token.filter(|token| !token.is_empty()).map(Cursor::Token),
    }
}

/// The library gives a reply's status only in its error's text.
fn status(error: &object_store::Error) -> Option<u16> {
    error.to_string().split_once("non-2xx status code: ")?.1.get(..3)?.parse().ok()
}

fn allowed_retries(error: &object_store::Error) -> u32 {
    match status(error) {
        _ if !matches!(error, object_store::Error::Generic { .. }) => 0,
        Some(429 | 503) => THROTTLED_RETRIES,
        Some(408 | 500 | 502 | 504..) => RETRIES,
        Some(_) => 0,
        None if error.to_string().contains("redirect without LOCATION") => 0,
        // No reply, or one that was cut.
        None => RETRIES,
    }
}

/// Says what a store's failure means for the query.
fn store_error(error: &object_store::Error) -> Error {
    use object_store::Error::{InvalidPath, NotFound, PermissionDenied, Precondition, Unauthenticated};
    match (error, status(error)) {
        (Precondition { .. } | NotFound { .. }, _) | (_, Some(416)) => changed(),
        (PermissionDenied { .. } | Unauthenticated { .. }, _) | (_, Some(401 | 403)) => denied(),
        (InvalidPath { source }, _) => ErrorKind::BadData.because(format!("a key cannot be read; rename it: {source}")),
        (_, Some(404)) => no_bucket(),
        _ => ErrorKind::Unavailable.because(error.to_string()),
    }
}

fn no_bucket() -> Error {
    ErrorKind::NotFound.because("the bucket does not exist")
}
