//! The operations on values for which Arrow's or DataFusion's own give a wrong answer.
//!
//! `numbers` and `casts` fail where they wrap around, `equality` gives floats and intervals SQL's order, `zones` and
//! `intervals` resolve local times as PostgreSQL does, and `short_circuit` lets one condition guard another. `nested`
//! casts the parts of a value, `nulls` hides the fields of a NULL struct, and `uuids` gives sixteen bytes their text.
//! `quick_casts` and `search` give Arrow's answers, only sooner, `json_scan` splits JSON, and `collect` serves the innermost loops.
//!
//! Most are a [`Kernel`]: a function that the binder or the optimizer puts into a plan, and that SQL cannot name.

pub mod casts;
pub(crate) mod collect;
pub mod equality;
pub mod intervals;
pub(crate) mod json_scan;
pub mod nested;
pub mod nulls;
pub mod numbers;
pub mod quick_casts;
pub(crate) mod search;
pub mod short_circuit;
pub mod uuids;
pub mod zones;

use std::hash::{Hash, Hasher};
use std::sync::{Arc, LazyLock};

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility, lit,
};

use crate::error::{Error, Result};

/// It gives NULL only if an argument is NULL, unless it says otherwise.
#[derive(Clone, Copy, Debug)]
pub struct Kernel {
    name: &'static str,
    result_type: fn(&[DataType]) -> Result<DataType>,
    /// It is also given the result's type.
    evaluate: fn(&[ColumnarValue], &DataType) -> Result<ColumnarValue>,
    makes_nulls: bool,
}

/// `$let(name, value, body)`: see `algebra::nesting`.
pub const LET: Kernel = Kernel {
    makes_nulls: true,
    ..Kernel::new("$let", |types| Ok(types[2].clone()), |_, _| Err(Error::internal("a variable was not compiled")))
};

/// For a worker, which is sent a function's name.
pub fn named(name: &str) -> Option<Arc<ScalarUDF>> {
    let all: [&[Kernel]; 7] = [
        &[casts::CAST, casts::TRY_CAST],
        &equality::KERNELS,
        &intervals::KERNELS,
        &[nulls::COALESCE, nulls::FIRST_FIELDS, nulls::MASK_FIELDS],
        &numbers::KERNELS,
        &[uuids::UUID_TEXT, uuids::PARSE_UUID],
        &zones::KERNELS,
    ];
    all.into_iter().flatten().find(|kernel| kernel.name == name).map(|kernel| Arc::new(kernel.function()))
}

impl Kernel {
    const fn new(
        name: &'static str,
        result_type: fn(&[DataType]) -> Result<DataType>,
        evaluate: fn(&[ColumnarValue], &DataType) -> Result<ColumnarValue>,
    ) -> Self {
        Self { name, result_type, evaluate, makes_nulls: false }
    }

    /// It may give NULL for any arguments.
    pub(crate) const fn nullable(
        name: &'static str,
        result_type: fn(&[DataType]) -> Result<DataType>,
        evaluate: fn(&[ColumnarValue], &DataType) -> Result<ColumnarValue>,
    ) -> Self {
        Self { name, result_type, evaluate, makes_nulls: true }
    }

    pub fn function(self) -> ScalarUDF {
        ScalarUDF::new_from_impl(self)
    }

    pub fn call(self, arguments: impl Into<Vec<Expr>>) -> Expr {
        self.function().call(arguments.into())
    }

    /// For a kernel that is told its result's type by a second argument, whose value it ignores.
    pub fn call_as(self, argument: Expr, result: &DataType) -> Result<Expr> {
        let any_value = if result.is_nested() { ScalarValue::try_new_null } else { ScalarValue::new_default };
        Ok(self.call([argument, zones::with_zone_noted(lit(any_value(result)?))]))
    }

    pub fn is_named(self, name: &str) -> bool {
        self.name == name
    }
}

fn type_of_first(arguments: &[DataType]) -> Result<DataType> {
    Ok(arguments[0].clone())
}

fn type_of_second(arguments: &[DataType]) -> Result<DataType> {
    Ok(arguments[1].clone())
}

/// Applies a function of arrays to arguments of which some or all may be constants.
pub fn on_arrays(
    arguments: &[ColumnarValue],
    function: impl FnOnce(&[ArrayRef]) -> Result<ArrayRef>,
) -> Result<ColumnarValue> {
    let result = function(&ColumnarValue::values_to_arrays(arguments)?)?;
    if arguments.iter().all(|argument| matches!(argument, ColumnarValue::Scalar(_))) {
        return Ok(ScalarValue::try_from_array(&result, 0)?.into());
    }
    Ok(result.into())
}

impl PartialEq for Kernel {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Kernel {}

impl Hash for Kernel {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

impl ScalarUDFImpl for Kernel {
    fn name(&self) -> &str {
        self.name
    }

    /// DataFusion would print all that is below it, at every level, whenever it asks for a type.
    fn schema_name(&self, _: &[Expr]) -> datafusion::error::Result<String> {
        Ok(self.name.to_owned())
    }

    fn signature(&self) -> &Signature {
        static ANY: LazyLock<Signature> = LazyLock::new(|| Signature::variadic_any(Volatility::Immutable));
        &ANY
    }

    fn return_type(&self, arguments: &[DataType]) -> datafusion::error::Result<DataType> {
        Ok((self.result_type)(arguments)?)
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs) -> datafusion::error::Result<FieldRef> {
        let types: Vec<_> = call.arg_fields.iter().map(|field| field.data_type().clone()).collect();
        let is_nullable = self.makes_nulls || call.arg_fields.iter().any(|field| field.is_nullable());
        Ok(Arc::new(Field::new(self.name, self.return_type(&types)?, is_nullable)))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> datafusion::error::Result<ColumnarValue> {
        Ok((self.evaluate)(&call.args, call.return_type())?)
    }
}
