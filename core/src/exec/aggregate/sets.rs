//! Grouping sets, each made from the groups of a finer one, and not from all rows again.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt32Array, new_null_array};
use arrow::compute::take;
use arrow::datatypes::Schema;
use datafusion::physical_plan::aggregates::{PhysicalGroupBy, evaluate_group_by};

use super::partial::Outlet;
use super::table::{AggregateSpec, GroupTable};
use crate::batch::slices;
use crate::error::Result;
use crate::exec::{evaluate, new_batch};
use crate::runtime::checkpoint;

const STEP_ROWS: usize = 8192;

/// One row of keys for each set: all NULL, but for its id.
pub fn blank_keys(by: &PhysicalGroupBy) -> Result<Vec<Vec<ArrayRef>>> {
    let all_null = PhysicalGroupBy::new(by.null_expr().to_vec(), by.null_expr().to_vec(), by.groups().to_vec(), true);
    Ok(evaluate_group_by(&all_null, &new_batch(&Arc::new(Schema::empty()), Vec::new(), 1)?)?)
}

pub struct Sets {
    spec: Arc<AggregateSpec>,
    /// Which keys each set leaves out, and its id. Finer sets come first.
    sets: Vec<(Vec<bool>, ArrayRef)>,
}

fn repeated(id: &ArrayRef, rows: usize) -> Result<ArrayRef> {
    Ok(take(id, &UInt32Array::from_value(0, rows), None)?)
}

impl Sets {
    /// `None` unless there are several, and merging states is as quick as adding rows.
    pub fn of(spec: &Arc<AggregateSpec>) -> Result<Option<Self>> {
        if spec.group_by.groups().len() < 2 || !spec.has_small_states() {
            return Ok(None);
        }
        let ids = blank_keys(&spec.group_by)?.into_iter().filter_map(|mut keys| keys.pop());
        let mut sets: Vec<_> = spec.group_by.groups().iter().cloned().zip(ids).collect();
        sets.sort_by_key(|(is_null, _)| is_null.iter().filter(|is_null| **is_null).count());
        Ok(Some(Self { spec: Arc::clone(spec), sets }))
    }

    /// The keys of all sets together, by which rows are grouped first. They go by the first set's id.
    pub fn all_keys(&self, batch: &RecordBatch) -> Result<Vec<ArrayRef>> {
        let mut keys = evaluate(self.spec.group_by.expr().iter().map(|(key, _)| key), batch)?;
        keys.push(repeated(&self.sets[0].1, batch.num_rows())?);
        Ok(keys)
    }

    /// Takes states that are grouped by `all_keys`.
    pub async fn expand(&self, states: RecordBatch, outlet: &mut impl Outlet) -> Result<()> {
        let all = vec![false; self.spec.group_by.expr().len()];
        // The sets that are kept as sources take no more memory than the table did.
        let (mut spare_rows, mut sources) = (states.num_rows(), vec![(&all, states)]);
        for (index, (is_null, id)) in self.sets.iter().enumerate() {
            let has_keys =
                |lacking: &[bool], of: &[bool]| lacking.iter().zip(of).all(|(lacks, is_null)| *is_null || !lacks);
            let finer = sources.iter().filter(|(lacking, _)| has_keys(lacking, is_null));
            let source = finer
                .map(|(_, states)| states)
                .fold(&sources[0].1, |a, b| if b.num_rows() < a.num_rows() { b } else { a });
            let states =
                if index == 0 && *is_null == all { source.clone() } else { self.coarsen(source, is_null, id).await? };
            outlet.take(&states).await?;
            if 2 * states.num_rows() <= source.num_rows() && states.num_rows() <= spare_rows {
                spare_rows -= states.num_rows();
                sources.push((is_null, states));
            }
        }
        Ok(())
    }

    async fn coarsen(&self, states: &RecordBatch, is_null: &[bool], id: &ArrayRef) -> Result<RecordBatch> {
        let mut table = GroupTable::new(&self.spec, 0)?;
        for rows in slices(states.num_rows(), STEP_ROWS) {
            checkpoint::pass().await;
            let mut columns = states.slice(rows.start, rows.len()).columns().to_vec();
            for (key, _) in columns.iter_mut().zip(is_null).filter(|(_, is_null)| **is_null) {
                *key = new_null_array(key.data_type(), rows.len());
            }
            columns[is_null.len()] = repeated(id, rows.len())?;
            table.merge(&new_batch(&self.spec.state_schema, columns, rows.len())?)?;
        }
        table.into_states().await
    }
}
