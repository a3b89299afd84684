//! One window function, giving the values of one batch after another.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, Int64Array, NullArray};
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_expr::expressions::Literal;
use datafusion::physical_expr::window::{
    PlainAggregateWindowExpr, SlidingAggregateWindowExpr, StandardWindowExpr, WindowExpr,
};
use datafusion::physical_plan::windows::WindowUDFExpr;

use super::accumulators::FrameAggregate;
use super::extended::{EXTENDED, ExtendedAggregate};
use super::folds::{Fold, fold};
use super::frames::Frames;
use super::picks::Picker;
use super::ranks::Ranking;
use super::tape::{Tape, TapeCursor};
use crate::error::{Error, Result};
use crate::exec::aggregate::takes_filter_as_nulls;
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

pub struct Function {
    method: Method,
    /// Of the current batch's rows, unless the method has none.
    frames: Vec<Range<usize>>,
    /// The first of them that has no value yet.
    next_frame: usize,
    /// The values of the next rows, as far as they have been computed.
    ahead: ArrayRef,
}

enum Method {
    Ranking(Ranking),
    Framed(Frames, Box<Reducer>),
}

/// Turns frames into values.
enum Reducer {
    /// `count(*)`.
    Length,
    Pick(Picker),
    Fold {
        fold: Box<dyn Fold>,
        column: usize,
        cursor: TapeCursor,
        memory: MemoryReservation,
    },
    Accumulate(Box<FrameAggregate>),
    Extended(Box<ExtendedAggregate>),
}

impl Function {
    pub fn new(window: &dyn WindowExpr, tape: &mut Tape, memory: MemoryReservation) -> Result<Self> {
        let method = match FunctionKind::of(window).ok_or_else(|| Error::internal("an unknown window function"))? {
            FunctionKind::Standard(_, name) if let Some(ranking) = Ranking::new(name, window, tape) => {
                Method::Ranking(ranking)
            }
            FunctionKind::Standard(standard, name) => {
                let (frames, picker) = Picker::new(name, standard, tape)?;
                Method::Framed(frames, Box::new(Reducer::Pick(picker)))
            }
            FunctionKind::Aggregate(aggregate) => {
                let frames = Frames::new(window, tape)?;
                let reducer = Reducer::of_aggregate(aggregate, frames.is_growing(), tape, memory)?;
                Method::Framed(frames, Box::new(reducer))
            }
        };
        Ok(Self { method, frames: Vec::new(), next_frame: 0, ahead: Arc::new(NullArray::new(0)) })
    }

    /// Moves on to the next batch's rows.
    pub async fn start(&mut self, rows: Range<usize>, tape: &mut Tape) -> Result<()> {
        checkpoint::pass().await;
        match &mut self.method {
            Method::Ranking(ranking) => self.ahead = ranking.evaluate(rows, tape).await?,
            Method::Framed(frames, reducer) => {
                (self.frames, self.next_frame) = (frames.of(rows.clone(), tape).await?, 0);
                if let Reducer::Extended(aggregate) = &mut **reducer {
                    aggregate.start(rows, tape).await?;
                }
            }
        }
        Ok(())
    }

    /// Returns how many of the batch's next rows have a value: at least one. They take about `most_bytes` at most.
    pub async fn prepare(&mut self, most_bytes: usize, tape: &mut Tape) -> Result<usize> {
        if let (Method::Framed(_, reducer), 0) = (&mut self.method, self.ahead.len()) {
            checkpoint::pass().await;
            self.ahead = reducer.evaluate(&self.frames[self.next_frame..], most_bytes, tape).await?;
            self.next_frame += self.ahead.len();
        }
        Ok(self.ahead.len())
    }

    /// Takes values that are prepared.
    pub fn take(&mut self, count: usize) -> ArrayRef {
        let rest = self.ahead.slice(count, self.ahead.len() - count);
        std::mem::replace(&mut self.ahead, rest).slice(0, count)
    }

    /// Once a batch is done, the first row that later batches may need.
    pub fn needed_row(&self) -> usize {
        let (Method::Framed(frames, reducer), Some(last)) = (&self.method, self.frames.last()) else {
            return usize::MAX;
        };
        frames.needed_row().min(match &**reducer {
            Reducer::Length => usize::MAX,
            Reducer::Pick(picker) => picker.needed_row(last, frames.is_growing()),
            Reducer::Fold { .. } => last.end,
            Reducer::Accumulate(aggregate) => aggregate.needed_row(last),
            Reducer::Extended(_) => last.start,
        })
    }
}

impl Reducer {
    fn of_aggregate(
        aggregate: &AggregateFunctionExpr,
        is_growing: bool,
        tape: &mut Tape,
        memory: MemoryReservation,
    ) -> Result<Self> {
        let (name, arguments) = (aggregate.fun().name(), aggregate.expressions());
        if name == EXTENDED {
            return Ok(Self::Extended(Box::new(ExtendedAggregate::new(aggregate, tape, memory)?)));
        }
        if let ("count", [only], false) = (name, &arguments[..], aggregate.is_distinct())
            && only.downcast_ref::<Literal>().is_some_and(|constant| !constant.value().is_null())
        {
            return Ok(Self::Length);
        }
        let columns = arguments.iter().map(|argument| tape.keep(argument)).collect::<Result<Vec<_>>>()?;
        if let (&[column], false) = (&columns[..], aggregate.is_distinct())
            && let Some(fold) =
                fold(name, tape.schema().field(column).data_type(), aggregate.field().data_type(), is_growing)
        {
            return Ok(Self::Fold { fold, column, cursor: TapeCursor::default(), memory });
        }
        Ok(Self::Accumulate(Box::new(FrameAggregate::new(aggregate, columns, is_growing, tape, memory))))
    }

    /// The values of the first frames: at least one.
    async fn evaluate(&mut self, frames: &[Range<usize>], most_bytes: usize, tape: &mut Tape) -> Result<ArrayRef> {
        match self {
            Self::Length => Ok(Arc::new(Int64Array::from_iter_values(frames.iter().map(|frame| frame.len() as i64)))),
            Self::Pick(picker) => picker.evaluate(frames, most_bytes, tape).await,
            Self::Accumulate(aggregate) => aggregate.evaluate(frames, most_bytes, tape).await,
            Self::Extended(aggregate) => aggregate.evaluate(frames, most_bytes, tape).await,
            Self::Fold { fold, column, cursor, memory } => {
                while let Some(row) = fold.advance(frames)? {
                    memory.try_resize(fold.bytes())?;
                    cursor.seek(tape, row).await?;
                    fold.supply(cursor.rows.start, &cursor.columns[*column])?;
                }
                fold.finish()
            }
        }
    }
}
