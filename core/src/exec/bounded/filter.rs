//! `WHERE`, and the columns that are needed above it.

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::compute::filter_record_batch;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::filter::FilterExec;
use futures::TryStreamExt;

use crate::batch::{Coalescer, Footprint, evaluate_condition};
use crate::error::Result;
use crate::kernels::short_circuit::Purpose;
use crate::runtime::BatchSource;

pub(super) struct Filter {
    /// `None` once no more rows are needed of it.
    input: Option<SendableRecordBatchStream>,
    condition: PhysicalExprRef,
    columns: Option<Vec<usize>>,
    rows_left: usize,
    output: Coalescer,
}

impl Filter {
    pub fn new(node: &FilterExec, input: SendableRecordBatchStream) -> Self {
        Self {
            input: Some(input),
            condition: Arc::clone(node.predicate()),
            columns: node.projection().as_ref().map(|columns| columns.to_vec()),
            rows_left: node.fetch().unwrap_or(usize::MAX),
            output: Coalescer::new(node.schema(), node.batch_size()).passing_over(node.batch_size() / 2),
        }
    }

    fn add(&mut self, batch: RecordBatch) -> Result<()> {
        // The input is cut to the condition's footprint already.
        let verdicts = evaluate_condition(&self.condition, &Footprint::default(), &batch, Purpose::Filter)?;
        // The literal NULL has a type of its own.
        let Some(verdicts) = verdicts.as_boolean_opt() else { return Ok(()) };
        let needed = match &self.columns {
            Some(columns) => batch.project(columns)?,
            None => batch,
        };
        let mut kept = filter_record_batch(&needed, verdicts)?;
        if kept.num_rows() > self.rows_left {
            kept = kept.slice(0, self.rows_left);
        }
        self.rows_left -= kept.num_rows();
        self.output.push(kept)
    }
}

impl BatchSource for Filter {
    async fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        loop {
            let ready = self.output.pop();
            let Some(input) = self.input.as_mut().filter(|_| ready.is_none()) else { return Ok(ready) };
            let batch = if self.rows_left > 0 { input.try_next().await? } else { None };
            match batch {
                Some(batch) => self.add(batch)?,
                None => {
                    self.input = None;
                    self.output.finish()?;
                }
            }
        }
    }
}
