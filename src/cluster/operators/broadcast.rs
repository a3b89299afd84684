//! What stands below the library's broadcast. That reads its input in a task whose panic would look like the end of the
//! rows, and keeps all of them without asking the memory pool.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use datafusion::common::resources_err;
use datafusion::error::Result;
use datafusion::execution::memory_pool::MemoryLimit;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};
use futures::StreamExt;

use super::node::{Node, Operator};
use crate::cluster::Plan;
use alula_core::error::Error;

#[derive(Debug)]
pub struct BroadcastGuard;

impl BroadcastGuard {
    pub fn over(input: Plan) -> Plan {
        let (schema, partitions) = (input.schema(), input.output_partitioning().partition_count());
        Node::<Self>::plan(Self, vec![input], schema, partitions)
    }
}

impl Operator for BroadcastGuard {
    const NAME: &str = "BroadcastGuardExec";

    fn execute(node: &Node<Self>, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let memory = Arc::clone(context.memory_pool());
        let batches = AssertUnwindSafe(node.inputs[0].execute(partition, context)?).catch_unwind();
        let batches = batches.map(move |batch| match memory.memory_limit() {
            // Operators that spill may pass the limit by a little on their way to disk.
            MemoryLimit::Finite(limit) if memory.reserved() > limit + limit / 4 => {
                resources_err!("a join's broadcast side is larger than was estimated")
            }
            _ => batch.unwrap_or_else(|_| Err(Error::internal("the query hit a bug and was stopped").into())),
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(node.schema(), batches)))
    }
}
