//! A file's bytes as the decoder reads them: from an open file, or from what was downloaded.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use bytes::Bytes;
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, Length};

use crate::error::{Error, ErrorKind, Result};
use crate::runtime::checkpoint;

/// Some writers make pages of many megabytes, so a page is read in steps with checkpoints between.
const READ_STEP_BYTES: usize = 256 << 10;
/// Enough for most page headers in one system call.
const PAGE_HEADER_BYTES: usize = 512;

/// The parts of a file that a decoder may read.
#[derive(Clone, Debug)]
pub struct FileBytes {
    size: u64,
    source: Source,
}

impl FileBytes {
    pub(super) fn open(size: u64, file: File) -> Self {
        Self { size, source: Source::Open(Arc::new(file)) }
    }

    /// Takes each part with its offset in the file.
    pub fn downloaded(size: u64, mut parts: Vec<(u64, Bytes)>) -> Self {
        parts.sort_by_key(|(start, _)| *start);
        Self { size, source: Source::Downloaded(parts.into()) }
    }

    pub(super) fn open_file(&self) -> Option<&File> {
        match &self.source {
            Source::Open(file) => Some(file),
            Source::Downloaded(_) => None,
        }
    }

    pub fn bytes_in_memory(&self) -> usize {
        match &self.source {
            Source::Open(_) => 0,
            Source::Downloaded(parts) => parts.iter().map(|(_, part)| part.len()).sum(),
        }
    }

    /// How much of a range, from its start, can be read.
    pub fn available(&self, range: Range<u64>) -> usize {
        let wanted = range.end.min(self.size).saturating_sub(range.start) as usize;
        let Source::Downloaded(parts) = &self.source else {
            return wanted;
        };
        let mut found = 0;
        while found < wanted
            && let Some(rest) = rest_of_part(parts, range.start + found as u64)
        {
            found += rest.len();
        }
        found.min(wanted)
    }

    pub fn holds(&self, range: &Range<u64>) -> bool {
        self.available(range.clone()) as u64 == range.end - range.start
    }

    /// Reads a range of an open file, and keeps none of it.
    pub(super) fn bring_into_cache(&self, range: Range<u64>) -> Result<()> {
        let mut buffer = Vec::new();
        for start in range.clone().step_by(READ_STEP_BYTES) {
            checkpoint::check()?;
            self.read(start, READ_STEP_BYTES.min((range.end - start) as usize), &mut buffer)?;
        }
        Ok(())
    }

    /// Bytes that are not in one piece in memory are read into `buffer`.
    pub fn read<'a>(&'a self, start: u64, length: usize, buffer: &'a mut Vec<u8>) -> Result<&'a [u8]> {
        if let Source::Downloaded(parts) = &self.source
            && let Some(bytes) = rest_of_part(parts, start).and_then(|rest| rest.get(..length))
        {
            return Ok(bytes);
        }
        if !self.holds(&(start..start.saturating_add(length as u64))) {
            return Err(ErrorKind::BadData.because("an offset points outside the data"));
        }
        let mut reader = ReadFrom { source: self.source.clone(), offset: start };
        for done in (0..length).step_by(READ_STEP_BYTES) {
            let end = length.min(done + READ_STEP_BYTES);
            // Zeroed a step at a time, just before it is read into, while it is in the cache.
            buffer.resize(buffer.len().max(end), 0);
            reader
                .read_exact(&mut buffer[done..end])
                .map_err(|error| ErrorKind::Unavailable.because(error.to_string()))?;
            if end < length {
                checkpoint::check()?;
            }
        }
        Ok(&buffer[..length])
    }
}

#[derive(Clone, Debug)]
enum Source {
    Open(Arc<File>),
    /// Each part with its offset in the file, in order.
    Downloaded(Arc<[(u64, Bytes)]>),
}

/// The bytes from `start` to the end of the part that holds it.
fn rest_of_part(parts: &[(u64, Bytes)], start: u64) -> Option<&[u8]> {
    let (offset, part) = parts[..parts.partition_point(|(offset, _)| *offset <= start)].last()?;
    part.get(usize::try_from(start - offset).ok()?..).filter(|rest| !rest.is_empty())
}

impl Length for FileBytes {
    fn len(&self) -> u64 {
        self.size
    }
}

impl ChunkReader for FileBytes {
    type T = BufReader<ReadFrom>;

    fn get_read(&self, start: u64) -> parquet::errors::Result<Self::T> {
        Ok(BufReader::with_capacity(PAGE_HEADER_BYTES, ReadFrom { source: self.source.clone(), offset: start }))
    }

    fn get_bytes(&self, start: u64, length: usize) -> parquet::errors::Result<Bytes> {
        let external = |error: Error| ParquetError::External(Box::new(error));
        // One batch may decompress a page of every column.
        checkpoint::check().map_err(external)?;
        if let Source::Downloaded(parts) = &self.source
            && let Some((offset, part)) = parts[..parts.partition_point(|(offset, _)| *offset <= start)].last()
            && start - offset + length as u64 <= part.len() as u64
        {
            return Ok(part.slice((start - offset) as usize..).slice(..length));
        }
        let mut buffer = Vec::with_capacity(self.available(start..start.saturating_add(length as u64)));
        self.read(start, length, &mut buffer).map_err(external)?;
        Ok(buffer.into())
    }
}

/// Reads by position, because the decoders of all columns share one descriptor.
pub struct ReadFrom {
    source: Source,
    offset: u64,
}

impl Read for ReadFrom {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = match &self.source {
            Source::Open(file) => file.read_at(buffer, self.offset)?,
            Source::Downloaded(parts) => rest_of_part(parts, self.offset).unwrap_or_default().read(buffer)?,
        };
        self.offset += count as u64;
        Ok(count)
    }
}
