//! Decompresses a page into exactly the room that its header claims.

use std::io::Read;

use parquet::basic::Compression;

use super::snappy;
use crate::error::{ErrorKind, Result};
use crate::runtime::checkpoint;

/// So much is written between two checkpoints, by a codec that can pause.
const STEP_BYTES: usize = 256 << 10;
/// Zstandard is quicker in one call.
const LARGE_ZSTD_BYTES: usize = 4 << 20;

/// No page of so many stored bytes can hold more. A claim that is larger is not worth any memory.
pub fn most_plain_bytes(codec: Compression, stored_bytes: usize) -> usize {
    let ratio = match codec {
        Compression::SNAPPY => 22,
        Compression::LZ4 | Compression::LZ4_RAW => 256,
        Compression::GZIP(_) => 1040,
        Compression::ZSTD(_) => 1 << 15,
        _ => 1 << 21,
    };
    stored_bytes.saturating_mul(ratio)
}

#[derive(Default)]
pub struct Codecs {
    zstd: Option<zstd::bulk::Decompressor<'static>>,
}

impl Codecs {
    /// Returns whether the `source` gives just the bytes that the `target` has room for.
    pub fn decompress(&mut self, codec: Compression, source: &[u8], target: &mut [u8]) -> Result<bool> {
        let all = Some(target.len());
        Ok(match codec {
            Compression::SNAPPY => snappy::decompress(source, target)? == all,
            Compression::LZ4_RAW => lz4_block(source, target),
            Compression::ZSTD(_) if target.len() <= LARGE_ZSTD_BYTES => {
                self.zstd.get_or_insert_default().decompress_to_buffer(source, target).ok() == all
            }
            Compression::ZSTD(_) => match zstd::stream::read::Decoder::with_buffer(source) {
                Ok(stream) => fills(stream, target)?,
                Err(_) => false,
            },
            Compression::GZIP(_) => fills(flate2::bufread::MultiGzDecoder::new(source), target)?,
            Compression::BROTLI(_) => fills(brotli::Decompressor::new(source, 4096), target)?,
            // Writers have meant three formats by this name.
            Compression::LZ4 => {
                hadoop_lz4(source, target).is_some()
                    || fills(lz4_flex::frame::FrameDecoder::new(source), target)?
                    || lz4_block(source, target)
            }
            other => return Err(ErrorKind::Unsupported.because(format!("the codec {other} is not supported"))),
        })
    }
}

fn fills(mut stream: impl Read, target: &mut [u8]) -> Result<bool> {
    for step in target.chunks_mut(STEP_BYTES) {
        checkpoint::check()?;
        if stream.read_exact(step).is_err() {
            return Ok(false);
        }
    }
    Ok(stream.read(&mut [0]).is_ok_and(|surplus| surplus == 0))
}

fn lz4_block(source: &[u8], target: &mut [u8]) -> bool {
    lz4_flex::block::decompress_into(source, target).ok() == Some(target.len())
}

/// Each block has its plain and its stored length before it.
fn hadoop_lz4(mut source: &[u8], mut target: &mut [u8]) -> Option<()> {
    while !source.is_empty() {
        let mut length = || Some(u32::from_be_bytes(source.split_off(..size_of::<u32>())?.try_into().ok()?) as usize);
        let (plain_bytes, stored_bytes) = (length()?, length()?);
        lz4_block(source.split_off(..stored_bytes)?, target.split_off_mut(..plain_bytes)?).then_some(())?;
    }
    target.is_empty().then_some(())
}
