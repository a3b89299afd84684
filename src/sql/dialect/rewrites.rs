//! DuckDB's syntax that the parser lacks, respelled as calls of functions that only the binder knows.

use datafusion::sql::sqlparser::keywords::Keyword::{ALL, EXCEPT, FROM, INTERSECT, SELECT, UNION};
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use super::trees::{Maker, Tree, flatten, nest, own_name, starts_with};
use super::{is_one_of, pivots};
use crate::sql::macros::macros_named;
use alula_core::error::{ErrorKind, Result};
use alula_core::runtime::checkpoint;

/// `$lambda(parameters…, body)`.
pub const LAMBDA: &str = "$lambda";
/// `$exclude('GROUP', bound)` stands for the last offset of a frame. Its bound may be `'ROW'` or `'UNBOUNDED'`.
pub const EXCLUDE: &str = "$exclude";
/// `$sample(size, 'ROWS')` is the first table of a `FROM` that is sampled as a whole.
pub const SAMPLE: &str = "$sample";
/// The aliases of a subquery that is to be described or summarized.
pub const DESCRIBED: &str = "$described";
pub const SUMMARIZED: &str = "$summarized";

const TRIGGERS: [&str; 12] = [
    "ASOF",
    "DESCRIBE",
    "EXCLUDE",
    "FOR",
    "GLOBAL",
    "LAMBDA",
    "PIVOT",
    "SAMPLE",
    "STRUCT",
    "SUMMARIZE",
    "TABLESAMPLE",
    "UNPIVOT",
];

pub fn respell(tokens: Vec<TokenWithSpan>) -> Result<Vec<TokenWithSpan>> {
    let is_trigger = |next: &TokenWithSpan| match &next.token {
        Token::Word(word) => TRIGGERS.iter().any(|trigger| trigger.eq_ignore_ascii_case(&word.value)),
        other => *other == Token::Arrow,
    };
    let Some(written) =
        (tokens.iter().any(is_trigger) || may_start_with_from(&tokens)).then(|| nest(&tokens)).flatten()
    else {
        return Ok(tokens);
    };
    let trees = rewrite(written.clone(), Place::Statement)?;
    if trees == written {
        return Ok(tokens);
    }
    let mut respelled = Vec::new();
    flatten(trees, &mut respelled);
    Ok(respelled)
}

/// Whether some `FROM` has had no `SELECT` before it, or comes first in brackets or behind a set operator.
fn may_start_with_from(tokens: &[TokenWithSpan]) -> bool {
    let (mut selects, mut before) = (0_usize, None);
    for token in tokens.iter().map(|it| &it.token).filter(|it| !matches!(it, Token::Whitespace(_))) {
        selects += usize::from(is_one_of(Some(token), &[SELECT]));
        if is_one_of(Some(token), &[FROM]) {
            if selects == 0 || before == Some(&Token::LParen) || is_one_of(before, &[UNION, INTERSECT, EXCEPT, ALL]) {
                return true;
            }
            selects -= 1;
        }
        before = Some(token);
    }
    false
}

/// What takes the place of so many trees.
pub(super) type Replacement = Option<(usize, Vec<Tree>)>;

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Statement,
    /// Brackets that may hold a query.
    Table,
    Other,
}

