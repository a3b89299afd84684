//! DataFusion's streaming window, over strings.
//!
//! It appends each batch to what is left of the one before. With views, that keeps the bytes of all strings that it has
//! ever seen. So it gets blanks for the strings that it only passes on, and those are put back afterwards. The others
//! are counted, and once they are many, a new operator takes over at the start of a partition.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::FieldRef;
use datafusion::common::ScalarValue;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::windows::BoundedWindowAggExec;
use futures::{TryStreamExt, stream};
use tokio::sync::Mutex;

use super::relay::execute_on;
use crate::batch::{BATCH_BYTES, array_bytes, batch_bytes, compact_column};
use crate::error::{Error, Result};
use crate::exec::window::Changes;
use crate::runtime::{BatchSource, new_batch};
use crate::types::{has_part, is_view};

const MOST_KEPT_BYTES: usize = 2 * BATCH_BYTES;

pub(super) fn has_views(field: &FieldRef) -> bool {
    has_part(field.data_type(), is_view)
}

/// What the operator is given of a column.
enum Treatment {
    Whole,
    /// It keeps all of it.
    Counted,
    Blank(ScalarValue),
}

/// The input, as one operator after another reads it.
struct Feed {
    input: Option<SendableRecordBatchStream>,
    treatments: Vec<Treatment>,
    partition_keys: Vec<PhysicalExprRef>,
    /// Once the start of a partition is looked for.
    changes: Option<Changes>,
    /// The first rows for the next operator.
    held: Option<RecordBatch>,
    /// The rows that the operator has had and not yet given.
    waiting: VecDeque<RecordBatch>,
    waiting_memory: MemoryReservation,
    kept_memory: MemoryReservation,
}

impl Feed {
    /// `None` at the end of the current operator's rows.
    async fn next(&mut self) -> Result<Option<RecordBatch>> {
        while self.held.is_none()
            && let Some(input) = &mut self.input
        {
            let Some(mut batch) = input.try_next().await? else { break };
            if let Some(start) = self.start_for_next_operator(&batch)? {
                self.held = Some(batch.slice(start, batch.num_rows() - start));
                batch = batch.slice(0, start);
            }
            if batch.num_rows() > 0 {
                return self.give(batch).map(Some);
            }
        }
        self.input.take_if(|_| self.held.is_none());
        Ok(None)
    }

    fn start_for_next_operator(&mut self, batch: &RecordBatch) -> Result<Option<usize>> {
        if self.kept_memory.size() < MOST_KEPT_BYTES || batch.num_rows() == 0 {
            return Ok(None);
        }
        // Of the very first row that it sees, it cannot tell.
        let first = usize::from(self.changes.is_none());
        let starts = self.changes.get_or_insert_with(|| Changes::of(self.partition_keys.clone())).within(batch)?;
        Ok((first..starts.len()).find(|row| starts[*row]))
    }

    fn give(&mut self, batch: RecordBatch) -> Result<RecordBatch> {
        let treat = |(column, treatment): (&ArrayRef, &Treatment)| match treatment {
            Treatment::Whole => Ok(Arc::clone(column)),
            Treatment::Blank(blank) => Ok(blank.to_array_of_size(column.len())?),
            Treatment::Counted => {
                let own = compact_column(column)?;
                // The views themselves are let go of.
                self.kept_memory.try_grow(array_bytes(&own).saturating_sub(size_of::<u128>() * own.len()))?;
                Ok(own)
            }
        };
        let columns = batch.columns().iter().zip(&self.treatments).map(treat).collect::<Result<_>>()?;
        let given = new_batch(batch.schema_ref(), columns, batch.num_rows())?;
        // One batch is no more than any operator holds.
        match self.waiting.is_empty() {
            true => self.waiting_memory.grow(batch_bytes(&batch)),
            false => self.waiting_memory.try_grow(batch_bytes(&batch))?,
        }
        self.waiting.push_back(batch);
        Ok(given)
    }

