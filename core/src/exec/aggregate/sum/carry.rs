//! One step of a sum that may wrap around.

use arrow::array::ArrowNativeTypeOp;
use arrow::datatypes::{IntervalDayTime, IntervalMonthDayNano, i256};

use crate::kernels::intervals::DAY;

/// Each step returns the carry.
pub(super) trait Summand: ArrowNativeTypeOp {
    #[inline(always)]
    fn add_to(self, low: &mut Self) -> i32 {
        let has_wrapped = low.add_checked(self).is_err();
        *low = low.add_wrapping(self);
        if has_wrapped { sign_of(self) } else { 0 }
    }

    /// The sum of them all and its carry, for a type that has a quicker way than adding each.
    fn quick_sum(_values: &[Self]) -> Option<(Self, i32)> {
        None
    }

    #[inline(always)]
    fn take_from(self, low: &mut Self) -> i32 {
        let has_wrapped = low.sub_checked(self).is_err();
        *low = low.sub_wrapping(self);
        if has_wrapped { -sign_of(self) } else { 0 }
    }
}

fn sign_of<N: ArrowNativeTypeOp>(value: N) -> i32 {
    if value.is_lt(N::ZERO) { -1 } else { 1 }
}

/// Arrow's check formats an error, whose code would sit in the loop over rows.
macro_rules! by_overflow_flag {
    ($($type:ty $({ $($more:tt)* })?),*) => {$(
        impl Summand for $type {
            $($($more)*)?

            #[inline(always)]
            fn add_to(self, low: &mut Self) -> i32 {
                let has_wrapped;
                (*low, has_wrapped) = low.overflowing_add(self);
                if has_wrapped { sign_of(self) } else { 0 }
            }
        }
    )*};
}

by_overflow_flag!(i32, u64, i128, i64 {
    fn quick_sum(values: &[Self]) -> Option<(Self, i32)> {
        let sum = i32::try_from(values.len()).is_ok().then(|| sum_by_halves(values))?;
        Some((sum as i64, ((sum - i128::from(sum as i64)) >> 64) as i32))
    }
});

/// The sum of the high halves and that of the low ones cannot wrap around, for fewer than 2^31 values.
#[multiversion::multiversion(targets("x86_64+avx2+bmi2+popcnt"))]
fn sum_by_halves(values: &[i64]) -> i128 {
    let (mut high, mut low) = (0_u64, 0_u64);
    for value in values {
        // Flipping the sign bit adds 2^63, which makes it unsigned.
        let biased = (value ^ i64::MIN) as u64;
        (high, low) = (high + (biased >> 32), low + (biased & u64::from(u32::MAX)));
    }
    (i128::from(high) << 32) + i128::from(low) - ((values.len() as i128) << 63)
}

impl Summand for i256 {}
impl Summand for IntervalDayTime {}

/// Its nanoseconds hold only 292 years, so what they cannot hold becomes days.
impl Summand for IntervalMonthDayNano {
    fn add_to(self, low: &mut Self) -> i32 {
        let sum = low.checked_add(self).or_else(|| with_whole_days(*low)?.checked_add(with_whole_days(self)?));
        *low = sum.unwrap_or(*low);
        sum.is_none().into()
    }

    fn take_from(self, low: &mut Self) -> i32 {
        self.checked_neg().map_or(1, |negative| negative.add_to(low))
    }
}

fn with_whole_days(interval: IntervalMonthDayNano) -> Option<IntervalMonthDayNano> {
    let days = interval.days.checked_add((interval.nanoseconds / DAY) as i32)?;
    Some(IntervalMonthDayNano::new(interval.months, days, interval.nanoseconds % DAY))
}
