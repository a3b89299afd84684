//! A file that is being written. Nobody sees it before it is published.

use std::sync::Arc;

use bytes::Bytes;

use super::disk::HiddenFile;
use super::upload::PartedUpload;
use super::{Destination, IfPresent, Staging};
use crate::error::{Error, ErrorKind, Result};
use crate::runtime::spawn_blocking;
use crate::storage::store::Store;

pub struct NewFile {
    destination: Destination,
    pub name: String,
    staging: Arc<Staging>,
    body: Body,
    pub size: u64,
}

enum Body {
    /// Absent until the first bytes come.
    Disk(Option<HiddenFile>),
    Bucket(Box<PartedUpload>),
}

impl NewFile {
    pub fn new(destination: &Destination, name: String, staging: &Arc<Staging>) -> Self {
        let body = match &destination.store {
            Store::Disk => Body::Disk(None),
            Store::Remote(remote) => Body::Bucket(Box::new(PartedUpload::new(remote, destination, &name, staging))),
        };
        Self { destination: destination.clone(), name, staging: Arc::clone(staging), body, size: 0 }
    }

    pub async fn write(&mut self, bytes: Bytes) -> Result<()> {
        self.size += bytes.len() as u64;
        let written = match &mut self.body {
            Body::Bucket(upload) => upload.write(&bytes).await,
            Body::Disk(_) => self.on_disk(move |file| file.write(&bytes)).await,
        };
        written.map_err(self.destination.about(&self.name))
    }

    async fn on_disk(&mut self, step: impl FnOnce(&mut HiddenFile) -> Result<()> + Send + 'static) -> Result<()> {
        let Body::Disk(slot) = &mut self.body else { return Ok(()) };
        let (file, root, name) = (slot.take(), self.destination.url_of(""), self.name.clone());
        let work = move || {
            let mut file = file.map_or_else(|| HiddenFile::create(&root, &name), Ok)?;
            step(&mut file).map(|()| file)
        };
        *slot = Some(spawn_blocking(work).await?);
        Ok(())
    }

    /// For a name that no other file can have. The file is removed again unless the statement commits.
    pub async fn stage(mut self) -> Result<()> {
        self.flush().await?;
        self.staging.add_file(&self.destination, &self.name);
        self.publish(IfPresent::Replace).await
    }

    /// For a file whose appearance is the statement's commit.
    pub async fn commit(mut self, if_present: IfPresent) -> Result<()> {
        self.flush().await?;
        self.staging.begin_commit()?;
        self.publish(if_present).await
    }

    /// For a file that stays whatever becomes of the statement.
    pub async fn finish(mut self) -> Result<()> {
        self.flush().await?;
        self.publish(IfPresent::Replace).await
    }

    /// Does all that takes long, short of showing the file.
    async fn flush(&mut self) -> Result<()> {
        let flushed = match &mut self.body {
            Body::Bucket(upload) => upload.flush().await,
            Body::Disk(_) => self.on_disk(|file| file.sync()).await,
        };
        flushed.map_err(self.destination.about(&self.name))
    }

    async fn publish(self, if_present: IfPresent) -> Result<()> {
        let is_published = match self.body {
            Body::Bucket(upload) => upload.publish(self.size, if_present).await,
            Body::Disk(Some(file)) => spawn_blocking(move || file.publish(if_present)).await,
            Body::Disk(None) => Err(Error::internal("a file was published before it was flushed")),
        };
        match is_published.map_err(self.destination.about(&self.name))? {
            true => Ok(()),
            false => Err(self.destination.in_the_way(&self.name)),
        }
    }
}

impl Destination {
    pub fn in_the_way(&self, name: &str) -> Error {
        ErrorKind::Exists.because(format!("{} exists; add OVERWRITE to replace it", self.url_of(name)))
    }
}
