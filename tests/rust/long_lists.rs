//! Our functions for long lists give what DataFusion's give, and can be stopped within one list.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, ListArray};
use arrow::buffer::OffsetBuffer;
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field};
use datafusion::common::ScalarValue;
use datafusion::execution::SessionStateDefaults;
use datafusion::logical_expr::{ColumnarValue, ScalarUDF};
use rand::prelude::*;

use super::function_rows::invoke;
use super::operators::{Execution, THREADS};
use alula_core::batch::sort_by;
use alula_core::error::ErrorKind;
use alula_core::functions::scalar_functions;
use alula_core::runtime::CpuPool;

const ROWS: usize = 5;

/// One list is long, and the fourth is NULL.
fn lists(item_type: &DataType, random: &mut StdRng) -> ColumnarValue {
    let mut lengths: [usize; ROWS] = [0, 3, 200, 500, 17_000];
    lengths[..3].shuffle(random);
    lengths[4] += random.random_range(0..1000);
    let number = |_| Some(random.random_range(-9000..9000)).filter(|number| number % 50 != 0);
    let items = cast(&(0..lengths.iter().sum()).map(number).collect::<Int64Array>(), item_type).unwrap();
    let item = Arc::new(Field::new_list_field(item_type.clone(), true));
    let nulls = (0..ROWS).map(|row| row != 3).collect();
    ColumnarValue::Array(Arc::new(ListArray::new(item, OffsetBuffer::from_lengths(lengths), items, Some(nulls))))
}

fn result_of(functions: &[Arc<ScalarUDF>], name: &str, arguments: &[ColumnarValue]) -> ArrayRef {
    invoke(functions.iter().find(|function| function.name() == name).unwrap(), arguments.to_vec(), ROWS).unwrap()
}

#[test]
fn long_lists_give_what_datafusion_gives() {
    let (ours, builtin) = (scalar_functions(), SessionStateDefaults::default_scalar_functions());
    let mut random = StdRng::seed_from_u64(0);
    let option = |text: &str| ColumnarValue::Scalar(ScalarValue::from(text));
    for item_type in
        [DataType::Int64, DataType::Decimal128(9, 2), DataType::Utf8View, DataType::new_list(DataType::Int64, true)]
    {
        let (left, right) = (lists(&item_type, &mut random), lists(&item_type, &mut random));
        for (name, arguments) in [
            ("array_distinct", vec![left.clone()]),
            ("array_union", vec![left.clone(), right.clone()]),
            ("array_except", vec![left.clone(), right.clone()]),
            ("array_intersect", vec![left.clone(), right.clone()]),
            ("array_intersect", vec![right.clone(), left.clone()]),
            ("array_sort", vec![left.clone()]),
            ("array_sort", vec![left.clone(), option("desc")]),
            ("array_sort", vec![left.clone(), option("ASC"), option("nulls last")]),
        ] {
            assert!(
                result_of(&ours, name, &arguments) == result_of(&builtin, name, &arguments),
                "{name} of {item_type}"
            );
        }
    }
}

#[tokio::test]
async fn a_sort_of_many_items_ends_soon_after_a_stop() {
    let cpu = CpuPool::start(THREADS).unwrap();
    let scope = Arc::clone(&Execution::new(&cpu, usize::MAX).scope);
    let stopped = Arc::clone(&scope);
    let (sender, receiver) = tokio::sync::oneshot::channel();
    let sort = async move {
        let comparisons = std::cell::Cell::new(0);
        let mut items: Vec<u64> = (0..200_000).map(|item| item * 7919 % 200_003).collect();
        let outcome = sort_by(&mut items, |a, b| {
            if comparisons.replace(comparisons.get() + 1) == 100_000 {
                stopped.stop(ErrorKind::Cancelled.because("enough"));
            }
            a.cmp(b)
        });
        sender.send((outcome, comparisons.get())).unwrap();
        Ok(())
    };
    let _task = scope.spawn(sort);
    let (outcome, comparisons) = receiver.await.unwrap();
    assert_eq!(outcome.unwrap_err().kind, ErrorKind::Cancelled);
    assert!(comparisons < 150_000, "{comparisons}");
}
