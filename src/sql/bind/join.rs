//! Joins in `FROM`: by comma, `ON`, `USING` or `NATURAL`. One whose right side uses its left is a dependent join.

use std::collections::HashSet;

use datafusion::logical_expr::{Expr, Operator, lit};
use datafusion::sql::sqlparser::ast::{
    self, FunctionArg, FunctionArgExpr, Ident, JoinConstraint, JoinOperator, TableWithJoins,
};

use super::call::is_own_name;
use super::coerce::common_type;
use super::error::{Locate, Result, invalid, quote, refuse_any, unsupported};
use super::scope::{Bare, Clause, Frame, Scope};
use super::select_list::parts_of;
use super::{Binder, Source};
use crate::algebra::expr::{self, column, same};
use crate::algebra::{Id, Item, Join, JoinKind, Rel};
use crate::sql::dialect::SAMPLE;
use alula_core::error::ErrorKind;

/// As for the joins that are written out, which are counted before a statement is parsed.
const MAX_COMMA_JOINS: usize = 1000;

/// The kind of a join, and whether its sides change places: a right join is a left join of the two swapped.
fn kind_of(operator: &JoinOperator) -> Result<(JoinKind, bool, &JoinConstraint)> {
    use JoinOperator::*;
    Ok(match operator {
        Join(on) | Inner(on) | CrossJoin(on) => (JoinKind::Inner, false, on),
        Left(on) | LeftOuter(on) => (JoinKind::Left, false, on),
        Right(on) | RightOuter(on) => (JoinKind::Left, true, on),
        FullOuter(on) => (JoinKind::Full, false, on),
        Semi(on) | LeftSemi(on) => (JoinKind::Semi, false, on),
        RightSemi(on) => (JoinKind::Semi, true, on),
        Anti(on) | LeftAnti(on) => (JoinKind::Anti, false, on),
        RightAnti(on) => (JoinKind::Anti, true, on),
        CrossApply => (JoinKind::Inner, false, &JoinConstraint::None),
        OuterApply => (JoinKind::Left, false, &JoinConstraint::None),
        // Snowflake's form keeps the rows without a partner.
        AsOf { match_condition: _, constraint } => (JoinKind::Left, false, constraint),
        StraightJoin(_) => return Err(unsupported("STRAIGHT_JOIN", "write JOIN")),
        ArrayJoin | LeftArrayJoin | InnerArrayJoin => {
            return Err(unsupported("ARRAY JOIN", "write FROM t, UNNEST(list)"));
        }
    })
}

