//! A scan's files, as their footers come in.

use std::collections::BTreeSet;
use std::collections::VecDeque;
use std::sync::Arc;

use futures::future::{BoxFuture, FutureExt};
use futures::stream::{FuturesUnordered, StreamExt, TryStreamExt};

use super::request::ScanRequest;
use crate::error::Result;
use crate::format::FileTask;
use crate::format::parquet::{ColumnMap, OpenFile, SMALL_FILE_BYTES};
use crate::runtime::checkpoint;
use crate::storage::{DataFile, QUERY_REQUESTS};
use crate::table::FileTasks;

/// Local footers are mostly in the kernel's cache, and each of the others takes a thread.
const LOCAL_FOOTERS: usize = 16;
/// Of small files that are fetched whole with their footers.
const BYTES_IN_FLIGHT: u64 = 64 << 20;

pub(super) struct Opener {
    request: Arc<ScanRequest>,
    listing: Option<FileTasks>,
    listed: VecDeque<FileTask>,
    opening: FuturesUnordered<BoxFuture<'static, Result<OpenFile>>>,
    /// How many footers are fetched at once.
    pub width: usize,
}

impl Opener {
    pub fn new(request: &Arc<ScanRequest>) -> Self {
        Self {
            request: Arc::clone(request),
            listing: Some(request.tasks()),
            listed: VecDeque::new(),
            opening: FuturesUnordered::new(),
            width: if request.limit.is_some() { 1 } else { QUERY_REQUESTS },
        }
    }

    /// Passes each page of files through `sift`, which returns those that must be opened.
    pub fn sift<F>(&mut self, sift: impl FnMut(Vec<FileTask>) -> F + Send + 'static)
    where
        F: Future<Output = Result<Vec<FileTask>>> + Send + 'static,
    {
        self.listing = self.listing.take().map(|listing| listing.and_then(sift).boxed());
    }

    pub async fn next(&mut self) -> Result<Option<(OpenFile, Arc<ColumnMap>)>> {
        let Some(open) = self.next_unmapped().await? else { return Ok(None) };
        map_columns(&self.request, &open).map(|columns| Some((open, columns)))
    }

    /// The file must go through `map_columns` before it is used.
    pub async fn next_unmapped(&mut self) -> Result<Option<OpenFile>> {
        let Self { request, listing, listed, opening, width } = self;
        let ScanRequest { snapshot, output, read, .. } = &**request;
        // Each footer in flight may bring a small file with it.
        let width = if read.budget.has_room() { *width } else { LOCAL_FOOTERS.min(*width) };
        let open = loop {
            checkpoint::pass().await;
            let wants_rows = output.parts.is_none() && !output.columns.is_empty();
            let has_room = |file: &DataFile, busy: usize| match file.is_local() {
                true => busy < width.min(LOCAL_FOOTERS),
                false => {
                    busy < width && (!wants_rows || busy as u64 * file.size().min(SMALL_FILE_BYTES) < BYTES_IN_FLIGHT)
                }
            };
            while let Some(task) = listed.pop_front_if(|task| has_room(&task.file, opening.len())) {
                let snapshot = Arc::clone(snapshot);
                opening.push(async move { snapshot.open(task, wants_rows).await }.boxed());
            }
            let wants_files = listing.is_some() && listed.is_empty() && opening.len() < width;
            tokio::select! {
                biased;
                page = async { listing.as_mut()?.next().await }, if wants_files => match page {
                    Some(files) => listed.extend(files?),
                    None => *listing = None,
                },
                Some(open) = opening.next() => break open?,
                else => return Ok(None),
            }
        };
        read.counters.files.add(usize::from(open.task.split.is_first()));
        Ok(Some(open))
    }
}

pub(super) fn map_columns(
    ScanRequest { snapshot, output, .. }: &ScanRequest,
    open: &OpenFile,
) -> Result<Arc<ColumnMap>> {
    // Each field of a struct names that column again.
    let columns = Vec::from_iter(BTreeSet::from_iter(output.columns.iter().copied()));
    snapshot.source.check_schema(open, &columns)?;
    output.map(snapshot, open).map(Arc::new)
}
