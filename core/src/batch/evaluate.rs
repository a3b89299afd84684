//! Evaluates expressions on as many rows at a time as their work and their results allow.
//!
//! A [`Footprint`] bounds the rows by what is known beforehand: how many parts the expressions have, and how large their
//! constants are, of which each row may get a copy. What functions make depends on the rows. So a [`Slicer`] lets the
//! meter refuse a slice, and tries again with a shorter one.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::Schema;
use datafusion::logical_expr::ColumnarValue;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::{CastExpr, Column, InListExpr, Literal};
use datafusion::physical_expr::scalar_subquery::ScalarSubqueryExpr;

use super::{BATCH_BYTES, concat, scalar_bytes};
use crate::error::Result;
use crate::kernels::short_circuit::{self, Purpose};
use crate::runtime::{checkpoint, meter};
use crate::types::slot_bytes;

/// Parts times rows: a millisecond or two of arithmetic.
const MOST_STEPS: usize = 2 << 20;
/// With fewer rows, the time goes into starting each part.
const LEAST_ROWS: usize = 16;
/// A smaller constant counts as one part like any other.
const LARGE_CONSTANT_BYTES: usize = 256;

/// What some expressions cost for each row, whatever its values.
#[derive(Clone, Debug, Default)]
pub struct Footprint {
    parts: usize,
    constant_bytes: usize,
    /// Their values are known by the time that there are rows.
    subqueries: Vec<PhysicalExprRef>,
}

impl Footprint {
    pub fn of(expr: &PhysicalExprRef) -> Self {
        let mut footprint = Self::default();
        footprint.add(expr);
        footprint
    }

    pub fn add(&mut self, expr: &PhysicalExprRef) {
        let mut pending = vec![expr];
        while let Some(part) = pending.pop() {
            self.parts += usize::from(!part.is::<Column>());
            if let Some(literal) = part.downcast_ref::<Literal>() {
                self.add_bytes(scalar_bytes(literal.value()));
            } else if part.is::<ScalarSubqueryExpr>() {
                self.subqueries.push(Arc::clone(part));
            } else if let Some(test) = part.downcast_ref::<InListExpr>() {
                // Constants are looked up in a set.
                pending.extend(test.list().iter().filter(|item| !item.is::<Literal>()).chain([test.expr()]));
            } else {
                if let Some(cast) = part.downcast_ref::<CastExpr>() {
                    self.add_bytes(slot_bytes(cast.cast_type()));
                }
                pending.extend(part.children());
            }
        }
    }

    /// For a value that each row gets, whatever it holds.
    pub fn add_bytes(&mut self, bytes: usize) {
        if bytes > LARGE_CONSTANT_BYTES {
            self.constant_bytes += bytes;
        }
    }

    pub fn most_rows(&self) -> usize {
        let bytes_of =
            |subquery: &PhysicalExprRef| match subquery.evaluate(&RecordBatch::new_empty(Arc::new(Schema::empty()))) {
                Ok(ColumnarValue::Scalar(value)) => scalar_bytes(&value),
                _ => 0,
            };
        let constant_bytes = self.constant_bytes + self.subqueries.iter().map(bytes_of).sum::<usize>();
        let by_parts = (MOST_STEPS / self.parts.max(1)).max(LEAST_ROWS);
        by_parts.min(BATCH_BYTES / constant_bytes.max(1)).max(1)
    }
}

/// Learns how many rows some expressions have room for.
pub struct Slicer {
    rows: usize,
    most_rows: usize,
}

impl Slicer {
    pub fn new(most_rows: usize) -> Self {
        Self { rows: most_rows, most_rows }
    }

    /// Evaluates the first rows of the batch, and returns the others, if any.
    pub fn first<T>(
        &mut self,
        batch: &RecordBatch,
        evaluate: impl Fn(&RecordBatch) -> Result<T>,
    ) -> Result<(T, Option<RecordBatch>)> {
        loop {
            let rows = self.rows.min(batch.num_rows());
            let left_over = batch.num_rows() - rows;
            let slice = (left_over > 0).then(|| batch.slice(0, rows));
            let Some(metered) = meter::metered(rows > 1, || evaluate(slice.as_ref().unwrap_or(batch)))? else {
                self.rows = rows.div_ceil(8);
                checkpoint::check()?;
                continue;
            };
            if rows == self.rows && metered.made_bytes <= BATCH_BYTES / 2 {
                self.rows = rows.saturating_mul(2).min(self.most_rows);
            }
            return Ok((metered.result, (left_over > 0).then(|| batch.slice(rows, left_over))));
        }
    }
}

/// A truth value for each row. They are of the type NULL if the condition is.
pub fn evaluate_condition(
    condition: &PhysicalExprRef,
    footprint: &Footprint,
    batch: &RecordBatch,
    purpose: Purpose,
) -> Result<ArrayRef> {
    let evaluate =
        |rows: &RecordBatch| Ok(short_circuit::evaluate(condition, rows, purpose)?.into_array(rows.num_rows())?);
    let mut slicer = Slicer::new(footprint.most_rows());
    let (first, mut rest) = slicer.first(batch, evaluate)?;
    let mut verdicts = vec![first];
    while let Some(rows) = rest {
        checkpoint::check()?;
        let next;
        (next, rest) = slicer.first(&rows, evaluate)?;
        verdicts.push(next);
    }
    concat(&verdicts)
}
