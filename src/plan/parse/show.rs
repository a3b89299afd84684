//! `SHOW`, as queries on `information_schema`.

use datafusion::sql::sqlparser::keywords::Keyword::*;
use datafusion::sql::sqlparser::parser::Parser;

use super::control::option_name;
use super::{table_name, whole};
use crate::error::Result;
use crate::plan::Options;

/// `None` leaves the statement to DataFusion.
pub(super) fn as_query(mut parser: Parser<'_>) -> Result<Option<String>> {
    let is_full = parser.parse_one_of_keywords(&[FULL, EXTENDED]).is_some();
    let Some(what) = parser.parse_one_of_keywords(&[TABLES, VIEWS, COLUMNS, SCHEMAS, DATABASES, CATALOGS]) else {
        let name = whole(parser, option_name).and_then(|name| Options::proper_name(&name)).ok();
        return Ok(
            name.map(|name| format!("SELECT name, value FROM information_schema.df_settings WHERE name = '{name}'"))
        );
    };
    whole(parser, |parser| {
        Ok(Some(match what {
            TABLES => format!("SELECT * FROM information_schema.tables WHERE {}", tables_wanted(parser)?),
            VIEWS => format!("SELECT * FROM information_schema.views WHERE {}", tables_wanted(parser)?),
            COLUMNS => columns(parser, is_full)?,
            SCHEMAS => "SELECT schema_name FROM information_schema.schemata".to_owned(),
            _ => "SELECT current_catalog() AS catalog_name".to_owned(),
        }))
    })
}

fn tables_wanted(parser: &mut Parser<'_>) -> Result<String> {
    let mut conditions = vec!["true".to_owned()];
    if parser.parse_one_of_keywords(&[FROM, IN]).is_some() {
        conditions.push(format!("table_schema = lower({})", quoted(table_name(parser)?.table(), '\'')));
    }
    if parser.parse_one_of_keywords(&[LIKE, ILIKE]).is_some() {
        conditions.push(format!("table_name ILIKE {}", quoted(&parser.parse_literal_string()?, '\'')));
    }
    Ok(conditions.join(" AND "))
}

/// The query also names the table itself, so that a missing or broken one is an error.
fn columns(parser: &mut Parser<'_>, is_full: bool) -> Result<String> {
    parser.expect_one_of_keywords(&[FROM, IN])?;
    let name = table_name(parser)?;
    let table = name.to_vec().iter().map(|part| quoted(part, '"')).collect::<Vec<_>>().join(".");
    let schema = name.schema().map_or("current_schema()".to_owned(), |schema| quoted(schema, '\''));
    let shown =
        if is_full { "*" } else { "table_catalog, table_schema, table_name, column_name, data_type, is_nullable" };
    Ok(format!(
        "WITH \"$named\" AS (SELECT 1 FROM {table}) SELECT {shown} FROM information_schema.columns \
         WHERE table_schema = lower({schema}) AND lower(table_name) = lower({}) ORDER BY ordinal_position",
        quoted(name.table(), '\'')
    ))
}

fn quoted(text: &str, quote: char) -> String {
    format!("{quote}{}{quote}", text.replace(quote, &format!("{quote}{quote}")))
}
