//! Dates and times of different types that meet, where DataFusion refuses them or loses the time zone.

use arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::DFSchema;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::functions::datetime::expr_fn::to_local_time;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult, RawBinaryExpr};
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, Operator, cast};
use datafusion::optimizer::AnalyzerRule;
use datafusion::sql::sqlparser::ast::BinaryOperator;

use crate::catalog::DEFAULT_TIME_ZONE;
use crate::runtime::checkpoint;

#[derive(Debug)]
pub(super) struct AlignTimes;

impl AnalyzerRule for AlignTimes {
    fn name(&self) -> &str {
        "align_times"
    }

    fn analyze(&self, plan: LogicalPlan, config: &ConfigOptions) -> Result<LogicalPlan> {
        let has_zone = config.execution.time_zone.as_ref().is_some_and(|zone| zone != DEFAULT_TIME_ZONE);
        plan.transform_up_with_subqueries(|plan| {
            checkpoint::check()?;
            let (names, inputs) = (NamePreserver::new(&plan), merge_schema(&plan.inputs()));
            plan.map_expressions(|expr| {
                let name = names.save(&expr);
                let expr = expr.transform_up(|part| Ok(in_expr(part, &inputs, has_zone)))?;
                Ok(if expr.transformed { expr.update_data(|expr| name.restore(expr)) } else { expr })
            })
        })
        .data()
    }
}

/// A comparison in a `SELECT` list is refused before any rule runs.
impl ExprPlanner for AlignTimes {
    fn plan_binary_op(&self, mut expr: RawBinaryExpr, schema: &DFSchema) -> Result<PlannerResult<RawBinaryExpr>> {
        use BinaryOperator::*;
        let is_time = |operand: &Expr| operand.get_type(schema).is_ok_and(|found| is_time(&found));
        if matches!(expr.op, Eq | NotEq | Lt | LtEq | Gt | GtEq) && is_time(&expr.right) && is_time(&expr.left) {
            align(vec![&mut expr.left, &mut expr.right], schema);
        }
        Ok(PlannerResult::Original(expr))
    }
}

fn in_expr(mut expr: Expr, inputs: &DFSchema, has_zone: bool) -> Transformed<Expr> {
    use Operator::*;
    let changed = match &mut expr {
        Expr::BinaryExpr(binary)
            if matches!(binary.op, Eq | NotEq | Lt | LtEq | Gt | GtEq | IsDistinctFrom | IsNotDistinctFrom) =>
        {
            align(vec![&mut binary.left, &mut binary.right], inputs)
        }
        Expr::Between(between) => align(vec![&mut between.expr, &mut between.low, &mut between.high], inputs),
        Expr::InList(list) => align(list.list.iter_mut().chain([&mut *list.expr]).collect(), inputs),
        // Arrow's cast would give the time in UTC.
        Expr::Cast(to)
            if has_zone
                && matches!(to.field.data_type(), DataType::Timestamp(_, None))
                && matches!(to.expr.get_type(inputs), Ok(DataType::Timestamp(_, Some(_)))) =>
        {
            *to.expr = to_local_time(vec![std::mem::take(&mut *to.expr)]);
            true
        }
        _ => false,
    };
    Transformed::new_transformed(expr, changed)
}

fn is_time(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Time32(_) | DataType::Time64(_))
}

/// A date becomes midnight in the zone of the timestamp that it meets, and times of day get one unit.
fn align(operands: Vec<&mut Expr>, inputs: &DFSchema) -> bool {
    let types: Vec<_> = operands.iter().map(|operand| operand.get_type(inputs).unwrap_or(DataType::Null)).collect();
    let timestamp = types.iter().find(|data_type| matches!(data_type, DataType::Timestamp(..)));
    let first_time = types.iter().find(|data_type| is_time(data_type));
    let are_mixed = types.iter().any(|data_type| is_time(data_type) && Some(data_type) != first_time);
    let mut has_changed = false;
    for (operand, data_type) in operands.into_iter().zip(&types) {
        let wanted = match data_type {
            DataType::Date32 | DataType::Date64 => timestamp.cloned(),
            time => (are_mixed && is_time(time)).then_some(DataType::Time64(TimeUnit::Nanosecond)),
        };
        if let Some(wanted) = wanted.filter(|wanted| wanted != data_type) {
            (*operand, has_changed) = (cast(std::mem::take(operand), wanted), true);
        }
    }
    has_changed
}
