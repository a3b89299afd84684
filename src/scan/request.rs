//! What one execution of a scan is to read, and what all its tasks share.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use arrow::datatypes::SchemaRef;
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::physical_plan::metrics::{Count, ExecutionPlanMetricsSet, MetricBuilder};
use parking_lot::Mutex;

use super::splits::AssignedSplits;
use super::summary::Part;
use crate::format::{Pruner, RowFilter};
use crate::runtime::Holding;
use crate::table::Snapshot;

const LOOKUP_ROW_GROUPS: usize = 4;

/// The columns that a scan reads and delivers.
#[derive(Clone, Debug)]
pub struct Output {
    /// The table's columns that are read, and their schema. Filters speak of these.
    pub columns: Vec<usize>,
    pub wanted: SchemaRef,
    /// Those of them that the decoder gives, and their schema.
    pub projection: Vec<usize>,
    pub decoded: SchemaRef,
    /// Present where the scan delivers a summary of the decoded columns, and not their rows.
    pub parts: Option<Vec<Part>>,
    pub schema: SchemaRef,
}

/// The wanted column by whose bounds row groups are taken, and whether the greatest come first.
pub(super) type Priority = (usize, bool);

pub struct ScanRequest {
    pub snapshot: Arc<Snapshot>,
    pub output: Arc<Output>,
    pub pruner: Pruner,
    pub filter: RowFilter,
    pub limit: Option<usize>,
    pub priority: Option<Priority>,
    pub batch_rows: usize,
    pub threads: usize,
    pub memory: MemoryReservation,
    pub counters: Counters,
    /// How many row groups have had the chance to fetch a page index from a bucket.
    pub index_chances: AtomicUsize,
    /// On a worker, until the scan takes it in place of a listing.
    pub assigned: Mutex<Option<AssignedSplits>>,
}

impl ScanRequest {
    /// A page index in a bucket costs a round trip, so until one has ruled something out, only a sample is fetched.
    pub fn should_fetch_page_index(&self) -> bool {
        let chances = self.index_chances.fetch_add(1, Relaxed);
        chances < 4 || chances.is_multiple_of(16) || self.counters.rows_pruned_by_page_index.value() > 0
    }

    /// Whether the scan has so far read little and ruled out much. Larger scans would only flush the page cache.
    pub fn is_lookup(&self) -> bool {
        let Counters {
            row_groups_read, row_groups_pruned, rows_pruned_by_page_index, rows_pruned_by_bloom_filter, ..
        } = &self.counters;
        let has_narrowed = row_groups_pruned.value() > row_groups_read.value()
            || rows_pruned_by_page_index.value() + rows_pruned_by_bloom_filter.value() > 0;
        has_narrowed && row_groups_read.value() <= LOOKUP_ROW_GROUPS
    }

    pub fn hold(&self) -> Holding {
        Holding::new(&self.snapshot.table.budget, self.memory.new_empty())
    }
}

pub(super) struct Counters {
    pub files: Count,
    pub files_pruned: Count,
    /// Of the column chunks and pages that were taken up, as they are stored.
    pub bytes_read: Count,
    pub row_groups_read: Count,
    pub row_groups_pruned: Count,
    pub row_groups_from_footers: Count,
    pub row_groups_split: Count,
    pub rows_pruned_by_bloom_filter: Count,
    pub rows_pruned_by_page_index: Count,
    pub rows_decoded: Count,
    pub rows_merged: Count,
}

impl Counters {
    pub fn new(metrics: &ExecutionPlanMetricsSet) -> Self {
        let counter = |name| MetricBuilder::new(metrics).global_counter(name);
        Self {
            files: counter("files"),
            files_pruned: counter("files_pruned"),
            bytes_read: counter("bytes_read"),
            row_groups_read: counter("row_groups_read"),
            row_groups_pruned: counter("row_groups_pruned"),
            row_groups_from_footers: counter("row_groups_from_footers"),
            row_groups_split: counter("row_groups_split"),
            rows_pruned_by_bloom_filter: counter("rows_pruned_by_bloom_filter"),
            rows_pruned_by_page_index: counter("rows_pruned_by_page_index"),
            rows_decoded: counter("rows_decoded"),
            rows_merged: counter("rows_merged"),
        }
    }
}
