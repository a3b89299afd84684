//! Syntax that the parser lacks and that no dialect can add, rewritten among the tokens.

use datafusion::sql::sqlparser::keywords::Keyword::{
    AS, CROSS, DATE, DISTINCT, FOR, FROM, FULL, INNER, JOIN, LEFT, MATERIALIZED, NATURAL, NOT, OF, ON, OUTER, RIGHT,
    SELECT, SYSTEM_TIME, TIMESTAMP, TIMESTAMPTZ, USING, VALUES, VERSION, WITH,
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

pub const VERSION_ARGUMENT: &str = "$version";
pub const TIME_ARGUMENT: &str = "$time";

/// Makes `t [FOR] VERSION AS OF 3` into `t("$version" => 3)`, and `f(…) FOR TIMESTAMP AS OF '…'` into a further argument.
/// The parser's own syntax for versions would take `at` and `before` for keywords, which are aliases here.
pub fn versions_as_arguments(tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    let mut rewritten: Vec<TokenWithSpan> = Vec::with_capacity(tokens.len());
    for next in tokens {
        let is_value = matches!(next.token, Token::Number(..) | Token::SingleQuotedString(_) | Token::Placeholder(_));
        let Some((table_end, name)) = is_value.then(|| version_clause(&rewritten)).flatten() else {
            rewritten.push(next);
            continue;
        };
        rewritten.truncate(table_end + 1);
        let is_call = rewritten.pop_if(|last| last.token == Token::RParen).is_some();
        let opening = if is_call { Token::Comma } else { Token::LParen };
        let argument = [opening, Token::make_word(name, Some('"')), Token::RArrow, next.token, Token::RParen];
        rewritten.extend(argument.map(|token| TokenWithSpan { token, span: next.span }));
    }
    rewritten
}

/// If the tokens end with such a clause but for its value: the position of the last one before it, and its argument's name.
fn version_clause(tokens: &[TokenWithSpan]) -> Option<(usize, &'static str)> {
    let words = tokens.iter().map(|it| &it.token).enumerate().rev();
    let mut words = words.filter(|(_, token)| !matches!(token, Token::Whitespace(_))).peekable();
    let mut takes = |keywords: &[_]| words.next_if(|(_, token)| is_one_of(Some(token), keywords)).is_some();
    takes(&[TIMESTAMP, TIMESTAMPTZ, DATE]);
    if !takes(&[OF]) || !takes(&[AS]) {
        return None;
    }
    let name =
        if takes(&[VERSION]) { VERSION_ARGUMENT } else { takes(&[TIMESTAMP, SYSTEM_TIME]).then_some(TIME_ARGUMENT)? };
    takes(&[FOR]);
    words.next().map(|(position, _)| (position, name))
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
