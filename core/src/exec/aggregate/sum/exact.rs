//! Sums and averages of integers, decimals, durations and intervals.
//!
//! A sum is kept in its values' own width. Where that wraps around, a carry counts how often. So only the result has
//! to fit its type, and the order of the rows never decides whether a query fails.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, ArrowNativeTypeOp, ArrowPrimitiveType, AsArray, BooleanArray, Int32Array, Int64Array,
    PrimitiveArray,
};
use arrow::datatypes::{
    DataType, Decimal32Type, Decimal64Type, Decimal128Type, Decimal256Type, DurationMicrosecondType,
    DurationMillisecondType, DurationNanosecondType, DurationSecondType, Float64Type, Int32Type, Int64Type,
    IntervalDayTimeType, IntervalMonthDayNanoType, IntervalUnit, IntervalYearMonthType, TimeUnit, UInt64Type, i256,
};
use datafusion::common::ScalarValue;
use datafusion::error::{DataFusionError, Result};
use datafusion::logical_expr::{Accumulator, EmitTo, GroupsAccumulator};
use datafusion::physical_expr::NullState;

use super::carry::Summand;
use crate::exec::aggregate::counted_rows;
use crate::kernels::numbers::{overflow, scale_of, whole_digits_of};

/// It takes 10^13 decimals of so many digits to fill 128 bits, so their states need no carry.
const DIGITS_WITHOUT_CARRY: u8 = 25;

pub(super) trait Addition {
    fn single(&self) -> Box<dyn Accumulator>;
    fn grouped(&self) -> Box<dyn GroupsAccumulator>;
    /// With their names.
    fn state_types(&self) -> Vec<(&'static str, DataType)>;
}

/// `None` for floats.
pub(super) fn addition(input: &DataType, result: &DataType, is_average: bool) -> Option<Box<dyn Addition>> {
    use DataType::*;
    macro_rules! of {
        ($type:ty) => {
            Box::new(Spec::<$type, $type>::new(input, result, is_average, whole_sum))
        };
        ($type:ty, $mean_type:ty, $mean:expr) => {
            if is_average { Box::new(Spec::<$type, $mean_type>::new(input, result, true, $mean)) } else { of!($type) }
        };
    }
    Some(match input {
        Int64 => of!(Int64Type, Float64Type, float_mean),
        UInt64 => of!(UInt64Type, Float64Type, float_mean),
        Decimal32(..) => of!(Decimal32Type, Decimal32Type, truncated_mean),
        Decimal64(..) => of!(Decimal64Type, Decimal64Type, truncated_mean),
        Decimal128(..) => of!(Decimal128Type, Decimal128Type, truncated_mean),
        Decimal256(..) => of!(Decimal256Type, Decimal256Type, truncated_mean),
        Duration(TimeUnit::Second) => of!(DurationSecondType, DurationSecondType, truncated_mean),
        Duration(TimeUnit::Millisecond) => of!(DurationMillisecondType, DurationMillisecondType, truncated_mean),
        Duration(TimeUnit::Microsecond) => of!(DurationMicrosecondType, DurationMicrosecondType, truncated_mean),
        Duration(TimeUnit::Nanosecond) => of!(DurationNanosecondType, DurationNanosecondType, truncated_mean),
        Interval(IntervalUnit::YearMonth) => of!(IntervalYearMonthType),
        Interval(IntervalUnit::DayTime) => of!(IntervalDayTimeType),
        Interval(IntervalUnit::MonthDayNano) => of!(IntervalMonthDayNanoType),
        _ => return None,
    })
}

/// The least positive value that has too many digits for a decimal type.
pub fn digit_limit<N: ArrowNativeTypeOp>(data_type: &DataType) -> Option<N> {
    let digits = whole_digits_of(data_type)? + i16::from(scale_of(data_type)?);
    data_type.is_decimal().then(|| N::usize_as(10).pow_wrapping(digits as u32))
}

/// The sum of `count` values is `low`, plus `carry` times 2 to the power of its bits.
#[derive(Clone, Copy, Debug, Default)]
struct Total<N> {
    low: N,
    carry: i32,
    count: i64,
}

trait Integer: ArrowNativeTypeOp {
    fn widen(self) -> i256;
    fn narrow(wide: i256) -> Option<Self>;
}

macro_rules! integers {
    ($($type:ty),*) => {$(
        impl Integer for $type {
            fn widen(self) -> i256 {
                i256::from_i128(self.into())
            }

            fn narrow(wide: i256) -> Option<Self> {
                wide.to_i128()?.try_into().ok()
            }
        }
    )*};
}

integers!(i32, i64, u64, i128);

impl Integer for i256 {
    fn widen(self) -> i256 {
        self
    }

