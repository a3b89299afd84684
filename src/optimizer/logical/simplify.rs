//! Folds constants and simplifies expressions, with DataFusion's simplifier.
//!
//! This is not optional: some functions, such as `now` and `coalesce`, exist only as what they are simplified to.

use std::sync::Arc;

use datafusion::execution::SessionState;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{Expr, ExprSchemable, cast};
use datafusion::optimizer::simplify_expressions::ExprSimplifier;

use crate::algebra::{ColumnTable, Join, Rel, expr};
use crate::error::Result;
use crate::runtime::checkpoint;

pub(super) struct Simplifier<'a> {
    state: &'a SessionState,
}

/// For an expression that uses no column.
pub fn simplified_constant(expr: Expr, state: &SessionState) -> Result<Expr> {
    Simplifier::new(state).simplify(expr, &ColumnTable::default())
}

impl<'a> Simplifier<'a> {
    pub fn new(state: &'a SessionState) -> Self {
        Self { state }
    }

    pub fn simplify(&self, expr: Expr, columns: &ColumnTable) -> Result<Expr> {
        if matches!(expr, Expr::Column(_) | Expr::Literal(..)) {
            return Ok(expr);
        }
        let context = SimplifyContext::builder()
            .with_schema(Arc::new(columns.schema_for(&expr)?))
            .with_config_options(Arc::clone(self.state.config_options()))
            .with_query_execution_start_time(self.state.execution_props().query_execution_start_time);
        let data_type = expr.get_type(columns)?;
        let simplified = ExprSimplifier::new(context.build()).simplify(expr)?;
        // Folding swallows errors, that of a stopped query among them.
        checkpoint::check()?;
        let is_call = matches!(simplified, Expr::AggregateFunction(_) | Expr::WindowFunction(_));
        Ok(if is_call || simplified.get_type(columns)? == data_type { simplified } else { cast(simplified, data_type) })
    }

    pub fn simplify_node(&self, node: &mut Rel, columns: &ColumnTable) -> Result<()> {
        for expr in node.exprs_mut() {
            *expr = self.simplify(std::mem::take(expr), columns)?;
        }
        let split = |conditions: &mut Vec<Expr>| *conditions = conditions.drain(..).flat_map(expr::conjuncts).collect();
        match node {
            Rel::Filter { input, conditions } => {
                split(conditions);
                *node = input.take().filter(std::mem::take(conditions));
            }
            Rel::Join(Join { conditions, comparison, .. }) => [conditions, comparison].into_iter().for_each(split),
            Rel::Limit { fetch: Some(0), .. } => *node = node.emptied(),
            _ => {}
        }
        Ok(())
    }
}
