//! Going through a tree: its inputs, its expressions, and the columns that it defines, uses and gives.

use std::collections::{BTreeSet, HashMap, HashSet};

use datafusion::logical_expr::Expr;

use super::{Aggregate, AsofJoin, BoundQuery, Branch, Id, Join, JoinKind, Recursive, Rel, Scan, expr};

/// Lets a method that reads a node and one that changes it share their list of its parts.
macro_rules! inputs {
    ($rel:expr, $iter:ident $(, $mutable:tt)?) => {
        match $rel {
            Rel::Scan(_) | Rel::Values { .. } | Rel::WorkTable { .. } | Rel::Reference { .. } => Vec::new(),
            Rel::Filter { input, .. }
            | Rel::Map { input, .. }
            | Rel::Aggregate(Aggregate { input, .. })
            | Rel::Window { input, .. }
            | Rel::Sort { input, .. }
            | Rel::Limit { input, .. }
            | Rel::Unnest { input, .. } => vec![&$($mutable)? **input],
            Rel::Join(Join { left, right, .. }) | Rel::Asof(AsofJoin { left, right, .. }) => {
                vec![&$($mutable)? **left, &$($mutable)? **right]
            }
            Rel::Union { branches, .. } => branches.$iter().map(|branch| &$($mutable)? branch.rel).collect(),
            Rel::Recursive(Recursive { anchor, step, .. }) => vec![&$($mutable)? anchor.rel, &$($mutable)? step.rel],
        }
    };
}

macro_rules! exprs {
    ($rel:expr, $iter:ident $(, $mutable:tt)?) => {
        match $rel {
            Rel::Values { rows, .. } => rows.$iter().flatten().collect(),
            Rel::Filter { conditions, .. } => conditions.$iter().collect(),
            Rel::Map { items, .. }
            | Rel::Aggregate(Aggregate { calls: items, .. })
            | Rel::Window { calls: items, .. }
            | Rel::Unnest { lists: items, .. } => items.$iter().map(|item| &$($mutable)? item.expr).collect(),
            Rel::Sort { keys, .. } => keys.$iter().map(|key| &$($mutable)? key.expr).collect(),
            Rel::Join(Join { conditions, comparison, .. }) => conditions.$iter().chain(comparison.$iter()).collect(),
            Rel::Asof(AsofJoin { keys, times, .. }) => keys.$iter().flatten().chain(times.$iter()).collect(),
            Rel::Scan(_) | Rel::Limit { .. } | Rel::Union { .. } | Rel::Recursive(_) => Vec::new(),
            Rel::WorkTable { .. } | Rel::Reference { .. } => Vec::new(),
        }
    };
}

macro_rules! definitions {
    ($rel:expr, $iter:ident $(, $mutable:tt)?) => {
        match $rel {
            Rel::Scan(Scan { columns, .. })
            | Rel::Values { columns, .. }
            | Rel::Union { columns, .. }
            | Rel::WorkTable { columns, .. }
            | Rel::Reference { columns, .. } => columns.$iter().collect(),
            Rel::Map { items, .. }
            | Rel::Aggregate(Aggregate { calls: items, .. })
            | Rel::Window { calls: items, .. }
            | Rel::Unnest { lists: items, .. } => items.$iter().map(|item| &$($mutable)? item.id).collect(),
            Rel::Recursive(Recursive { name, columns, .. }) => columns.$iter().chain([name]).collect(),
            Rel::Join(Join { kind: JoinKind::Mark(mark), .. }) => vec![mark],
            Rel::Filter { .. } | Rel::Sort { .. } | Rel::Limit { .. } | Rel::Join(_) | Rel::Asof(_) => Vec::new(),
        }
    };
}

/// The ids that a node uses outside its expressions.
macro_rules! bare_uses {
    ($rel:expr, $iter:ident) => {
        match $rel {
            Rel::Aggregate(Aggregate { keys, sets, .. }) => {
                keys.$iter().chain(sets.$iter().flatten().flatten()).collect()
            }
            Rel::Join(Join { pinned, .. }) => pinned.$iter().collect(),
            Rel::Union { branches, .. } => branches.$iter().flat_map(|branch| branch.columns.$iter()).collect(),
            Rel::Recursive(Recursive { anchor, step, .. }) => {
                anchor.columns.$iter().chain(step.columns.$iter()).collect()
            }
            Rel::WorkTable { name, .. } => vec![name],
            _ => Vec::new(),
        }
    };
}

impl Rel {
    pub fn inputs(&self) -> Vec<&Self> {
        inputs!(self, iter)
    }

    pub fn inputs_mut(&mut self) -> Vec<&mut Self> {
        inputs!(self, iter_mut, mut)
    }

    /// The node's own.
    pub fn exprs(&self) -> Vec<&Expr> {
        exprs!(self, iter)
    }

    pub fn exprs_mut(&mut self) -> Vec<&mut Expr> {
        exprs!(self, iter_mut, mut)
    }

    /// The ids that this node brings into being.
    pub fn for_each_definition<'a>(&'a self, visit: &mut impl FnMut(&'a Id)) {
        let definitions: Vec<&Id> = definitions!(self, iter);
        definitions.into_iter().for_each(visit);
    }

    /// The ids that this node reads.
    pub fn for_each_use<'a>(&'a self, visit: &mut impl FnMut(&'a Id)) {
        let bare: Vec<&Id> = bare_uses!(self, iter);
        bare.into_iter().for_each(&mut *visit);
        self.exprs().into_iter().for_each(|expr| expr::for_each_column(expr, &mut *visit));
    }

    /// The subplans whose values this node's expressions use.
    pub fn for_each_scalar_subquery(&self, visit: &mut impl FnMut(usize)) {
        for expr in self.exprs() {
            expr::for_each_part(expr, |part| expr::as_scalar_subquery(part).into_iter().for_each(&mut *visit));
        }
    }

