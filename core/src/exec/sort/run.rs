//! Rows in memory, given in order. Their columns are gathered only once the order is known.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt32Array};
use arrow::compute::SortOptions;
use arrow::datatypes::SchemaRef;
use futures::FutureExt;
use futures::future::BoxFuture;

use super::Goal;
use super::radix::{RadixSort, SortJob};
use crate::batch::{BATCH_BYTES, Blocks};
use crate::error::Result;
use crate::runtime::{self, BatchSource, checkpoint, new_batch};

/// Dropping more blocks takes more than a time slice.
const FEW_BLOCKS: usize = 16;

/// At most a block of rows, with their sort keys.
pub struct KeyedBlock {
    pub rows: RecordBatch,
    pub keys: Vec<ArrayRef>,
}

/// The next batch, and the numbers of the rows after it that it had no room for.
type Gathered = (RecordBatch, UInt32Array);

pub struct SortedRun {
    schema: SchemaRef,
    /// `None` once all rows have been given.
    work: Option<(RadixSort, Arc<Blocks>)>,
    /// In the order of their rows.
    jobs: VecDeque<BoxFuture<'static, Result<Gathered>>>,
    threads: usize,
    rows_left: usize,
}

impl SortedRun {
    pub async fn new(schema: &SchemaRef, blocks: Vec<KeyedBlock>, goal: &Goal, threads: usize) -> Result<Self> {
        let (mut rows, mut keys) = (Blocks::new(schema), Vec::new());
        for block in blocks {
            checkpoint::pass().await;
            rows.push(block.rows);
            keys.push(block.keys);
        }
        let directions: Vec<SortOptions> = goal.order.iter().map(|key| key.options).collect();
        let threads = threads.min(keys.len());
        let work = if keys.is_empty() { None } else { Some((RadixSort::new(&keys, &directions)?, Arc::new(rows))) };
        let rows_left = goal.fetch.unwrap_or(usize::MAX);
        Ok(Self { schema: Arc::clone(schema), work, jobs: VecDeque::new(), threads, rows_left })
    }

    fn start_jobs(&mut self) -> Result<()> {
        let Some((sort, blocks)) = &mut self.work else { return Ok(()) };
        let most_jobs = if self.threads > 1 { 2 * self.threads } else { 1 };
        while self.jobs.len() < most_jobs
            && let Some(job) = sort.next_job()?
        {
            let work = sort_and_gather(job, Arc::clone(&self.schema), Arc::clone(blocks));
            self.jobs.push_back(if self.threads > 1 { runtime::spawn(work).boxed() } else { work.boxed() });
        }
        Ok(())
    }

    fn finish(&mut self) {
        self.jobs.clear();
        if let Some(large) = self.work.take().filter(|(_, blocks)| blocks.batches().len() > FEW_BLOCKS) {
            checkpoint::discard(large);
        }
    }
}

async fn sort_and_gather(job: SortJob, schema: SchemaRef, blocks: Arc<Blocks>) -> Result<Gathered> {
    gather(job.run()?.into(), schema, blocks).await
}

async fn gather(rows: UInt32Array, schema: SchemaRef, blocks: Arc<Blocks>) -> Result<Gathered> {
    let mut count = rows.len();
    if blocks.has_wide_rows() {
        let mut bytes = 0;
        let fits = |row: &&u32| {
            bytes += blocks.bytes_of(**row);
            bytes <= BATCH_BYTES
        };
        count = rows.values().iter().take_while(fits).count().max(1);
    }
    let (first, mut columns) = (rows.slice(0, count), Vec::new());
    for column in 0..schema.fields().len() {
        checkpoint::pass().await;
        columns.push(blocks.gather(column, &first)?);
    }
    Ok((new_batch(&schema, columns, count)?, rows.slice(count, rows.len() - count)))
}

impl BatchSource for SortedRun {
    async fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        self.start_jobs()?;
        let (Some(job), Some((_, blocks)), 1..) = (self.jobs.pop_front(), &self.work, self.rows_left) else {
            self.finish();
            return Ok(None);
        };
        let (batch, rest) = job.await?;
        if !rest.is_empty() {
            self.jobs.push_front(gather(rest, Arc::clone(&self.schema), Arc::clone(blocks)).boxed());
        }
        let rows = batch.num_rows().min(self.rows_left);
        self.rows_left -= rows;
        Ok(Some(batch.slice(0, rows)))
    }
}
