//! Takes adjacent joins apart, with the filters and projections between them.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::{JoinSide, JoinType, NullEquality};
use datafusion::error::Result;
use datafusion::physical_expr::expressions::{BinaryExpr, CastExpr, Column, Literal};
use datafusion::physical_expr::{PhysicalExprRef, split_conjunction};
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::projection::ProjectionExec;

use super::graph::{AttachedJoin, Graph, JoinInput, Set, equality};
use super::{Orderer, Plan};
use crate::optimizer::cost::Facts;
use crate::optimizer::physical::{is_movable, map_columns};
use alula_core::exec::join::{Condition, JoinExec};
use alula_core::runtime::checkpoint;
use alula_core::table::ColumnStats;
use alula_core::tree::TreeWalk;

type Exprs = Vec<PhysicalExprRef>;

/// `None` unless the plan starts with a join. The relations have their own joins ordered already.
pub fn flatten(plan: &Plan, orderer: &mut Orderer) -> Result<Option<Graph>> {
    let is_over_join = |projection: &ProjectionExec| {
        projection.expr().iter().all(|item| is_movable(&item.expr)) && leads_to_join(projection.input())
    };
    let is_join = plan.downcast_ref::<JoinExec>().is_some_and(is_movable_join);
    if !(is_join || plan.downcast_ref().is_some_and(is_over_join) || leads_to_join(plan)) {
        return Ok(None);
    }
    let mut flattener = Flattener { orderer, graph: Graph::default(), conditions: Vec::new(), joins: 0 };
    let output = flattener.open(plan)?;
    let Flattener { mut graph, conditions, .. } = flattener;
    for (condition, is_key) in conditions {
        checkpoint::check()?;
        graph.add_condition(condition, is_key);
    }
    Ok(Some(Graph { output, ..graph }))
}

fn is_movable_join(join: &JoinExec) -> bool {
    let Condition { on, filter, .. } = join.condition();
    on.iter()
        .flat_map(|(left, right)| [left, right])
        .chain(filter.iter().map(|filter| filter.expression()))
        .all(is_movable)
}

/// A full join commutes with no other, so only its sides are chosen.
fn leads_to_join(plan: &Plan) -> bool {
    if let Some(projection) = plan.downcast_ref::<ProjectionExec>() {
        projection.expr().iter().all(|item| is_cheap(&item.expr)) && leads_to_join(projection.input())
    } else if let Some(filter) = plan.downcast_ref::<FilterExec>() {
        plan.fetch().is_none() && is_movable(filter.predicate()) && leads_to_join(filter.input())
    } else {
        let join = plan.downcast_ref::<JoinExec>();
        join.is_some_and(|join| join.condition().join_type != JoinType::Full && is_movable_join(join))
    }
}

/// It is copied to wherever it is used. With one column at most, such copies cannot multiply.
fn is_cheap(expr: &PhysicalExprRef) -> bool {
    let (mut parts, mut columns) = (0, 0);
    let is_costly = |part: &PhysicalExprRef| {
        (parts, columns) = (parts + 1, columns + usize::from(part.is::<Column>()));
        let is_plain = part.is::<Column>() || part.is::<Literal>() || part.is::<CastExpr>() || part.is::<BinaryExpr>();
        Ok(!is_plain || parts > 8 || columns > 1)
    };
    !expr.exists(is_costly).unwrap_or(true)
}

fn in_terms_of(expr: &PhysicalExprRef, columns: &[PhysicalExprRef]) -> Result<PhysicalExprRef> {
    map_columns(expr, |column| Arc::clone(&columns[column]))
}

struct Flattener<'a> {
    orderer: &'a mut Orderer,
    graph: Graph,
    /// Each with whether it was a join's key.
    conditions: Vec<(PhysicalExprRef, bool)>,
    joins: u32,
}

