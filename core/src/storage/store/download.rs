//! One byte range of one version of an object. A try that breaks off leaves its bytes, and the next asks for the rest.

use std::ops::Range;

use bytes::Bytes;
use futures::TryStreamExt;
use object_store::path::Path;
use object_store::{Extensions, GetOptions, ObjectMeta};

use super::client::StoreClient;
use super::failure::{Failure, Retry};
use super::{Version, changed};

pub(super) struct Download {
    path: Path,
    object_size: u64,
    /// The listing's ETag, or else that of the first reply. Empty while there is none.
    tag: String,
    range: Range<u64>,
    received: Vec<u8>,
}

impl Download {
    pub fn new(path: Path, listed: &Version, range: Range<u64>) -> Self {
        Self { path, object_size: listed.size, tag: listed.tag.clone(), range, received: Vec::new() }
    }

    /// One try. It gives the whole range, once that has come.
    pub async fn resume(&mut self, client: &dyn StoreClient, extensions: Extensions) -> Result<Bytes, Failure> {
        let before = self.received.len();
        let outcome = self.receive(client, extensions).await;
        if self.missing_bytes() == 0 {
            return Ok(std::mem::take(&mut self.received).into());
        }
        // Without an ETag, nothing would show that the rest belongs to the same version.
        if self.tag.is_empty() {
            self.received.clear();
        }
        let failure = outcome.err().unwrap_or_else(|| Failure::new(Retry::Failed, "the reply was cut short"));
        Err(Failure { has_advanced: self.received.len() > before, ..failure })
    }

    fn missing_bytes(&self) -> usize {
        (self.range.end - self.range.start) as usize - self.received.len()
    }

    async fn receive(&mut self, client: &dyn StoreClient, extensions: Extensions) -> Result<(), Failure> {
        let rest = self.range.start + self.received.len() as u64..self.range.end;
        let if_match = if self.tag.is_empty() { None } else { Some(self.tag.clone()) };
        let options = GetOptions { range: Some(rest.into()), if_match, extensions, ..GetOptions::default() };
        let reply = client.get_opts(&self.path, options).await?;
        self.check_version(&reply.meta)?;
        self.received.reserve_exact(self.missing_bytes());
        let mut pieces = reply.into_stream();
        while let Some(piece) = pieces.try_next().await? {
            if piece.len() > self.missing_bytes() {
                self.received.clear();
                return Err(Failure::new(Retry::Never, "the store sent more than the range that was asked for"));
            }
            self.received.extend_from_slice(&piece);
        }
        Ok(())
    }

    /// Not every store honours `If-Match`.
    fn check_version(&mut self, sent: &ObjectMeta) -> Result<(), Failure> {
        let tag = sent.e_tag.as_deref().unwrap_or_default();
        if self.tag.is_empty() {
            tag.clone_into(&mut self.tag);
        }
        let is_other = !tag.is_empty() && tag.trim_matches('"') != self.tag.trim_matches('"');
        if is_other || sent.size != self.object_size { Err(changed().into()) } else { Ok(()) }
    }
}
