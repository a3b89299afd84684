//! Limits on a statement, checked before it is parsed: its tree is built, walked and dropped by recursion.

use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use crate::error::{Error, ErrorKind, Result};

const MAX_STATEMENT_BYTES: usize = 1 << 20;
/// Levels of brackets and `CASE`.
pub(super) const MAX_NESTING: usize = 200;
/// `a OR b OR c…` and `… UNION … UNION …` grow one level deeper with each operator.
const MAX_CHAIN: usize = 4000;

pub(super) fn check_size(sql: &str) -> Result<()> {
    if sql.len() > MAX_STATEMENT_BYTES {
        return Err(over_limit(format!("has {} bytes", sql.len()), MAX_STATEMENT_BYTES));
    }
    Ok(())
}

fn over_limit(fact: String, limit: usize) -> Error {
    ErrorKind::Exhausted.because(format!("the statement {fact}; the limit is {limit}"))
}

/// What lies between one pair of brackets.
#[derive(Default)]
struct Level {
    /// Joins and set operations, which chain across commas.
    relations: usize,
    /// Operators in the current item of a list.
    operators: usize,
    /// The deepest bracket in the current item.
    inner: usize,
    deepest_item: usize,
    is_case: bool,
}

impl Level {
    fn depth(&self) -> usize {
        self.relations + self.deepest_item.max(self.operators + self.inner)
    }

    fn end_item(&mut self) {
        self.deepest_item = self.deepest_item.max(self.operators + self.inner);
        (self.operators, self.inner) = (0, 0);
    }
}

/// Refuses a statement whose tree could be too deep, by an upper bound on that depth.
pub(super) fn check_depth(tokens: &[TokenWithSpan]) -> Result<()> {
    use Keyword::*;
    let mut outer = Vec::new();
    let mut level = Level::default();
    for token in tokens {
        let keyword = match &token.token {
            Token::Word(word) => Some(word.keyword),
            _ => None,
        };
        match (&token.token, keyword) {
            (Token::LParen | Token::LBracket | Token::LBrace, _) | (_, Some(CASE)) => {
                // `a[1][2]…` chains too.
                level.operators += usize::from(token.token == Token::LBracket);
                let inner = Level { is_case: keyword.is_some(), ..Level::default() };
                outer.push(std::mem::replace(&mut level, inner));
            }
            (Token::RParen | Token::RBracket | Token::RBrace, _) => close(&mut level, &mut outer),
            (_, Some(END)) if level.is_case => close(&mut level, &mut outer),
            (Token::Comma, _) | (_, Some(WHEN | SELECT)) => level.end_item(),
            (_, Some(JOIN | UNION | INTERSECT | EXCEPT | MINUS)) => level.relations += 1,
            (
                _,
                Some(AND | OR | XOR | NOT | IS | IN | LIKE | ILIKE | RLIKE | REGEXP | SIMILAR | BETWEEN | AT | DIV),
            )
            | (_, Some(COLLATE | OVERLAPS | OPERATOR | MEMBER | NOTNULL | PIVOT | UNPIVOT)) => level.operators += 1,
            (Token::Word(_) | Token::Whitespace(_) | Token::Number(..) | Token::Placeholder(_), _) => {}
            // A comparison between two ORs does not deepen the chain, but counting it keeps the bound simple.
            (Token::SingleQuotedString(_) | Token::Period, _) => {}
            _ => level.operators += 1,
        }
        if outer.len() > MAX_NESTING {
            return Err(over_limit("is nested too deeply".to_owned(), MAX_NESTING));
        }
        if level.depth() > MAX_CHAIN {
            return Err(over_limit(
                "chains too many operators, where IN (…) or VALUES might serve".to_owned(),
                MAX_CHAIN,
            ));
        }
    }
    Ok(())
}

fn close(level: &mut Level, outer: &mut Vec<Level>) {
    if let Some(parent) = outer.pop() {
        let closed = std::mem::replace(level, parent);
        level.inner = level.inner.max(closed.depth() + 1);
    }
}
