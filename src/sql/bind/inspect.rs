//! `DESCRIBE` as a subquery, and `SUMMARIZE`.

use arrow::datatypes::{DataType, Field};
use datafusion::sql::sqlparser::ast::SelectItem;

use super::coerce::Bound;
use super::error::{Result, invalid};
use super::scope::{Bare, ScopeColumn};
use super::select::Clauses;
use super::{Binder, Source};
use crate::sql::parse::parse_own;
use alula_core::text::type_name;

/// Each column of a summary but the first two: its name, whether it is only for numbers, and its value for `$c`.
const STATISTICS: [(&str, bool, &str); 10] = [
    ("min", false, "CAST(min($c) AS VARCHAR)"),
    ("max", false, "CAST(max($c) AS VARCHAR)"),
    ("approx_unique", false, "approx_count_distinct(CAST($c AS VARCHAR))"),
    ("avg", true, "CAST(avg(CAST($c AS DOUBLE)) AS VARCHAR)"),
    ("std", true, "CAST(stddev(CAST($c AS DOUBLE)) AS VARCHAR)"),
    ("q25", true, "CAST(approx_quantile(CAST($c AS DOUBLE), 0.25) AS VARCHAR)"),
    ("q50", true, "CAST(approx_quantile(CAST($c AS DOUBLE), 0.5) AS VARCHAR)"),
    ("q75", true, "CAST(approx_quantile(CAST($c AS DOUBLE), 0.75) AS VARCHAR)"),
    ("count", false, "count(*)"),
    ("null_percentage", false, "CAST(round(100.0 * (count(*) - count($c)) / nullif(count(*), 0), 2) AS DECIMAL(9, 2))"),
];

impl Binder<'_> {
    /// The columns of the statement `DESCRIBE`. DuckDB's `column_type` and `null` can be named too, but `*` lacks them.
    pub(super) fn describe(&mut self, described: &Source) -> Result<Source> {
        let row = |column: &ScopeColumn| {
            let field = self.columns.field(&column.id);
            let is_nullable = if field.is_nullable() { "YES" } else { "NO" };
            let data_type = field.data_type();
            [&column.name, &data_type.to_string(), is_nullable, &type_name(data_type), is_nullable]
                .map(Bound::literal)
                .into()
        };
        let rows = described.scope.iter().map(row).collect();
        let Source { rel, scope } = self.table_of(&vec![Field::new("", DataType::Utf8, false); 5], rows)?;
        let names = ["column_name", "data_type", "is_nullable", "column_type", "null"].into_iter().enumerate();
        let named = |(column, (position, name)): (ScopeColumn, (usize, &str))| ScopeColumn {
            bare: if position < 3 { Bare::Itself } else { Bare::Unstarred },
            ..ScopeColumn::new(None, name, column.id)
        };
        Ok(Source { rel, scope: scope.into_iter().zip(names).map(named).collect() })
    }

    /// One aggregate computes all statistics, and each is then unnested from a list with an item for each column.
    pub(super) fn summarize(&mut self, Source { rel, mut scope }: Source) -> Result<Source> {
        if scope.len() == 0 {
            return Err(invalid("there is no column to summarize"));
        }
        let names = scope.names();
        let types: Vec<_> = scope.iter().map(|column| self.columns.type_of(&column.id).clone()).collect();
        scope.rename((0..names.len()).map(|position| format!("$c{position}")));
        let literals =
            |texts: Vec<String>| texts.iter().map(|text| format!("'{}'", text.replace('\'', "''"))).collect();
        let mut lists: Vec<(&str, Vec<String>)> =
            vec![("column_name", literals(names)), ("column_type", literals(types.iter().map(type_name).collect()))];
        for (name, needs_number, template) in STATISTICS {
            let value = |(position, data_type): (usize, &DataType)| {
                let column = format!("$c{position}");
                let is_plain = data_type.is_numeric() || data_type.is_temporal() || data_type.is_string();
                match data_type {
                    _ if needs_number && !data_type.is_numeric() => "CAST(NULL AS VARCHAR)".to_owned(),
                    _ if is_plain || matches!(data_type, DataType::Boolean | DataType::Dictionary(..)) => {
                        template.replace("$c", &column)
                    }
                    _ => template.replace("$c", &format!("to_json({column})")),
                }
            };
            lists.push((name, types.iter().enumerate().map(value).collect()));
        }
        let items: Vec<_> =
            lists.iter().map(|(name, values)| format!("unnest([{}]) AS \"{name}\"", values.join(", "))).collect();
        let items: Vec<SelectItem> = parse_own(&items.join(", "), |parser| parser.parse_projection())?;
        self.select_from(Source { rel, scope }, Clauses { items: Some(&items), ..Clauses::default() })
    }
}
