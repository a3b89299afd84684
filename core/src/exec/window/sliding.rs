//! An aggregate over a moving frame, for a function that cannot take a row out again.
//!
//! The frame is cut in two. Its front has a state for each of its suffixes, and its back one state that grows. Once the
//! front is used up, the whole frame becomes the new one. So each row is added twice, however long the frame is.

use std::ops::Range;

use arrow::array::ArrayRef;
use datafusion::common::ScalarValue;
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::logical_expr::Accumulator;
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;

use super::STEP_ROWS;
use crate::batch::slices;
use crate::error::Result;
use crate::runtime::checkpoint;

type State = Vec<ScalarValue>;

pub struct TwoStacks {
    function: AggregateFunctionExpr,
    /// The shortest suffix comes first. They all end where the back starts.
    front: Vec<State>,
    back: Option<State>,
    back_rows: Range<usize>,
    /// For the front.
    memory: MemoryReservation,
}

impl TwoStacks {
    pub fn new(function: &AggregateFunctionExpr, memory: MemoryReservation) -> Self {
        Self { function: function.clone(), front: Vec::new(), back: None, back_rows: 0..0, memory }
    }

    /// Neither end of the frame may move back.
    pub async fn reduce(&mut self, values: &[ArrayRef], frame: Range<usize>) -> Result<ScalarValue> {
        if frame.start > self.back_rows.start {
            self.front.clear();
            self.memory.free();
            for row in frame.clone().rev() {
                checkpoint::pass().await;
                let mut suffix = self.function.create_accumulator()?;
                add_rows(&mut *suffix, values, row..row + 1)?;
                merge(&mut *suffix, self.front.last())?;
                let state = self.front.push_mut(suffix.state()?);
                self.memory.try_grow(ScalarValue::size_of_vec(state))?;
            }
            (self.back, self.back_rows) = (None, frame.end..frame.end);
        }
        self.front.truncate(self.back_rows.start - frame.start);

        if frame.end > self.back_rows.end {
            let mut back = self.function.create_accumulator()?;
            merge(&mut *back, self.back.as_ref())?;
            let first = std::mem::replace(&mut self.back_rows.end, frame.end);
            for step in slices(frame.end - first, STEP_ROWS) {
                checkpoint::pass().await;
                add_rows(&mut *back, values, first + step.start..first + step.end)?;
            }
            self.back = Some(back.state()?);
        }
        let mut whole = self.function.create_accumulator()?;
        merge(&mut *whole, self.front.last())?;
        merge(&mut *whole, self.back.as_ref())?;
        Ok(whole.evaluate()?)
    }
}

/// Aggregates the whole frame anew.
pub async fn afresh(function: &AggregateFunctionExpr, values: &[ArrayRef], frame: Range<usize>) -> Result<ScalarValue> {
    let mut accumulator = function.create_accumulator()?;
    for step in slices(frame.len(), STEP_ROWS) {
        checkpoint::pass().await;
        add_rows(&mut *accumulator, values, frame.start + step.start..frame.start + step.end)?;
    }
    Ok(accumulator.evaluate()?)
}

fn add_rows(accumulator: &mut dyn Accumulator, values: &[ArrayRef], rows: Range<usize>) -> Result<()> {
    let values: Vec<_> = values.iter().map(|column| column.slice(rows.start, rows.len())).collect();
    Ok(accumulator.update_batch(&values)?)
}

fn merge(accumulator: &mut dyn Accumulator, state: Option<&State>) -> Result<()> {
    let Some(state) = state else { return Ok(()) };
    Ok(accumulator.merge_batch(&state.iter().map(ScalarValue::to_array).collect::<Result<Vec<_>, _>>()?)?)
}
