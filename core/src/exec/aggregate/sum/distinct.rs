//! `DISTINCT` in an exact sum or average, where the optimizer could not make groups of it.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::Accumulator;

use crate::kernels::equality::canonical;

#[derive(Debug)]
pub(super) struct Distinct {
    /// It has each value once.
    inner: Box<dyn Accumulator>,
    data_type: DataType,
    /// By canonical form, since `30 days` equals `720 hours`.
    values: HashMap<ScalarValue, Occurrences>,
}

#[derive(Debug)]
struct Occurrences {
    /// The form that was added.
    first: ScalarValue,
    rows: usize,
}

impl Distinct {
    pub fn new(inner: Box<dyn Accumulator>, data_type: &DataType) -> Self {
        Self { inner, data_type: data_type.clone(), values: HashMap::new() }
    }
}

impl Accumulator for Distinct {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        let (values, keys) = (&values[0], canonical(&values[0])?);
        for row in (0..values.len()).filter(|row| values.is_valid(*row)) {
            match self.values.entry(ScalarValue::try_from_array(&keys, row)?) {
                Entry::Occupied(mut known) => known.get_mut().rows += 1,
                Entry::Vacant(new) => {
                    new.insert(Occurrences { first: ScalarValue::try_from_array(values, row)?, rows: 1 });
                    self.inner.update_batch(&[values.slice(row, 1)])?;
                }
            }
        }
        Ok(())
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        let keys = canonical(&values[0])?;
        for row in 0..keys.len() {
            let Entry::Occupied(mut known) = self.values.entry(ScalarValue::try_from_array(&keys, row)?) else {
                continue;
            };
            known.get_mut().rows -= 1;
            if known.get().rows == 0 {
                self.inner.retract_batch(&[known.remove().first.to_array()?])?;
            }
        }
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        states[0].as_list::<i32>().iter().flatten().try_for_each(|values| self.update_batch(&[values]))
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        let values: Vec<_> = self.values.values().map(|known| known.first.clone()).collect();
        Ok(vec![ScalarValue::List(ScalarValue::new_list_nullable(&values, &self.data_type))])
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        self.inner.evaluate()
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.inner.size() + self.values.capacity() * size_of::<(ScalarValue, Occurrences)>()
    }
}
