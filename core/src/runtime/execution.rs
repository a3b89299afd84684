//! Building blocks for operators: state that partitions share, and streams written as async functions.

use std::convert::Infallible;
use std::fmt;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::datatypes::SchemaRef;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_plan::metrics::BaselineMetrics;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use parking_lot::Mutex;

use crate::error::Result;

/// State that the partitions of one execution share. The plan forgets it once every partition has it, so it is
/// freed with their streams, and executing the plan again starts afresh.
pub struct PerExecution<T>(Mutex<Option<(Arc<T>, usize)>>);

impl<T> PerExecution<T> {
    pub fn join(&self, partitions: usize, start: impl FnOnce() -> T) -> Arc<T> {
        let Ok(state) = self.try_join(partitions, || Ok::<_, Infallible>(start()));
        state
    }

    pub fn try_join<E>(&self, partitions: usize, start: impl FnOnce() -> Result<T, E>) -> Result<Arc<T>, E> {
        let mut slot = self.0.lock();
        let (state, absent) = slot.take().map_or_else(|| start().map(|state| (Arc::new(state), partitions)), Ok)?;
        if absent > 1 {
            *slot = Some((Arc::clone(&state), absent - 1));
        }
        Ok(state)
    }
}

impl<T> Default for PerExecution<T> {
    fn default() -> Self {
        Self(Mutex::new(None))
    }
}

/// A copy of a plan shares nothing with the original.
impl<T> Clone for PerExecution<T> {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl<T> fmt::Debug for PerExecution<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("PerExecution")
    }
}

/// Unlike `RecordBatch::try_new`, this accepts a batch with no columns, such as `count(*)` asks for.
pub fn new_batch(schema: &SchemaRef, columns: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(SchemaRef::clone(schema), columns, &options)?)
}

/// One partition of an operator's output.
pub trait BatchSource: Send + Sized + 'static {
    fn next_batch(&mut self) -> impl Future<Output = Result<Option<RecordBatch>>> + Send;

    fn into_stream(self, schema: SchemaRef, metrics: BaselineMetrics) -> SendableRecordBatchStream {
        // Boxed, since the state moves at every batch.
        let batches = futures::stream::try_unfold(Box::new((self, metrics)), |mut state| async {
            let Some(batch) = state.0.next_batch().await? else {
                return Ok(None);
            };
            state.1.record_output(batch.num_rows());
            Ok(Some((batch, state)))
        });
        Box::pin(RecordBatchStreamAdapter::new(schema, futures::StreamExt::fuse(batches)))
    }
}
