//! The plan node of the ASOF join.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::{Field, Schema};
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet};
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, PlanProperties};
use futures::FutureExt;

use super::partition::{AsofPartition, SharedSide};
use super::segments::sort_right_side;
use super::{AsofCondition, Layout};
use crate::error::Error;
use crate::exec::spill::Room;
use crate::exec::unordered;
use crate::runtime::{self, BatchSource, PerExecution};
use crate::tree::Plan;

#[derive(Clone, Debug)]
pub struct AsofJoinExec {
    inputs: [Plan; 2],
    layout: Arc<Layout>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
    right_side: PerExecution<SharedSide>,
}

impl AsofJoinExec {
    pub fn new(inputs: [Plan; 2], condition: AsofCondition) -> Result<Self> {
        let [left, right] = inputs.each_ref().map(|input| input.schema());
        if left.fields().len().min(right.fields().len()) <= condition.key_count {
            return Err(Error::internal("an input of an ASOF join lacks its operands").into());
        }
        let padded = |field: &Arc<Field>| {
            Arc::new(field.as_ref().clone().with_nullable(field.is_nullable() || condition.is_outer))
        };
        let of_left = left.fields()[..condition.operands(&left).start].iter().cloned();
        let of_right = right.fields()[..condition.operands(&right).start].iter().map(padded);
        let output = Arc::new(Schema::new(of_left.chain(of_right).collect::<Vec<_>>()));
        Ok(Self {
            properties: unordered(Arc::clone(&output), inputs[0].output_partitioning().partition_count()),
            layout: Arc::new(Layout { condition, left, right, output }),
            inputs,
            metrics: ExecutionPlanMetricsSet::new(),
            right_side: PerExecution::default(),
        })
    }

    pub fn condition(&self) -> AsofCondition {
        self.layout.condition
    }
}

impl DisplayAs for AsofJoinExec {
    fn fmt_as(&self, _format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let AsofCondition { key_count, operator, is_outer } = self.condition();
        let kind = if is_outer { "Left" } else { "Inner" };
        write!(f, "{}: type={kind}, keys={key_count}, nearest by {operator}", self.name())
    }
}

impl ExecutionPlan for AsofJoinExec {
    fn name(&self) -> &str {
        "AsofJoinExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        self.inputs.iter().collect()
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Plan>) -> Result<Plan> {
        Ok(Arc::new(Self::new([0, 1].map(|side| Arc::clone(&children[side])), self.condition())?))
    }

    fn apply_expressions(
        &self,
        _f: &mut dyn FnMut(&PhysicalExprRef) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let right_side = self.right_side.join(self.properties.partitioning.partition_count(), || {
            let room = Room::new("join", &context, &self.metrics);
            let sort = sort_right_side(Arc::clone(&self.layout), self.inputs.clone(), Arc::clone(&context), room);
            async { runtime::spawn(sort).await }.boxed().shared()
        });
        let left = Arc::clone(&self.inputs[0]);
        let start = move || left.execute(partition, Arc::clone(&context));
        let rows = AsofPartition::new(Arc::clone(&self.layout), SharedSide::clone(&right_side), start);
        Ok(rows.into_stream(self.schema(), BaselineMetrics::new(&self.metrics, partition)))
    }
}
