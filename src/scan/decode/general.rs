//! Reads a column with the `parquet` crate: a nested one, or one of a type, encoding or codec that `flat` lacks.

use std::ops::Range;

use arrow::array::{Array, ArrayRef};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder, RowSelection};

use super::malformed;
use crate::error::Result;
use crate::lake::{FileBytes, Footer};

pub struct GeneralColumn {
    reader: ParquetRecordBatchReader,
    /// Those of the last batch that no window has had.
    values: Option<ArrayRef>,
}

impl GeneralColumn {
    /// Reads the top-level column at `place`, in the given `rows` of one row group.
    pub fn new(
        footer: &Footer,
        bytes: FileBytes,
        (row_group, place): (usize, usize),
        rows: impl Iterator<Item = Range<usize>>,
        batch_rows: usize,
    ) -> Result<Self> {
        let all_rows = footer.metadata().row_group(row_group).num_rows() as usize;
        let selection = RowSelection::from_consecutive_ranges(rows, all_rows);
        let mut builder = ParquetRecordBatchReaderBuilder::new_with_metadata(bytes, footer.clone())
            .with_row_groups(vec![row_group])
            .with_projection(ProjectionMask::roots(footer.parquet_schema(), [place]))
            .with_batch_size(batch_rows);
        if selection.skipped_row_count() > 0 {
            builder = builder.with_row_selection(selection);
        }
        Ok(Self { reader: builder.build().map_err(malformed)?, values: None })
    }

    pub fn held_bytes(&self) -> usize {
        self.values.as_ref().map_or(0, |values| values.get_buffer_memory_size())
    }

    /// How many of the next rows are at hand: at least one.
    pub fn fill(&mut self) -> Result<usize> {
        if self.values.as_ref().is_none_or(|values| values.is_empty()) {
            let batch = self.reader.next().transpose().map_err(malformed)?.filter(|batch| batch.num_rows() > 0);
            let batch =
                batch.ok_or_else(|| malformed("a row group does not have the number of rows that the footer gives"))?;
            self.values = batch.columns().first().cloned();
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
