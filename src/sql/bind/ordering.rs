//! `ORDER BY`, `LIMIT`, `OFFSET` and `FETCH`.

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::functions_window::rank::rank_udwf;
use datafusion::logical_expr::expr::WindowFunctionDefinition;
use datafusion::logical_expr::{Expr, SortExpr, cast, lit};
use datafusion::sql::sqlparser::ast::{
    self, Fetch, LimitClause, Offset, OrderBy, OrderByExpr, OrderByKind, OrderByOptions, Value,
};

use super::coerce::Bound;
use super::error::{LEAVE_OUT, Locate, Result, invalid, refuse_any};
use super::expr::without_brackets;
use super::names::Spelling;
use super::scope::{Clause, Frame, NameIndex, Scope};
use super::select_list::Output;
use super::{Binder, Source};
use crate::algebra::Rel;
use crate::algebra::expr::{any_part, choose, column, row_number};
use crate::algebra::nesting::is_parameter;
use crate::optimizer::simplified_constant;
use alula_core::runtime::checkpoint;
use alula_core::text::type_name;

#[derive(Clone, Copy)]
pub(super) struct Direction {
    pub is_ascending: bool,
    pub nulls_first: bool,
}

impl Direction {
    /// NULL is the greatest value, unless it is said where it goes.
    fn new(OrderByOptions { asc, nulls_first }: OrderByOptions) -> Self {
        let is_ascending = asc.unwrap_or(true);
        Self { is_ascending, nulls_first: nulls_first.unwrap_or(!is_ascending) }
    }

    pub fn of(self, key: Expr) -> SortExpr {
        key.sort(self.is_ascending, self.nulls_first)
    }
}

pub(super) fn direction_of(OrderByExpr { expr: _, options, with_fill }: &OrderByExpr) -> Result<Direction> {
    refuse_any([(with_fill.is_some(), "WITH FILL", "join with generate_series")])?;
    Ok(Direction::new(*options))
}

/// The select item that a whole number stands for, if the key is one.
pub(super) fn output_at<'o>(key: &ast::Expr, outputs: &'o [Output], clause: Clause) -> Result<Option<&'o Output>> {
    let ast::Expr::Value(literal) = without_brackets(key) else { return Ok(None) };
    let Value::Number(digits, _) = &literal.value else { return Ok(None) };
    if digits.contains('.') {
        return Ok(None);
    }
    let output = digits.parse::<usize>().ok().and_then(|position| outputs.get(position.checked_sub(1)?));
    let beyond = || invalid(format!("{} {digits} names no column; choose from 1 to {}", clause.name(), outputs.len()));
    output.map(Some).ok_or_else(|| beyond().at(literal.span))
}

fn index_of(outputs: &[Output]) -> NameIndex {
    let mut names = NameIndex::default();
    for (position, output) in outputs.iter().enumerate() {
        names.add(&output.name, position);
        if output.given_name != output.name {
            names.add(&output.given_name, position);
        }
    }
    names
}

/// The select item that a bare name stands for, if there is one.
fn output_named<'o>(key: &ast::Expr, outputs: &'o [Output], names: &NameIndex) -> Result<Option<&'o Output>> {
    let ast::Expr::Identifier(name) = without_brackets(key) else { return Ok(None) };
    for spelling in Spelling::ALL {
        let candidates = names.positions(&name.value).iter().map(|position| &outputs[*position]);
        let mut named =
            candidates.filter(|it| spelling.matches(name, &it.given_name) || spelling.matches(name, &it.name));
        let Some(first) = named.next() else { continue };
        let mut named: Vec<_> = [first].into_iter().chain(named).collect();
        // A subquery has the name of its column, but gives way to any other item of that name.
        let is_subquery = |output: &&Output| {
            matches!(output.syntax.as_ref().map(without_brackets), Some(ast::Expr::Subquery(_))) && !output.has_alias
        };
        if !named.iter().all(is_subquery) {
            named.retain(|output| !is_subquery(output));
        }
        let first = named[0];
        if named.iter().any(|other| other.value.expr != first.value.expr) {
            let message =
                format!("the result has several columns named '{}'; write a position or a table's name", name.value);
            return Err(invalid(message).at(name.span));
        }
        return Ok(Some(first));
    }
    Ok(None)
}

