//! Computes columns, for as many rows at a time as their values have room for.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::projection::ProjectionExec;
use futures::TryStreamExt;

use crate::batch::Slicer;
use crate::error::Result;
use crate::exec::evaluate;
use crate::runtime::{BatchSource, new_batch};

pub(super) struct Project {
    input: SendableRecordBatchStream,
    exprs: Vec<PhysicalExprRef>,
    schema: SchemaRef,
    slicer: Slicer,
    /// What is left of the last batch.
    rest: Option<RecordBatch>,
}

impl Project {
    pub fn new(node: &ProjectionExec, input: SendableRecordBatchStream) -> Self {
        let exprs = node.expr().iter().map(|item| Arc::clone(&item.expr)).collect();
        Self { input, exprs, schema: node.schema(), slicer: Slicer::new(usize::MAX), rest: None }
    }
}

impl BatchSource for Project {
    async fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        if self.rest.is_none() {
            self.rest = self.input.try_next().await?;
        }
        let Some(batch) = self.rest.take() else { return Ok(None) };
        let project = |rows: &RecordBatch| new_batch(&self.schema, evaluate(&self.exprs, rows)?, rows.num_rows());
        let (output, rest) = self.slicer.first(&batch, project)?;
        self.rest = rest;
        Ok(Some(output))
    }
}
