//! Walks the pages of one column chunk, and decompresses those that are asked for.

use std::collections::VecDeque;
use std::ops::Range;

use bytes::{Bytes, BytesMut};
use parquet::basic::Compression;

use super::codecs::{Codecs, most_plain_bytes};
use super::header::{self, Content, Header};
use super::malformed;
use crate::batch::BATCH_BYTES;
use crate::error::Result;
use crate::format::parquet::page_cache::CachedPages;
use crate::runtime::{checkpoint, meter};
use crate::storage::FileBytes;

/// Most headers are this short. One with statistics of long values takes further tries.
const HEADER_BYTES: usize = 256;
const MAX_HEADER_BYTES: usize = 16 << 20;
const RECENT_PAGES: usize = 64;
const SPARE_PAGES: usize = 8;
const REUSED_PAGE_BYTES: usize = 2 << 20;

pub fn supports(codec: Compression) -> bool {
    matches!(codec, Compression::UNCOMPRESSED | Compression::SNAPPY | Compression::ZSTD(_) | Compression::LZ4_RAW)
}

/// What all columns of a decoder share, and what it hands on to the next.
#[derive(Default)]
pub struct Scratch {
    stored: Vec<u8>,
    codecs: Codecs,
    /// The memory of recent pages. Each is used again once nothing points into it, which saves zeroing it.
    pages: VecDeque<Bytes>,
}

impl Scratch {
    pub fn forget_pages(&mut self) {
        self.pages.clear();
    }

    /// At least so many bytes, of any content.
    fn memory(&mut self, length: usize) -> BytesMut {
        let free = self.pages.iter().enumerate().filter(|(_, page)| page.is_unique());
        // A much larger one would be kept alive by a few strings. If none fits, a free one makes way.
        let fits = |page: &Bytes| (length..=length + length / 4).contains(&page.len());
        let index = free.clone().find(|(_, page)| fits(page)).map(|(index, _)| index);
        let surplus =
            || (free.clone().count() >= SPARE_PAGES).then(|| free.clone().next()).flatten().map(|(index, _)| index);
        let taken = index.or_else(surplus).or((self.pages.len() >= RECENT_PAGES).then_some(0));
        let page = taken.and_then(|index| self.pages.remove(index)).filter(fits);
        page.and_then(|page| page.try_into_mut().ok()).unwrap_or_else(|| BytesMut::zeroed(length + length / 16))
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Page {
    pub header: Header,
    body_offset: u64,
}

pub struct Pages {
    bytes: FileBytes,
    codec: Compression,
    cache: Option<CachedPages>,
    /// What is left of the chunk.
    pub rest: Range<u64>,
    pub last_page_bytes: usize,
}

impl Pages {
    pub fn new(bytes: FileBytes, codec: Compression, chunk: Range<u64>, cache: Option<CachedPages>) -> Self {
        Self { bytes, codec, cache, rest: chunk, last_page_bytes: 0 }
    }

    pub fn next(&mut self, scratch: &mut Scratch) -> Result<Page> {
        if self.rest.is_empty() {
            return Err(malformed("a row group does not have the number of rows that the footer gives"));
        }
        let available = self.bytes.available(self.rest.clone()).min(MAX_HEADER_BYTES);
        let mut length = HEADER_BYTES.min(available);
        let header = loop {
            match header::parse(self.bytes.read(self.rest.start, length, &mut scratch.stored)?) {
                Some(header) => break header,
                None if length < available => length = (16 * length).min(available),
                None => return Err(malformed("a page's header is malformed")),
            }
        };
        let body_offset = self.rest.start + header.length as u64;
        self.rest.start = body_offset + header.stored_bytes as u64;
        Ok(Page { header, body_offset })
    }

    /// Drop the previous result first, so that its memory can be used again.
    pub fn body(&mut self, page: &Page, scratch: &mut Scratch) -> Result<Bytes> {
        let body = match self.cache.as_ref().and_then(|cache| cache.get(page.body_offset)) {
            Some(body) => body,
            None => self.decompress(page, scratch)?,
        };
        self.last_page_bytes = body.len();
        Ok(body)
    }

    fn decompress(&self, Page { header, body_offset }: &Page, scratch: &mut Scratch) -> Result<Bytes> {
        let (verbatim, is_compressed) = match header.content {
            Content::DataV2 { repetition_bytes, definition_bytes, is_compressed, .. } => {
                (repetition_bytes + definition_bytes, is_compressed)
            }
            _ => (0, true),
        };
        let is_compressed = is_compressed && self.codec != Compression::UNCOMPRESSED;
        let (verbatim, length) =
            if is_compressed { (verbatim, header.plain_bytes) } else { (header.stored_bytes, header.stored_bytes) };
        if !self.bytes.holds(&(*body_offset..*body_offset + header.stored_bytes as u64)) {
            return Err(malformed("an offset points outside the data"));
        }
        if length > most_plain_bytes(self.codec, header.stored_bytes) {
            return Err(malformed("a page does not decompress"));
        }
        if length > BATCH_BYTES {
            meter::charge(length)?;
        }
        let mut memory = if self.cache.is_some() { BytesMut::zeroed(length) } else { scratch.memory(length) };
        let stored = self.bytes.read(*body_offset, header.stored_bytes, &mut scratch.stored)?;
        if header.checksum.is_some_and(|checksum| checksum != crc32fast::hash(stored)) {
            return Err(malformed("a page fails its checksum"));
        }
        let parts = stored.split_at_checked(verbatim).zip(memory[..length].split_at_mut_checked(verbatim));
        let ((levels, source), (start, target)) = parts.ok_or_else(|| malformed("a page's levels overrun it"))?;
        start.copy_from_slice(levels);
        // Writers store no values as no bytes, or as a stream that holds none.
        if is_compressed && !target.is_empty() && !scratch.codecs.decompress(self.codec, source, target)? {
            return Err(malformed("a page does not decompress"));
        }
        checkpoint::check()?;
        let memory = memory.freeze();
        match &self.cache {
            Some(cache) => cache.keep(*body_offset, memory.clone()),
            None => scratch.pages.extend((length <= REUSED_PAGE_BYTES).then(|| memory.clone())),
        }
        Ok(memory.slice(..length))
    }
}
