//! What one execution of a scan is to read, and what all its tasks share.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use parking_lot::Mutex;

use super::summary::Part;
use crate::format::parquet::ReadRequest;
use crate::table::{AssignedSplits, Snapshot};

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
    pub read: Arc<ReadRequest>,
    pub limit: Option<usize>,
    pub priority: Option<Priority>,
    pub threads: usize,
    /// On a worker, until the scan takes it in place of a listing.
    pub assigned: Mutex<Option<AssignedSplits>>,
}