    fn narrow(wide: i256) -> Option<Self> {
        Some(wide)
    }
}

impl<N: Integer> Total<N> {
    fn widen(self) -> Option<i256> {
        if self.carry == 0 {
            return Some(self.low.widen());
        }
        let bits = u8::try_from(8 * size_of::<N>()).ok()?;
        Some(self.low.widen() + (i256::from(self.carry) << bits))
    }
}

/// Makes the result of a total. The `factor` brings it to the result's scale.
type Finish<N, R> = fn(total: Total<N>, factor: i64) -> Option<R>;

fn whole_sum<N>(total: Total<N>, _factor: i64) -> Option<N> {
    (total.carry == 0).then_some(total.low)
}

fn float_mean<N: Integer>(total: Total<N>, _factor: i64) -> Option<f64> {
    let sum = total.widen()?.to_i128()?;
    Some(i64::try_from(sum).map_or_else(|_| sum as f64, |sum| sum as f64) / total.count as f64)
}

fn truncated_mean<N: Integer>(total: Total<N>, factor: i64) -> Option<N> {
    let sum = total.widen()?;
    if let Some(scaled) = sum.to_i128().and_then(|sum| sum.checked_mul(factor.into())) {
        return N::narrow(i256::from_i128(scaled / i128::from(total.count)));
    }
    let (count, factor) = (i256::from(total.count), i256::from(factor));
    N::narrow((sum / count).checked_mul(factor)?.checked_add(sum % count * factor / count)?)
}

/// Values of type `T` give a result of type `R`.
struct Spec<T: ArrowPrimitiveType, R: ArrowPrimitiveType> {
    input: DataType,
    result: DataType,
    is_average: bool,
    /// If not, a sum fails as soon as it wraps around.
    has_carry: bool,
    factor: i64,
    digit_limit: Option<R::Native>,
    finish: Finish<T::Native, R::Native>,
}

impl<T: ArrowPrimitiveType, R: ArrowPrimitiveType> Spec<T, R> {
    fn new(input: &DataType, result: &DataType, is_average: bool, finish: Finish<T::Native, R::Native>) -> Arc<Self> {
        let more_digits = scale_of(result).zip(scale_of(input)).map_or(0, |(result, input)| result.abs_diff(input));
        Arc::new(Self {
            input: input.clone(),
            result: result.clone(),
            is_average,
            has_carry: !matches!(input, DataType::Decimal128(..=DIGITS_WITHOUT_CARRY, _) | DataType::Interval(_)),
            factor: 10_i64.saturating_pow(more_digits.into()),
            digit_limit: digit_limit(result),
            finish,
        })
    }

    fn overflow(&self) -> DataFusionError {
        overflow(if self.is_average { "an average" } else { "a sum" }, &self.result).into()
    }

    fn add_carry(&self, carry: &mut i32, more: i32) -> Result<()> {
        *carry = carry.checked_add(more).filter(|it| self.has_carry || *it == 0).ok_or_else(|| self.overflow())?;
        Ok(())
    }

    fn result_of(&self, total: Total<T::Native>) -> Result<R::Native> {
        let fits = |value: &R::Native| {
            self.digit_limit.is_none_or(|limit| value.is_lt(limit) && value.is_gt(limit.neg_wrapping()))
        };
        (self.finish)(total, self.factor).filter(fits).ok_or_else(|| self.overflow())
    }

    /// The columns of states, of which `carries` and `counts` are made only if they are among them.
    fn states(
        &self,
        lows: PrimitiveArray<T>,
        carries: impl FnOnce() -> Vec<i32>,
        counts: impl FnOnce() -> Vec<i64>,
    ) -> Vec<ArrayRef> {
        let mut columns: Vec<ArrayRef> = vec![Arc::new(lows.with_data_type(self.input.clone()))];
        if self.has_carry {
            columns.push(Arc::new(Int32Array::from(carries())));
        }
        if self.is_average {
            columns.push(Arc::new(Int64Array::from(counts())));
        }
        columns
    }

    fn carries_in<'a>(&self, states: &'a [ArrayRef]) -> &'a [i32] {
        if self.has_carry { states[1].as_primitive::<Int32Type>().values() } else { &[] }
    }

    fn counts_in<'a>(&self, states: &'a [ArrayRef]) -> &'a [i64] {
        if self.is_average { states[states.len() - 1].as_primitive::<Int64Type>().values() } else { &[] }
    }
}

