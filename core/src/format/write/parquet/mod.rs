//! Encodes row groups, with statistics and page indexes.
//!
//! Under zstd, `flat` encodes the common columns: it puts their `values` and `runs` of ids into `pages`. The `parquet`
//! crate encodes the others, and writes the footer. `types` says which types a file can have.

mod flat;
mod pages;
mod runs;
mod types;
mod values;

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use bytes::Bytes;
use parquet::arrow::arrow_writer::{ArrowColumnChunk, ArrowRowGroupWriterFactory, compute_leaves};
use parquet::arrow::{ArrowSchemaConverter, add_encoded_arrow_schema_to_metadata};
use parquet::basic::{Compression, GzipLevel, ZstdLevel};
use parquet::errors::ParquetError;
use parquet::file::properties::{WriterProperties, WriterPropertiesPtr};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::SchemaDescriptor;

use super::Codec;
use crate::error::{Error, ErrorKind, Result};
use crate::runtime::checkpoint;
use pages::FlatChunk;
pub use types::parquet_column;

/// A column with more distinct values than fit in this is written plain, which is then both quicker and smaller.
const DICTIONARY_BYTES: usize = 128 << 10;
const VALUES_AT_ONCE: usize = 8192;

pub struct ParquetEncoding {
    /// Of the batches.
    schema: SchemaRef,
    stored: SchemaDescriptor,
    codec: Codec,
    properties: WriterPropertiesPtr,
    columns: ArrowRowGroupWriterFactory,
}

pub enum EncodedColumn {
    Flat(FlatChunk),
    Other(ArrowColumnChunk),
}

pub(super) fn unwritable(error: ParquetError) -> Error {
    ErrorKind::Unsupported.because(format!("the rows cannot be written as Parquet: {error}"))
}

impl ParquetEncoding {
    /// The `stored` schema has the shape of the batches' own, and the names and ids that the files are to have. Where
    /// it `is_embedded`, Arrow's readers also get the zones and units that Parquet's types lack.
    pub fn new(schema: SchemaRef, stored: &Schema, codec: Codec, is_embedded: bool) -> Result<Self> {
        let compression = match codec {
            Codec::None => Compression::UNCOMPRESSED,
            Codec::Snappy => Compression::SNAPPY,
            Codec::Gzip => Compression::GZIP(GzipLevel::default()),
            Codec::Lz4 => Compression::LZ4_RAW,
            Codec::Zstd => Compression::ZSTD(ZstdLevel::default()),
        };
        let mut properties = WriterProperties::builder()
            .set_compression(compression)
            .set_dictionary_page_size_limit(DICTIONARY_BYTES)
            .set_write_batch_size(VALUES_AT_ONCE)
            .build();
        if is_embedded {
            add_encoded_arrow_schema_to_metadata(stored, &mut properties);
        }
        // Lists and maps then have the inner names that the format specifies.
        let stored = ArrowSchemaConverter::new().with_coerce_types(true).convert(stored).map_err(unwritable)?;
        let properties = Arc::new(properties);
        let file = SerializedFileWriter::new(Vec::new(), stored.root_schema_ptr(), Arc::clone(&properties));
        let columns = ArrowRowGroupWriterFactory::new(&file.map_err(unwritable)?, Arc::clone(&schema));
        Ok(Self { schema, stored, codec, properties, columns })
    }

    /// For a file that belongs to no table. Each of its fields comes from `parquet_column`.
    pub fn standalone(schema: SchemaRef, codec: Codec) -> Result<Self> {
        let stored = Schema::new(Vec::from_iter(schema.fields().iter().map(|field| types::without_views(field))));
        Self::new(schema, &stored, codec, true)
    }

    pub(super) fn start_file(&self) -> Result<SerializedFileWriter<Vec<u8>>> {
        SerializedFileWriter::new(Vec::new(), self.stored.root_schema_ptr(), Arc::clone(&self.properties))
            .map_err(unwritable)
    }

    /// One column after another, so that only its dictionary and page are in the CPU's cache.
    pub(super) async fn encode(&self, batches: &[RecordBatch]) -> Result<Vec<EncodedColumn>> {
        let mut unused = self.columns.create_column_writers(0).map_err(unwritable)?.into_iter();
        let mut chunks = Vec::new();
        for (column, field) in self.schema.fields().iter().enumerate() {
            let arrays = batches.iter().map(|batch| Arc::clone(batch.column(column))).collect();
            if self.codec == Codec::Zstd
                && let Some(chunk) = flat::encode(arrays, self.stored.column(chunks.len())).await?
            {
                chunks.push(EncodedColumn::Flat(chunk));
                unused.next();
                continue;
            }
            let mut writers = Vec::new();
            for batch in batches {
                checkpoint::pass().await;
                let leaves = compute_leaves(field, batch.column(column)).map_err(unwritable)?;
                writers.extend(unused.by_ref().take(leaves.len() - writers.len()));
                for (writer, leaf) in writers.iter_mut().zip(&leaves) {
                    writer.write(leaf).map_err(unwritable)?;
                }
            }
            for writer in writers {
                chunks.push(EncodedColumn::Other(writer.close().map_err(unwritable)?));
            }
        }
        Ok(chunks)
    }
}

pub(super) fn append(file: &mut SerializedFileWriter<Vec<u8>>, columns: Vec<EncodedColumn>) -> Result<Bytes> {
    let mut row_group = file.next_row_group().map_err(unwritable)?;
    let append = |column| match column {
        EncodedColumn::Flat(FlatChunk { bytes, summary }) => row_group.append_column(&bytes, summary),
        EncodedColumn::Other(chunk) => chunk.append_to_row_group(&mut row_group),
    };
    columns.into_iter().try_for_each(append).map_err(unwritable)?;
    row_group.close().map_err(unwritable)?;
    // The writer counts its own offsets, so its bytes may be taken as they come.
    Ok(std::mem::take(file.inner_mut()).into())
}
