//! Dates and times of different types that meet, where DataFusion refuses them or loses the time zone.

use std::sync::Arc;

use arrow::datatypes::{DataType, TimeUnit};
use datafusion::functions::datetime::expr_fn::to_local_time;
use datafusion::logical_expr::{Expr, Operator, cast};

use super::Binder;
use super::floats::type_of;
use crate::catalog::DEFAULT_TIME_ZONE;

impl Binder<'_> {
    pub(super) fn time_zone(&self) -> Arc<str> {
        self.session.time_zone.clone().unwrap_or_else(|| DEFAULT_TIME_ZONE.into())
    }

    pub(super) fn has_own_time_zone(&self) -> bool {
        self.session.time_zone.as_deref().is_some_and(|zone| zone != DEFAULT_TIME_ZONE)
    }
}

/// Casts the operands of one node.
pub(super) fn align_times(expr: &mut Expr, has_zone: bool) {
    use Operator::*;
    match expr {
        Expr::BinaryExpr(binary)
            if matches!(binary.op, Eq | NotEq | Lt | LtEq | Gt | GtEq | IsDistinctFrom | IsNotDistinctFrom) =>
        {
            align(vec![&mut binary.left, &mut binary.right]);
        }
        Expr::Between(between) => align(vec![&mut between.expr, &mut between.low, &mut between.high]),
        Expr::InList(list) => align(list.list.iter_mut().chain([&mut *list.expr]).collect()),
        // Arrow's cast would give the time in UTC.
        Expr::Cast(to)
            if has_zone
                && matches!(to.field.data_type(), DataType::Timestamp(_, None))
                && matches!(type_of(&to.expr), DataType::Timestamp(_, Some(_))) =>
        {
            *to.expr = to_local_time(vec![std::mem::take(&mut *to.expr)]);
        }
        _ => {}
    }
}

fn is_time(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Time32(_) | DataType::Time64(_))
}

/// A date becomes midnight in the zone of the timestamp that it meets, and times of day get one unit.
fn align(operands: Vec<&mut Expr>) {
    let types: Vec<_> = operands.iter().map(|operand| type_of(operand)).collect();
    let timestamp = types.iter().find(|data_type| matches!(data_type, DataType::Timestamp(..)));
    let first_time = types.iter().find(|data_type| is_time(data_type));
    let are_mixed = types.iter().any(|data_type| is_time(data_type) && Some(data_type) != first_time);
    for (operand, data_type) in operands.into_iter().zip(&types) {
        let wanted = match data_type {
            DataType::Date32 | DataType::Date64 => timestamp.cloned(),
            time => (are_mixed && is_time(time)).then_some(DataType::Time64(TimeUnit::Nanosecond)),
        };
        if let Some(wanted) = wanted.filter(|wanted| wanted != data_type) {
            *operand = cast(std::mem::take(operand), wanted);
        }
    }
}
