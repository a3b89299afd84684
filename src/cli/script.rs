//! Cuts text into statements, at the semicolons that are outside strings and comments.

use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::tokenizer::{Location, Token, Tokenizer};

use crate::sql::end_comments;

#[derive(Debug, PartialEq)]
pub struct ScriptStatement<'a> {
    pub sql: &'a str,
    /// The line of the script on which it starts.
    pub line: u64,
    /// A semicolon ends it.
    pub is_complete: bool,
}

pub fn split(script: &str) -> Vec<ScriptStatement<'_>> {
    let text = &*end_comments(script);
    let mut tokens = Vec::new();
    // After an unclosed quote, the rest is one unfinished statement.
    let failure = Tokenizer::new(&GenericDialect, text).tokenize_with_location_into_buf(&mut tokens).err();
    let mut cursor = Cursor { text, offset: 0, location: Location::new(1, 1) };
    let mut statements = Vec::new();
    let mut start = None;
    for token in &tokens {
        match token.token {
            Token::Whitespace(_) => {}
            Token::SemiColon => {
                if let Some((offset, line)) = start.take() {
                    statements.push(ScriptStatement {
                        sql: &script[offset..cursor.seek(token.span.start)],
                        line,
                        is_complete: true,
                    });
                }
            }
            _ => drop(start.get_or_insert_with(|| (cursor.seek(token.span.start), token.span.start.line))),
        }
    }
    let unread = failure.map(|_| tokens.last().map_or(Location::new(1, 1), |last| last.span.end));
    if let Some((offset, line)) = start.or_else(|| unread.map(|location| (cursor.seek(location), location.line))) {
        statements.push(ScriptStatement { sql: &script[offset..], line, is_complete: false });
    }
    statements
}

/// Turns the tokenizer's lines and columns into byte offsets, moving only forward.
struct Cursor<'a> {
    text: &'a str,
    offset: usize,
    location: Location,
}

impl Cursor<'_> {
    fn seek(&mut self, target: Location) -> usize {
        let mut characters = self.text[self.offset..].chars();
        while self.location < target
            && let Some(character) = characters.next()
        {
            let Location { line, column } = self.location;
            self.location =
                if character == '\n' { Location::new(line + 1, 1) } else { Location::new(line, column + 1) };
            self.offset += character.len_utf8();
        }
        self.offset
    }
}