impl Binder<'_> {
    pub(super) fn from(&mut self, tables: &[TableWithJoins]) -> Result<Source> {
        let Some((first, others)) = tables.split_first() else { return Ok(Source::default()) };
        if let ast::TableFactor::Table { name, args: Some(arguments), .. } = &first.relation
            && is_own_name(name, SAMPLE)
            && let [FunctionArg::Unnamed(FunctionArgExpr::Expr(size)), unit] = &arguments.args[..]
        {
            let source = self.from(others)?;
            return self.sample_of_size(source, size, unit.to_string().contains("ROWS"));
        }
        if others.len() + tables.iter().map(|table| table.joins.len()).sum::<usize>() > MAX_COMMA_JOINS {
            let cause =
                format!("the statement chains too many joins and set operations; the limit is {MAX_COMMA_JOINS}");
            return Err(ErrorKind::Exhausted.because(cause).into());
        }
        let first_left = self.frames.len();
        let mut source = self.joined_tables(first, first_left)?;
        for table in others {
            let (right, left) =
                self.within(Frame::to_the_left(source.scope), |it| it.joined_tables(table, first_left))?;
            let join = Join::new(source.rel, JoinKind::Inner, right.rel, Vec::new());
            source = Source { rel: Rel::Join(Join { is_dependent: left.was_used, ..join }), scope: left.scope };
            source.scope.extend(right.scope);
        }
        Ok(source)
    }

    pub(super) fn joined_tables(&mut self, table: &TableWithJoins, first_left: usize) -> Result<Source> {
        let TableWithJoins { relation, joins } = table;
        let first = self.table_factor(relation, first_left, false)?;
        joins.iter().try_fold(first, |left, join| self.join(left, join, first_left).locate(join))
    }

    pub(super) fn join(&mut self, left: Source, join: &ast::Join, first_left: usize) -> Result<Source> {
        let ast::Join { relation, global, join_operator } = join;
        let (kind, is_swapped, constraint) = kind_of(join_operator)?;
        let nearness =
            if let JoinOperator::AsOf { match_condition, .. } = join_operator { Some(match_condition) } else { None };
        // The dialect marks `ASOF` as `GLOBAL`.
        let is_asof = *global || nearness.is_some();
        refuse_any([(is_asof && is_swapped, "ASOF RIGHT JOIN", "swap the sides")])?;
        let is_applied = matches!(join_operator, JoinOperator::CrossApply | JoinOperator::OuterApply);
        let bind_right = |binder: &mut Self| binder.table_factor(relation, first_left, is_applied);
        let (right, Frame { mut scope, was_used: is_dependent, .. }) =
            self.within(Frame::to_the_left(left.scope), bind_right)?;
        if is_dependent && (is_swapped || kind == JoinKind::Full) {
            return Err(invalid("the right side of a RIGHT or FULL JOIN cannot use the left side's columns"));
        }
        let keys = match constraint {
            JoinConstraint::Using(names) => using(names, &scope, &right.scope)?,
            JoinConstraint::Natural => natural(&scope, &right.scope)?,
            JoinConstraint::On(_) | JoinConstraint::None => Vec::new(),
        };
        let left_count = scope.len();
        scope.extend(right.scope);
        let keys: Vec<_> = keys.into_iter().map(|(left, right)| (left, left_count + right)).collect();

        let (first, second) = if is_swapped { (right.rel, left.rel) } else { (left.rel, right.rel) };
        let join = Join { is_dependent, ..Join::new(first, kind.clone(), second, Vec::new()) };
        let bind_conditions = |binder: &mut Self| {
            let mut conditions = Vec::new();
            let on = if let JoinConstraint::On(condition) = constraint { Some(condition) } else { None };
            for condition in nearness.into_iter().chain(on) {
                let bound = binder.expr(condition)?;
                conditions.extend(binder.as_conditions(bound, "ON").locate(condition)?);
            }
            for (position, (left, right)) in keys.iter().enumerate() {
                let [left, right] = [left, right].map(|position| bare_id(&binder.frame().scope, *position));
                // The last column of `ASOF JOIN … USING` is the time.
                let operator = if *global && position + 1 == keys.len() { Operator::GtEq } else { Operator::Eq };
                conditions.push(binder.operate(binder.bound_id(&left), operator, binder.bound_id(&right))?.expr);
            }
            if is_asof { binder.asof_join(join, conditions) } else { binder.join_on(join, conditions) }
        };
        let (mut rel, Frame { mut scope, .. }) = self.within(Frame::new(scope, Clause::On), bind_conditions)?;

        if !kind.gives_right_columns() {
            let kept = scope.into_iter().enumerate().filter(|(position, _)| (*position < left_count) != is_swapped);
            return Ok(Source { rel, scope: kept.map(|(_, column)| column).collect() });
        }
        let mut merged = Vec::new();
        for (left, right) in keys {
            let ids = [left, right].map(|position| bare_id(&scope, position));
            let sides = ids.each_ref().map(|id| self.bound_id(id));
            let [left_type, right_type] = sides.each_ref().map(|side| side.data_type().clone());
            let is_left_wider =
                left_type != right_type && common_type(&left_type, &right_type).as_ref() == Some(&left_type);
            let computed = match (&kind, sides) {
                (JoinKind::Full, sides) => Some(self.call_named("coalesce", sides.into())?),
                // The key has the left side's type wherever that can hold it.
                (_, [_, right]) if is_swapped && is_left_wider => Some(self.cast_to(right, &left_type)?),
                _ => None,
            };
            let id = match computed {
                Some(key) => {
                    let id = self.columns.add(&scope.column(left).name, &key.field);
                    merged.push(Item { id: id.clone(), expr: key.expr });
                    id
                }
                None => ids[usize::from(is_swapped)].clone(),
            };
            scope.set_bare(left, Bare::Merged(id));
            scope.set_bare(right, Bare::Hidden);
        }
        rel = rel.map(merged);
        Ok(Source { rel, scope })
    }

    /// A subquery in a condition is joined to the side whose columns it uses. If it uses both, it needs their pairs.
    fn join_on(&mut self, mut join: Join, conditions: Vec<Expr>) -> Result<Rel> {
        let (with_subqueries, plain): (Vec<_>, Vec<_>) =
            conditions.into_iter().partition(|it| self.deferrals.is_waiting_in(it));
        join.conditions = plain;
        if join.kind == JoinKind::Inner {
            let mut rel = Rel::Join(join);
            self.filter(&mut rel, with_subqueries);
            return Ok(rel);
        }
        let mut on_pairs = Vec::new();
        if !with_subqueries.is_empty() {
            let (left_ids, right_ids) = (join.left.output_set(), join.right.output_set());
            for condition in with_subqueries {
                for id in expr::columns_of([&condition]) {
                    let subquery = column(id);
                    let used = self.deferrals.columns_behind([&subquery]);
                    match [&left_ids, &right_ids].map(|side| used.iter().any(|id| side.contains(*id))) {
                        [false, _] => self.attach_column(&mut join.right, id),
                        [true, false] => self.attach_column(&mut join.left, id),
                        [true, true] => {}
                    }
                }
                if self.deferrals.is_waiting_in(&condition) { &mut on_pairs } else { &mut join.conditions }
                    .push(condition);
            }
        }
        if !on_pairs.is_empty() {
            let conditions = std::mem::take(&mut join.conditions).into_iter().chain(on_pairs).collect();
            if join.kind == JoinKind::Full {
                self.join_through_pairs(&mut join, conditions)?;
            } else {
                self.filter(&mut join.right, conditions);
                join.is_dependent = true;
            }
        }
        if matches!(join.kind, JoinKind::Left | JoinKind::Full) {
            self.columns.pad(&join.right);
        }
        if join.kind == JoinKind::Full {
            self.columns.pad(&join.left);
        }
        Ok(Rel::Join(join))
    }

    /// A full join cannot be dependent. So the values of the pairs that match are found first, by an inner join, and
    /// both sides are then joined to those.
    fn join_through_pairs(&mut self, join: &mut Join, conditions: Vec<Expr>) -> Result<()> {
        let used: HashSet<Id> = self.deferrals.columns_behind(&conditions).into_iter().map(Id::from).collect();
        let direct: HashSet<Id> = expr::columns_of(&conditions).into_iter().map(Id::from).collect();
        let used_of = |side: &Rel| -> Vec<Id> {
            side.outputs().into_iter().filter(|id| used.contains(*id) || direct.contains(*id)).cloned().collect()
        };
        let (left_ids, right_ids) = (used_of(&join.left), used_of(&join.right));
        self.count_operators(join.left.size() + join.right.size())?;
        let mut pairs = Rel::clone(&join.left).join(JoinKind::Inner, Rel::clone(&join.right), Vec::new());
        self.filter(&mut pairs, conditions);
        let (pairs, new_ids) = self.columns.copy(&pairs.distinct([&left_ids[..], &right_ids].concat()))?;
        let is_pair = self.columns.add_item("is_pair", lit(true))?;
        let same_values = |ids: &[Id]| ids.iter().map(|id| same(column(id), column(&new_ids[id]))).collect::<Vec<_>>();
        join.conditions = [same_values(&right_ids), vec![column(&is_pair.id)]].concat();
        let pairs = pairs.map(vec![is_pair]);
        join.left.replace(|left| left.join(JoinKind::Left, pairs, same_values(&left_ids)));
        Ok(())
    }
}

