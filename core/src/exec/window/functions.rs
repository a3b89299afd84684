//! One window function over one partition, giving its values a slice at a time.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Float64Array, NullArray, UInt64Array};
use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::logical_expr::{Accumulator, PartitionEvaluator};
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_expr::window::{
    PlainAggregateWindowExpr, SlidingAggregateWindowExpr, StandardWindowExpr, WindowExpr,
};
use datafusion::physical_plan::windows::WindowUDFExpr;

use super::STEP_ROWS;
use super::frames::{Frames, Peers};
use super::picks::{Pick, Picker};
use super::sliding::{TwoStacks, afresh};
use crate::batch::{array_bytes, scalar_bytes, slices};
use crate::error::{Error, Result};
use crate::exec::aggregate::{StateGrowth, percentile_of, position_of, takes_filter_as_nulls};
use crate::runtime::checkpoint;

/// The kinds of function that can be driven from outside.
pub enum FunctionKind<'a> {
    Aggregate(&'a AggregateFunctionExpr),
    /// With its name.
    Standard(&'a StandardWindowExpr, &'a str),
}

impl<'a> FunctionKind<'a> {
    /// Whether the function can be driven from here, which an aggregate with a `FILTER` cannot.
    pub fn is_drivable(window: &dyn WindowExpr) -> bool {
        match FunctionKind::of(window) {
            Some(FunctionKind::Aggregate(aggregate)) if takes_filter_as_nulls(aggregate.fun().name()) => true,
            // DataFusion shows the filter only in this text, which also has all columns of the input. Should the text
            // change, its own operator is used.
            Some(FunctionKind::Aggregate(_)) => format!("{window:?}").ends_with("filter: None }"),
            other => other.is_some(),
        }
    }

    pub fn of(window: &'a dyn WindowExpr) -> Option<Self> {
        let any = window.as_any();
        if let Some(standard) = any.downcast_ref::<StandardWindowExpr>() {
            let function = standard.get_standard_func_expr().as_any().downcast_ref::<WindowUDFExpr>()?;
            return Some(Self::Standard(standard, function.fun().name()));
        }
        let plain = any.downcast_ref().map(PlainAggregateWindowExpr::get_aggregate_expr);
        plain.or_else(|| any.downcast_ref().map(SlidingAggregateWindowExpr::get_aggregate_expr)).map(Self::Aggregate)
    }
}

/// What one function is given of a partition.
pub struct WindowPartition {
    pub arguments: Vec<ArrayRef>,
    pub order: Vec<ArrayRef>,
    pub rows: usize,
}

pub struct Function {
    /// The arguments, and for an evaluator also the `ORDER BY` values.
    values: Vec<ArrayRef>,
    rows: usize,
    method: Method,
    /// The values of the next rows, as far as they have been computed.
    ahead: ArrayRef,
}

enum Method {
    /// A short partition's values, all computed at once.
    Ready(ArrayRef),
    Framed {
        frames: Box<Frames>,
        reducer: Reducer,
        last: Option<(Range<usize>, ScalarValue)>,
    },
    RowByRow(Box<dyn PartitionEvaluator>),
    Beside(Picker),
    // DataFusion computes these three only for a whole partition at once.
    PercentRank(Peers),
    CumeDist(Peers),
    Ntile(usize),
}

/// Turns a frame into a value.
enum Reducer {
    Evaluator(Box<dyn PartitionEvaluator>),
    Accumulator {
        accumulator: Box<dyn Accumulator>,
        holds: Range<usize>,
        if_empty: ScalarValue,
    },
    Sliding(Box<TwoStacks>),
    /// For a state that holds all the values of its frame, of which two stacks would hold one for each row.
    Afresh(Box<AggregateFunctionExpr>),
    Percentile(f64),
    Within(Picker),
}

