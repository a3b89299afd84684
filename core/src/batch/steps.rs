//! Encoding, sorting and gathering of arrays far longer than a batch, such as the items of one list, with checkpoints.

use std::cmp::Ordering;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use arrow::array::{ArrayRef, UInt64Array, new_empty_array};
use arrow::compute::{SortOptions, take};
use arrow::row::{RowConverter, Rows, SortField};

use super::{compact_column, concat, slices};
use crate::error::{Error, Result};
use crate::runtime::checkpoint;

/// So many rows are handled between two checkpoints.
pub const STEP_ROWS: usize = 4096;
const STEP_COMPARISONS: u32 = 1 << 15;

/// Rows in Arrow's row format, whose bytes compare as the rows do.
pub struct EncodedRows {
    /// All but the last have `STEP_ROWS`.
    steps: Vec<Rows>,
}

impl EncodedRows {
    /// There must be at least one column.
    pub fn new(columns: &[ArrayRef], directions: &[SortOptions]) -> Result<Self> {
        let field = |(column, direction): (&ArrayRef, &SortOptions)| {
            SortField::new_with_options(column.data_type().clone(), *direction)
        };
        let converter = RowConverter::new(columns.iter().zip(directions).map(field).collect())?;
        let mut steps = Vec::new();
        for step in slices(columns[0].len(), STEP_ROWS) {
            checkpoint::check()?;
            let columns: Vec<_> = columns.iter().map(|column| column.slice(step.start, step.len())).collect();
            steps.push(converter.convert_columns(&columns)?);
        }
        Ok(Self { steps })
    }

    pub fn count(&self) -> usize {
        self.steps.iter().map(Rows::num_rows).sum()
    }

    fn bytes_of(&self, row: usize) -> &[u8] {
        self.steps[row / STEP_ROWS].row(row % STEP_ROWS).data()
    }

    /// The numbers of the rows whose bytes pass the `test`, which sees them in order.
    pub fn select<'a>(&'a self, mut test: impl FnMut(&'a [u8]) -> bool) -> Result<Vec<usize>> {
        let mut selected = Vec::new();
        for step in slices(self.count(), STEP_ROWS) {
            checkpoint::check()?;
            selected.extend(step.filter(|row| test(self.bytes_of(*row))));
        }
        Ok(selected)
    }

    /// The numbers of all rows, by their values. Equal rows keep their order.
    pub fn order(&self) -> Result<Vec<usize>> {
        let mut order = self.select(|_| true)?;
        sort_by(&mut order, |a, b| self.bytes_of(*a).cmp(self.bytes_of(*b)))?;
        Ok(order)
    }
}

/// The standard library's stable sort. A stop leaves it by unwinding, which is the only way out of it.
pub fn sort_by<T>(items: &mut [T], compare: impl Fn(&T, &T) -> Ordering) -> Result<()> {
    let mut comparisons = 0_u32;
    let sort = || {
        items.sort_by(|a, b| {
            comparisons = comparisons.wrapping_add(1);
            if comparisons.is_multiple_of(STEP_COMPARISONS) {
                checkpoint::unwind_if_stopped();
            }
            compare(a, b)
        });
    };
    catch_unwind(AssertUnwindSafe(sort)).map_err(|it| *it.downcast::<Error>().unwrap_or_else(|bug| resume_unwind(bug)))
}

pub fn gather(values: &ArrayRef, rows: &[usize]) -> Result<ArrayRef> {
    if rows.is_empty() {
        return Ok(new_empty_array(values.data_type()));
    }
    let mut parts = Vec::new();
    for step in rows.chunks(STEP_ROWS) {
        checkpoint::check()?;
        let rows = UInt64Array::from_iter_values(step.iter().map(|row| *row as u64));
        // Each step's views would list all the buffers of the whole.
        parts.push(compact_column(&take(values, &rows, None)?)?);
    }
    concat(&parts)
}
