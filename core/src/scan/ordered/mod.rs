//! The ordered scan, for a table whose files are all sorted by the same key. It merges the files, so that a query needs
//! no sort by that key. If the table has a `version` column, it keeps only each key's newest row.
//!
//! ```sql
//! SELECT * FROM metrics ORDER BY host, ts    -- with sorted_by = ["host", "ts"]
//! ```
//!
//! It is chosen for every scan of a table that declares `sorted_by`, except one that is answered from footers.
//!
//! Each file is a `run`, decoded ahead by tasks of its own. `cutter` cuts the key space into ranges: statistics say
//! when a file joins in, and the keys decoded so far say where a range ends. Tasks `merge` the ranges in parallel,
//! comparing the integer `codes` of the keys, and their results leave in order.

mod codes;
mod cutter;
mod merge;
mod run;

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::SortOptions;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr::{PhysicalExprRef, PhysicalSortExpr};
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::metrics::Time;
use tokio::sync::mpsc;

use super::request::{Output, ScanRequest};
use crate::error::{Error, ErrorKind, Result};
use crate::kernels::equality::has_equal_forms;
use crate::runtime::{self, BatchSource, Task};
use crate::storage::DataFile;
use cutter::Cutter;
use merge::Merged;

/// The order of a sorted table. The sort-merge join asks for the same, so that it needs no sort over one.
pub const ASCENDING: SortOptions = SortOptions { descending: false, nulls_first: false };

/// In terms of a scan's wanted columns, of which those that it delivers come first.
#[derive(Debug)]
pub(super) struct Order {
    pub keys: Vec<usize>,
    pub version: Option<usize>,
}

impl Order {
    /// As far as the delivered columns show it. It ends at a float or an interval, whose order is not that of its bits.
    pub fn of(&self, output: &Output) -> Vec<PhysicalSortExpr> {
        let column = |key: &usize| {
            let field = output.schema.fields().get(*key)?;
            (!has_equal_forms(field.data_type())).then(|| Column::new(field.name(), *key))
        };
        self.keys.iter().map_while(column).map(|column| PhysicalSortExpr::new(Arc::new(column), ASCENDING)).collect()
    }

    /// Whether a filter may act before the merge. One on another column could drop a key's newest row, and an old
    /// one would come back to life.
    pub fn allows_early(&self, filter: &PhysicalExprRef) -> bool {
        let is_on_keys = collect_columns(filter).iter().all(|column| self.keys.contains(&column.index()));
        self.version.is_none() || (is_on_keys && !is_volatile(filter))
    }
}

fn out_of_order(file: &DataFile, what: &str) -> Error {
    ErrorKind::BadData
        .because(format!("{}: {what} not in the order that sorted_by declares (ascending, NULLs last)", file.url()))
}

pub(super) struct OrderedScan {
    start: Option<(Arc<ScanRequest>, Arc<Order>, Time)>,
    ranges: Option<(mpsc::Receiver<Task<Merged>>, Task<()>)>,
    ready: VecDeque<RecordBatch>,
    /// Holds the memory of what is ready.
    current: Option<Merged>,
}

impl OrderedScan {
    pub fn new(request: Arc<ScanRequest>, order: Arc<Order>, decoding: Time) -> Self {
        Self { start: Some((request, order, decoding)), ranges: None, ready: VecDeque::new(), current: None }
    }
}

impl BatchSource for OrderedScan {
    async fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        if let Some((request, order, decoding)) = self.start.take() {
            let (sender, ranges) = mpsc::channel(request.threads);
            let cut = async move {
                let mut cutter = Cutter::start(&request, &order, &decoding).await?;
                while let Ok(permit) = sender.reserve().await
                    && let Some(range) = cutter.next_range().await?
                {
                    permit.send(runtime::spawn(merge::merge(Arc::clone(&request), Arc::clone(&order), range)));
                }
                Ok(())
            };
            self.ranges = Some((ranges, runtime::spawn(cut)));
        }
        while self.ready.is_empty()
            && let Some((ranges, cutter)) = &mut self.ranges
        {
            self.current = None;
            match ranges.recv().await {
                Some(merging) => self.ready.extend(self.current.insert(merging.await?).batches.drain(..)),
                None => {
                    cutter.await?;
                    self.ranges = None;
                }
            }
        }
        Ok(self.ready.pop_front())
    }
}
