//! Reads one row group.

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::execution::memory_pool::MemoryReservation;
use futures::future::{self, BoxFuture, FutureExt};
use parquet::arrow::arrow_reader::{ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder};
use parquet::file::metadata::ColumnChunkMetaData;

use super::columns::ColumnMap;
use super::statistics::RowGroupStatistics;
use crate::error::Result;
use crate::lake::{DataFile, FileBytes, OpenFile};

const BATCH_BYTES: usize = 4 << 20;
/// What a value takes once decoded, however little it takes in the file.
const DECODED_VALUE_BYTES: usize = 16;

/// The scan's unit of work.
pub(super) struct RowGroup {
    file: Arc<DataFile>,
    columns: Arc<ColumnMap>,
    index: usize,
    bytes: BoxFuture<'static, Result<FileBytes>>,
    memory: MemoryReservation,
}

impl RowGroup {
    /// Starts the download, so that it runs while the row group waits in the queue.
    pub fn start(open: &OpenFile, columns: &Arc<ColumnMap>, index: usize, memory: &MemoryReservation) -> Result<Self> {
        let file = &open.file;
        let metadata = columns.footer.metadata().row_group(index);
        let ranges = columns.leaves().map(|leaf| byte_range(metadata.column(leaf), file.size()));
        let ranges: Vec<_> =
            ranges.collect::<Option<_>>().ok_or_else(|| file.damaged("a column lies outside the file"))?;
        let tail = open.tail.clone().filter(|tail| ranges.iter().all(|range| tail.holds(range)));
        let memory = memory.new_empty();
        let bytes = match if tail.is_some() { tail } else { file.open_cached(&ranges)? } {
            Some(bytes) => future::ok(bytes).boxed(),
            None => {
                // A scan must always be able to go on, so this is counted but never refused.
                memory.grow(ranges.iter().map(|range| (range.end - range.start) as usize).sum());
                file.download(ranges).boxed()
            }
        };
        Ok(Self { file: Arc::clone(file), columns: Arc::clone(columns), index, bytes, memory })
    }

    pub fn downloaded_bytes(&self) -> usize {
        self.memory.size()
    }

    pub fn statistics(&self) -> RowGroupStatistics<'_> {
        let row_groups = &self.columns.footer.metadata().row_groups()[self.index..=self.index];
        RowGroupStatistics { columns: &self.columns, row_groups }
    }

    /// Wide rows make for shorter batches, which bounds both a batch's memory and the time to decode it.
    fn batch_rows(&self, most: usize) -> usize {
        let metadata = self.columns.footer.metadata().row_group(self.index);
        let rows = metadata.num_rows().max(1) as usize;
        let value_bytes = |leaf| DECODED_VALUE_BYTES + metadata.column(leaf).uncompressed_size().max(0) as usize / rows;
        let row_bytes = self.columns.leaves().map(value_bytes).fold(1, usize::saturating_add);
        (BATCH_BYTES / row_bytes).clamp(1, most)
    }

    pub async fn into_decoder(mut self, most_rows: usize) -> Result<Decoder> {
        let bytes = (&mut self.bytes).await?;
        let reader =
            ParquetRecordBatchReaderBuilder::new_with_metadata(bytes.clone(), self.columns.footer.as_ref().clone())
                .with_row_groups(vec![self.index])
                .with_projection(self.columns.mask())
                .with_batch_size(self.batch_rows(most_rows))
                .build()
                .map_err(|error| self.file.damaged(error))?;
        let rows_left = self.statistics().row_groups[0].num_rows();
        Ok(Decoder { row_group: self, bytes, reader, rows_left })
    }
}

fn byte_range(chunk: &ColumnChunkMetaData, file_size: u64) -> Option<Range<u64>> {
    let start = u64::try_from(chunk.dictionary_page_offset().unwrap_or(chunk.data_page_offset())).ok()?;
    let end = start.checked_add(u64::try_from(chunk.compressed_size()).ok()?)?;
    (end <= file_size).then_some(start..end)
}

pub(super) struct Decoder {
    row_group: RowGroup,
    bytes: FileBytes,
    reader: ParquetRecordBatchReader,
    rows_left: i64,
}

impl Decoder {
    pub fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        let RowGroup { file, columns, .. } = &self.row_group;
        // The library panics on some damaged pages, and the user needs to know in which file.
        let decoded = catch_unwind(AssertUnwindSafe(|| self.reader.next().transpose()));
        // A file overwritten meanwhile explains any error, and makes any batch suspect.
        file.verify(&self.bytes)?;
        match decoded.map_err(|_| file.damaged("a page is malformed"))?.map_err(|error| file.damaged(error))? {
            Some(batch) => {
                self.rows_left -= batch.num_rows() as i64;
                columns.adapt(&batch).map(Some).map_err(|error| error.about(file.url()))
            }
            None if self.rows_left == 0 => Ok(None),
            None => Err(file.damaged("a row group does not have the number of rows that the footer gives")),
        }
    }
}
