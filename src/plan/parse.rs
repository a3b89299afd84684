//! From text to one statement.

use datafusion::sql::parser::{DFParserBuilder, Statement};
use datafusion::sql::sqlparser::ast::{self, Expr, ObjectName, Set, Value};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};

use super::balance::balance_chains;
use super::{Change, limits, names, parameters};
use crate::error::{Error, ErrorKind, Result};
use crate::runtime::checkpoint;
use crate::scan::Wildcard;

pub(super) enum Parsed {
    Query { statement: Box<Statement>, parameters: usize, wildcard: Wildcard },
    Set(Change),
    Kill(String),
    Refresh(ObjectName),
}

pub(super) fn parse(sql: &str) -> Result<Parsed> {
    limits::check_size(sql)?;
    let tokens = Tokenizer::new(&GenericDialect, sql.trim_start_matches('\u{feff}')).tokenize_with_location();
    let mut tokens = tokens.map_err(ParserError::from)?;
    checkpoint::check()?;
    limits::check_depth(&tokens)?;
    let mut words = tokens.iter().filter(|token| !matches!(token.token, Token::Whitespace(_) | Token::SemiColon));
    let end = words.clone().next_back().ok_or_else(|| Error::invalid("the statement is empty"))?.span.end;
    match words.next().map(|first| &first.token) {
        Some(first) if is_keyword(first, Keyword::KILL) => {
            return parse_kill(&words.map(|word| &word.token).take(3).collect::<Vec<_>>());
        }
        Some(first) if is_keyword(first, Keyword::REFRESH) => return parse_refresh(words.cloned().collect()),
        _ => {}
    }
    let parameters = parameters::number(&mut tokens)?;

    // The parser takes several steps for each level of brackets.
    let parser = DFParserBuilder::new(exponents_as_floats(tokens)).with_recursion_limit(4 * limits::MAX_NESTING);
    let mut statements = parser.build()?.parse_statements().map_err(|error| {
        let error = Error::from(error);
        // The parser gives no position for the end of the text.
        if error.message.ends_with("found: EOF") { Error::invalid(format!("{error}{end}")) } else { error }
    })?;
    checkpoint::check()?;
    let (Some(mut statement), None) = (statements.pop_front(), statements.front()) else {
        return Err(Error::invalid("send one statement at a time"));
    };
    if let Statement::Statement(inner) = &statement
        && let ast::Statement::Set(set) = inner.as_ref()
    {
        return parse_set(set).map(Parsed::Set);
    }
    let inner = explained(&mut statement).filter(|inner| only_reads(inner)).ok_or_else(read_only)?;
    balance_chains(inner);
    let wildcard = names::wildcard_in(inner);
    Ok(Parsed::Query { statement: Box::new(statement), parameters, wildcard })
}

pub(super) fn read_only() -> Error {
    ErrorKind::Unsupported
        .because("Alula only reads; it runs SELECT, VALUES, EXPLAIN, DESCRIBE, SHOW, SET, REFRESH TABLE and KILL QUERY")
}

/// The standard statement within any number of `EXPLAIN`s, if it is one.
pub(super) fn explained(statement: &mut Statement) -> Option<&mut ast::Statement> {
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

fn is_keyword(token: &Token, keyword: Keyword) -> bool {
    matches!(token, Token::Word(word) if word.keyword == keyword)
}

/// The parser's own `KILL` takes only a number.
fn parse_kill(rest: &[&Token]) -> Result<Parsed> {
    match rest {
        [query, Token::SingleQuotedString(id)] if is_keyword(query, Keyword::QUERY) => Ok(Parsed::Kill(id.clone())),
        _ => Err(Error::invalid("syntax error: write KILL QUERY 'id', with an id from system.queries")),
    }
}

fn parse_refresh(rest: Vec<TokenWithSpan>) -> Result<Parsed> {
    let mut parser = Parser::new(&GenericDialect).with_tokens_with_locations(rest);
    let name = parser.parse_keyword(Keyword::TABLE).then(|| parser.parse_object_name(false).ok()).flatten();
    let name = name.filter(|_| parser.peek_token().token == Token::EOF);
    name.map(Parsed::Refresh).ok_or_else(|| Error::invalid("syntax error: write REFRESH TABLE and one table's name"))
}

fn parse_set(set: &Set) -> Result<Change> {
    let Set::SingleAssignment { variable, values, .. } = set else {
        return Err(ErrorKind::Unsupported.because("only SET name = value is supported"));
    };
    let value = match values.as_slice() {
        [Expr::Value(literal)] => match &literal.value {
            Value::SingleQuotedString(text) => text.clone(),
            other => other.to_string(),
        },
        [Expr::Identifier(word)] => word.value.clone(),
        _ => return Err(Error::invalid(format!("the value of {variable} must be one word or quoted string"))),
    };
    let parts: Vec<_> =
        variable.0.iter().filter_map(|part| part.as_ident()).map(|part| part.value.to_lowercase()).collect();
    Change::parse(&parts.join("."), &value)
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
