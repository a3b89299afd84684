//! Keeps the work on an expression in proportion to its size, however deeply it nests.
//!
//! An operand that is needed twice would double at each level, so a large one is bound to a variable by `$let`.
//!
//! DataFusion types a `CASE` by going through its operands twice, and so takes exponential time where they nest. It
//! does not look into a `TRY_CAST` for that. So one that changes nothing shields every few levels.
//!
//! `optimizer::logical::seal` makes both runnable.

use std::hash::{DefaultHasher, Hash, Hasher};

use arrow::datatypes::FieldRef;
use datafusion::common::ExprSchema;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::logical_expr::expr::Placeholder;
use datafusion::logical_expr::{Case, Expr, ExprSchemable, lit, try_cast};

use alula_core::kernels::LET;
use alula_core::tree::TreeWalk;

/// A rule may copy an operand of so many parts.
pub const MOST_COPIED_PARTS: usize = 32;
const UNSHIELDED_CASES: usize = 3;
const VARIABLE_PREFIX: &str = "let:";

/// Stands for the value. The same text gets the same variables, as `GROUP BY` needs.
pub fn variable_for(value: &Expr, field: &FieldRef) -> Expr {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    Expr::Placeholder(Placeholder::new_with_field(
        format!("{VARIABLE_PREFIX}{:x}", hasher.finish()),
        Some(field.clone()),
    ))
}

/// A lambda's parameter at a `position`, within so many other lambdas.
pub fn lambda_variable(depth: usize, position: usize, field: &FieldRef) -> Expr {
    Expr::Placeholder(Placeholder::new_with_field(format!("{VARIABLE_PREFIX}{depth}.{position}"), Some(field.clone())))
}

pub fn as_variable(expr: &Expr) -> Option<&str> {
    if let Expr::Placeholder(it) = expr {
        Some(it.id.as_str()).filter(|id| id.starts_with(VARIABLE_PREFIX))
    } else {
        None
    }
}

/// The `body`, with the `value` evaluated once for all uses of its `variable`.
pub fn let_in(variable: &Expr, value: Expr, body: Expr) -> Expr {
    LET.call([lit(as_variable(variable).unwrap_or_default()), value, body])
}

/// The most parts that are `counted` on one path down the expression.
pub fn nesting_of(expr: &Expr, counted: &impl Fn(&Expr) -> bool) -> usize {
    deepest_operand(expr, |operand| nesting_of(operand, counted)) + usize::from(counted(expr))
}

fn deepest_operand(expr: &Expr, depth_of: impl Fn(&Expr) -> usize) -> usize {
    let mut deepest = 0;
    // The closure never fails.
    let _ = expr.apply_children(|operand| {
        deepest = deepest.max(depth_of(operand));
        Ok(TreeNodeRecursion::Continue)
    });
    deepest
}

/// A `TRY_CAST` is a shield only as an operand of a `CASE`.
fn unshielded_cases(expr: &Expr) -> usize {
    match expr {
        Expr::Case(_) => 1 + deepest_operand(expr, unshielded_cases_in_operand),
        _ => deepest_operand(expr, unshielded_cases),
    }
}

fn unshielded_cases_in_operand(operand: &Expr) -> usize {
    if matches!(operand, Expr::TryCast(_)) { 0 } else { unshielded_cases(operand) }
}

/// Shields the operands that need it. Those must have been through this.
pub fn shield_operands(case: &mut Case, columns: &dyn ExprSchema) {
    let branches = case.when_then_expr.iter_mut().flat_map(|(when, then)| [when, then]);
    for operand in branches.chain(&mut case.expr).chain(&mut case.else_expr) {
        if unshielded_cases_in_operand(operand) >= UNSHIELDED_CASES
            && let Ok(data_type) = operand.get_type(columns)
        {
            **operand = try_cast(std::mem::take(operand), data_type);
        }
    }
}

/// The operand, if it is behind a shield.
pub fn without_shield(expr: Expr, columns: &dyn ExprSchema) -> Expr {
    match expr {
        Expr::TryCast(cast) if cast.expr.get_type(columns).is_ok_and(|it| it == *cast.field.data_type()) => *cast.expr,
        other => other,
    }
}

/// Whether it is a parameter that has no value yet.
pub fn is_parameter(expr: &Expr) -> bool {
    matches!(expr, Expr::Placeholder(_)) && as_variable(expr).is_none()
}
