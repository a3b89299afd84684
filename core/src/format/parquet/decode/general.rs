//! Reads a column with the `parquet` crate: a nested one, or one of a type, encoding or codec that `flat` lacks.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use arrow::array::{Array, ArrayRef, AsArray};
use parquet::arrow::arrow_reader::{ParquetRecordBatchReader, RowGroups, RowSelection};
use parquet::column::page::{PageIterator, PageReader};
use parquet::errors::ParquetError;
use parquet::file::metadata::{ParquetMetaData, RowGroupMetaData};

use super::library_pages::LibraryPages;
use super::malformed;
use super::pages::Pages;
use crate::error::{Error, Result};
use crate::format::parquet::row_group::{RowGroup, byte_range};
use crate::kernels::nulls::mask_fields;
use crate::storage::FileBytes;

/// The chunks of one column, as the library asks for them.
struct Chunks<'a> {
    row_group: &'a RowGroup,
    first_leaf: usize,
    bytes: &'a FileBytes,
    batch_rows: usize,
    failure: Arc<OnceLock<Error>>,
}

/// The library reads a column's chunks in turn, and is given one.
struct OneChunk(Option<Box<dyn PageReader>>);

impl Iterator for OneChunk {
    type Item = Result<Box<dyn PageReader>, ParquetError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.take().map(Ok)
    }
}

impl PageIterator for OneChunk {}

impl RowGroups for Chunks<'_> {
    fn num_rows(&self) -> usize {
        self.row_group.rows()
    }

    fn column_chunks(&self, leaf: usize) -> Result<Box<dyn PageIterator>, ParquetError> {
        let chunk = self.row_group.metadata().column(self.first_leaf + leaf);
        let range = byte_range(chunk, &self.row_group.file).map_err(|error| ParquetError::External(error.into()))?;
        let pages = Pages::new(self.bytes.clone(), chunk.compression(), range, None);
        let pages = LibraryPages::new(pages, chunk.column_descr_ptr(), self.batch_rows, Arc::clone(&self.failure));
        Ok(Box::new(OneChunk(Some(Box::new(pages)))))
    }

    fn row_groups(&self) -> Box<dyn Iterator<Item = &RowGroupMetaData> + '_> {
        Box::new(std::iter::once(self.row_group.metadata()))
    }

    fn metadata(&self) -> &ParquetMetaData {
        self.row_group.columns.footer.metadata()
    }
}

pub struct GeneralColumn {
    reader: ParquetRecordBatchReader,
    /// Those of the last batch that no window has had.
    values: Option<ArrayRef>,
    /// In how many structs the library gives the values.
    depth: usize,
    /// Why a page could not be given. The library keeps only the text of an error.
    failure: Arc<OnceLock<Error>>,
}

impl GeneralColumn {
    /// Reads the given `rows` of a wanted `column`.
    pub fn new(
        row_group: &RowGroup,
        column: usize,
        bytes: &FileBytes,
        rows: impl Iterator<Item = Range<usize>>,
        batch_rows: usize,
    ) -> Result<Self> {
        let (columns, footer) = (&row_group.columns, &row_group.columns.footer);
        let stored = columns.stored(column).ok_or_else(|| Error::internal("no such column"))?;
        let batch_rows = batch_rows.min(row_group.rows());
        let first_leaf = columns.leaves_of(column).start;
        let chunks = Chunks { row_group, first_leaf, bytes, batch_rows, failure: Arc::default() };
        let levels = footer.levels(&stored.field, &stored.enclosing, first_leaf).map_err(malformed)?;
        let selection = RowSelection::from_consecutive_ranges(rows, row_group.rows());
        let selection = (selection.skipped_row_count() > 0).then_some(selection);
        let reader = ParquetRecordBatchReader::try_new_with_row_groups(&levels, &chunks, batch_rows, selection);
        Ok(Self {
            reader: reader.map_err(malformed)?,
            values: None,
            failure: chunks.failure,
            depth: stored.enclosing.len(),
        })
    }

    pub fn held_bytes(&self) -> usize {
        self.values.as_ref().map_or(0, |values| values.get_buffer_memory_size())
    }

    /// How many of the next rows are at hand: at least one.
    pub fn fill(&mut self) -> Result<usize> {
        if self.values.as_ref().is_none_or(|values| values.is_empty()) {
            let cause = |error| self.failure.get().cloned().unwrap_or_else(|| malformed(error));
            let batch = self.reader.next().transpose().map_err(cause)?.filter(|batch| batch.num_rows() > 0);
            let batch =
                batch.ok_or_else(|| malformed("a row group does not have the number of rows that the footer gives"))?;
            self.values = batch.columns().first().cloned();
            for _ in 0..self.depth {
                let structs = self.values.as_ref().map(mask_fields).transpose()?;
                self.values = structs.and_then(|structs| structs.as_struct_opt()?.columns().first().cloned());
            }
        }
        self.values.as_ref().map(|values| values.len()).ok_or_else(|| malformed("a column has no values"))
    }

    /// Takes rows that are at hand.
    pub fn take(&mut self, rows: usize) -> Option<ArrayRef> {
        let values = self.values.take()?;
        self.values = Some(values.slice(rows, values.len() - rows));
        Some(values.slice(0, rows))
    }
}
