//! A sort with a small limit, over rows that may be wide.
//!
//! DataFusion's heap is quick and prunes the scan, but it cannot spill. So it is given the input only as long as the
//! rows are narrow. From the first wide batch on, our sort takes over, with what the heap holds by then.

use std::sync::Arc;

use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet};
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;

use super::relay::execute_on;
use crate::batch::{BATCH_BYTES, batch_bytes};
use crate::error::Result;
use crate::exec::sort::{Goal, Sorter};
use crate::exec::spill::Room;
use crate::runtime::BatchSource;
use crate::types::has_fixed_rows;

/// The heap keeps the batches that its rows lie in, until it has seen many rows. So a row this wide is wide at any limit.
const WIDE_ROW_BYTES: usize = 4 << 10;
const MOST_HEAP_BYTES: usize = 4 * BATCH_BYTES;

pub(super) fn may_be_wide(sort: &SortExec) -> bool {
    let is_in_order = sort.input().equivalence_properties().ordering_satisfy(sort.expr().clone()).unwrap_or(true);
    sort.fetch().is_some() && !is_in_order && !has_fixed_rows(&sort.schema())
}

pub(super) fn execute(
    sort: &SortExec,
    partition: usize,
    context: Arc<TaskContext>,
    metrics: &ExecutionPlanMetricsSet,
) -> Result<SendableRecordBatchStream> {
    let schema = sort.schema();
    let rest = Arc::new(Mutex::new(None));
    let most_row_bytes = WIDE_ROW_BYTES.min(MOST_HEAP_BYTES / sort.fetch().unwrap_or(1).max(1));
    let input = sort.input().execute(partition, Arc::clone(&context))?;
    // It leaves the first wide batch, and all after it, in `rest`.
    let narrow_start = stream::try_unfold((input, Arc::clone(&rest)), move |(mut input, rest)| async move {
        let Some(batch) = input.try_next().await? else { return Ok(None) };
        if batch_bytes(&batch) <= batch.num_rows() * most_row_bytes {
            return Ok(Some((batch, (input, rest))));
        }
        *rest.lock() = Some(stream::iter([Ok(batch)]).chain(input));
        Ok(None)
    });
    let mut best = execute_on(&(Arc::new(sort.clone()) as _), narrow_start, partition, Arc::clone(&context))?;

    let goal =
        Goal { order: sort.expr().clone(), fetch: sort.fetch(), batch_rows: context.session_config().batch_size() };
    let room = Room::new("sort", &context, metrics);
    let output = stream::once(async move {
        // The heap gives nothing until it has had all of its input.
        let first = best.try_next().await?;
        let schema = best.schema();
        let best = stream::iter(first.map(Ok)).chain(best);
        let Some(rest) = rest.lock().take() else { return Ok(best.boxed()) };
        let all = Box::pin(RecordBatchStreamAdapter::new(Arc::clone(&schema), best.chain(rest)));
        let uncounted = BaselineMetrics::new(&ExecutionPlanMetricsSet::new(), 0);
        datafusion::error::Result::<_>::Ok(Sorter::new(vec![all], goal, room).into_stream(schema, uncounted).boxed())
    });
    Ok(Box::pin(RecordBatchStreamAdapter::new(schema, output.try_flatten())))
}