impl<T: ArrowPrimitiveType<Native: Summand> + Send, R: ArrowPrimitiveType> Addition for Arc<Spec<T, R>> {
    fn single(&self) -> Box<dyn Accumulator> {
        Box::new(Single { spec: Arc::clone(self), total: Total::default() })
    }

    fn grouped(&self) -> Box<dyn GroupsAccumulator> {
        let spec = Arc::clone(self);
        Box::new(Grouped { spec, lows: Vec::new(), carries: Vec::new(), counts: Vec::new(), seen: NullState::new() })
    }

    fn state_types(&self) -> Vec<(&'static str, DataType)> {
        let carry = self.has_carry.then_some(("carry", DataType::Int32));
        let count = self.is_average.then_some(("count", DataType::Int64));
        [("sum", self.input.clone())].into_iter().chain(carry).chain(count).collect()
    }
}

/// For all rows, or for a window's frame.
struct Single<T: ArrowPrimitiveType, R: ArrowPrimitiveType> {
    spec: Arc<Spec<T, R>>,
    total: Total<T::Native>,
}

impl<T: ArrowPrimitiveType, R: ArrowPrimitiveType> std::fmt::Debug for Single<T, R> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.total.fmt(f)
    }
}

impl<T: ArrowPrimitiveType, R: ArrowPrimitiveType> Single<T, R> {
    /// `step` changes the low part by one value, and returns the carry. Returns how many values there were.
    fn apply(&mut self, values: &ArrayRef, step: impl Fn(T::Native, &mut T::Native) -> i32) -> Result<i64> {
        let values = values.as_primitive::<T>();
        let (mut low, mut carry, mut has_wrapped) = (self.total.low, 0, false);
        let mut take = |value| {
            let more = step(value, &mut low);
            carry += more;
            has_wrapped |= more != 0;
        };
        match values.nulls() {
            Some(nulls) => nulls.valid_indices().for_each(|row| take(values.value(row))),
            None => values.values().iter().for_each(|value| take(*value)),
        }
        if has_wrapped && !self.spec.has_carry {
            return Err(self.spec.overflow());
        }
        self.total.low = low;
        self.spec.add_carry(&mut self.total.carry, carry)?;
        Ok((values.len() - values.null_count()) as i64)
    }
}

impl<T: ArrowPrimitiveType<Native: Summand>, R: ArrowPrimitiveType> Accumulator for Single<T, R> {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        let numbers = values[0].as_primitive::<T>();
        if numbers.null_count() == 0
            && let Some((sum, carry)) = T::Native::quick_sum(numbers.values())
        {
            let carry = carry + sum.add_to(&mut self.total.low);
            self.total.count += numbers.len() as i64;
            return self.spec.add_carry(&mut self.total.carry, carry);
        }
        self.total.count += self.apply(&values[0], Summand::add_to)?;
        Ok(())
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.total.count -= self.apply(&values[0], Summand::take_from)?;
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        let sums = self.apply(&states[0], Summand::add_to)?;
        self.total.count += if self.spec.is_average { self.spec.counts_in(states).iter().sum() } else { sums };
        self.spec.carries_in(states).iter().try_for_each(|carry| self.spec.add_carry(&mut self.total.carry, *carry))
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        let Total { low, carry, count } = self.total;
        let lows = [(count > 0).then_some(low)].into_iter().collect();
        let states = self.spec.states(lows, || vec![carry], || vec![count]);
        states.iter().map(|column| ScalarValue::try_from_array(column, 0)).collect()
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let result = (self.total.count > 0).then(|| self.spec.result_of(self.total)).transpose()?;
        ScalarValue::new_primitive::<R>(result, &self.spec.result)
    }

    fn size(&self) -> usize {
        size_of::<Self>()
    }
}

struct Grouped<T: ArrowPrimitiveType, R: ArrowPrimitiveType> {
    spec: Arc<Spec<T, R>>,
    lows: Vec<T::Native>,
    /// It ends after the last group that has a carry.
    carries: Vec<i32>,
    /// Only for an average.
    counts: Vec<i64>,
    seen: NullState,
}

#[cold]
fn note_carry(carries: &mut Vec<(usize, i32)>, group: usize, carry: i32) {
    carries.push((group, carry));
}

