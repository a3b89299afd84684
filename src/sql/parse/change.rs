//! `UPDATE`, `DELETE` and `MERGE`. Each becomes a query that finds the rows to change, and their new values.
//!
//! ```sql
//! MERGE INTO t USING s ON t.k = s.k WHEN MATCHED THEN UPDATE SET v = s.v WHEN NOT MATCHED THEN INSERT VALUES (s.k, 0)
//! -- becomes
//! SELECT t.$row_id, CASE WHEN t.$row_id IS NOT NULL THEN 0 WHEN t.$row_id IS NULL THEN 1 END AS $clause,
//!        CASE WHEN $clause = 0 THEN s.v END, CASE WHEN $clause = 1 THEN s.k END, CASE WHEN $clause = 1 THEN 0 END,
//!        0 AS $end, t.*
//! FROM s LEFT JOIN $target AS t ON t.k = s.k
//! ```
//!
//! The query is put together of the statement's own tokens, so that its errors point into the statement.

use datafusion::common::TableReference;
use datafusion::sql::sqlparser::ast::{Expr, TableFactor, Value};
use datafusion::sql::sqlparser::keywords::Keyword::{self, *};
use datafusion::sql::sqlparser::parser::{IsOptional, Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use super::define::{in_brackets, names_in_brackets, with_commas};
use super::table_call::parameter;
use super::{Body, own_tokens, table_name};
use crate::sql::commands::{Action, Clause, NewValues, RowChange, TARGET};
use alula_core::error::{Error, ErrorKind, Result};
use alula_core::table::ROW_ID;

type Tokens = Vec<TokenWithSpan>;

/// A statement that changes rows.
pub struct ChangeStatement {
    pub table: TableReference,
    pub change: RowChange,
    pub body: Body,
    /// For each of the clauses' values, the parameter that it is, if it is one.
    pub parameters: Vec<Option<usize>>,
    /// A `DELETE` without a condition.
    pub takes_all_rows: bool,
}

/// Which rows of a `MERGE` a clause is for.
#[derive(Clone, Copy, PartialEq)]
enum Match {
    Both,
    SourceOnly,
    TargetOnly,
}

/// The pieces of the query.
#[derive(Default)]
struct Parts {
    alias: Tokens,
    /// Of a `MERGE`. Empty if it has none.
    source_name: Tokens,
    clauses: Vec<Clause>,
    /// Each with the number of its clause.
    values: Vec<(usize, Tokens)>,
    parameters: Vec<Option<usize>>,
}

/// Joins SQL of our own, in which each `?` stands for the next of the `pieces`.
pub(super) fn fill_in(sql: &str, pieces: &[&Tokens]) -> Result<Tokens> {
    let (mut tokens, mut pieces) = (Vec::new(), pieces.iter());
    for text in sql.split('?') {
        tokens.extend(own_tokens(text)?);
        tokens.extend(pieces.next().into_iter().flat_map(|piece| piece.iter().cloned()));
    }
    Ok(tokens)
}

/// What `parse` gives, and the tokens that it has read.
pub(super) fn with_tokens<'a, T>(
    parser: &mut Parser<'a>,
    parse: impl FnOnce(&mut Parser<'a>) -> Result<T, ParserError>,
) -> Result<(T, Tokens)> {
    let start = parser.index();
    let parsed = parse(parser)?;
    let tokens = (start..parser.index()).map(|position| parser.token_at(position).clone());
    Ok((parsed, tokens.filter(|next| !matches!(next.token, Token::Whitespace(_))).collect()))
}

/// The tokens after a `keyword`, if that comes next.
fn after<'a, T>(
    keyword: Keyword,
    parser: &mut Parser<'a>,
    parse: impl FnOnce(&mut Parser<'a>) -> Result<T, ParserError>,
) -> Result<Option<Tokens>> {
    parser.parse_keyword(keyword).then(|| Ok(with_tokens(parser, parse)?.1)).transpose()
}

/// The parser stands behind the `first` word.
pub(super) fn parse(first: Keyword, parser: &mut Parser<'_>) -> Result<ChangeStatement> {
    match first {
        DELETE => _ = parser.expect_keyword(FROM)?,
        MERGE => _ = parser.parse_keyword(INTO),
        _ => {}
    }
    let table = table_name(parser)?;
    let mut alias = parser.get_current_token().clone();
    let is_alias = matches!(&parser.peek_token_ref().token, Token::Word(word) if !matches!(word.keyword, SET | USING | WHERE | RETURNING | LIMIT));
    if parser.parse_keyword(AS) || is_alias {
        parser.parse_identifier()?;
        alias = parser.get_current_token().clone();
    }
    let mut parts = Parts { alias: vec![alias], ..Parts::default() };
    let (operation, query, takes_all_rows) = match first {
        MERGE => ("MERGE", parts.merge(parser)?, false),
        _ => {
            let clause = match first {
                UPDATE => Clause { action: Action::Update, values: parts.assignments(parser)? },
                _ => Clause { action: Action::Delete, values: NewValues::None },
            };
            parts.clauses.push(clause);
            let joined = after(if first == UPDATE { FROM } else { USING }, parser, |parser| {
                parser.parse_comma_separated(Parser::parse_table_and_joins)
            })?;
            let condition = after(WHERE, parser, Parser::parse_expr)?;
            let takes_all_rows = first == DELETE && joined.is_none() && condition.is_none();
            (if first == UPDATE { "UPDATE" } else { "DELETE" }, parts.one_clause(joined, condition)?, takes_all_rows)
        }
    };
    if parser.peek_keyword(RETURNING) {
        return Err(ErrorKind::Unsupported.because("RETURNING is not supported; a change gives the number of its rows"));
    }
    let change = RowChange { operation, clauses: parts.clauses };
    Ok(ChangeStatement { table, change, body: body_of(query)?, parameters: parts.parameters, takes_all_rows })
}

/// For `TRUNCATE`.
pub(super) fn delete_all(parser: &mut Parser<'_>) -> Result<ChangeStatement> {
    let table = table_name(parser)?;
    let clauses = vec![Clause { action: Action::Delete, values: NewValues::None }];
    let parts = Parts { alias: own_tokens("t")?, clauses, ..Parts::default() };
    let (body, change) =
        (body_of(parts.one_clause(None, None)?)?, RowChange { operation: "TRUNCATE", clauses: parts.clauses });
    Ok(ChangeStatement { table, change, body, parameters: Vec::new(), takes_all_rows: true })
}

fn body_of(query: Tokens) -> Result<Body> {
    Body::parse_query(query).map(|body| Body { is_inserted: true, ..body })
}

/// All rows of the target, in the order that the parser's next words give, if they give one.
pub(super) fn all_rows(parser: &mut Parser<'_>) -> Result<(Body, bool)> {
    let (order, tokens) = with_tokens(parser, Parser::parse_optional_order_by)?;
    Ok((body_of(fill_in(&format!("SELECT * FROM {TARGET} ?"), &[&tokens])?)?, order.is_some()))
}

impl Parts {
    fn value(&mut self, parser: &mut Parser<'_>, action: Action) -> Result<()> {
        // No column has another default.
        let (value, mut tokens) = match parser.parse_keyword(DEFAULT) {
            true => (Expr::value(Value::Null), own_tokens("NULL")?),
            false => with_tokens(parser, Parser::parse_expr)?,
        };
        // A row that is inserted has no match in the target.
        if action == Action::Insert && matches!(value, Expr::Identifier(_)) && !self.source_name.is_empty() {
            tokens = fill_in("?.?", &[&self.source_name, &tokens])?;
        }
        self.values.push((self.clauses.len(), tokens));
        self.parameters.push(parameter(&value));
        Ok(())
    }

    /// `SET a = 1, b = 2`.
    fn assignments(&mut self, parser: &mut Parser<'_>) -> Result<NewValues> {
        parser.expect_keyword(SET)?;
        let assignment = |parser: &mut Parser<'_>| {
            let mut name = parser.parse_identifier()?.value;
            let is_of_table =
                matches!(&self.alias[0].token, Token::Word(alias) if alias.value.eq_ignore_ascii_case(&name));
            if is_of_table && parser.consume_token(&Token::Period) {
                name = parser.parse_identifier()?.value;
            }
            if parser.peek_token_ref().token == Token::Period {
                return Err(
                    ErrorKind::Unsupported.because(format!("SET takes a whole column, and no field of '{name}'"))
                );
            }
            parser.expect_token(&Token::Eq)?;
            self.value(parser, Action::Update).map(|()| name)
        };
        with_commas(parser, assignment).map(NewValues::For)
    }

    /// The select list that `RowChange` describes.
    fn select(&self, clause_number: &Tokens, source: Option<&Tokens>) -> Result<Tokens> {
        let mut list = fill_in(&format!("SELECT ?.{ROW_ID} AS $id, ? AS $clause"), &[&self.alias, clause_number])?;
        for (position, (clause, value)) in self.values.iter().enumerate() {
            // A value may fail on the rows of other clauses.
            let guarded =
                if source.is_some() { format!("CASE WHEN $clause = {clause} THEN ? END") } else { "?".into() };
            list.extend(fill_in(&format!(", {guarded} AS $value_{position}"), &[value])?);
        }
        list.extend(own_tokens(&format!(", 0 AS {}", RowChange::END_OF_VALUES))?);
        if self.clauses.iter().any(Clause::keeps_old_values) {
            list.extend(fill_in(", ?.*", &[&self.alias])?);
        }
        if self.clauses.iter().any(|clause| matches!(clause.values, NewValues::OfSource)) {
            let unnamed = || Error::invalid("a MERGE that takes all columns of its source needs an alias for that");
            list.extend(fill_in(", ?.*", &[source.filter(|name| !name.is_empty()).ok_or_else(unnamed)?])?);
        }
        Ok(list)
    }

    fn one_clause(&self, joined: Option<Tokens>, condition: Option<Tokens>) -> Result<Tokens> {
        let mut query =
            fill_in(&format!("? FROM {TARGET} AS ?"), &[&self.select(&own_tokens("0")?, None)?, &self.alias])?;
        for (sql, tokens) in [(", ?", joined), ("WHERE ?", condition)] {
            query.extend(tokens.map(|tokens| fill_in(sql, &[&tokens])).transpose()?.unwrap_or_default());
        }
        Ok(query)
    }

    fn merge(&mut self, parser: &mut Parser<'_>) -> Result<Tokens> {
        parser.expect_keyword(USING)?;
        let (factor, source) = with_tokens(parser, Parser::parse_table_factor)?;
        self.source_name = name_of(&factor);
        let (_, condition) = with_tokens(parser, |parser| match parser.expect_one_of_keywords(&[ON, USING])? {
            ON => parser.parse_expr().map(drop),
            _ => parser.parse_parenthesized_column_list(IsOptional::Mandatory, false).map(drop),
        })?;
        let mut conditions = Vec::new();
        while conditions.is_empty() || parser.peek_keyword(WHEN) {
            conditions.push(self.when(parser)?);
        }

        let has = |wanted: Match| conditions.iter().any(|(rows, _)| *rows == wanted);
        let mut clause_number = own_tokens("CASE")?;
        for (number, (rows, condition)) in conditions.iter().enumerate() {
            let sql = match rows {
                Match::Both if has(Match::TargetOnly) => format!("WHEN ?.{ROW_ID} IS NOT NULL AND $in_source"),
                Match::Both => format!("WHEN ?.{ROW_ID} IS NOT NULL"),
                Match::SourceOnly => format!("WHEN ?.{ROW_ID} IS NULL"),
                Match::TargetOnly => format!("WHEN ?.{ROW_ID} IS NOT NULL AND $in_source IS NULL"),
            };
            clause_number.extend(fill_in(&format!("{sql} AND (?) THEN {number}"), &[&self.alias, condition])?);
        }
        clause_number.extend(own_tokens("END")?);
        let join = match (has(Match::SourceOnly), has(Match::TargetOnly)) {
            (false, false) => "? JOIN",
            (true, false) => "? LEFT JOIN",
            (false, true) => "? CROSS JOIN (SELECT true AS $in_source) AS $mark RIGHT JOIN",
            (true, true) => "? CROSS JOIN (SELECT true AS $in_source) AS $mark FULL JOIN",
        };
        let select = self.select(&clause_number, Some(&self.source_name))?;
        fill_in(&format!("? FROM {join} {TARGET} AS ? ?"), &[&select, &source, &self.alias, &condition])
    }

    /// One `WHEN … THEN …`. Returns which rows it is for, and its condition.
    fn when(&mut self, parser: &mut Parser<'_>) -> Result<(Match, Tokens)> {
        parser.expect_keyword(WHEN)?;
        let is_negated = parser.parse_keyword(NOT);
        parser.expect_keyword(MATCHED)?;
        let side =
            (is_negated && parser.parse_keyword(BY)).then(|| parser.expect_one_of_keywords(&[SOURCE, Keyword::TARGET]));
        let rows = match side.transpose()? {
            _ if !is_negated => Match::Both,
            Some(SOURCE) => Match::TargetOnly,
            _ => Match::SourceOnly,
        };
        let condition = after(AND, parser, Parser::parse_expr)?.map_or_else(|| own_tokens("true"), Ok)?;
        parser.expect_keyword(THEN)?;
        let allowed: &[_] = if rows == Match::SourceOnly { &[INSERT, DO] } else { &[UPDATE, DELETE, DO] };
        let (action, values) = match parser.expect_one_of_keywords(allowed)? {
            DO => parser.expect_keyword(NOTHING).map(|_| (Action::Nothing, NewValues::None))?,
            DELETE => (Action::Delete, NewValues::None),
            UPDATE if rows == Match::Both && takes_source(parser) => (Action::Update, NewValues::OfSource),
            UPDATE => (Action::Update, self.assignments(parser)?),
            _ if takes_source(parser) => (Action::Insert, NewValues::OfSource),
            _ => (Action::Insert, self.inserted(parser)?),
        };
        self.clauses.push(Clause { action, values });
        Ok((rows, condition))
    }

    /// `(a, b) VALUES (1, 2)`.
    fn inserted(&mut self, parser: &mut Parser<'_>) -> Result<NewValues> {
        let names = names_in_brackets(parser)?;
        parser.expect_keyword(VALUES)?;
        let count = in_brackets(parser, |parser| self.value(parser, Action::Insert))?.len();
        match names.len() {
            0 => Ok(NewValues::InOrder(count)),
            wanted if wanted == count => Ok(NewValues::For(names)),
            wanted => Err(Error::invalid(format!("{wanted} columns are to be filled, but there are {count} values"))),
        }
    }
}

/// After `UPDATE` or `INSERT`: reads `SET *`, `*`, `BY NAME` or nothing at all, which all take the source's columns.
fn takes_source(parser: &mut Parser<'_>) -> bool {
    if parser.peek_nth_token_ref(1).token == Token::Mul {
        _ = parser.parse_keyword(SET);
    }
    parser.consume_token(&Token::Mul)
        || parser.parse_keywords(&[BY, NAME])
        || parser.peek_keyword(WHEN)
        || parser.peek_token_ref().token == Token::EOF
}

/// Empty if it has none.
fn name_of(source: &TableFactor) -> Tokens {
    let name = match source {
        TableFactor::Table { alias: Some(alias), .. } | TableFactor::Derived { alias: Some(alias), .. } => {
            Some(&alias.name)
        }
        TableFactor::Table { name, args: None, .. } => name.0.last().and_then(|last| last.as_ident()),
        _ => None,
    };
    let name = name.filter(|name| name.quote_style != Some('\''));
    Vec::from_iter(name.map(|name| TokenWithSpan::new(Token::make_word(&name.value, name.quote_style), name.span)))
}
