//! The plan node of the sort.

use std::fmt;
use std::sync::Arc;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{LexOrdering, PhysicalExprRef};
use datafusion::physical_plan::execution_plan::apply_expression_roots;
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet};
use datafusion::physical_plan::sorts::sort as builtin;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, PlanProperties};

use super::{Goal, Sorter};
use crate::exec::spill::Room;
use crate::runtime::BatchSource;

/// Takes the place of DataFusion's sort once the plan is final.
#[derive(Clone, Debug)]
pub struct SortExec {
    input: Arc<dyn ExecutionPlan>,
    order: LexOrdering,
    fetch: Option<usize>,
    /// Whether it sorts all partitions of its input into one, and not each by itself.
    unites: bool,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl SortExec {
    pub fn replacing(sort: &builtin::SortExec) -> Self {
        Self {
            input: Arc::clone(sort.input()),
            order: sort.expr().clone(),
            fetch: sort.fetch(),
            unites: false,
            properties: Arc::clone(sort.properties()),
            metrics: ExecutionPlanMetricsSet::new(),
        }
    }

    /// Also takes the place of the `merge` above it, if that has the same order.
    pub fn absorbing(&self, merge: &SortPreservingMergeExec) -> Option<Self> {
        let fetch = self.fetch.into_iter().chain(merge.fetch()).min();
        let is_whole = self.fetch.is_none() || fetch == merge.fetch();
        let properties = Arc::clone(merge.properties());
        (*merge.expr() == self.order && is_whole).then(|| Self { fetch, unites: true, properties, ..self.clone() })
    }
}

impl DisplayAs for SortExec {
    fn fmt_as(&self, _format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "RadixSortExec: order=[{}]", self.order)?;
        self.fetch.map_or(Ok(()), |fetch| write!(f, ", fetch={fetch}"))
    }
}

impl ExecutionPlan for SortExec {
    fn name(&self) -> &str {
        "RadixSortExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    fn with_new_children(
        self: Arc<Self>,
        mut children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> datafusion::error::Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(Self { input: children.swap_remove(0), ..Self::clone(&self) }))
    }

    fn apply_expressions(
        &self,
        f: &mut dyn FnMut(&PhysicalExprRef) -> datafusion::error::Result<TreeNodeRecursion>,
    ) -> datafusion::error::Result<TreeNodeRecursion> {
        apply_expression_roots(self.order.iter().map(|key| &key.expr), f)
    }

    fn fetch(&self) -> Option<usize> {
        self.fetch
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> datafusion::error::Result<SendableRecordBatchStream> {
        let goal =
            Goal { order: self.order.clone(), fetch: self.fetch, batch_rows: context.session_config().batch_size() };
        let room = Room::new("sort", &context, &self.metrics);
        let partitions =
            if self.unites { 0..self.input.output_partitioning().partition_count() } else { partition..partition + 1 };
        let inputs = partitions.map(|partition| self.input.execute(partition, Arc::clone(&context)));
        let sorter = Sorter::new(inputs.collect::<datafusion::error::Result<_>>()?, goal, room);
        Ok(sorter.into_stream(self.schema(), BaselineMetrics::new(&self.metrics, partition)))
    }
}
