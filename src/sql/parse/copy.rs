//! `COPY … TO`. Its options may stand in brackets or not, as DuckDB, PostgreSQL and DataFusion variously have them.

use datafusion::sql::sqlparser::keywords::Keyword::*;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;

use super::change::{fill_in, with_tokens};
use super::define::{names_in_brackets, with_commas};
use super::{Body, Command, word_or_string};
use alula_core::error::{Error, ErrorKind, Result, suggest};
use alula_core::format::write::Codec;
use alula_core::storage::FileKind;
use alula_core::table::write::CopyOptions;

const OPTION_NAMES: [&str; 7] =
    ["format", "compression", "partition_by", "overwrite", "header", "delimiter", "escape_formulas"];
const FORMATS: [(&str, FileKind); 3] =
    [("parquet", FileKind::Parquet), ("csv", FileKind::Csv), ("json", FileKind::Json)];
const CODECS: [(&str, Codec); 6] = [
    ("zstd", Codec::Zstd),
    ("snappy", Codec::Snappy),
    ("gzip", Codec::Gzip),
    ("lz4", Codec::Lz4),
    ("none", Codec::None),
    ("uncompressed", Codec::None),
];
const SWITCHES: [(&str, bool); 6] =
    [("true", true), ("false", false), ("on", true), ("off", false), ("1", true), ("0", false)];

pub(super) fn parse(parser: &mut Parser<'_>) -> Result<Command> {
    let query = if parser.consume_token(&Token::LParen) {
        let (_, query) = with_tokens(parser, Parser::parse_query)?;
        parser.expect_token(&Token::RParen)?;
        query
    } else {
        fill_in("SELECT * FROM ?", &[&with_tokens(parser, |parser| parser.parse_object_name(false))?.1])?
    };
    if parser.peek_keyword(FROM) {
        return Err(ErrorKind::Unsupported.because("COPY … FROM is not supported; write INSERT INTO t FROM 'url'"));
    }
    parser.expect_keyword(TO)?;
    let (url, mut options) = (parser.parse_literal_string()?, CopyOptions::default());
    while parser.peek_token_ref().token != Token::EOF {
        _ = parser.parse_one_of_keywords(&[WITH, OPTIONS]);
        if parser.consume_token(&Token::LParen) {
            with_commas(parser, |parser| option(parser, &mut options))?;
            parser.expect_token(&Token::RParen)?;
        } else {
            option(parser, &mut options)?;
        }
    }
    Ok(Command::Copy { body: Body { is_inserted: true, ..Body::parse_query(query)? }, url, options })
}

fn option(parser: &mut Parser<'_>, options: &mut CopyOptions) -> Result<()> {
    let name = if parser.parse_keywords(&[PARTITIONED, BY]) || parser.parse_keywords(&[PARTITION, BY]) {
        "partition_by".to_owned()
    } else if parser.parse_keywords(&[STORED, AS]) {
        "format".to_owned()
    } else {
        word_or_string(parser)?.to_lowercase()
    };
    _ = parser.consume_token(&Token::Eq);
    match name.as_str() {
        "format" => options.format = Some(one_of(&name, &FORMATS, parser)?),
        "compression" | "codec" => options.codec = Some(one_of(&name, &CODECS, parser)?),
        "partition_by" if parser.peek_token_ref().token == Token::LParen => {
            options.partition_by = names_in_brackets(parser)?
        }
        "partition_by" => options.partition_by = vec![word_or_string(parser)?],
        "overwrite" => options.overwrites = switch(parser),
        "header" => options.has_header = Some(switch(parser)),
        "escape_formulas" => options.escapes_formulas = Some(switch(parser)),
        "delimiter" | "delim" | "sep" => options.delimiter = Some(delimiter(&word_or_string(parser)?)?),
        _ => return Err(Error::invalid(format!("unknown option '{name}' of COPY{}", suggest(&name, &OPTION_NAMES)))),
    }
    Ok(())
}

fn find<T: Copy>(word: &str, choices: &[(&str, T)]) -> Option<T> {
    choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(word)).map(|(_, choice)| *choice)
}

fn one_of<T: Copy>(option: &str, choices: &[(&str, T)], parser: &mut Parser<'_>) -> Result<T> {
    let (word, names) = (word_or_string(parser)?, Vec::from_iter(choices.iter().map(|(name, _)| *name)));
    find(&word, choices).ok_or_else(|| Error::invalid(format!("unknown {option} '{word}'{}", suggest(&word, &names))))
}

/// Without a value it is on.
fn switch(parser: &mut Parser<'_>) -> bool {
    let value = find(parser.peek_token_ref().token.to_string().trim_matches('\''), &SWITCHES);
    value.inspect(|_| parser.advance_token()).unwrap_or(true)
}

fn delimiter(text: &str) -> Result<u8> {
    match text.as_bytes() {
        br"\t" => Ok(b'\t'),
        [byte] if !b"\"\r\n".contains(byte) => Ok(*byte),
        _ => Err(Error::invalid("a DELIMITER is one ASCII character, and no quote or line break")),
    }
}
