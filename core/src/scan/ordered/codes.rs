//! Small integers that compare as a range's keys do, so that merging never looks at a key's type.

use arrow::array::{Array, ArrayRef, AsArray, UInt32Array, make_comparator};
use arrow::compute::{partition, take};
use arrow::datatypes::DataType;

use super::ASCENDING;
use crate::error::Result;
use crate::kernels::equality::canonical;

pub struct SortCodes {
    pub values: Vec<u64>,
    /// How many bits the greatest takes.
    pub bits: u32,
}

pub fn bits_of(greatest: u64) -> u32 {
    u64::BITS - greatest.leading_zeros()
}

impl SortCodes {
    /// NULL is the greatest.
    pub fn of(column: &ArrayRef) -> Result<Self> {
        match Self::of_integers(column) {
            Some(codes) => Ok(codes),
            None => Self::by_rank(&canonical(column)?),
        }
    }

    /// Each value's distance from the least.
    fn of_integers(column: &ArrayRef) -> Option<Self> {
        use DataType::*;
        let data = Some(column).filter(|column| column.null_count() == 0)?.to_data();
        let mut values: Vec<u64> = match column.data_type() {
            Int32 | Date32 | Time32(_) => {
                data.buffer::<i32>(0)[..data.len()].iter().map(|value| i64::from(*value) as u64).collect()
            }
            Int64 | Date64 | Time64(_) | Timestamp(..) | Duration(_) => data.buffer::<u64>(0)[..data.len()].to_vec(),
            _ => return None,
        };
        let range =
            |(least, greatest): (i64, i64), value: &u64| (least.min(*value as i64), greatest.max(*value as i64));
        let (least, greatest) = values.iter().fold((i64::MAX, i64::MIN), range);
        values.iter_mut().for_each(|value| *value = value.wrapping_sub(least as u64));
        Some(Self { values, bits: bits_of(greatest.abs_diff(least)) })
    }

    /// Sorted rows repeat their values, so only the first of each stretch is ranked.
    fn by_rank(column: &ArrayRef) -> Result<Self> {
        let starts: Vec<u32> = match column.as_string_view_opt().filter(|_| column.null_count() == 0) {
            // Equal views are equal strings. Equal strings with other views only make more stretches.
            Some(strings) => {
                let views = strings.views();
                (0..views.len())
                    .filter(|row| *row == 0 || views[*row] != views[row - 1])
                    .map(|row| row as u32)
                    .collect()
            }
            None => partition(std::slice::from_ref(column))?.ranges().iter().map(|rows| rows.start as u32).collect(),
        };
        let firsts = take(column, &UInt32Array::from(starts.clone()), None)?;
        let compare = make_comparator(&firsts, &firsts, ASCENDING)?;
        let mut sorted: Vec<usize> = (0..starts.len()).collect();
        sorted.sort_by(|a, b| compare(*a, *b));
        let (mut values, mut rank) = (vec![0; column.len()], 0);
        for (index, stretch) in sorted.iter().enumerate() {
            rank += u64::from(index > 0 && compare(sorted[index - 1], *stretch).is_ne());
            let end = starts.get(stretch + 1).map_or(column.len(), |end| *end as usize);
            values[starts[*stretch] as usize..end].fill(rank);
        }
        Ok(Self { values, bits: bits_of(rank) })
    }

    /// Codes that compare by these first, and then by the `next`.
    pub fn then(mut self, next: &Self) -> Self {
        if self.bits + next.bits >= u64::BITS {
            return Self::ranks(self.values.iter().copied().zip(next.values.iter().copied()).collect());
        }
        self.values.iter_mut().zip(&next.values).for_each(|(code, low)| *code = *code << next.bits | low);
        Self { bits: self.bits + next.bits, ..self }
    }

    /// The same order in at most `bits`, which must suffice to number the rows.
    pub fn within(self, bits: u32) -> Self {
        if self.bits <= bits { self } else { Self::ranks(self.values) }
    }

    fn ranks<T: Ord + Copy>(keys: Vec<T>) -> Self {
        let mut sorted: Vec<_> = keys.into_iter().zip(0_u32..).collect();
        sorted.sort();
        let (mut values, mut greatest) = (vec![0; sorted.len()], 0);
        for (equal, rank) in sorted.chunk_by(|a, b| a.0 == b.0).zip(0..) {
            equal.iter().for_each(|(_, row)| values[*row as usize] = rank);
            greatest = rank;
        }
        Self { values, bits: bits_of(greatest) }
    }
}
