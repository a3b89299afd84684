//! `ASOF JOIN`: parts its conditions into the keys and the one comparison of times.

use datafusion::logical_expr::{Expr, ExprSchemable, Operator};

use super::Binder;
use super::error::{Result, invalid, unsupported};
use crate::algebra::expr::as_comparison;
use crate::algebra::{AsofJoin, Join, JoinKind, Rel};

impl Binder<'_> {
    pub(super) fn asof_join(&mut self, join: Join, conditions: Vec<Expr>) -> Result<Rel> {
        if join.kind == JoinKind::Full || join.is_dependent {
            return Err(unsupported("this kind of ASOF JOIN", "write ASOF JOIN or ASOF LEFT JOIN, without LATERAL"));
        }
        let on_right = join.right.output_set();
        let (mut keys, mut times, mut has_values) = (Vec::new(), Vec::new(), Vec::new());
        for condition in &conditions {
            let comparison = as_comparison(condition, |id| on_right.contains(id));
            let comparison =
                comparison.filter(|_| !self.deferrals.is_waiting_in(condition)).ok_or_else(wrong_conditions)?;
            let operands = [comparison.left.clone(), comparison.right.clone()];
            let [left_type, right_type] = [operands[0].get_type(&self.columns)?, operands[1].get_type(&self.columns)?];
            if !left_type.equals_datatype(&right_type) {
                return Err(unsupported("ASOF JOIN on operands of two types", "cast one to the type of the other"));
            }
            if comparison.operator != Operator::IsNotDistinctFrom {
                has_values.push(comparison.right.clone().is_not_null());
            }
            match comparison.operator {
                Operator::Eq | Operator::IsNotDistinctFrom => keys.push(operands),
                Operator::NotEq => return Err(wrong_conditions()),
                operator => times.push((operands, operator)),
            }
        }
        let Ok([(times, operator)]) = <[_; 1]>::try_from(times) else { return Err(wrong_conditions()) };
        // A row has a nearest partner if it has any.
        if !join.kind.gives_right_columns() {
            return Ok(Rel::Join(Join { conditions, ..join }));
        }
        let is_outer = join.kind == JoinKind::Left;
        if is_outer {
            self.columns.pad(&join.right);
        }
        let right = Box::new(join.right.filter(has_values));
        Ok(Rel::Asof(AsofJoin { left: join.left, right, keys, times: Box::new(times), operator, is_outer }))
    }
}

fn wrong_conditions() -> super::BindError {
    invalid("ASOF JOIN needs one of >=, >, <= and < between its sides, and may have = between them, joined by AND")
}