impl<T: ArrowPrimitiveType<Native: Summand> + Send, R: ArrowPrimitiveType> Grouped<T, R> {
    /// Adds the values, and also counts them if `COUNTS`.
    fn add_values<const COUNTS: bool>(
        &mut self,
        values: &ArrayRef,
        groups: &[usize],
        filter: Option<&BooleanArray>,
        group_count: usize,
    ) -> Result<()> {
        self.lows.resize(group_count, T::Native::ZERO);
        self.counts.resize(if self.spec.is_average { group_count } else { 0 }, 0);
        let (lows, counts, mut carries) = (&mut self.lows[..], &mut self.counts[..], Vec::new());
        let noted = &mut carries;
        self.seen.accumulate(
            groups,
            values.as_primitive::<T>(),
            filter,
            group_count,
            // Left to the compiler, this may become a call for each row, which makes TPC-H's Q1 a quarter slower.
            #[inline(always)]
            move |group, value| {
                let carry = value.add_to(&mut lows[group]);
                if carry != 0 {
                    note_carry(noted, group, carry);
                }
                if COUNTS {
                    counts[group] += 1;
                }
            },
        );
        carries.into_iter().try_for_each(|(group, carry)| self.add_carry(group, carry))
    }

    fn add_carry(&mut self, group: usize, carry: i32) -> Result<()> {
        self.carries.resize(self.carries.len().max(group + 1), 0);
        self.spec.add_carry(&mut self.carries[group], carry)
    }

    /// Takes the low parts, carries and counts of some groups. The last two may be empty.
    fn take(&mut self, groups: EmitTo) -> (PrimitiveArray<T>, Vec<i32>, Vec<i64>) {
        if !self.carries.is_empty() {
            self.carries.resize(self.lows.len(), 0);
        }
        let carries = if self.carries.is_empty() { Vec::new() } else { groups.take_needed(&mut self.carries) };
        let counts = if self.counts.is_empty() { Vec::new() } else { groups.take_needed(&mut self.counts) };
        (PrimitiveArray::new(groups.take_needed(&mut self.lows).into(), self.seen.build(groups)), carries, counts)
    }
}

impl<T: ArrowPrimitiveType<Native: Summand> + Send, R: ArrowPrimitiveType> GroupsAccumulator for Grouped<T, R> {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        group_count: usize,
    ) -> Result<()> {
        if self.spec.is_average {
            self.add_values::<true>(&values[0], groups, filter, group_count)
        } else {
            self.add_values::<false>(&values[0], groups, filter, group_count)
        }
    }

    fn merge_batch(&mut self, states: &[ArrayRef], groups: &[usize], group_count: usize) -> Result<()> {
        self.add_values::<false>(&states[0], groups, None, group_count)?;
        for (group, count) in groups.iter().zip(self.spec.counts_in(states)) {
            self.counts[*group] += count;
        }
        let mut carries = groups.iter().zip(self.spec.carries_in(states)).filter(|(_, carry)| **carry != 0);
        carries.try_for_each(|(group, carry)| self.add_carry(*group, *carry))
    }

    fn convert_to_state(&self, values: &[ArrayRef], filter: Option<&BooleanArray>) -> Result<Vec<ArrayRef>> {
        let nulls = counted_rows(values, filter);
        let (values, rows) = (values[0].as_primitive::<T>(), values[0].len());
        let counts = || nulls.as_ref().map_or_else(|| vec![1; rows], |nulls| nulls.iter().map(i64::from).collect());
        Ok(self.spec.states(PrimitiveArray::new(values.values().clone(), nulls.clone()), || vec![0; rows], counts))
    }

    fn state(&mut self, groups: EmitTo) -> Result<Vec<ArrayRef>> {
        let (lows, carries, counts) = self.take(groups);
        let rows = lows.len();
        Ok(self.spec.states(lows, || if carries.is_empty() { vec![0; rows] } else { carries }, || counts))
    }

    fn evaluate(&mut self, groups: EmitTo) -> Result<ArrayRef> {
        let (lows, carries, counts) = self.take(groups);
        let mut results = vec![R::Native::ZERO; lows.len()];
        for (group, result) in results.iter_mut().enumerate().filter(|(group, _)| lows.is_valid(*group)) {
            let (carry, count) = (carries.get(group).copied().unwrap_or(0), counts.get(group).copied().unwrap_or(1));
            *result = self.spec.result_of(Total { low: lows.value(group), carry, count })?;
        }
        let results = PrimitiveArray::<R>::new(results.into(), lows.nulls().cloned());
        Ok(Arc::new(results.with_data_type(self.spec.result.clone())))
    }

    fn size(&self) -> usize {
        self.lows.capacity() * size_of::<T::Native>()
            + self.carries.capacity() * size_of::<i32>()
            + self.counts.capacity() * size_of::<i64>()
            + self.seen.size()
    }
}
