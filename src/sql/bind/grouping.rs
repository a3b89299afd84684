//! `GROUP BY`: its keys and grouping sets, and the check that what comes after it uses nothing else.

use std::collections::{HashMap, HashSet};

use datafusion::logical_expr::Expr;
use datafusion::sql::sqlparser::ast::{self, GroupByExpr, GroupByWithModifier};

use super::Binder;
use super::coerce::Bound;
use super::deferred::Work;
use super::error::{BindError, Locate, Result, invalid, quote, unsupported};
use super::expr::without_brackets;
use super::ordering::output_at;
use super::scope::Clause;
use super::select::Results;
use super::select_list::Output;
use crate::algebra::expr::{self, as_aggregate, as_column, column};
use crate::algebra::{Aggregate, Id, Item, Rel};
use alula_core::error::ErrorKind;
use alula_core::runtime::checkpoint;

const MAX_SETS: usize = 65_536;
/// The id of a set has a bit for each.
const MAX_KEYS_OF_SETS: usize = 64;

/// Each set is the positions of its keys.
type Sets = Vec<Vec<usize>>;

#[derive(Default)]
pub(super) struct Grouping {
    /// No two are the same.
    keys: Vec<Bound>,
    positions: HashMap<Expr, usize>,
    /// Absent for the one set of all keys.
    sets: Option<Sets>,
}

pub(super) fn has_grouping_sets(group_by: &GroupByExpr) -> bool {
    let is_sets =
        |key: &ast::Expr| matches!(key, ast::Expr::GroupingSets(_) | ast::Expr::Rollup(_) | ast::Expr::Cube(_));
    match group_by {
        GroupByExpr::All(modifiers) => !modifiers.is_empty(),
        GroupByExpr::Expressions(keys, modifiers) => !modifiers.is_empty() || keys.iter().any(is_sets),
    }
}

fn too_many_sets() -> BindError {
    ErrorKind::Exhausted.because(format!("GROUP BY has too many grouping sets; the limit is {MAX_SETS}")).into()
}

fn too_many_keys() -> BindError {
    ErrorKind::Exhausted
        .because(format!("the grouping sets have too many keys; the limit is {MAX_KEYS_OF_SETS}"))
        .into()
}

/// A key that a set names twice counts once.
fn united(left: &[usize], right: &[usize]) -> Result<Vec<usize>> {
    let mut keys = left.to_vec();
    for key in right {
        if !keys.contains(key) {
            keys.push(*key);
        }
        if keys.len() > MAX_KEYS_OF_SETS {
            return Err(too_many_keys());
        }
    }
    Ok(keys)
}

fn rollup(groups: &[Vec<usize>]) -> Result<Sets> {
    let mut sets = vec![Vec::new()];
    for group in groups {
        sets.push(united(&sets[sets.len() - 1], group)?);
    }
    sets.reverse();
    Ok(sets)
}

fn cube(groups: &[Vec<usize>]) -> Result<Sets> {
    groups.iter().try_fold(vec![Vec::new()], |sets, group| product(&sets, &[group.clone(), Vec::new()]))
}

/// Each set of the one with each of the other.
fn product(left: &[Vec<usize>], right: &[Vec<usize>]) -> Result<Sets> {
    if left.len() * right.len() > MAX_SETS {
        return Err(too_many_sets());
    }
    let pairs = left.iter().flat_map(|left| right.iter().map(move |right| (left, right)));
    pairs.map(|(left, right)| checkpoint::check().map_err(Into::into).and_then(|()| united(left, right))).collect()
}

