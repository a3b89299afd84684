//! The syntax that Alula reads: `sqlparser`'s generic dialect, with PostgreSQL's precedence of operators.
//!
//! This file implements the dialect, whose hooks also correct the parser where it misreads an expression. `tokens`
//! rewrites the token stream before parsing, for syntax that no dialect can add. `rewrites` and `pivots` do the same for
//! DuckDB's syntax, on the `trees` that the brackets make.

mod pivots;
mod rewrites;
mod tokens;
mod trees;

use std::any::TypeId;

use datafusion::common::TableReference;
use datafusion::sql::sqlparser::ast::{BinaryOperator, Expr, Ident, ObjectName, UnaryOperator};
use datafusion::sql::sqlparser::dialect::{Dialect, GenericDialect, Precedence};
use datafusion::sql::sqlparser::keywords::Keyword::{
    self, ALL, ANY, CURRENT_CATALOG, CURRENT_USER, DISTINCT, EXCEPT, EXISTS, FETCH, FROM, ILIKE, IN, INTERSECT, IS,
    LIKE, LIMIT, NOT, OFFSET, ORDER, OVERLAY, PLACING, POSITION, SELECT, SESSION_USER, SOME, UNION, USER, VALUES, WITH,
};
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::Token;

use super::parse::{check_stack, copy_of, take_steps};
use alula_core::error::{Error, Result};
pub use pivots::{PIVOT_BY, PIVOT_ON};
pub use rewrites::{DESCRIBED, EXCLUDE, LAMBDA, SAMPLE, SUMMARIZED, respell};
pub use tokens::{
    TIME_ARGUMENT, VERSION_ARGUMENT, blank_out_materialized, bracket_nested_joins, versions_as_arguments,
};
pub use trees::{OWN_QUOTE, own_name};

#[derive(Debug)]
pub struct SqlDialect;

macro_rules! as_generic {
    ($($feature:ident)*) => {
        $(fn $feature(&self) -> bool {
            GenericDialect.$feature()
        })*
    };
}

impl Dialect for SqlDialect {
    /// The parser turns some syntax on by a dialect's type. It asks at every level of a nested type.
    fn dialect(&self) -> TypeId {
        check_stack();
        TypeId::of::<GenericDialect>()
    }

    fn is_delimited_identifier_start(&self, character: char) -> bool {
        GenericDialect.is_delimited_identifier_start(character)
    }

    fn is_identifier_start(&self, character: char) -> bool {
        GenericDialect.is_identifier_start(character)
    }

    fn is_identifier_part(&self, character: char) -> bool {
        GenericDialect.is_identifier_part(character)
    }

    fn prec_value(&self, precedence: Precedence) -> u8 {
        use Precedence::*;
        match precedence {
            Period => 120,
            DoubleColon => 110,
            AtTz => 100,
            MulDivModOp => 90,
            PlusMinus => 80,
            // `^` is exclusive or, and so ranks with the other operators on bits.
            PgOther | Ampersand | Pipe | Caret | Xor => 70,
            Between | Like => 60,
            Eq => 50,
            Is => 40,
            UnaryNot => 30,
            And => 20,
            Or => 10,
            Colon => 5,
        }
    }

    /// The parser asks for this at the start of every expression and query.
    fn prec_unknown(&self) -> u8 {
        take_steps(1);
        0
    }

    /// It asks for this after every type.
    fn supports_array_typedef_with_brackets(&self) -> bool {
        take_steps(1);
        true
    }

    fn get_next_precedence(&self, parser: &Parser) -> Option<Result<u8, ParserError>> {
        use Token::*;
        match parser.peek_token_ref().token {
            StringConcat
            | Tilde
            | TildeAsterisk
            | ExclamationMarkTilde
            | ExclamationMarkTildeAsterisk
            | DoubleTilde
            | DoubleTildeAsterisk
            | ExclamationMarkDoubleTilde
            | ExclamationMarkDoubleTildeAsterisk
            | CaretAt => Some(Ok(self.prec_value(Precedence::PgOther))),
            Mul if starts_power(parser) => Some(Ok(POWER_PRECEDENCE)),
            // It parts the bounds of a slice, and is no operator.
            Colon => Some(Ok(self.prec_unknown())),
            _ => None,
        }
    }

    fn parse_prefix(&self, parser: &mut Parser) -> Option<Result<Expr, ParserError>> {
        take_steps(1);
        if let Some(name) = starts_plain_call(parser) {
            parser.advance_token();
            return Some(parser.parse_function(vec![name].into()));
        }
        // The parser would bind this `NOT` more tightly than any other.
        if is_one_of(Some(&parser.peek_nth_token_ref(1).token), &[EXISTS]) && parser.parse_keyword(NOT) {
            let operand = parser.parse_subexpr(self.prec_value(Precedence::UnaryNot));
            return Some(operand.map(|operand| Expr::UnaryOp { op: UnaryOperator::Not, expr: Box::new(operand) }));
        }
        // It knows a subquery only by `SELECT` or `WITH` right behind the bracket.
        let mut tokens = upcoming(parser);
        let is_values = is_one_of(tokens.next(), &[VALUES]) && tokens.next() == Some(&Token::LParen);
        let is_query = parser.get_current_token().token == Token::LParen
            && (is_values || is_one_of(behind_bracketed_query(upcoming(parser)), &QUERY_CONTINUATIONS));
        drop(tokens);
        is_query.then(|| parser.parse_query().map(Expr::Subquery))
    }

