//! Alula's physical operators. Most replace one of DataFusion's that is slower, cannot spill, or works for too long
//! without returning to the runtime.
//!
//! `join`, `aggregate`, `sort` and `window` are the main operators. `recursive` runs `WITH RECURSIVE`, and `shared`
//! computes a subplan once for several uses. `spill` keeps an operator's rows in memory or on disk. `write`
//! puts a statement's rows into files.
//!
//! `checkpointed` wraps every operator so that a cancel is seen between batches, and `bounded` limits the bytes in the
//! batches of DataFusion's own operators. `pushdown` lets filters pass through our operators, and `outline` walks a
//! plan to display it.

pub mod aggregate;
mod bounded;
mod checkpointed;
pub mod join;
mod outline;
mod pushdown;
mod recursive;
mod shared;
mod sort;
mod spill;
mod window;
mod write;

pub use checkpointed::{CheckpointedExec, Consumer};
pub use outline::{caption, walk};
pub use recursive::{RecursiveExec, WorkTableExec};
pub use shared::SharedExec;
pub use sort::{BucketSortExec, SortExec};
pub use spill::{SpillFolder, SpillSpace, step_bytes};
pub use window::{Exclusion, ExtendedCall, LeadersExec, WindowExec, WindowKind, extended_function, window_functions};
pub use write::FileWriter;

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::SchemaRef;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExprRef};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties, Partitioning, PlanProperties};
use futures::future::try_join_all;

use crate::error::Result;
use crate::kernels::short_circuit::{self, Purpose};
use crate::runtime::{self, new_batch};

fn evaluate<'a>(exprs: impl IntoIterator<Item = &'a PhysicalExprRef>, batch: &RecordBatch) -> Result<Vec<ArrayRef>> {
    let values = |expr| short_circuit::evaluate(expr, batch, Purpose::Value)?.into_array_of_size(batch.num_rows());
    exprs.into_iter().map(|expr| Ok(values(expr)?)).collect()
}

/// Of an operator that promises nothing about the order of its rows, or which partition has which.
fn unordered(schema: SchemaRef, partitions: usize) -> Arc<PlanProperties> {
    let partitioning = Partitioning::UnknownPartitioning(partitions);
    Arc::new(PlanProperties::new(
        EquivalenceProperties::new(schema),
        partitioning,
        EmissionType::Both,
        Boundedness::Bounded,
    ))
}

/// Reads all partitions of `input` at once, each in a task of its own.
async fn each_partition<T: Send + 'static, Work: Future<Output = Result<T>> + Send + 'static>(
    input: &Arc<dyn ExecutionPlan>,
    context: &Arc<TaskContext>,
    read: impl Fn(SendableRecordBatchStream) -> Work,
) -> Result<Vec<T>> {
    let start = |partition| Ok(runtime::spawn(read(input.execute(partition, Arc::clone(context))?)));
    try_join_all((0..input.output_partitioning().partition_count()).map(start).collect::<Result<Vec<_>>>()?).await
}

/// Spreads a key over all 64 bits, since keys are often consecutive.
#[inline(always)]
fn spread(key: u64) -> u64 {
    let product = u128::from(key ^ 0x6a6f_696e) * 0x9e37_79b9_7f4a_7c15;
    let folded = (product >> 64) as u64 ^ product as u64;
    folded.wrapping_mul(0xd6e8_feb8_6659_fd93)
}
