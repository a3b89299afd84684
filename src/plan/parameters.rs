//! A statement's parameters. A bound value becomes a literal in the plan, and never part of the text.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::ScalarValue;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use crate::error::{Error, Result};

const MAX_PARAMETERS: usize = 65_535;

/// Rewrites each `?` as `$1`, `$2`…, and returns how many parameters there are.
pub(super) fn number(tokens: &mut [TokenWithSpan]) -> Result<usize> {
    let (mut unnumbered, mut highest) = (0, 0);
    for TokenWithSpan { token, span } in tokens {
        let Token::Placeholder(name) = token else { continue };
        let position = if name == "?" {
            unnumbered += 1;
            Some(unnumbered)
        } else {
            name[1..].parse().ok().inspect(|position| highest = highest.max(*position))
        };
        let position = position.filter(|position| (1..=MAX_PARAMETERS).contains(position)).ok_or_else(|| {
            Error::invalid(format!("write parameters as ? or as $1 to ${MAX_PARAMETERS}, not as {name}{}", span.start))
        })?;
        *name = format!("${position}");
    }
    if unnumbered > 0 && highest > 0 {
        return Err(Error::invalid("write all parameters as ? or all as $1, $2…"));
    }
    Ok(unnumbered.max(highest))
}

/// From 0, for a name that `number` has given.
pub(super) fn place(name: &str) -> Option<usize> {
    name.get(1..)?.parse::<usize>().ok()?.checked_sub(1)
}

pub(super) fn field(place: usize, data_type: DataType) -> FieldRef {
    Arc::new(Field::new(format!("${}", place + 1), data_type, true))
}

/// Gives each parameter that has no type yet the one that its place in the plan suggests, if any.
pub(super) fn infer(plan: &LogicalPlan, types: &mut [Option<FieldRef>]) {
    let mut note = |expr: &Expr| {
        let (parameter, data_type) = match expr {
            Expr::Placeholder(parameter) => (expr, parameter.field.as_ref().map(|field| field.data_type())),
            Expr::Cast(cast) => (cast.expr.as_ref(), Some(cast.field.data_type())),
            _ => return Ok(TreeNodeRecursion::Continue),
        };
        if let (Expr::Placeholder(parameter), Some(data_type)) = (parameter, data_type.filter(|t| !t.is_null()))
            && let Some(place) = place(&parameter.id).filter(|place| *place < types.len())
        {
            types[place].get_or_insert_with(|| field(place, data_type.clone()));
        }
        Ok(TreeNodeRecursion::Continue)
    };
    // Nothing in it fails.
    let _ = plan.apply_with_subqueries(|node| node.apply_expressions(|expr| expr.apply(&mut note)));
}

pub(super) fn check_count(count: usize, values: &[ScalarValue]) -> Result<()> {
    if values.len() == count {
        return Ok(());
    }
    Err(Error::invalid(format!("the statement has {count} parameters, but {} values were bound", values.len())))
}

/// Values keep their own types and are coerced as literals are. Casting them would turn `n > 1.5` into `n > 1`.
pub(super) fn types_of(values: &[ScalarValue]) -> Vec<Option<FieldRef>> {
    values.iter().enumerate().map(|(place, value)| Some(field(place, value.data_type()))).collect()
}

pub(super) fn bind(plan: LogicalPlan, values: &[ScalarValue]) -> Result<LogicalPlan> {
    if values.is_empty() { Ok(plan) } else { Ok(plan.with_param_values(values.to_vec())?) }
}
