//! Streams that bound batches in bytes, for those of DataFusion's operators that would gather or make 8,192 rows,
//! however wide.
//!
//! The plan keeps DataFusion's nodes, which its rules and codecs know, and `CheckpointedExec` starts them here.
//! `filter`, `project` and `unnest` replace the streams of those operators. `top_k` still runs DataFusion's
//! operator, but controls its input through `relay`.

mod filter;
mod project;
mod relay;
mod top_k;
mod unnest;

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::common::spawn_buffered;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::unnest::UnnestExec;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};
use futures::TryStreamExt;

use super::sort::{Goal, RunMerge};
use crate::batch::Coalescer;
use crate::error::Result;
use crate::runtime::BatchSource;

/// `metrics` is for a stream that is ours alone.
pub(super) fn execute(
    plan: &Arc<dyn ExecutionPlan>,
    partition: usize,
    context: Arc<TaskContext>,
    metrics: &ExecutionPlanMetricsSet,
) -> Result<SendableRecordBatchStream> {
    let batch_rows = context.session_config().batch_size();
    let input = || plan.children()[0].execute(partition, Arc::clone(&context));
    let counted = || BaselineMetrics::new(metrics, partition);
    if let Some(filter) = plan.downcast_ref::<FilterExec>() {
        return Ok(filter::Filter::new(filter, input()?).into_stream(plan.schema(), counted()));
    }
    if let Some(projection) = plan.downcast_ref::<ProjectionExec>() {
        return Ok(project::Project::new(projection, input()?).into_stream(plan.schema(), counted()));
    }
    if let Some(unnest) = plan.downcast_ref::<UnnestExec>() {
        return Ok(unnest::Unnest::new(unnest, input()?, batch_rows).into_stream(plan.schema(), counted()));
    }
    if let Some(sort) = plan.downcast_ref::<SortExec>().filter(|sort| top_k::may_be_wide(sort)) {
        return top_k::execute(sort, partition, context, metrics);
    }
    if let Some(merge) = plan.downcast_ref::<SortPreservingMergeExec>()
        && let count @ 2.. = merge.input().output_partitioning().partition_count()
    {
        let start = |partition| Ok(spawn_buffered(merge.input().execute(partition, Arc::clone(&context))?, 1));
        let streams = (0..count).map(start).collect::<Result<_>>()?;
        let goal = Goal { order: merge.expr().clone(), fetch: merge.fetch(), batch_rows };
        return Ok(RunMerge::new(plan.schema(), streams, goal)?.into_stream(plan.schema(), counted()));
    }
    let batches = plan.execute(partition, context)?;
    if plan.is::<RepartitionExec>() && plan.children()[0].boundedness().is_unbounded() {
        let output = Coalescer::new(plan.schema(), batch_rows).passing_over(batch_rows / 2);
        let uncounted = BaselineMetrics::new(&ExecutionPlanMetricsSet::new(), partition);
        return Ok(Coalesced { input: Some(batches), output }.into_stream(plan.schema(), uncounted));
    }
    Ok(batches)
}

/// Gathers the fragments of a repartition that was told to pass them on as they come.
struct Coalesced {
    /// `None` once it has ended.
    input: Option<SendableRecordBatchStream>,
    output: Coalescer,
}

impl BatchSource for Coalesced {
    async fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        loop {
            let ready = self.output.pop();
            let Some(input) = self.input.as_mut().filter(|_| ready.is_none()) else { return Ok(ready) };
            match input.try_next().await? {
                Some(batch) => self.output.push(batch)?,
                None => {
                    self.input = None;
                    self.output.finish()?;
                }
            }
        }
    }
}
