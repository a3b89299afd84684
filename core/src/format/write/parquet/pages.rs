//! Compresses the pages of a flat column with zstd, and gathers its statistics and page index.

use std::sync::Arc;

use bytes::Bytes;
use parquet::basic::{BoundaryOrder, Compression, Encoding, PageType, ZstdLevel};
use parquet::column::page::{CompressedPage, Page, PageWriteSpec, PageWriter};
use parquet::column::writer::ColumnCloseResult;
use parquet::file::metadata::{ColumnChunkMetaData, ColumnIndexBuilder, OffsetIndexBuilder, PageEncodingStats};
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;
use zstd::bulk::Compressor;

use super::unwritable;
use super::values::Value;
use crate::error::{Error, Result};

pub struct FlatChunk {
    pub bytes: Bytes,
    pub summary: ColumnCloseResult,
}

pub(super) struct PageSink<V> {
    column: ColumnDescPtr,
    compressor: Compressor<'static>,
    written: TrackedWrite<Vec<u8>>,
    /// With the pages' headers.
    uncompressed_bytes: usize,
    /// Where the rows start. It is above zero if a dictionary comes first.
    first_data_page: usize,
    data_pages: i32,
    rows: usize,
    nulls: usize,
    /// Of each page that has a value.
    ranges: Vec<(V, V)>,
    column_index: ColumnIndexBuilder,
    offset_index: OffsetIndexBuilder,
}

fn internal(error: std::io::Error) -> Error {
    Error::internal(error.to_string())
}

impl<V: Value> PageSink<V> {
    pub fn new(column: &ColumnDescPtr) -> Result<Self> {
        Ok(Self {
            column: Arc::clone(column),
            compressor: Compressor::new(ZstdLevel::default().compression_level()).map_err(internal)?,
            written: TrackedWrite::new(Vec::new()),
            uncompressed_bytes: 0,
            first_data_page: 0,
            data_pages: 0,
            rows: 0,
            nulls: 0,
            ranges: Vec::new(),
            column_index: ColumnIndexBuilder::new(column.physical_type()),
            offset_index: OffsetIndexBuilder::new(),
        })
    }

    fn write(&mut self, body: &[u8], page: impl FnOnce(Bytes) -> Page) -> Result<PageWriteSpec> {
        let page = CompressedPage::new(page(self.compressor.compress(body).map_err(internal)?.into()), body.len());
        let written = SerializedPageWriter::new(&mut self.written).write_page(page).map_err(unwritable)?;
        self.uncompressed_bytes += written.uncompressed_size;
        Ok(written)
    }

    pub fn write_dictionary(&mut self, body: &[u8], entries: usize) -> Result<()> {
        let (num_values, encoding) = (entries as u32, Encoding::PLAIN);
        self.write(body, |buf| Page::DictionaryPage { buf, num_values, encoding, is_sorted: false })?;
        self.first_data_page = self.written.bytes_written();
        Ok(())
    }

    fn encoding(&self) -> Encoding {
        if self.first_data_page > 0 { Encoding::RLE_DICTIONARY } else { Encoding::PLAIN }
    }

    pub fn write_rows(&mut self, body: &[u8], rows: usize, nulls: usize, range: Option<(V, V)>) -> Result<()> {
        let encoding = self.encoding();
        let written = self.write(body, |buf| Page::DataPage {
            buf,
            num_values: rows as u32,
            encoding,
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        })?;
        let (min, max) = range.map(V::bounds).unwrap_or_default();
        self.column_index.append(range.is_none(), min, max, nulls as i64);
        self.offset_index.append_offset_and_size(written.offset as i64, written.compressed_size as i32);
        self.offset_index.append_row_count(rows as i64);
        self.ranges.extend(range);
        (self.data_pages, self.rows, self.nulls) = (self.data_pages + 1, self.rows + rows, self.nulls + nulls);
        Ok(())
    }

    pub fn finish(mut self, text_bytes: Option<usize>) -> Result<FlatChunk> {
        if self.ranges.is_sorted_by(|a, b| a.0 <= b.0 && a.1 <= b.1) {
            self.column_index.set_boundary_order(BoundaryOrder::ASCENDING);
        }
        let has_dictionary = self.first_data_page > 0;
        let kinds = [
            has_dictionary.then_some((PageType::DICTIONARY_PAGE, Encoding::PLAIN, 1)),
            Some((PageType::DATA_PAGE, self.encoding(), self.data_pages)),
        ];
        let kinds = kinds.into_iter().flatten();
        let range = self.ranges.into_iter().reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
        let bytes = Bytes::from(self.written.into_inner().map_err(unwritable)?);
        let metadata = ColumnChunkMetaData::builder(self.column)
            .set_compression(Compression::ZSTD(ZstdLevel::default()))
            .set_encodings(kinds.clone().map(|(_, encoding, _)| encoding).chain([Encoding::RLE]).collect())
            .set_page_encoding_stats(
                kinds.map(|(page_type, encoding, count)| PageEncodingStats { page_type, encoding, count }).collect(),
            )
            .set_num_values(self.rows as i64)
            .set_total_compressed_size(bytes.len() as i64)
            .set_total_uncompressed_size(self.uncompressed_bytes as i64)
            .set_unencoded_byte_array_data_bytes(text_bytes.map(|bytes| bytes as i64))
            .set_dictionary_page_offset(has_dictionary.then_some(0))
            .set_data_page_offset(self.first_data_page as i64)
            .set_statistics(V::statistics(range, self.nulls as u64));
        let summary = ColumnCloseResult {
            bytes_written: bytes.len() as u64,
            rows_written: self.rows as u64,
            metadata: metadata.build().map_err(unwritable)?,
            bloom_filter: None,
            column_index: Some(self.column_index.build().map_err(unwritable)?),
            offset_index: Some(self.offset_index.build()),
        };
        Ok(FlatChunk { bytes, summary })
    }
}
