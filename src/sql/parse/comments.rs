//! A carriage return ends a `--` comment, as in PostgreSQL and DuckDB. The library's tokenizer reads on to the next line
//! feed, which in a file with only carriage returns could take the `WHERE` off a `DELETE`.

use std::borrow::Cow;
use std::collections::HashSet;

use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer, Whitespace};

use crate::sql::SqlDialect;

/// Puts a line feed for each lone carriage return that ends a comment. Strings and byte offsets stay as they are.
pub fn end_comments(sql: &str) -> Cow<'_, str> {
    let is_lone_return = |offset: usize| sql[offset..].starts_with('\r') && !sql[offset..].starts_with("\r\n");
    if !sql.contains("--") || !sql.match_indices('\r').any(|(offset, _)| is_lone_return(offset)) {
        return Cow::Borrowed(sql);
    }
    let commented_lines = lines_with_comments(&sql.replace("\r\n", "\n").replace('\r', "\n"));
    let mut ended = String::with_capacity(sql.len());
    let mut line = 1;
    for (offset, character) in sql.char_indices() {
        let ends_line = character == '\n' || is_lone_return(offset);
        ended.push(if ends_line && commented_lines.contains(&line) { '\n' } else { character });
        line += u64::from(ends_line);
    }
    Cow::Owned(ended)
}

/// Up to the first mistake, which is the parser's to report.
fn lines_with_comments(sql: &str) -> HashSet<u64> {
    let mut tokens = Vec::new();
    _ = Tokenizer::new(&SqlDialect, sql).tokenize_with_location_into_buf(&mut tokens);
    tokens.retain(|token| matches!(token.token, Token::Whitespace(Whitespace::SingleLineComment { .. })));
    tokens.iter().map(|comment| comment.span.start.line).collect()
}
