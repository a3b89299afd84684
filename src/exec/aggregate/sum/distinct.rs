//! `DISTINCT` in an exact sum or average, where the optimizer could not make groups of it.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::Accumulator;

#[derive(Debug)]
pub(super) struct Distinct {
    /// It has each value once.
    inner: Box<dyn Accumulator>,
    data_type: DataType,
    /// How many rows have each value.
    rows: HashMap<ScalarValue, usize>,
}

impl Distinct {
    pub fn new(inner: Box<dyn Accumulator>, data_type: &DataType) -> Self {
        Self { inner, data_type: data_type.clone(), rows: HashMap::new() }
    }
}

impl Accumulator for Distinct {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        let values = &values[0];
        for row in (0..values.len()).filter(|row| values.is_valid(*row)) {
            let rows = self.rows.entry(ScalarValue::try_from_array(values, row)?).or_default();
            *rows += 1;
            if *rows == 1 {
                self.inner.update_batch(&[values.slice(row, 1)])?;
            }
        }
        Ok(())
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        let values = &values[0];
        for row in 0..values.len() {
            let Entry::Occupied(mut rows) = self.rows.entry(ScalarValue::try_from_array(values, row)?) else {
                continue;
            };
            *rows.get_mut() -= 1;
            if *rows.get() == 0 {
                rows.remove();
                self.inner.retract_batch(&[values.slice(row, 1)])?;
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
        let values: Vec<_> = self.rows.keys().cloned().collect();
        Ok(vec![ScalarValue::List(ScalarValue::new_list_nullable(&values, &self.data_type))])
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        self.inner.evaluate()
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.inner.size() + self.rows.capacity() * size_of::<(ScalarValue, usize)>()
    }
}
