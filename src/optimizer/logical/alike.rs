//! Makes joins equal that differ only in the columns that they give. The physical plan computes a repeated join once,
//! but only if the copies are exactly alike.
//!
//! ```sql
//! SELECT k, sum(a) FROM t JOIN u USING (j) WHERE u.b = 1 GROUP BY k
//! HAVING sum(a) > (SELECT sum(a) / 100 FROM t JOIN u USING (j) WHERE u.b = 1)
//! -- before: one join gives (k, a), and the subquery's gives (a)
//! -- after: both give (k, a)
//! ```
//!
//! It applies to small trees of inner joins over tables of which at least one is filtered, since those may give few
//! rows.

use std::collections::{BTreeSet, HashMap};

use crate::algebra::{BoundQuery, Branch, Join, JoinKind, Rel, UseCounts};
use alula_core::error::Result;
use alula_core::runtime::checkpoint;
use alula_core::scan::OpenTable;

/// Comparing is quadratic in the depth of a tree, so a longer chain is left alone.
const MOST_STEPS: usize = 64;

/// Whether it is made of inner joins of tables, of which some are filtered, so that it may give few rows.
fn is_worth_sharing(tree: &Rel) -> bool {
    let mut steps = 0;
    let is_in_the_way = |node: &Rel| {
        steps += 1;
        match node {
            Rel::Scan(scan) => !scan.table.is::<OpenTable>(),
            Rel::Filter { .. } | Rel::Join(Join { kind: JoinKind::Inner, .. }) => steps > MOST_STEPS,
            _ => true,
        }
    };
    matches!(tree, Rel::Join(_))
        && !tree.any_node(is_in_the_way)
        && tree.any_node(|node| matches!(node, Rel::Filter { .. }))
}

pub(super) fn unite_alike_joins(query: &mut BoundQuery) -> Result<()> {
    let uses = UseCounts::of_query(query);
    let mut alike: HashMap<Branch, Vec<&mut Rel>> = HashMap::new();
    let mut pending: Vec<_> =
        query.subplans.iter_mut().map(|subplan| &mut subplan.rel).chain([&mut query.root]).collect();
    while let Some(node) = pending.pop() {
        checkpoint::check()?;
        if is_worth_sharing(node) {
            alike.entry(Branch { rel: node.clone(), columns: Vec::new() }.shape()).or_default().push(node);
        } else {
            pending.extend(node.inputs_mut());
        }
    }
    for copies in alike.into_values().filter(|copies| copies.len() > 1) {
        let mut given = BTreeSet::new();
        for copy in &copies {
            let used = uses.used_above(copy);
            given.extend(
                copy.outputs().iter().enumerate().filter(|(_, id)| used.contains(id)).map(|(position, _)| position),
            );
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
