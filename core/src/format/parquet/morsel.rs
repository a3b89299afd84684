//! The rows of a row group that one thread is to decode. A thread with nothing left to do takes half of another's.

use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;

use super::row_group::RowGroup;

/// Fewer rows than this are not worth decoding the dictionaries and a page of each column a second time.
const LEAST_STOLEN_ROWS: usize = 32_768;

pub struct Morsel {
    pub row_group: Arc<RowGroup>,
    rows: Mutex<Range<usize>>,
}

impl Morsel {
    pub fn whole(row_group: RowGroup) -> Arc<Self> {
        Arc::new(Self { rows: Mutex::new(0..row_group.rows()), row_group: Arc::new(row_group) })
    }

    pub fn rows_left(&self) -> usize {
        self.rows.lock().len()
    }

    /// Takes the upper half of what is left. That never reaches into a window, which is shorter than the lower half.
    pub fn steal(&self, threads: usize) -> Option<Arc<Self>> {
        let mut rows = self.rows.lock();
        // A larger row group has larger dictionaries, and more pages to step over.
        let least = LEAST_STOLEN_ROWS.max(self.row_group.rows() / (16 * threads));
        let middle = Some(rows.start.midpoint(rows.end)).filter(|middle| rows.end - middle >= least)?;
        let stolen = middle..std::mem::replace(&mut rows.end, middle);
        Some(Arc::new(Self { row_group: Arc::clone(&self.row_group), rows: Mutex::new(stolen) }))
    }

    /// The next rows of the morsel that are among the `wanted`, which ascend.
    pub fn next_window(&self, wanted: &[Range<usize>], most: usize) -> Option<Range<usize>> {
        let mut rows = self.rows.lock();
        let next = wanted.get(wanted.partition_point(|wanted| wanted.end <= rows.start));
        rows.start = next.map_or(rows.end, |next| next.start.clamp(rows.start, rows.end));
        let end = rows.end.min(next?.end).min(rows.start + most.min(LEAST_STOLEN_ROWS / 2));
        Some(rows.start..end).filter(|window| !window.is_empty())
    }

    pub fn advance(&self, row: usize) {
        self.rows.lock().start = row;
    }
}
