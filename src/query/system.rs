//! The `system` schema.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, UNIX_EPOCH};

use arrow::array::{ArrayRef, Float64Array, Int64Array, RecordBatch, StringArray, TimestampMicrosecondArray};
use async_trait::async_trait;
use datafusion::catalog::{MemTable, SchemaProvider, TableProvider};
use datafusion::error::Result;
use datafusion::execution::memory_pool::MemoryPool;

use super::{Query, Registry};

const QUERIES: &str = "queries";

pub(super) struct SystemTables(pub Arc<Registry>);

impl fmt::Debug for SystemTables {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("SystemTables")
    }
}

#[async_trait]
impl SchemaProvider for SystemTables {
    fn table_names(&self) -> Vec<String> {
        vec![QUERIES.to_owned()]
    }

    fn table_exist(&self, name: &str) -> bool {
        name == QUERIES
    }

    async fn table(&self, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        if !self.table_exist(name) {
            return Ok(None);
        }
        let batch = queries_table(&self.0.queries())?;
        Ok(Some(Arc::new(MemTable::try_new(batch.schema(), vec![vec![batch]])?)))
    }
}

fn queries_table(queries: &[Arc<Query>]) -> Result<RecordBatch> {
    let text = |value: fn(&Query) -> Option<&str>| -> ArrayRef {
        Arc::new(queries.iter().map(|query| value(query)).collect::<StringArray>())
    };
    let count = |value: fn(&Query) -> usize| -> ArrayRef {
        Arc::new(Int64Array::from_iter_values(queries.iter().map(|query| value(query) as i64)))
    };
    let milliseconds = |value: fn(&Query) -> Option<Duration>| -> ArrayRef {
        let times = queries.iter().map(|query| Some(value(query)?.as_micros() as f64 / 1000.0));
        Arc::new(times.collect::<Float64Array>())
    };
    let started =
        queries.iter().map(|query| query.started_at.duration_since(UNIX_EPOCH).unwrap_or_default().as_micros() as i64);
    let elapsed =
        |query: &Query| Some(query.verdict.get().map_or_else(|| query.began.elapsed(), |end| end.at - query.began));
    let columns = [
        ("id", text(|query| Some(&query.id))),
        ("sql", text(|query| Some(&query.sql))),
        ("state", text(|query| Some(query.state().name()))),
        ("reason", text(|query| Some(&query.failure()?.message))),
        ("started_at", Arc::new(TimestampMicrosecondArray::from_iter_values(started).with_timezone("UTC"))),
        ("elapsed_ms", milliseconds(elapsed)),
        ("rows", count(|query| query.rows.load(Ordering::Relaxed) as usize)),
        ("tasks", count(|query| query.scope.live_tasks())),
        ("memory_bytes", count(|query| query.memory.reserved())),
        ("peak_memory_bytes", count(|query| query.memory.peak())),
        ("spill_files", count(|query| query.spills.open_files())),
        ("longest_stretch_ms", milliseconds(|query| Some(query.scope.longest_stretch()))),
        ("stop_ms", milliseconds(|query| query.time_to_stop.get().copied())),
        ("release_ms", milliseconds(|query| query.time_to_release.get().copied())),
    ];
    Ok(RecordBatch::try_from_iter_with_nullable(columns.map(|(name, values)| (name, values, true)))?)
}