    /// The next of the rows that wait: at most so many.
    fn take_back(&mut self, most_rows: usize) -> Result<RecordBatch> {
        let mut rows =
            self.waiting.pop_front().ok_or_else(|| Error::internal("a window gave more rows than it had"))?;
        if rows.num_rows() > most_rows {
            self.waiting.push_front(rows.slice(most_rows, rows.num_rows() - most_rows));
            rows = rows.slice(0, most_rows);
        }
        self.waiting_memory.shrink(batch_bytes(&rows).min(self.waiting_memory.size()));
        Ok(rows)
    }
}

pub(super) struct Window {
    node: Arc<dyn ExecutionPlan>,
    partition: usize,
    context: Arc<TaskContext>,
    feed: Arc<Mutex<Feed>>,
    operator: Option<SendableRecordBatchStream>,
    /// What is left of the operator's last batch.
    results: Option<RecordBatch>,
}

impl Window {
    pub fn new(window: &BoundedWindowAggExec, partition: usize, context: Arc<TaskContext>) -> Result<Self> {
        let schema = window.input().schema();
        let mut is_used = vec![false; schema.fields().len()];
        for function in window.window_expr() {
            let parts = function.all_expressions();
            let exprs = [parts.args, parts.partition_by_exprs, parts.order_by_exprs].concat();
            exprs.iter().flat_map(collect_columns).for_each(|column| is_used[column.index()] = true);
        }
        let treatments = schema.fields().iter().zip(is_used).map(|(field, is_used)| {
            match ScalarValue::new_default(field.data_type()) {
                _ if !has_views(field) => Treatment::Whole,
                Ok(blank) if !is_used && blank.data_type() == *field.data_type() && !blank.is_null() => {
                    Treatment::Blank(blank)
                }
                _ => Treatment::Counted,
            }
        });
        let memory = MemoryConsumer::new("window").register(context.memory_pool());
        let feed = Feed {
            input: Some(window.input().execute(partition, Arc::clone(&context))?),
            treatments: treatments.collect(),
            partition_keys: window.window_expr()[0].partition_by().to_vec(),
            changes: None,
            held: None,
            waiting: VecDeque::new(),
            waiting_memory: memory.new_empty(),
            kept_memory: memory,
        };
        let node = Arc::new(window.clone());
        Ok(Self { node, partition, context, feed: Arc::new(Mutex::new(feed)), operator: None, results: None })
    }

    /// `None` if no rows are left for one.
    async fn start_operator(&mut self) -> Result<Option<SendableRecordBatchStream>> {
        let mut feed = self.feed.lock().await;
        if feed.input.is_none() {
            return Ok(None);
        }
        feed.changes = None;
        feed.kept_memory.free();
        let first = feed.held.take().map(|rows| feed.give(rows)).transpose()?;
        let batches = stream::try_unfold((first, Arc::clone(&self.feed)), async |(first, feed)| {
            let batch = if first.is_some() { first } else { feed.lock().await.next().await? };
            Ok(batch.map(|batch| (batch, (None, feed))))
        });
        Ok(Some(execute_on(&self.node, batches, self.partition, Arc::clone(&self.context))?))
    }
}

impl BatchSource for Window {
    async fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        loop {
            if let Some(results) = self.results.take().filter(|results| results.num_rows() > 0) {
                let rows = self.feed.lock().await.take_back(results.num_rows())?;
                let count = rows.num_rows();
                let values = results.columns()[rows.num_columns()..].iter().map(|column| column.slice(0, count));
                let columns = rows.columns().iter().cloned().chain(values).collect();
                self.results = Some(results.slice(count, results.num_rows() - count));
                return new_batch(results.schema_ref(), columns, count).map(Some);
            }
            if self.operator.is_none() {
                self.operator = self.start_operator().await?;
            }
            let Some(operator) = &mut self.operator else { return Ok(None) };
            self.results = operator.try_next().await?;
            self.operator.take_if(|_| self.results.is_none());
        }
    }
}
