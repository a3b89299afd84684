//! One query's way through one URL.
//!
//! The first page is listed flat: for most URLs that is all, and otherwise it shows the `Shape` of the rest. That is
//! then listed flat too, or by folder: the folders are named, pruned, and the neighbours among those that are left
//! are listed as one key range.

use std::ops::Range;
use std::sync::Arc;

use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};

use super::files::{Found, Outlet};
use super::ranges::{Landmarks, Span};
use super::sequence::Reader;
use super::shape::Shape;
use super::splitter::shared_bytes;
use super::{FolderFilter, Head, TableUrl};
use crate::error::Result;
use crate::runtime::checkpoint;
use crate::storage::names::{is_hidden_folder, refuse_table_formats};
use crate::storage::store::{Entries, QUERY_REQUESTS};

/// A network file system gains from reading some folders at once, and each takes a thread.
const DISK_FOLDERS: usize = 16;
/// Where there are no offsets, this many folders are listed one by one, however small they are.
const SPARE_FOLDERS: usize = 12;
/// How many folders are judged between two checkpoints.
const JUDGED_AT_ONCE: usize = 1024;

pub(super) async fn walk(source: &Arc<TableUrl>, filter: Option<&dyn FolderFilter>, outlet: &Outlet) -> Result<()> {
    let listing = &source.listing;
    let Head { entries: head, rest } = listing.head(&source.traffic).await?;
    outlet.send(Found { is_head: true, has_more: rest.is_some(), ..Found::among(source, &head, |_| true)? }).await;
    let Some(rest) = rest else {
        return Ok(());
    };
    outlet.until_more_is_wanted().await;

    let location = &listing.location;
    let prunes = |depth, name: &str| {
        is_hidden_folder(name)
            || location.glob.as_ref().is_some_and(|glob| glob.narrows(depth))
            || filter.is_some_and(|filter| filter.uses(name))
    };
    let walk = Walk { source, filter, outlet, shape: Shape::of(&head, rest.page_keys(), prunes), head };
    let stem = location.stem().to_owned();
    if listing.is_disk() {
        walk.open_folder(stem, 0, DISK_FOLDERS).await
    } else if !rest.is_complete() && walk.shape.is_worth_naming_folders(listing.is_ordered()) {
        walk.open_folder(stem, 0, QUERY_REQUESTS).await
    } else {
        walk.pass_on(rest, |_| true).await
    }
}

struct Walk<'a> {
    source: &'a Arc<TableUrl>,
    filter: Option<&'a dyn FolderFilter>,
    outlet: &'a Outlet,
    /// Its files have been passed on.
    head: Arc<Entries>,
    shape: Shape,
}

