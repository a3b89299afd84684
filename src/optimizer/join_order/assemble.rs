//! Makes a plan of a tree, in which each join passes on only the columns that are still needed.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::datatypes::Schema;
use datafusion::common::{JoinSide, JoinType};
use datafusion::error::Result;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr::{PhysicalExprRef, conjunction_opt};
use datafusion::physical_plan::filter::FilterExecBuilder;
use datafusion::physical_plan::joins::utils::{ColumnIndex, JoinFilter, build_join_schema};
use datafusion::physical_plan::projection::ProjectionExec;

use super::Plan;
use super::graph::{Graph, Set, equality};
use super::search::Tree;
use crate::optimizer::physical::map_columns;
use alula_core::exec::join::{Algorithm, Condition, JoinExec};

type Columns = BTreeSet<usize>;

fn columns_of<'a>(exprs: impl IntoIterator<Item = &'a PhysicalExprRef>) -> Columns {
    exprs.into_iter().flat_map(collect_columns).map(|column| column.index()).collect()
}

pub fn assemble(graph: &Graph, tree: &Tree, schema: &Schema, algorithm: Algorithm) -> Result<Plan> {
    let part = Assembler { graph, algorithm }.part(tree, &columns_of(&graph.output))?;
    let items =
        graph.output.iter().zip(schema.fields()).map(|(expr, field)| Ok((part.localize(expr)?, field.name().clone())));
    Ok(Arc::new(ProjectionExec::try_new(items.collect::<Result<Vec<_>>>()?, part.plan)?))
}

/// A plan, and which of the graph's columns it gives.
struct Part {
    plan: Plan,
    columns: Vec<usize>,
}

impl Part {
    fn position_of(&self, column: usize) -> Option<usize> {
        self.columns.iter().position(|own| *own == column)
    }

    fn localize(&self, expr: &PhysicalExprRef) -> Result<PhysicalExprRef> {
        renumber(expr, &self.columns, &self.plan.schema())
    }

    fn filtered(self, conditions: Vec<PhysicalExprRef>) -> Result<Self> {
        let Some(condition) = conjunction_opt(conditions) else { return Ok(self) };
        let filter = FilterExecBuilder::new(self.localize(&condition)?, self.plan).build()?;
        Ok(Self { plan: Arc::new(filter), columns: self.columns })
    }
}

/// From the graph's numbers to positions in `columns`, which must have all that the expression uses.
fn renumber(expr: &PhysicalExprRef, columns: &[usize], schema: &Schema) -> Result<PhysicalExprRef> {
    map_columns(expr, |column| {
        let index = columns.iter().take_while(|own| **own != column).count();
        Arc::new(Column::new(schema.field(index).name(), index))
    })
}

/// One join, in the graph's terms.
struct Joint {
    /// Its filter is taken out.
    condition: Condition,
    filter: Option<PhysicalExprRef>,
    /// Conditions on its result: as part of an outer join's own, they would pad rows instead of dropping them.
    afterwards: Vec<PhysicalExprRef>,
    mark: Option<usize>,
}

struct Assembler<'a> {
    graph: &'a Graph,
    algorithm: Algorithm,
}

