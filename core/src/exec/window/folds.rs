//! Sums, averages, extremes and variances over frames, in constant time for each row and without subtracting, which
//! would let one large float spoil all later results.
//!
//! The frame is cut in two. Its front has the summary of each of its suffixes, and its back one summary that grows. Once
//! the front is used up, the back becomes the new one. A frame that only grows needs no more than that one summary.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Decimal128Array, Float64Array, Int64Array};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::datatypes::{DataType, Decimal128Type, Float64Type};

use crate::error::{Error, Result};
use crate::exec::aggregate::digit_limit;
use crate::kernels::numbers::{from_integers, integers_of, overflow, scale_of};
use crate::runtime::checkpoint;

/// It takes 10^13 decimals of so many digits to fill 128 bits, and 10^9 once an average has added its four.
const MOST_SUMMED_DIGITS: u8 = 25;
const MOST_AVERAGED_DIGITS: u8 = 21;
const STEP_SUMMARIES: usize = 64 << 10;

pub trait Fold: Send {
    /// Goes on with these frames. Returns the row whose values it must be supplied first, unless it has done all.
    fn advance(&mut self, frames: &[Range<usize>]) -> Result<Option<usize>>;
    /// The argument's values from `first_row` on.
    fn supply(&mut self, first_row: usize, values: &ArrayRef) -> Result<()>;
    /// The results of the frames that it has done.
    fn finish(&mut self) -> Result<ArrayRef>;
    fn bytes(&self) -> usize;
}

/// `None` for a function or a type that has no fold.
pub fn fold(function: &str, input: &DataType, result: &DataType, is_growing: bool) -> Option<Box<dyn Fold>> {
    use DataType::*;
    let is_exact = input.is_signed_integer() || matches!(input, Date32 | Date64 | Timestamp(..) | Decimal128(..));
    let factor = 10_i128.pow(scale_of(result).zip(scale_of(input)).map_or(0, |(a, b)| a.abs_diff(b).into()));
    let own_type = result.clone();
    Some(match (function, input) {
        ("count", _) => Queue::boxed(is_growing, counts, |counts| {
            Ok(Arc::new(Int64Array::from_iter_values(counts.iter().map(|count| count.0))))
        }),
        ("sum", Int64 | Decimal128(..=MOST_SUMMED_DIGITS, _)) => Queue::boxed(is_growing, totals, move |totals| {
            exact_results(totals, |total| (total.count > 0).then_some(total.sum), "a sum", &own_type)
        }),
        ("avg", Decimal128(..=MOST_AVERAGED_DIGITS, _)) => Queue::boxed(is_growing, totals, move |totals| {
            let mean = |total: &Total<i128>| (total.sum * factor).checked_div(total.count.into());
            exact_results(totals, mean, "an average", &own_type)
        }),
        ("avg", Int64) => Queue::boxed(is_growing, totals, |totals| {
            // The narrow conversion is several times quicker.
            let float = |sum: i128| i64::try_from(sum).map_or_else(|_| sum as f64, |sum| sum as f64);
            floats(totals, |total| (total.count > 0).then(|| float(total.sum) / total.count as f64))
        }),
        ("sum", Float64) => {
            Queue::boxed(is_growing, float_totals, |totals| floats(totals, |it| (it.count > 0).then_some(it.sum)))
        }
        ("avg", Float64) => Queue::boxed(is_growing, float_totals, |totals| {
            floats(totals, |total| (total.count > 0).then(|| total.sum / total.count as f64))
        }),
        ("min" | "max", _) if is_exact && input == result => {
            let flip = -i128::from(function == "max");
            let lift = move |values: &ArrayRef| lift_exact(values, |value| Least(value ^ flip));
            Queue::boxed(is_growing, lift, move |least| {
                exact_results(least, |least| (least.0 < i128::MAX).then_some(least.0 ^ flip), "a value", &own_type)
            })
        }
        ("var" | "var_pop" | "stddev" | "stddev_pop", Float64) => {
            let (lost, takes_root) = (f64::from(!function.ends_with("_pop")), function.starts_with("stddev"));
            Queue::boxed(is_growing, moments, move |moments| {
                let variance = |it: &Moments| if it.count == 1.0 { 0.0 } else { it.squares / (it.count - lost) };
                let spread = |it: &Moments| if takes_root { variance(it).sqrt() } else { variance(it) };
                floats(moments, |moments| (moments.count > lost).then(|| spread(moments)))
            })
        }
        _ => return None,
    })
}

