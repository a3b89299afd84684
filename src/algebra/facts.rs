//! What holds of a tree's rows, whatever the data.

use std::collections::HashSet;

use arrow::datatypes::DataType;
use datafusion::logical_expr::{Expr, SortExpr, WindowFrameUnits};

use super::{Aggregate, Branch, ColumnTable, Id, Join, JoinKind, Rel, expr};

impl Rel {
    pub fn is_empty(&self) -> bool {
        matches!(self, Self::Values { rows, .. } if rows.is_empty())
    }

    pub fn has_exactly_one_row(&self) -> bool {
        match self {
            Self::Values { rows, .. } => rows.len() == 1,
            Self::Aggregate(Aggregate { keys, sets, .. }) => keys.is_empty() && sets.is_none(),
            Self::Map { input, .. } | Self::Window { input, .. } | Self::Sort { input, .. } => {
                input.has_exactly_one_row()
            }
            Self::Join(Join { kind: JoinKind::Single | JoinKind::Mark(_), left, .. }) => left.has_exactly_one_row(),
            _ => false,
        }
    }

    /// Whether no two rows agree in all of `keys`. With no keys, whether there is at most one row.
    pub fn is_unique_on(&self, keys: &HashSet<&str>) -> bool {
        match self {
            Self::Values { rows, .. } => rows.len() <= 1,
            Self::Aggregate(Aggregate { keys: own, sets: None, input, .. }) => {
                own.iter().all(|key| keys.contains(key.as_str())) || input.is_unique_on(keys)
            }
            Self::Limit { fetch: Some(0 | 1), .. } => true,
            Self::Map { input, items } => {
                let copied = items.iter().filter(|item| keys.contains(item.id.as_str()));
                let originals = copied.filter_map(|item| expr::as_column(&item.expr).map(Id::as_str));
                input.is_unique_on(&keys.iter().copied().chain(originals).collect())
            }
            Self::Filter { input, .. }
            | Self::Window { input, .. }
            | Self::Sort { input, .. }
            | Self::Limit { input, .. } => input.is_unique_on(keys),
            Self::Join(Join { kind: JoinKind::Inner | JoinKind::Left | JoinKind::Full, .. }) => false,
            Self::Join(join) => join.left.is_unique_on(keys),
            _ => false,
        }
    }

    pub fn has_at_most_one_row(&self) -> bool {
        self.is_unique_on(&HashSet::new())
    }

    /// Whether rows that agree in `keys` also agree in `column`, because it comes from a query grouped by those keys.
    pub fn determines(&self, keys: &[&str], column: &str, subplans: &[Branch]) -> bool {
        if let Self::Reference { subplan, columns } = self {
            let Branch { rel, columns: inner } = &subplans[*subplan];
            let inner_of = |id: &str| Some(inner[columns.iter().position(|own| own == id)?].as_str());
            let keys: Vec<_> = keys.iter().filter_map(|key| inner_of(key)).collect();
            return inner_of(column).is_some_and(|column| rel.determines(&keys, column, subplans));
        }
        let gives = |rel: &Self, id: &str| rel.outputs().into_iter().any(|own| own == id);
        let has_a_key = keys.iter().any(|key| gives(self, key));
        if !has_a_key || !gives(self, column) {
            return false;
        }
        self.is_unique_on(&keys.iter().copied().collect())
            || !matches!(self, Self::Aggregate(_))
                && self.inputs().into_iter().any(|input| input.determines(keys, column, subplans))
    }

    /// The key of a query that is grouped by one column.
    pub fn only_key<'a>(&'a self, subplans: &'a [Branch]) -> Option<&'a Id> {
        match self {
            Self::Aggregate(Aggregate { keys, sets: None, .. }) if keys.len() == 1 => keys.first(),
            Self::Reference { subplan, columns } => {
                let Branch { rel, columns: inner } = &subplans[*subplan];
                let key = rel.only_key(subplans)?;
                Some(&columns[inner.iter().position(|id| id == key)?])
            }
            Self::Filter { input, .. }
            | Self::Map { input, .. }
            | Self::Sort { input, .. }
            | Self::Limit { input, .. } => input.only_key(subplans),
            _ => None,
        }
    }

