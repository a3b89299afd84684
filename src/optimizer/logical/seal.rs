//! Compiles the parts of an expression that DataFusion cannot run, or would take exponential time to plan.
//!
//! ```sql
//! SELECT CASE WHEN a > 0 THEN CAST(CASE WHEN b > 0 THEN … END AS INT) END FROM t    -- nested six deep
//! -- becomes
//! SELECT $compiled(a, b) FROM t
//! ```
//!
//! The function holds the compiled part, and its arguments are the columns that the part uses. So DataFusion types it
//! in one step, and its branches are still evaluated only for the rows that take them.
//!
//! It applies to `$let`, to a `$coalesce` with a later argument that can fail, and to `CASE`s and casts nested
//! [`MOST_NESTED_CASES_AND_CASTS`] deep. An operator with such a function is not sent to workers.

use std::collections::HashMap;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, SchemaRef};
use datafusion::common::DFSchema;
use datafusion::common::tree_node::{Transformed, TransformedResult};
use datafusion::logical_expr::execution_props::ExecutionProps;
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ExprSchemable, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    Volatility,
};
use datafusion::physical_expr::{PhysicalExprRef, create_physical_expr};

use crate::algebra::expr::{any_part, as_scalar_subquery, choose, column, may_fail, replace_parts};
use crate::algebra::nesting::{as_variable, nesting_of, variable_for};
use crate::algebra::{ColumnTable, Rel};
use alula_core::error::Result;
use alula_core::kernels::LET;
use alula_core::kernels::nulls::COALESCE;
use alula_core::kernels::short_circuit::{self, Purpose};
use alula_core::runtime::{checkpoint, new_batch};
use alula_core::tree::TreeWalk;

/// DataFusion's work about doubles with each level of `CASE` and casts.
pub const MOST_NESTED_CASES_AND_CASTS: usize = 6;

pub(super) fn seal_node(node: &mut Rel, columns: &ColumnTable, props: &ExecutionProps) -> Result<()> {
    let sealer = Sealer { columns, props };
    for expr in node.exprs_mut().into_iter().filter(|expr| !matches!(expr, Expr::Column(_) | Expr::Literal(..))) {
        *expr = std::mem::take(expr).transform_up(|part| Ok(Transformed::yes(sealer.part(part)?))).data()?;
    }
    Ok(())
}

fn is_case_or_cast(expr: &Expr) -> bool {
    matches!(expr, Expr::Case(_) | Expr::Cast(_))
}

struct Sealer<'a> {
    columns: &'a ColumnTable,
    props: &'a ExecutionProps,
}

