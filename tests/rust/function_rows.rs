//! What a scalar function gives for a row depends on that row alone: not on the rows beside it, on where in its arrays
//! it lies, or on whether an argument is a constant.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, ListArray, StringArray};
use arrow::buffer::OffsetBuffer;
use arrow::compute::{cast, concat};
use arrow::datatypes::{DataType, Field, FieldRef, IntervalUnit, TimeUnit};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::execution::SessionStateDefaults;
use datafusion::logical_expr::type_coercion::functions::fields_with_udf;
use datafusion::logical_expr::{ColumnarValue, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, Volatility};
use rand::prelude::*;

use super::functions::seeds;
use alula_core::functions::guard::guarded;
use alula_core::functions::scalar_functions;

const SIGNATURES_OF_EACH_LENGTH: usize = 4;
const ROWS: usize = 24;

const TEXTS: &str = "|a|b|ab|abab,é|,|A|(a)(b)?|g|i|1|ASC|DESC|NULLS FIRST|NULLS LAST|hex|base64|md5|sha256|day|year|\
    2024-02-29|%Y-%m-%d|YYYY";

fn kinds() -> Vec<DataType> {
    let list = |item| DataType::new_list(item, true);
    vec![
        DataType::Int64,
        DataType::Utf8View,
        list(DataType::Int64),
        DataType::Utf8,
        DataType::Float64,
        DataType::Decimal128(10, 2),
        DataType::Date32,
        DataType::Timestamp(TimeUnit::Microsecond, None),
        DataType::Interval(IntervalUnit::MonthDayNano),
        list(DataType::Utf8View),
        list(DataType::Float64),
        list(list(DataType::Int64)),
    ]
}

/// One row. Under a NULL list lie items, as they may in any array.
fn value(data_type: &DataType, random: &mut StdRng) -> ArrayRef {
    let is_null = random.random_ratio(1, 8);
    let choices = match data_type {
        DataType::List(item) => {
            let items: Vec<_> = (0..4).map(|_| value(item.data_type(), random)).collect();
            let items = joined(&items).slice(0, random.random_range(0..=4));
            let offsets = OffsetBuffer::from_lengths([items.len()]);
            return Arc::new(ListArray::new(Arc::clone(item), offsets, items, Some(vec![!is_null].into())));
        }
        DataType::Int64 => "-2|-1|0|1|1|2|2|3|12",
        DataType::Float64 | DataType::Decimal128(..) => "-1.5|0|0.25|1|2|10.75",
        DataType::Date32 => "2024-02-29|2024-03-02|2024-03-31",
        DataType::Timestamp(..) => "2024-02-29T10:20:30.5|2024-03-02T00:00:00|2024-03-31T02:30:00",
        DataType::Interval(_) => "1 day|1 month|36 hours",
        _ => TEXTS,
    };
    let text = choices.split('|').choose(random).filter(|_| !is_null);
    cast(&StringArray::from(vec![text]), data_type).unwrap()
}

fn joined(arrays: &[ArrayRef]) -> ArrayRef {
    concat(&arrays.iter().map(AsRef::as_ref).collect::<Vec<_>>()).unwrap()
}

fn fields_of(types: impl Iterator<Item = DataType>) -> Vec<FieldRef> {
    types.map(|data_type| Arc::new(Field::new("", data_type, true))).collect()
}

fn constant(row: &ArrayRef) -> ColumnarValue {
    ScalarValue::try_from_array(row, 0).unwrap().into()
}

fn shown(values: &dyn Array) -> Vec<String> {
    let formatter = ArrayFormatter::try_new(values, &FormatOptions::new().with_null("NULL")).unwrap();
    (0..values.len()).map(|row| formatter.value(row).to_string()).collect()
}

pub fn invoke(function: &ScalarUDF, args: Vec<ColumnarValue>, number_rows: usize) -> Result<ArrayRef> {
    let arg_fields = fields_of(args.iter().map(ColumnarValue::data_type));
    let constants = args.iter().map(|argument| match argument {
        ColumnarValue::Scalar(value) => Some(value),
        ColumnarValue::Array(_) => None,
    });
    let known = ReturnFieldArgs { arg_fields: &arg_fields, scalar_arguments: &constants.collect::<Vec<_>>() };
    let return_field = function.return_field_from_args(known)?;
    let call = ScalarFunctionArgs { args, arg_fields, number_rows, return_field, config_options: Arc::default() };
    function.invoke_with_args(call)?.into_array(number_rows)
}

