//! Repeats each row for the items of its lists. DataFusion gives all the repeats of a row in one batch.

use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray, LargeListArray, RecordBatch, UInt32Array, UInt64Array};
use arrow::compute::{cast, take};
use arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::NullHandling;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::unnest::UnnestExec;
use futures::TryStreamExt;

use crate::batch::{BATCH_BYTES, RowBytes};
use crate::error::{Error, Result};
use crate::runtime::{BatchSource, new_batch};

/// The checkpoint above cuts so many rows into batches.
const MOST_WHOLE_BATCHES: usize = 8;

pub(super) struct Unnest {
    input: SendableRecordBatchStream,
    schema: SchemaRef,
    /// For each column, whether its items take its place.
    is_unnested: Vec<bool>,
    /// A row without items still gives so many.
    least_repeats: usize,
    batch_rows: usize,
    current: Option<Current>,
}

/// A batch that is being worked through.
struct Current {
    batch: RecordBatch,
    /// The columns that are unnested.
    lists: Vec<LargeListArray>,
    /// Of the other columns.
    repeated_bytes: RowBytes,
    row: usize,
    /// How often that row has been given.
    repeats: usize,
}

fn items_of(lists: &LargeListArray, row: usize) -> Range<usize> {
    let offsets = lists.value_offsets();
    if lists.is_valid(row) { offsets[row] as usize..offsets[row + 1] as usize } else { 0..0 }
}

fn as_large_lists(column: &ArrayRef) -> Result<LargeListArray> {
    use DataType::*;
    match column.data_type() {
        List(item) | LargeList(item) | FixedSizeList(item, _) | ListView(item) | LargeListView(item) => {
            Ok(cast(column, &LargeList(item.clone()))?.as_list().clone())
        }
        other => Err(Error::internal(format!("{other} cannot be unnested"))),
    }
}

impl Unnest {
    /// Our plans unnest only lists, and by one level.
    pub fn new(node: &UnnestExec, input: SendableRecordBatchStream, batch_rows: usize) -> Self {
        let mut is_unnested = vec![false; input.schema().fields().len()];
        node.list_column_indices().iter().for_each(|list| is_unnested[list.index_in_input_schema] = true);
        let least_repeats = usize::from(node.options().null_handling == NullHandling::PreserveAndExpandEmpty);
        Self { input, schema: node.schema(), is_unnested, least_repeats, batch_rows, current: None }
    }

    fn start(&self, batch: RecordBatch) -> Result<Current> {
        let columns = |is_unnested| {
            batch.columns().iter().zip(&self.is_unnested).filter(move |(_, it)| **it == is_unnested).map(|(it, _)| it)
        };
        let lists = columns(true).map(as_large_lists).collect::<Result<_>>()?;
        let repeated_bytes = RowBytes::of_columns(columns(false));
        Ok(Current { batch, lists, repeated_bytes, row: 0, repeats: 0 })
    }

    /// All items of a batch at once, if it has only the one list, and that has its items side by side.
    fn only_items(&self, current: &Current) -> Option<ArrayRef> {
        let ([lists], 1, 0) = (&current.lists[..], current.batch.num_columns(), self.least_repeats) else {
            return None;
        };
        let (start, end) = (lists.value_offsets()[0] as usize, lists.value_offsets()[lists.len()] as usize);
        let hides_items =
            lists.nulls().is_some_and(|nulls| (!nulls.inner()).set_indices().any(|row| lists.value_length(row) > 0));
        (!hides_items).then(|| lists.values().slice(start, end - start))
    }

    /// Some rows, each with the repeats of it that are next.
    fn next_spans(&self, current: &mut Current) -> Vec<(usize, Range<usize>)> {
        let (mut spans, mut rows_left, mut bytes_left) = (Vec::new(), self.batch_rows, BATCH_BYTES);
        while current.row < current.batch.num_rows() {
            let Current { row, repeats, .. } = *current;
            let total =
                current.lists.iter().map(|lists| items_of(lists, row).len()).fold(self.least_repeats, usize::max);
            let row_bytes = current.repeated_bytes.at(row).max(1);
            let fitting = rows_left.min(bytes_left / row_bytes).max(usize::from(spans.is_empty()));
            let count = fitting.min(total - repeats);
            if count > 0 {
                spans.push((row, repeats..repeats + count));
            }
            rows_left -= count;
            bytes_left = bytes_left.saturating_sub(count * row_bytes);
            if repeats + count < total {
                current.repeats += count;
                break;
            }
            (current.row, current.repeats) = (row + 1, 0);
        }
        spans
    }

    fn output(&self, current: &Current, spans: &[(usize, Range<usize>)]) -> Result<RecordBatch> {
        let rows = spans.iter().flat_map(|(row, repeats)| std::iter::repeat_n(*row as u32, repeats.len()));
        let rows = UInt32Array::from(rows.collect::<Vec<_>>());
        let mut lists = current.lists.iter();
        let column = |(column, is_unnested): (&ArrayRef, &bool)| match is_unnested.then(|| lists.next()).flatten() {
            Some(lists) => items(lists, spans, rows.len()),
            None => Ok(take(column, &rows, None)?),
        };
        let columns = current.batch.columns().iter().zip(&self.is_unnested).map(column).collect::<Result<_>>()?;
        new_batch(&self.schema, columns, rows.len())
    }
}

/// NULL where a list is shorter than another of its row.
fn items(lists: &LargeListArray, spans: &[(usize, Range<usize>)], count: usize) -> Result<ArrayRef> {
    let first = spans.first().map_or(0, |(row, repeats)| items_of(lists, *row).start + repeats.start);
    let continues = |end: usize, (row, repeats): &(usize, Range<usize>)| {
        let items = items_of(lists, *row);
        (items.start + repeats.start == end && repeats.end <= items.len()).then_some(end + repeats.len())
    };
    if spans.iter().try_fold(first, continues).is_some() {
        return Ok(lists.values().slice(first, count));
    }
    let indices = spans.iter().flat_map(|(row, repeats)| {
        let items = items_of(lists, *row);
        repeats.clone().map(move |repeat| (repeat < items.len()).then_some((items.start + repeat) as u64))
    });
    Ok(take(lists.values(), &indices.collect::<UInt64Array>(), None)?)
}

impl BatchSource for Unnest {
    async fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        loop {
            if let Some(mut current) = self.current.take() {
                let spans = self.next_spans(&mut current);
                if !spans.is_empty() {
                    let output = self.output(&current, &spans)?;
                    self.current = Some(current);
                    return Ok(Some(output));
                }
            }
            let Some(batch) = self.input.try_next().await? else { return Ok(None) };
            let current = self.start(batch)?;
            match self.only_items(&current).filter(|items| items.len() <= MOST_WHOLE_BATCHES * self.batch_rows) {
                Some(items) => return new_batch(&self.schema, vec![items.clone()], items.len()).map(Some),
                None => self.current = Some(current),
            }
        }
    }
}
