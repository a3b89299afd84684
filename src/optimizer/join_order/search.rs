//! Finds a graph's cheapest tree: exactly for a small graph, and greedily for a large one.

use std::rc::Rc;

use datafusion::common::JoinType;
use datafusion::error::Result;
use datafusion::physical_expr::utils::collect_columns;

use super::graph::{Graph, Set, Term, is_within};
use crate::optimizer::cost::{Facts, Matching, selectivity};
use alula_core::error::Error;
use alula_core::runtime::checkpoint;

/// The exact search looks at up to three to this power pairs of sets.
const EXACT_RELATIONS: usize = 12;

// In units of the time that it takes to probe with one row.
const BUILD_ROW: f64 = 3.0;
const BUILD_BYTE: f64 = 1.0 / 16.0;
/// Building the side that an outer, semi or mark join keeps costs this more: its rows are marked, and one thread emits them.
const BUILD_KEPT_ROW: f64 = 1.0;
const OUTPUT_ROW: f64 = 1.0;
const OUTPUT_BYTE: f64 = 1.0 / 32.0;

pub struct Tree {
    pub set: Set,
    pub rows: f64,
    /// Of the columns that leave the graph.
    bytes: f64,
    cost: f64,
    /// The build side and the probe side, unless it is one relation.
    pub sides: Option<[Rc<Tree>; 2]>,
}

/// A way to join two trees.
struct Step {
    rows: f64,
    cost: f64,
    builds_first: bool,
    /// Without a condition it is a cross product.
    is_connected: bool,
}

pub fn cheapest(graph: &Graph) -> Result<Rc<Tree>> {
    let search = Search::new(graph);
    let mut trees = search.relations();
    if trees.len() <= EXACT_RELATIONS {
        trees = search.exactly(trees)?;
    }
    while trees.len() > 1 {
        checkpoint::check()?;
        search.join_best_pair(&mut trees)?;
    }
    Ok(trees.swap_remove(0))
}

struct Search<'a> {
    graph: &'a Graph,
    /// For each attached relation, how its rows match.
    attached: Vec<Matching>,
}

impl<'a> Search<'a> {
    fn new(graph: &'a Graph) -> Self {
        let attached = graph.relations.iter().map(|relation| {
            let mut matching = Matching::default();
            let Some(attachment) = &relation.attachment else { return matching };
            for (left, right) in &attachment.condition.on {
                matching.add_key(&Facts::of(left, &graph.facts), &Facts::of(right, &graph.facts));
            }
            matching.as_composite_key_of(f64::INFINITY, relation.source_rows);
            matching.selectivity = attachment.filter.as_ref().map_or(1.0, |filter| selectivity(filter, &graph.facts));
            matching
        });
        Self { graph, attached: attached.collect() }
    }

    fn relations(&self) -> Vec<Rc<Tree>> {
        let Graph { relations, facts, owners, output, predicates, .. } = self.graph;
        let mut bytes = vec![0.0; relations.len()];
        for column in output.iter().flat_map(collect_columns) {
            bytes[owners[column.index()]] += facts[column.index()].values.bytes;
        }
        let tree = |(index, bytes): (usize, f64)| {
            let own = predicates.iter().filter(|predicate| predicate.needs == 1 << index);
            let rows = own.fold(relations[index].rows, |rows, predicate| rows * predicate.selectivity).max(1.0);
            Rc::new(Tree { set: 1 << index, rows, bytes, cost: 0.0, sides: None })
        };
        bytes.into_iter().enumerate().map(tree).collect()
    }

    /// The cheapest tree of each part of the graph that conditions connect.
    fn exactly(&self, relations: Vec<Rc<Tree>>) -> Result<Vec<Rc<Tree>>> {
        let all = self.graph.all() as usize;
        let mut best: Vec<Option<Rc<Tree>>> = vec![None; all + 1];
        relations.into_iter().for_each(|tree| _ = best[tree.set as usize].insert(Rc::clone(&tree)));
        for set in (1..=all).filter(|set| !set.is_power_of_two()) {
            checkpoint::check()?;
            // Each split once: the second part has the last relation.
            let rest = set & !(1 << set.ilog2());
            let firsts = std::iter::successors(Some(rest), |first| Some((first - 1) & rest).filter(|next| *next > 0));
            let steps = firsts.filter_map(|first| {
                let (first, second) = (best[first].as_ref()?, best[set ^ first].as_ref()?);
                Some((self.step(first, second).filter(|step| step.is_connected)?, first, second))
            });
            let cheapest = steps.min_by(|a, b| a.0.cost.total_cmp(&b.0.cost));
            best[set] = cheapest.map(|(step, first, second)| join(&step, first, second));
        }
        let mut trees: Vec<_> = best.into_iter().flatten().collect();
        trees.sort_by_key(|tree| std::cmp::Reverse(tree.set.count_ones()));
        let mut taken = 0;
        trees.retain(|tree| {
            let is_free = tree.set & taken == 0;
            taken |= if is_free { tree.set } else { 0 };
            is_free
        });
        Ok(trees)
    }

