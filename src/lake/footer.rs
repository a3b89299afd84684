//! Parquet footers: fetched with one request where they fit, and cached by the file's version.

use std::sync::Arc;

use arrow::datatypes::{DataType, Schema};
use bytes::Bytes;
use chrono::{DateTime, Utc};
use moka::sync::Cache;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::file::FOOTER_SIZE;
use parquet::file::metadata::{FooterTail, ParquetMetaDataReader};
use parquet::file::reader::ChunkReader;

use super::DataFile;
use crate::error::{ErrorKind, Result};

const CACHE_BYTES: u64 = 256 << 20;
/// The first request reads this much of the file's end, in the hope that the footer is within it.
const FIRST_READ_BYTES: u64 = 128 << 10;
const MAX_FOOTER_BYTES: u64 = 256 << 20;

/// A file's metadata, with the Arrow schema that it is decoded to.
pub type Footer = ArrowReaderMetadata;

#[derive(Debug, PartialEq, Eq, Hash)]
struct FileVersion {
    url: String,
    size: u64,
    modified: DateTime<Utc>,
    e_tag: Option<String>,
}

#[derive(Debug)]
pub(super) struct FooterCache(Cache<FileVersion, Arc<Footer>>);

impl Default for FooterCache {
    fn default() -> Self {
        let weigh =
            |_: &FileVersion, footer: &Arc<Footer>| footer.metadata().memory_size().try_into().unwrap_or(u32::MAX);
        Self(Cache::builder().max_capacity(CACHE_BYTES).weigher(weigh).build())
    }
}

impl FooterCache {
    pub async fn get(&self, file: &Arc<DataFile>) -> Result<Arc<Footer>> {
        let meta = &file.meta;
        let version =
            FileVersion { url: file.url(), size: meta.size, modified: meta.last_modified, e_tag: meta.e_tag.clone() };
        if let Some(footer) = self.0.get(&version) {
            return Ok(footer);
        }
        let bytes = fetch(file).await?;
        let footer = Arc::new(decode(&bytes).map_err(|error| file.damaged(error))?);
        self.0.insert(version, Arc::clone(&footer));
        Ok(footer)
    }
}

async fn fetch(file: &Arc<DataFile>) -> Result<Bytes> {
    let mut end = read_end(file, FIRST_READ_BYTES.min(file.meta.size)).await?;
    let tail = end.last_chunk::<FOOTER_SIZE>().ok_or_else(|| file.damaged("it is too short to have a footer"))?;
    let tail = FooterTail::try_new(tail).map_err(|_| file.damaged("it has no footer; it may be truncated"))?;
    if tail.is_encrypted_footer() {
        return Err(ErrorKind::Unsupported.because(format!("{}: the file is encrypted", file.url())));
    }
    let length = tail.metadata_length() + FOOTER_SIZE;
    if length as u64 > file.meta.size {
        return Err(file.damaged("its footer claims to be longer than the file"));
    }
    if length as u64 > MAX_FOOTER_BYTES {
        let limit = MAX_FOOTER_BYTES >> 20;
        return Err(
            ErrorKind::Exhausted.because(format!("{}: the footer is over the limit of {limit} MiB", file.url()))
        );
    }
    if length > end.len() {
        end = read_end(file, length as u64).await?;
    }
    Ok(end.slice(end.len() - length..end.len() - FOOTER_SIZE))
}

async fn read_end(file: &Arc<DataFile>, length: u64) -> Result<Bytes> {
    let range = file.meta.size - length..file.meta.size;
    let bytes = match file.open_cached(std::slice::from_ref(&range))? {
        Some(bytes) => bytes,
        None => file.download(vec![range.clone()]).await?,
    };
    bytes.get_bytes(range.start, length as usize).map_err(|error| file.damaged(error))
}

fn decode(bytes: &[u8]) -> parquet::errors::Result<Footer> {
    let metadata = Arc::new(ParquetMetaDataReader::decode_metadata(bytes)?);
    let as_written = ArrowReaderMetadata::try_new(Arc::clone(&metadata), ArrowReaderOptions::new())?;
    let fields = as_written.schema().fields().iter();
    let fields: Vec<_> =
        fields.map(|field| field.as_ref().clone().with_data_type(decoded_type(field.data_type()))).collect();
    ArrowReaderMetadata::try_new(metadata, ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(fields))))
}

/// Text is decoded to views, which point into the page instead of copying from it.
/// Whether the writer held a column as a dictionary is no part of its type.
fn decoded_type(written: &DataType) -> DataType {
    match written {
        DataType::Utf8 | DataType::LargeUtf8 => DataType::Utf8View,
        DataType::Binary | DataType::LargeBinary => DataType::BinaryView,
        DataType::Dictionary(_, values) => decoded_type(values),
        other => other.clone(),
    }
}
