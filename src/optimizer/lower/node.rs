//! The nodes that we add to DataFusion's logical plan, and the operators that they become.

use std::cmp::Ordering;
use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use arrow::datatypes::FieldRef;
use datafusion::catalog::Session;
use datafusion::common::{DFSchemaRef, JoinSide, JoinType, NullEquality};
use datafusion::error::Result;
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::{Expr, Extension, LogicalPlan, UserDefinedLogicalNode, UserDefinedLogicalNodeCore};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::joins::utils::{ColumnIndex, JoinFilter};
use datafusion::physical_planner::{ExtensionPlanner, PhysicalPlanner};
use futures::future::BoxFuture;
use parking_lot::Mutex;

use super::{names_of, schema_of};
use crate::algebra::expr::columns_of;
use alula_core::exec::join::{Algorithm, AsofCondition, AsofJoinExec, Condition, JoinExec};
use alula_core::exec::{RecursiveExec, SharedExec, WorkTableExec};
use alula_core::tree::Plan;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Operator {
    Join(JoinNode),
    AsofJoin(AsofCondition),
    /// Its inputs are the anchor and the step.
    Recursive {
        name: String,
        is_distinct: bool,
    },
    WorkTable {
        name: String,
    },
    /// Reads a subplan that is planned by itself, and run once.
    Shared {
        number: usize,
    },
}

/// Its node's expressions are the left and right side of each key, and then the filter if there is one.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct JoinNode {
    pub algorithm: Algorithm,
    pub join_type: JoinType,
    pub key_count: usize,
    pub null_equality: NullEquality,
    pub null_aware: bool,
    pub is_single: bool,
    pub mark: Option<FieldRef>,
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Node {
    operator: Operator,
    inputs: Vec<LogicalPlan>,
    exprs: Vec<Expr>,
    schema: DFSchemaRef,
}

impl Operator {
    pub fn over(self, inputs: Vec<LogicalPlan>, exprs: Vec<Expr>, schema: DFSchemaRef) -> LogicalPlan {
        LogicalPlan::Extension(Extension { node: Arc::new(Node { operator: self, inputs, exprs, schema }) })
    }
}

impl PartialOrd for Node {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        (self == other).then_some(Ordering::Equal)
    }
}

impl UserDefinedLogicalNodeCore for Node {
    fn name(&self) -> &str {
        match self.operator {
            Operator::Join(_) => "Join",
            Operator::AsofJoin(_) => "AsofJoin",
            Operator::Recursive { .. } => "RecursiveQuery",
            Operator::WorkTable { .. } => "WorkTable",
            Operator::Shared { .. } => "Shared",
        }
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        self.inputs.iter().collect()
    }

    fn schema(&self) -> &DFSchemaRef {
        &self.schema
    }

    fn expressions(&self) -> Vec<Expr> {
        self.exprs.clone()
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let join = match &self.operator {
            Operator::Join(join) => join,
            Operator::AsofJoin(join) => {
                return write!(f, "AsofJoin: keys={}, nearest by {}", join.key_count, join.operator);
            }
            Operator::Recursive { name, is_distinct } => {
                return write!(f, "RecursiveQuery: {name}, is_distinct={is_distinct}");
            }
            Operator::WorkTable { name } => return write!(f, "WorkTable: {name}"),
            Operator::Shared { number } => return write!(f, "Shared: subplan={number}"),
        };
        let (keys, filter) = self.exprs.split_at(2 * join.key_count);
        let equals = if join.null_equality == NullEquality::NullEqualsNull { "IS NOT DISTINCT FROM" } else { "=" };
        let keys: Vec<_> = keys.chunks(2).map(|key| format!(" {} {equals} {}", key[0], key[1])).collect();
        let kind = if join.is_single { "Single".to_owned() } else { join.join_type.to_string() };
        write!(f, "{kind} Join:{}", keys.join(","))?;
        filter.iter().try_for_each(|filter| write!(f, " Filter: {filter}"))?;
        join.mark.iter().try_for_each(|mark| write!(f, " Mark: {}", mark.name()))
    }

    fn with_exprs_and_inputs(&self, exprs: Vec<Expr>, inputs: Vec<LogicalPlan>) -> Result<Self> {
        Ok(Self { operator: self.operator.clone(), inputs, exprs, schema: Arc::clone(&self.schema) })
    }
}

