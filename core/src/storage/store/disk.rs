//! Lists local folders, on threads that may wait for a disk.

use std::fs::{self, DirEntry, Metadata, ReadDir};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;

use super::{Cursor, ListEntry, ListPage, PageRequest, Start, Traffic, Version, changed, denied};
use crate::error::{Error, ErrorKind, Result};
use crate::runtime::{self, checkpoint};
use crate::storage::allow_list::AllowList;
use crate::storage::names::{has_parquet_extension, split_folder};

/// A little more than quick schema inference reads, since every query pays for the first page.
const PAGE_ENTRIES: usize = 320;

/// The rest of a folder. It remembers the page that it gave, since whoever asked may have stopped waiting.
#[derive(Debug)]
pub struct OpenFolder(Mutex<(Option<ReadDir>, Option<Result<ListPage>>)>);

pub(super) async fn page(request: PageRequest, traffic: &Traffic) -> Result<ListPage> {
    let _slot = traffic.slots.acquire().await;
    traffic.lists.add(1);
    runtime::spawn_blocking(move || {
        let (folder, stem) = split_folder(&request.prefix);
        if let Start::Next(Cursor::Folder(rest)) = &request.start {
            let (entries, page) = &mut *rest.0.lock();
            return page.get_or_insert_with(|| read_page(entries.take(), folder, stem)).clone();
        }
        let path = format!("/{}{folder}", request.root);
        match fs::read_dir(AllowList::follow(request.allow_list.as_deref(), &path)?) {
            Err(error) if is_absent(&error) => read_page(None, folder, stem),
            Err(error) => Err(io_error(&error).about(path)),
            Ok(entries) => read_page(Some(entries), folder, stem),
        }
    })
    .await
}

fn read_page(mut entries: Option<ReadDir>, folder: &str, stem: &str) -> Result<ListPage> {
    // A folder counts itself, as a marker in a bucket would: an empty one exists.
    let (mut found, mut keys) = (Vec::new(), usize::from(entries.is_some()));
    while keys <= PAGE_ENTRIES {
        let Some(entry) = entries.as_mut().and_then(Iterator::next) else {
            entries = None;
            break;
        };
        checkpoint::check()?;
        let entry = entry.map_err(|error| io_error(&error))?;
        if entry.file_name().as_encoded_bytes().starts_with(stem.as_bytes()) {
            keys += 1;
            found.extend(describe(&entry, folder).map_err(|error| error.about(entry.path().display()))?);
        }
    }
    let next = entries.map(|entries| Cursor::Folder(Arc::new(OpenFolder(Mutex::new((Some(entries), None))))));
    let entries = found.iter().map(|(name, version)| ListEntry::file(name, version)).collect();
    Ok(ListPage { entries, keys, was_ordered: false, next })
}

/// Links are followed. One that leads nowhere is skipped, like a file deleted this instant.
fn describe(entry: &DirEntry, folder: &str) -> Result<Option<(String, Version)>> {
    let is_link = entry.file_type().is_ok_and(|kind| kind.is_symlink());
    let metadata = match if is_link { fs::metadata(entry.path()) } else { entry.metadata() } {
        Err(error) if is_absent(&error) => return Ok(None),
        other => other.map_err(|error| io_error(&error))?,
    };
    let name = match entry.file_name().into_string() {
        Ok(name) => name,
        Err(name) if metadata.is_dir() || has_parquet_extension(&name.to_string_lossy()) => {
            return Err(ErrorKind::BadData.because("the name is not UTF-8; rename it"));
        }
        Err(_) => return Ok(None),
    };
    if !metadata.is_dir() {
        return Ok(
            (metadata.is_file() && metadata.len() > 0).then(|| (format!("{folder}{name}"), version_of(&metadata)))
        );
    }
    let is_same = |above: &Path| {
        fs::metadata(above).is_ok_and(|above| (above.dev(), above.ino()) == (metadata.dev(), metadata.ino()))
    };
    if is_link && entry.path().ancestors().skip(1).any(is_same) {
        return Err(ErrorKind::BadData.because("the link leads to a folder that holds it"));
    }
    Ok(Some((format!("{folder}{name}/"), version_of(&metadata))))
}

pub(super) async fn find(key: &str) -> Result<Option<Version>> {
    let path = format!("/{key}");
    runtime::spawn_blocking(move || match fs::metadata(path) {
        Ok(metadata) => Ok(metadata.is_file().then(|| version_of(&metadata))),
        Err(error) if is_absent(&error) => Ok(None),
        Err(error) => Err(io_error(&error)),
    })
    .await
}

pub fn version_of(metadata: &Metadata) -> Version {
    let modified_nanos = metadata.mtime().saturating_mul(1_000_000_000).saturating_add(metadata.mtime_nsec());
    Version { size: metadata.len(), modified_nanos, tag: format!("{:x}", metadata.ino()) }
}

fn is_absent(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
}

pub fn io_error(error: &io::Error) -> Error {
    match error.kind() {
        io::ErrorKind::NotFound | io::ErrorKind::UnexpectedEof => changed(),
        io::ErrorKind::PermissionDenied => denied(),
        _ => ErrorKind::Unavailable.because(error.to_string()),
    }
}
