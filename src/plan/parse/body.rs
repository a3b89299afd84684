//! A statement that gives rows, with all that must be known of it before its tables are opened.

use std::ops::ControlFlow;

use datafusion::common::TableReference;
use datafusion::sql::parser::{DFParserBuilder, Statement};
use datafusion::sql::resolve::resolve_table_references;
use datafusion::sql::sqlparser::ast::{
    self, DataType, Expr, FunctionArg, FunctionArgExpr, Ident, ObjectName, SetExpr, TableAlias, TableFactor, Value,
    VisitMut, VisitorMut,
};
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use super::balance::balance_chains;
use super::{limits, read_only};
use crate::error::{Error, Result};
use crate::plan::{names, parameters};
use crate::runtime::checkpoint;
use crate::scan::Wildcard;

const READ_PARQUET: &str = "read_parquet";
/// The whole years that a timestamp in nanoseconds can hold.
const NANOSECOND_YEARS: std::ops::Range<u32> = 1678..2262;

#[derive(Clone)]
pub(in crate::plan) struct Body {
    pub statement: Box<Statement>,
    pub wildcard: Wildcard,
    pub tables: Vec<TableReference>,
    /// Each call of `read_parquet`, by the name that has taken its place among the tables.
    pub url_lists: Vec<(TableReference, Vec<Url>)>,
    /// The parameters that are arguments of `generate_series` or `range`, which leave no trace in a plan.
    pub series_bounds: Vec<usize>,
}

#[derive(Clone)]
pub(in crate::plan) enum Url {
    Text(String),
    Parameter(usize),
}

impl Body {
    pub(super) fn parse(tokens: Vec<TokenWithSpan>) -> Result<Self> {
        // The parser takes several steps for each level of brackets.
        let parser = DFParserBuilder::new(exponents_as_floats(tokens)).with_recursion_limit(4 * limits::MAX_NESTING);
        let statement = parser.build()?.parse_statements()?.pop_front();
        let mut statement = statement.ok_or_else(|| Error::invalid("syntax error: the query is missing"))?;
        checkpoint::check()?;
        let inner = explained(&mut statement).filter(|inner| only_reads(inner)).ok_or_else(read_only)?;
        balance_chains(inner);
        let mut rewriter = Rewriter::default();
        if let ControlFlow::Break(error) = inner.visit(&mut rewriter) {
            return Err(error);
        }
        let (wildcard, (tables, _)) = (names::wildcard_in(inner), resolve_table_references(&statement, true)?);
        Ok(Self {
            statement: Box::new(statement),
            wildcard,
            tables,
            url_lists: rewriter.url_lists,
            series_bounds: rewriter.series_bounds,
        })
    }

    /// Within another statement, where `EXPLAIN` and `SHOW` have no place.
    pub(super) fn parse_query(tokens: Vec<TokenWithSpan>) -> Result<Self> {
        let body = Self::parse(tokens)?;
        if body.query().is_none() { Err(Error::invalid("syntax error: expected SELECT or VALUES")) } else { Ok(body) }
    }

    fn query(&self) -> Option<&ast::Query> {
        let Statement::Statement(inner) = self.statement.as_ref() else { return None };
        if let ast::Statement::Query(query) = inner.as_ref() { Some(query) } else { None }
    }

    /// If this is a plain `VALUES`: for each of its values, the parameter that it is, if it is one.
    pub fn parameters_as_values(&self) -> Option<Vec<Vec<Option<usize>>>> {
        let query = self.query()?;
        let SetExpr::Values(values) = query.body.as_ref() else { return None };
        let is_plain = query.limit_clause.is_none() && query.fetch.is_none() && query.pipe_operators.is_empty();
        is_plain.then(|| values.rows.iter().map(|row| row.iter().map(parameter).collect()).collect())
    }
}

/// The standard statement within any number of `EXPLAIN`s, if it is one.
pub(in crate::plan) fn explained(statement: &mut Statement) -> Option<&mut ast::Statement> {
    match statement {
        Statement::Explain(explain) => explained(&mut explain.statement),
        Statement::Statement(inner) => Some(inner),
        _ => None,
    }
}

