//! A file's bytes as the decoder reads them: from an open file, or from what was downloaded.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use bytes::{Buf, Bytes};
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, Length};

use crate::runtime::checkpoint;

/// Some writers make pages of many megabytes, so a page is read in steps with checkpoints between.
const READ_STEP_BYTES: usize = 256 << 10;
/// Enough for most page headers in one system call.
const PAGE_HEADER_BYTES: usize = 512;

/// The parts of a file that a decoder may read.
#[derive(Clone)]
pub struct FileBytes {
    size: u64,
    source: Source,
}

impl FileBytes {
    pub(super) fn open(size: u64, file: File) -> Self {
        Self { size, source: Source::Open(Arc::new(file)) }
    }

    /// Takes each part with its offset in the file.
    pub(super) fn downloaded(size: u64, mut parts: Vec<(u64, Bytes)>) -> Self {
        parts.sort_by_key(|(start, _)| *start);
        Self { size, source: Source::Downloaded(parts.into()) }
    }

    pub(super) fn open_file(&self) -> Option<&File> {
        match &self.source {
            Source::Open(file) => Some(file),
            Source::Downloaded(_) => None,
        }
    }

    /// Whether a range is in memory.
    pub fn holds(&self, range: &Range<u64>) -> bool {
        let Source::Downloaded(parts) = &self.source else {
            return false;
        };
        rest_of_part(parts, range.start).is_ok_and(|rest| rest.len() as u64 >= range.end - range.start)
    }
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
