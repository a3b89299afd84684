//! The first phase: one thread's input, reduced in a table of bounded size and split into buckets.

use std::sync::Arc;

use arrow::array::{BooleanArray, RecordBatch, new_null_array};
use arrow::datatypes::Schema;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::aggregates::evaluate_group_by;
use futures::TryStreamExt;
use tokio::sync::mpsc;

use super::sets::{Sets, blank_keys};
use super::table::{AggregateSpec, GroupTable};
use crate::batch::slices;
use crate::error::Result;
use crate::exec::spill::{Room, Scatter};
use crate::runtime::{self, BatchSource, Task, checkpoint};

/// The table is emptied at either of these sizes.
const MAX_GROUPS: usize = 200_000;
const MAX_BYTES: usize = 16 << 20;
/// In place of `MAX_GROUPS`, where one key indexes an array and the states are small.
const MAX_GROUPS_IN_ONE_ARRAY: usize = 800_000;
/// After a table has filled with so many groups for each row, so many times its rows pass by before the next try.
const USELESS_GROUPS_PER_ROW: f64 = 0.7;
const REST_FACTOR: usize = 16;
const SENT_ROWS: usize = 8192;

/// Where states go.
pub trait Outlet: Send {
    fn take(&mut self, states: &RecordBatch) -> impl Future<Output = Result<()>> + Send;
}

impl Outlet for Scatter {
    async fn take(&mut self, states: &RecordBatch) -> Result<()> {
        self.push(states).await
    }
}

impl Outlet for mpsc::Sender<RecordBatch> {
    async fn take(&mut self, states: &RecordBatch) -> Result<()> {
        for rows in slices(states.num_rows(), SENT_ROWS) {
            // The receiver's owner aborts this task.
            let _ = self.send(states.slice(rows.start, rows.len())).await;
        }
        Ok(())
    }
}

/// The first phase as an operator's partition, for states that go to other machines.
pub struct States(mpsc::Receiver<RecordBatch>, Task<()>);

impl States {
    pub fn start(spec: Arc<AggregateSpec>, input: SendableRecordBatchStream, room: Room) -> Self {
        let (mut sender, states) = mpsc::channel(1);
        Self(states, runtime::spawn(async move { aggregate(spec, input, room, &mut sender).await }))
    }
}

impl BatchSource for States {
    async fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        match self.0.recv().await {
            None => (&mut self.1).await.map(|()| None),
            states => Ok(states),
        }
    }
}

pub async fn aggregate<O: Outlet>(
    spec: Arc<AggregateSpec>,
    mut input: SendableRecordBatchStream,
    room: Room,
    outlet: &mut O,
) -> Result<()> {
    let memory = room.essential();
    add_grand_totals(&spec, outlet, &input.schema()).await?;
    let (mut table, sets) = (GroupTable::new(&spec, 0)?, Sets::of(&spec)?);
    let empty = async |table: GroupTable, outlet: &mut O| match (&sets, table.into_states().await?) {
        (Some(sets), states) => sets.expand(states, outlet).await,
        (None, states) => outlet.take(&states).await,
    };
    let has_small_states = spec.has_small_states() && sets.is_none();
    let (mut rows_in_table, mut rows_to_pass) = (0, 0_usize);
    while let Some(batch) = input.try_next().await? {
        if batch.num_rows() == 0 {
            continue;
        }
        let inputs = spec.inputs(&batch)?;
        let keys_of_sets = match &sets {
            Some(sets) => vec![sets.all_keys(&batch)?],
            None => evaluate_group_by(&spec.group_by, &batch)?,
        };
        for keys in keys_of_sets {
            checkpoint::pass().await;
            if rows_to_pass > 0 {
                rows_to_pass = rows_to_pass.saturating_sub(batch.num_rows());
                outlet.take(&table.rows_as_states(keys, &inputs)?).await?;
                continue;
            }
            table.update(&keys, &inputs)?;
            rows_in_table += batch.num_rows();
            let bytes = table.bytes();
            let most_groups =
                if table.is_one_array() && has_small_states { MAX_GROUPS_IN_ONE_ARRAY } else { MAX_GROUPS };
            let is_full = table.len() >= spec.scale_down(most_groups)
                || bytes >= spec.scale_down(MAX_BYTES).min(2 * room.step_bytes);
            if is_full || memory.try_resize(bytes).is_err() {
                // The finest of some grouping sets says nothing of the others.
                let reduces = spec.group_by.has_grouping_set()
                    || (table.len() as f64) < USELESS_GROUPS_PER_ROW * rows_in_table as f64;
                rows_to_pass = if reduces { 0 } else { REST_FACTOR * rows_in_table };
                // The next table will fill as this one has, so it need not grow.
                let next = GroupTable::new(&spec, table.len().min(MAX_GROUPS) / 2)?;
                empty(std::mem::replace(&mut table, next), outlet).await?;
                memory.free();
                rows_in_table = 0;
            }
        }
    }
    if table.len() > 0 {
        empty(table, outlet).await?;
    }
    Ok(())
}

/// The grouping set `()` has its row even when the input has none. A row that every aggregate ignores starts it.
async fn add_grand_totals(spec: &Arc<AggregateSpec>, outlet: &mut impl Outlet, input: &Schema) -> Result<()> {
    let by = &spec.group_by;
    if !by.has_grouping_set() {
        return Ok(());
    }
    let null = |argument: &PhysicalExprRef| Ok(new_null_array(&argument.data_type(input)?, 1));
    let mut ignored = Vec::new();
    for aggregate in &spec.aggregates {
        ignored.push((
            aggregate.arguments.iter().map(null).collect::<Result<_>>()?,
            Some(BooleanArray::from(vec![false])),
        ));
    }
    let mut table = GroupTable::new(spec, 0)?;
    for (keys, is_null) in blank_keys(by)?.iter().zip(by.groups()) {
        if is_null.iter().all(|is_null| *is_null) {
            table.update(keys, &ignored)?;
        }
    }
    if table.len() > 0 {
        outlet.take(&table.into_states().await?).await?;
    }
    Ok(())
}
