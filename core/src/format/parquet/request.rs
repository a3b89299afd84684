//! What a scan asks of each Parquet file that it reads, and the counters of what was read and skipped.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use arrow::datatypes::SchemaRef;
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::physical_plan::metrics::{Count, ExecutionPlanMetricsSet, MetricBuilder};

use super::reader::ParquetReader;
use crate::format::{Pruner, RowFilter};
use crate::runtime::{Holding, ScanBudget};

const LOOKUP_ROW_GROUPS: usize = 4;

pub struct ReadRequest {
    pub reader: Arc<ParquetReader>,
    /// The wanted columns that the decoder gives, and their schema. It reads the others only for the filter.
    pub projection: Vec<usize>,
    pub decoded: SchemaRef,
    pub pruner: Pruner,
    pub filter: RowFilter,
    pub batch_rows: usize,
    pub budget: Arc<ScanBudget>,
    pub memory: MemoryReservation,
    pub counters: Counters,
    /// How many row groups have had the chance to fetch a page index from a bucket.
    pub index_chances: AtomicUsize,
}

impl ReadRequest {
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
        Holding::new(&self.budget, self.memory.new_empty())
    }
}

pub struct Counters {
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
    /// The bad rows of CSV or JSON that `ignore_errors` has let pass.
    pub rows_skipped: Count,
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
            rows_skipped: counter("rows_skipped"),
        }
    }
}
