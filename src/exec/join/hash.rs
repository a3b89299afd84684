//! The hash join: the candidates are the build rows with the probe row's code.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use arrow::array::RecordBatch;
use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::functions_aggregate::min_max::{MaxAccumulator, MinAccumulator};
use datafusion::logical_expr::{Accumulator, Operator};
use datafusion::physical_expr::expressions::{BinaryExpr, DynamicFilterPhysicalExpr, InListExpr, lit};
use datafusion::physical_expr::{PhysicalExprRef, conjunction};

use super::index::{Index, Source};
use super::keys::exact_codes;
use super::probe::{Candidates, Run};
use super::shared_build::{Built, Lookup};
use super::spec::Spec;
use super::store::{BLOCK_ROWS, RowStore};
use crate::error::Result;
use crate::runtime::checkpoint;

const LISTED_KEYS: usize = 2048;

/// Indexes the build side, and tells the probe side's scan what its keys are through `probe_filter`.
pub async fn build(
    spec: Arc<Spec>,
    rows: RowStore,
    threads: usize,
    probe_filter: Option<Arc<DynamicFilterPhysicalExpr>>,
) -> Result<Built> {
    let keys = &spec.left.keys;
    let mut ranges = Vec::new();
    for column in &keys.columns {
        let is_wanted = keys.is_exact || probe_filter.is_some();
        ranges.push(if is_wanted {
            key_range(&rows, *column, keys.schema.field(*column).data_type()).await?
        } else {
            None
        });
    }
    if let Some(filter) = probe_filter {
        filter.update(within(&spec, &rows, &ranges)?)?;
        filter.mark_complete();
    }
    let code_range = match &ranges[0] {
        Some([min, max]) if keys.is_exact => {
            Some((exact_codes(&min.to_array()?)?[0], exact_codes(&max.to_array()?)?[0]))
        }
        _ => None,
    };

    let rows = Arc::new(rows);
    let index = Index::build(Source { spec: Arc::clone(&spec), rows: Arc::clone(&rows), threads }, code_range).await?;
    let null_keys =
        if spec.condition.null_aware { list_null_keys(&spec, &rows, &index).await } else { Run::of_rows(0..0) };
    let all_rows = Run::of_rows(0..rows.len());
    Ok(Built { rows, lookup: Box::new(HashLookup { spec, index, all_rows, null_keys }) })
}

/// The least and greatest value of a key, if it has any and statistics could be compared with them.
async fn key_range(rows: &RowStore, column: usize, data_type: &DataType) -> Result<Option<[ScalarValue; 2]>> {
    if !(data_type.is_primitive() || data_type.is_string())
        || data_type.is_floating()
        || matches!(data_type, DataType::Interval(_))
    {
        return Ok(None);
    }
    let (mut min, mut max) = (MinAccumulator::try_new(data_type)?, MaxAccumulator::try_new(data_type)?);
    for block in rows.blocks() {
        checkpoint::pass().await;
        min.update_batch(&block.columns()[column..=column])?;
        max.update_batch(&block.columns()[column..=column])?;
    }
    Ok(Some([min.evaluate()?, max.evaluate()?]).filter(|[min, _]| !min.is_null()))
}

/// The keys' ranges, and where the build side is small, their values: those prune partition folders exactly.
fn within(spec: &Spec, rows: &RowStore, ranges: &[Option<[ScalarValue; 2]>]) -> Result<PhysicalExprRef> {
    let mut conditions = Vec::new();
    for (((_, key), range), column) in spec.condition.on.iter().zip(ranges).zip(&spec.left.keys.columns) {
        let Some(range) = range else { continue };
        let bounds = range.clone().into_iter().zip([Operator::GtEq, Operator::LtEq]);
        conditions.extend(
            bounds.map(|(bound, operator)| Arc::new(BinaryExpr::new(Arc::clone(key), operator, lit(bound))) as _),
        );
        if let [block] = rows.blocks()
            && block.num_rows() <= LISTED_KEYS
        {
            let values = Arc::clone(block.column(*column));
            conditions.push(Arc::new(InListExpr::try_new_from_array(
                Arc::clone(key),
                values,
                false,
                &spec.right.keys.schema,
            )?) as _);
        }
    }
    Ok(conjunction(conditions))
}

/// Rows with a NULL key are not indexed, which leaves just enough room for them at the end of the index's list.
async fn list_null_keys(spec: &Spec, rows: &RowStore, index: &Index) -> Run {
    let mut start = index.list.len();
    for (number, block) in rows.blocks().iter().enumerate() {
        checkpoint::pass().await;
        let Some(nulls) = spec.left.keys.nulls(&spec.left.keys.of(block)) else { continue };
        for place in (!nulls.inner()).set_indices() {
            start -= 1;
            index.list[start].store((number * BLOCK_ROWS + place) as u32, Relaxed);
        }
    }
    Run { is_listed: true, ..Run::of_rows(start..index.list.len()) }
}

struct HashLookup {
    spec: Arc<Spec>,
    index: Index,
    all_rows: Run,
    /// Only for `NOT IN`.
    null_keys: Run,
}

impl Lookup for HashLookup {
    fn find(&self, keyed: &RecordBatch, candidates: &mut Vec<Candidates>) -> Result<()> {
        let codes = self.spec.right.keys.codes(keyed)?;
        self.index.find(&codes, candidates);
        if self.spec.condition.null_aware {
            let is_null = |row: u32| codes.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row as usize));
            let unknown = (0..keyed.num_rows() as u32)
                .map(|row| (row, if is_null(row) { self.all_rows } else { self.null_keys }));
            candidates.extend(unknown.filter(|(_, run)| run.len > 0));
        }
        Ok(())
    }

    fn list(&self) -> &[AtomicU32] {
        &self.index.list
    }

    fn is_exact(&self) -> bool {
        self.spec.left.keys.is_exact
    }
}
