//! `array_agg`, `string_agg` and `nth_value`, with states whose size is known.
//!
//! DataFusion's accumulators leave the text of string views out of their size, or measure all their values again at
//! every batch, so `weighed` measures for them. With `ORDER BY` they allocate for each value, so `ordered` replaces
//! them, and `grouped` does so for many groups at once.

mod grouped;
mod ordered;
mod weighed;

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{ScalarValue, plan_err};
use datafusion::error::Result;
use datafusion::functions_aggregate::array_agg::array_agg_udaf;
use datafusion::functions_aggregate::nth_value::nth_value_udaf;
use datafusion::functions_aggregate::string_agg::string_agg_udaf;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::{AggregateOrderSensitivity, format_state_name};
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, Documentation, GroupsAccumulator, ReversedUDAF, Signature,
};
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;

use crate::kernels::nested::item_of;
use grouped::GroupedRows;
use ordered::{Collection, Ordered, Output};
use weighed::Weighed;

pub fn collecting_functions() -> [Arc<AggregateUDF>; 3] {
    [array_agg_udaf(), string_agg_udaf(), nth_value_udaf()].map(|builtin| Arc::new(Collect(builtin).into()))
}

pub fn array_agg() -> Arc<AggregateUDF> {
    Arc::new(Collect(array_agg_udaf()).into())
}

/// Whether a call's `ORDER BY` needs no sorted input.
pub fn sorts_itself(call: &AggregateFunctionExpr) -> bool {
    let collect = call.fun().inner().downcast_ref::<Collect>();
    collect.is_some_and(|collect| collect.keeps_rows(call.is_distinct(), call.order_bys().len()))
}

/// `None` for any other call than of `array_agg` or `string_agg` with `ORDER BY`.
pub fn accumulator(call: &AggregateFunctionExpr) -> Option<Box<dyn GroupsAccumulator>> {
    let name = call.fun().name();
    // DataFusion's accumulator checks the arguments.
    if !sorts_itself(call) || name == "nth_value" || call.create_accumulator().is_err() {
        return None;
    }
    let DataType::Struct(fields) = item_of(call.state_fields().ok()?[0].data_type())?.data_type().clone() else {
        return None;
    };
    Some(Box::new(GroupedRows::new(Collection {
        fields,
        directions: ordered::directions(call.order_bys(), call.is_reversed()),
        output: Output::of(name, &call.expressions()),
        skips_nulls: call.ignore_nulls() || name == "string_agg",
        result_type: call.field().data_type().clone(),
    })))
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Collect(Arc<AggregateUDF>);

impl Collect {
    fn keeps_rows(&self, is_distinct: bool, key_count: usize) -> bool {
        self.name() == "nth_value" || !is_distinct && key_count > 0
    }
}

impl AggregateUDFImpl for Collect {
    fn accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        let second = ordered::second_argument(call.exprs);
        if self.name() == "nth_value" && second == Some(&ScalarValue::Int64(Some(0))) {
            // DataFusion would call this an internal error.
            return plan_err!("nth_value has no position 0; count from 1, or back from -1");
        }
        // It checks the other arguments.
        let builtin = self.0.accumulator(call.clone())?;
        if !self.keeps_rows(call.is_distinct, call.order_bys.len()) {
            return Ok(Box::new(Weighed::new(builtin, call.is_distinct)));
        }
        Ok(Box::new(Ordered::new(self.name(), &call)?))
    }

    fn state_fields(&self, call: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        if !self.keeps_rows(call.is_distinct, call.ordering_fields.len()) {
            return self.0.state_fields(call);
        }
        let types = call.input_fields[..1].iter().chain(call.ordering_fields).map(|field| field.data_type().clone());
        let rows = DataType::new_list(DataType::Struct(ordered::row_fields(types)), true);
        Ok(vec![Arc::new(Field::new(format_state_name(call.name, "rows"), rows, true))])
    }

    fn groups_accumulator_supported(&self, call: AccumulatorArgs) -> bool {
        self.0.groups_accumulator_supported(call)
    }

    fn create_groups_accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn GroupsAccumulator>> {
        Ok(Box::new(Weighed::new(self.0.create_groups_accumulator(call)?, false)))
    }

    /// `Ordered` sorts by itself, so calls with different orders may stand side by side.
    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::SoftRequirement
    }

    fn with_beneficial_ordering(self: Arc<Self>, _is_sorted: bool) -> Result<Option<Arc<dyn AggregateUDFImpl>>> {
        Ok(Some(self))
    }

    /// It may share any sort of the input.
    fn reverse_expr(&self) -> ReversedUDAF {
        ReversedUDAF::Reversed(Arc::new(Self(Arc::clone(&self.0)).into()))
    }

    fn supports_null_handling_clause(&self) -> bool {
        self.0.supports_null_handling_clause()
    }

    fn name(&self) -> &str {
        self.0.name()
    }

    fn documentation(&self) -> Option<&Documentation> {
        self.0.documentation()
    }

    fn signature(&self) -> &Signature {
        self.0.signature()
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        self.0.return_type(arguments)
    }
}
