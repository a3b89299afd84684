//! The columns that a table declares, written as in `CREATE TABLE`.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::common::DFSchema;
use datafusion::execution::SessionStateBuilder;
use datafusion::logical_expr::ExprSchemable;
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;

use crate::error::{Error, Result};

/// Brackets in one definition. The parser follows a type's nesting by recursion, with no limit of its own.
const MAX_BRACKETS: usize = 200;

/// Each text is one column, such as `day DATE`, or several with commas between.
pub(super) fn parse(texts: &[String]) -> Result<SchemaRef> {
    let (state, no_columns) = (SessionStateBuilder::new().build(), DFSchema::empty());
    let mut fields = Vec::new();
    let mut parse_one = |text: &str| -> Result<()> {
        if text.matches(['<', '[']).count() > MAX_BRACKETS {
            return Err(Error::invalid(format!(
                "it has over {MAX_BRACKETS} brackets; give each column a string of its own"
            )));
        }
        let mut parser = Parser::new(&GenericDialect).try_with_sql(text)?;
        while parser.peek_token().token != Token::EOF {
            let (name, sql_type) = (parser.parse_identifier()?.value, parser.parse_data_type()?);
            let null = state.create_logical_expr(&format!("CAST(NULL AS {sql_type})"), &no_columns)?;
            fields.push(Field::new(name, null.get_type(&no_columns)?, true));
            if !parser.consume_token(&Token::Comma) {
                parser.expect_token(&Token::EOF)?;
            }
        }
        Ok(())
    };
    for text in texts {
        let hint = |error: Error| Error::invalid(format!("{error}; write a name and a type, such as \"day DATE\""));
        parse_one(text).map_err(|error| hint(error).about(format_args!("'{}'", crate::text::abridge(text, 80))))?;
    }
    let mut names = HashSet::new();
    match fields.iter().find(|field| !names.insert(field.name())) {
        Some(twice) => Err(Error::invalid(format!("'{}' is declared twice", twice.name()))),
        None if fields.is_empty() => Err(Error::invalid("there are none")),
        None => Ok(Arc::new(Schema::new(fields))),
    }
}
