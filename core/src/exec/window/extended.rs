//! Window calls that DataFusion's plans cannot express: an aggregate with an order of its own, or a frame with `EXCLUDE`.
//!
//! ```sql
//! SELECT string_agg(a, ',' ORDER BY b) OVER (ORDER BY c ROWS 5 PRECEDING EXCLUDE CURRENT ROW) FROM t
//! ```
//!
//! Such a call travels as `$extended(description, result, arguments…, keys…, filter)`. Its frame has up to three pieces.
//! They are aggregated from a tree of partial states, or else row by row, if the state holds every value.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, UInt32Array};
use arrow::compute::kernels::sort::LexicographicalComparator;
use arrow::compute::{SortColumn, SortOptions, filter, take};
use arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::{ScalarValue, internal_err};
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::logical_expr::function::AccumulatorArgs;
use datafusion::logical_expr::{Accumulator, AggregateUDF, AggregateUDFImpl, Signature, Volatility};
use datafusion::physical_expr::aggregate::{AggregateExprBuilder, AggregateFunctionExpr};
use datafusion::physical_expr::expressions::{Column, Literal};
use datafusion::physical_expr::{PhysicalExprRef, PhysicalSortExpr};
use serde::{Deserialize, Serialize};

use super::STEP_ROWS;
use super::frames::{Edge, Frames};
use super::span::FrameRows;
use super::tape::Tape;
use crate::batch::{array_bytes, scalar_bytes, sort_by};
use crate::error::{Error, Result};
use crate::exec::aggregate::{StateGrowth, aggregate_functions};
use crate::runtime::checkpoint;

pub const EXTENDED: &str = "$extended";
/// Each state of the tree sums up so many rows, or so many states of the level below.
const FAN_OUT: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Exclusion {
    CurrentRow,
    Group,
    Ties,
}

/// The first argument of `$extended`, as JSON.
#[derive(Serialize, Deserialize)]
pub struct ExtendedCall {
    pub function: String,
    pub arguments: usize,
    /// For each key, whether it descends and whether NULL comes first.
    pub keys: Vec<(bool, bool)>,
    pub is_distinct: bool,
    pub ignores_nulls: bool,
    pub exclusion: Option<Exclusion>,
}

