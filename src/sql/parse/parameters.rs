//! A statement's parameters. A bound value becomes a literal in the plan, and never part of the text.

use datafusion::common::ScalarValue;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use alula_core::error::{Error, Result};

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

pub fn check_count(count: usize, values: &[ScalarValue]) -> Result<()> {
    if values.len() == count {
        return Ok(());
    }
    Err(Error::invalid(format!("the statement has {count} parameters, but {} values were bound", values.len())))
}
