//! A statement that gives rows, with all that must be known of it before its tables are opened.

use arrow::datatypes::DataType;
use datafusion::common::format::ExplainStatementOptions;
use datafusion::logical_expr::ExplainFormat;
use datafusion::sql::parser::{DFParserBuilder, Statement};
use datafusion::sql::sqlparser::ast::{self, Expr, Query, SetExpr, TimezoneInfo};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use super::balance::balance_chains;
use super::table_call::parameter;
use super::tables::Tables;
use super::{limits, unknown_statement};
use crate::sql::{SqlDialect, check_tree_depth};
use alula_core::error::{Error, ErrorKind, Result};
use alula_core::runtime::checkpoint;

#[derive(Clone)]
pub struct Body {
    pub query: Box<Query>,
    /// Whether it gives the query's columns in place of its rows.
    pub is_described: bool,
    /// Whether its rows go into a table whose types are settled.
    pub is_inserted: bool,
    pub explain: Option<ExplainStatementOptions>,
    pub tables: Tables,
}

impl Body {
    pub(super) fn parse(tokens: Vec<TokenWithSpan>) -> Result<Self> {
        let parser = DFParserBuilder::new(exponents_as_floats(tokens)).with_recursion_limit(limits::MAX_RECURSION);
        let statement = parser.with_dialect(&SqlDialect).build()?.parse_statements()?.pop_front();
        checkpoint::check()?;
        let (statement, explain) =
            match statement.ok_or_else(|| Error::invalid("syntax error: the query is missing"))? {
                Statement::Explain(explain) => (*explain.statement, Some(checked(explain.options)?)),
                other => (other, None),
            };
        let (mut query, is_described) = match statement {
            Statement::Statement(statement) => as_query(*statement)?,
            Statement::Explain(_) => return Err(Error::invalid("EXPLAIN takes a query, not another EXPLAIN")),
            _ => return Err(unknown_statement()),
        };
        check_tree_depth(&query)?;
        balance_chains(&mut query)?;
        let mut tables = Tables::default();
        super::walk(&mut query, &mut tables)?;
        if is_described {
            tables.wildcard = Default::default();
        }
        Ok(Self { query, is_described, is_inserted: false, explain, tables })
    }

    /// Within another statement, where `EXPLAIN` and `DESCRIBE` have no place.
    pub(super) fn parse_query(tokens: Vec<TokenWithSpan>) -> Result<Self> {
        let body = Self::parse(tokens)?;
        if body.is_described || body.explain.is_some() {
            return Err(Error::invalid("syntax error: expected SELECT or VALUES"));
        }
        Ok(body)
    }

    /// All rows of the table that a statement rewrites.
    pub(in crate::sql) fn of_target() -> Result<Self> {
        Self::parse_query(super::own_tokens(&format!("SELECT * FROM {}", crate::sql::commands::TARGET))?)
    }

    /// Readies a plain `VALUES` for columns of these types, as far as they are known. Otherwise its rows would first be
    /// given a common type, in which `('007'), (1)` loses its zeros, and `TIMESTAMP '9999-12-31'` may not fit.
    pub fn fit_values(&mut self, columns: &[DataType]) {
        let SetExpr::Values(values) = self.query.body.as_mut() else { return };
        for (column, value) in values.rows.iter_mut().flat_map(|row| row.content.iter_mut().enumerate()) {
            // No column has another default.
            if matches!(value, Expr::Identifier(word) if word.quote_style.is_none() && word.value.eq_ignore_ascii_case("default"))
            {
                *value = Expr::value(ast::Value::Null);
            }
            let is_time = match &*value {
                Expr::Value(value) => matches!(value.value, ast::Value::SingleQuotedString(_)),
                other => matches!(other, Expr::TypedString(_)),
            };
            let data_type = match columns.get(column) {
                Some(text) if text.is_string() && parameter(value).is_none() => ast::DataType::Text,
                Some(DataType::Timestamp(_, zone)) if is_time => {
                    let zone = if zone.is_some() { TimezoneInfo::WithTimeZone } else { TimezoneInfo::None };
                    ast::DataType::Timestamp(Some(6), zone)
                }
                _ => continue,
            };
            let expr = Box::new(std::mem::replace(value, Expr::value(ast::Value::Null)));
            *value = Expr::Cast { kind: ast::CastKind::Cast, expr, data_type, array: false, format: None };
        }
    }

