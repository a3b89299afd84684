//! `sum` and `avg`, in place of DataFusion's.
//!
//! DataFusion's sums wrap around, and it averages integers as floats. Ours have the same result types.
//!
//! `exact` adds up all types but floats, with the overflow-detecting steps of `carry`. `distinct` leaves out repeated
//! values for it.

mod carry;
mod distinct;
mod exact;

use std::sync::{Arc, LazyLock};

use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::types::{LogicalTypeRef, NativeType};
use datafusion::error::Result;
use datafusion::functions_aggregate::average::avg_udaf;
use datafusion::functions_aggregate::sum::sum_udaf;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::{AggregateOrderSensitivity, format_state_name};
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, Coercion, Documentation, Expr, GroupsAccumulator, ReversedUDAF,
    Signature, TypeSignature, TypeSignatureClass, Volatility,
};

use distinct::Distinct;
use exact::Addition;
pub use exact::digit_limit;

static SUM: LazyLock<Arc<AggregateUDF>> = LazyLock::new(|| {
    let builtin = sum_udaf();
    Arc::new(Sum { signature: builtin.signature().clone(), builtin, is_average: false }.into())
});

pub fn sum(value: Expr) -> Expr {
    SUM.call(vec![value])
}

pub fn sum_functions() -> [Arc<AggregateUDF>; 2] {
    use NativeType::*;
    let class = |native: NativeType| TypeSignatureClass::Native(Arc::new(native) as LogicalTypeRef);
    let integers = |widest: NativeType, others: [NativeType; 3]| {
        TypeSignature::Coercible(vec![Coercion::new_implicit(class(widest.clone()), others.map(class).into(), widest)])
    };
    let builtin = avg_udaf();
    let mut arguments = vec![integers(Int64, [Int8, Int16, Int32]), integers(UInt64, [UInt8, UInt16, UInt32])];
    match &builtin.signature().type_signature {
        TypeSignature::OneOf(others) => arguments.extend_from_slice(others),
        other => arguments.push(other.clone()),
    }
    let average = Sum { signature: Signature::one_of(arguments, Volatility::Immutable), builtin, is_average: true };
    [Arc::clone(&SUM), Arc::new(average.into())]
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Sum {
    /// DataFusion's, which gives the types and adds up floats.
    builtin: Arc<AggregateUDF>,
    signature: Signature,
    is_average: bool,
}

impl Sum {
    /// `None` for floats.
    fn addition(&self, call: &AccumulatorArgs) -> Option<Box<dyn Addition>> {
        exact::addition(call.expr_fields[0].data_type(), call.return_type(), self.is_average)
    }
}

impl AggregateUDFImpl for Sum {
    fn accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(match self.addition(&call) {
            None => self.builtin.accumulator(call)?,
            Some(exact) if call.is_distinct => Box::new(Distinct::new(exact.single(), call.expr_fields[0].data_type())),
            Some(exact) => exact.single(),
        })
    }

    fn groups_accumulator_supported(&self, call: AccumulatorArgs) -> bool {
        !call.is_distinct
    }

    fn create_groups_accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn GroupsAccumulator>> {
        self.addition(&call).map_or_else(|| self.builtin.create_groups_accumulator(call), |exact| Ok(exact.grouped()))
    }

    fn state_fields(&self, call: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        let input = call.input_fields[0].data_type();
        let types = match exact::addition(input, call.return_type(), self.is_average) {
            None => return self.builtin.state_fields(call),
            Some(_) if call.is_distinct => vec![("values", DataType::new_list(input.clone(), true))],
            Some(exact) => exact.state_types(),
        };
        let field = |(part, data_type)| Arc::new(Field::new(format_state_name(call.name, part), data_type, true));
        Ok(types.into_iter().map(field).collect())
    }

    fn name(&self) -> &str {
        self.builtin.name()
    }

    fn aliases(&self) -> &[String] {
        self.builtin.aliases()
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        self.builtin.return_type(arguments)
    }

    fn documentation(&self) -> Option<&Documentation> {
        self.builtin.documentation()
    }

    fn reverse_expr(&self) -> ReversedUDAF {
        ReversedUDAF::Identical
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Insensitive
    }
}
