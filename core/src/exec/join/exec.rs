//! The plan node of every join: what it needs from its inputs, and what it promises of its output.

use std::fmt;
use std::sync::Arc;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{JoinSide, JoinType, NullEquality};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{Distribution, LexOrdering, OrderingRequirements, PhysicalExprRef, PhysicalSortExpr};
use datafusion::physical_plan::distribution_requirements::InputDistributionRequirements;
use datafusion::physical_plan::execution_plan::apply_expression_roots;
use datafusion::physical_plan::filter_pushdown::{FilterDescription, FilterPushdownPhase};
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet};
use datafusion::physical_plan::projection::{EmbeddedProjection, ProjectionExec, try_embed_projection};
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, PlanProperties};

use super::Algorithm;
use super::build::Builder;
use super::partition::{ProbePartition, SharedBuild};
use super::sort_merge::{self, SortMergeJoin};
use super::spec::{Condition, JoinSpec};
use super::symmetric_hash::SymmetricHashJoin;
use crate::exec::pushdown::pass_down;
use crate::exec::spill::Room;
use crate::exec::unordered;
use crate::runtime::{BatchSource, PerExecution};
use crate::scan::{ASCENDING, KeyFilter};
use datafusion::physical_plan::joins::utils::ColumnIndex;

use crate::tree::Plan;

#[derive(Clone, Debug)]
pub struct JoinExec {
    algorithm: Algorithm,
    left: Plan,
    right: Plan,
    spec: Arc<JoinSpec>,
    projection: Option<Vec<usize>>,
    /// For each key, where the probe side's scans look for its values.
    key_filters: Vec<Option<Arc<KeyFilter>>>,
    estimated_rows: Option<f64>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
    build: PerExecution<SharedBuild>,
}

impl JoinExec {
    /// Uses the `preferred` algorithm wherever it can apply.
    pub fn new(
        preferred: Algorithm,
        [left, right]: [Plan; 2],
        condition: Condition,
        projection: Option<Vec<usize>>,
    ) -> Result<Self> {
        let spec = JoinSpec::new(condition, &left.schema(), &right.schema(), projection.as_deref())?;
        let keys = &spec.left.keys;
        let can_merge = keys.columns.iter().all(|key| sort_merge::supports(keys.schema.field(*key).data_type()));
        let needs_more = spec.condition.null_aware || spec.condition.is_single || spec.condition.is_three_valued();
        let algorithm = match preferred {
            Algorithm::NestedLoop => Algorithm::NestedLoop,
            _ if keys.columns.is_empty() && spec.bounds.is_some() => Algorithm::Range,
            _ if keys.columns.is_empty() => Algorithm::NestedLoop,
            Algorithm::Range => Algorithm::Hash,
            // These know only whether a row has a partner, and only among the rows of its own key.
            Algorithm::SortMerge | Algorithm::SymmetricHash if needs_more => Algorithm::Hash,
            Algorithm::SortMerge if !can_merge => Algorithm::Hash,
            preferred => preferred,
        };
        // No order is promised, since the join may spill.
        let properties = unordered(Arc::clone(&spec.schema), right.output_partitioning().partition_count());
        Ok(Self {
            algorithm,
            left,
            right,
            spec: Arc::new(spec),
            projection,
            key_filters: Vec::new(),
            estimated_rows: None,
            properties,
            metrics: ExecutionPlanMetricsSet::new(),
            build: PerExecution::default(),
        })
    }

    fn rebuild(&self, inputs: [Plan; 2], projection: Option<Vec<usize>>) -> Result<Self> {
        let join = Self::new(self.algorithm, inputs, self.spec.condition.clone(), projection)?;
        let Self { key_filters, estimated_rows, metrics, .. } = self.clone();
        Ok(Self { key_filters, estimated_rows, metrics, ..join })
    }

    pub fn algorithm(&self) -> Algorithm {
        self.algorithm
    }

    pub fn projection(&self) -> Option<&[usize]> {
        self.projection.as_deref()
    }

    pub fn condition(&self) -> &Condition {
        &self.spec.condition
    }

    /// Where each output column comes from.
    pub fn output(&self) -> &[ColumnIndex] {
        &self.spec.output
    }

    pub fn estimated_rows(&self) -> Option<f64> {
        self.estimated_rows
    }

    pub fn with_estimated_rows(self, estimated_rows: Option<f64>) -> Self {
        Self { estimated_rows, ..self }
    }

    /// Whether a probe row whose key is not on the build side can be dropped.
    pub fn can_filter_probe_side(&self) -> bool {
        self.algorithm == Algorithm::Hash
            && self.condition().null_equality == NullEquality::NullEqualsNothing
            && !self.spec.needs_unmatched_right()
    }

    pub fn with_key_filters(&self, inputs: [Plan; 2], key_filters: Vec<Option<Arc<KeyFilter>>>) -> Result<Self> {
        Ok(Self { key_filters, ..self.rebuild(inputs, self.projection.clone())? })
    }

    fn keys(&self) -> [Vec<PhysicalExprRef>; 2] {
        let (left, right) = self.spec.condition.on.iter().cloned().unzip();
        [left, right]
    }

    fn shared_build(&self, context: &Arc<TaskContext>) -> Arc<SharedBuild> {
        let partitions = self.properties.partitioning.partition_count();
        self.build.join(partitions, || {
            let Self { algorithm, left, right, spec, key_filters, metrics, .. } = self.clone();
            let builder = Arc::new(Builder {
                algorithm,
                spec,
                room: Room::new("join", context, &metrics),
                has_match_flags: false,
            });
            SharedBuild::new(partitions, builder.run([left, right], Arc::clone(context), key_filters))
        })
    }
}

