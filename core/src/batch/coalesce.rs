//! Gathers small batches into larger ones. Arrow's own coalescer counts only rows.

use arrow::array::RecordBatch;
use arrow::compute::BatchCoalescer;
use arrow::datatypes::SchemaRef;

use super::{BATCH_BYTES, batch_bytes};
use crate::error::Result;
use crate::types::row_slot_bytes;

/// What it copies also lets go of the pages that a few strings point into.
pub struct Coalescer {
    rows: BatchCoalescer,
    buffered_bytes: usize,
}

impl Coalescer {
    pub fn new(schema: SchemaRef, most_rows: usize) -> Self {
        // Each column is given room for all rows at the start.
        let most_rows = most_rows.min(BATCH_BYTES / row_slot_bytes(&schema).max(1)).max(1);
        Self { rows: BatchCoalescer::new(schema, most_rows), buffered_bytes: 0 }
    }

    /// A batch of more rows than these is then passed on as it is.
    pub fn passing_over(self, rows: usize) -> Self {
        Self { rows: self.rows.with_biggest_coalesce_batch_size(Some(rows)), ..self }
    }

    pub fn push(&mut self, batch: RecordBatch) -> Result<()> {
        let bytes = batch_bytes(&batch);
        if self.buffered_bytes + bytes > BATCH_BYTES {
            self.finish()?;
        }
        let rows = batch.num_rows();
        let rows_before = self.rows.get_buffered_rows();
        self.rows.push_batch(batch)?;
        self.buffered_bytes = match self.rows.get_buffered_rows() {
            left if left == rows_before + rows => self.buffered_bytes + bytes,
            left => bytes / rows * left,
        };
        Ok(())
    }

    /// Makes a batch of the rows that are buffered.
    pub fn finish(&mut self) -> Result<()> {
        self.buffered_bytes = 0;
        Ok(self.rows.finish_buffered_batch()?)
    }

    pub fn pop(&mut self) -> Option<RecordBatch> {
        self.rows.next_completed_batch()
    }
}
