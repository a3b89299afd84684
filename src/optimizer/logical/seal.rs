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
//! It applies to `$let`, to the body of a lambda, to a `$coalesce` with a later argument that can fail, and to `CASE`s
//! and casts nested [`MOST_NESTED_CASES_AND_CASTS`] deep. An operator with such a function is not sent to workers.

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use arrow::array::{ArrayRef, NullArray};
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

use crate::algebra::expr::{any_part, as_scalar_subquery, choose, column, for_each_part, may_fail, replace_parts};
use crate::algebra::nesting::{as_variable, nesting_of, variable_for};
use crate::algebra::{ColumnTable, Rel};
use alula_core::error::Result;
use alula_core::functions::lambdas::{Lambda, REDUCE, TRANSFORM};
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
            Expr::ScalarFunction(call) if TRANSFORM.is_named(call.name()) || REDUCE.is_named(call.name()) => {
                self.lambda(call.args)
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
    fn seal(&self, body: Expr, mut bound: Option<(&str, Expr)>) -> Result<Expr> {
        let (sealed, mut inputs) = self.compile(body, Vec::new())?;
        for input in &mut inputs {
            if let Some((_, value)) = bound.take_if(|(name, _)| as_variable(input) == Some(*name)) {
                *input = value;
            }
        }
        Ok(ScalarUDF::new_from_impl(sealed).call(inputs))
    }

    /// The `arguments` are those of `$transform` or `$reduce`. The call takes the same from the list on, and then what
    /// the body uses of the row.
    fn lambda(&self, mut arguments: Vec<Expr>) -> Result<Expr> {
        let mut operands = arguments.split_off(3);
        let body = std::mem::take(&mut arguments[0]);
        let variable = |name: &Expr| {
            let name = name.as_literal().and_then(|name| name.try_as_str()?);
            let mut found = Expr::default();
            for_each_part(&body, |part| _ = (as_variable(part) == name).then(|| found = part.clone()));
            found
        };
        let variables = arguments[1..].iter().map(variable).collect();
        let (sealed, mut inputs) = self.compile(body, variables)?;
        let application = if operands.len() == 1 { Application::Transform } else { Application::Reduce };
        operands.extend(inputs.drain(2..));
        Ok(ScalarUDF::new_from_impl(Sealed { application, ..sealed }).call(operands))
    }

    /// Also returns what the body's columns stand for, which starts with these `inputs`.
    fn compile(&self, mut body: Expr, mut inputs: Vec<Expr>) -> Result<(Sealed, Vec<Expr>)> {
        checkpoint::check()?;
        let mut indices: HashMap<_, _> = inputs.iter().cloned().zip(0..).collect();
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
        let compiled = create_physical_expr(&body, &schema, self.props, &PhysicalPlanningContext::default())?;
        let volatility = if body.is_volatile() { Volatility::Volatile } else { Volatility::Immutable };
        let sealed = Sealed {
            result_type: compiled.data_type(schema.as_arrow())?,
            signature: Signature::user_defined(volatility),
            schema: Arc::clone(schema.inner()),
            compiled,
            digest: BuildHasherDefault::<DefaultHasher>::default().hash_one((&body, schema.fields())),
            body,
            application: Application::Once,
        };
        Ok((sealed, inputs))
    }
}

/// For what the body is evaluated.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Application {
    Once,
    Transform,
    Reduce,
}

#[derive(Debug)]
struct Sealed {
    application: Application,
    /// Its columns are named by the indices of the arguments.
    body: Expr,
    /// Of the body, made once, since DataFusion hashes a call again at each level above it.
    digest: u64,
    compiled: PhysicalExprRef,
    schema: SchemaRef,
    /// Of the body.
    result_type: DataType,
    signature: Signature,
}

impl Sealed {
    fn call_type(&self) -> DataType {
        let of_body = self.result_type.clone();
        if self.application == Application::Transform { DataType::new_list(of_body, true) } else { of_body }
    }

    fn evaluate(&self, mut columns: Vec<ArrayRef>, rows: usize) -> Result<ColumnarValue> {
        // A variable that the body does not use has no type.
        for (column, field) in columns.iter_mut().zip(self.schema.fields()) {
            if field.data_type().is_null() {
                *column = Arc::new(NullArray::new(rows));
            }
        }
        Ok(short_circuit::evaluate(&self.compiled, &new_batch(&self.schema, columns, rows)?, Purpose::Value)?)
    }
}

impl PartialEq for Sealed {
    fn eq(&self, other: &Self) -> bool {
        (self.application, &self.schema, &self.body) == (other.application, &other.schema, &other.body)
    }
}

impl Eq for Sealed {}

/// DataFusion takes two calls for the same if their names, arguments and hashes are equal.
impl Hash for Sealed {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.digest.hash(state);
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
        Ok(self.call_type())
    }

    fn return_field_from_args(&self, _: ReturnFieldArgs) -> datafusion::error::Result<FieldRef> {
        Ok(Arc::new(Field::new(self.name(), self.call_type(), true)))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> datafusion::error::Result<ColumnarValue> {
        checkpoint::check()?;
        let columns = call.args.into_iter().map(|argument| argument.into_array(call.number_rows));
        let columns: Vec<_> = columns.collect::<Result<_, _>>()?;
        let evaluate = |columns: Vec<ArrayRef>| {
            let items = columns[0].len();
            Ok(self.evaluate(columns, items)?.into_array(items)?)
        };
        let lambda = |captured| Lambda { captured, result_type: &self.result_type, evaluate: &evaluate };
        Ok(match self.application {
            Application::Once => self.evaluate(columns, call.number_rows)?,
            Application::Transform => lambda(&columns[1..]).transform(&columns[0])?.into(),
            Application::Reduce => lambda(&columns[2..]).reduce(&columns[0], &columns[1])?.into(),
        })
    }
}