/// What is known of some values. The default is that of none.
trait Summary: Copy + Default + Send + 'static {
    fn plus(self, later: Self) -> Self;
}

#[derive(Clone, Copy, Default)]
struct Count(i64);

impl Summary for Count {
    fn plus(self, later: Self) -> Self {
        Self(self.0 + later.0)
    }
}

#[derive(Clone, Copy, Default)]
struct Total<N> {
    sum: N,
    count: i64,
}

impl<N: Copy + Default + Send + std::ops::Add<Output = N> + 'static> Summary for Total<N> {
    fn plus(self, later: Self) -> Self {
        Self { sum: self.sum + later.sum, count: self.count + later.count }
    }
}

/// The greatest value is the least of those with their bits flipped.
#[derive(Clone, Copy)]
struct Least(i128);

impl Default for Least {
    fn default() -> Self {
        Self(i128::MAX)
    }
}

impl Summary for Least {
    fn plus(self, later: Self) -> Self {
        Self(self.0.min(later.0))
    }
}

#[derive(Clone, Copy, Default)]
struct Moments {
    count: f64,
    mean: f64,
    /// The sum of the squared distances from the mean.
    squares: f64,
}

impl Summary for Moments {
    /// By the formula of Chan, Golub and LeVeque.
    fn plus(self, later: Self) -> Self {
        if self.count == 0.0 || later.count == 0.0 {
            return if self.count == 0.0 { later } else { self };
        }
        let (count, gap) = (self.count + later.count, later.mean - self.mean);
        let shift = gap * (later.count / count);
        Self { count, mean: self.mean + shift, squares: self.squares + later.squares + gap * shift * self.count }
    }
}

fn without_nulls<S: Summary>(mut summaries: Vec<S>, values: &ArrayRef) -> Vec<S> {
    if let Some(nulls) = values.logical_nulls() {
        (!nulls.inner()).set_indices().for_each(|row| summaries[row] = S::default());
    }
    summaries
}

fn lift_exact<S: Summary>(values: &ArrayRef, lift: impl Fn(i128) -> S) -> Result<Vec<S>> {
    Ok(match values.as_primitive_opt::<Decimal128Type>() {
        Some(decimals) => decimals.values().iter().map(|value| lift(*value)).collect(),
        None => {
            let integers = integers_of(values).ok_or_else(|| Error::internal("a window's argument is no integer"))?;
            integers.iter().map(|value| lift((*value).into())).collect()
        }
    })
}

fn counts(values: &ArrayRef) -> Result<Vec<Count>> {
    Ok(vec![Count(1); values.len()])
}

fn totals(values: &ArrayRef) -> Result<Vec<Total<i128>>> {
    lift_exact(values, |sum| Total { sum, count: 1 })
}

fn float_totals(values: &ArrayRef) -> Result<Vec<Total<f64>>> {
    Ok(values.as_primitive::<Float64Type>().values().iter().map(|sum| Total { sum: *sum, count: 1 }).collect())
}

fn moments(values: &ArrayRef) -> Result<Vec<Moments>> {
    // An infinity has no distance from itself, so it makes the variance NaN.
    let of_one = |value: &f64| Moments { count: 1.0, mean: *value, squares: 0.0 * value.abs() };
    Ok(values.as_primitive::<Float64Type>().values().iter().map(of_one).collect())
}

fn nulls_of<S, T>(summaries: &[S], result: impl Fn(&S) -> Option<T>) -> Option<NullBuffer> {
    let nulls = NullBuffer::new(BooleanBuffer::collect_bool(summaries.len(), |row| result(&summaries[row]).is_some()));
    (nulls.null_count() > 0).then_some(nulls)
}

fn floats<S>(summaries: &[S], result: impl Fn(&S) -> Option<f64>) -> Result<ArrayRef> {
    let values = summaries.iter().map(|summary| result(summary).unwrap_or(0.0)).collect();
    Ok(Arc::new(Float64Array::new(values, nulls_of(summaries, result))))
}