impl EmbeddedProjection for JoinExec {
    fn with_projection(&self, projection: Option<Vec<usize>>) -> Result<Self> {
        let of_join = |column: usize| self.projection.as_ref().map_or(column, |earlier| earlier[column]);
        let projection = projection.map(|columns| columns.into_iter().map(of_join).collect());
        self.rebuild([Arc::clone(&self.left), Arc::clone(&self.right)], projection.or_else(|| self.projection.clone()))
    }
}

impl DisplayAs for JoinExec {
    fn fmt_as(&self, _format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Condition { join_type, on, filter, null_aware, is_single, mark, .. } = &self.spec.condition;
        let purpose = match (null_aware, mark) {
            (true, None) => " (NOT IN)",
            (true, Some(_)) => " (IN)",
            _ if *is_single => " (single)",
            _ => "",
        };
        write!(f, "{}: type={join_type}{purpose}", self.name())?;
        if !on.is_empty() {
            let on: Vec<_> = on.iter().map(|(left, right)| format!("{left} = {right}")).collect();
            write!(f, ", on=[{}]", on.join(", "))?;
        }
        filter.as_ref().map_or(Ok(()), |filter| write!(f, ", filter={}", filter.expression()))
    }
}

impl ExecutionPlan for JoinExec {
    fn name(&self) -> &str {
        let Condition { on, filter, .. } = &self.spec.condition;
        match self.algorithm {
            Algorithm::Hash => "HashJoinExec",
            Algorithm::Range => "RangeJoinExec",
            Algorithm::SortMerge => "SortMergeJoinExec",
            Algorithm::SymmetricHash => "SymmetricHashJoinExec",
            Algorithm::NestedLoop if on.is_empty() && filter.is_none() => "CrossJoinExec",
            Algorithm::NestedLoop => "NestedLoopJoinExec",
        }
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        vec![&self.left, &self.right]
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Plan>) -> Result<Plan> {
        Ok(Arc::new(self.rebuild([Arc::clone(&children[0]), Arc::clone(&children[1])], self.projection.clone())?))
    }

    fn input_distribution_requirements(&self) -> InputDistributionRequirements {
        match self.algorithm {
            Algorithm::Hash | Algorithm::Range | Algorithm::NestedLoop => {
                InputDistributionRequirements::new(vec![Distribution::UnspecifiedDistribution; 2])
            }
            Algorithm::SortMerge | Algorithm::SymmetricHash => {
                InputDistributionRequirements::co_partitioned(self.keys().map(Distribution::KeyPartitioned).into())
            }
        }
    }

    fn required_input_ordering(&self) -> Vec<Option<OrderingRequirements>> {
        let ascending = |keys: Vec<PhysicalExprRef>| {
            let order = LexOrdering::new(keys.into_iter().map(|key| PhysicalSortExpr::new(key, ASCENDING)));
            order.filter(|_| self.algorithm == Algorithm::SortMerge).map(OrderingRequirements::from)
        };
        self.keys().map(ascending).into()
    }

    fn try_swapping_with_projection(&self, projection: &ProjectionExec) -> Result<Option<Plan>> {
        try_embed_projection(projection, self)
    }

    fn apply_expressions(
        &self,
        f: &mut dyn FnMut(&PhysicalExprRef) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        let Condition { on, filter, .. } = &self.spec.condition;
        let keys = on.iter().flat_map(|(left, right)| [left, right]);
        apply_expression_roots(keys.chain(filter.iter().map(|filter| filter.expression())), f)
    }

    fn gather_filters_for_pushdown(
        &self,
        _phase: FilterPushdownPhase,
        filters: Vec<PhysicalExprRef>,
        _config: &ConfigOptions,
    ) -> Result<FilterDescription> {
        let condition = &self.spec.condition;
        // Dropping rows of a side that may be padded would add rows of NULLs.
        let describe = |side, child, is_padded: bool| {
            let columns = self.spec.output.iter().enumerate().filter(|(_, source)| source.side == side && !is_padded);
            pass_down(&filters, child, columns.map(|(column, _)| column))
        };
        let left =
            describe(JoinSide::Left, &self.left, matches!(condition.join_type, JoinType::Right | JoinType::Full))?;
        let right =
            describe(JoinSide::Right, &self.right, matches!(condition.join_type, JoinType::Left | JoinType::Full))?;
        Ok(FilterDescription::new().with_child(left).with_child(right))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let (spec, metrics) = (Arc::clone(&self.spec), BaselineMetrics::new(&self.metrics, partition));
        if matches!(self.algorithm, Algorithm::Hash | Algorithm::Range | Algorithm::NestedLoop) {
            let (build, right) = (self.shared_build(&context), Arc::clone(&self.right));
            let start = move || right.execute(partition, Arc::clone(&context));
            return Ok(ProbePartition::new(spec, build, start).into_stream(self.schema(), metrics));
        }
        // What does not fit in memory is left to a hash join.
        let (room, has_match_flags) =
            (Room::new("join", &context, &self.metrics), self.algorithm == Algorithm::SymmetricHash);
        let overflow = Arc::new(Builder { algorithm: Algorithm::Hash, spec, room, has_match_flags });
        let inputs = [self.left.execute(partition, Arc::clone(&context))?, self.right.execute(partition, context)?];
        Ok(match self.algorithm {
            Algorithm::SortMerge => SortMergeJoin::new(overflow, inputs)?.into_stream(self.schema(), metrics),
            _ => SymmetricHashJoin::new(overflow, inputs).into_stream(self.schema(), metrics),
        })
    }
}
