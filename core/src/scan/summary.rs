//! Summaries, from which `count`, `min` and `max` are answered without reading rows.
//!
//! A row group becomes two rows: its least values with its counts, and its greatest with counts of zero. One whose
//! statistics are not exact is decoded, and each of its rows then counts for one. The same aggregates serve both.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, Int64Array, RecordBatch};
use arrow::compute::{cast, concat, is_not_null};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};

use super::request::ScanRequest;
use crate::error::Result;
use crate::format::FileTask;
use crate::format::parquet::{Bound, RowGroupStatistics};
use crate::runtime::new_batch;

/// One column of a summary.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    /// A column that rows are filtered or grouped by, so that they can be summed up only where all have one value.
    Key(usize),
    /// A column of which only the extremes matter.
    Bounds(usize),
    /// How many rows there are, or how many with a value in a column.
    Count(Option<usize>),
}

impl Part {
    pub fn column(self) -> Option<usize> {
        match self {
            Self::Key(column) | Self::Bounds(column) => Some(column),
            Self::Count(column) => column,
        }
    }

    pub(super) fn renumber(self, new: impl Fn(usize) -> usize) -> Self {
        match self {
            Self::Key(column) => Self::Key(new(column)),
            Self::Bounds(column) => Self::Bounds(new(column)),
            Self::Count(column) => Self::Count(column.map(new)),
        }
    }
}

pub(super) fn schema(table: &Schema, parts: &[Part]) -> SchemaRef {
    let field = |part: &Part| match part {
        Part::Key(column) | Part::Bounds(column) => table.field(*column).clone(),
        Part::Count(column) => {
            let mut name = format!("count({})", column.map_or("*", |column| table.field(column).name()));
            // Other tools name a column after the aggregate that made it.
            while table.fields().find(&name).is_some() || (column.is_some() && name == "count(*)") {
                name.push(if column.is_some() { '\'' } else { '_' });
            }
            Field::new(name, DataType::Int64, false)
        }
    };
    Arc::new(Schema::new(parts.iter().map(field).collect::<Vec<_>>()))
}

/// The summary of some row groups, if their statistics are exact.
pub(super) fn of_statistics(
    statistics: &RowGroupStatistics<'_>,
    parts: &[Part],
    schema: &SchemaRef,
) -> Option<RecordBatch> {
    let rows = statistics.rows();
    let nulls = |column| statistics.nulls(column).filter(|nulls| nulls.null_count() == 0);
    let bounds = |column| {
        let (min, max) = (statistics.bounds(column, Bound::Min)?, statistics.bounds(column, Bound::Max)?);
        let is_exact = |group: usize| match min.is_valid(group) && max.is_valid(group) {
            true => statistics.is_exact(column, group),
            false => nulls(column).is_some_and(|nulls| nulls.value(group) == rows.value(group)),
        };
        (0..rows.len()).all(is_exact).then(|| concat(&[&min, &max]).ok()).flatten()
    };
    let column = |part: &Part| match *part {
        Part::Key(column) => statistics.columns.constant(column)?.to_array_of_size(2 * rows.len()).ok(),
        Part::Bounds(column) => bounds(column),
        Part::Count(column) => {
            let mut counts = rows.values().to_vec();
            if let Some(column) = column {
                for (count, nulls) in counts.iter_mut().zip(nulls(column)?.values()) {
                    *count = count.checked_sub(*nulls)?;
                }
            }
            counts.resize(2 * rows.len(), 0);
            Some(Arc::new(Int64Array::from_iter_values(counts.into_iter().map(|count| count as i64))) as ArrayRef)
        }
    };
    new_batch(schema, parts.iter().map(column).collect::<Option<_>>()?, 2 * rows.len()).ok()
}

/// The summary of some files whose live rows are known, if it has only counts of rows and partition columns.
pub(super) fn of_tasks(request: &ScanRequest, tasks: &[FileTask]) -> Option<RecordBatch> {
    let ScanRequest { snapshot, output, .. } = request;
    let column = |part: &Part| match *part {
        Part::Key(column) | Part::Bounds(column) => snapshot.source.partition_values(output.columns[column], tasks),
        Part::Count(Some(_)) => None,
        Part::Count(None) => {
            let counts = tasks.iter().map(|task| i64::try_from(task.live_rows?).ok()).collect::<Option<Vec<_>>>()?;
            Some(Arc::new(Int64Array::from(counts)) as ArrayRef)
        }
    };
    let parts = output.parts.as_ref().filter(|_| !tasks.is_empty())?;
    new_batch(&output.schema, parts.iter().map(column).collect::<Option<_>>()?, tasks.len()).ok()
}

/// The summary of the whole table, if that is only a count of its rows, which its metadata has.
pub(super) fn of_table(ScanRequest { snapshot, output, read, .. }: &ScanRequest) -> Option<RecordBatch> {
    if output.parts.as_deref()? != [Part::Count(None)] || read.pruner.filter().is_some() {
        return None;
    }
    // A group without rows must not appear.
    let count = i64::try_from(snapshot.source.row_count()?).ok().filter(|count| *count > 0)?;
    new_batch(&output.schema, vec![Arc::new(Int64Array::from_value(count, 1))], 1).ok()
}

/// Decoded rows, in the form of a summary.
pub(super) fn of_rows(batch: &RecordBatch, parts: &[Part], schema: &SchemaRef) -> Result<RecordBatch> {
    let column = |part: &Part| match *part {
        Part::Key(column) | Part::Bounds(column) => Ok(Arc::clone(batch.column(column))),
        Part::Count(Some(column)) => Ok(cast(&is_not_null(batch.column(column))?, &DataType::Int64)?),
        Part::Count(None) => Ok(Arc::new(Int64Array::from_value(1, batch.num_rows())) as ArrayRef),
    };
    new_batch(schema, parts.iter().map(column).collect::<Result<_>>()?, batch.num_rows())
}
