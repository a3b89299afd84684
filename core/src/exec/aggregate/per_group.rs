//! DataFusion's aggregates that are right only with an accumulator for each group.
//!
//! For all groups at once, its `corr` subtracts sums of squares, which cancel for large values, and its `bit_xor`
//! knows no `DISTINCT`.

use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef};
use datafusion::error::Result;
use datafusion::functions_aggregate::bit_and_or_xor::bit_xor_udaf;
use datafusion::functions_aggregate::correlation::corr_udaf;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, Documentation, GroupsAccumulator, Signature,
};

pub fn per_group_functions() -> [Arc<AggregateUDF>; 2] {
    let correlation = PerGroup { builtin: corr_udaf(), is_only_for_distinct: false };
    let exclusive_or = PerGroup { builtin: bit_xor_udaf(), is_only_for_distinct: true };
    [correlation, exclusive_or].map(|function| Arc::new(function.into()))
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct PerGroup {
    builtin: Arc<AggregateUDF>,
    is_only_for_distinct: bool,
}

impl AggregateUDFImpl for PerGroup {
    fn groups_accumulator_supported(&self, call: AccumulatorArgs) -> bool {
        self.is_only_for_distinct && !call.is_distinct
    }

    fn create_groups_accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn GroupsAccumulator>> {
        self.builtin.create_groups_accumulator(call)
    }

    fn accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        self.builtin.accumulator(call)
    }

    fn state_fields(&self, call: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        self.builtin.state_fields(call)
    }

    fn name(&self) -> &str {
        self.builtin.name()
    }

    fn documentation(&self) -> Option<&Documentation> {
        self.builtin.documentation()
    }

    fn signature(&self) -> &Signature {
        self.builtin.signature()
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        self.builtin.return_type(arguments)
    }
}