fn exact_results<S>(
    summaries: &[S],
    result: impl Fn(&S) -> Option<i128>,
    what: &str,
    data_type: &DataType,
) -> Result<ArrayRef> {
    let values: Vec<i128> = summaries.iter().map(|summary| result(summary).unwrap_or(0)).collect();
    let range = digit_limit::<i128>(data_type).map_or(i64::MIN.into()..=i64::MAX.into(), |it| 1 - it..=it - 1);
    if !values.iter().all(|value| range.contains(value)) {
        return Err(overflow(what, data_type));
    }
    let nulls = nulls_of(summaries, result);
    if data_type.is_decimal() {
        return Ok(Arc::new(Decimal128Array::new(values.into(), nulls).with_data_type(data_type.clone())));
    }
    from_integers(values.iter().map(|value| *value as i64).collect(), nulls, data_type)
}

type Lift<S> = Box<dyn Fn(&ArrayRef) -> Result<Vec<S>> + Send>;
type Finish<S> = Box<dyn Fn(&[S]) -> Result<ArrayRef> + Send>;

struct Queue<S> {
    lift: Lift<S>,
    finish: Finish<S>,
    is_growing: bool,
    /// The rows of the front and the back.
    held: Range<usize>,
    /// The longest suffix comes first. The first `dropped` have left the frame.
    front: Vec<S>,
    dropped: usize,
    back: Vec<S>,
    back_total: S,
    /// Of each row from `first_supplied` on.
    supplied: Vec<S>,
    first_supplied: usize,
    results: Vec<S>,
}

impl<S: Summary> Queue<S> {
    fn boxed(
        is_growing: bool,
        lift: impl Fn(&ArrayRef) -> Result<Vec<S>> + Send + 'static,
        finish: impl Fn(&[S]) -> Result<ArrayRef> + Send + 'static,
    ) -> Box<dyn Fold> {
        Box::new(Self {
            lift: Box::new(lift),
            finish: Box::new(finish),
            is_growing,
            held: 0..0,
            front: Vec::new(),
            dropped: 0,
            back: Vec::new(),
            back_total: S::default(),
            supplied: Vec::new(),
            first_supplied: 0,
            results: Vec::new(),
        })
    }

    fn drop_before(&mut self, start: usize) -> Result<()> {
        if start >= self.held.end {
            self.front.clear();
            self.back.clear();
            (self.held, self.dropped, self.back_total) = (start..start, 0, S::default());
            return Ok(());
        }
        self.dropped += start - self.held.start;
        self.held.start = start;
        if self.dropped > self.front.len() {
            self.dropped -= self.front.len();
            let mut suffix = S::default();
            for step in self.back[self.dropped..].rchunks_mut(STEP_SUMMARIES) {
                for summary in step.iter_mut().rev() {
                    suffix = summary.plus(suffix);
                    *summary = suffix;
                }
                if step.len() == STEP_SUMMARIES {
                    checkpoint::check()?;
                }
            }
            std::mem::swap(&mut self.front, &mut self.back);
            self.back.clear();
            self.back_total = S::default();
        }
        Ok(())
    }
}

impl<S: Summary> Fold for Queue<S> {
    fn advance(&mut self, frames: &[Range<usize>]) -> Result<Option<usize>> {
        let supplied_end = self.first_supplied + self.supplied.len();
        for frame in &frames[self.results.len()..] {
            self.drop_before(frame.start)?;
            if !self.is_growing && self.back.is_empty() {
                // Growing a large vector would copy it in one go.
                self.back.reserve(frame.end - self.held.end);
            }
            while self.held.end < frame.end.min(supplied_end) {
                let summary = self.supplied[self.held.end - self.first_supplied];
                self.back_total = self.back_total.plus(summary);
                if !self.is_growing {
                    self.back.push(summary);
                }
                self.held.end += 1;
            }
            if self.held.end < frame.end {
                return Ok(Some(self.held.end));
            }
            self.results.push(self.front.get(self.dropped).copied().unwrap_or_default().plus(self.back_total));
        }
        Ok(None)
    }

    fn supply(&mut self, first_row: usize, values: &ArrayRef) -> Result<()> {
        (self.first_supplied, self.supplied) = (first_row, without_nulls((self.lift)(values)?, values));
        Ok(())
    }

    fn finish(&mut self) -> Result<ArrayRef> {
        let results = (self.finish)(&self.results);
        self.results.clear();
        results
    }

    fn bytes(&self) -> usize {
        size_of_val(&self.front[..]) + size_of_val(&self.back[..])
    }
}