/// For one plan.
#[derive(Default)]
pub struct NodePlanner {
    /// The shared subplans that have been planned, by their numbers.
    pub shared: Mutex<HashMap<usize, SharedExec>>,
}

impl ExtensionPlanner for NodePlanner {
    /// Not an `async fn`, for the reason that `OpenTable::scan` gives.
    fn plan_extension<'a, 'b, 'c, 'd, 'e, 'f, 'g, 'h, 'future>(
        &'a self,
        planner: &'b dyn PhysicalPlanner,
        node: &'c dyn UserDefinedLogicalNode,
        _logical_inputs: &'d [&'e LogicalPlan],
        inputs: &'f [Plan],
        session: &'g dyn Session,
        context: &'h PhysicalPlanningContext,
    ) -> BoxFuture<'future, Result<Option<Plan>>>
    where
        'a: 'future,
        'b: 'future,
        'c: 'future,
        'd: 'future,
        'e: 'future,
        'f: 'future,
        'g: 'future,
        'h: 'future,
    {
        let plan = || -> Result<Option<Plan>> {
            alula_core::runtime::checkpoint::check()?;
            let Some(node) = node.as_any().downcast_ref::<Node>() else { return Ok(None) };
            let (schema, input) = (Arc::clone(node.schema.inner()), |position: usize| Arc::clone(&inputs[position]));
            Ok(Some(match &node.operator {
                Operator::Join(join) => {
                    let plan_expr = |expr: &Expr, schema: &DFSchemaRef| {
                        planner.create_physical_expr(expr, schema, session, context)
                    };
                    Arc::new(plan_join(node, join, [0, 1].map(input), plan_expr)?)
                }
                Operator::AsofJoin(condition) => Arc::new(AsofJoinExec::new([0, 1].map(input), *condition)?),
                Operator::Recursive { name, is_distinct } => {
                    Arc::new(RecursiveExec::new(name, [0, 1].map(input), *is_distinct, schema))
                }
                Operator::WorkTable { name } => Arc::new(WorkTableExec::new(name, schema)),
                Operator::Shared { number } => Arc::new(self.shared.lock()[number].again(schema)),
            }))
        };
        Box::pin(std::future::ready(plan()))
    }
}

fn plan_join(
    node: &Node,
    join: &JoinNode,
    inputs: [Plan; 2],
    plan_expr: impl Fn(&Expr, &DFSchemaRef) -> Result<PhysicalExprRef>,
) -> Result<JoinExec> {
    let (left, right) = (&node.inputs[0], &node.inputs[1]);
    let (keys, filter) = node.exprs.split_at(2 * join.key_count);
    let plan_key = |key: &[Expr]| Ok((plan_expr(&key[0], left.schema())?, plan_expr(&key[1], right.schema())?));
    let plan_filter = |filter: &Expr| -> Result<_> {
        let (used, mut sources, mut fields) = (columns_of([filter]), Vec::new(), Vec::new());
        for (side, input) in [JoinSide::Left, JoinSide::Right].into_iter().zip(&inputs) {
            for (index, field) in
                input.schema().fields().iter().enumerate().filter(|(_, it)| used.contains(it.name().as_str()))
            {
                sources.push(ColumnIndex { index, side });
                fields.push(Arc::clone(field));
            }
        }
        let schema = schema_of(fields)?;
        Ok(JoinFilter::new(plan_expr(filter, &schema)?, sources, Arc::clone(schema.inner())))
    };
    let condition = Condition {
        join_type: join.join_type,
        on: keys.chunks(2).map(plan_key).collect::<Result<_>>()?,
        filter: filter.first().map(plan_filter).transpose()?,
        null_equality: join.null_equality,
        null_aware: join.null_aware,
        is_single: join.is_single,
        mark: join.mark.clone(),
    };

    let gives_right = matches!(join.join_type, JoinType::Inner | JoinType::Left | JoinType::Full);
    let all =
        names_of(left).chain(names_of(right).filter(|_| gives_right)).chain(join.mark.iter().map(|mark| mark.name()));
    let mut given = node.schema.fields().iter().map(|field| field.name()).peekable();
    let projection = all.enumerate().filter(|(_, name)| given.next_if_eq(name).is_some()).map(|(position, _)| position);
    JoinExec::new(join.algorithm, inputs, condition, Some(projection.collect()))
}
