//! The ASOF join, which gives each left row the right row that is nearest to it in time, on one side.
//!
//! ```sql
//! SELECT * FROM trades t ASOF JOIN quotes q ON t.symbol = q.symbol AND t.time >= q.time
//! ```
//!
//! The right side is sorted by its keys and then by time, so that the partner of a left row is the last right row
//! before it. A `timeline` holds those rows and searches them, and the left side streams past it in each `partition`.
//! If the right side does not fit in memory, it is cut into `segments` on disk, and each left row goes to the segment
//! that it falls into. `exec` is the plan node.

mod exec;
mod partition;
mod segments;
mod timeline;

use std::ops::Range;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::SortOptions;
use arrow::datatypes::{Schema, SchemaRef};
use arrow::row::{RowConverter, SortField};
use datafusion::logical_expr::Operator;

use crate::error::Result;
pub use exec::AsofJoinExec;

/// Each input ends in the join's operands: a column for each key, and then the time. The output has the other columns
/// of the left input, and then those of the right. A NULL key equals NULL, and no right row may have a NULL time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct AsofCondition {
    pub key_count: usize,
    /// `>=`, `>`, `<=` or `<`, with the left side's time first.
    pub operator: Operator,
    /// Whether a left row without a partner stays, with NULLs.
    pub is_outer: bool,
}

impl AsofCondition {
    /// Where the operands are in an input.
    pub fn operands(&self, input: &Schema) -> Range<usize> {
        input.fields().len() - self.key_count - 1..input.fields().len()
    }

    fn is_strict(&self) -> bool {
        matches!(self.operator, Operator::Gt | Operator::Lt)
    }

    fn is_descending(&self) -> bool {
        matches!(self.operator, Operator::Lt | Operator::LtEq)
    }

    /// Whether a right row may be the partner of a left row, by their positions in the sort order.
    fn is_before<T: PartialOrd>(&self, right: T, left: T) -> bool {
        if self.is_strict() { right < left } else { right <= left }
    }

    /// Of every operand. Only the time's direction matters.
    fn sort_options(&self) -> SortOptions {
        SortOptions { descending: self.is_descending(), nulls_first: true }
    }
}

/// What all parts of one join know.
#[derive(Debug)]
struct Layout {
    condition: AsofCondition,
    left: SchemaRef,
    right: SchemaRef,
    output: SchemaRef,
}

impl Layout {
    fn left_operands<'a>(&self, rows: &'a RecordBatch) -> &'a [ArrayRef] {
        &rows.columns()[self.condition.operands(&self.left)]
    }

    fn right_operands<'a>(&self, rows: &'a RecordBatch) -> &'a [ArrayRef] {
        &rows.columns()[self.condition.operands(&self.right)]
    }

    /// Encodes some of the operands as bytes that compare in the sort order.
    fn encoder(&self, operands: Range<usize>) -> Result<RowConverter> {
        let fields = self.right.fields()[self.condition.operands(&self.right)][operands].iter();
        let options = self.condition.sort_options();
        Ok(RowConverter::new(fields.map(|it| SortField::new_with_options(it.data_type().clone(), options)).collect())?)
    }
}
