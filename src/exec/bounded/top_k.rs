//! A sort with a small limit, over rows that may be wide.
//!
//! DataFusion's heap is quick and prunes the scan, but it cannot spill. So it is given the input only as long as the
//! rows are narrow. From the first wide batch on, our sort takes over, with what the heap holds by then.

use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::execution_plan::{ChildrenPropertiesMode, ReplaceChildrenOptions};
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet};
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;

use crate::batch::{BATCH_BYTES, batch_bytes};
use crate::error::Result;
use crate::exec::sort::{Goal, Sorter};
use crate::exec::spill::Room;
use crate::runtime::BatchSource;
use crate::types::fixed_bytes;

/// The heap keeps the batches that its rows lie in, until it has seen many rows. So a row this wide is wide at any limit.
const WIDE_ROW_BYTES: usize = 4 << 10;
const MOST_HEAP_BYTES: usize = 4 * BATCH_BYTES;

pub(super) fn may_be_wide(sort: &SortExec) -> bool {
    let is_in_order = sort.input().equivalence_properties().ordering_satisfy(sort.expr().clone()).unwrap_or(true);
    let is_fixed = sort.schema().fields().iter().all(|field| fixed_bytes(field.data_type()).is_some());
    sort.fetch().is_some() && !is_in_order && !is_fixed
}

pub(super) fn execute(
    sort: &SortExec,
    partition: usize,
    context: Arc<TaskContext>,
    metrics: &ExecutionPlanMetricsSet,
) -> Result<SendableRecordBatchStream> {
    let schema = sort.schema();
    let rest = Arc::new(Mutex::new(None));
    let narrow = NarrowStart {
        schema: Arc::clone(&schema),
        input: Mutex::new(Some(sort.input().execute(partition, Arc::clone(&context))?)),
        most_row_bytes: WIDE_ROW_BYTES.min(MOST_HEAP_BYTES / sort.fetch().unwrap_or(1).max(1)),
        rest: Arc::clone(&rest),
    };
    let partitions = vec![Arc::new(narrow) as _; partition + 1];
    let source = StreamingTableExec::try_new(Arc::clone(&schema), partitions, None, [], false, None)?;
    let options = ReplaceChildrenOptions::new(ChildrenPropertiesMode::Keep);
    let heap = Arc::new(sort.clone()).replace_children(vec![Arc::new(source)], options)?;
    let mut best = heap.execute(partition, Arc::clone(&context))?;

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
        datafusion::error::Result::<_>::Ok(Sorter::new(all, goal, room).into_stream(schema, uncounted).boxed())
    });
    Ok(Box::pin(RecordBatchStreamAdapter::new(schema, output.try_flatten())))
}

type Batches = stream::BoxStream<'static, datafusion::error::Result<RecordBatch>>;

/// The input before its first wide batch.
struct NarrowStart {
    schema: SchemaRef,
    input: Mutex<Option<SendableRecordBatchStream>>,
    most_row_bytes: usize,
    /// Where it leaves that batch and all after it.
    rest: Arc<Mutex<Option<Batches>>>,
}

impl fmt::Debug for NarrowStart {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("NarrowStart")
    }
}

impl PartitionStream for NarrowStart {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let (most_row_bytes, rest) = (self.most_row_bytes, Arc::clone(&self.rest));
        let next = move |input: Option<SendableRecordBatchStream>| {
            let rest = Arc::clone(&rest);
            async move {
                let Some(mut input) = input else { return Ok(None) };
                let Some(batch) = input.try_next().await? else { return Ok(None) };
                if batch_bytes(&batch) <= batch.num_rows() * most_row_bytes {
                    return Ok(Some((batch, Some(input))));
                }
                *rest.lock() = Some(stream::iter([Ok(batch)]).chain(input).boxed());
                Ok(None)
            }
        };
        let batches = stream::try_unfold(self.input.lock().take(), next);
        Box::pin(RecordBatchStreamAdapter::new(Arc::clone(&self.schema), batches))
    }
}
