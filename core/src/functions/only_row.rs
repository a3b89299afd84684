//! `$only_row(count)` is true if a subquery has at most one row, and an error otherwise.
//!
//! A single join fails as soon as it finds a second row. A subquery in a branch of `CASE` may fail only where that
//! branch is taken, so its rows are counted instead, and the count is checked within the branch.

use std::sync::{Arc, LazyLock};

use arrow::array::{AsArray, BooleanArray};
use arrow::datatypes::{DataType, Int64Type};
use datafusion::logical_expr::{ColumnarValue, ScalarUDF, Volatility, create_udf};

use crate::exec::join::several_rows;

/// Always the same one: only a function that equals the registry's is sent to workers, and closures compare by address.
pub fn only_row() -> Arc<ScalarUDF> {
    static FUNCTION: LazyLock<Arc<ScalarUDF>> = LazyLock::new(new_function);
    Arc::clone(&FUNCTION)
}

fn new_function() -> Arc<ScalarUDF> {
    let check = |arguments: &[ColumnarValue]| {
        let counts = arguments[0].to_array(1)?;
        if counts.as_primitive::<Int64Type>().iter().flatten().any(|count| count > 1) {
            return Err(several_rows().into());
        }
        Ok(ColumnarValue::Array(Arc::new(BooleanArray::from(vec![true; counts.len()]))))
    };
    // As a volatile function, it stays where it is.
    Arc::new(create_udf("$only_row", vec![DataType::Int64], DataType::Boolean, Volatility::Volatile, Arc::new(check)))
}