/// For each argument, the type that its values are made as, and the type that the function takes them as.
fn signatures(function: &ScalarUDF, random: &mut StdRng) -> Vec<Vec<(DataType, DataType)>> {
    let (kinds, mut fitting) = (kinds(), Vec::new());
    for count in 1..=4 {
        let mut attempt = |_| {
            // The first kinds are the usual ones for later arguments.
            let mut choose = |index| kinds[..if index < 2 { kinds.len() } else { 3 }].choose(random).unwrap().clone();
            let given: Vec<_> = (0..count).map(&mut choose).collect();
            let taken = fields_with_udf(&fields_of(given.iter().cloned()), function).ok()?;
            Some(given.into_iter().zip(taken.iter().map(|field| field.data_type().clone())).collect())
        };
        fitting.extend((0..[30, 150, 200, 200][count - 1]).filter_map(&mut attempt).take(SIGNATURES_OF_EACH_LENGTH));
    }
    fitting
}

/// How many rows were compared, or the first that differs. A function may refuse a column, or any row.
fn compare(function: &ScalarUDF, signature: &[(DataType, DataType)], random: &mut StdRng) -> Result<usize, String> {
    let is_constant: Vec<_> = signature.iter().map(|_| random.random_ratio(1, 3)).collect();
    let (mut rows, mut expected) = (Vec::<Vec<ArrayRef>>::new(), Vec::new());
    for _ in 0..ROWS {
        let argument = |(index, (given, taken)): (usize, &(DataType, DataType))| match rows.first() {
            Some(first) if is_constant[index] => Some(Arc::clone(&first[index])),
            _ => cast(&value(given, random), taken).ok(),
        };
        let Some(row) = signature.iter().enumerate().map(argument).collect::<Option<Vec<_>>>() else { return Ok(0) };
        if let Ok(alone) = invoke(function, row.iter().map(constant).collect(), 1) {
            expected.push(alone);
            rows.push(row);
        }
    }
    if rows.len() < 3 {
        return Ok(0);
    }
    // The first row stays behind in the arrays.
    let column = |index: usize| match is_constant[index] {
        true => constant(&rows[0][index]),
        false => {
            joined(&rows.iter().map(|row| Arc::clone(&row[index])).collect::<Vec<_>>()).slice(1, rows.len() - 1).into()
        }
    };
    let Ok(together) = invoke(function, (0..signature.len()).map(column).collect(), rows.len() - 1) else {
        return Ok(0);
    };
    let result_type = together.data_type().clone();
    for ((row, alone), together) in rows.iter().zip(&expected).skip(1).zip(shown(&together)) {
        // A constant may make a decimal's scale smaller.
        let alone = &shown(&cast(alone, &result_type).unwrap())[0];
        if *alone != together {
            let arguments: Vec<_> = row.iter().flat_map(|argument| shown(argument)).collect();
            return Err(format!("{arguments:?}, constants {is_constant:?}: {alone} alone, and {together} in a batch"));
        }
    }
    Ok(rows.len() - 1)
}

/// The count of compared rows, and one line for each function that has a fault.
fn faults_of(functions: &[Arc<ScalarUDF>]) -> (usize, Vec<String>) {
    let (mut compared, mut faults) = (0, Vec::new());
    let is_repeatable = |function: &&Arc<ScalarUDF>| function.signature().volatility != Volatility::Volatile;
    for function in functions.iter().filter(is_repeatable).filter(|function| !function.name().starts_with('$')) {
        let mut check = |seed| {
            let mut random = StdRng::seed_from_u64(seed);
            signatures(function, &mut random).iter().try_for_each(|signature| {
                let outcome = catch_unwind(AssertUnwindSafe(|| compare(function, signature, &mut random)));
                let outcome = outcome.unwrap_or(Err("a panic".to_owned()));
                let types: Vec<_> = signature.iter().map(|(_, taken)| taken.to_string()).collect();
                compared += outcome.map_err(|fault| format!("{}({}) {fault}", function.name(), types.join(", ")))?;
                Ok(())
            })
        };
        faults.extend(seeds().try_for_each(&mut check).err());
    }
    (compared, faults)
}

#[test]
fn a_row_gets_in_any_batch_what_it_gets_alone() {
    let (compared, faults) = faults_of(&scalar_functions().into_iter().map(guarded).collect::<Vec<_>>());
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    assert!(compared > 5000, "only {compared} rows were compared");
}

#[test]
fn the_check_finds_a_function_that_reads_only_the_first_row() {
    let builtin = SessionStateDefaults::default_scalar_functions();
    let sort = builtin.iter().find(|function| function.name() == "array_sort").unwrap();
    let signature = [DataType::new_list(DataType::Int64, true), DataType::Utf8].map(|it| (it.clone(), it));
    assert!((0..20).any(|seed| compare(sort, &signature, &mut StdRng::seed_from_u64(seed)).is_err()));
}