impl Assembler<'_> {
    /// Gives at least those of the `wanted` columns that are the tree's.
    fn part(&self, tree: &Tree, wanted: &Columns) -> Result<Part> {
        let Some([build, probe]) = &tree.sides else { return self.relation(tree.set) };
        let Joint { condition, filter, afterwards, mark } = self.joint(build.set, probe.set);
        let Condition { join_type, on, .. } = &condition;
        let wanted = wanted | &columns_of(&afterwards);
        let used = &wanted | &columns_of(on.iter().flat_map(|(left, right)| [left, right]).chain(&filter));
        let (left, right) = (self.part(build, &used)?, self.part(probe, &used)?);

        let on = on.iter().map(|(a, b)| Ok((left.localize(a)?, right.localize(b)?))).collect::<Result<_>>()?;
        let filter = filter.map(|filter| join_filter(&filter, &left, &right)).transpose()?;
        let (_, sources) = build_join_schema(&left.plan.schema(), &right.plan.schema(), join_type);
        let output = sources.iter().enumerate().filter_map(|(index, source)| match source.side {
            JoinSide::Left => Some((index, left.columns[source.index])),
            JoinSide::Right => Some((index, right.columns[source.index])),
            JoinSide::None => Some((index, mark?)),
        });
        let (projection, columns) = output.filter(|(_, column)| wanted.contains(column)).unzip();
        let condition = Condition { on, filter, ..condition };
        let join = JoinExec::new(self.algorithm, [left.plan, right.plan], condition, Some(projection))?;
        let rows = afterwards.is_empty().then_some(tree.rows);
        Part { plan: Arc::new(join.with_estimated_rows(rows)), columns }.filtered(afterwards)
    }

    /// Joins compare one member of a class from each side, so a relation must first make its own members equal.
    fn relation(&self, set: Set) -> Result<Part> {
        let relation = &self.graph.relations[set.trailing_zeros() as usize];
        let own = self.graph.predicates.iter().filter(|predicate| predicate.needs == set);
        let equalities = self.graph.classes.iter().flat_map(|class| {
            class.within(set).zip(class.within(set).skip(1)).map(|(a, b)| equality(&a.expr, &b.expr))
        });
        let conditions = own.map(|predicate| Arc::clone(&predicate.expr)).chain(equalities).collect();
        Part { plan: Arc::clone(&relation.plan), columns: relation.columns.clone().collect() }.filtered(conditions)
    }

    fn joint(&self, build: Set, probe: Set) -> Joint {
        let graph = self.graph;
        let due = graph.predicates.iter().filter(|predicate| predicate.is_due(build, probe));
        let attached = [(probe, false), (build, true)]
            .into_iter()
            .find_map(|(set, is_built)| Some((graph.attachment(set)?, graph.only(set)?.columns.end, is_built)));
        if let Some((attachment, mark, is_built)) = attached {
            let mut condition = attachment.condition.clone();
            if is_built {
                condition.join_type = condition.join_type.swap();
                condition.on.iter_mut().for_each(|(a, b)| std::mem::swap(a, b));
            }
            return Joint {
                condition,
                filter: attachment.filter.clone(),
                afterwards: due.map(|predicate| Arc::clone(&predicate.expr)).collect(),
                mark: Some(mark),
            };
        }
        let (keys, others): (Vec<_>, Vec<_>) = due.partition(|predicate| predicate.as_key(build, probe).is_some());
        let on = graph.classes.iter().filter_map(|class| class.within(build).next().zip(class.within(probe).next()));
        let on = on.chain(keys.iter().filter_map(|predicate| predicate.as_key(build, probe)));
        let on = on.map(|(a, b)| (Arc::clone(&a.expr), Arc::clone(&b.expr))).collect();
        Joint {
            condition: Condition::new(JoinType::Inner, on, None),
            filter: conjunction_opt(others.iter().map(|predicate| Arc::clone(&predicate.expr))),
            afterwards: Vec::new(),
            mark: None,
        }
    }
}

fn join_filter(filter: &PhysicalExprRef, left: &Part, right: &Part) -> Result<JoinFilter> {
    let (used, mut columns, mut sources, mut fields) = (columns_of([filter]), Vec::new(), Vec::new(), Vec::new());
    for (side, part) in [(JoinSide::Left, left), (JoinSide::Right, right)] {
        for (column, index) in used.iter().filter_map(|column| Some((*column, part.position_of(*column)?))) {
            columns.push(column);
            sources.push(ColumnIndex { index, side });
            fields.push(part.plan.schema().field(index).clone());
        }
    }
    let schema = Arc::new(Schema::new(fields));
    Ok(JoinFilter::new(renumber(filter, &columns, &schema)?, sources, schema))
}
