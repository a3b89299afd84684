//! `corr` of many groups, by Welford's updates, which do not cancel for large values. Its states are DataFusion's.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Float64Array, UInt64Array};
use arrow::datatypes::{Float64Type, UInt64Type};
use datafusion::error::Result;
use datafusion::logical_expr::{EmitTo, GroupsAccumulator};

use super::counted_rows;

#[derive(Clone, Copy, Default)]
struct Comoments {
    count: f64,
    means: [f64; 2],
    /// The sums of the squared distances from the means.
    squares: [f64; 2],
    /// The sum of the products of the two distances.
    products: f64,
}

impl Comoments {
    #[inline]
    fn add(&mut self, other: Self) {
        let share = other.count / (self.count + other.count);
        let gaps = [other.means[0] - self.means[0], other.means[1] - self.means[1]];
        let weight = self.count * share;
        for (side, gap) in gaps.into_iter().enumerate() {
            self.means[side] += gap * share;
            self.squares[side] += other.squares[side] + gap * weight * gap;
        }
        self.products += other.products + gaps[0] * weight * gaps[1];
        self.count += other.count;
    }

    fn correlation(&self) -> Option<f64> {
        if self.means.iter().all(|mean| mean.is_nan()) {
            return Some(f64::NAN);
        }
        let [first, second] = self.squares.map(|squares| (squares / self.count).sqrt());
        let is_defined = self.count >= 2.0 && !self.means.iter().any(|mean| mean.is_nan());
        (is_defined && first != 0.0 && second != 0.0).then(|| self.products / self.count / first / second)
    }
}

#[derive(Default)]
pub struct Correlations(Vec<Comoments>);

impl GroupsAccumulator for Correlations {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        group_count: usize,
    ) -> Result<()> {
        self.0.resize(group_count, Comoments::default());
        let [first, second] = [0, 1].map(|side| values[side].as_primitive::<Float64Type>().values());
        let add = |row: usize| {
            self.0[groups[row]].add(Comoments { count: 1.0, means: [first[row], second[row]], ..Comoments::default() });
        };
        match counted_rows(values, filter) {
            Some(counted) => counted.valid_indices().for_each(add),
            None => (0..groups.len()).for_each(add),
        }
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef], groups: &[usize], group_count: usize) -> Result<()> {
        self.0.resize(group_count, Comoments::default());
        let counts = states[0].as_primitive::<UInt64Type>().values();
        let parts = [1, 2, 3, 4, 5].map(|part| states[part].as_primitive::<Float64Type>().values());
        for (row, count) in counts.iter().enumerate().filter(|(_, count)| **count > 0) {
            let [first_mean, first_squares, second_mean, second_squares, products] = parts.map(|part| part[row]);
            let (means, squares) = ([first_mean, second_mean], [first_squares, second_squares]);
            self.0[groups[row]].add(Comoments { count: *count as f64, means, squares, products });
        }
        Ok(())
    }

    fn state(&mut self, groups: EmitTo) -> Result<Vec<ArrayRef>> {
        let all = groups.take_needed(&mut self.0);
        let part = |of: fn(&Comoments) -> f64| Arc::new(Float64Array::from_iter_values(all.iter().map(of))) as ArrayRef;
        Ok(vec![
            Arc::new(UInt64Array::from_iter_values(all.iter().map(|it| it.count as u64))),
            part(|it| it.means[0]),
            part(|it| it.squares[0]),
            part(|it| it.means[1]),
            part(|it| it.squares[1]),
            part(|it| it.products),
        ])
    }

    fn convert_to_state(&self, values: &[ArrayRef], filter: Option<&BooleanArray>) -> Result<Vec<ArrayRef>> {
        let (mut each_alone, rows) = (Self::default(), values[0].len());
        each_alone.update_batch(values, &Vec::from_iter(0..rows), filter, rows)?;
        each_alone.state(EmitTo::All)
    }

    fn evaluate(&mut self, groups: EmitTo) -> Result<ArrayRef> {
        Ok(Arc::new(groups.take_needed(&mut self.0).iter().map(Comoments::correlation).collect::<Float64Array>()))
    }

    fn size(&self) -> usize {
        size_of_val(&self.0[..])
    }
}
