//! `median` and `percentile_cont` of many groups. DataFusion's accumulator has a vector for each group, and selects among
//! all of a group's values in one call. This one keeps all values together, and first narrows a large group down, a
//! chunk at a time.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, ArrowNativeTypeOp, AsArray, BooleanArray, Float64Array, ListArray, PrimitiveArray,
};
use arrow::buffer::{OffsetBuffer, ScalarBuffer};
use arrow::compute::cast;
use arrow::datatypes::{ArrowPrimitiveType, DataType, Decimal128Type, Field, Float32Type, Float64Type};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::{EmitTo, GroupsAccumulator};
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_expr::expressions::Literal;

use super::counted_rows;
use crate::runtime::checkpoint;

/// Selecting among this many values takes well under a time slice.
const CHUNK_VALUES: usize = 32 << 10;
/// A shorter state is copied.
const LONG_STATE_VALUES: usize = 64;

/// Where in its sorted values a function's result lies, from 0 to 1, if it is one of ours.
pub fn position_of(function: &AggregateFunctionExpr) -> Option<f64> {
    let is_ours =
        matches!(function.field().data_type(), DataType::Float32 | DataType::Float64 | DataType::Decimal128(..));
    match function.fun().name() {
        _ if !is_ours || function.is_distinct() => None,
        "median" => Some(0.5),
        "percentile_cont" => match function.expressions().get(1)?.downcast_ref::<Literal>()?.value() {
            ScalarValue::Float64(Some(position)) if (0.0..=1.0).contains(position) => {
                let is_descending = function.order_bys().first().is_some_and(|key| key.options.descending);
                Some(if is_descending { 1.0 - position } else { *position })
            }
            _ => None,
        },
        _ => None,
    }
}

/// It emits all groups at once, and is given either rows or states.
pub fn accumulator(function: &Arc<AggregateFunctionExpr>) -> Option<Box<dyn GroupsAccumulator>> {
    let (position, function) = (position_of(function)?, Arc::clone(function));
    Some(match function.field().data_type() {
        DataType::Float32 => Quantiles::<Float32Type>::boxed(function, position),
        DataType::Float64 => Quantiles::<Float64Type>::boxed(function, position),
        _ => Quantiles::<Decimal128Type>::boxed(function, position),
    })
}

struct Quantiles<T: ArrowPrimitiveType> {
    function: Arc<AggregateFunctionExpr>,
    position: f64,
    /// The values of rows and of short states, and the group of each.
    values: Vec<T::Native>,
    groups: Vec<u32>,
    /// The values of long states, where the first phase left them, each with its group.
    runs: Vec<(usize, ScalarBuffer<T::Native>)>,
    run_bytes: usize,
    group_count: usize,
}

impl<T: ArrowPrimitiveType> Quantiles<T> {
    fn boxed(function: Arc<AggregateFunctionExpr>, position: f64) -> Box<dyn GroupsAccumulator> {
        Box::new(Self {
            function,
            position,
            values: vec![],
            groups: vec![],
            runs: vec![],
            run_bytes: 0,
            group_count: 0,
        })
    }

    /// A counting sort of `values` by group. Also returns where each group's start, and where the last one's end.
    fn by_group(&self) -> Result<(Vec<T::Native>, Vec<usize>)> {
        let mut offsets = vec![0; self.group_count + 2];
        for groups in self.groups.chunks(CHUNK_VALUES) {
            checkpoint::check()?;
            groups.iter().for_each(|group| offsets[*group as usize + 2] += 1);
        }
        for group in 1..offsets.len() {
            offsets[group] += offsets[group - 1];
        }
        let mut sorted = vec![T::Native::ZERO; self.values.len()];
        for (groups, values) in self.groups.chunks(CHUNK_VALUES).zip(self.values.chunks(CHUNK_VALUES)) {
            checkpoint::check()?;
            for (group, value) in groups.iter().zip(values) {
                let next = &mut offsets[*group as usize + 1];
                sorted[*next] = *value;
                *next += 1;
            }
        }
        offsets.pop();
        Ok((sorted, offsets))
    }

    fn typed(&self, values: PrimitiveArray<T>) -> ArrayRef {
        Arc::new(values.with_data_type(self.function.field().data_type().clone()))
    }