impl Sealer<'_> {
    /// Its operands have been through this.
    fn part(&self, expr: Expr) -> Result<Expr> {
        match expr {
            Expr::ScalarFunction(mut call) if LET.is_named(call.name()) => {
                let [name, value, body] = std::array::from_fn(|index| std::mem::take(&mut call.args[index]));
                self.seal(body, name.as_literal().and_then(|name| name.try_as_str()?).map(|name| (name, value)))
            }
            Expr::ScalarFunction(call)
                if COALESCE.is_named(call.name()) && call.args[1..].iter().any(|it| self.may_fail(it)) =>
            {
                self.lazy_coalesce(call.args)
            }
            _ if is_case_or_cast(&expr) && nesting_of(&expr, &is_case_or_cast) >= MOST_NESTED_CASES_AND_CASTS => {
                self.seal(expr, None)
            }
            other => Ok(other),
        }
    }

    /// A call on constants that is still there has failed to be folded.
    fn may_fail(&self, expr: &Expr) -> bool {
        may_fail(expr, self.columns)
            || any_part(expr, |it| matches!(it, Expr::ScalarFunction(_) | Expr::BinaryExpr(_) | Expr::Cast(_)))
    }

    /// In halves, so that many arguments do not nest deeply.
    fn lazy_coalesce(&self, mut arguments: Vec<Expr>) -> Result<Expr> {
        if arguments.len() == 1 {
            return Ok(arguments.remove(0));
        }
        let otherwise = self.lazy_coalesce(arguments.split_off(arguments.len() / 2))?;
        let value = self.lazy_coalesce(arguments)?;
        let variable = variable_for(&value, &value.to_field(self.columns)?.1);
        let body = choose(variable.clone().is_not_null(), variable.clone(), Some(otherwise));
        self.seal(body, as_variable(&variable).map(|name| (name, value)))
    }

    /// `bound` is a variable of the body, with its value.
    fn seal(&self, mut body: Expr, mut bound: Option<(&str, Expr)>) -> Result<Expr> {
        checkpoint::check()?;
        let (mut inputs, mut indices) = (Vec::new(), HashMap::new());
        replace_parts(&mut body, |part| {
            let is_input = matches!(part, Expr::Column(_) | Expr::Placeholder(_)) || as_scalar_subquery(part).is_some();
            let index = is_input.then(|| {
                *indices.entry(part.clone()).or_insert_with(|| {
                    inputs.push(part.clone());
                    inputs.len() - 1
                })
            });
            index.map(|index| column(&index.to_string()))
        });
        let field =
            |(index, input): (usize, &Expr)| Ok(Field::new(index.to_string(), input.get_type(self.columns)?, true));
        let fields: Vec<_> = inputs.iter().enumerate().map(field).collect::<Result<_>>()?;
        let schema = DFSchema::from_unqualified_fields(fields.into(), HashMap::new())?;
        for input in &mut inputs {
            if let Some((_, value)) = bound.take_if(|(name, _)| as_variable(input) == Some(*name)) {
                *input = value;
            }
        }
        let compiled = create_physical_expr(&body, &schema, self.props, &PhysicalPlanningContext::default())?;
        let volatility = if body.is_volatile() { Volatility::Volatile } else { Volatility::Immutable };
        let sealed = Sealed {
            result_type: compiled.data_type(schema.as_arrow())?,
            signature: Signature::user_defined(volatility),
            schema: Arc::clone(schema.inner()),
            compiled,
            body,
        };
        Ok(ScalarUDF::new_from_impl(sealed).call(inputs))
    }
}

#[derive(Debug)]
struct Sealed {
    /// Its columns are named by the indices of the arguments.
    body: Expr,
    compiled: PhysicalExprRef,
    schema: SchemaRef,
    result_type: DataType,
    signature: Signature,
}

impl PartialEq for Sealed {
    fn eq(&self, other: &Self) -> bool {
        (&self.schema, &self.body) == (&other.schema, &other.body)
    }
}

impl Eq for Sealed {}

/// The body is left out, since DataFusion hashes a call again at each level above it.
impl Hash for Sealed {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.result_type.hash(state);
    }
}

impl ScalarUDFImpl for Sealed {
    fn name(&self) -> &str {
        "$compiled"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn coerce_types(&self, arguments: &[DataType]) -> datafusion::error::Result<Vec<DataType>> {
        Ok(arguments.to_vec())
    }

    fn schema_name(&self, _: &[Expr]) -> datafusion::error::Result<String> {
        Ok(self.name().to_owned())
    }

    fn return_type(&self, _: &[DataType]) -> datafusion::error::Result<DataType> {
        Ok(self.result_type.clone())
    }

    fn return_field_from_args(&self, _: ReturnFieldArgs) -> datafusion::error::Result<FieldRef> {
        Ok(Arc::new(Field::new(self.name(), self.result_type.clone(), true)))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> datafusion::error::Result<ColumnarValue> {
        checkpoint::check()?;
        let columns = call.args.into_iter().map(|argument| argument.into_array(call.number_rows));
        let rows = new_batch(&self.schema, columns.collect::<Result<_, _>>()?, call.number_rows)?;
        short_circuit::evaluate(&self.compiled, &rows, Purpose::Value)
    }
}