pub fn extended_function() -> Arc<AggregateUDF> {
    Arc::new(Carrier(Signature::variadic_any(Volatility::Immutable)).into())
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Carrier(Signature);

impl AggregateUDFImpl for Carrier {
    fn name(&self) -> &str {
        EXTENDED
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, arguments: &[DataType]) -> datafusion::error::Result<DataType> {
        Ok(arguments.get(1).cloned().unwrap_or(DataType::Null))
    }

    fn accumulator(&self, _call: AccumulatorArgs) -> datafusion::error::Result<Box<dyn Accumulator>> {
        internal_err!("{EXTENDED} is only for our window operator")
    }
}

type Pieces = [Range<usize>; 3];

pub struct ExtendedAggregate {
    call: ExtendedCall,
    function: AggregateFunctionExpr,
    /// Then it has no tree, and its rows are sorted for it.
    holds_values: bool,
    /// Finds the rows that are excluded, and those of the current batch's next rows.
    gap_finder: Option<Frames>,
    gaps: std::vec::IntoIter<(usize, Range<usize>)>,
    /// Its columns are the arguments, the keys and perhaps the filter.
    span: FrameRows,
    /// The states of each level, from the lowest.
    tree: Vec<Vec<ArrayRef>>,
    last: Option<(Pieces, ScalarValue)>,
    memory: MemoryReservation,
}

impl ExtendedAggregate {
    pub fn new(carrier: &AggregateFunctionExpr, tape: &mut Tape, memory: MemoryReservation) -> Result<Self> {
        let exprs = carrier.expressions();
        let malformed = || Error::internal("an extended window call is malformed");
        let description = || exprs.first()?.downcast_ref::<Literal>()?.value().try_as_str()?;
        let call: ExtendedCall = description().and_then(|it| serde_json::from_str(it).ok()).ok_or_else(malformed)?;
        let operands =
            exprs.get(2..).filter(|it| it.len() >= call.arguments + call.keys.len()).ok_or_else(malformed)?;
        let columns = operands.iter().map(|operand| tape.keep(operand)).collect::<Result<Vec<_>>>()?;
        let field = |column: &usize| Field::new("", tape.schema().field(*column).data_type().clone(), true);
        let schema = Arc::new(Schema::new(columns.iter().map(field).collect::<Vec<_>>()));
        // A function reads its constants from its expressions.
        let operand = |position: usize| -> PhysicalExprRef {
            let own = &operands[position];
            if own.is::<Literal>() { Arc::clone(own) } else { Arc::new(Column::new("", position)) }
        };
        let function =
            aggregate_functions().into_iter().rfind(|it| it.name() == call.function).ok_or_else(malformed)?;
        let holds_values = call.is_distinct || StateGrowth::of(&call.function) == Some(StateGrowth::Values);
        // `DISTINCT` loses the order of the rows, so the function sorts. It wants its own argument as the key.
        let key = |(position, options): (usize, _)| {
            let position = if operands[position].eq(&operands[0]) { 0 } else { position };
            PhysicalSortExpr::new(Arc::new(Column::new("", position)), options)
        };
        let keys =
            (call.arguments..).zip(call.options()).map(key).filter(|_| call.is_distinct || !holds_values).collect();
        let function = AggregateExprBuilder::new(function, (0..call.arguments).map(operand).collect())
            .schema(schema)
            .alias(&call.function)
            .order_by(keys)
            .with_distinct(call.is_distinct)
            .with_ignore_nulls(call.ignores_nulls)
            .build()?;
        let gap_finder = call.exclusion.map(|exclusion| {
            if exclusion == Exclusion::CurrentRow {
                return Frames { start: Edge::Rows(0), end: Edge::Rows(1) };
            }
            tape.mark_peers();
            Frames { start: Edge::Groups(0), end: Edge::Groups(1) }
        });
        let (gaps, span) = (Vec::new().into_iter(), FrameRows::new(columns));
        Ok(Self { call, function, holds_values, gap_finder, gaps, span, tree: Vec::new(), last: None, memory })
    }

    pub async fn start(&mut self, rows: Range<usize>, tape: &mut Tape) -> Result<()> {
        if let Some(finder) = &mut self.gap_finder {
            self.gaps = rows.clone().zip(finder.of(rows, tape).await?).collect::<Vec<_>>().into_iter();
        }
        Ok(())
    }

    /// Ends early once the values take `most_bytes`.
    pub async fn evaluate(&mut self, frames: &[Range<usize>], most_bytes: usize, tape: &mut Tape) -> Result<ArrayRef> {
        let (mut values, mut bytes) = (Vec::new(), 0);
        for frame in frames {
            checkpoint::pass().await;
            let within =
                |rows: Range<usize>| rows.start.clamp(frame.start, frame.end)..rows.end.clamp(frame.start, frame.end);
            let pieces = match self.gaps.next() {
                None => [frame.clone(), 0..0, 0..0],
                Some((row, gap)) => {
                    let own = row..row + usize::from(self.call.exclusion == Some(Exclusion::Ties));
                    [0..gap.start, own, gap.end..usize::MAX].map(within)
                }
            };
            let value = match self.last.take() {
                Some((earlier, value)) if earlier == pieces => value,
                _ => self.reduce(frame, &pieces, tape).await?,
            };
            bytes += scalar_bytes(&value);
            values.push(value.clone());
            self.last = Some((pieces, value));
            if bytes >= most_bytes {
                break;
            }
        }
        Ok(ScalarValue::iter_to_array(values)?)
    }

    async fn reduce(&mut self, frame: &Range<usize>, pieces: &Pieces, tape: &mut Tape) -> Result<ScalarValue> {
        if !frame.is_empty() && frame.end > self.span.rows.end {
            self.span.load(frame, tape, &self.memory).await?;
            self.grow_tree().await?;
        }
        let first = self.span.rows.start;
        let pieces =
            pieces.iter().filter(|piece| !piece.is_empty()).map(|piece| piece.start - first..piece.end - first);
        let mut accumulator = self.function.create_accumulator()?;
        if self.holds_values {
            for rows in self.sorted(pieces.flatten().collect())?.chunks(STEP_ROWS) {
                let rows = UInt32Array::from_iter_values(rows.iter().map(|row| *row as u32));
                let values = self.span.values.iter().map(|values| Ok(take(values, &rows, None)?));
                self.update(accumulator.as_mut(), values.collect::<Result<_>>()?)?;
                checkpoint::pass().await;
            }
        } else {
            for piece in pieces {
                self.add_from_tree(accumulator.as_mut(), 0, piece)?;
            }
        }
        Ok(accumulator.evaluate()?)
    }

    fn sorted(&self, mut rows: Vec<usize>) -> Result<Vec<usize>> {
        if !rows.is_empty() && !self.call.keys.is_empty() {
            let key =
                |(values, options): (&ArrayRef, _)| SortColumn { values: Arc::clone(values), options: Some(options) };
            let keys: Vec<_> =
                self.span.values[self.call.arguments..].iter().zip(self.call.options()).map(key).collect();
            let comparator = LexicographicalComparator::try_new(&keys)?;
            sort_by(&mut rows, |a, b| comparator.compare(*a, *b).then(a.cmp(b)))?;
        }
        Ok(rows)
    }

    /// The `values` are some rows of all the span's columns.
    fn update(&self, accumulator: &mut dyn Accumulator, mut values: Vec<ArrayRef>) -> Result<()> {
        let condition = values.get(self.call.arguments + self.call.keys.len()).cloned();
        values.truncate(self.call.arguments + self.function.order_bys().len());
        if let Some(condition) = condition.as_ref().and_then(|condition| condition.as_boolean_opt()) {
            values = values.iter().map(|values| filter(values, condition)).collect::<Result<_, _>>()?;
        }
        Ok(accumulator.update_batch(&values)?)
    }

    /// Level zero is the rows themselves.
    fn add(&self, accumulator: &mut dyn Accumulator, level: usize, range: Range<usize>) -> Result<()> {
        let sliced =
            |columns: &[ArrayRef]| columns.iter().map(|it| it.slice(range.start, range.len())).collect::<Vec<_>>();
        match level.checked_sub(1) {
            _ if range.is_empty() => Ok(()),
            None => self.update(accumulator, sliced(&self.span.values)),
            Some(below) => Ok(accumulator.merge_batch(&sliced(&self.tree[below]))?),
        }
    }

    /// In the order of the rows.
    fn add_from_tree(&self, accumulator: &mut dyn Accumulator, level: usize, range: Range<usize>) -> Result<()> {
        let above = range.start.div_ceil(FAN_OUT)..range.end / FAN_OUT;
        if above.is_empty() || level == self.tree.len() {
            return self.add(accumulator, level, range);
        }
        self.add(accumulator, level, range.start..above.start * FAN_OUT)?;
        self.add_from_tree(accumulator, level + 1, above.clone())?;
        self.add(accumulator, level, above.end * FAN_OUT..range.end)
    }

    async fn grow_tree(&mut self) -> Result<()> {
        self.tree.clear();
        let mut count = self.span.rows.len() / FAN_OUT;
        while count > 0 && !self.holds_values {
            let mut columns: Vec<Vec<ScalarValue>> = Vec::new();
            for node in 0..count {
                checkpoint::pass().await;
                let mut accumulator = self.function.create_accumulator()?;
                self.add(accumulator.as_mut(), self.tree.len(), node * FAN_OUT..(node + 1) * FAN_OUT)?;
                let state = accumulator.state()?;
                columns.resize_with(state.len(), Vec::new);
                columns.iter_mut().zip(state).for_each(|(column, value)| column.push(value));
            }
            let states = columns.into_iter().map(ScalarValue::iter_to_array).collect::<Result<Vec<_>, _>>()?;
            self.memory.try_grow(states.iter().map(|states| array_bytes(states)).sum())?;
            self.tree.push(states);
            count /= FAN_OUT;
        }
        Ok(())
    }
}

impl ExtendedCall {
    fn options(&self) -> impl Iterator<Item = SortOptions> {
        self.keys.iter().map(|(descends, nulls_first)| SortOptions::new(*descends, *nulls_first))
    }
}
