//! Health checks and metrics.

use std::fmt::Write;
use std::sync::Arc;

use axum::Router;
use axum::routing::get;
use datafusion::execution::memory_pool::MemoryPool;

use crate::query::{Engine, State};

/// Tables open lazily, so a server that listens is also ready.
pub fn routes(engine: Arc<Engine>) -> Router {
    Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(async || "ok\n"))
        .route("/metrics", get(async move || metrics(&engine)))
}

/// Prometheus's text format.
fn metrics(Engine { registry, row_memory, .. }: &Engine) -> String {
    let queries = registry.queries();
    let gauges = [
        (
            "queries_live",
            "Queries that are queued or running",
            queries.iter().filter(|query| !query.state().is_final()).count(),
        ),
        ("query_tasks", "Tasks of all queries", queries.iter().map(|query| query.scope.live_tasks()).sum()),
        (
            "query_memory_bytes",
            "Memory reserved by all queries",
            queries.iter().map(|query| query.memory.reserved()).sum(),
        ),
        ("session_table_bytes", "Memory held by all sessions' tables", row_memory.used()),
    ];
    let mut text = String::new();
    // Writing to a string cannot fail.
    for (name, help, value) in gauges {
        let _ = writeln!(text, "# HELP alula_{name} {help}\n# TYPE alula_{name} gauge\nalula_{name} {value}");
    }
    text.push_str("# HELP alula_queries_total Queries that have ended\n# TYPE alula_queries_total counter\n");
    for state in [State::Finished, State::Failed, State::Cancelled] {
        let _ = writeln!(text, "alula_queries_total{{state=\"{}\"}} {}", state.name(), registry.total(state));
    }
    text
}