/// The count of a `LIMIT` or an `OFFSET`.
enum Count {
    Known(Option<usize>),
    Computed(Expr),
}

impl Count {
    fn into_expr(self) -> Expr {
        match self {
            Self::Known(count) => lit(ScalarValue::Int64(count.map(|count| count as i64))),
            Self::Computed(expr) => expr,
        }
    }
}

impl Binder<'_> {
    pub(super) fn order_by(&mut self, order_by: Option<&OrderBy>, outputs: &[Output]) -> Result<Vec<SortExpr>> {
        let Some(OrderBy { kind, interpolate }) = order_by else { return Ok(Vec::new()) };
        refuse_any([(interpolate.is_some(), "INTERPOLATE", LEAVE_OUT)])?;
        match kind {
            OrderByKind::All(options) => Ok(order_by_all(Direction::new(*options), outputs)),
            // The dialect has no `ORDER BY ALL`, so that a column may be named `all`.
            OrderByKind::Expressions(keys)
                if let [only] = &keys[..]
                    && self.is_the_word_all(&only.expr, outputs)? =>
            {
                Ok(order_by_all(direction_of(only)?, outputs))
            }
            OrderByKind::Expressions(keys) => {
                let values = self.result_keys(keys.iter().map(|key| &key.expr), outputs)?;
                keys.iter().zip(values).map(|(key, value)| Ok(direction_of(key)?.of(value))).collect()
            }
        }
    }

    fn is_the_word_all(&mut self, key: &ast::Expr, outputs: &[Output]) -> Result<bool> {
        let ast::Expr::Identifier(word) = key else { return Ok(false) };
        let is_all = word.quote_style.is_none() && word.value.eq_ignore_ascii_case("all");
        Ok(is_all
            && self.frame().scope.candidates("all").is_empty()
            && output_named(key, outputs, &index_of(outputs))?.is_none())
    }

    /// The keys of `ORDER BY` or `DISTINCT ON`. A position or a bare name means a column of the result.
    pub(super) fn result_keys<'k>(
        &mut self,
        keys: impl Iterator<Item = &'k ast::Expr>,
        outputs: &[Output],
    ) -> Result<Vec<Expr>> {
        let names = index_of(outputs);
        keys.map(|key| self.result_key(key, outputs, &names)).collect()
    }

    fn result_key(&mut self, key: &ast::Expr, outputs: &[Output], names: &NameIndex) -> Result<Expr> {
        checkpoint::check()?;
        let is_name = matches!(without_brackets(key), ast::Expr::Identifier(_));
        let written_alike = || outputs.iter().find(|output| !is_name && output.syntax.as_ref() == Some(key));
        match output_at(key, outputs, Clause::OrderBy)?.or(output_named(key, outputs, names)?).or_else(written_alike) {
            Some(output) => Ok(output.value.expr.clone()),
            None => Ok(self.expr(key)?.expr),
        }
    }

    pub(super) fn limit(
        &mut self,
        source: &mut Source,
        limit: Option<&LimitClause>,
        fetch: Option<&Fetch>,
    ) -> Result<()> {
        let (mut count, skip) = match limit {
            Some(LimitClause::LimitOffset { limit, offset, limit_by }) => {
                refuse_any([(!limit_by.is_empty(), "LIMIT … BY", "write QUALIFY row_number() OVER (…) <= n")])?;
                (limit.as_ref(), offset.as_ref().map(|Offset { value, rows: _ }| value))
            }
            Some(LimitClause::OffsetCommaLimit { offset, limit }) => (Some(limit), Some(offset)),
            None if fetch.is_none() => return Ok(()),
            None => (None, None),
        };
        let one = ast::Expr::value(Value::Number("1".to_owned(), false));
        if let Some(Fetch { with_ties: _, percent, quantity }) = fetch {
            refuse_any([(*percent, "FETCH … PERCENT", "write QUALIFY cume_dist() OVER (…) <= share")])?;
            if count.replace(quantity.as_ref().unwrap_or(&one)).is_some() {
                return Err(invalid("write LIMIT or FETCH, but not both"));
            }
        }
        let with_ties = fetch.is_some_and(|fetch| fetch.with_ties);
        let cut = |binder: &mut Self| {
            let (skip, count) = (binder.count(skip, "OFFSET")?, binder.count(count, "LIMIT")?);
            source.rel = match (skip, count) {
                (Count::Known(skip), Count::Known(count)) if !with_ties => {
                    source.rel.take().limit(skip.unwrap_or(0), count)
                }
                (skip, count) => {
                    binder.limit_by_position(source.rel.take(), skip.into_expr(), count.into_expr(), with_ties)?
                }
            };
            Ok(())
        };
        self.within(Frame::new(Scope::default(), Clause::Limit), cut).map(drop)
    }

    fn count(&mut self, count: Option<&ast::Expr>, clause: &str) -> Result<Count> {
        let Some(written) = count else { return Ok(Count::Known(None)) };
        let bound = self.expr(written)?;
        if !bound.data_type().is_integer() && !bound.data_type().is_null() {
            return Err(invalid(format!("{clause} takes a whole number, not {}", type_name(bound.data_type()))))
                .locate(written);
        }
        let bound = self.cast_to(bound, &DataType::Int64)?;
        match self.constant(&bound).locate(written)? {
            Some(ScalarValue::Int64(Some(..0))) => Err(invalid(format!("{clause} cannot be negative"))).locate(written),
            Some(ScalarValue::Int64(count)) => Ok(Count::Known(count.map(|count| count as usize))),
            _ => Ok(Count::Computed(bound.expr)),
        }
    }

    /// Its value, unless that depends on a row, a subquery or a parameter that is not bound yet.
    pub(super) fn constant(&self, bound: &Bound) -> Result<Option<ScalarValue>> {
        if any_part(&bound.expr, |part| {
            matches!(part, Expr::Column(_) | Expr::ScalarVariable(..)) || is_parameter(part)
        }) {
            return Ok(None);
        }
        Ok(simplified_constant(bound.expr.clone(), self.session.state)?.as_literal().cloned())
    }

    /// Numbers the rows and filters them, for counts that only the query can tell.
    fn limit_by_position(&mut self, mut rel: Rel, skip: Expr, count: Expr, with_ties: bool) -> Result<Rel> {
        let order = rel.order().to_vec();
        if with_ties && order.is_empty() {
            return Err(invalid("FETCH … WITH TIES needs ORDER BY"));
        }
        let position = self.columns.add_item("position", row_number(Vec::new(), order.clone()))?;
        let mut first_peer = position.expr.clone();
        if with_ties && let Expr::WindowFunction(call) = &mut first_peer {
            call.fun = WindowFunctionDefinition::WindowUDF(rank_udwf());
        }
        let first_peer = self.columns.add_item("position", first_peer)?;
        let signed = |id: &str| cast(column(id), DataType::Int64);
        let skip = choose(skip.clone().is_null(), lit(0_i64), Some(skip));
        let is_within = (signed(&first_peer.id) - skip.clone()).lt_eq(count).is_not_false();
        let conditions = vec![signed(&position.id).gt(skip), is_within];
        rel = rel.window(vec![position, first_peer]);
        self.filter(&mut rel, conditions);
        Ok(rel.sort(order))
    }
}

fn order_by_all(direction: Direction, outputs: &[Output]) -> Vec<SortExpr> {
    outputs.iter().map(|output| direction.of(output.value.expr.clone())).collect()
}
