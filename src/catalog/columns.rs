//! The columns that a table declares, written as in `CREATE TABLE`.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;

use super::{DEFAULT_TIME_ZONE, arrow_type};
use alula_core::error::{Error, Result};

/// Brackets in one definition. The parser follows a type's nesting by recursion, with no limit of its own.
const MAX_BRACKETS: usize = 200;

/// Reads a name and a type. Also gives them as text.
pub fn parse_column(parser: &mut Parser<'_>) -> Result<(Field, String)> {
    let (name, sql_type) = (parser.parse_identifier()?.value, parser.parse_data_type()?);
    let text = format!("\"{}\" {sql_type}", name.replace('"', "\"\""));
    Ok((Field::new(name, arrow_type(&sql_type, &DEFAULT_TIME_ZONE.into())?, true), text))
}

/// Each text is one column, such as `day DATE`, or several with commas between.
pub fn schema_of(texts: &[String]) -> Result<SchemaRef> {
    let mut fields = Vec::new();
    let mut parse_one = |text: &str| -> Result<()> {
        let depths = text.bytes().scan(0_usize, |depth, byte| {
            *depth = (*depth + usize::from(byte == b'(')).saturating_sub(usize::from(byte == b')'));
            Some(*depth)
        });
        if text.matches(['<', '[']).count().max(depths.max().unwrap_or(0)) > MAX_BRACKETS {
            return Err(Error::invalid(format!(
                "it has over {MAX_BRACKETS} brackets; give each column a string of its own"
            )));
        }
        let mut parser = Parser::new(&GenericDialect).try_with_sql(text)?;
        while parser.peek_token().token != Token::EOF {
            fields.push(parse_column(&mut parser)?.0);
            if !parser.consume_token(&Token::Comma) {
                parser.expect_token(&Token::EOF)?;
            }
        }
        Ok(())
    };
    for text in texts {
        let hint = |error: Error| Error::invalid(format!("{error}; write a name and a type, such as \"day DATE\""));
        parse_one(text)
            .map_err(|error| hint(error).about(format_args!("'{}'", alula_core::text::abridge(text, 80))))?;
    }
    distinct(fields)
}

pub fn distinct(fields: Vec<Field>) -> Result<SchemaRef> {
    let mut names = HashSet::new();
    match fields.iter().find(|field| !names.insert(field.name())) {
        Some(twice) => Err(Error::invalid(format!("'{}' is declared twice", twice.name()))),
        None if fields.is_empty() => Err(Error::invalid("a table needs a column, and there are none")),
        None => Ok(Arc::new(Schema::new(fields))),
    }
}

/// The same columns, unless two have one name.
pub fn distinct_columns(schema: &Schema) -> Result<SchemaRef> {
    distinct(schema.fields().iter().map(|field| Field::clone(field)).collect())
}
