//! Completes the word before the cursor: a table after `FROM`, a column after `alias.`, and elsewhere the columns of
//! the statement's tables, functions and keywords. Tables are asked for at each Tab, so they are never stale.

use std::cell::RefCell;
use std::time::Duration;

use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::keywords::{Keyword, RESERVED_FOR_COLUMN_ALIAS, RESERVED_FOR_TABLE_ALIAS};
use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer};
use rustyline::completion::Completer;
use rustyline::highlight::Highlighter;
use rustyline::hint::Hinter;
use rustyline::validate::Validator;
use rustyline::{Context, Helper};

use super::catalog::{self, TablePath};
use super::{Shell, commands};
use crate::catalog::{CATALOG_NAME, DEFAULT_SCHEMA};
use crate::cli::client::Client;
use alula_core::error::Result;
use alula_core::text::identifier;

/// The keyboard is dead meanwhile.
const PATIENCE: Duration = Duration::from_secs(10);
const KEYWORDS: &str = "ALL ALTER ANALYZE AND ANTI AS ASC ASOF BEGIN BETWEEN BY CASE CAST COLUMNS COMMIT COPY CREATE \
    CROSS DELETE DESC DESCRIBE DISTINCT DROP ELSE END EXCEPT EXCLUDE EXISTS EXPLAIN EXTERNAL FALSE FILTER FROM FULL \
    GROUP HAVING ILIKE IN INNER INSERT INTERSECT INTERVAL INTO IS JOIN LATERAL LEFT LIKE LIMIT LOCATION MATCHED MERGE \
    NOT NULL OFFSET ON OPTIMIZE OR ORDER OUTER OVER PARTITION PIVOT QUALIFY RECURSIVE REPLACE RIGHT ROLLBACK SELECT \
    SEMI SET SHOW SUMMARIZE TABLE TABLES TEMP THEN TRUE TRUNCATE UNION UNNEST UNPIVOT UPDATE USING VACUUM VALUES VIEW \
    WHEN WHERE WINDOW WITH";
const BEFORE_TABLE: [&str; 11] =
    ["from", "join", "into", "update", "table", "view", "describe", "summarize", "truncate", "optimize", "vacuum"];

pub(super) struct Completion<'a, 'b>(pub &'a RefCell<Shell<'b>>);

impl Completer for Completion<'_, '_> {
    type Candidate = String;

    fn complete(&self, line: &str, cursor: usize, _: &Context<'_>) -> rustyline::Result<(usize, Vec<String>)> {
        let Shell { connection, pending, functions, .. } = &mut *self.0.borrow_mut();
        let start = word_start(&line[..cursor]);
        let word = &line[start..cursor];
        let (before, after) = (format!("{pending}{}", &line[..start]), &line[cursor..]);
        let gather = async |client: &mut Client| {
            let found = tokio::time::timeout(PATIENCE, candidates(client, functions, &before, word, after)).await;
            found.unwrap_or(Ok(Vec::new()))
        };
        // There is no place for an error within a line. The statement will show it.
        let mut found = connection.ask(gather).unwrap_or_default();
        let typed = plain(word);
        found.retain(|candidate| plain(candidate).starts_with(&typed) && !candidate.contains(char::is_control));
        found.sort();
        found.dedup();
        Ok((start, found))
    }
}

impl Helper for Completion<'_, '_> {}
impl Highlighter for Completion<'_, '_> {}
impl Validator for Completion<'_, '_> {}

impl Hinter for Completion<'_, '_> {
    type Hint = String;
}

/// Where the last name starts, with its qualifiers. A quoted part may hold anything.
fn word_start(text: &str) -> usize {
    let (mut start, mut quote) = (0, None);
    for (at, letter) in text.char_indices() {
        match (quote, letter) {
            (Some(open), _) if open != letter => {}
            (Some(_), _) => quote = None,
            (None, '"' | '\'') => quote = Some(letter),
            (None, '_' | '.' | '\\') => {}
            (None, _) if letter.is_alphanumeric() => {}
            (None, _) => start = at + letter.len_utf8(),
        }
    }
    start
}

/// For comparing names, however they are typed.
fn plain(name: &str) -> String {
    name.replace('"', "").to_lowercase()
}

