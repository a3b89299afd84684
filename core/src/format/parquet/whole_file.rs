//! Reads some columns of a whole file outside any scan, as a table's checkpoints and delete files are read.

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryPool, UnboundedMemoryPool};
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;

use super::decode::Decoder;
use super::{ColumnMap, Counters, Morsel, OpenFile, ParquetReader, ReadRequest, RowGroup};
use crate::error::Result;
use crate::format::{Pruner, RowFilter};
use crate::runtime::{ScanBudget, checkpoint};

/// Gives `take` all rows, in the file's order.
pub async fn read_whole_file(
    reader: &Arc<ParquetReader>,
    budget: &Arc<ScanBudget>,
    open: &OpenFile,
    columns: ColumnMap,
    mut take: impl FnMut(RecordBatch) -> Result<()>,
) -> Result<()> {
    const BATCH_ROWS: usize = 1024;
    let pool: Arc<dyn MemoryPool> = Arc::new(UnboundedMemoryPool::default());
    let request = Arc::new(ReadRequest {
        reader: Arc::clone(reader),
        projection: (0..columns.wanted.fields().len()).collect(),
        decoded: Arc::clone(&columns.wanted),
        pruner: Pruner::new(None, Arc::clone(&columns.wanted)),
        filter: RowFilter::default(),
        batch_rows: BATCH_ROWS,
        budget: Arc::clone(budget),
        memory: MemoryConsumer::new("table metadata").register(&pool),
        counters: Counters::new(&ExecutionPlanMetricsSet::new()),
        index_chances: 0.into(),
    });
    let columns = Arc::new(columns);
    let row_groups = open.footer.metadata().row_groups();
    let with_rows = (0..row_groups.len()).filter(|index| row_groups[*index].num_rows() > 0);
    let mut downloads = with_rows.map(|index| RowGroup::start(&request, open, &columns, index)).peekable();
    while let Some(row_group) = downloads.next() {
        // The next one downloads meanwhile.
        downloads.peek();
        let mut decoder = Decoder::start(&request, Morsel::whole(row_group?)).await?;
        while let Some(batch) = decoder.next_batch()? {
            take(batch)?;
            checkpoint::pass().await;
        }
    }
    Ok(())
}
