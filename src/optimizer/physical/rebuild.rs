//! What the rules that rebuild a physical plan share.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult};
use datafusion::error::Result;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::{Column, LambdaExpr};
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;

use alula_core::runtime::checkpoint;
use alula_core::tree::{Plan, TreeWalk};

/// `change` is given each input with its position.
pub fn map_inputs(plan: &Plan, mut change: impl FnMut(usize, &Plan) -> Result<Plan>) -> Result<Plan> {
    checkpoint::check()?;
    let inputs = plan.children().into_iter().enumerate().map(|(index, input)| change(index, input));
    let inputs = inputs.collect::<Result<_>>()?;
    checkpoint::check()?;
    replace_children_if_necessary(Arc::clone(plan), inputs)
}

/// Replaces each column by what `replacement` gives for its index.
pub fn map_columns(expr: &PhysicalExprRef, replacement: impl Fn(usize) -> PhysicalExprRef) -> Result<PhysicalExprRef> {
    let replace = |part: PhysicalExprRef| match part.downcast_ref::<Column>() {
        Some(column) => Ok(Transformed::yes(replacement(column.index()))),
        None => Ok(Transformed::no(part)),
    };
    Arc::clone(expr).transform_up(replace).data()
}

/// Whether it gives the same wherever it is evaluated. A lambda numbers its variables after its input's columns.
pub fn is_movable(expr: &PhysicalExprRef) -> bool {
    !is_volatile(expr) && !expr.exists(|part| Ok(part.is::<LambdaExpr>())).unwrap_or(true)
}
