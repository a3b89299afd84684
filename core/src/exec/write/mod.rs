//! Writes a statement's rows into files, on all threads.
//!
//! ```text
//! rows → [sort by partition] → chunks → encode, side by side → append, in order → files
//! ```
//!
//! `chunks` cuts the rows into row groups. Sorting them by partition first, on disk if need be, means that only one
//! file is being filled at a time. So the memory is the same for any number of partitions, and each gets whole files.
//! `files` puts the encoded chunks together.

mod chunks;
mod files;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use arrow::array::RecordBatch;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use tokio::sync::mpsc;

use super::spill::Room;
use crate::batch::{BLOCK_ROWS, Coalescer};
use crate::error::{Error, Result};
use crate::runtime::{self, Task};
use crate::storage::write::Staging;
use crate::table::write::{FileLayout, WrittenFile};
use chunks::{Chunker, Inbox};

/// Dropping it stops the writing. What it has written by then is in the statement's `Staging`.
pub struct FileWriter {
    task: Task<Vec<WrittenFile>>,
    batches: mpsc::Sender<RecordBatch>,
    is_complete: Arc<AtomicBool>,
    coalescer: Coalescer,
}

impl FileWriter {
    pub fn start(layout: FileLayout, staging: &Arc<Staging>, context: &TaskContext) -> Result<Self> {
        let (layout, room) = (Arc::new(layout), Room::new("writer", context, &ExecutionPlanMetricsSet::new()));
        let ((batches, receiver), is_complete) = (mpsc::channel(room.threads), Arc::default());
        let chunks = Chunker::new(Inbox::new(receiver, Arc::clone(&is_complete)), &layout, &room)?;
        let coalescer = Coalescer::new(Arc::clone(&layout.schema), BLOCK_ROWS).passing_over(BLOCK_ROWS / 4);
        let task = runtime::spawn(files::write(chunks, layout, Arc::clone(staging), room.threads));
        Ok(Self { task, batches, is_complete, coalescer })
    }

    /// The batch has the layout's schema.
    pub async fn push(&mut self, batch: RecordBatch) -> Result<()> {
        self.coalescer.push(batch)?;
        self.hand_over().await
    }

    async fn hand_over(&mut self) -> Result<()> {
        while let Some(batch) = self.coalescer.pop() {
            if self.batches.send(batch).await.is_err() {
                (&mut self.task).await?;
                return Err(Error::internal("the writer has ended before its rows"));
            }
        }
        Ok(())
    }

    pub async fn finish(mut self) -> Result<Vec<WrittenFile>> {
        self.coalescer.finish()?;
        self.hand_over().await?;
        self.is_complete.store(true, Ordering::Release);
        drop(self.batches);
        self.task.await
    }
}
