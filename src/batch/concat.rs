//! Concatenation that a stop can interrupt.

use arrow::array::{Array, ArrayRef, Capacities, MutableArrayData, make_array};
use arrow::datatypes::DataType;

use crate::error::{ErrorKind, Result};
use crate::runtime::checkpoint;

/// Cannot yield, so large inputs belong off the CPU pool. There must be at least one array.
pub fn concat(arrays: &[ArrayRef]) -> Result<ArrayRef> {
    if let [only] = arrays {
        return Ok(ArrayRef::clone(only));
    }
    // This unites their entries, which could otherwise be too many for the keys.
    if matches!(arrays[0].data_type(), DataType::Dictionary(..)) {
        return Ok(arrow::compute::concat(&arrays.iter().map(AsRef::as_ref).collect::<Vec<_>>())?);
    }
    let data: Vec<_> = arrays.iter().map(|array| array.to_data()).collect();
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
