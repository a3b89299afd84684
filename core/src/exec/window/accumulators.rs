//! Any aggregate over frames, through DataFusion's accumulators, which give one value at a time.

use std::ops::Range;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::logical_expr::Accumulator;
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;

use super::STEP_ROWS;
use super::sliding::{TwoStacks, afresh};
use super::span::{FrameRows, LARGE_SPAN_ROWS};
use super::tape::{Tape, TapeCursor};
use crate::batch::{array_bytes, scalar_bytes, slices};
use crate::error::Result;
use crate::exec::aggregate::{StateGrowth, percentile_of, position_of};
use crate::runtime::checkpoint;

/// Turns a frame into a value.
enum Reducer {
    /// With the rows that it has been given, and not been taken again.
    Accumulator(Box<dyn Accumulator>, Range<usize>),
    Sliding(Box<TwoStacks>),
    /// For a state that holds all the values of its frame, of which two stacks would hold one for each row.
    Afresh,
    Percentile(f64),
}

pub struct FrameAggregate {
    function: AggregateFunctionExpr,
    percentile: Option<f64>,
    /// Then one accumulator reads the tape as it comes. Otherwise a whole frame is loaded into the `span`.
    is_streaming: bool,
    cursor: TapeCursor,
    /// Its columns are the arguments.
    span: FrameRows,
    /// It numbers rows from the start of the span.
    reducer: Option<Reducer>,
    last: Option<(Range<usize>, ScalarValue)>,
    memory: MemoryReservation,
}

impl FrameAggregate {
    pub fn new(
        function: &AggregateFunctionExpr,
        columns: Vec<usize>,
        is_growing: bool,
        tape: &Tape,
        memory: MemoryReservation,
    ) -> Self {
        let is_percentile = function.fun().name() == "percentile_cont"
            && *tape.schema().field(columns[0]).data_type() == DataType::Float64;
        let percentile = if is_percentile { position_of(function) } else { None };
        Self {
            function: function.clone(),
            percentile,
            is_streaming: is_growing && percentile.is_none(),
            cursor: TapeCursor::default(),
            span: FrameRows::new(columns),
            reducer: None,
            last: None,
            memory,
        }
    }

    /// The first row that it may need after this frame.
    pub fn needed_row(&self, frame: &Range<usize>) -> usize {
        if self.is_streaming { frame.end } else { frame.start }
    }

    /// Ends early once the values take `most_bytes`.
    pub async fn evaluate(&mut self, frames: &[Range<usize>], most_bytes: usize, tape: &mut Tape) -> Result<ArrayRef> {
        let (mut values, mut bytes) = (Vec::new(), 0);
        for frame in frames {
            let value = match self.last.take() {
                Some((earlier, value)) if earlier == *frame => value,
                _ => self.reduce(frame, tape).await?,
            };
            bytes += scalar_bytes(&value);
            values.push(value.clone());
            self.last = Some((frame.clone(), value));
            if bytes >= most_bytes {
                break;
            }
        }
        Ok(ScalarValue::iter_to_array(values)?)
    }

    fn holds_values(&self) -> bool {
        self.function.is_distinct() || StateGrowth::of(self.function.fun().name()) == Some(StateGrowth::Values)
    }