/// Rewrites one level, after those within it. A rule sees what has been done so far, and what is left.
fn rewrite(mut trees: Vec<Tree>, place: Place) -> Result<Vec<Tree>> {
    checkpoint::check()?;
    for position in 0..trees.len() {
        let before = position.checked_sub(1).map(|before| &trees[before]);
        let function = before.and_then(Tree::word);
        let may_hold_query = before.is_some_and(|it| it.is_any("FROM JOIN AS") || it.is(&Token::Comma));
        if let Tree::Group(opening, inner, _) = &mut trees[position] {
            *inner = rewrite(std::mem::take(inner), if may_hold_query { Place::Table } else { Place::Other })?;
            match (&opening.token, function) {
                (Token::LParen, Some(function)) => lambdas(&function, inner),
                (Token::LBracket, _) if let Some(call) = comprehension(inner, Maker(opening.span)) => {
                    trees[position] = call
                }
                _ => {}
            }
        }
    }
    let mut done = Vec::new();
    let mut rest = &trees[..];
    while let [first, ..] = rest {
        let make = Maker(first.span());
        let starts_query = |done: &[Tree]| match done.last() {
            None => place != Place::Other,
            Some(before @ Tree::Leaf(_)) if before.is_any("AS") => {
                done[0].is_any("CREATE") && !done.iter().any(|it| it.is_any("SELECT FROM"))
            }
            Some(before @ Tree::Leaf(_)) => done.len() <= 2 && before.is_any("EXPLAIN ANALYZE DESCRIBE"),
            Some(before) => before.is_query() && done[0].is_any("WITH EXPLAIN CREATE"),
        };
        let replacement = match first.word().as_deref() {
            Some("ASOF" | "GLOBAL") => asof_join(rest, make)?,
            Some("FROM") if lacks_select(&done, rest) => Some((1, [select_all(make), vec![first.clone()]].concat())),
            Some("STRUCT") if done.last().is_some_and(|it| it.is(&Token::DoubleColon) || it.is_any("AS")) => {
                struct_type(rest, make)
            }
            Some("STRUCT") if rest.get(1).and_then(Tree::inner).is_some_and(declares_field) => struct_type(rest, make),
            Some("EXCLUDE") => exclusion(&mut done, rest, make),
            Some("USING" | "TABLESAMPLE") => sample(&mut done, rest, make)?,
            Some("PIVOT" | "UNPIVOT") => pivots::respell(rest, done.is_empty() || starts_query(&done), make),
            Some("DESCRIBE") if done.is_empty() && place == Place::Table => inspection(rest, make),
            Some("SUMMARIZE") if starts_query(&done) => inspection(rest, make),
            _ => None,
        };
        let (length, replacement) = replacement.unwrap_or_else(|| (1, vec![first.clone()]));
        done.extend(replacement);
        rest = &rest[length..];
    }
    Ok(done)
}

/// `FROM t WHERE …`, where the parser wants a `SELECT` before the `WHERE`.
fn lacks_select(done: &[Tree], rest: &[Tree]) -> bool {
    const SET_OPERATORS: &str = "UNION INTERSECT EXCEPT";
    let starts_query = match done {
        [] => true,
        [.., operator] if operator.is_any(SET_OPERATORS) => true,
        [.., operator, all] if operator.is_any(SET_OPERATORS) && all.is_any("ALL") => true,
        [first, ..] => {
            first.is_any("WITH EXPLAIN CREATE DESCRIBE INSERT")
                && !done.iter().any(|it| it.is_any("SELECT FROM DELETE UPDATE"))
        }
    };
    let next_clause = || rest[1..].iter().find(|it| it.is_any("SELECT FROM WHERE GROUP HAVING WINDOW QUALIFY"));
    starts_query && next_clause().is_some_and(|it| !it.is_any("SELECT FROM"))
}

fn select_all(make: Maker) -> Vec<Tree> {
    [make.words("SELECT"), vec![make.token(Token::Mul)]].concat()
}

/// Whether the trees start with a name and a type, as no expression does.
fn declares_field(trees: &[Tree]) -> bool {
    const AFTER_OPERAND: &str =
        "AS AND OR XOR NOT IS ISNULL NOTNULL IN BETWEEN LIKE ILIKE SIMILAR RLIKE REGEXP AT COLLATE DIV";
    let [name, kind, ..] = trees else { return false };
    let are_words = name.word().is_some() && kind.word().is_some();
    are_words && !name.is_any("NOT CASE INTERVAL SELECT DISTINCT") && !kind.is_any(AFTER_OPERAND)
}

/// The type `STRUCT(a INT)`, which the parser knows as `STRUCT<a INT>`.
fn struct_type(trees: &[Tree], make: Maker) -> Replacement {
    let mut fields = trees.get(1)?.inner().filter(|_| trees[0].is_any("STRUCT"))?;
    let mut respelled = vec![trees[0].clone(), make.token(Token::Lt)];
    while let [first, ..] = fields {
        let (length, next) = struct_type(fields, make).unwrap_or_else(|| (1, vec![first.clone()]));
        respelled.extend(next);
        fields = &fields[length..];
    }
    respelled.push(make.token(Token::Gt));
    Some((2, respelled))
}

