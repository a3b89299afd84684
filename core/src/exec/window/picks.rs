//! `lag`, `lead`, `first_value`, `last_value` and `nth_value` with `IGNORE NULLS`.
//!
//! DataFusion goes through the NULLs anew for each row. Here the rows that have a value are listed once, and searched.

use std::ops::Range;

use arrow::array::{Array, ArrayRef};
use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::physical_expr::expressions::Literal;
use datafusion::physical_expr::window::WindowExpr;
use datafusion::physical_plan::windows::WindowUDFExpr;

use super::STEP_ROWS;
use super::functions::FunctionKind;
use crate::batch::slices;
use crate::error::Result;
use crate::runtime::checkpoint;

/// Which row's value a function gives.
#[derive(Clone)]
pub struct Pick {
    /// The first is 1 and the last is -1. For `lag` and `lead`, 1 is the next after the current row, and 0 is that.
    pub count: i64,
    /// Whether it counts within the frame, or else from the current row.
    pub uses_frame: bool,
    pub ignores_nulls: bool,
    /// If there is no such row.
    default: ScalarValue,
}

impl Pick {
    /// `None` for any other function.
    pub fn of(window: &dyn WindowExpr) -> Option<Self> {
        let FunctionKind::Standard(standard, name) = FunctionKind::of(window)? else { return None };
        let call = standard.get_standard_func_expr().as_any().downcast_ref::<WindowUDFExpr>()?;
        let literal = |argument: usize| Some(call.args().get(argument)?.downcast_ref::<Literal>()?.value());
        let number = match literal(1).map(|number| number.cast_to(&DataType::Int64)) {
            Some(Ok(ScalarValue::Int64(number))) => number.unwrap_or(0),
            _ => 1,
        };
        let (count, uses_frame) = match name {
            "lag" => (number.saturating_neg(), false),
            "lead" => (number, false),
            "first_value" => (1, true),
            "last_value" => (-1, true),
            "nth_value" => (number, true),
            _ => return None,
        };
        let default = literal(2).unwrap_or(&ScalarValue::Null).cast_to(window.field().ok()?.data_type()).ok()?;
        // DataFusion shows it in no other way. Should this text change, its own evaluator is used.
        let ignores_nulls = format!("{call:?}").ends_with("ignore_nulls: true }");
        Some(Self { count, uses_frame, ignores_nulls, default })
    }
}

/// A `Pick` over one partition.
pub struct Picker {
    pick: Pick,
    values: ArrayRef,
    /// Those that are not NULL.
    rows: Vec<usize>,
}

impl Picker {
    pub async fn new(pick: Pick, values: ArrayRef) -> Self {
        let mut rows = Vec::with_capacity(values.len() - values.logical_null_count());
        for step in slices(values.len(), 16 * STEP_ROWS) {
            checkpoint::pass().await;
            match values.slice(step.start, step.len()).logical_nulls() {
                Some(nulls) => rows.extend(nulls.valid_indices().map(|row| step.start + row)),
                None => rows.extend(step),
            }
        }
        Self { pick, values, rows }
    }

    /// For `lag` and `lead`.
    pub fn beside(&self, row: usize) -> Result<ScalarValue> {
        match self.pick.count {
            0 => Ok(ScalarValue::try_from_array(&self.values, row)?),
            ..0 => self.within(0..row),
            _ => self.within(row + 1..self.values.len()),
        }
    }

    pub fn within(&self, frame: Range<usize>) -> Result<ScalarValue> {
        let first = self.rows.partition_point(|row| *row < frame.start);
        let candidates = &self.rows[first..self.rows.partition_point(|row| *row < frame.end).max(first)];
        let distance = self.pick.count.unsigned_abs() as usize;
        let index = if self.pick.count < 0 { candidates.len().checked_sub(distance) } else { distance.checked_sub(1) };
        match index.and_then(|index| candidates.get(index)) {
            Some(row) => Ok(ScalarValue::try_from_array(&self.values, *row)?),
            None => Ok(self.pick.default.clone()),
        }
    }
}