    pub fn for_each_subplan(&self, visit: &mut impl FnMut(usize)) {
        match self {
            Self::Reference { subplan, .. } => visit(*subplan),
            _ => self.for_each_scalar_subquery(visit),
        }
    }

    pub fn for_each_node<'a>(&'a self, visit: &mut impl FnMut(&'a Self)) {
        let mut pending = vec![self];
        while let Some(node) = pending.pop() {
            visit(node);
            pending.extend(node.inputs().into_iter().rev());
        }
    }

    /// A node comes before its inputs, which are those that it has after the visit.
    pub fn for_each_node_mut(&mut self, visit: &mut impl FnMut(&mut Self)) {
        let mut pending = vec![self];
        while let Some(node) = pending.pop() {
            visit(node);
            pending.extend(node.inputs_mut().into_iter().rev());
        }
    }

    pub fn any_node(&self, mut test: impl FnMut(&Self) -> bool) -> bool {
        let mut pending = vec![self];
        while let Some(node) = pending.pop() {
            if test(node) {
                return true;
            }
            pending.extend(node.inputs());
        }
        false
    }

    /// How many operators the tree has.
    pub fn size(&self) -> usize {
        let mut nodes = 0;
        self.for_each_node(&mut |_| nodes += 1);
        nodes
    }

    /// The most operators on one path down the tree, and on through the subplans, which have these `depths`.
    pub fn depth(&self, depths: &[usize]) -> usize {
        let (mut deepest, mut pending) = (0, vec![(self, 1)]);
        while let Some((node, depth)) = pending.pop() {
            deepest = deepest.max(depth);
            node.for_each_subplan(&mut |subplan| deepest = deepest.max(depth + depths[subplan]));
            pending.extend(node.inputs().into_iter().map(|input| (input, depth + 1)));
        }
        deepest
    }

    /// The columns that operators above it can use.
    pub fn outputs(&self) -> Vec<&Id> {
        let (mut outputs, mut pending) = (Vec::new(), vec![self]);
        while let Some(node) = pending.pop() {
            match node {
                Self::Recursive(Recursive { columns, .. }) => outputs.extend(columns),
                _ => node.for_each_definition(&mut |id| outputs.push(id)),
            }
            match node {
                Self::Aggregate(aggregate) => outputs.extend(&aggregate.keys),
                Self::Join(join) if !join.kind.gives_right_columns() => pending.push(&join.left),
                Self::Union { .. } | Self::Recursive(_) => {}
                _ => pending.extend(node.inputs().into_iter().rev()),
            }
        }
        outputs
    }

    pub fn output_set(&self) -> HashSet<Id> {
        self.outputs().into_iter().cloned().collect()
    }

    /// What the tree uses and does not define: the columns of outer queries, and the names of their work tables.
    pub fn free_ids(&self) -> BTreeSet<Id> {
        let (mut defined, mut used) = (HashSet::new(), HashSet::new());
        self.for_each_node(&mut |node| {
            node.for_each_definition(&mut |id| _ = defined.insert(id));
            node.for_each_use(&mut |id| _ = used.insert(id));
        });
        used.difference(&defined).copied().cloned().collect()
    }

    /// Whether any node of the tree reads one of these.
    pub fn uses_any(&self, ids: &[Id]) -> bool {
        self.any_node(|node| {
            let mut is_used = false;
            node.for_each_use(&mut |id| is_used |= ids.contains(id));
            is_used
        })
    }

    /// Renames definitions and uses throughout the tree.
    pub fn rename(&mut self, new_ids: &HashMap<Id, Id>) {
        let rename = |id: &mut Id| {
            if let Some(new) = new_ids.get(id) {
                id.clone_from(new);
            }
        };
        self.for_each_node_mut(&mut |node| {
            let definitions: Vec<&mut Id> = definitions!(node, iter_mut, mut);
            definitions.into_iter().for_each(rename);
            let uses: Vec<&mut Id> = bare_uses!(node, iter_mut);
            uses.into_iter().for_each(rename);
            node.exprs_mut().into_iter().for_each(|expr| expr::rename(expr, new_ids));
        });
    }
}

impl Branch {
    /// A copy whose ids are numbers, and so the same for all that differ only in their ids.
    pub fn shape(&self) -> Self {
        let mut numbers = HashMap::new();
        self.rel.for_each_node(&mut |node| {
            node.for_each_definition(&mut |id| _ = numbers.insert(id.clone(), numbers.len().to_string()));
        });
        let mut rel = self.rel.clone();
        rel.rename(&numbers);
        Self { rel, columns: self.columns.iter().map(|id| numbers[id].clone()).collect() }
    }
}

/// How often each column is read.
#[derive(Default)]
pub struct UseCounts(HashMap<Id, usize>);

impl UseCounts {
    pub fn of_query(query: &BoundQuery) -> Self {
        let outputs = query.subplans.iter().flat_map(|subplan| &subplan.columns).chain(&query.outputs);
        let mut uses = Self(outputs.map(|id| (id.clone(), 1)).collect());
        query.trees().for_each(|tree| uses.add(tree));
        uses
    }

    fn add(&mut self, tree: &Rel) {
        tree.for_each_node(&mut |node| node.for_each_use(&mut |id| *self.0.entry(id.clone()).or_default() += 1));
    }

    /// The outputs of a part of the query that the rest of it reads. The part must not have changed since.
    pub fn used_above<'a>(&self, part: &'a Rel) -> Vec<&'a Id> {
        let mut within = Self::default();
        within.add(part);
        part.outputs().into_iter().filter(|id| self.0.get(*id) > within.0.get(*id)).collect()
    }
}
