//! The server's log, and its spans for an OTLP collector.

use std::io::IsTerminal;
use std::time::Duration;

use opentelemetry::trace::TracerProvider;
use opentelemetry_otlp::tonic_types::transport::ClientTlsConfig;
use opentelemetry_otlp::{SpanExporter, WithExportConfig, WithTonicConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::SdkTracerProvider;
use tracing::Level;
use tracing_appender::non_blocking::{NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::filter::{Targets, filter_fn};
use tracing_subscriber::prelude::*;
use tracing_subscriber::{EnvFilter, fmt};

use super::Doing;
use alula_core::config::Config;
use alula_core::error::Result;

/// Past this, lines are dropped. A log that nobody reads must not stop the server.
const WAITING_LINES: usize = 8192;
const EXPORT_PATIENCE: Duration = Duration::from_secs(2);

/// Dropping it sends what is still waiting.
pub struct Telemetry {
    traces: Option<SdkTracerProvider>,
    _log: WorkerGuard,
}

impl Telemetry {
    /// Must be called within the I/O runtime, which then carries the exports.
    pub fn start(config: &Config) -> Result<Self> {
        let (writer, _log) =
            NonBlockingBuilder::default().buffered_lines_limit(WAITING_LINES).finish(std::io::stderr());
        let log = fmt::layer().with_target(false).with_writer(writer).log_internal_errors(false);
        let log = match config.logs_json {
            true => log.json().flatten_event(true).with_current_span(false).with_span_list(false).boxed(),
            false => log.with_ansi(std::io::stderr().is_terminal()).boxed(),
        };
        let level = EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new("warn,alula=info"));
        let traces = config.otlp_endpoint.as_deref().map(exporter).transpose()?;
        let log = log.with_filter(filter_fn(|metadata| metadata.is_event()));
        match &traces {
            // As a filter of all layers, it makes what the libraries would trace cost nothing.
            None => tracing_subscriber::registry().with(log).with(level).init(),
            Some(traces) => {
                let spans = tracing_opentelemetry::layer().with_tracer(traces.tracer("alula")).with_location(false);
                let spans = spans.with_threads(false).with_filter(Targets::new().with_target("alula", Level::INFO));
                tracing_subscriber::registry().with(log.with_filter(level)).with(spans).init();
            }
        }
        // A panic fails only its query. The default hook would write past the log's format and its buffer.
        std::panic::set_hook(Box::new(|panic| tracing::error!(panic = panic.to_string(), "a bug was met")));
        Ok(Self { traces, _log })
    }
}

fn exporter(endpoint: &str) -> Result<SdkTracerProvider> {
    let mut exporter = SpanExporter::builder().with_tonic().with_endpoint(endpoint);
    if endpoint.starts_with("https") {
        exporter = exporter.with_tls_config(ClientTlsConfig::new().with_native_roots());
    }
    let name = std::env::var("OTEL_SERVICE_NAME").unwrap_or_else(|_| "alula".to_owned());
    let traces = SdkTracerProvider::builder().with_resource(Resource::builder().with_service_name(name).build());
    Ok(traces.with_batch_exporter(exporter.build().doing("use --otlp-endpoint")?).build())
}

impl Drop for Telemetry {
    fn drop(&mut self) {
        if let Some(Err(error)) = self.traces.take().map(|traces| traces.shutdown_with_timeout(EXPORT_PATIENCE)) {
            tracing::warn!("the last spans were not exported: {error}");
        }
    }
}