impl Function {
    pub async fn new(
        window: &dyn WindowExpr,
        pick: Option<&Pick>,
        WindowPartition { arguments: mut values, order, rows }: WindowPartition,
        memory: &MemoryReservation,
    ) -> Result<Self> {
        let reducer =
            match FunctionKind::of(window).ok_or_else(|| Error::internal("a window function changed its kind"))? {
                FunctionKind::Standard(standard, _) if let Some(pick) = pick => {
                    // It checks the arguments.
                    standard.get_standard_func_expr().create_evaluator()?;
                    memory.try_grow(rows * size_of::<usize>())?;
                    let picker = Picker::new(pick.clone(), Arc::clone(&values[0])).await;
                    if !pick.uses_frame {
                        return Ok(Self { values, rows, method: Method::Beside(picker), ahead: none_yet() });
                    }
                    Reducer::Within(picker)
                }
                FunctionKind::Aggregate(aggregate)
                    if aggregate.fun().name() == "percentile_cont"
                        && *values[0].data_type() == DataType::Float64
                        && let Some(position) = position_of(aggregate) =>
                {
                    Reducer::Percentile(position)
                }
                FunctionKind::Aggregate(aggregate) => {
                    let holds_values =
                        aggregate.is_distinct() || StateGrowth::of(aggregate.fun().name()) == Some(StateGrowth::Values);
                    if holds_values && window.get_window_frame().is_ever_expanding() && !aggregate.is_distinct() {
                        memory.try_grow(values.iter().map(|column| array_bytes(column)).sum())?;
                    }
                    let if_empty = aggregate.default_value(aggregate.field().data_type())?;
                    let accumulator = match window.get_window_frame().is_ever_expanding() {
                        true => Some(aggregate.create_accumulator()?),
                        false if keeps_traces(aggregate.fun().name()) => None,
                        false => aggregate.create_sliding_accumulator().ok(),
                    };
                    match accumulator {
                        Some(accumulator) => Reducer::Accumulator { accumulator, holds: 0..0, if_empty },
                        None if holds_values => Reducer::Afresh(Box::new(aggregate.clone())),
                        None => Reducer::Sliding(Box::new(TwoStacks::new(aggregate, memory.new_empty()))),
                    }
                }
                FunctionKind::Standard(standard, name) => {
                    let mut evaluator = standard.get_standard_func_expr().create_evaluator()?;
                    let method = match name {
                        _ if evaluator.uses_window_frame() => None,
                        "percent_rank" => Some(Method::PercentRank(Peers::find(&order, rows).await?)),
                        "cume_dist" => Some(Method::CumeDist(Peers::find(&order, rows).await?)),
                        _ if rows <= STEP_ROWS && !evaluator.include_rank() => {
                            Some(Method::Ready(evaluator.evaluate_all(&values, rows)?))
                        }
                        "ntile" => Some(Method::Ntile(tile_count(&values)?)),
                        _ => Some(Method::RowByRow(standard.get_standard_func_expr().create_evaluator()?)),
                    };
                    values.extend(order.iter().cloned());
                    if let Some(method) = method {
                        return Ok(Self { values, rows, method, ahead: none_yet() });
                    }
                    Reducer::Evaluator(evaluator)
                }
            };
        Ok(Self {
            values,
            rows,
            method: Method::Framed { frames: Box::new(Frames::new(window, order, rows).await?), reducer, last: None },
            ahead: none_yet(),
        })
    }

    /// Computes values for the first of the next `rows`, and returns how many: at least one.
    pub async fn prepare(&mut self, rows: Range<usize>, most_bytes: usize) -> Result<usize> {
        if self.ahead.is_empty() {
            self.ahead = self.evaluate(rows.clone(), most_bytes).await?;
        }
        Ok(self.ahead.len().min(rows.len()))
    }

    /// Takes values that are prepared.
    pub fn take(&mut self, count: usize) -> ArrayRef {
        let rest = self.ahead.slice(count, self.ahead.len() - count);
        std::mem::replace(&mut self.ahead, rest).slice(0, count)
    }

