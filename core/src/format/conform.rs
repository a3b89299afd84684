//! Brings a file's values to the table's type: exactly, or not at all.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, FixedSizeBinaryArray, IntervalMonthDayNanoArray, ListArray, MapArray, StructArray,
    new_null_array,
};
use arrow::compute::{cast, cast_with_options};
use arrow::datatypes::{DataType, Field, FieldRef, Float64Type, IntervalMonthDayNano, IntervalUnit};

use super::matching::locate;
use super::parquet::decode::int96_timestamps;
use crate::error::{Error, ErrorKind, Result};
use crate::kernels::casts::EXACT;
use crate::kernels::nested::item_of;
use crate::kernels::nulls::mask_fields;
use crate::kernels::quick_casts::quick_cast;

pub(super) struct Conformer {
    /// An INT96 timestamp may lose digits, since the table declares its unit.
    pub may_round: bool,
}

impl Conformer {
    /// Like a cast, but it matches a struct's fields as a file's columns are matched. `identified` is `wanted` with ids.
    pub fn conform(&self, values: &ArrayRef, identified: &DataType, wanted: &DataType) -> Result<ArrayRef> {
        use DataType::*;
        let exactly = |values: &ArrayRef, to: &DataType| cast_with_options(values, to, &EXACT);
        Ok(match (values.data_type(), identified, wanted) {
            // Files may know the fields of a struct by other names than SQL does.
            (stored, ..) if stored == wanted && (identified == wanted || !wanted.is_nested()) => Arc::clone(values),
            (Null, ..) => new_null_array(wanted, values.len()),
            (Struct(stored), Struct(identified), Struct(_)) => {
                let values = mask_fields(values)?;
                Arc::new(self.conform_fields(values.as_struct(), locate(identified, stored), identified, wanted)?)
            }
            (List(_), List(identified), List(item)) => {
                let lists = values.as_list::<i32>();
                let items = self.conform(lists.values(), identified.data_type(), item.data_type())?;
                Arc::new(ListArray::try_new(Arc::clone(item), lists.offsets().clone(), items, lists.nulls().cloned())?)
            }
            (stored, ..)
                if let (Some(stored), Some(id), Some(item)) =
                    (item_of(stored), item_of(identified), item_of(wanted)) =>
            {
                let list = |item: &FieldRef| List(Arc::new(Field::clone(item).with_nullable(true)));
                exactly(&self.conform(&exactly(values, &list(stored))?, &list(id), &list(item))?, wanted)?
            }
            (Map(..), Map(identified, _), Map(entry, is_sorted)) if let Struct(pair) = identified.data_type() => {
                let maps = values.as_map();
                let entries = self.conform_fields(maps.entries(), vec![Some(0), Some(1)], pair, entry.data_type())?;
                let (offsets, nulls) = (maps.offsets().clone(), maps.nulls().cloned());
                Arc::new(MapArray::try_new(Arc::clone(entry), offsets, entries, nulls, *is_sorted)?)
            }
            (FixedSizeBinary(12), _, Timestamp(..)) => {
                int96_timestamps(values.as_fixed_size_binary(), wanted, self.may_round)?
            }
            (FixedSizeBinary(12), _, Interval(IntervalUnit::MonthDayNano)) => intervals(values.as_fixed_size_binary()),
            (FixedSizeBinary(12), _, Dictionary(_, inner)) if matches!(**inner, Timestamp(..)) => {
                exactly(&self.conform(values, inner, inner)?, wanted)?
            }
            // Arrow checks for overflow only if it scales timestamps.
            (Duration(from), _, Duration(to)) => {
                let steps = [Int64, Timestamp(*from, None), Timestamp(*to, None), Int64, wanted.clone()];
                steps.iter().try_fold(Arc::clone(values), |values, step| exactly(&values, step))?
            }
            (Int64 | UInt64, _, Float64) => exact_doubles(values)?,
            _ if let Some(converted) = quick_cast(values, wanted) => converted,
            _ => exactly(values, wanted)?,
        })
    }

    fn conform_fields(
        &self,
        values: &StructArray,
        positions: Vec<Option<usize>>,
        identified: &[FieldRef],
        wanted: &DataType,
    ) -> Result<StructArray> {
        let DataType::Struct(fields) = wanted else {
            return Err(Error::internal("a struct is wanted as something else"));
        };
        let child = |((field, identified), position): ((&FieldRef, &FieldRef), Option<usize>)| match position {
            Some(position) => self.conform(values.column(position), identified.data_type(), field.data_type()),
            None => Ok(new_null_array(field.data_type(), values.len())),
        };
        let children = fields.iter().zip(identified).zip(positions).map(child).collect::<Result<_>>()?;
        Ok(StructArray::try_new_with_length(fields.clone(), children, values.nulls().cloned(), values.len())?)
    }
}

/// Parquet stores months, days and milliseconds.
fn intervals(stored: &FixedSizeBinaryArray) -> ArrayRef {
    let interval = |bytes: &[u8]| {
        let part = |index: usize| u32::from_le_bytes(bytes.as_chunks().0[index]);
        IntervalMonthDayNano::new(part(0) as i32, part(1) as i32, i64::from(part(2)) * 1_000_000)
    };
    Arc::new(IntervalMonthDayNanoArray::from_unary(stored, interval))
}

fn exact_doubles(integers: &ArrayRef) -> Result<ArrayRef> {
    let doubles = cast(integers, &DataType::Float64)?;
    let is_large = |double: &f64| double.abs() >= (1_u64 << f64::MANTISSA_DIGITS) as f64;
    if doubles.as_primitive::<Float64Type>().values().iter().any(is_large)
        && cast(&doubles, integers.data_type())? != Arc::clone(integers)
    {
        let cause = "an integer has more digits than DOUBLE holds, which is its column's type in other files";
        return Err(ErrorKind::Unsupported.because(cause));
    }
    Ok(doubles)
}
