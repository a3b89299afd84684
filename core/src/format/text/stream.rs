//! A file's text, piece by piece: downloaded ahead, decompressed, and decoded if it is not UTF-8.

use std::io::Write;
use std::ops::Range;
use std::sync::Arc;

use bytes::{Buf, Bytes};
use encoding_rs::{DecoderResult, Encoding, UTF_8};
use flate2::write::MultiGzDecoder;
use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};
use parquet::file::reader::ChunkReader;
use zstd::stream::raw::Operation;

use super::bad_data;
use crate::error::{Error, Result};
use crate::storage::DataFile;

const GZIP_MAGIC: &[u8] = &[0x1f, 0x8b];
const ZSTD_MAGIC: &[u8] = &[0x28, 0xb5, 0x2f, 0xfd];
const LOCAL_PART_BYTES: u64 = 1 << 20;
const REMOTE_PART_BYTES: u64 = 2 << 20;
/// How many parts of a file are on their way at once.
const LOCAL_PARTS: usize = 2;
const REMOTE_PARTS: usize = 8;
/// So much is decompressed between two checkpoints.
const PIECE_BYTES: usize = 256 << 10;

enum Compression {
    None,
    Gzip(Box<MultiGzDecoder<Vec<u8>>>),
    /// With whether a frame has just ended.
    Zstd(zstd::stream::raw::Decoder<'static>, bool),
}

pub(super) struct TextStream {
    parts: BoxStream<'static, Result<Bytes>>,
    /// What is left of the current part.
    stored: Bytes,
    /// Known once the first part is there.
    compression: Option<Compression>,
    encoding: &'static Encoding,
    /// Known once the first text is there. UTF-8 needs none.
    decoder: Option<Option<encoding_rs::Decoder>>,
    has_ended: bool,
    pub stored_bytes_read: u64,
}

pub(super) fn encoding_named(label: Option<&str>) -> Result<&'static Encoding> {
    let Some(label) = label else { return Ok(UTF_8) };
    let encoding = Encoding::for_label_no_replacement(label.replace("latin-", "latin").as_bytes());
    encoding.ok_or_else(|| Error::invalid(format!("unknown encoding '{label}'; name one like 'windows-1252'")))
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    bad_data(format!("it does not decompress: {cause}"))
}

impl TextStream {
    /// Unless it `is_eager`, it fetches nothing ahead.
    pub fn open(file: &Arc<DataFile>, encoding: Option<&str>, is_eager: bool) -> Result<Self> {
        let (part_bytes, ahead) = match file.is_local() {
            _ if !is_eager => (LOCAL_PART_BYTES, 1),
            true => (LOCAL_PART_BYTES, LOCAL_PARTS),
            false => (REMOTE_PART_BYTES, REMOTE_PARTS),
        };
        let starts = (0..file.size()).step_by(part_bytes as usize);
        let file = Arc::clone(file);
        let fetch = move |start: u64| {
            let end = file.size().min(start + part_bytes);
            let download = file.download(vec![Range { start, end }]);
            async move { download.await?.get_bytes(start, (end - start) as usize).map_err(damaged) }
        };
        Ok(Self {
            parts: stream::iter(starts).map(fetch).buffered(ahead).boxed(),
            stored: Bytes::new(),
            compression: None,
            encoding: encoding_named(encoding)?,
            decoder: None,
            has_ended: false,
            stored_bytes_read: 0,
        })
    }

    /// Appends the next piece, which may be empty. Returns whether there may be more.
    pub async fn read(&mut self, text: &mut Vec<u8>) -> Result<bool> {
        if self.stored.is_empty() && !self.has_ended {
            self.stored = self.parts.try_next().await?.unwrap_or_default();
            self.has_ended = self.stored.is_empty();
        }
        let before = self.stored.len();
        let (piece, is_last) = self.decompress()?;
        self.stored_bytes_read += (before - self.stored.len()) as u64;
        self.decode(&piece, is_last, text)?;
        Ok(!is_last)
    }

    /// Also returns whether this is the last piece.
    fn decompress(&mut self) -> Result<(Bytes, bool)> {
        let compression = match &mut self.compression {
            Some(known) => known,
            unknown if self.stored.starts_with(GZIP_MAGIC) => {
                unknown.insert(Compression::Gzip(Box::new(MultiGzDecoder::new(Vec::new()))))
            }
            unknown if self.stored.starts_with(ZSTD_MAGIC) => {
                unknown.insert(Compression::Zstd(zstd::stream::raw::Decoder::new().map_err(damaged)?, false))
            }
            unknown => unknown.insert(Compression::None),
        };
        match compression {
            Compression::None => Ok((self.stored.split_to(self.stored.len().min(PIECE_BYTES)), self.has_ended)),
            Compression::Gzip(decoder) => {
                while !self.stored.is_empty() && decoder.get_ref().len() < PIECE_BYTES {
                    match decoder.write(&self.stored).map_err(damaged)? {
                        0 => return Err(damaged("there are bytes after its end")),
                        taken => self.stored.advance(taken),
                    }
                }
                if self.has_ended {
                    decoder.try_finish().map_err(damaged)?;
                }
                Ok((std::mem::take(decoder.get_mut()).into(), self.has_ended))
            }
            Compression::Zstd(_, true) if self.has_ended => Ok((Bytes::new(), true)),
            Compression::Zstd(decoder, is_between_frames) => {
                let mut piece = vec![0; PIECE_BYTES];
                let status = decoder.run_on_buffers(&self.stored, &mut piece).map_err(damaged)?;
                if self.has_ended && status.bytes_written == 0 && status.remaining > 0 {
                    return Err(damaged("it is cut short"));
                }
                self.stored.advance(status.bytes_read);
                *is_between_frames = status.remaining == 0;
                piece.truncate(status.bytes_written);
                Ok((piece.into(), false))
            }
        }
    }

    /// UTF-8 is checked later, by the threads that parse it.
    fn decode(&mut self, mut piece: &[u8], is_last: bool, text: &mut Vec<u8>) -> Result<()> {
        if self.decoder.is_none() && !piece.is_empty() {
            let (encoding, mark_bytes) = Encoding::for_bom(piece).unwrap_or((self.encoding, 0));
            piece = &piece[mark_bytes..];
            self.decoder = Some((encoding != UTF_8).then(|| encoding.new_decoder_without_bom_handling()));
        }
        let Some(Some(decoder)) = &mut self.decoder else {
            text.extend_from_slice(piece);
            return Ok(());
        };
        let room = decoder.max_utf8_buffer_length_without_replacement(piece.len()).unwrap_or_default();
        let mut decoded = String::with_capacity(room);
        if decoder.decode_to_string_without_replacement(piece, &mut decoded, is_last).0 != DecoderResult::InputEmpty {
            return Err(bad_data(format!("it is not {}; name its encoding", decoder.encoding().name())));
        }
        text.extend_from_slice(decoded.as_bytes());
        Ok(())
    }
}