    /// For each group that has values, the two around the position, and how far it lies from the first to the second.
    fn find_neighbours(&mut self) -> Result<Vec<Option<Neighbours<T::Native>>>> {
        let (mut values, offsets) = self.by_group()?;
        self.runs.sort_by_key(|(group, _)| *group);
        let (mut runs, mut found, mut unchecked) = (self.runs.drain(..).peekable(), Vec::new(), 0);
        for (group, span) in offsets.windows(2).enumerate() {
            let (own, mut parts) = (&mut values[span[0]..span[1]], Vec::new());
            parts.extend(std::iter::from_fn(|| runs.next_if(|(of, _)| *of == group)).map(|(_, run)| run));
            let count = own.len() + parts.iter().map(|part| part.len()).sum::<usize>();
            unchecked += count;
            if unchecked >= CHUNK_VALUES {
                checkpoint::check()?;
                unchecked = 0;
            }
            let rank = self.position * count.saturating_sub(1) as f64;
            let pair = match count {
                0 => None,
                1..=CHUNK_VALUES if parts.is_empty() => Some(select(own, rank as usize, None)),
                _ => {
                    parts.extend(own.chunks(CHUNK_VALUES).map(|chunk| chunk.to_vec().into()));
                    let find = || neighbours(parts, count, rank as usize);
                    Some(if count > 4 * CHUNK_VALUES { checkpoint::off_pool(find) } else { find() }?)
                }
            };
            found.push(pair.map(|pair| (pair, rank.fract())));
        }
        Ok(found)
    }
}

type Neighbours<N> = ([N; 2], f64);

/// Rounds as DataFusion's median does.
fn middle<N: ArrowNativeTypeOp>(([lower, upper], weight): Neighbours<N>) -> N {
    let two = N::usize_as(2);
    match lower.add_checked(upper) {
        _ if weight == 0.0 => lower,
        Ok(sum) => sum.div_wrapping(two),
        Err(_) => {
            let remainders = lower.mod_wrapping(two).add_wrapping(upper.mod_wrapping(two));
            [lower, upper, remainders].into_iter().fold(N::ZERO, |sum, part| sum.add_wrapping(part.div_wrapping(two)))
        }
    }
}

impl<T: ArrowPrimitiveType> GroupsAccumulator for Quantiles<T> {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        group_count: usize,
    ) -> Result<()> {
        self.group_count = group_count;
        let numbers = values[0].as_primitive::<T>().values();
        match counted_rows(&values[..1], filter) {
            Some(counted) => {
                self.values.extend(counted.valid_indices().map(|row| numbers[row]));
                self.groups.extend(counted.valid_indices().map(|row| groups[row] as u32));
            }
            None => {
                self.values.extend_from_slice(numbers);
                self.groups.extend(groups.iter().map(|group| *group as u32));
            }
        }
        Ok(())
    }

    fn convert_to_state(&self, values: &[ArrayRef], filter: Option<&BooleanArray>) -> Result<Vec<ArrayRef>> {
        self.function.create_groups_accumulator()?.convert_to_state(values, filter)
    }

    fn state(&mut self, _: EmitTo) -> Result<Vec<ArrayRef>> {
        let (values, offsets) = self.by_group()?;
        let values = self.typed(PrimitiveArray::new(values.into(), None));
        let item = Arc::new(Field::new_list_field(values.data_type().clone(), true));
        let offsets = OffsetBuffer::new(offsets.into_iter().map(|offset| offset as i32).collect());
        Ok(vec![Arc::new(ListArray::try_new(item, offsets, values, None)?)])
    }

    fn merge_batch(&mut self, states: &[ArrayRef], groups: &[usize], group_count: usize) -> Result<()> {
        self.group_count = group_count;
        let lists = states[0].as_list::<i32>();
        let values = lists.values().as_primitive::<T>().values();
        for (row, span) in lists.value_offsets().windows(2).enumerate().filter(|(row, _)| lists.is_valid(*row)) {
            let span = span[0] as usize..span[1] as usize;
            if span.len() >= LONG_STATE_VALUES {
                self.run_bytes += span.len() * size_of::<T::Native>();
                self.runs.push((groups[row], values.slice(span.start, span.len())));
            } else {
                self.values.extend_from_slice(&values[span]);
                self.groups.resize(self.values.len(), groups[row] as u32);
            }
        }
        Ok(())
    }

    fn evaluate(&mut self, _: EmitTo) -> Result<ArrayRef> {
        let found = self.find_neighbours()?;
        if self.function.fun().name() == "median" {
            return Ok(self.typed(found.into_iter().map(|pair| pair.map(middle)).collect()));
        }
        let floats = |side: usize| {
            cast(&self.typed(found.iter().map(|it| it.map(|(pair, _)| pair[side])).collect()), &DataType::Float64)
        };
        let (lower, upper) = (floats(0)?, floats(1)?);
        let (lower, upper) = (lower.as_primitive::<Float64Type>(), upper.as_primitive::<Float64Type>());
        let between = |group: usize| Some(interpolate(lower.value(group), upper.value(group), found[group]?.1));
        Ok(cast(&(0..found.len()).map(between).collect::<Float64Array>(), self.function.field().data_type())?)
    }

    /// Sorting copies the values.
    fn size(&self) -> usize {
        2 * size_of_val(&self.values[..]) + size_of_val(&self.groups[..]) + self.run_bytes
    }
}

