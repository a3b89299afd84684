//! The files in a large checkpoint. Planning does not wait for them: a scan gets them as they are decoded.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, OnceLock};

use futures::channel::mpsc;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};

use super::actions::{Actions, AddedFile, LargePart};
use super::statistics::Page;
use crate::error::Result;
use crate::messages::Delete;
use crate::runtime;
use crate::table::versioned::MetadataReader;

const PARTS_AT_ONCE: usize = 16;

#[derive(Default)]
pub(super) struct LargeCheckpoint {
    parts: Vec<LargePart>,
    /// The paths that later commits have added again, and the files that they have removed.
    added: HashSet<Arc<str>>,
    removed: HashMap<String, Vec<Option<Delete>>>,
    /// Its files that still count, once a statement has read them all.
    pages: OnceLock<Vec<Arc<Page>>>,
}

impl LargeCheckpoint {
    pub fn add_part(&mut self, part: Option<LargePart>) {
        self.parts.extend(part);
    }

    pub fn note_added(&mut self, files: &[Arc<AddedFile>]) {
        if !self.parts.is_empty() {
            self.added.extend(files.iter().map(|file| Arc::clone(&file.path)));
        }
    }

    pub fn note_removed(&mut self, path: &str, vector: &Option<Delete>) {
        if !self.parts.is_empty() {
            self.removed.entry(path.to_owned()).or_default().push(vector.clone());
        }
    }

    fn is_superseded(&self, file: &AddedFile) -> bool {
        let vectors = self.removed.get(&*file.path).map_or(&[][..], Vec::as_slice);
        self.added.contains(&file.path) || vectors.iter().any(|vector| vector.as_ref() == file.vector.as_deref())
    }

    /// At most so many files.
    pub fn rows(&self) -> u64 {
        self.parts.iter().map(|part| part.rows).fold(0, u64::saturating_add)
    }

    /// `None` until they have been read.
    pub fn pages(&self) -> Option<&[Arc<Page>]> {
        if self.parts.is_empty() { Some(&[]) } else { self.pages.get().map(Vec::as_slice) }
    }

    pub fn stream(self: &Arc<Self>, reader: &Arc<MetadataReader>) -> BoxStream<'static, Result<Arc<Page>>> {
        if let Some(pages) = self.pages() {
            return stream::iter(Vec::from(pages)).map(Ok).boxed();
        }
        let (checkpoint, reader) = (Arc::clone(self), Arc::clone(reader));
        let start = async move {
            // All pages are kept anyway, so the reading need not wait for the scan.
            let (sender, pages) = mpsc::unbounded();
            let reading = runtime::spawn(checkpoint.read(reader, sender));
            pages.map(Ok).chain(stream::once(reading).try_filter_map(async |()| Ok(None)))
        };
        stream::once(start).flatten().boxed()
    }

    async fn read(
        self: Arc<Self>,
        reader: Arc<MetadataReader>,
        sender: mpsc::UnboundedSender<Arc<Page>>,
    ) -> Result<()> {
        let read_part = |position: usize| {
            let (checkpoint, reader, sender) = (Arc::clone(&self), Arc::clone(&reader), sender.clone());
            runtime::spawn(async move {
                let mut pages = Vec::new();
                let take = |Actions { mut added, .. }| {
                    added.retain(|file| !checkpoint.is_superseded(file));
                    let page = Arc::new(Page::new(added));
                    // A scan that has ended is about to stop this task too.
                    _ = sender.unbounded_send(Arc::clone(&page));
                    pages.push(page);
                };
                checkpoint.parts[position].read(&reader, take).await?;
                Ok(pages)
            })
        };
        let pages = stream::iter(0..self.parts.len()).map(read_part).buffered(PARTS_AT_ONCE).try_concat().await?;
        self.pages.get_or_init(|| pages);
        Ok(())
    }
}