fn bare_id(scope: &Scope, position: usize) -> Id {
    let column = scope.column(position);
    column.bare_id().unwrap_or(&column.id).clone()
}

/// The positions of each key on the two sides.
fn using(names: &[ast::ObjectName], left: &Scope, right: &Scope) -> Result<Vec<(usize, usize)>> {
    let mut keys = Vec::new();
    for written in names {
        let [name] = &parts_of(written)?[..] else {
            return Err(invalid(format!("USING takes names without a table, not {}", quote(written)))).locate(written);
        };
        let find = |scope: &Scope, side| scope.find_bare(name)?.ok_or_else(|| scope.no_such_column(name, side));
        let key = (find(left, "the left side of the join")?, find(right, "the right side of the join")?);
        if keys.contains(&key) {
            return Err(invalid(format!("USING names '{}' twice", name.value)).at(name.span));
        }
        keys.push(key);
    }
    Ok(keys)
}

fn natural(left: &Scope, right: &Scope) -> Result<Vec<(usize, usize)>> {
    let mut keys = Vec::new();
    for column in right.iter().filter(|column| column.bare_id().is_some()) {
        let name = Ident::with_quote('"', &column.name);
        if let Some(position) = left.find_bare(&name)? {
            keys.extend(right.find_bare(&name)?.map(|partner| (position, partner)));
        }
    }
    Ok(keys)
}