    /// The order that its rows come in.
    pub fn order(&self) -> &[SortExpr] {
        match self {
            Self::Sort { keys, .. } => keys,
            Self::Filter { input, .. } | Self::Map { input, .. } | Self::Limit { input, .. } => input.order(),
            _ => &[],
        }
    }

    /// Whether two runs of it could give different rows, by chance or by how ties fall.
    pub fn may_vary(&self) -> bool {
        self.any_node(|node| match node {
            Self::Limit { input, .. } => !input.has_at_most_one_row(),
            Self::Asof(_) => true,
            _ => node.exprs().into_iter().any(|expr| expr.is_volatile() || depends_on_order(expr)),
        })
    }

    /// Whether two runs of it could differ in the last digits of a float, since sums are taken in any order.
    pub fn may_round_differently(&self, columns: &ColumnTable) -> bool {
        let is_inexact = |id: &Id, call: &Expr| {
            let function = match call {
                Expr::AggregateFunction(call) => call.func.name(),
                Expr::WindowFunction(call) => call.fun.name(),
                _ => return false,
            };
            DataType::is_floating(columns.type_of(id)) && !matches!(function, "min" | "max")
        };
        self.any_node(|node| match node {
            Self::Aggregate(Aggregate { calls, .. }) | Self::Window { calls, .. } => {
                calls.iter().any(|call| is_inexact(&call.id, &call.expr))
            }
            _ => false,
        })
    }

    /// Whether rows that the query does not ask for could make it fail, or run for ever.
    pub fn may_fail(&self, columns: &ColumnTable) -> bool {
        self.any_node(|node| node.may_fail_itself(columns))
    }

    pub fn may_fail_itself(&self, columns: &ColumnTable) -> bool {
        match self {
            Self::Recursive(_) => true,
            Self::Join(Join { kind: JoinKind::Single, right, .. }) if !right.has_at_most_one_row() => true,
            _ => self.exprs().into_iter().any(|expr| expr::may_fail(expr, columns)),
        }
    }

    /// Whether a condition within it drops the rows that have NULL in this column.
    pub fn is_never_null(&self, id: &Id) -> bool {
        let is_rejected = |conditions: &[Expr]| conditions.iter().any(|it| expr::rejected_columns(it).contains(&id));
        match self {
            Self::Filter { input, conditions } => is_rejected(conditions) || input.is_never_null(id),
            Self::Map { input, items } => match items.iter().find(|item| item.id == *id) {
                Some(item) => expr::as_column(&item.expr).is_some_and(|original| input.is_never_null(original)),
                None => input.is_never_null(id),
            },
            Self::Aggregate(Aggregate { input, sets: None, .. })
            | Self::Window { input, .. }
            | Self::Sort { input, .. }
            | Self::Limit { input, .. } => input.is_never_null(id),
            Self::Join(Join { kind: JoinKind::Inner, left, right, conditions, .. }) => {
                is_rejected(conditions) || left.is_never_null(id) || right.is_never_null(id)
            }
            Self::Join(Join { kind, left, .. }) if *kind != JoinKind::Full => left.is_never_null(id),
            _ => false,
        }
    }
}

fn depends_on_order(call: &Expr) -> bool {
    let is_symmetric = |function: &str| {
        alula_core::exec::aggregate::ignores_nulls(function)
            || ["bool_", "bit_", "regr_", "covar"].iter().any(|family| function.starts_with(family))
            || matches!(function, "grouping" | "corr" | "percentile_cont" | "approx_distinct")
    };
    match call {
        Expr::AggregateFunction(call) => !is_symmetric(call.func.name()),
        Expr::WindowFunction(call) => {
            let frame = &call.params.window_frame;
            let is_whole = frame.start_bound.is_unbounded() && frame.end_bound.is_unbounded();
            let ranks = matches!(call.fun.name(), "rank" | "dense_rank" | "percent_rank" | "cume_dist");
            !ranks && !(is_symmetric(call.fun.name()) && (frame.units != WindowFrameUnits::Rows || is_whole))
        }
        _ => false,
    }
}