    async fn reduce(&mut self, frame: &Range<usize>, tape: &mut Tape) -> Result<ScalarValue> {
        checkpoint::pass().await;
        if frame.is_empty() {
            // It checks the arguments.
            self.function.create_accumulator()?;
            return Ok(self.function.default_value(self.function.field().data_type())?);
        }
        if self.is_streaming {
            return self.grow_to(frame, tape).await;
        }
        if frame.end > self.span.rows.end {
            let finished = self.reducer.take();
            if self.span.rows.len() > LARGE_SPAN_ROWS {
                checkpoint::discard(finished);
            }
            self.span.load(frame, tape, &self.memory).await?;
        }
        let frame = frame.start - self.span.rows.start..frame.end - self.span.rows.start;
        let mut reducer = match self.reducer.take() {
            Some(Reducer::Accumulator(_, holds)) if frame.start >= holds.end => self.new_reducer(frame.start),
            reducer => reducer.unwrap_or_else(|| self.new_reducer(frame.start)),
        };
        let values = &self.span.values;
        let value = match &mut reducer {
            Reducer::Accumulator(accumulator, holds) => slide(accumulator.as_mut(), values, holds, frame).await?,
            Reducer::Sliding(stacks) => stacks.reduce(values, frame).await?,
            Reducer::Afresh => afresh(&self.function, values, frame).await?,
            Reducer::Percentile(position) => {
                percentile_of(values[0].slice(frame.start, frame.len()).as_primitive(), *position)?.into()
            }
        };
        self.reducer = Some(reducer);
        Ok(value)
    }

    async fn grow_to(&mut self, frame: &Range<usize>, tape: &mut Tape) -> Result<ScalarValue> {
        let (mut accumulator, mut holds) = match self.reducer.take() {
            Some(Reducer::Accumulator(accumulator, holds)) if holds.start == frame.start => (accumulator, holds),
            finished => {
                if matches!(&finished, Some(Reducer::Accumulator(_, holds)) if holds.len() > LARGE_SPAN_ROWS) {
                    checkpoint::discard(finished);
                }
                self.memory.free();
                (self.function.create_accumulator()?, frame.start..frame.start)
            }
        };
        while holds.end < frame.end {
            self.cursor.seek(tape, holds.end).await?;
            let rows = holds.end..frame.end.min(self.cursor.rows.end).min(holds.end + STEP_ROWS);
            let values: Vec<_> = self.span.columns.iter().map(|column| self.cursor.slice(*column, &rows)).collect();
            if self.holds_values() && !self.function.is_distinct() {
                self.memory.try_grow(values.iter().map(|column| array_bytes(column)).sum())?;
            }
            accumulator.update_batch(&values)?;
            holds.end = rows.end;
            if rows.len() == STEP_ROWS {
                checkpoint::pass().await;
            }
        }
        let value = accumulator.evaluate()?;
        self.reducer = Some(Reducer::Accumulator(accumulator, holds));
        Ok(value)
    }

    fn new_reducer(&self, first_row: usize) -> Reducer {
        if let Some(position) = self.percentile {
            return Reducer::Percentile(position);
        }
        let can_retract = !keeps_traces(self.function.fun().name());
        match can_retract.then(|| self.function.create_sliding_accumulator()) {
            Some(Ok(accumulator)) => Reducer::Accumulator(accumulator, first_row..first_row),
            _ if self.holds_values() => Reducer::Afresh,
            _ => Reducer::Sliding(Box::new(TwoStacks::new(&self.function, self.memory.new_empty()))),
        }
    }
}

/// Whether DataFusion takes a value out of a frame by subtracting floats, which leaves some of a large one behind,
/// or forgets that only NULLs are left.
fn keeps_traces(function: &str) -> bool {
    ["var", "stddev", "covar", "corr", "regr_", "bit_xor"].iter().any(|family| function.starts_with(family))
}

/// Moves an accumulator from the rows that it `holds` to a frame that overlaps or follows them.
async fn slide(
    accumulator: &mut dyn Accumulator,
    values: &[ArrayRef],
    holds: &mut Range<usize>,
    frame: Range<usize>,
) -> Result<ScalarValue> {
    for (rows, is_entering) in [(holds.end..frame.end, true), (holds.start..frame.start, false)] {
        for step in slices(rows.len(), STEP_ROWS) {
            let values: Vec<_> =
                values.iter().map(|column| column.slice(rows.start + step.start, step.len())).collect();
            if is_entering {
                accumulator.update_batch(&values)?;
            } else {
                accumulator.retract_batch(&values)?;
            }
            if step.len() == STEP_ROWS {
                checkpoint::pass().await;
            }
        }
    }
    *holds = frame;
    Ok(accumulator.evaluate()?)
}
