//! A sum of floats over a sliding frame, which never subtracts.
//!
//! The frame is cut in two. Its front has the sum of each of its suffixes, and its back one sum that grows. Once the
//! front is used up, the back becomes the new one.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::Float64Type;
use datafusion::common::{ScalarValue, internal_err};
use datafusion::error::Result;
use datafusion::logical_expr::Accumulator;

#[derive(Debug, Default)]
pub(super) struct SlidingFloats {
    is_average: bool,
    /// The shortest suffix comes first.
    front_sums: Vec<f64>,
    back: Vec<f64>,
    back_sum: f64,
}

impl SlidingFloats {
    pub fn new(is_average: bool) -> Self {
        Self { is_average, ..Self::default() }
    }

    fn front_sum(&self) -> f64 {
        self.front_sums.last().copied().unwrap_or(0.0)
    }
}

impl Accumulator for SlidingFloats {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        for value in values[0].as_primitive::<Float64Type>().iter().flatten() {
            self.back.push(value);
            self.back_sum += value;
        }
        Ok(())
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        for _ in values[0].null_count()..values[0].len() {
            if self.front_sums.is_empty() {
                while let Some(value) = self.back.pop() {
                    self.front_sums.push(value + self.front_sum());
                }
                self.back_sum = 0.0;
            }
            self.front_sums.pop();
        }
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let count = self.front_sums.len() + self.back.len();
        let divisor = if self.is_average { count as f64 } else { 1.0 };
        Ok(ScalarValue::Float64((count > 0).then(|| (self.front_sum() + self.back_sum) / divisor)))
    }

    fn size(&self) -> usize {
        size_of::<Self>() + (self.front_sums.capacity() + self.back.capacity()) * size_of::<f64>()
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        internal_err!("a sliding sum has no state to merge")
    }

    fn merge_batch(&mut self, _states: &[ArrayRef]) -> Result<()> {
        internal_err!("a sliding sum has no state to merge")
    }
}
