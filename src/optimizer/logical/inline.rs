//! Inlines views and common table expressions. Each is bound as a subplan of its own, which filter pushdown and join
//! ordering cannot reach into.
//!
//! ```sql
//! WITH c AS (SELECT k, a FROM t) SELECT a FROM c WHERE k = 1
//! -- becomes
//! SELECT a FROM (SELECT k, a FROM t) WHERE k = 1
//! ```
//!
//! It applies to every use, with one exception. A common table expression stays a subplan, and is run once, if it is
//! used several times and two runs of it could give different rows, as with `random()`.

use std::collections::HashMap;

use crate::algebra::{BoundQuery, Branch, ColumnTable, Id, Rel};
use alula_core::error::Result;
use alula_core::runtime::checkpoint;

#[derive(Clone, Default)]
struct Usage {
    /// The references to it that are left.
    references: usize,
    /// How often it would be run if it were put in everywhere.
    runs: usize,
    is_scalar: bool,
    is_shared: bool,
}

pub(super) fn inline_subplans(query: &mut BoundQuery) -> Result<()> {
    let order = query.used_subplans();
    let mut usages = count_usages(query, &order);
    let mut done = vec![Branch::default(); query.subplans.len()];
    for subplan in order {
        let Branch { mut rel, mut columns } = std::mem::take(&mut query.subplans[subplan]);
        inline_into(&mut rel, &mut columns, &mut done, &mut usages, &mut query.columns)?;
        done[subplan] = Branch { rel, columns };
    }
    inline_into(&mut query.root, &mut query.outputs, &mut done, &mut usages, &mut query.columns)?;
    query.subplans = done;
    Ok(())
}

/// In `order`, each subplan comes before its users.
fn count_usages(query: &BoundQuery, order: &[usize]) -> Vec<Usage> {
    let mut varies = vec![false; query.subplans.len()];
    for subplan in order {
        let rel = &query.subplans[*subplan].rel;
        varies[*subplan] =
            rel.may_vary() || rel.any_node(|it| matches!(it, Rel::Reference { subplan, .. } if varies[*subplan]));
    }
    let mut usages = vec![Usage::default(); query.subplans.len()];
    count_in(&query.root, 1, &mut usages);
    for subplan in order.iter().rev() {
        let usage = &mut usages[*subplan];
        usage.is_shared = usage.runs > 1 && varies[*subplan] && !query.views.contains(subplan);
        let runs = if usage.is_shared || usage.is_scalar { 1 } else { usage.runs };
        count_in(&query.subplans[*subplan].rel, runs, &mut usages);
    }
    usages
}

fn count_in(tree: &Rel, runs: usize, usages: &mut [Usage]) {
    let mut pending = vec![(tree, runs)];
    while let Some((node, runs)) = pending.pop() {
        node.for_each_scalar_subquery(&mut |subplan| usages[subplan].is_scalar = true);
        match node {
            Rel::Reference { subplan, .. } => {
                usages[*subplan].references += 1;
                usages[*subplan].runs = usages[*subplan].runs.saturating_add(runs);
            }
            Rel::Recursive(it) => pending.extend([(&it.anchor.rel, runs), (&it.step.rel, runs.saturating_mul(2))]),
            _ => pending.extend(node.inputs().into_iter().map(|input| (input, runs))),
        }
    }
}

/// The tree takes over the ids of what is put into it, so that a table's columns keep their own names in the plan.
fn inline_into(
    tree: &mut Rel,
    outputs: &mut [Id],
    subplans: &mut [Branch],
    usages: &mut [Usage],
    columns: &mut ColumnTable,
) -> Result<()> {
    let mut references = Vec::new();
    tree.for_each_node(&mut |node| match node {
        Rel::Reference { subplan, columns } if !usages[*subplan].is_shared => references.push((*subplan, columns)),
        _ => {}
    });
    let (mut bodies, mut new_ids) = (Vec::new(), HashMap::new());
    for (subplan, outer_ids) in references {
        checkpoint::check()?;
        usages[subplan].references -= 1;
        let body = match usages[subplan].references {
            0 => std::mem::take(&mut subplans[subplan]),
            _ => columns.copy_branch(&subplans[subplan])?,
        };
        for (outer, inner) in outer_ids.iter().zip(body.columns) {
            if columns.field(outer).is_nullable() {
                columns.make_nullable(&inner);
            }
            new_ids.insert(outer.clone(), inner);
        }
        bodies.push(body.rel);
    }
    if bodies.is_empty() {
        return Ok(());
    }
    tree.rename(&new_ids);
    outputs.iter_mut().for_each(|id| *id = new_ids.get(id).unwrap_or(id).clone());
    let (mut bodies, mut pending) = (bodies.into_iter(), vec![tree]);
    while let Some(node) = pending.pop() {
        if matches!(node, Rel::Reference { subplan, .. } if !usages[*subplan].is_shared) {
            *node = bodies.next().unwrap_or_default();
        } else {
            pending.extend(node.inputs_mut().into_iter().rev());
        }
    }
    Ok(())
}
