//! DuckDB's statements `PIVOT t ON …` and `UNPIVOT t ON …`, respelled as the standard's operators on a table.
//!
//! ```sql
//! PIVOT t ON a, b IN (1, 2) USING sum(x) GROUP BY k
//! FROM t PIVOT (sum(x) FOR $on(a, b IN (1, 2)) IN (ANY) DEFAULT ON NULL ($by(k)))
//! ```

use datafusion::sql::sqlparser::tokenizer::Token;

use super::rewrites::Replacement;
use super::trees::{Maker, Tree, starts_with};

pub const PIVOT_ON: &str = "$on";
pub const PIVOT_BY: &str = "$by";

/// Splits before the first of these words, or else at the end.
fn before<'t>(trees: &'t [Tree], words: &str) -> (&'t [Tree], &'t [Tree]) {
    trees.split_at(trees.iter().position(|tree| tree.is_any(words)).unwrap_or(trees.len()))
}

/// If the trees start with a clause of these words: what it holds, up to one of the `next` words. And what is left.
fn clause<'t>(trees: &'t [Tree], words: &str, next: &str) -> (Option<&'t [Tree]>, &'t [Tree]) {
    if !starts_with(trees, words) {
        return (None, trees);
    }
    let (content, rest) = before(&trees[words.split(' ').count()..], next);
    (Some(content), rest)
}

fn grouping(keys: Option<&[Tree]>, make: Maker) -> Vec<Tree> {
    let Some(keys) = keys else { return Vec::new() };
    [make.words("DEFAULT ON NULL"), vec![make.brackets(make.call(PIVOT_BY, &[keys]))]].concat()
}

pub(super) fn respell(trees: &[Tree], starts_query: bool, make: Maker) -> Replacement {
    const ENDS: &str = "ORDER LIMIT OFFSET UNION";
    let (keyword, rest) = trees.split_first()?;
    if let Some(inner) = rest.first().filter(|first| !first.is_query()).and_then(Tree::inner) {
        // The standard's form, to which DuckDB adds `GROUP BY`.
        let (standard, keys) = before(inner, "GROUP");
        let keys = clause(keys, "GROUP BY", ENDS).0?;
        return Some((2, vec![keyword.clone(), make.brackets([standard, &grouping(Some(keys), make)].concat())]));
    }
    let (table, rest) = before(rest, "ON");
    let (columns, rest) = clause(rest, "ON", &format!("USING GROUP INTO {ENDS}"));
    let columns =
        columns.filter(|_| starts_query && !table.is_empty() && !table.iter().any(|it| it.is_any("FROM JOIN")))?;
    let (inner, rest) = if keyword.is_any("PIVOT") {
        let (calls, rest) = clause(rest, "USING", &format!("GROUP {ENDS}"));
        let (keys, rest) = clause(rest, "GROUP BY", ENDS);
        let count = [make.token(Token::make_word("count", None)), make.brackets(vec![make.token(Token::Mul)])];
        let on = [make.words("FOR"), make.call(PIVOT_ON, &[columns]), make.words("IN")].concat();
        ([calls.unwrap_or(&count), &on, &[make.brackets(make.words("ANY"))], &grouping(keys, make)].concat(), rest)
    } else {
        let (name, rest) = clause(rest, "INTO NAME", "VALUE VALUES");
        let (values, rest) = clause(rest, "VALUE|VALUES", ENDS);
        let named = |name: &str| vec![make.token(Token::make_word(name, Some('"')))];
        let values = match values {
            Some(several @ [_, _, ..]) => vec![make.brackets(several.to_vec())],
            one => one.map_or_else(|| named("value"), <[_]>::to_vec),
        };
        let name = name.map_or_else(|| named("name"), <[_]>::to_vec);
        ([values, make.words("FOR"), name, make.words("IN"), vec![make.brackets(columns.to_vec())]].concat(), rest)
    };
    let operator = [keyword.clone(), make.brackets(inner)];
    Some((trees.len() - rest.len(), [&make.words("FROM"), table, &operator].concat()))
}
