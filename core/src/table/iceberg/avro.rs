//! Reads the Avro files that manifests and their lists are. Records stay as they are stored, and a query decodes only the
//! fields that it asks for.
//!
//! `arrow-avro` is not used, since it loops for ever on a block that claims fewer records than it holds.

use std::io::Read;
use std::sync::Arc;

use super::record::{Record, Type, Value, count, each_item};
use crate::error::{Error, Result};
use crate::format::parquet::decode::snappy;
use crate::format::parquet::thrift::varint;
use crate::runtime::checkpoint;
use crate::table::versioned::{damaged, unsupported};

const MAGIC: &[u8] = b"Obj\x01";
const SYNC_BYTES: usize = 16;
const BATCH_RECORDS: usize = 256;
/// Of all blocks, once they are decompressed.
const MAX_FILE_BYTES: usize = 1 << 30;
const STEP_BYTES: u64 = 256 << 10;

pub(super) fn malformed(cause: impl std::fmt::Display) -> Error {
    damaged(format!("not a readable Iceberg manifest: {cause}"))
}

fn cut_short() -> Error {
    malformed("its Avro is damaged or cut short")
}

/// Some records of a file, which have been found to be whole.
pub(super) struct Batch {
    schema: Arc<Type>,
    stored: Vec<u8>,
    records: usize,
}

impl Batch {
    pub fn bytes(&self) -> usize {
        self.stored.capacity()
    }

    pub fn records(&self) -> impl Iterator<Item = Record<'_>> {
        let mut stored = &self.stored[..];
        (0..self.records).filter_map(move |_| Record::read(&self.schema, &mut stored))
    }
}

struct Header<'a> {
    schema: Arc<Type>,
    codec: &'a str,
    /// What follows each block.
    sync: &'a [u8],
}

fn read_header<'a>(file: &mut &'a [u8]) -> Option<Header<'a>> {
    *file = file.strip_prefix(MAGIC)?;
    let (mut schema, mut codec) = (None, "null");
    each_item(file, |stored| {
        let mut next = || count(stored).and_then(|length| stored.split_off(..length));
        match (next()?, next()?) {
            (b"avro.schema", text) => schema = Type::parse(&serde_json::from_slice(text).ok()?, &mut Vec::new()),
            (b"avro.codec", name) => codec = str::from_utf8(name).ok()?,
            _ => {}
        }
        Some(())
    })?;
    let schema = schema.filter(|schema| matches!(schema, Type::Record(_)))?;
    Some(Header { schema: Arc::new(schema), codec, sync: file.split_off(..SYNC_BYTES)? })
}

pub(super) async fn decode(mut file: &[u8]) -> Result<Vec<Batch>> {
    let Header { schema, codec, sync } = read_header(&mut file).ok_or_else(cut_short)?;
    let mut decompressor = Decompressor::new(codec)?;
    let mut batches = Vec::<Batch>::new();
    while !file.is_empty() {
        let mut next_block = || {
            let records = count(&mut file)?;
            let stored = count(&mut file).and_then(|length| file.split_off(..length))?;
            file = file.strip_prefix(sync)?;
            Some((records, stored))
        };
        let (records, stored) = next_block().ok_or_else(cut_short)?;
        let mut block = decompressor.decompress(stored)?;
        for _ in 0..records {
            let Some(Value::Nested(_, record @ [_, ..])) = schema.read(&mut block) else { return Err(cut_short()) };
            if batches.last().is_none_or(|last| last.records == BATCH_RECORDS) {
                checkpoint::pass().await;
                batches.push(Batch { schema: Arc::clone(&schema), stored: Vec::new(), records: 0 });
            }
            if let Some(batch) = batches.last_mut() {
                batch.stored.extend_from_slice(record);
                batch.records += 1;
            }
        }
        if !block.is_empty() {
            return Err(cut_short());
        }
        checkpoint::pass().await;
    }
    batches.iter_mut().for_each(|batch| batch.stored.shrink_to_fit());
    Ok(batches)
}

enum Codec {
    None,
    Deflate(flate2::bufread::DeflateDecoder<std::io::Cursor<Vec<u8>>>),
    Snappy,
    Zstandard,
}

/// Some writers give each record a block of its own, so its memory serves all blocks.
struct Decompressor {
    codec: Codec,
    block: Vec<u8>,
    bytes_left: usize,
}

impl Decompressor {
    fn new(codec: &str) -> Result<Self> {
        let codec = match codec {
            "null" => Codec::None,
            "deflate" => Codec::Deflate(flate2::bufread::DeflateDecoder::new(Default::default())),
            "snappy" => Codec::Snappy,
            "zstandard" => Codec::Zstandard,
            other => return Err(unsupported(format_args!("the Avro codec '{other}'"))),
        };
        Ok(Self { codec, block: Vec::new(), bytes_left: MAX_FILE_BYTES })
    }

    fn decompress<'a>(&'a mut self, stored: &'a [u8]) -> Result<&'a [u8]> {
        let Self { codec, block, bytes_left } = self;
        let too_large = || unsupported(format_args!("a manifest of over {} MiB", MAX_FILE_BYTES >> 20));
        block.clear();
        let mut read_all = |stream: &mut dyn Read| {
            while stream.take(STEP_BYTES).read_to_end(block).map_err(|_| cut_short())? > 0 {
                checkpoint::check()?;
                bytes_left.checked_sub(block.len()).ok_or_else(too_large)?;
            }
            Ok::<_, Error>(())
        };
        match codec {
            Codec::None => return Ok(stored),
            Codec::Deflate(stream) => {
                stream.reset(std::io::Cursor::new(stored.to_vec()));
                read_all(stream)?;
            }
            Codec::Zstandard => read_all(&mut zstd::stream::read::Decoder::with_buffer(stored).map_err(malformed)?)?,
            Codec::Snappy => {
                /// No stored byte gives more than so many.
                const MOST_RATIO: u64 = 22;
                let (stored, checksum) = stored.split_last_chunk().ok_or_else(cut_short)?;
                let length = varint(&mut &stored[..]).filter(|length| *length <= MOST_RATIO * stored.len() as u64);
                block.resize(length.ok_or_else(cut_short)?.min(*bytes_left as u64) as usize, 0);
                let is_whole = snappy::decompress(stored, block)? == Some(block.len());
                if !is_whole || crc32fast::hash(block) != u32::from_be_bytes(*checksum) {
                    return Err(cut_short());
                }
            }
        }
        *bytes_left -= block.len();
        Ok(block)
    }
}
