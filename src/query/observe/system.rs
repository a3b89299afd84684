//! The `system` schema.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use arrow::array::{ArrayRef, Float64Array, Int64Array, RecordBatch, StringArray, TimestampMicrosecondArray};
use async_trait::async_trait;
use datafusion::catalog::{MemTable, SchemaProvider, TableProvider};
use datafusion::error::Result;

use super::report::Report;
use crate::cluster::{Member, Members};
use crate::query::caller::Caller;
use crate::query::registry::Registry;
use alula_core::messages::WorkerStatus;

const QUERIES: &str = "queries";
const WORKERS: &str = "workers";

/// As one query's user may see them.
pub struct SystemTables {
    pub registry: Arc<Registry>,
    pub caller: Arc<Caller>,
    pub workers: Arc<Members>,
    pub was_read: AtomicBool,
}

impl fmt::Debug for SystemTables {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("SystemTables")
    }
}

#[async_trait]
impl SchemaProvider for SystemTables {
    fn table_names(&self) -> Vec<String> {
        vec![QUERIES.to_owned(), WORKERS.to_owned()]
    }

    fn table_exist(&self, name: &str) -> bool {
        name == QUERIES || name == WORKERS
    }

    async fn table(&self, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        if !self.table_exist(name) {
            return Ok(None);
        }
        self.was_read.store(true, Relaxed);
        let batch = if name == WORKERS {
            workers_table(&self.workers.all().await)?
        } else {
            let queries = self.registry.queries_for(&self.caller);
            queries_table(&queries.iter().map(|query| query.report()).collect::<Vec<_>>())?
        };
        Ok(Some(Arc::new(MemTable::try_new(batch.schema(), vec![vec![batch]])?)))
    }
}

/// New columns go last, for programs that read them by position.
fn queries_table(queries: &[Report<'_>]) -> Result<RecordBatch> {
    let text = |value: for<'a> fn(&'a Report<'_>) -> Option<&'a str>| -> ArrayRef {
        Arc::new(queries.iter().map(value).collect::<StringArray>())
    };
    let count = |value: fn(&Report<'_>) -> usize| -> ArrayRef {
        Arc::new(Int64Array::from_iter_values(queries.iter().map(|query| value(query) as i64)))
    };
    let number = |value: fn(&Report<'_>) -> Option<f64>| -> ArrayRef {
        Arc::new(queries.iter().map(value).collect::<Float64Array>())
    };
    let instant = |value: fn(&Report<'_>) -> Option<i64>| -> ArrayRef {
        Arc::new(queries.iter().map(value).collect::<TimestampMicrosecondArray>().with_timezone("UTC"))
    };
    let columns = [
        ("id", text(|query| Some(query.id))),
        ("sql", text(|query| Some(query.sql))),
        ("state", text(|query| Some(query.state))),
        ("reason", text(|query| query.reason)),
        ("started_at", instant(|query| Some(query.started_at))),
        ("elapsed_ms", number(|query| Some(query.elapsed_ms))),
        ("rows", count(|query| query.rows)),
        ("tasks", count(|query| query.tasks)),
        ("memory_bytes", count(|query| query.memory_bytes)),
        ("peak_memory_bytes", count(|query| query.peak_memory_bytes)),
        ("spill_files", count(|query| query.spill_files)),
        ("longest_stretch_ms", number(|query| Some(query.longest_stretch_ms))),
        ("stop_ms", number(|query| query.stop_ms)),
        ("release_ms", number(|query| query.release_ms)),
        ("user", text(|query| Some(query.user))),
        ("client", text(|query| query.client.as_deref())),
        ("client_agent", text(|query| Some(query.client_agent))),
        ("ended_at", instant(|query| query.ended_at)),
        ("queued_ms", number(|query| Some(query.queued_ms))),
        ("progress", number(|query| Some(query.progress))),
        ("files_read", count(|query| query.read.files_read)),
        ("files_pruned", count(|query| query.read.files_pruned)),
        ("row_groups_read", count(|query| query.read.row_groups_read)),
        ("row_groups_pruned", count(|query| query.read.row_groups_pruned)),
        ("bytes_read", count(|query| query.read.bytes_read)),
        ("spilled_bytes", count(|query| query.spilled_bytes)),
    ];
    Ok(RecordBatch::try_from_iter_with_nullable(columns.map(|(name, values)| (name, values, true)))?)
}

fn workers_table(workers: &[Member]) -> Result<RecordBatch> {
    let text = |value: fn(&Member) -> Option<&str>| -> ArrayRef {
        Arc::new(workers.iter().map(value).collect::<StringArray>())
    };
    let count = |value: fn(&WorkerStatus) -> Option<u64>| -> ArrayRef {
        let of = |worker: &Member| value(worker.status.as_ref().ok()?).map(|count| count as i64);
        Arc::new(workers.iter().map(of).collect::<Int64Array>())
    };
    let columns = [
        ("address", text(|worker| Some(&worker.peer.address))),
        ("state", text(|worker| Some(worker.state()))),
        ("reason", text(|worker| worker.status.as_ref().err().map(|why| why.message.as_str()))),
        ("threads", count(|status| Some(status.threads.into()))),
        ("queries", count(|status| Some(status.queries.into()))),
        ("memory_bytes", count(|status| Some(status.memory_bytes))),
        ("memory_limit_bytes", count(|status| status.memory_limit)),
    ];
    Ok(RecordBatch::try_from_iter_with_nullable(columns.map(|(name, values)| (name, values, true)))?)
}
