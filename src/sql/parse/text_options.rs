//! The named arguments of `read_csv` and `read_json`. They have DuckDB's names, and may be written with `=>`, `:=` or `=`.

use datafusion::sql::sqlparser::ast::{BinaryOperator, Expr, FunctionArg, FunctionArgExpr, Ident, Value};

use super::table_call::literal;
use crate::catalog::declared_schema;
use alula_core::config::{Format, TableOptions};
use alula_core::error::{Error, Result, suggest};
use alula_core::messages::schema_bytes;

const OF_BOTH: [&str; 4] = ["columns", "types", "encoding", "ignore_errors"];
const OF_CSV: [&str; 8] =
    ["delim", "sep", "header", "skip", "decimal_separator", "dateformat", "nullstr", "all_varchar"];

pub(super) fn options(format: Format, arguments: &[FunctionArg]) -> Result<TableOptions> {
    let mut options = TableOptions { format: Some(format), ..TableOptions::default() };
    let known = [&OF_BOTH[..], if format == Format::Csv { &OF_CSV } else { &[] }].concat();
    for argument in arguments {
        let (name, value) = as_named(argument).ok_or_else(|| Error::invalid("write an option as name => value"))?;
        let name = name.value.to_lowercase();
        if !known.contains(&name.as_str()) {
            return Err(Error::invalid(format!("unknown option '{name}'{}", suggest(&name, &known))));
        }
        set(&mut options, &name, value).map_err(|error| error.about(&name))?;
    }
    if options.columns.is_some() && options.text.types.is_some() {
        return Err(Error::invalid("give columns or types, but not both"));
    }
    Ok(options)
}

fn as_named(argument: &FunctionArg) -> Option<(&Ident, &Expr)> {
    match argument {
        FunctionArg::Named { name, arg: FunctionArgExpr::Expr(value), .. } => Some((name, value)),
        FunctionArg::Unnamed(FunctionArgExpr::Expr(Expr::BinaryOp { left, op: BinaryOperator::Eq, right })) => {
            if let Expr::Identifier(name) = &**left {
                Some((name, right))
            } else {
                None
            }
        }
        _ => None,
    }
}

fn set(options: &mut TableOptions, name: &str, value: &Expr) -> Result<()> {
    let expected = |what: &str| Error::invalid(format!("expected {what}"));
    let flag =
        || if let Some(Value::Boolean(flag)) = literal(value) { Ok(*flag) } else { Err(expected("true or false")) };
    let string = || as_string(value).ok_or_else(|| expected("a quoted string"));
    let text = &mut options.text;
    match name {
        "columns" => options.columns = Some(columns(value)?),
        "types" => text.types = Some(schema_bytes(&*declared_schema(&columns(value)?)?)?),
        "encoding" => text.encoding = Some(string()?.to_owned()),
        "ignore_errors" => text.ignores_errors = flag()?,
        "header" => text.header = Some(flag()?),
        "all_varchar" => text.is_all_text = flag()?,
        "nullstr" => text.null = Some(string()?.to_owned()),
        "skip" => {
            let lines = if let Some(Value::Number(digits, _)) = literal(value) { digits.parse().ok() } else { None };
            text.skip = Some(lines.ok_or_else(|| expected("a number of lines"))?);
        }
        "decimal_separator" => {
            let position = [".", ","].iter().position(|mark| as_string(value) == Some(mark));
            text.has_decimal_comma = Some(position.ok_or_else(|| expected("'.' or ','"))? == 1);
        }
        "dateformat" => match string()?.split(['/', '-', '.']).collect::<Vec<_>>()[..] {
            ["%d", "%m", "%Y"] => text.is_month_first = Some(false),
            ["%m", "%d", "%Y"] if !string()?.contains('.') => text.is_month_first = Some(true),
            ["%Y", "%m", "%d"] => {}
            _ => return Err(expected("'%d/%m/%Y' or '%m/%d/%Y'; read any other as text, and use to_date")),
        },
        _ => match string()?.replace("\\t", "\t").as_bytes() {
            [byte] if !b"\"\r\n".contains(byte) => text.delimiter = Some((*byte).into()),
            _ => return Err(expected("one ASCII character, other than a quote or a line's end")),
        },
    }
    Ok(())
}

fn as_string(value: &Expr) -> Option<&str> {
    if let Value::SingleQuotedString(text) = literal(value)? { Some(text) } else { None }
}

/// `{'id': 'BIGINT', …}`, as the columns of `CREATE TABLE`.
fn columns(value: &Expr) -> Result<Vec<String>> {
    let columns = match value {
        Expr::Dictionary(fields) if !fields.is_empty() => {
            let column = |field: &datafusion::sql::sqlparser::ast::DictionaryField| {
                Some(format!("\"{}\" {}", field.key.value.replace('"', "\"\""), as_string(&field.value)?))
            };
            fields.iter().map(column).collect()
        }
        _ => None,
    };
    columns.ok_or_else(|| Error::invalid("expected names and types, as in {'id': 'BIGINT', 'name': 'VARCHAR'}"))
}