    /// If this is `VALUES (?, ?, …)` with one row and nothing but parameters: their positions.
    pub fn only_row_of_parameters(&self) -> Option<Vec<usize>> {
        let [row] = <[_; 1]>::try_from(self.parameters_as_values()?).ok()?;
        row.into_iter().collect()
    }

    /// If this is a plain `VALUES`: for each of its values, the parameter that it is, if it is one.
    pub fn parameters_as_values(&self) -> Option<Vec<Vec<Option<usize>>>> {
        let query = &self.query;
        let SetExpr::Values(values) = query.body.as_ref() else { return None };
        let is_plain = query.limit_clause.is_none() && query.fetch.is_none() && query.pipe_operators.is_empty();
        is_plain.then(|| values.rows.iter().map(|row| row.iter().map(parameter).collect()).collect())
    }
}

/// Also returns whether the query is only to be described.
fn as_query(statement: ast::Statement) -> Result<(Box<Query>, bool)> {
    match statement {
        ast::Statement::Query(query) => Ok((query, false)),
        ast::Statement::ExplainTable { describe_alias: _, hive_format: None, has_table_keyword: _, table_name } => {
            let mut query = Parser::new(&SqlDialect).try_with_sql("FROM t")?.parse_query()?;
            if let SetExpr::Select(select) = query.body.as_mut()
                && let ast::TableFactor::Table { name, .. } = &mut select.from[0].relation
            {
                *name = table_name;
            }
            Ok((query, true))
        }
        ast::Statement::Explain { analyze: false, verbose: false, format: None, options: None, statement, .. } => {
            Ok((as_query(*statement)?.0, true))
        }
        _ => Err(unknown_statement()),
    }
}

fn checked(options: ExplainStatementOptions) -> Result<ExplainStatementOptions> {
    let ExplainStatementOptions { analyze, verbose, format, analyze_level, analyze_categories, show_statistics } =
        &options;
    let has_no_metrics = matches!(format, Some(ExplainFormat::Tree | ExplainFormat::Graphviz));
    let conflict = if *verbose && format.is_some() {
        "VERBOSE with FORMAT"
    } else if !analyze && (analyze_level.is_some() || analyze_categories.is_some()) {
        "LEVEL or METRICS without ANALYZE"
    } else if *analyze && (show_statistics.is_some() || has_no_metrics) {
        "ANALYZE with COSTS, FORMAT tree or FORMAT graphviz"
    } else {
        return Ok(options);
    };
    Err(ErrorKind::Unsupported.because(format!("EXPLAIN does not take {conflict}")))
}

/// In SQL `0.1` is exact and `1e-1` is a float, so the second is spelled as a cast.
fn exponents_as_floats(tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    let mut rewritten = Vec::with_capacity(tokens.len());
    let mut tokens = tokens.into_iter();
    while let Some(TokenWithSpan { token, span }) = tokens.next() {
        // A frame's offset takes the type of its key, and may be no cast.
        let bounds_frame = || {
            let next = tokens.as_slice().iter().map(|it| &it.token).find(|it| !matches!(it, Token::Whitespace(_)));
            matches!(next, Some(Token::Word(word)) if matches!(word.keyword, Keyword::PRECEDING | Keyword::FOLLOWING))
        };
        match token {
            Token::Number(digits, _) if digits.contains(['e', 'E']) && !bounds_frame() => {
                let cast = [Token::SingleQuotedString(digits), Token::DoubleColon, Token::make_keyword("DOUBLE")];
                rewritten.extend(cast.map(|token| TokenWithSpan { token, span }));
            }
            token => rewritten.push(TokenWithSpan { token, span }),
        }
    }
    rewritten
}
