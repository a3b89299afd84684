//! One listed file, and access to its bytes. Every read is pinned to the version that the listing saw.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use bytes::{Buf, Bytes};
use chrono::{DateTime, Utc};
use object_store::{GetOptions, ObjectMeta, ObjectStore, coalesce_ranges};
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, Length};

use super::location::Bucket;
use super::stores::{changed, denied, store_error};
use crate::error::{Error, ErrorKind, Result};
use crate::runtime::{self, Task, checkpoint};

/// Ranges nearer than this are fetched in one request: the bytes between cost less than a round trip.
const COALESCE_GAP_BYTES: u64 = 1 << 20;
/// Some writers make pages of many megabytes, so a page is read in steps with checkpoints between.
const READ_STEP_BYTES: usize = 256 << 10;
/// Enough for most page headers in one system call.
const PAGE_HEADER_BYTES: usize = 512;

#[derive(Debug)]
pub struct DataFile {
    bucket: Bucket,
    store: Arc<dyn ObjectStore>,
    pub meta: ObjectMeta,
}

impl DataFile {
    pub(super) fn new(bucket: Bucket, store: Arc<dyn ObjectStore>, meta: ObjectMeta) -> Self {
        Self { bucket, store, meta }
    }

    pub fn url(&self) -> String {
        self.bucket.url_of(&self.meta.location)
    }

    /// An error that names this file as damaged.
    pub fn damaged(&self, cause: impl std::fmt::Display) -> Error {
        ErrorKind::BadData.because(format!("{}: not a readable Parquet file: {cause}", self.url()))
    }

    /// Starts to download `ranges` on the I/O runtime.
    pub fn download(self: &Arc<Self>, ranges: Vec<Range<u64>>) -> Task<FileBytes> {
        let file = Arc::clone(self);
        runtime::spawn_io(async move {
            let fetch = |range: Range<u64>| async {
                let options =
                    GetOptions { range: Some(range.into()), if_match: file.meta.e_tag.clone(), ..Default::default() };
                file.store.get_opts(&file.meta.location, options).await?.bytes().await
            };
            let parts = coalesce_ranges(&ranges, fetch, COALESCE_GAP_BYTES).await;
            let parts = parts.map_err(|error| store_error(error).about(file.url()))?;
            let mut parts: Vec<_> = ranges.iter().map(|range| range.start).zip(parts).collect();
            parts.sort_by_key(|(start, _)| *start);
            Ok(FileBytes { size: file.meta.size, source: Source::Downloaded(parts.into()) })
        })
    }

    /// Opens a local file whose `ranges` the kernel has cached, to be read page by page by the thread that decodes
    /// it: no hand-over, and no large buffer. Anything else must be downloaded, so that no query thread waits for a disk.
    pub fn open_cached(&self, ranges: &[Range<u64>]) -> Result<Option<FileBytes>> {
        if self.bucket != Bucket::Local {
            return Ok(None);
        }
        let file = File::open(self.url()).map_err(|error| self.io_error(error))?;
        if !ranges.iter().all(|range| is_cached(&file, range.start.midpoint(range.end))) {
            return Ok(None);
        }
        let bytes = FileBytes { size: self.meta.size, source: Source::Open(Arc::new(file)) };
        self.verify(&bytes)?;
        Ok(Some(bytes))
    }

    /// Fails if a local file has been written to since it was listed.
    pub fn verify(&self, bytes: &FileBytes) -> Result<()> {
        let Source::Open(file) = &bytes.source else {
            return Ok(());
        };
        let now = file.metadata().map_err(|error| self.io_error(error))?;
        let modified = now.modified().map(DateTime::<Utc>::from).ok();
        if now.len() == self.meta.size && modified == Some(self.meta.last_modified) {
            Ok(())
        } else {
            Err(changed().about(self.url()))
        }
    }

    fn io_error(&self, error: io::Error) -> Error {
        let error = match error.kind() {
            io::ErrorKind::NotFound => changed(),
            io::ErrorKind::PermissionDenied => denied(),
            _ => ErrorKind::Unavailable.because(error.to_string()),
        };
        error.about(self.url())
    }
}

/// Where the file system cannot tell, as one in memory cannot, the answer is yes.
#[cfg(target_os = "linux")]
fn is_cached(file: &File, offset: u64) -> bool {
    use rustix::io::{Errno, ReadWriteFlags, preadv2};
    preadv2(file, &mut [io::IoSliceMut::new(&mut [0])], offset, ReadWriteFlags::NOWAIT) != Err(Errno::AGAIN)
}

#[cfg(not(target_os = "linux"))]
fn is_cached(_file: &File, _offset: u64) -> bool {
    true
}

/// The parts of a file that a decoder may read.
#[derive(Clone)]
pub struct FileBytes {
    size: u64,
    source: Source,
}

#[derive(Clone)]
enum Source {
    Open(Arc<File>),
    /// Each part with its offset in the file, in order.
    Downloaded(Arc<[(u64, Bytes)]>),
}

/// The bytes from `start` to the end of the part that holds it.
fn rest_of_part(parts: &[(u64, Bytes)], start: u64) -> parquet::errors::Result<Bytes> {
    let before = &parts[..parts.partition_point(|(offset, _)| *offset <= start)];
    match before.last() {
        Some((offset, part)) if start - offset <= part.len() as u64 => Ok(part.slice((start - offset) as usize..)),
        _ => Err(out_of_bounds()),
    }
}

fn out_of_bounds() -> ParquetError {
    ParquetError::EOF("an offset points outside the data".into())
}

impl Length for FileBytes {
    fn len(&self) -> u64 {
        self.size
    }
}

impl ChunkReader for FileBytes {
    type T = Box<dyn Read + Send>;

    fn get_read(&self, start: u64) -> parquet::errors::Result<Self::T> {
        Ok(match &self.source {
            Source::Open(file) => Box::new(BufReader::with_capacity(
                PAGE_HEADER_BYTES,
                ReadFrom { file: Arc::clone(file), offset: start },
            )),
            Source::Downloaded(parts) => Box::new(rest_of_part(parts, start)?.reader()),
        })
    }

    fn get_bytes(&self, start: u64, length: usize) -> parquet::errors::Result<Bytes> {
        // One batch may decompress a page of every column.
        let check = || checkpoint::check().map_err(|stopped| ParquetError::External(Box::new(stopped)));
        check()?;
        if start.saturating_add(length as u64) > self.size {
            return Err(out_of_bounds());
        }
        match &self.source {
            Source::Open(file) => {
                // Zeroed a step at a time, just before it is read into, while it is in the cache.
                let mut buffer = Vec::with_capacity(length);
                while buffer.len() < length {
                    let done = buffer.len();
                    buffer.resize(length.min(done + READ_STEP_BYTES), 0);
                    file.read_exact_at(&mut buffer[done..], start + done as u64)?;
                    check()?;
                }
                Ok(buffer.into())
            }
            Source::Downloaded(parts) => {
                let rest = rest_of_part(parts, start)?;
                if length <= rest.len() { Ok(rest.slice(..length)) } else { Err(out_of_bounds()) }
            }
        }
    }
}

/// Reads by position, because the decoders of all columns share one descriptor.
struct ReadFrom {
    file: Arc<File>,
    offset: u64,
}

impl Read for ReadFrom {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read_at(buffer, self.offset)?;
        self.offset += count as u64;
        Ok(count)
    }
}
