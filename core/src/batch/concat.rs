//! Concatenation that a stop can interrupt.

use arrow::array::{Array, ArrayRef, Capacities, MutableArrayData, make_array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field};

use super::without_other_rows;
use crate::error::{ErrorKind, Result};
use crate::runtime::checkpoint;
use crate::types::{has_part, is_view, map_fields};

/// Cannot yield, so large inputs belong off the CPU pool. There must be at least one array.
pub fn concat(arrays: &[ArrayRef]) -> Result<ArrayRef> {
    if let [only] = arrays {
        return Ok(ArrayRef::clone(only));
    }
    if has_part(arrays[0].data_type(), |part| matches!(part, DataType::Dictionary(..))) {
        return with_united_dictionaries(arrays);
    }
    let own_data = |array: &ArrayRef| {
        checkpoint::check()?;
        // The whole lists the buffers of all its parts, of which each may list those of many others.
        Ok(if has_part(array.data_type(), is_view) { without_other_rows(array)?.to_data() } else { array.to_data() })
    };
    let data: Vec<_> = arrays.iter().map(own_data).collect::<Result<_>>()?;
    let rows = arrays.iter().map(|array| array.len()).sum();
    // Growing a buffer would copy all of it in one go.
    let capacities = match arrays[0].data_type() {
        text @ (DataType::Utf8 | DataType::Binary | DataType::LargeUtf8 | DataType::LargeBinary) => {
            let bytes = data.iter().map(|part| part.get_slice_memory_size()).sum::<Result<usize, _>>()?;
            if matches!(text, DataType::Utf8 | DataType::Binary) && i32::try_from(bytes).is_err() {
                return Err(ErrorKind::Exhausted.because("one column of a batch or window partition is over 2 GiB"));
            }
            Capacities::Binary(rows, Some(bytes))
        }
        _ => Capacities::Array(rows),
    };
    let mut whole = MutableArrayData::with_capacities(data.iter().collect(), false, capacities);
    for (index, part) in data.iter().enumerate() {
        checkpoint::check()?;
        whole.try_extend(index, 0, part.len())?;
    }
    Ok(make_array(whole.freeze()))
}

/// Together their entries could be too many for the keys, unless repeats are dropped.
fn with_united_dictionaries(arrays: &[ArrayRef]) -> Result<ArrayRef> {
    fn decoded(data_type: &DataType) -> DataType {
        match data_type {
            DataType::Dictionary(_, entries) => decoded(entries),
            other => map_fields(other, |child| Field::clone(child).with_data_type(decoded(child.data_type()))),
        }
    }
    let data_type = arrays[0].data_type();
    let plain: Vec<_> = arrays.iter().map(|array| cast(array, &decoded(data_type))).collect::<Result<_, _>>()?;
    Ok(cast(&concat(&plain)?, data_type)?)
}