fn only_reads(statement: &ast::Statement) -> bool {
    use ast::Statement::*;
    matches!(
        statement,
        Query(_)
            | ExplainTable { .. }
            | ShowTables { .. }
            | ShowColumns { .. }
            | ShowFunctions { .. }
            | ShowVariable { .. }
    )
}

fn literal(expr: &Expr) -> Option<&Value> {
    if let Expr::Value(literal) = expr { Some(&literal.value) } else { None }
}

fn parameter(expr: &Expr) -> Option<usize> {
    if let Value::Placeholder(name) = literal(expr)? { parameters::place(name) } else { None }
}

#[derive(Default)]
struct Rewriter {
    url_lists: Vec<(TableReference, Vec<Url>)>,
    series_bounds: Vec<usize>,
}

impl VisitorMut for Rewriter {
    type Break = Error;

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Error> {
        if let TableFactor::Table { name, alias, args, .. } = factor
            && name.to_string().eq_ignore_ascii_case(READ_PARQUET)
            && let Some(arguments) = args.take()
        {
            let Some(urls) = urls(&arguments.args) else {
                return ControlFlow::Break(Error::invalid(
                    "read_parquet takes one quoted URL or a list of them, and no options",
                ));
            };
            let number = self.url_lists.len().to_string();
            *name = ObjectName::from(["$files", &number].map(|part| Ident::with_quote('"', part)).to_vec());
            let own = if number == "0" { READ_PARQUET.to_owned() } else { format!("{READ_PARQUET}_{number}") };
            alias.get_or_insert_with(|| TableAlias {
                explicit: true,
                name: Ident::new(own),
                columns: Vec::new(),
                at: None,
            });
            self.url_lists.push((TableReference::partial("$files", number), urls));
        } else if let TableFactor::Table { args: Some(arguments), .. } = factor {
            self.series_bounds.extend(arguments.args.iter().filter_map(|argument| parameter(unnamed(argument)?)));
        }
        ControlFlow::Continue(())
    }

    /// `TIMESTAMP '9999-12-31'` is a common way to say never, and needs microseconds.
    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        let (data_type, value) = match expr {
            Expr::TypedString(typed) => (&mut typed.data_type, Some(&typed.value.value)),
            Expr::Cast { data_type, expr, .. } => (data_type, literal(expr)),
            _ => return ControlFlow::Continue(()),
        };
        if let (DataType::Timestamp(digits @ None, _), Some(Value::SingleQuotedString(text))) = (data_type, value)
            && text
                .split_once('-')
                .and_then(|(year, _)| year.parse().ok())
                .is_some_and(|year| !NANOSECOND_YEARS.contains(&year))
            // Whoever writes nanoseconds gets them, or an error.
            && text.split_once('.').is_none_or(|(_, part)| part.bytes().take_while(u8::is_ascii_digit).count() <= 6)
        {
            *digits = Some(6);
        }
        ControlFlow::Continue(())
    }
}

fn unnamed(argument: &FunctionArg) -> Option<&Expr> {
    if let FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) = argument { Some(expr) } else { None }
}

fn urls(arguments: &[FunctionArg]) -> Option<Vec<Url>> {
    let [argument] = arguments else { return None };
    let argument = unnamed(argument)?;
    let items = if let Expr::Array(list) = argument { &list.elem[..] } else { std::slice::from_ref(argument) };
    let url = |item| match literal(item)? {
        Value::SingleQuotedString(text) => Some(Url::Text(text.clone())),
        _ => parameter(item).map(Url::Parameter),
    };
    items.iter().map(url).collect::<Option<Vec<_>>>().filter(|urls| !urls.is_empty())
}

/// In SQL `0.1` is exact and `1e-1` is a float. DataFusion reads both one way, so spell the second as a cast.
fn exponents_as_floats(tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    let mut rewritten = Vec::with_capacity(tokens.len());
    for TokenWithSpan { token, span } in tokens {
        match token {
            Token::Number(digits, _) if digits.contains(['e', 'E']) => {
                let cast = [Token::SingleQuotedString(digits), Token::DoubleColon, Token::make_keyword("DOUBLE")];
                rewritten.extend(cast.map(|token| TokenWithSpan { token, span }));
            }
            token => rewritten.push(TokenWithSpan { token, span }),
        }
    }
    rewritten
}
