//! Ranks, and running sums and extremes of exact numbers. They need only the row before, so a batch takes one pass.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Decimal128Array, Int64Array, RecordBatch, UInt64Array};
use arrow::compute::partition;
use arrow::datatypes::{DataType, Decimal128Type, Int64Type, SchemaRef};
use datafusion::execution::SendableRecordBatchStream;
use datafusion::logical_expr::{WindowFrameBound, WindowFrameUnits};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::window::WindowExpr;
use futures::TryStreamExt;

use super::functions::FunctionKind;
use crate::batch::concat;
use crate::error::Result;
use crate::exec::aggregate::digit_limit;
use crate::exec::{evaluate, new_batch};
use crate::kernels::numbers::overflow;
use crate::runtime::BatchSource;

/// Finds the rows whose keys differ from those of the row before, across batches.
#[derive(Clone)]
pub struct Changes {
    keys: Vec<PhysicalExprRef>,
    last: Option<Vec<ArrayRef>>,
}

impl Changes {
    pub fn of(keys: Vec<PhysicalExprRef>) -> Self {
        Self { keys, last: None }
    }

    /// The batch must have rows. The very first row counts as a change.
    pub fn within(&mut self, batch: &RecordBatch) -> Result<Vec<bool>> {
        let (keys, mut changes) = (evaluate(&self.keys, batch)?, vec![false; batch.num_rows()]);
        let row_of_keys = |row| keys.iter().map(|key| key.slice(row, 1)).collect::<Vec<_>>();
        let last = self.last.replace(row_of_keys(batch.num_rows() - 1));
        changes[0] = last.is_none();
        if !keys.is_empty() {
            partition(&keys)?.ranges().iter().skip(1).for_each(|range| changes[range.start] = true);
            if let Some(last) = last {
                let seam = last.into_iter().zip(row_of_keys(0)).map(|(last, first)| concat(&[last, first]));
                changes[0] = partition(&seam.collect::<Result<Vec<_>>>()?)?.len() > 1;
            }
        }
        Ok(changes)
    }
}

/// A function, with where it stands after the rows so far.
#[derive(Clone)]
pub enum Running {
    /// Without `peers` it is `row_number`.
    Rank {
        peers: Option<Changes>,
        is_dense: bool,
        rows: u64,
        rank: u64,
    },
    Total {
        argument: PhysicalExprRef,
        step: fn(i128, i128) -> Option<i128>,
        total: Option<i128>,
    },
}

impl Running {
    pub fn of(window: &dyn WindowExpr) -> Option<Self> {
        match FunctionKind::of(window).filter(|_| FunctionKind::is_drivable(window))? {
            FunctionKind::Standard(_, name @ ("row_number" | "rank" | "dense_rank")) => {
                let order = window.order_by().iter().map(|key| Arc::clone(&key.expr)).collect();
                let peers = (name != "row_number").then(|| Changes::of(order));
                Some(Self::Rank { peers, is_dense: name == "dense_rank", rows: 0, rank: 0 })
            }
            FunctionKind::Standard(..) => None,
            FunctionKind::Aggregate(aggregate) => {
                let frame = window.get_window_frame();
                let applies = (frame.units, &frame.end_bound)
                    == (WindowFrameUnits::Rows, &WindowFrameBound::CurrentRow)
                    && frame.start_bound.is_unbounded()
                    && !aggregate.is_distinct()
                    && matches!(aggregate.field().data_type(), DataType::Int64 | DataType::Decimal128(..));
                let step: fn(i128, i128) -> _ = match aggregate.fun().name() {
                    "sum" => i128::checked_add,
                    "min" => |least, value| Some(least.min(value)),
                    "max" => |greatest, value| Some(greatest.max(value)),
                    _ => return None,
                };
                Some(Self::Total { argument: window.expressions().pop().filter(|_| applies)?, step, total: None })
            }
        }
    }

    /// `starts` says which rows start a partition.
    fn advance(&mut self, batch: &RecordBatch, starts: &[bool], result: &DataType) -> Result<ArrayRef> {
        match self {
            Self::Rank { peers, is_dense, rows, rank } => {
                let changes =
                    peers.as_mut().map_or_else(|| Ok(vec![true; starts.len()]), |peers| peers.within(batch))?;
                Ok(Arc::new(UInt64Array::from_iter_values(starts.iter().zip(changes).map(|(starts, changes)| {
                    (*rows, *rank) = match (starts, changes) {
                        (true, _) => (1, 1),
                        (false, true) => (*rows + 1, 1 + if *is_dense { *rank } else { *rows }),
                        (false, false) => (*rows + 1, *rank),
                    };
                    *rank
                }))))
            }
            Self::Total { argument, step, total } => {
                let mut values = evaluate([&*argument], batch)?.swap_remove(0);
                if !matches!(values.data_type(), DataType::Decimal128(..)) {
                    values = arrow::compute::cast(&values, result)?;
                }
                let range = digit_limit::<i128>(result).map_or(i64::MIN.into()..=i64::MAX.into(), |it| 1 - it..=it - 1);
                let mut has_overflowed = false;
                let next = |(value, starts): (Option<i128>, &bool)| {
                    *total = match (total.filter(|_| !starts), value) {
                        (Some(before), Some(value)) => {
                            let after = step(before, value).filter(|after| range.contains(after));
                            has_overflowed |= after.is_none();
                            after
                        }
                        (before, value) => before.or(value),
                    };
                    *total
                };
                let totals: ArrayRef = match values.as_primitive_opt::<Int64Type>() {
                    Some(values) => {
                        let totals = values.iter().map(|value| value.map(i128::from)).zip(starts).map(next);
                        Arc::new(totals.map(|total| total.map(|total| total as i64)).collect::<Int64Array>())
                    }
                    None => {
                        let totals = values.as_primitive::<Decimal128Type>().iter().zip(starts).map(next);
                        Arc::new(totals.collect::<Decimal128Array>().with_data_type(result.clone()))
                    }
                };
                if has_overflowed { Err(overflow("a sum", result)) } else { Ok(totals) }
            }
        }
    }
}

pub struct Runner {
    pub input: SendableRecordBatchStream,
    pub schema: SchemaRef,
    pub partitions: Changes,
    pub functions: Vec<Running>,
}

impl BatchSource for Runner {
    async fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        let mut batches = (&mut self.input).try_filter(|batch| std::future::ready(batch.num_rows() > 0));
        let Some(batch) = batches.try_next().await? else { return Ok(None) };
        let (starts, mut columns) = (self.partitions.within(&batch)?, batch.columns().to_vec());
        for function in &mut self.functions {
            columns.push(function.advance(&batch, &starts, self.schema.field(columns.len()).data_type())?);
        }
        new_batch(&self.schema, columns, batch.num_rows()).map(Some)
    }
}
