//! `SIMILAR TO` as the regular expression that it stands for. DataFusion would take its pattern for one as it is.

use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr, Like, Operator, binary_expr, lit};

use crate::error::{ErrorKind, Result};

pub(super) fn as_regex_match(similar: Like) -> Result<Expr> {
    let mut pattern = similar.pattern.as_ref();
    while let Expr::Cast(cast) = pattern {
        pattern = &cast.expr;
    }
    let Some(text) =
        pattern.as_literal().and_then(|value| if value.is_null() { Some(None) } else { value.try_as_str() })
    else {
        return Err(ErrorKind::Unsupported.because("SIMILAR TO needs a literal pattern; use ~ for one that varies"));
    };
    let regex = ScalarValue::Utf8(text.map(|text| translate(text, similar.escape_char.unwrap_or('\\'))));
    let text = datafusion::logical_expr::cast(*similar.expr, arrow::datatypes::DataType::Utf8);
    Ok(binary_expr(text, if similar.negated { Operator::RegexNotMatch } else { Operator::RegexMatch }, lit(regex)))
}

fn translate(pattern: &str, escape: char) -> String {
    let (mut regex, mut characters, mut in_class) = (String::new(), pattern.chars(), false);
    let exactly = |c: char| format!("\\x{{{:x}}}", u32::from(c));
    while let Some(c) = characters.next() {
        match c {
            _ if c == escape => regex += &exactly(characters.next().unwrap_or(c)),
            '%' if !in_class => regex += ".*",
            '_' if !in_class => regex.push('.'),
            '.' | '^' | '$' if !in_class => regex += &exactly(c),
            '\\' => regex += &exactly(c),
            _ => {
                in_class = (in_class || c == '[') && c != ']';
                regex.push(c);
            }
        }
    }
    format!("(?s)^(?:{regex})$")
}
