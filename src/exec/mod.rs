//! Our operators. Each replaces one of DataFusion's that works for too long without returning to the runtime.

pub mod aggregate;
mod checkpointed;
mod concat;
pub mod join;
mod pushdown;
mod sort;
mod spill;
mod window;

pub use checkpointed::CheckpointedExec;
pub use concat::concat;
pub use sort::SortExec;
pub use spill::SpillFolder;
pub use window::WindowExec;

use arrow::array::{ArrayRef, RecordBatch};
use datafusion::physical_expr::PhysicalExprRef;

use crate::error::Result;
use crate::runtime::new_batch;

fn evaluate<'a>(exprs: impl IntoIterator<Item = &'a PhysicalExprRef>, batch: &RecordBatch) -> Result<Vec<ArrayRef>> {
    exprs.into_iter().map(|expr| Ok(expr.evaluate(batch)?.into_array_of_size(batch.num_rows())?)).collect()
}

/// `0..length` in steps of at most `step`.
fn slices(length: usize, step: usize) -> impl Iterator<Item = std::ops::Range<usize>> + Send {
    (0..length).step_by(step).map(move |start| start..length.min(start + step))
}
