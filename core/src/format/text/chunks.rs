//! Cuts a file's text between records. One task does only that, and all threads parse the chunks.

use std::sync::Arc;

use memchr::memchr_iter;

use super::json::JsonCutter;
use super::sniff::{Layout, sniff};
use super::stream::TextStream;
use super::{MAX_RECORD_BYTES, Syntax, bad_data, csv};
use crate::error::{Error, ErrorKind, Result};
use crate::messages::TextOptions;
use crate::runtime::checkpoint;
use crate::storage::DataFile;

/// A chunk has at least this much text, unless it is the last. The first is also the sample of a file.
const CHUNK_BYTES: usize = 1 << 20;

/// Whole records.
pub struct Chunk {
    pub file: Arc<DataFile>,
    pub(super) text: Vec<u8>,
    /// Where its records start, after a title and a header.
    pub(super) start: usize,
    pub(super) records: Records,
    /// From one.
    first_line: usize,
}

pub(super) enum Records {
    Csv(Arc<Layout>),
    JsonLines,
    /// With the end of each value.
    JsonValues(Vec<usize>),
}

enum Cutter {
    Csv(Arc<Layout>, csv::Cutter),
    Json(JsonCutter),
}

fn count_lines(text: &[u8]) -> usize {
    match memchr_iter(b'\n', text).count() {
        0 => memchr_iter(b'\r', text).count(),
        lines => lines,
    }
}

fn not_utf8() -> Error {
    bad_data("it is not UTF-8; name its encoding, as in encoding => 'windows-1252'")
}

impl Chunk {
    pub fn bytes(&self) -> usize {
        self.text.len()
    }

    /// Names the file, and the line that has this `offset`.
    pub(super) fn locate(&self, offset: usize, error: Error) -> Error {
        error.about(format_args!("{}: line {}", self.file.url(), self.first_line + count_lines(&self.text[..offset])))
    }

    pub(super) fn as_text(&self) -> Result<&str> {
        simdutf8::compat::from_utf8(&self.text).map_err(|error| self.locate(error.valid_up_to(), not_utf8()))
    }
}

pub struct Chunks {
    file: Arc<DataFile>,
    syntax: Syntax,
    options: TextOptions,
    stream: TextStream,
    has_more: bool,
    cutter: Option<Cutter>,
    /// What has been read, and is in no chunk yet.
    pending: Vec<u8>,
    next_line: usize,
}

impl Chunks {
    /// Unless it `is_eager`, it fetches nothing ahead.
    pub fn open(file: &Arc<DataFile>, syntax: Syntax, options: &TextOptions, is_eager: bool) -> Result<Self> {
        Ok(Self {
            file: Arc::clone(file),
            syntax,
            options: options.clone(),
            stream: TextStream::open(file, options.encoding.as_deref(), is_eager)?,
            has_more: true,
            cutter: None,
            pending: Vec::new(),
            next_line: 1,
        })
    }

    /// How much of the file lies behind the chunks so far, roughly.
    pub fn stored_bytes_read(&self) -> u64 {
        self.stream.stored_bytes_read
    }

    pub async fn next(&mut self) -> Result<Option<Chunk>> {
        let outcome = self.cut().await;
        // A store's error names the file already.
        let is_ours = |error: &Error| matches!(error.kind, ErrorKind::BadData | ErrorKind::Exhausted);
        outcome.map_err(|error| if is_ours(&error) { error.about(self.file.url()) } else { error })
    }

    async fn cut(&mut self) -> Result<Option<Chunk>> {
        let mut start = 0;
        while self.has_more || !self.pending.is_empty() {
            checkpoint::pass().await;
            self.has_more = self.has_more && self.stream.read(&mut self.pending).await?;
            if self.has_more && self.pending.len() < CHUNK_BYTES {
                continue;
            }
            let cutter = match &mut self.cutter {
                Some(cutter) => cutter,
                unknown => {
                    let cutter;
                    (cutter, start) = first_cutter(&self.pending, self.syntax, &self.options, self.has_more)?;
                    unknown.insert(cutter)
                }
            };
            let cut = match cutter {
                Cutter::Csv(layout, cutter) => {
                    let end = if self.has_more { cutter.cut(&self.pending, start) } else { Some(self.pending.len()) };
                    end.map(|end| (end, Records::Csv(Arc::clone(layout))))
                }
                Cutter::Json(cutter) => cutter.cut(&mut self.pending, self.has_more)?,
            };
            match cut {
                Some((end, records)) => return Ok(Some(self.take(start, end, records))),
                None if self.pending.len() > MAX_RECORD_BYTES => {
                    let (line, limit) = (self.next_line, MAX_RECORD_BYTES >> 20);
                    let cause =
                        format!("line {line}: a record is over the limit of {limit} MiB; is a quote left open?");
                    return Err(ErrorKind::Exhausted.because(cause));
                }
                None => {}
            }
        }
        Ok(None)
    }

    fn take(&mut self, start: usize, end: usize, records: Records) -> Chunk {
        let mut rest = Vec::with_capacity(if self.has_more { CHUNK_BYTES * 5 / 4 } else { 0 });
        rest.extend_from_slice(&self.pending[end..]);
        let mut text = std::mem::replace(&mut self.pending, rest);
        text.truncate(end);
        let first_line = self.next_line;
        self.next_line += count_lines(&text);
        Chunk { file: Arc::clone(&self.file), text, start, records, first_line }
    }
}

/// Also returns where the first record starts.
fn first_cutter(head: &[u8], syntax: Syntax, options: &TextOptions, has_more: bool) -> Result<(Cutter, usize)> {
    // UTF-16 without a byte order mark is valid UTF-8, with a zero beside each letter.
    if head.iter().take(2).any(|byte| *byte == 0) {
        return Err(bad_data("it is not UTF-8; name its encoding, as in encoding => 'utf-16le'"));
    }
    if syntax == Syntax::Json {
        return Ok((Cutter::Json(JsonCutter::new(head)), 0));
    }
    let text = match str::from_utf8(head) {
        Ok(text) => text,
        Err(error) if has_more && error.error_len().is_none() => head.utf8_chunks().next().map_or("", |it| it.valid()),
        Err(error) => {
            return Err(not_utf8().about(format_args!("line {}", 1 + count_lines(&head[..error.valid_up_to()]))));
        }
    };
    let (layout, start) = sniff(text, options, has_more)?;
    let cutter = csv::Cutter::new(layout.delimiter);
    Ok((Cutter::Csv(Arc::new(layout), cutter), start))
}