impl Binder<'_> {
    pub(super) fn group_by(&mut self, group_by: &GroupByExpr, outputs: &[Output]) -> Result<Grouping> {
        self.frame().clause = Clause::GroupBy;
        let mut grouping = Grouping::default();
        let mut sets = vec![Vec::new()];
        let modifiers = match group_by {
            GroupByExpr::All(modifiers) => {
                let level = self.frames.len() - 1;
                for output in outputs.iter().filter(|it| self.check_calls_within(&it.value, level).is_ok()) {
                    sets[0].push(grouping.position_of(output.value.clone()));
                }
                modifiers
            }
            GroupByExpr::Expressions(elements, modifiers) => {
                for element in elements {
                    let own = self.sets_of(element, &mut grouping, outputs)?;
                    match (&mut sets[..], &own[..]) {
                        ([keys], [more]) => keys.extend(more),
                        _ => sets = product(&sets, &own).locate(element)?,
                    }
                }
                modifiers
            }
        };
        for modifier in modifiers {
            let each_key: Sets = sets.concat().into_iter().map(|key| vec![key]).collect();
            sets = match modifier {
                GroupByWithModifier::Rollup if sets.len() == 1 => rollup(&each_key)?,
                GroupByWithModifier::Cube if sets.len() == 1 => cube(&each_key)?,
                other => {
                    return Err(unsupported(format_args!("{} here", quote(other)), "write GROUP BY GROUPING SETS (…)"));
                }
            };
        }
        if sets.len() > 1 && grouping.keys.len() > MAX_KEYS_OF_SETS {
            return Err(too_many_keys());
        }
        grouping.sets = (sets.len() > 1).then_some(sets);
        self.frame().keys = Some(grouping.keys.iter().filter_map(|key| as_column(&key.expr).cloned()).collect());
        Ok(grouping)
    }

    fn sets_of(&mut self, element: &ast::Expr, grouping: &mut Grouping, outputs: &[Output]) -> Result<Sets> {
        let mut groups = |groups: &[Vec<ast::Expr>]| -> Result<Sets> {
            groups.iter().map(|group| self.keys_of(group, grouping, outputs)).collect()
        };
        match element {
            ast::Expr::Rollup(items) => rollup(&groups(items)?),
            ast::Expr::Cube(items) => cube(&groups(items)?),
            ast::Expr::GroupingSets(items) => {
                let mut sets = Vec::new();
                for item in items {
                    match &item[..] {
                        [only] if let Some(nested) = as_nested_sets(only) => {
                            sets.extend(self.sets_of(&nested, grouping, outputs)?);
                        }
                        keys => sets.push(self.keys_of(keys, grouping, outputs)?),
                    }
                    if sets.len() > MAX_SETS {
                        return Err(too_many_sets());
                    }
                }
                Ok(sets)
            }
            key => Ok(vec![self.keys_of(std::slice::from_ref(key), grouping, outputs)?]),
        }
    }

    fn keys_of(&mut self, keys: &[ast::Expr], grouping: &mut Grouping, outputs: &[Output]) -> Result<Vec<usize>> {
        let mut positions = Vec::new();
        for key in keys {
            if let ast::Expr::Tuple(inner) = key {
                positions.extend(self.keys_of(inner, grouping, outputs)?);
                continue;
            }
            let (value, syntax) = match output_at(key, outputs, Clause::GroupBy)? {
                Some(output) => (output.value.clone(), output.syntax.as_ref()),
                None => {
                    let value = self.expr(key)?;
                    let item = outputs.iter().find(|output| output.value.expr == value.expr);
                    (value, item.and_then(|output| output.syntax.as_ref()).or(Some(key)))
                }
            };
            self.check_calls_within(&value, self.frames.len() - 1).locate(key)?;
            // Within a key's own text, names go on meaning columns that are otherwise grouped away.
            if let Some(syntax) = syntax.map(without_brackets).filter(|_| as_column(&value.expr).is_none()) {
                self.frame().known.push((syntax.clone(), value.clone()));
            }
            positions.push(grouping.position_of(value));
        }
        Ok(positions)
    }

    /// Groups the rows, and restates the `results` in terms of the keys.
    pub(super) fn aggregate(&mut self, mut rel: Rel, grouping: Grouping, results: &mut Results) -> Result<Rel> {
        let mut calls = std::mem::take(&mut self.frame().aggregates.items);
        let exprs = grouping.keys.iter().map(|key| &key.expr).chain(calls.iter().map(|call| &call.expr));
        self.unnest_and_attach(&mut rel, &exprs.collect::<Vec<_>>());

        let mut inputs = rel.output_set();
        let (mut keys, mut items, mut by_expr) = (Vec::new(), Vec::new(), HashMap::new());
        for key in grouping.keys {
            let id = as_column(&key.expr).and_then(|id| inputs.take(id)).unwrap_or_else(|| {
                let id = self.columns.add(&key.generated_name(), &key.field);
                items.push(Item { id: id.clone(), expr: key.expr.clone() });
                id
            });
            by_expr.insert(key.expr, id.clone());
            keys.push(id);
        }
        let ids_of = |set: Vec<usize>| {
            let mut seen = HashSet::new();
            set.into_iter().filter(|key| seen.insert(*key)).map(|key| keys[key].clone()).collect()
        };
        let sets: Option<Vec<Vec<Id>>> = grouping.sets.map(|sets| sets.into_iter().map(ids_of).collect());

        let mut regrouper = Regrouper { by_expr, dropped: inputs, strays: Vec::new() };
        for call in
            calls.iter_mut().filter(|call| as_aggregate(&call.expr).is_some_and(|it| it.func.name() == "grouping"))
        {
            regrouper.restate(&mut call.expr, self);
            let arguments = as_aggregate(&call.expr).into_iter().flat_map(|call| &call.params.args);
            if arguments.into_iter().any(|argument| !as_column(argument).is_some_and(|id| keys.contains(id))) {
                return Err(invalid("grouping takes only keys of GROUP BY"));
            }
        }
        let frame = self.frame();
        let mut later_calls = [std::mem::take(&mut frame.windows.items), std::mem::take(&mut frame.unnests.items)];
        for expr in results.exprs_mut().chain(later_calls.iter_mut().flatten().map(|call| &mut call.expr)) {
            regrouper.restate(expr, self);
        }
        if sets.is_some() {
            let windows = later_calls[0].iter().map(|call| &call.id);
            keys.iter().chain(windows).for_each(|id| self.columns.make_nullable(id));
            for output in &mut results.outputs {
                std::sync::Arc::make_mut(&mut output.value.field).set_nullable(true);
            }
        }
        let frame = self.frame();
        [frame.windows.items, frame.unnests.items] = later_calls;

        // A column that the keys determine may be used as if it were one.
        regrouper.strays.sort_unstable();
        regrouper.strays.dedup();
        for stray in regrouper.strays {
            let given: Vec<_> = keys.iter().map(Id::as_str).collect();
            if sets.is_some() || !rel.determines(&given, &stray, &self.subplans) {
                return Err(self.not_grouped(&stray));
            }
            keys.push(stray);
        }
        if keys.is_empty() && sets.is_none() && calls.is_empty() {
            return Ok(Rel::default());
        }
        Ok(Rel::Aggregate(Aggregate { input: Box::new(rel.map(items)), keys, sets, calls }))
    }

    fn not_grouped(&mut self, id: &Id) -> BindError {
        let named = self.frame().scope.iter().find(|column| column.id == *id || column.bare_id() == Some(id));
        let what = named.map_or("a subquery or unnest".to_owned(), |column| format!("column '{}'", column.written()));
        let error = invalid(format!("{what} must be in GROUP BY, or within an aggregate such as min"));
        match self.frame().first_uses.get(id) {
            Some(span) => error.at(*span),
            None => error,
        }
    }
}

