//! The first phase: one thread's input, reduced in a table of bounded size and split into buckets.

use std::sync::Arc;

use arrow::array::{BooleanArray, new_null_array};
use arrow::datatypes::Schema;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::aggregates::{PhysicalGroupBy, evaluate_group_by};
use futures::TryStreamExt;

use super::buckets::{Bucket, Scatter};
use super::table::{Spec, Table};
use crate::error::Result;
use crate::exec::new_batch;
use crate::runtime::checkpoint;

pub const BUCKETS: usize = 256;
/// The table is emptied at either of these sizes.
const MAX_GROUPS: usize = 200_000;
const MAX_BYTES: usize = 32 << 20;
/// A table that has filled with nearly one group for each row is not worth filling again.
const USELESS_GROUPS_PER_ROW: f64 = 0.9;

pub async fn aggregate(
    spec: Arc<Spec>,
    mut input: SendableRecordBatchStream,
    memory: MemoryReservation,
) -> Result<Vec<Bucket>> {
    let mut scatter = Scatter::new(&spec, BUCKETS, 1, &memory);
    let mut table = Table::for_rows(&spec)?;
    add_grand_totals(&spec, &mut table, &input.schema())?;
    let (mut rows_in_table, mut reduces) = (0, true);
    while let Some(batch) = input.try_next().await? {
        if batch.num_rows() == 0 {
            continue;
        }
        let inputs = spec.inputs(&batch)?;
        for keys in evaluate_group_by(&spec.group_by, &batch)? {
            checkpoint::pass().await;
            if !reduces {
                scatter.push(&table.rows_as_states(keys, &inputs)?).await?;
                continue;
            }
            table.update(&keys, &inputs)?;
            rows_in_table += batch.num_rows();
            let bytes = table.bytes();
            let is_full = table.len() >= spec.scale_down(MAX_GROUPS) || bytes >= spec.scale_down(MAX_BYTES);
            if is_full || memory.try_resize(bytes).is_err() {
                // Grouping sets take turns, and the finest says nothing of the others.
                reduces = spec.group_by.has_grouping_set()
                    || (table.len() as f64) < USELESS_GROUPS_PER_ROW * rows_in_table as f64;
                let states = std::mem::replace(&mut table, Table::for_rows(&spec)?).into_states().await?;
                memory.free();
                scatter.push(&states).await?;
                rows_in_table = 0;
            }
        }
    }
    if table.len() > 0 {
        scatter.push(&table.into_states().await?).await?;
    }
    scatter.finish().await
}

/// The grouping set `()` has its row even when the input has none. A row that every aggregate ignores starts it.
fn add_grand_totals(spec: &Spec, table: &mut Table, input: &Schema) -> Result<()> {
    let by = &spec.group_by;
    if !by.has_grouping_set() {
        return Ok(());
    }
    let all_null = PhysicalGroupBy::new(by.null_expr().to_vec(), by.null_expr().to_vec(), by.groups().to_vec(), true);
    let one_row = new_batch(&Arc::new(Schema::empty()), Vec::new(), 1)?;
    let null = |argument: &PhysicalExprRef| Ok(new_null_array(&argument.data_type(input)?, 1));
    let mut ignored = Vec::new();
    for aggregate in &spec.aggregates {
        ignored.push((
            aggregate.arguments.iter().map(null).collect::<Result<_>>()?,
            Some(BooleanArray::from(vec![false])),
        ));
    }
    for (keys, is_null) in evaluate_group_by(&all_null, &one_row)?.iter().zip(by.groups()) {
        if is_null.iter().all(|is_null| *is_null) {
            table.update(keys, &ignored)?;
        }
    }
    Ok(())
}