/// Only a function that takes a lambda has one, since `j -> 'a'` elsewhere reads JSON.
fn lambdas(function: &str, arguments: &mut Vec<Tree>) {
    let definitions = macros_named(&function.to_lowercase());
    let position = definitions.first().and_then(|it| it.parameters.iter().position(|it| it.name == "lambda"));
    let Some(position) = position.or((function == "COLUMNS").then_some(0)) else { return };
    let mut starts = (0..arguments.len()).filter(|at| *at == 0 || arguments[at - 1].is(&Token::Comma));
    let Some(start) = starts.nth(position) else { return };
    let rest = &arguments[start..];
    let (parameters, body_start) = match rest {
        [parameters, arrow, ..] if arrow.is(&Token::Arrow) => (parameters.inner().unwrap_or(&rest[..1]), 2),
        [keyword, ..]
            if keyword.is_any("LAMBDA")
                && let Some(colon) = rest.iter().position(|it| it.is(&Token::Colon)) =>
        {
            (&rest[1..colon], colon + 1)
        }
        _ => return,
    };
    let end = (body_start..rest.len()).find(|at| rest[*at].is(&Token::Comma)).unwrap_or(rest.len());
    let call = Maker(rest[0].span()).call(LAMBDA, &[parameters, &rest[body_start..end]]);
    arguments.splice(start..start + end, call);
}

/// `[f(x) FOR x IN list IF p(x)]`.
fn comprehension(inner: &[Tree], make: Maker) -> Option<Tree> {
    let (result, rest) = inner.split_at(inner.iter().position(|it| it.is_any("FOR"))?);
    let (parameters, rest) = rest[1..].split_at(rest[1..].iter().position(|it| it.is_any("IN"))?);
    let over = |function: &str, list: &[Tree], body: &[Tree]| {
        let arguments = [list, &[make.token(Token::Comma)], &make.call(LAMBDA, &[parameters, body])].concat();
        vec![make.token(Token::make_word(function, None)), make.brackets(arguments)]
    };
    let list = match rest.iter().position(|it| it.is_any("IF")) {
        Some(condition) => over("list_filter", &rest[1..condition], &rest[condition + 1..]),
        None => rest[1..].to_vec(),
    };
    Some(make.brackets(over("list_transform", &list, result)))
}

/// The parser knows only Snowflake's `ASOF JOIN … MATCH_CONDITION`. So the others borrow the mark of `GLOBAL JOIN`.
fn asof_join(rest: &[Tree], make: Maker) -> Result<Replacement> {
    if !starts_with(&rest[1..], "JOIN|INNER|LEFT|RIGHT|FULL|SEMI|ANTI|CROSS") {
        return Ok(None);
    }
    if rest[0].is_any("GLOBAL") {
        return Err(ErrorKind::Unsupported.because("GLOBAL JOIN is not supported; leave it out"));
    }
    let condition = rest.iter().find(|it| it.is_any("MATCH_CONDITION ON USING"));
    Ok(condition.filter(|it| !it.is_any("MATCH_CONDITION")).map(|_| (1, make.words("GLOBAL"))))
}

fn exclusion(done: &mut Vec<Tree>, rest: &[Tree], make: Maker) -> Replacement {
    let kinds = ["CURRENT ROW", "GROUP", "TIES", "NO OTHERS"];
    let kind =
        kinds.into_iter().find(|kind| starts_with(&rest[1..], kind) && rest.len() == 1 + kind.split(' ').count())?;
    let start = 1 + done.iter().rposition(|it| it.is_any("ROWS RANGE GROUPS AND"))?;
    let (direction, offset) = done[start..].split_last().filter(|(last, _)| last.is_any("ROW PRECEDING FOLLOWING"))?;
    let (offset, direction) = match offset {
        _ if direction.is_any("ROW") => (vec![make.text("ROW")], make.words("PRECEDING")),
        [only] if only.is_any("UNBOUNDED") => (vec![make.text("UNBOUNDED")], vec![direction.clone()]),
        _ => (offset.to_vec(), vec![direction.clone()]),
    };
    done.truncate(start);
    Some((rest.len(), [make.call(EXCLUDE, &[&[make.text(kind)], &offset]), direction].concat()))
}