impl Walk<'_> {
    async fn pass_on(&self, mut reader: Reader, is_wanted: impl Fn(&str) -> bool) -> Result<()> {
        while let Some(entries) = reader.next().await? {
            self.send(&entries, &is_wanted).await?;
        }
        Ok(())
    }

    async fn send(&self, entries: &Arc<Entries>, is_wanted: impl Fn(&str) -> bool) -> Result<()> {
        checkpoint::pass().await;
        let found = Found::among(self.source, entries, |name| !self.head.contains(name) && is_wanted(name))?;
        self.outlet.send(found).await;
        Ok(())
    }

    /// Lists a folder's files and names its subfolders, which are at `depth`. `width` of those are listed at once.
    fn open_folder(&self, prefix: String, depth: usize, width: usize) -> BoxFuture<'_, Result<()>> {
        let TableUrl { listing, traffic, .. } = &**self.source;
        async move {
            let (mut reader, mut folders) = (listing.read_prefix(&prefix, true, traffic), Vec::new());
            while let Some(entries) = reader.next().await? {
                for folder in entries.iter().filter(|entry| entry.is_folder()) {
                    listing.refuse_log(folder.name, traffic).await?;
                    folders.push(folder.name.to_owned());
                }
                self.send(&entries, |_| true).await?;
            }
            folders.sort();
            let kept = self.choose(&folders).await?;
            let folders = &folders;
            if listing.is_disk() || self.shape.is_worth_opening(depth, kept.len()) {
                let folder_width = (width / kept.len().max(1)).max(1);
                let open = move |index: usize| self.open_folder(folders[index].clone(), depth + 1, folder_width);
                return stream::iter(kept).map(Ok).try_for_each_concurrent(width, open).await;
            }
            let list = |run: Range<usize>| self.list_run(folders, &kept[run], depth);
            stream::iter(self.runs(&kept, depth)).map(Ok).try_for_each_concurrent(width.max(SPARE_FOLDERS), list).await
        }
        .boxed()
    }

    /// The positions of the folders that may hold wanted files, beyond those of the first page.
    async fn choose(&self, folders: &[String]) -> Result<Vec<usize>> {
        let listing = &self.source.listing;
        let reach = self.head.last_name().filter(|_| listing.is_ordered()).unwrap_or_default();
        let is_done = |folder: &str| folder < reach && !reach.starts_with(folder);
        let mut kept = Vec::new();
        for start in (0..folders.len()).step_by(JUDGED_AT_ONCE) {
            checkpoint::pass().await;
            let indices = start..folders.len().min(start + JUDGED_AT_ONCE);
            let is_open =
                |index: &usize| !is_done(&folders[*index]) && listing.location.may_hold_data(&folders[*index]);
            let indices: Vec<_> = indices.filter(is_open).collect();
            let verdicts = self.source.keep(self.filter, indices.iter().map(|index| folders[*index].as_str()))?;
            kept.extend(indices.into_iter().zip(verdicts).filter_map(|(index, keep)| keep.then_some(index)));
        }
        Ok(kept)
    }

    /// Groups kept folders that are cheaper to list together, with what lies between them, than apart.
    fn runs(&self, kept: &[usize], depth: usize) -> Vec<Range<usize>> {
        let per_page = self.shape.folders_per_page(depth);
        let farthest = match (kept.first(), kept.last()) {
            _ if self.source.listing.is_ordered() => per_page.max(1),
            (Some(first), Some(last)) if kept.len() > SPARE_FOLDERS + 2 * (last - first) / per_page.max(1) => {
                usize::MAX
            }
            _ => 0,
        };
        let lengths = kept.chunk_by(|a, b| b - a <= farthest).map(<[usize]>::len);
        lengths.scan(0, |end, length| Some(std::mem::replace(end, *end + length)..*end)).collect()
    }

    async fn list_run(&self, folders: &[String], run: &[usize], depth: usize) -> Result<()> {
        let TableUrl { listing, traffic, .. } = &**self.source;
        let spanned = &folders[run[0]..=run[run.len() - 1]];
        let [first, .., last] = spanned else {
            return self.pass_on(listing.read_prefix(&spanned[0], false, traffic), |_| true).await;
        };
        let prefix = first[..first.floor_char_boundary(shared_bytes(first, last))].to_owned();
        // `0` is the character after the slash.
        let range = Some((first.clone(), format!("{}0", last.trim_end_matches('/'))));
        let landmarks = Landmarks { folders: spanned.to_vec(), per_page: self.shape.folders_per_page(depth) };
        let is_in_run = |name: &str| {
            let after = run.partition_point(|index| *folders[*index] <= *name);
            after > 0 && name.starts_with(&folders[run[after - 1]])
        };
        self.pass_on(listing.read(Span { prefix, by_folder: false, range }, landmarks, traffic), is_in_run).await
    }
}

impl Found {
    fn among(source: &Arc<TableUrl>, entries: &Arc<Entries>, is_wanted: impl Fn(&str) -> bool) -> Result<Self> {
        let mut files = Vec::new();
        for (index, entry) in entries.iter().enumerate() {
            refuse_table_formats(entry.name)?;
            // The URL of a file is read whatever its name.
            let is_data = || !entry.is_folder() && source.listing.location.is_data_file(entry.name, source.kind);
            if entry.name.is_empty() || (is_wanted(entry.name) && is_data()) {
                files.push(index);
            }
        }
        Ok(Self { source: Arc::clone(source), entries: Arc::clone(entries), files, is_head: false, has_more: false })
    }
}