    fn parse_infix(&self, parser: &mut Parser, left: &Expr, precedence: u8) -> Option<Result<Expr, ParserError>> {
        if starts_power(parser) {
            (0..2).for_each(|_| parser.advance_token());
            let op = BinaryOperator::PGExp;
            return Some(parser.parse_subexpr(precedence).map(|right| Expr::BinaryOp {
                left: copy_of(left),
                op,
                right: Box::new(right),
            }));
        }
        if let Some(negated) = starts_list_with_subquery(parser) {
            (0..2 + usize::from(negated)).for_each(|_| parser.advance_token());
            let list = parser
                .parse_comma_separated(Parser::parse_expr)
                .and_then(|list| parser.expect_token(&Token::RParen).map(|_| list));
            return Some(list.map(|list| Expr::InList { expr: copy_of(left), list, negated }));
        }
        if let Some(compare_op) = starts_quantified_like(parser) {
            _ = parser.parse_keyword(NOT);
            parser.advance_token();
            let is_all = parser.parse_one_of_keywords(&[ANY, SOME, ALL]) == Some(ALL);
            let left = copy_of(left);
            return Some(parser.parse_prefix().map(Box::new).map(|right| match is_all {
                true => Expr::AllOp { left, compare_op, right },
                false => Expr::AnyOp { left, compare_op, right, is_some: false },
            }));
        }
        // The parser would take all that follows `IS DISTINCT FROM` for its operand, `AND` and `OR` included.
        let test = if parser.parse_keywords(&[IS, DISTINCT, FROM]) {
            Expr::IsDistinctFrom
        } else if parser.parse_keywords(&[IS, NOT, DISTINCT, FROM]) {
            Expr::IsNotDistinctFrom
        } else {
            return None;
        };
        Some(parser.parse_subexpr(precedence).map(|right| test(copy_of(left), Box::new(right))))
    }

    as_generic! {
        supports_unicode_string_literal supports_partition_by_after_order_by supports_array_join_syntax
        supports_group_by_expr supports_group_by_with_modifier supports_left_associative_joins_without_parens
        supports_connect_by supports_match_recognize supports_pipe_operator supports_start_transaction_modifier
        supports_window_function_null_treatment_arg supports_dictionary_syntax
        supports_window_clause_named_window_reference supports_parenthesized_set_variables
        supports_select_wildcard_except support_map_literal_syntax allow_extract_custom
        allow_extract_single_quotes supports_extract_comma_syntax supports_create_view_comment_syntax
        supports_parens_around_table_factor supports_values_as_table_factor supports_create_index_with_clause
        supports_explain_with_utility_options supports_limit_comma supports_update_order_by
        supports_from_first_select supports_projection_trailing_commas supports_asc_desc_in_column_definition
        supports_try_convert supports_bitwise_shift_operators supports_comment_on supports_load_extension
        supports_named_fn_args_with_assignment_operator supports_struct_literal supports_empty_projections
        supports_nested_comments supports_multiline_comment_hints supports_user_host_grantee
        supports_string_escape_constant supports_match_against
        supports_set_names supports_comma_separated_set_assignments supports_filter_during_aggregation
        supports_select_wildcard_exclude supports_data_type_signed_suffix supports_interval_options
        supports_quote_delimited_string supports_select_wildcard_replace supports_select_wildcard_ilike
        supports_select_wildcard_rename supports_optimize_table supports_install supports_detach
        supports_prewhere supports_with_fill supports_limit_by supports_interpolate supports_settings
        supports_select_format supports_comment_optimizer_hint supports_constraint_keyword_without_name
        supports_key_column_option supports_comma_separated_trim supports_cte_without_as
        supports_select_item_multi_column_alias supports_xml_expressions
    }
}

/// Above that of `*`.
const POWER_PRECEDENCE: u8 = 95;

/// `**`, which the tokenizer takes for two signs.
fn starts_power(parser: &Parser) -> bool {
    let (first, second) = (parser.peek_token_ref(), parser.peek_nth_token_ref(1));
    first.token == Token::Mul && second.token == Token::Mul && first.span.end == second.span.start
}

/// What may follow a query in brackets within a longer query, and no value.
const QUERY_CONTINUATIONS: [Keyword; 6] = [UNION, INTERSECT, EXCEPT, LIMIT, OFFSET, FETCH];