    /// Ends early once the values take `most_bytes`.
    async fn evaluate(&mut self, rows: Range<usize>, most_bytes: usize) -> Result<ArrayRef> {
        let total = self.rows;
        let (mut scalars, mut bytes) = (Vec::new(), 0);
        let mut is_full_with = |value: ScalarValue| {
            bytes += scalar_bytes(&value);
            scalars.push(value);
            bytes >= most_bytes
        };
        match &mut self.method {
            Method::Ready(values) => return Ok(values.slice(rows.start, rows.len())),
            Method::PercentRank(peers) => {
                let ranks = rows.map(|row| peers.of(row).start as f64 / (total - 1).max(1) as f64);
                return Ok(Arc::new(Float64Array::from_iter_values(ranks)));
            }
            Method::CumeDist(peers) => {
                return Ok(Arc::new(Float64Array::from_iter_values(
                    rows.map(|row| peers.of(row).end as f64 / total as f64),
                )));
            }
            Method::Ntile(tiles) => {
                // The first tiles have one row more than the rest.
                let (size, larger) = (total / *tiles, total % *tiles);
                let tile =
                    |row: usize| if row < larger * (size + 1) { row / (size + 1) } else { (row - larger) / size };
                return Ok(Arc::new(UInt64Array::from_iter_values(rows.map(|row| tile(row) as u64 + 1))));
            }
            Method::RowByRow(evaluator) => {
                for row in rows {
                    checkpoint::pass().await;
                    let range = evaluator.get_range(row, total)?;
                    if is_full_with(evaluator.evaluate(&self.values, &range)?) {
                        break;
                    }
                }
            }
            Method::Beside(picker) => {
                for row in rows {
                    checkpoint::pass().await;
                    if is_full_with(picker.beside(row)?) {
                        break;
                    }
                }
            }
            Method::Framed { frames, reducer, last } => {
                for row in rows {
                    let frame = frames.of(row).await?;
                    let (_, value) = match last.take().filter(|(earlier, _)| *earlier == frame) {
                        Some(same) => last.insert(same),
                        None => last.insert((frame.clone(), reducer.reduce(&self.values, frame).await?)),
                    };
                    if is_full_with(value.clone()) {
                        break;
                    }
                }
            }
        }
        Ok(ScalarValue::iter_to_array(scalars)?)
    }
}

fn none_yet() -> ArrayRef {
    Arc::new(NullArray::new(0))
}

/// Whether DataFusion takes a value out of a frame by subtracting floats, which leaves some of a large one behind,
/// or forgets that only NULLs are left.
fn keeps_traces(function: &str) -> bool {
    ["var", "stddev", "covar", "corr", "regr_", "bit_xor"].iter().any(|family| function.starts_with(family))
}

fn tile_count(arguments: &[ArrayRef]) -> Result<usize> {
    let count = ScalarValue::try_from_array(&arguments[0], 0)?.cast_to(&DataType::UInt64)?;
    let count = usize::try_from(u64::try_from(count)?).ok().filter(|count| *count > 0);
    count.ok_or_else(|| Error::invalid("NTILE needs a positive number"))
}

impl Reducer {
    async fn reduce(&mut self, values: &[ArrayRef], frame: Range<usize>) -> Result<ScalarValue> {
        checkpoint::pass().await;
        let (accumulator, holds, if_empty) = match self {
            Self::Evaluator(evaluator) => return Ok(evaluator.evaluate(values, &frame)?),
            Self::Percentile(position) => {
                let in_frame = values[0].slice(frame.start, frame.len());
                return Ok(percentile_of(in_frame.as_primitive(), *position)?.into());
            }
            Self::Within(picker) => return picker.within(frame),
            Self::Afresh(function) => return afresh(function, values, frame).await,
            Self::Sliding(stacks) => return stacks.reduce(values, frame).await,
            Self::Accumulator { accumulator, holds, if_empty } => (accumulator, holds, if_empty),
        };
        let entering = holds.end.max(frame.start)..frame.end;
        let leaving = holds.start..holds.end.min(frame.start);
        for (rows, is_entering) in [(entering, true), (leaving, false)] {
            for step in slices(rows.len(), STEP_ROWS) {
                let values: Vec<_> =
                    values.iter().map(|column| column.slice(rows.start + step.start, step.len())).collect();
                if is_entering {
                    accumulator.update_batch(&values)?
                } else {
                    accumulator.retract_batch(&values)?
                }
                if step.len() == STEP_ROWS {
                    checkpoint::pass().await;
                }
            }
        }
        *holds = frame.start..frame.end.max(holds.end);
        Ok(if frame.is_empty() { if_empty.clone() } else { accumulator.evaluate()? })
    }
}
