//! Counts what an accumulator that keeps its values has been given.

use arrow::array::{ArrayRef, BooleanArray};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::{Accumulator, EmitTo, GroupsAccumulator};

use crate::batch::array_bytes;

/// What it keeps for each array and for each row, beside the values.
const ARRAY_BYTES: usize = 256;
const ROW_BYTES: usize = 8;

#[derive(Debug)]
pub(super) struct Weighed<Inner> {
    inner: Inner,
    is_distinct: bool,
    /// What it said itself when it was last asked, and what it has been given since.
    measured_bytes: usize,
    added_bytes: usize,
}

impl<Inner> Weighed<Inner> {
    pub fn new(inner: Inner, is_distinct: bool) -> Self {
        Self { inner, is_distinct, measured_bytes: 0, added_bytes: 0 }
    }

    fn add(&mut self, columns: &[ArrayRef]) {
        let bytes_of = |column: &ArrayRef| ARRAY_BYTES + ROW_BYTES * column.len() + array_bytes(column);
        self.added_bytes += columns.iter().map(bytes_of).sum::<usize>();
    }
}

impl Weighed<Box<dyn Accumulator>> {
    /// It keeps only some of the values. Asking takes a pass over those, so it is asked each time that they could have
    /// grown by a quarter.
    fn measure_if_due(&mut self) {
        if self.is_distinct && self.added_bytes > self.measured_bytes / 4 {
            (self.measured_bytes, self.added_bytes) = (self.inner.size(), 0);
        }
    }
}

impl Accumulator for Weighed<Box<dyn Accumulator>> {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.add(values);
        self.inner.update_batch(values).map(|()| self.measure_if_due())
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.add(states);
        self.inner.merge_batch(states).map(|()| self.measure_if_due())
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.measured_bytes + self.added_bytes
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.inner.retract_batch(values)
    }

    fn supports_retract_batch(&self) -> bool {
        self.inner.supports_retract_batch()
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        self.inner.state()
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        self.inner.evaluate()
    }
}

impl Weighed<Box<dyn GroupsAccumulator>> {
    /// Where only the first groups are emitted, the input is in order, and few others are left.
    fn emitted<T>(&mut self, result: T) -> T {
        self.added_bytes = 0;
        result
    }
}

impl GroupsAccumulator for Weighed<Box<dyn GroupsAccumulator>> {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        count: usize,
    ) -> Result<()> {
        self.add(values);
        self.inner.update_batch(values, groups, filter, count)
    }

    fn merge_batch(&mut self, states: &[ArrayRef], groups: &[usize], count: usize) -> Result<()> {
        self.add(states);
        self.inner.merge_batch(states, groups, count)
    }

    fn size(&self) -> usize {
        self.added_bytes
    }

    fn state(&mut self, emit: EmitTo) -> Result<Vec<ArrayRef>> {
        let states = self.inner.state(emit);
        self.emitted(states)
    }

    fn evaluate(&mut self, emit: EmitTo) -> Result<ArrayRef> {
        let results = self.inner.evaluate(emit);
        self.emitted(results)
    }

    fn convert_to_state(&self, values: &[ArrayRef], filter: Option<&BooleanArray>) -> Result<Vec<ArrayRef>> {
        self.inner.convert_to_state(values, filter)
    }
}
