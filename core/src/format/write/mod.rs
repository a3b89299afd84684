//! Turns batches into files. A file is a sequence of chunks, each of which any thread encodes by itself.
//!
//! A chunk of `parquet` is a row group. A chunk of `text` is some lines of CSV or of `json`. `display` gives the
//! text of a value.

mod display;
mod json;
mod parquet;
mod text;

use std::sync::Arc;

use ::parquet::file::metadata::ParquetMetaData;
use ::parquet::file::writer::SerializedFileWriter;
use arrow::array::RecordBatch;
use bytes::Bytes;

pub use display::ValueTexts;
pub use parquet::{ParquetEncoding, parquet_column};
pub use text::{CsvStyle, TextEncoding};

use crate::error::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Codec {
    None,
    Snappy,
    Gzip,
    Lz4,
    Zstd,
}

pub enum FileEncoding {
    Parquet(ParquetEncoding),
    Text(TextEncoding),
}

pub enum EncodedChunk {
    RowGroup(Vec<parquet::EncodedColumn>),
    Lines(Vec<u8>),
}

impl FileEncoding {
    pub async fn encode(self: Arc<Self>, batches: Vec<RecordBatch>) -> Result<EncodedChunk> {
        match &*self {
            Self::Parquet(parquet) => parquet.encode(&batches).await.map(EncodedChunk::RowGroup),
            Self::Text(text) => text.encode(batches).await.map(EncodedChunk::Lines),
        }
    }

    pub fn start_file(&self) -> Result<FileAssembler> {
        Ok(match self {
            Self::Parquet(parquet) => FileAssembler::Parquet(Box::new(parquet.start_file()?)),
            Self::Text(text) => FileAssembler::Text(text.header()?),
        })
    }
}

/// Gives the bytes of one file, chunk by chunk.
pub enum FileAssembler {
    Parquet(Box<SerializedFileWriter<Vec<u8>>>),
    /// With what has yet to be given.
    Text(Vec<u8>),
}

impl FileAssembler {
    pub fn append(&mut self, chunk: EncodedChunk) -> Result<Bytes> {
        match (self, chunk) {
            (Self::Parquet(file), EncodedChunk::RowGroup(columns)) => parquet::append(file, columns),
            (Self::Text(header), EncodedChunk::Lines(lines)) if header.is_empty() => Ok(lines.into()),
            (Self::Text(header), EncodedChunk::Lines(lines)) => Ok([std::mem::take(header), lines].concat().into()),
            _ => Err(Error::internal("a chunk is of another format than its file")),
        }
    }

    /// The last bytes, and a Parquet file's footer.
    pub fn finish(self) -> Result<(Bytes, Option<ParquetMetaData>)> {
        match self {
            Self::Parquet(mut file) => {
                let footer = file.finish().map_err(parquet::unwritable)?;
                Ok((std::mem::take(file.inner_mut()).into(), Some(footer)))
            }
            Self::Text(header) => Ok((header.into(), None)),
        }
    }
}
