//! A decimal becomes a float where it meets one, and in a division, as in DuckDB.
//!
//! DataFusion would make the float a `DECIMAL(30, 15)`, so that `ratio > 0.5` fails on NaN and takes 1e-20 for zero.
//! And it would cut `1.0 / 300000` off after five places, at zero.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::DFSchema;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::logical_expr::expr_rewriter::{NamePreserver, coerce_plan_expr_for_schema};
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, Operator, Union, cast};
use datafusion::optimizer::AnalyzerRule;

use crate::runtime::checkpoint;

#[derive(Debug)]
pub(super) struct PreferFloats;

impl AnalyzerRule for PreferFloats {
    fn name(&self) -> &str {
        "prefer_floats"
    }

    fn analyze(&self, plan: LogicalPlan, _config: &ConfigOptions) -> Result<LogicalPlan> {
        let mut has_changed = false;
        plan.transform_up_with_subqueries(|plan| {
            checkpoint::check()?;
            let (names, inputs) = (NamePreserver::new(&plan), merge_schema(&plan.inputs()));
            let rewritten = match plan {
                LogicalPlan::Union(union) => in_union(union)?,
                plan => plan.map_expressions(|expr| {
                    let name = names.save(&expr);
                    let expr = expr.transform_up(|part| in_expr(part, &inputs))?;
                    Ok(if expr.transformed { expr.update_data(|expr| name.restore(expr)) } else { expr })
                })?,
            };
            // A column whose type has changed changes the schemas above it.
            has_changed |= rewritten.transformed;
            if has_changed { rewritten.map_data(LogicalPlan::recompute_schema) } else { Ok(rewritten) }
        })
        .data()
    }
}

/// The widest float among `types` and the items of their lists, if there is one.
fn float_among<'a>(types: impl Iterator<Item = &'a DataType>) -> Option<DataType> {
    let items = types.map(|data_type| if let DataType::List(item) = data_type { item.data_type() } else { data_type });
    items.filter(|data_type| data_type.is_floating()).max_by_key(|data_type| data_type.primitive_width()).cloned()
}

fn in_expr(mut expr: Expr, inputs: &DFSchema) -> Result<Transformed<Expr>> {
    checkpoint::check()?;
    let changed = match &mut expr {
        Expr::BinaryExpr(binary) if binary.op == Operator::Divide => {
            let mut operands = [&mut binary.left, &mut binary.right];
            let has_decimal =
                operands.iter().any(|operand| operand.get_type(inputs).is_ok_and(|found| found.is_decimal()));
            for operand in operands.iter_mut().filter(|_| has_decimal) {
                if operand.get_type(inputs).is_ok_and(|found| found.is_numeric()) {
                    ***operand = cast(std::mem::take(&mut ***operand), DataType::Float64);
                }
            }
            has_decimal
        }
        Expr::BinaryExpr(binary) if !binary.op.is_logic_operator() => {
            unify(vec![&mut binary.left, &mut binary.right], inputs)
        }
        Expr::Between(between) => unify(vec![&mut between.expr, &mut between.low, &mut between.high], inputs),
        Expr::InList(list) => unify(list.list.iter_mut().chain([&mut *list.expr]).collect(), inputs),
        Expr::ScalarFunction(call) => unify(call.args.iter_mut().collect(), inputs),
        Expr::Case(case) => {
            let (tests, results): (Vec<_>, Vec<_>) =
                case.when_then_expr.iter_mut().map(|(test, result)| (&mut **test, &mut **result)).unzip();
            let in_tests = case
                .expr
                .as_deref_mut()
                .is_some_and(|subject| unify(tests.into_iter().chain([subject]).collect(), inputs));
            // Until it is coerced, a CASE has its first result's type, so integers must become floats too.
            let results = results.into_iter().chain(case.else_expr.as_deref_mut()).collect();
            in_tests | convert(results, inputs, |data_type| data_type.is_decimal() || data_type.is_integer())
        }
        Expr::InSubquery(test) => {
            let subquery = &mut test.subquery.subquery;
            let types =
                [test.expr.get_type(inputs).unwrap_or(DataType::Null), subquery.schema().field(0).data_type().clone()];
            match float_among(types.iter()) {
                Some(float) if types[0].is_decimal() => *test.expr = cast(std::mem::take(&mut *test.expr), float),
                Some(float) if types[1].is_decimal() => *subquery = with_floats(subquery, &[Some(float)])?,
                _ => return Ok(Transformed::no(expr)),
            }
            true
        }
        _ => false,
    };
    Ok(Transformed::new_transformed(expr, changed))
}

fn unify(operands: Vec<&mut Expr>, inputs: &DFSchema) -> bool {
    convert(operands, inputs, DataType::is_decimal)
}

/// If any operand is a float, casts those of the types that `gives_way` names. Returns whether any was.
fn convert(operands: Vec<&mut Expr>, inputs: &DFSchema, gives_way: fn(&DataType) -> bool) -> bool {
    let types: Vec<_> = operands.iter().map(|operand| operand.get_type(inputs).unwrap_or(DataType::Null)).collect();
    let Some(float) = float_among(types.iter()) else {
        return false;
    };
    for (operand, _) in operands.into_iter().zip(&types).filter(|(_, data_type)| gives_way(data_type)) {
        *operand = cast(std::mem::take(operand), float.clone());
    }
    types.iter().any(gives_way)
}

fn in_union(union: Union) -> Result<Transformed<LogicalPlan>> {
    let float_for = |column| {
        let types = || union.inputs.iter().map(|input| input.schema().field(column).data_type());
        let is_mixed = types().all(DataType::is_numeric) && !types().all(DataType::is_floating);
        float_among(types()).filter(|_| is_mixed).map(|_| DataType::Float64)
    };
    let floats: Vec<_> = (0..union.schema.fields().len()).map(float_for).collect();
    if floats.iter().all(Option::is_none) {
        return Ok(Transformed::no(LogicalPlan::Union(union)));
    }
    let inputs = union.inputs.iter().map(|input| with_floats(input, &floats)).collect::<Result<_>>()?;
    Ok(Transformed::yes(LogicalPlan::Union(Union { inputs, schema: Arc::new(retyped(&union.schema, &floats)?) })))
}

fn with_floats(plan: &LogicalPlan, floats: &[Option<DataType>]) -> Result<Arc<LogicalPlan>> {
    Ok(Arc::new(coerce_plan_expr_for_schema(plan.clone(), &retyped(plan.schema(), floats)?)?))
}

fn retyped(schema: &DFSchema, types: &[Option<DataType>]) -> Result<DFSchema> {
    let fields = schema.iter().zip(types).map(|((table, field), data_type)| {
        let data_type = data_type.as_ref().unwrap_or(field.data_type()).clone();
        (table.cloned(), Arc::new(field.as_ref().clone().with_data_type(data_type)))
    });
    DFSchema::new_with_metadata(fields.collect(), schema.metadata().clone())
}
