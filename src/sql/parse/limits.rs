//! Limits on a statement, checked before it is parsed. Its tree is built, walked and dropped by recursion, and
//! parsing is one call that cannot be interrupted.

use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use alula_core::error::{Error, ErrorKind, Result};

pub const MAX_STATEMENT_BYTES: usize = 1 << 20;
/// Levels of brackets and `CASE`.
pub(super) const MAX_NESTING: usize = 200;
/// The parser takes several steps for each level of brackets.
pub(super) const MAX_RECURSION: usize = 4 * MAX_NESTING;

/// The three kinds of chain, each of which grows a tree one level deeper with every link.
const OPERATORS: usize = 0;
const CONDITIONS: usize = 1;
const RELATIONS: usize = 2;
/// Planning takes quadratic time in a chain of operators. `balance` spares conditions that.
const MAX_CHAINS: [(usize, &str); 3] = [
    (500, "operators in one expression"),
    (10_000, "ANDs and ORs, where IN (…) might serve"),
    (1000, "joins and set operations"),
];

type Depths = [usize; 3];

pub(super) fn check_size(sql: &str) -> Result<()> {
    if sql.len() > MAX_STATEMENT_BYTES {
        return Err(over_limit(&format!("has {} bytes", sql.len()), MAX_STATEMENT_BYTES));
    }
    Ok(())
}

fn over_limit(fact: &str, limit: usize) -> Error {
    ErrorKind::Exhausted.because(format!("the statement {fact}; the limit is {limit}"))
}

/// What lies between one pair of brackets. Each figure is kept for every kind of chain.
#[derive(Default)]
struct Level {
    /// The links of the current chain.
    links: Depths,
    /// The deepest bracket within the current chain.
    inner: Depths,
    /// The deepest of the chains that have ended.
    ended: Depths,
    is_case: bool,
}

impl Level {
    fn depth(&self, kind: usize) -> usize {
        self.ended[kind].max(self.links[kind] + self.inner[kind])
    }

    fn end_chain(&mut self, kind: usize) {
        (self.ended[kind], self.links[kind], self.inner[kind]) = (self.depth(kind), 0, 0);
    }
}

/// Refuses a statement whose tree could be too deep, by an upper bound on that depth.
pub(super) fn check_depth(tokens: &[TokenWithSpan]) -> Result<()> {
    use Keyword::*;
    let mut outer = Vec::new();
    let mut level = Level::default();
    let mut in_between = false;
    for token in tokens {
        let keyword = match &token.token {
            Token::Word(word) => Some(word.keyword),
            _ => None,
        };
        match (&token.token, keyword) {
            (Token::LParen | Token::LBracket | Token::LBrace, _) | (_, Some(CASE)) => {
                // `a[1][2]…` chains too.
                level.links[OPERATORS] += usize::from(token.token == Token::LBracket);
                let inner = Level { is_case: keyword.is_some(), ..Level::default() };
                outer.push(std::mem::replace(&mut level, inner));
            }
            (Token::RParen | Token::RBracket | Token::RBrace, _) => close(&mut level, &mut outer),
            (_, Some(END)) if level.is_case => close(&mut level, &mut outer),
            (Token::Comma, _) | (_, Some(WHEN | SELECT | ON)) => {
                [OPERATORS, CONDITIONS].into_iter().for_each(|kind| level.end_chain(kind))
            }
            (_, Some(JOIN | UNION | INTERSECT | EXCEPT | MINUS | PIVOT | UNPIVOT | EXPLAIN)) => {
                level.links[RELATIONS] += 1
            }
            (_, Some(AND)) if in_between => in_between = false,
            (_, Some(AND | OR)) => {
                level.links[CONDITIONS] += 1;
                level.end_chain(OPERATORS);
            }
            (_, Some(XOR | NOT | IS | IN | LIKE | ILIKE | RLIKE | REGEXP | SIMILAR | BETWEEN | AT | DIV))
            | (_, Some(COLLATE | OVERLAPS | OPERATOR | MEMBER | NOTNULL)) => {
                in_between |= keyword == Some(BETWEEN);
                level.links[OPERATORS] += 1;
            }
            (Token::Word(_) | Token::Whitespace(_) | Token::Number(..) | Token::Placeholder(_), _) => {}
            (Token::SingleQuotedString(_) | Token::Period, _) => {}
            _ => level.links[OPERATORS] += 1,
        }
        if outer.len() > MAX_NESTING {
            return Err(over_limit("is nested too deeply", MAX_NESTING));
        }
        if let Some((_, (limit, what))) =
            MAX_CHAINS.iter().enumerate().find(|(kind, (limit, _))| level.depth(*kind) > *limit)
        {
            return Err(over_limit(&format!("chains too many {what}"), *limit));
        }
    }
    Ok(())
}

fn close(level: &mut Level, outer: &mut Vec<Level>) {
    if let Some(parent) = outer.pop() {
        let closed = std::mem::replace(level, parent);
        for (kind, inner) in level.inner.iter_mut().enumerate() {
            *inner = closed.depth(kind).max(*inner);
        }
    }
}