    /// Takes the connected pair with the smallest result, and a cross product only where there is none.
    fn join_best_pair(&self, trees: &mut Vec<Rc<Tree>>) -> Result<()> {
        let pairs = (0..trees.len()).flat_map(|second| (0..second).map(move |first| (first, second)));
        let steps =
            pairs.filter_map(|(first, second)| Some((self.step(&trees[first], &trees[second])?, first, second)));
        let best = steps.min_by(|(a, ..), (b, ..)| {
            b.is_connected.cmp(&a.is_connected).then(a.rows.total_cmp(&b.rows)).then(a.cost.total_cmp(&b.cost))
        });
        let (step, first, second) = best.ok_or_else(|| Error::internal("no order of the joins was found"))?;
        trees[first] = join(&step, &trees[first], &trees[second]);
        trees.remove(second);
        Ok(())
    }

    /// `None` if these two cannot be joined yet.
    fn step(&self, first: &Tree, second: &Tree) -> Option<Step> {
        let graph = self.graph;
        if graph.attachment(first.set).is_some() {
            let step = graph.attachment(second.set).is_none().then(|| self.step(second, first))??;
            return Some(Step { builds_first: !step.builds_first, ..step });
        }
        let due = || graph.predicates.iter().filter(|predicate| predicate.is_due(first.set, second.set));
        let (rows, has_keys, is_connected) = match graph.attachment(second.set) {
            Some(attachment) if !is_within(attachment.needs, first.set) => return None,
            Some(attachment) => {
                let matching = &self.attached[second.set.trailing_zeros() as usize];
                let rows = matching.rows(attachment.condition.join_type, first.rows, second.rows);
                (
                    due().fold(rows, |rows, predicate| rows * predicate.selectivity).max(1.0),
                    !attachment.condition.on.is_empty(),
                    true,
                )
            }
            None => {
                let (mut matching, mut has_keys) = self.by_classes(first.set, second.set);
                for predicate in due() {
                    has_keys |= predicate.as_key(first.set, second.set).is_some();
                    matching.selectivity *= predicate.selectivity;
                }
                (matching.rows(JoinType::Inner, first.rows, second.rows), has_keys, has_keys || due().next().is_some())
            }
        };
        let building = |build: &Tree, probe: &Tree| build.rows * (BUILD_ROW + build.bytes * BUILD_BYTE) + probe.rows;
        let kept_rows = if graph.attachment(second.set).is_some() { first.rows } else { 0.0 };
        let as_written = building(first, second) + kept_rows * BUILD_KEPT_ROW;
        let swapped = building(second, first);
        let pairs = if has_keys { 0.0 } else { first.rows * second.rows };
        let output = rows * (OUTPUT_ROW + (first.bytes + second.bytes) * OUTPUT_BYTE);
        let cost = first.cost + second.cost + as_written.min(swapped) + pairs + output;
        Some(Step { rows, cost, builds_first: as_written <= swapped, is_connected })
    }

    /// Also returns whether any class has members on both sides.
    fn by_classes(&self, first: Set, second: Set) -> (Matching, bool) {
        let (mut matching, mut has_keys, mut in_all) = (Matching::default(), false, Set::MAX);
        for class in &self.graph.classes {
            let fewest =
                |set| class.within(set).min_by(|a, b| a.facts.values.distinct.total_cmp(&b.facts.values.distinct));
            if let Some(a) = fewest(first)
                && let Some(b) = fewest(second)
            {
                matching.add_key(&a.facts, &b.facts);
                in_all &= class.0.iter().fold(0, |all, Term { needs, .. }| all | needs);
                has_keys = true;
            }
        }
        let smallest_with_all_keys = |set: Set| {
            let relations = self.graph.relations.iter().enumerate().filter(|(index, _)| set & in_all & 1 << index != 0);
            relations.map(|(_, relation)| relation.source_rows).reduce(f64::min)
        };
        if let Some((first, second)) = smallest_with_all_keys(first).zip(smallest_with_all_keys(second)) {
            matching.as_composite_key_of(first, second);
        }
        (matching, has_keys)
    }
}

fn join(step: &Step, first: &Rc<Tree>, second: &Rc<Tree>) -> Rc<Tree> {
    let sides = if step.builds_first { [first, second] } else { [second, first] };
    let (set, bytes) = (first.set | second.set, first.bytes + second.bytes);
    Rc::new(Tree { set, rows: step.rows, bytes, cost: step.cost, sides: Some(sides.map(Rc::clone)) })
}
