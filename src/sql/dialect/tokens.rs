//! Syntax that the parser lacks and that no dialect can add, rewritten among the tokens.

use datafusion::sql::sqlparser::keywords::Keyword::{
    AS, CROSS, DISTINCT, FROM, FULL, INNER, JOIN, LEFT, MATERIALIZED, NATURAL, NOT, ON, OUTER, RIGHT, SELECT, USING,
    VALUES, WITH,
};
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan, Whitespace};

use super::is_one_of;

/// The parser reads `WITH t AS [NOT] MATERIALIZED (…)` only in its dialect for PostgreSQL. The hint changes no result.
pub fn blank_out_materialized(tokens: &mut [TokenWithSpan]) {
    let mut words: Vec<_> =
        tokens.iter_mut().map(|it| &mut it.token).filter(|it| !matches!(it, Token::Whitespace(_))).collect();
    for start in 1..words.len() {
        let word = |position: usize| words.get(position).map(|token| &**token);
        let end = start + usize::from(is_one_of(word(start), &[NOT]));
        let is_hint = is_one_of(word(start - 1), &[AS]) && is_one_of(word(end), &[MATERIALIZED]);
        // `FROM t AS materialized (a, b)` is an alias.
        let starts_query =
            word(end + 2) == Some(&Token::LParen) || is_one_of(word(end + 2), &[SELECT, WITH, VALUES, FROM]);
        if is_hint && word(end + 1) == Some(&Token::LParen) && starts_query {
            words[start..=end].iter_mut().for_each(|token| **token = Token::Whitespace(Whitespace::Space));
        }
    }
}

/// The joins within one pair of brackets, by the positions of their keywords.
#[derive(Default)]
struct Joins {
    awaiting_condition: Vec<usize>,
    latest: usize,
}

/// `a JOIN b JOIN c ON x ON y` is `a JOIN (b JOIN c ON x) ON y`: a condition belongs to the last join that has none.
pub fn bracket_nested_joins(tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    let is_word = |token: &&Token| !matches!(token, Token::Whitespace(_));
    let (mut joins, mut around) = (Joins::default(), Vec::new());
    let mut brackets = vec![None; tokens.len()];
    for (position, token) in tokens.iter().map(|it| &it.token).enumerate() {
        let mut before = tokens[..position].iter().rev().map(|it| &it.token).filter(is_word);
        if *token == Token::LParen {
            around.push(std::mem::take(&mut joins));
        } else if *token == Token::RParen {
            joins = around.pop().unwrap_or_default();
        } else if is_one_of(Some(token), &[JOIN]) {
            let kind = before.find(|word| !is_one_of(Some(word), &[INNER, LEFT, RIGHT, FULL, OUTER]));
            if !is_one_of(kind, &[CROSS, NATURAL]) {
                joins.awaiting_condition.push(position);
            }
            joins.latest = position;
        } else if is_one_of(Some(token), &[ON, USING])
            && before.next().is_some_and(|word| *word != Token::Period && !is_one_of(Some(word), &[AS, DISTINCT]))
            && let Some(join) = joins.awaiting_condition.pop().filter(|join| *join != joins.latest)
        {
            (brackets[join], brackets[position - 1]) = (Some(Token::LParen), Some(Token::RParen));
        }
    }
    let with_bracket = |(token, bracket): (TokenWithSpan, Option<Token>)| {
        let bracket = bracket.map(|bracket| TokenWithSpan::new(bracket, token.span));
        std::iter::once(token).chain(bracket)
    };
    tokens.into_iter().zip(brackets).flat_map(with_bracket).collect()
}