/// `USING SAMPLE` or `TABLESAMPLE`, with `10%`, `100 ROWS`, `10 PERCENT (bernoulli)`, `reservoir(100)` and the like.
fn sample(done: &mut Vec<Tree>, rest: &[Tree], make: Maker) -> Result<Replacement> {
    const METHODS: &str = "RESERVOIR BERNOULLI SYSTEM";
    let is_of_query = starts_with(rest, "USING SAMPLE");
    let mut after = &rest[1 + usize::from(is_of_query)..];
    let mut take = |is_wanted: &dyn Fn(&Tree) -> bool| {
        after.first().filter(|next| is_wanted(next)).inspect(|_| after = &after[1..])
    };
    let is_unit = |next: &Tree| next.is(&Token::Mod) || next.is_any("PERCENT ROWS");
    let mut method = take(&|next| next.is_any(METHODS));
    let (size, unit) = match take(&|next| next.word().is_none()) {
        _ if !is_of_query && rest[0].is_any("USING") => return Ok(None),
        Some(group)
            if let Some([size @ .., unit]) = group.inner()
                && is_unit(unit) =>
        {
            (size, Some(unit))
        }
        Some(size) => (std::slice::from_ref(size), take(&is_unit)),
        None => return Ok(None),
    };
    let options = take(&|next| next.inner().is_some_and(|inner| starts_with(inner, &METHODS.replace(' ', "|"))));
    let options = options.and_then(Tree::inner).unwrap_or_default();
    method = method.or(options.first());
    if options.len() > 1 || (is_of_query && take(&|next| next.is_any("REPEATABLE SEED")).is_some()) {
        let cause = "a sample with REPEATABLE or SEED is not supported; filter on a hash of a key";
        return Err(ErrorKind::Unsupported.because(cause));
    }
    let counts_rows = unit.map_or(method.is_none_or(|method| method.is_any("RESERVOIR")), |unit| unit.is_any("ROWS"));
    let unit = if counts_rows { "ROWS" } else { "PERCENT" };
    let length = rest.len() - after.len();
    if !is_of_query {
        return Ok(Some((length, vec![rest[0].clone(), make.brackets([size, &make.words(unit)].concat())])));
    }
    let is_clause =
        |at: &usize| done[*at].is_any("FROM") && !done[..*at].last().is_some_and(|it| it.is_any("DISTINCT"));
    let Some(from) = (0..done.len()).rfind(is_clause) else { return Ok(None) };
    let marker = make.call(SAMPLE, &[size, &[make.text(unit)]]);
    done.splice(from + 1..from + 1, marker.into_iter().chain([make.token(Token::Comma)]));
    Ok(Some((length, Vec::new())))
}

/// `SUMMARIZE t` is `FROM (FROM t) $summarized`. So is `DESCRIBE`, where it is not the whole statement.
fn inspection(rest: &[Tree], make: Maker) -> Replacement {
    let subject = &rest[1 + usize::from(starts_with(&rest[1..], "TABLE"))..];
    let is_name = |first: &Tree| {
        let is_string = matches!(first, Tree::Leaf(it) if matches!(it.token, Token::SingleQuotedString(_)));
        is_string || (first.word().is_some() && !first.is_any("FROM AS IS IN NOT AND OR LIKE BETWEEN"))
    };
    let query = match subject {
        [first, ..] if first.is_any("FROM") && lacks_select(&[], subject) => [&select_all(make), subject].concat(),
        [first, ..] if first.is_any("SELECT FROM WITH VALUES") || first.is_query() => subject.to_vec(),
        [first, ..] if is_name(first) => [&make.words("FROM"), subject].concat(),
        _ => return None,
    };
    let alias = own_name(if rest[0].is_any("DESCRIBE") { DESCRIBED } else { SUMMARIZED });
    Some((rest.len(), [make.words("FROM"), vec![make.brackets(query), make.token(alias)]].concat()))
}
