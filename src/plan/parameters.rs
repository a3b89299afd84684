//! A statement's parameters. A bound value becomes a literal in the plan, and never part of the text.

use arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::LogicalPlan;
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

/// The type that each parameter's place in the plan suggests; `Null` where it suggests none.
pub(super) fn infer(plan: &LogicalPlan, count: usize) -> Schema {
    let mut types = plan.get_parameter_types().unwrap_or_default();
    let field = |position| {
        let name = format!("${position}");
        let data_type = types.remove(&name).flatten().unwrap_or(DataType::Null);
        Field::new(name, data_type, true)
    };
    Schema::new((1..=count).map(field).collect::<Vec<_>>())
}

/// Values keep their own types and are coerced as literals are. Casting them would turn `n > 1.5` into `n > 1`.
pub(super) fn bind(plan: LogicalPlan, count: usize, values: Vec<ScalarValue>) -> Result<LogicalPlan> {
    if values.len() != count {
        return Err(Error::invalid(format!(
            "the statement has {count} parameters, but {} values were bound",
            values.len()
        )));
    }
    if count == 0 { Ok(plan) } else { Ok(plan.with_param_values(values)?) }
}