fn upcoming<'p>(parser: &'p Parser) -> impl Iterator<Item = &'p Token> {
    let tokens = (parser.index()..).map(|index| &parser.token_at(index).token);
    tokens.take_while(|token| **token != Token::EOF).filter(|token| !matches!(token, Token::Whitespace(_)))
}

pub(super) fn is_one_of(token: Option<&Token>, keywords: &[Keyword]) -> bool {
    matches!(token, Some(Token::Word(word)) if keywords.contains(&word.keyword))
}

/// If the tokens start with brackets and a query, the first one behind those brackets.
fn behind_bracketed_query<'p>(tokens: impl Iterator<Item = &'p Token>) -> Option<&'p Token> {
    let mut tokens = tokens.peekable();
    let mut depth = std::iter::from_fn(|| tokens.next_if_eq(&&Token::LParen)).count();
    if depth == 0 || !is_one_of(tokens.next(), &[SELECT, WITH, VALUES]) {
        return None;
    }
    while depth > 0 {
        match tokens.next()? {
            Token::LParen => depth += 1,
            Token::RParen => depth -= 1,
            _ => {}
        }
    }
    tokens.next()
}

/// The parser takes `position(a, b)` for `position(a IN b)` first, and then reads its arguments a second time. It
/// knows `current_user` only without brackets.
fn starts_plain_call(parser: &Parser) -> Option<Ident> {
    let first = parser.peek_token_ref();
    let Token::Word(name) = &first.token else { return None };
    let keyword = match name.keyword {
        POSITION => IN,
        OVERLAY => PLACING,
        CURRENT_CATALOG | CURRENT_USER | SESSION_USER | USER => {
            return (parser.peek_nth_token_ref(1).token == Token::LParen).then(|| name.to_ident(first.span));
        }
        _ => return None,
    };
    let mut tokens = upcoming(parser).skip(1);
    let mut depth = usize::from(tokens.next() == Some(&Token::LParen));
    for (count, token) in tokens.enumerate() {
        take_steps(usize::from(count % 64 == 0));
        match token {
            _ if depth == 0 || (depth == 1 && is_one_of(Some(token), &[keyword])) => break,
            Token::LParen | Token::LBracket | Token::LBrace => depth += 1,
            Token::RParen | Token::RBracket | Token::RBrace => depth -= 1,
            Token::Comma if depth == 1 => return Some(name.to_ident(first.span)),
            _ => {}
        }
    }
    None
}

/// The parser would take `IN ((SELECT 1), 2)` for `IN` with a subquery. Returns whether it is `NOT IN`.
fn starts_list_with_subquery(parser: &Parser) -> Option<bool> {
    let mut tokens = upcoming(parser).peekable();
    let negated = tokens.next_if(|token| is_one_of(Some(token), &[NOT])).is_some();
    if !is_one_of(tokens.next(), &[IN]) || tokens.next() != Some(&Token::LParen) {
        return None;
    }
    let behind = behind_bracketed_query(tokens);
    let is_query = is_one_of(behind, &QUERY_CONTINUATIONS) || is_one_of(behind, &[ORDER]) || *behind? == Token::RParen;
    (!is_query).then_some(negated)
}

/// The parser knows `ALL` and `SOME` behind `~~`, but not behind `LIKE`, which means the same. Returns that operator.
fn starts_quantified_like(parser: &Parser) -> Option<BinaryOperator> {
    let mut tokens = upcoming(parser).peekable();
    let negated = tokens.next_if(|token| is_one_of(Some(token), &[NOT])).is_some();
    let Token::Word(word) = tokens.next()? else { return None };
    let operator = match (word.keyword, negated) {
        (LIKE, false) => BinaryOperator::PGLikeMatch,
        (LIKE, true) => BinaryOperator::PGNotLikeMatch,
        (ILIKE, false) => BinaryOperator::PGILikeMatch,
        (ILIKE, true) => BinaryOperator::PGNotILikeMatch,
        _ => return None,
    };
    (is_one_of(tokens.next(), &[ANY, SOME, ALL]) && tokens.next() == Some(&Token::LParen)).then_some(operator)
}

/// A name is in lower case unless it is quoted.
pub fn normalized(name: &Ident) -> String {
    if name.quote_style.is_some() { name.value.clone() } else { name.value.to_ascii_lowercase() }
}

pub fn table_reference(name: &ObjectName) -> Result<TableReference> {
    let parts: Option<Vec<_>> = name.0.iter().map(|part| part.as_ident().map(normalized)).collect();
    match parts.as_deref() {
        Some([table]) => Ok(TableReference::bare(&**table)),
        Some([schema, table]) => Ok(TableReference::partial(&**schema, &**table)),
        Some([catalog, schema, table]) => Ok(TableReference::full(&**catalog, &**schema, &**table)),
        _ => Err(Error::invalid(format!("'{name}' is not a table's name; write at most catalog.schema.table"))),
    }
}

/// From 0, for `$1`, `$2`…
pub fn parameter_index(name: &str) -> Option<usize> {
    name.get(1..)?.parse::<usize>().ok()?.checked_sub(1)
}