impl Grouping {
    fn position_of(&mut self, key: Bound) -> usize {
        *self.positions.entry(key.expr.clone()).or_insert_with(|| {
            self.keys.push(key);
            self.keys.len() - 1
        })
    }
}

/// Within `GROUPING SETS`, the parser takes `ROLLUP (…)` and `CUBE (…)` for calls.
fn as_nested_sets(item: &ast::Expr) -> Option<ast::Expr> {
    let ast::Expr::Function(ast::Function { name, args: ast::FunctionArguments::List(list), .. }) = item else {
        return None;
    };
    let groups = list.args.iter().map(|argument| match argument {
        ast::FunctionArg::Unnamed(ast::FunctionArgExpr::Expr(key)) => Some(vec![key.clone()]),
        _ => None,
    });
    match name.to_string().to_lowercase().as_str() {
        "rollup" => groups.collect::<Option<_>>().map(ast::Expr::Rollup),
        "cube" => groups.collect::<Option<_>>().map(ast::Expr::Cube),
        _ => None,
    }
}

struct Regrouper {
    by_expr: HashMap<Expr, Id>,
    /// The input's columns that are no keys.
    dropped: HashSet<Id>,
    /// Those of them that are used all the same.
    strays: Vec<Id>,
}

impl Regrouper {
    fn restate(&mut self, expr: &mut Expr, binder: &mut Binder) {
        // A literal stays, since some functions take nothing else. A select item that is one is a key like any other.
        let is_whole_key = self.by_expr.contains_key(expr);
        if !self.by_expr.is_empty() {
            expr::replace_parts(expr, |part| {
                let key = self.by_expr.get(part).filter(|_| is_whole_key || expr::any_column(part, |_| true));
                key.map(|id| column(id))
            });
        }
        for id in expr::columns_of([&*expr]) {
            self.check(id, binder);
        }
    }

    fn check(&mut self, id: &str, binder: &mut Binder) {
        if self.dropped.contains(id) {
            self.strays.push(id.to_owned());
        }
        let Some(mut work) = binder.deferrals.get_mut(id).and_then(|deferred| deferred.work.take()) else { return };
        match &mut work {
            Work::Value(item) => self.restate(&mut item.expr, binder),
            Work::Subquery(join) => {
                join.comparison.iter_mut().for_each(|part| self.restate(part, binder));
                join.right.free_ids().iter().for_each(|id| self.check(id, binder));
            }
        }
        if let Some(deferred) = binder.deferrals.get_mut(id) {
            (deferred.uses, deferred.work) = (work.uses(), Some(work));
        }
    }
}