fn interpolate(lower: f64, upper: f64, weight: f64) -> f64 {
    match upper - lower {
        _ if lower == upper || weight == 0.0 => lower,
        gap if gap.is_finite() => lower + gap * weight,
        _ => lower * (1.0 - weight) + upper * weight,
    }
}

/// For a window's frame. DataFusion's accumulator keeps only six digits of the `position`.
pub fn percentile_of(values: &Float64Array, position: f64) -> Result<Option<f64>> {
    let values: ScalarBuffer<f64> = values.iter().flatten().collect();
    let count = values.len();
    let Some(last) = count.checked_sub(1) else { return Ok(None) };
    let rank = position * last as f64;
    let [lower, upper] = neighbours(vec![values], count, rank as usize)?;
    Ok(Some(interpolate(lower, upper, rank.fract())))
}

/// The value of `rank` among the `count` values of `parts`, and the next after it, if there is one.
fn neighbours<N: ArrowNativeTypeOp>(
    mut parts: Vec<ScalarBuffer<N>>,
    mut count: usize,
    mut rank: usize,
) -> Result<[N; 2]> {
    // The least of the greater values that have been dropped.
    let mut above = None;
    while count > CHUNK_VALUES {
        let chunks: Vec<_> = parts.iter().flat_map(|part| part.chunks(CHUNK_VALUES)).collect();
        let mut sample: Vec<N> =
            chunks.iter().step_by(chunks.len().div_ceil(255)).map(|chunk| chunk[chunk.len() / 2]).collect();
        let middle = sample.len() / 2;
        let pivot = *sample.select_nth_unstable_by(middle, |a, b| a.compare(*b)).1;
        let (mut less, mut equal) = (0, 0);
        for chunk in &chunks {
            checkpoint::check()?;
            less += chunk.iter().filter(|value| value.is_lt(pivot)).count();
            equal += chunk.iter().filter(|value| value.is_eq(pivot)).count();
        }
        if rank >= less && rank + 1 < less + equal {
            return Ok([pivot; 2]);
        }
        let (keeps_less, is_pivot) = (rank < less, (less..less + equal).contains(&rank));
        let mut kept: Vec<ScalarBuffer<N>> = Vec::new();
        for chunk in &chunks {
            checkpoint::check()?;
            let side = chunk.iter().filter(|value| if keeps_less { value.is_lt(pivot) } else { value.is_gt(pivot) });
            kept.push(side.copied().collect());
        }
        if is_pivot {
            let successor = kept
                .iter()
                .try_fold(above, |above, part| checkpoint::check().map(|()| part.iter().fold(above, least)))?;
            return Ok([pivot, successor.unwrap_or(pivot)]);
        }
        (count, rank, above) =
            if keeps_less { (less, rank, Some(pivot)) } else { (count - less - equal, rank - less - equal, above) };
        checkpoint::discard(std::mem::replace(&mut parts, kept));
    }
    let mut values: Vec<N> = parts.iter().flat_map(|part| part.iter().copied()).collect();
    Ok(select(&mut values, rank, above))
}

/// `neighbours` among few values, which are all less than the one `above`.
fn select<N: ArrowNativeTypeOp>(values: &mut [N], rank: usize, above: Option<N>) -> [N; 2] {
    let (_, value, greater) = values.select_nth_unstable_by(rank, |a, b| a.compare(*b));
    [*value, greater.iter().fold(above, least).unwrap_or(*value)]
}

fn least<N: ArrowNativeTypeOp>(so_far: Option<N>, value: &N) -> Option<N> {
    Some(so_far.filter(|least| least.is_le(*value)).unwrap_or(*value))
}
