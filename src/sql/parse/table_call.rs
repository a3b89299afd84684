//! The tables in `FROM` that are more than a name: `read_delta('url')`, `t FOR VERSION AS OF 3` and `table_history(t)`.

use datafusion::common::TableReference;
use datafusion::sql::sqlparser::ast::{Expr, FunctionArg, FunctionArgExpr, Ident, ObjectName, Value};

use super::text_options;
use crate::sql::dialect::{TIME_ARGUMENT, VERSION_ARGUMENT};
use crate::sql::{parameter_index, table_reference};
use alula_core::config::{Format, TableOptions};
use alula_core::error::{Error, Result};

pub const READERS: [(&str, Format); 5] = [
    ("read_parquet", Format::Parquet),
    ("read_delta", Format::Delta),
    ("read_iceberg", Format::Iceberg),
    ("read_csv", Format::Csv),
    ("read_json", Format::Json),
];
pub const TABLE_HISTORY: &str = "table_history";

#[derive(Clone)]
pub struct TableCall {
    pub table: CalledTable,
    pub wanted: Wanted,
}

#[derive(Clone)]
pub enum CalledTable {
    Files {
        function: &'static str,
        options: Box<TableOptions>,
        urls: Vec<Argument>,
    },
    /// With `may_be_url`, it is a URL unless a table has that name.
    Named {
        name: TableReference,
        may_be_url: bool,
    },
}

#[derive(Clone)]
pub enum Wanted {
    Latest,
    Version(Argument),
    Time(Argument),
    History,
}

#[derive(Clone)]
pub enum Argument {
    Text(String),
    Parameter(usize),
}

/// Whether a table's name is a string such as `'s3://lake/orders'` or `'orders.parquet'`.
pub(super) fn is_url(name: &ObjectName) -> bool {
    let is_path = |only: &Ident| only.quote_style == Some('\'') && only.value.contains(['/', '.']);
    matches!(&name.0[..], [only] if only.as_ident().is_some_and(is_path))
}

impl TableCall {
    /// Also returns the name that it has unless it is given an alias. `None` for any other function.
    pub(super) fn of(name: &ObjectName, mut arguments: &[FunctionArg]) -> Result<Option<(Self, Ident)>> {
        let mut wanted = Wanted::Latest;
        if let Some((version, others)) = arguments.split_last().and_then(|(last, others)| Some((as_of(last)?, others)))
        {
            (wanted, arguments) = (version, others);
        }
        let is_called = |function: &str| name.to_string().eq_ignore_ascii_case(function);
        let (table, own_name) = if let Some((function, format)) = READERS.into_iter().find(|(it, _)| is_called(it)) {
            (files(function, format, arguments)?, Ident::new(function))
        } else if is_called(TABLE_HISTORY) && matches!(wanted, Wanted::Latest) {
            wanted = Wanted::History;
            let table = only_argument(arguments).and_then(as_name);
            let table = table.ok_or_else(|| Error::invalid("table_history takes a table's name or its quoted URL"))?;
            (named(&table)?, Ident::new(TABLE_HISTORY))
        } else if matches!(wanted, Wanted::Latest) {
            return Ok(None);
        } else if let (Some(last), []) = (name.0.last().and_then(|part| part.as_ident()), arguments) {
            (named(name)?, last.clone())
        } else {
            return Err(Error::invalid(format!("{name}(…) has no versions")));
        };
        Ok(Some((Self { table, wanted }, own_name)))
    }

    /// Then its columns are not known until the statement is run.
    pub fn has_parameters(&self) -> bool {
        let urls = if let CalledTable::Files { urls, .. } = &self.table { &urls[..] } else { &[] };
        let version = if let Wanted::Version(it) | Wanted::Time(it) = &self.wanted { Some(it) } else { None };
        urls.iter().chain(version).any(|argument| matches!(argument, Argument::Parameter(_)))
    }
}

fn files(function: &'static str, format: Format, arguments: &[FunctionArg]) -> Result<CalledTable> {
    let takes_options = matches!(format, Format::Csv | Format::Json);
    let (first, named) = arguments.split_at(if takes_options { arguments.len().min(1) } else { arguments.len() });
    let urls = urls(first).ok_or_else(|| {
        let lists = if matches!(format, Format::Delta | Format::Iceberg) { "" } else { " or a list of them" };
        let options = if takes_options { "then its options" } else { "no options" };
        Error::invalid(format!("{function} takes one quoted URL{lists}, and {options}"))
    })?;
    let options = text_options::options(format, named).map_err(|error| error.about(function))?;
    Ok(CalledTable::Files { function, options: Box::new(options), urls })
}

fn named(name: &ObjectName) -> Result<CalledTable> {
    Ok(CalledTable::Named { name: table_reference(name)?, may_be_url: is_url(name) })
}

fn as_name(expr: &Expr) -> Option<ObjectName> {
    Some(ObjectName::from(match (expr, literal(expr)) {
        (Expr::Identifier(name), _) => vec![name.clone()],
        (Expr::CompoundIdentifier(parts), _) => parts.clone(),
        (_, Some(Value::SingleQuotedString(text))) => vec![Ident::with_quote('\'', text)],
        _ => return None,
    }))
}

/// The argument that the dialect makes of `FOR VERSION AS OF` and its like.
fn as_of(argument: &FunctionArg) -> Option<Wanted> {
    let FunctionArg::Named { name, arg: FunctionArgExpr::Expr(value), .. } = argument else { return None };
    let value = match literal(value)? {
        Value::Number(digits, _) => Argument::Text(digits.clone()),
        _ => text_or_parameter(value)?,
    };
    match name.value.as_str() {
        VERSION_ARGUMENT => Some(Wanted::Version(value)),
        TIME_ARGUMENT => Some(Wanted::Time(value)),
        _ => None,
    }
}

pub(super) fn literal(expr: &Expr) -> Option<&Value> {
    if let Expr::Value(literal) = expr { Some(&literal.value) } else { None }
}

pub(super) fn parameter(expr: &Expr) -> Option<usize> {
    if let Value::Placeholder(name) = literal(expr)? { parameter_index(name) } else { None }
}

fn text_or_parameter(expr: &Expr) -> Option<Argument> {
    match literal(expr)? {
        Value::SingleQuotedString(text) => Some(Argument::Text(text.clone())),
        _ => parameter(expr).map(Argument::Parameter),
    }
}

fn only_argument(arguments: &[FunctionArg]) -> Option<&Expr> {
    if let [FunctionArg::Unnamed(FunctionArgExpr::Expr(argument))] = arguments { Some(argument) } else { None }
}

fn urls(arguments: &[FunctionArg]) -> Option<Vec<Argument>> {
    let argument = only_argument(arguments)?;
    let items = if let Expr::Array(list) = argument { &list.elem[..] } else { std::slice::from_ref(argument) };
    items.iter().map(text_or_parameter).collect::<Option<Vec<_>>>().filter(|urls| !urls.is_empty())
}
