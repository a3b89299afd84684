//! Some adjacent rows of the tape, as one array for each column, for a function that reads its frames out of order.

use std::ops::Range;

use arrow::array::ArrayRef;
use datafusion::execution::memory_pool::MemoryReservation;

use super::tape::{Tape, TapeCursor};
use crate::batch::{array_bytes, concat};
use crate::error::Result;
use crate::runtime::checkpoint;

/// Copying or freeing the columns of a larger span takes more than a time slice.
pub const LARGE_SPAN_ROWS: usize = 64 << 10;

pub struct FrameRows {
    /// Among the tape's.
    pub columns: Vec<usize>,
    pub rows: Range<usize>,
    pub values: Vec<ArrayRef>,
    cursor: TapeCursor,
}

impl FrameRows {
    pub fn new(columns: Vec<usize>) -> Self {
        Self { columns, rows: 0..0, values: Vec::new(), cursor: TapeCursor::default() }
    }

    /// Loads as many rows again as the frame has, so that no row is loaded more than a few times. The `memory` then
    /// counts only them.
    pub async fn load(&mut self, frame: &Range<usize>, tape: &mut Tape, memory: &MemoryReservation) -> Result<()> {
        let finished = std::mem::take(&mut self.values);
        if self.rows.len() > LARGE_SPAN_ROWS {
            checkpoint::discard(finished);
        }
        memory.free();
        let end = frame.end + frame.len();
        tape.read_partition(frame.start, |tape| tape.rows >= end).await?;
        let end = end.min(tape.partitions.span_of(frame.start).end);
        let mut parts = vec![Vec::new(); self.columns.len()];
        self.rows = frame.start..frame.start;
        while self.rows.end < end {
            self.cursor.seek(tape, self.rows.end).await?;
            let rows = self.rows.end..self.cursor.rows.end;
            for (parts, column) in parts.iter_mut().zip(&self.columns) {
                memory.try_grow(array_bytes(parts.push_mut(self.cursor.slice(*column, &rows))))?;
            }
            self.rows.end = rows.end;
        }
        let unite = || parts.iter().map(|parts| concat(parts)).collect::<Result<_>>();
        self.values = if self.rows.len() > LARGE_SPAN_ROWS { checkpoint::off_pool(unite) } else { unite() }?;
        Ok(())
    }
}
