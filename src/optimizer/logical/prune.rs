//! Drops the computed columns that nothing uses, and the operators that give only such columns. Views often have many.
//!
//! ```sql
//! SELECT k FROM (SELECT t.k, rank() OVER (ORDER BY a), n FROM t
//!                LEFT JOIN (SELECT k, count(*) AS n FROM u GROUP BY k) USING (k))
//! -- becomes
//! SELECT k FROM t
//! ```
//!
//! It applies to expressions, window functions, aggregate calls, and the columns of unions and subplans. A join goes if
//! none of its new columns is used and it gives each left row once: a mark join, a single join, or a left join whose
//! right side is unique on the keys. Nested unions are flattened on the way.

use std::collections::HashSet;

use datafusion::logical_expr::Operator;

use crate::algebra::expr::{as_column, as_comparison};
use crate::algebra::{Aggregate, BoundQuery, Branch, Id, Join, JoinKind, Rel};
use alula_core::error::Result;
use alula_core::runtime::checkpoint;

pub(super) fn prune_columns(query: &mut BoundQuery) -> Result<()> {
    let outputs = query.subplans.iter().map(|subplan| subplan.columns.clone()).collect();
    let mut pruner = ColumnPruner { used: query.outputs.iter().cloned().collect(), outputs };
    let users_first = query.used_subplans().into_iter().rev();
    pruner.visit(&mut query.root)?;
    // A subplan gives what any of its users needs.
    let mut kept = vec![Vec::new(); query.subplans.len()];
    for subplan in users_first {
        kept[subplan] = pruner.outputs[subplan].iter().map(|id| pruner.used.contains(id)).collect();
        pruner.visit(&mut query.subplans[subplan].rel)?;
    }
    for (subplan, kept) in query.subplans.iter_mut().zip(&kept) {
        keep_where(&mut subplan.columns, kept);
    }
    for tree in query.subplans.iter_mut().map(|subplan| &mut subplan.rel).chain([&mut query.root]) {
        tree.for_each_node_mut(&mut |node| {
            if let Rel::Reference { subplan, columns } = node {
                keep_where(columns, &kept[*subplan]);
            }
        });
    }
    Ok(())
}

fn keep_where(ids: &mut Vec<Id>, is_kept: &[bool]) {
    let mut is_kept = is_kept.iter();
    ids.retain(|_| is_kept.next() == Some(&true));
}

struct ColumnPruner {
    /// By the nodes visited so far. Of a node's own columns, those are just the ones that are used above it.
    used: HashSet<Id>,
    /// Of each subplan.
    outputs: Vec<Vec<Id>>,
}

impl ColumnPruner {
    fn visit(&mut self, node: &mut Rel) -> Result<()> {
        checkpoint::check()?;
        while let Some(replacement) = self.prune(node) {
            *node = replacement;
        }
        node.for_each_use(&mut |id| _ = self.used.insert(id.clone()));
        node.for_each_scalar_subquery(&mut |subplan| self.used.extend(self.outputs[subplan].iter().cloned()));
        node.inputs_mut().into_iter().try_for_each(|input| self.visit(input))
    }

    /// Returns what takes its place, if nothing is left of it.
    fn prune(&mut self, node: &mut Rel) -> Option<Rel> {
        match node {
            Rel::Map { input, items } | Rel::Window { input, calls: items } => {
                items.retain(|item| self.used.contains(&item.id));
                items.is_empty().then(|| input.take())
            }
            Rel::Aggregate(Aggregate { input, keys, sets, calls }) => {
                calls.retain(|call| self.used.contains(&call.id));
                if let (Rel::Union { branches, .. }, true) = (&mut **input, calls.is_empty()) {
                    flatten_unions(branches, true);
                }
                (keys.is_empty() && sets.is_none() && calls.is_empty()).then(Rel::default)
            }
            Rel::Join(join) => self.is_needless(join).then(|| join.left.take()),
            Rel::Union { branches, columns } => {
                flatten_unions(branches, false);
                let kept: Vec<_> = columns.iter().map(|id| self.used.contains(id)).collect();
                keep_where(columns, &kept);
                branches.iter_mut().for_each(|branch| keep_where(&mut branch.columns, &kept));
                None
            }
            Rel::Reference { subplan, columns } => {
                let needed = columns.iter().zip(&self.outputs[*subplan]).filter(|(id, _)| self.used.contains(*id));
                let needed: Vec<_> = needed.map(|(_, inner)| inner.clone()).collect();
                self.used.extend(needed);
                None
            }
            _ => None,
        }
    }

    /// Whether it gives each left row once, and nothing else that is used.
    fn is_needless(&self, join: &Join) -> bool {
        let is_right_used = || join.right.outputs().into_iter().any(|id| self.used.contains(id));
        match &join.kind {
            JoinKind::Mark(mark) => !self.used.contains(mark),
            JoinKind::Single => !is_right_used(),
            JoinKind::Left if !is_right_used() => {
                let on_right = join.right.output_set();
                let tests = join.conditions.iter().filter_map(|it| as_comparison(it, |id| on_right.contains(id)));
                let keys = tests.filter(|test| matches!(test.operator, Operator::Eq | Operator::IsNotDistinctFrom));
                join.right.is_unique_on(&keys.filter_map(|key| as_column(key.right)).map(Id::as_str).collect())
            }
            _ => false,
        }
    }
}

/// Makes one union of a chain. Where `repeats_are_dropped` above, its branches need not drop their own.
fn flatten_unions(branches: &mut Vec<Branch>, repeats_are_dropped: bool) {
    let mut pending = std::mem::take(branches);
    pending.reverse();
    while let Some(Branch { rel, columns }) = pending.pop() {
        match rel {
            Rel::Aggregate(Aggregate { input, keys, sets: None, calls })
                if repeats_are_dropped
                    && calls.is_empty()
                    && !keys.is_empty()
                    && matches!(*input, Rel::Union { .. }) =>
            {
                pending.push(Branch { rel: *input, columns });
            }
            Rel::Union { branches: inner, columns: own } if own == columns => pending.extend(inner.into_iter().rev()),
            rel => branches.push(Branch { rel, columns }),
        }
    }
}