impl Flattener<'_> {
    /// Returns the plan's columns, in the graph's terms.
    fn add(&mut self, plan: &Plan) -> Result<Exprs> {
        if self.joins < Set::BITS - 1 && leads_to_join(plan) { self.open(plan) } else { self.add_relation(plan) }
    }

    fn open(&mut self, plan: &Plan) -> Result<Exprs> {
        if let Some(join) = plan.downcast_ref::<JoinExec>() {
            return self.open_join(join, [plan.children()[0], plan.children()[1]]);
        }
        let input = self.open(plan.children()[0])?;
        if let Some(projection) = plan.downcast_ref::<ProjectionExec>() {
            return projection.expr().iter().map(|item| in_terms_of(&item.expr, &input)).collect();
        }
        let Some(filter) = plan.downcast_ref::<FilterExec>() else { return Ok(input) };
        self.require(&in_terms_of(filter.predicate(), &input)?);
        Ok(match filter.projection() {
            Some(kept) => kept.iter().map(|column| Arc::clone(&input[*column])).collect(),
            None => input,
        })
    }

    fn require(&mut self, condition: &PhysicalExprRef) {
        self.conditions.extend(split_conjunction(condition).into_iter().map(|part| (Arc::clone(part), false)));
    }

    fn open_join(&mut self, join: &JoinExec, inputs: [&Plan; 2]) -> Result<Exprs> {
        use JoinType::*;
        self.joins += 1;
        let Condition { join_type, ref on, ref filter, null_equality, is_single, .. } = *join.condition();
        let is_plain = join_type == Inner && null_equality == NullEquality::NullEqualsNothing;
        let is_swapped = matches!(join_type, Right | RightSemi | RightAnti | RightMark);
        let (anchor, other) = if is_swapped { (inputs[1], inputs[0]) } else { (inputs[0], inputs[1]) };
        let first = self.graph.relations.len();
        let anchor = if join_type == Full { self.add_relation(anchor)? } else { self.add(anchor)? };
        let anchors = self.graph.all() >> first << first;
        let other = if is_plain { self.add(other)? } else { self.add_relation(other)? };
        let (left, right) = if is_swapped { (other, anchor) } else { (anchor, other) };
        let column_of =
            |side, index: usize| Arc::clone(if side == JoinSide::Left { &left[index] } else { &right[index] });

        let key = |(a, b): &(_, _)| {
            let (a, b) = (in_terms_of(a, &left)?, in_terms_of(b, &right)?);
            Ok(if is_swapped { (b, a) } else { (a, b) })
        };
        let on = on.iter().map(key).collect::<Result<Vec<_>>>()?;
        let filter = filter.as_ref().map(|filter| {
            let sources = filter.column_indices();
            map_columns(filter.expression(), |column| column_of(sources[column].side, sources[column].index))
        });
        let (filter, last) = (filter.transpose()?, self.graph.relations.len() - 1);
        if is_plain {
            self.conditions.extend(on.iter().map(|(a, b)| (equality(a, b), true)));
            filter.inspect(|filter| self.require(filter));
        } else {
            let used = on.iter().map(|(key, _)| key).chain(&filter).fold(0, |all, expr| all | self.graph.needs(expr));
            // A single join must not see, and fail on, a row that the joins before it drop.
            let needs = if is_single || used & anchors == 0 { anchors } else { used & anchors };
            let join_type = if is_swapped { join_type.swap() } else { join_type };
            let condition = Condition { join_type, on, filter: None, ..join.condition().clone() };
            self.graph.relations[last].attachment = Some(AttachedJoin { needs, condition, filter });
        }
        let mark = matches!(join_type, LeftMark | RightMark).then(|| {
            let facts = ColumnStats::unknown(&DataType::Boolean, 2.0).into();
            self.add_column("mark", facts, last)
        });
        let output = join.output().iter().map(|source| match &mark {
            Some(mark) if source.side == JoinSide::None => Arc::clone(mark),
            _ => column_of(source.side, source.index),
        });
        Ok(output.collect())
    }

    fn add_relation(&mut self, plan: &Plan) -> Result<Exprs> {
        let plan = self.orderer.order(plan)?;
        let (estimate, schema) = (self.orderer.estimator.of(&plan), plan.schema());
        let (first, owner) = (self.graph.facts.len(), self.graph.relations.len());
        self.graph.relations.push(JoinInput {
            plan,
            rows: estimate.rows,
            source_rows: estimate.source_rows,
            columns: first..first + estimate.columns.len(),
            attachment: None,
        });
        Ok(schema
            .fields()
            .iter()
            .zip(&estimate.columns)
            .map(|(field, facts)| self.add_column(field.name(), *facts, owner))
            .collect())
    }

    fn add_column(&mut self, name: &str, facts: Facts, owner: usize) -> PhysicalExprRef {
        self.graph.facts.push(facts);
        self.graph.owners.push(owner);
        Arc::new(Column::new(name, self.graph.facts.len() - 1))
    }
}
