//! What DataFusion asks of a plan node, written once for this module's many small ones.

use std::fmt::{self, Debug};
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::common::internal_err;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExprRef};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::metrics::MetricsSet;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties};

use crate::cluster::Plan;

pub trait Operator: Debug + Send + Sync + Sized + 'static {
    const NAME: &str;

    fn caption(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(Self::NAME)
    }

    /// Nodes that are shown below it, and that no rule can change.
    fn shown_below(&self) -> Option<&Plan> {
        None
    }

    fn metrics(&self) -> Option<MetricsSet> {
        None
    }

    fn execute(_node: &Node<Self>, _partition: usize, _context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        internal_err!("{} does not run in this process", Self::NAME)
    }
}

#[derive(Debug)]
pub struct Node<T> {
    pub operator: Arc<T>,
    pub inputs: Vec<Plan>,
    pub properties: Arc<PlanProperties>,
}

impl<T: Operator> Node<T> {
    pub fn plan(operator: impl Into<Arc<T>>, inputs: Vec<Plan>, schema: SchemaRef, partitions: usize) -> Plan {
        let (equivalences, partitioning) =
            (EquivalenceProperties::new(schema), Partitioning::UnknownPartitioning(partitions));
        let properties = PlanProperties::new(equivalences, partitioning, EmissionType::Both, Boundedness::Bounded);
        Arc::new(Self { operator: operator.into(), inputs, properties: Arc::new(properties) })
    }

    /// A leaf that promises what `original` does.
    pub fn in_place_of(original: &Plan, operator: impl Into<Arc<T>>) -> Plan {
        Arc::new(Self { operator: operator.into(), inputs: Vec::new(), properties: Arc::clone(original.properties()) })
    }

    pub fn operator_of(plan: &Plan) -> Option<&Arc<T>> {
        plan.downcast_ref::<Self>().map(|node| &node.operator)
    }
}

impl<T: Operator> DisplayAs for Node<T> {
    fn fmt_as(&self, _format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.operator.caption(f)
    }
}

impl<T: Operator> ExecutionPlan for Node<T> {
    fn name(&self) -> &str {
        T::NAME
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        self.inputs.iter().chain(self.operator.shown_below()).collect()
    }

    fn with_new_children(self: Arc<Self>, inputs: Vec<Plan>) -> Result<Plan> {
        if self.operator.shown_below().is_some() {
            return Ok(self);
        }
        Ok(Arc::new(Self { operator: Arc::clone(&self.operator), inputs, properties: Arc::clone(&self.properties) }))
    }

    fn apply_expressions(
        &self,
        _visit: &mut dyn FnMut(&PhysicalExprRef) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn metrics(&self) -> Option<MetricsSet> {
        self.operator.metrics()
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        T::execute(self, partition, context)
    }
}
