//! Makes joins that differ only in the columns they give equal, so that the physical plan can compute them once.
//!
//! ```sql
//! SELECT k, sum(a) FROM t JOIN u USING (j) WHERE u.b = 1 GROUP BY k
//! HAVING sum(a) > (SELECT sum(a) / 100 FROM t JOIN u USING (j) WHERE u.b = 1)
//! ```
//!
//! Here the subquery's join gives `k` too.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use datafusion::logical_expr::Expr;

use crate::algebra::{BoundQuery, Id, Join, JoinKind, Rel, expr};
use crate::error::Result;
use crate::runtime::checkpoint;
use crate::scan::OpenTable;

/// Comparing is quadratic in the depth of a tree, so a longer chain is left alone.
const MOST_STEPS: usize = 64;

/// A node of a tree of joins. Its expressions name columns by their positions in the tree.
#[derive(PartialEq, Eq, Hash)]
enum Step {
    /// By the table's address. A statement opens each table once.
    Scan(usize),
    Filter(Vec<Expr>),
    Join(Vec<Expr>),
}

/// `None` unless the tree is made of inner joins of tables, of which some are filtered, so that it may give few rows.
fn steps(tree: &Rel) -> Option<Vec<Step>> {
    let (mut steps, mut pending) = (Vec::new(), vec![matches!(tree, Rel::Join(_)).then_some(tree)?]);
    while let Some(node) = pending.pop() {
        pending.extend(node.inputs());
        steps.push(match node {
            _ if steps.len() > MOST_STEPS => return None,
            Rel::Scan(scan) if scan.table.is::<OpenTable>() => Step::Scan(Arc::as_ptr(&scan.table).addr()),
            Rel::Filter { conditions, .. } => Step::Filter(conditions.clone()),
            Rel::Join(Join { kind: JoinKind::Inner, conditions, .. }) => Step::Join(conditions.clone()),
            _ => return None,
        });
    }
    let positions =
        tree.outputs().into_iter().enumerate().map(|(position, id)| (id.clone(), position.to_string())).collect();
    for step in &mut steps {
        if let Step::Filter(conditions) | Step::Join(conditions) = step {
            conditions.iter_mut().for_each(|condition| expr::rename(condition, &positions));
        }
    }
    steps.iter().any(|step| matches!(step, Step::Filter(_))).then_some(steps)
}

fn count_uses(tree: &Rel, uses: &mut HashMap<Id, usize>) {
    tree.for_each_node(&mut |node| node.for_each_use(&mut |id| *uses.entry(id.clone()).or_default() += 1));
}

pub(super) fn unite_alike_joins(query: &mut BoundQuery) -> Result<()> {
    let outputs = query.subplans.iter().flat_map(|subplan| &subplan.columns).chain(&query.outputs);
    let mut uses: HashMap<Id, usize> = outputs.map(|id| (id.clone(), 1)).collect();
    query.trees().for_each(|tree| count_uses(tree, &mut uses));

    let mut alike: HashMap<Vec<Step>, Vec<&mut Rel>> = HashMap::new();
    let mut pending: Vec<_> =
        query.subplans.iter_mut().map(|subplan| &mut subplan.rel).chain([&mut query.root]).collect();
    while let Some(node) = pending.pop() {
        checkpoint::check()?;
        match steps(node) {
            Some(steps) => alike.entry(steps).or_default().push(node),
            None => pending.extend(node.inputs_mut()),
        }
    }
    for copies in alike.into_values().filter(|copies| copies.len() > 1) {
        let mut given = BTreeSet::new();
        for copy in &copies {
            let mut within = HashMap::new();
            count_uses(copy, &mut within);
            let outputs = copy.outputs().into_iter().enumerate();
            given.extend(outputs.filter(|(_, id)| uses.get(*id) > within.get(*id)).map(|(position, _)| position));
        }
        for copy in copies {
            let outputs = copy.outputs();
            let pinned = given.iter().map(|position| outputs[*position].clone()).collect();
            if let Rel::Join(join) = copy {
                join.pinned = pinned;
            }
        }
    }
    Ok(())
}