fn written(name: &str) -> String {
    let is_reserved = match Token::make_word(name, None) {
        Token::Word(word) => {
            [RESERVED_FOR_COLUMN_ALIAS, RESERVED_FOR_TABLE_ALIAS].iter().any(|it| it.contains(&word.keyword))
        }
        _ => false,
    };
    if is_reserved { format!("\"{name}\"") } else { identifier(name) }
}

/// Each way to write the table's name, the shortest first.
fn spellings(TablePath { catalog, schema, name }: &TablePath) -> Vec<String> {
    let parts = [catalog, schema, name].map(|part| written(part));
    let shortest = match (catalog.as_str(), schema.as_str()) {
        (CATALOG_NAME, DEFAULT_SCHEMA) => 2,
        (CATALOG_NAME, _) => 1,
        _ => 0,
    };
    (0..=shortest).rev().map(|first| parts[first..].join(".")).collect()
}

async fn candidates(
    client: &mut Client,
    functions: &mut Option<Vec<String>>,
    before: &str,
    word: &str,
    after: &str,
) -> Result<Vec<String>> {
    if word.starts_with('\\') {
        return Ok(commands::NAMES.map(str::to_owned).into());
    }
    let tables = catalog::tables(client).await?;
    let last_word = before.split(|letter: char| letter.is_whitespace() || letter == '(').rfind(|it| !it.is_empty());
    let last_word = last_word.unwrap_or_default().to_lowercase();
    let is_qualified = word.contains('.');
    let table_names =
        tables.iter().flat_map(|table| spellings(table).into_iter().take(if is_qualified { 3 } else { 1 }));
    if before.trim_end().ends_with(|last| last != '(') && BEFORE_TABLE.contains(&last_word.as_str())
        || before.starts_with('\\')
    {
        return Ok(table_names.filter(|name| !word.is_empty() || !name.starts_with("information_schema.")).collect());
    }
    let follows_comma = !word.is_empty() && before.trim_end().ends_with(',');
    let mut found: Vec<_> = if is_qualified || follows_comma { table_names.collect() } else { Vec::new() };
    let qualifier = word.rsplit_once('.').map(|(qualifier, _)| qualifier);
    for Mention { table, alias } in mentions(&format!("{before} {after}"), &tables) {
        let is_meant = |typed: &str| [&alias, &table].iter().any(|name| plain(name) == plain(typed));
        if qualifier.is_none_or(is_meant) {
            let prefix = qualifier.map(|typed| format!("{typed}.")).unwrap_or_default();
            let columns = catalog::columns_of(client, &table).await.into_iter().flat_map(|it| it.fields().to_vec());
            found.extend(columns.map(|field| format!("{prefix}{}", written(field.name()))));
        }
    }
    if word.starts_with(char::is_alphabetic) && !is_qualified {
        let is_lower = word.contains(char::is_lowercase);
        let as_typed = |keyword: &str| if is_lower { keyword.to_lowercase() } else { keyword.to_owned() };
        found.extend(KEYWORDS.split(' ').map(as_typed));
        // No statement starts with a function.
        if before.trim().is_empty() {
            return Ok(found);
        }
        if functions.is_none() {
            *functions = Some(catalog::functions(client).await?);
        }
        found.extend(functions.iter().flatten().map(|name| format!("{name}(")));
    }
    Ok(found)
}

/// A table that a statement names.
struct Mention {
    table: String,
    /// The next word, which may be a keyword and then does no harm.
    alias: String,
}

fn mentions(sql: &str, tables: &[TablePath]) -> Vec<Mention> {
    let mut tokens = Vec::new();
    // An unclosed quote leaves the tokens before it.
    let _ = Tokenizer::new(&GenericDialect, sql).tokenize_with_location_into_buf(&mut tokens);
    let mut names: Vec<String> = Vec::new();
    let mut is_joined = false;
    for token in tokens {
        match (&token.token, names.last_mut()) {
            (Token::Word(word), Some(last)) if is_joined => *last += &format!(".{word}"),
            (Token::Word(word), _) if word.keyword != Keyword::AS => names.push(word.to_string()),
            _ => {}
        }
        is_joined = token.token == Token::Period;
    }
    let known: std::collections::HashSet<_> = tables.iter().flat_map(spellings).map(|name| plain(&name)).collect();
    let mention = |(index, table): (usize, &String)| Mention {
        table: table.clone(),
        alias: names.get(index + 1).cloned().unwrap_or_default(),
    };
    names.iter().enumerate().filter(|(_, name)| known.contains(&plain(name))).map(mention).collect()
}
