//! `$product(x)`, of doubles.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{DataType, Float64Type};
use datafusion::common::{ScalarValue, not_impl_err};
use datafusion::error::Result;
use datafusion::logical_expr::function::AccumulatorArgs;
use datafusion::logical_expr::{Accumulator, AggregateUDF, Volatility, create_udaf};

pub(super) fn product_function() -> Arc<AggregateUDF> {
    let accumulator = |call: AccumulatorArgs| match call.is_distinct {
        true => not_impl_err!("DISTINCT in product; use SELECT DISTINCT in a subquery"),
        false => Ok(Box::new(Product(None)) as Box<dyn Accumulator>),
    };
    let doubles = || vec![DataType::Float64];
    let result = Arc::new(DataType::Float64);
    Arc::new(create_udaf(
        "$product",
        doubles(),
        result,
        Volatility::Immutable,
        Arc::new(accumulator),
        Arc::new(doubles()),
    ))
}

#[derive(Debug)]
struct Product(Option<f64>);

impl Accumulator for Product {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        let factors = values[0].as_primitive::<Float64Type>().iter().flatten();
        self.0 = self.0.into_iter().chain(factors).reduce(|product, factor| product * factor);
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.update_batch(states)
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(vec![self.0.into()])
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        Ok(self.0.into())
    }

    fn size(&self) -> usize {
        size_of::<Self>()
    }
}
