//! The second phase of `median` and `percentile_cont`. DataFusion's selects among all of a group's values in one
//! call; this one first narrows a large group down, a chunk at a time.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, ArrowNativeTypeOp, AsArray, BooleanArray, Float64Array, PrimitiveArray};
use arrow::buffer::ScalarBuffer;
use arrow::compute::cast;
use arrow::datatypes::{ArrowPrimitiveType, DataType, Decimal128Type, Float32Type, Float64Type};
use datafusion::common::{ScalarValue, internal_err};
use datafusion::error::Result;
use datafusion::logical_expr::{EmitTo, GroupsAccumulator};
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_expr::expressions::Literal;

use crate::runtime::checkpoint;

/// Selecting among this many values takes well under a time slice.
const CHUNK_VALUES: usize = 32 << 10;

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

/// An accumulator that only merges states and evaluates.
pub fn merger(function: &Arc<AggregateFunctionExpr>) -> Option<Box<dyn GroupsAccumulator>> {
    let (position, function) = (position_of(function)?, Arc::clone(function));
    Some(match function.field().data_type() {
        DataType::Float32 => Box::new(Merger::<Float32Type> { function, position, groups: Vec::new(), bytes: 0 }),
        DataType::Float64 => Box::new(Merger::<Float64Type> { function, position, groups: Vec::new(), bytes: 0 }),
        _ => Box::new(Merger::<Decimal128Type> { function, position, groups: Vec::new(), bytes: 0 }),
    })
}

struct Merger<T: ArrowPrimitiveType> {
    function: Arc<AggregateFunctionExpr>,
    position: f64,
    /// Each group's values, where the first phase left them.
    groups: Vec<Vec<ScalarBuffer<T::Native>>>,
    bytes: usize,
}

impl<T: ArrowPrimitiveType> GroupsAccumulator for Merger<T> {
    fn merge_batch(&mut self, states: &[ArrayRef], groups: &[usize], group_count: usize) -> Result<()> {
        self.groups.resize_with(group_count, Vec::new);
        let lists = states[0].as_list::<i32>();
        let values = lists.values().as_primitive::<T>().values();
        for (row, span) in lists.value_offsets().windows(2).enumerate().filter(|(row, _)| lists.is_valid(*row)) {
            let part = values.slice(span[0] as usize, (span[1] - span[0]) as usize);
            self.bytes += size_of_val(&part) + size_of_val(&part[..]);
            self.groups[groups[row]].push(part);
        }
        Ok(())
    }

    fn evaluate(&mut self, emit_to: EmitTo) -> Result<ArrayRef> {
        let (mut lower, mut upper, mut weights) = (Vec::new(), Vec::new(), Vec::new());
        for parts in emit_to.take_needed(&mut self.groups) {
            checkpoint::check()?;
            let count: usize = parts.iter().map(|part| part.len()).sum();
            let rank = self.position * count.saturating_sub(1) as f64;
            let found = match count {
                0 => None,
                1..=CHUNK_VALUES => Some(neighbours(parts, count, rank as usize)?),
                _ => Some(checkpoint::off_pool(|| neighbours(parts, count, rank as usize))?),
            };
            lower.push(found.map(|[lower, _]| lower));
            upper.push(found.map(|pair| pair[usize::from(rank.fract() > 0.0)]));
            weights.push(rank.fract());
        }
        let data_type = self.function.field().data_type().clone();
        let [lower, upper] = [lower, upper].map(|values| -> ArrayRef {
            Arc::new(values.into_iter().collect::<PrimitiveArray<T>>().with_data_type(data_type.clone()))
        });
        if self.function.fun().name() == "median" {
            // The median of the two middle values, so that DataFusion decides how it is rounded.
            let (mut median, groups) = (self.function.create_groups_accumulator()?, Vec::from_iter(0..weights.len()));
            median.update_batch(&[lower], &groups, None, groups.len())?;
            median.update_batch(&[upper], &groups, None, groups.len())?;
            return median.evaluate(EmitTo::All);
        }
        let (lower, upper) = (cast(&lower, &DataType::Float64)?, cast(&upper, &DataType::Float64)?);
        let pairs = lower.as_primitive::<Float64Type>().iter().zip(upper.as_primitive::<Float64Type>().values());
        let between = |((lower, upper), weight): ((Option<f64>, &f64), f64)| Some(interpolate(lower?, *upper, weight));
        Ok(cast(&pairs.zip(weights).map(between).collect::<Float64Array>(), &data_type)?)
    }

    fn size(&self) -> usize {
        self.bytes
    }

    fn update_batch(&mut self, _: &[ArrayRef], _: &[usize], _: Option<&BooleanArray>, _: usize) -> Result<()> {
        only_merges()
    }

    fn state(&mut self, _: EmitTo) -> Result<Vec<ArrayRef>> {
        only_merges()
    }

    fn convert_to_state(&self, _: &[ArrayRef], _: Option<&BooleanArray>) -> Result<Vec<ArrayRef>> {
        only_merges()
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

fn only_merges<T>() -> Result<T> {
    internal_err!("the quantile merger was used in the first phase")
}

/// The value of `rank` among the `count` values of `parts`, and the next after it, if there is one.
fn neighbours<N: ArrowNativeTypeOp>(
    mut parts: Vec<ScalarBuffer<N>>,
    mut count: usize,
    mut rank: usize,
) -> Result<[N; 2]> {
    let least = |a: Option<N>, b: &N| Some(a.filter(|a| a.is_le(*b)).unwrap_or(*b));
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
    let (_, value, greater) = values.select_nth_unstable_by(rank, |a, b| a.compare(*b));
    Ok([*value, greater.iter().fold(above, least).unwrap_or(*value)])
}
