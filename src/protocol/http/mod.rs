//! The HTTP routes: health checks and metrics, which are open to all, and `/v1/sql` and the web page, which are not.
//!
//! `metrics` renders the metrics for Prometheus. `gate` authenticates the other requests and keeps other sites out.
//! `sql` answers `POST /v1/sql`, with the bytes that `encode` makes and `results` streams.
//!
//! The page's own files are in `page/`. `api` answers its questions about queries and tables, `preview` runs its SQL,
//! and `download` saves a whole result.

mod api;
mod download;
mod encode;
mod gate;
mod metrics;
mod preview;
mod results;
mod sql;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::{DefaultBodyLimit, Request, State};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::middleware::{Next, from_fn, from_fn_with_state};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::{get, post};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use tokio::time::timeout;

use crate::auth::Authenticator;
use crate::query::Engine;
use crate::session::Sessions;
use crate::sql::MAX_STATEMENT_BYTES;
use alula_core::config::Config;

/// The largest statement, with room for JSON's escapes.
const MAX_BODY_BYTES: usize = 4 << 20;
const BODY_PATIENCE: Duration = Duration::from_secs(30);

const SQL_ROUTE: &str = "/v1/sql";
/// On `/healthz`, as `SCHEME:PORT`, for a client that has come to the wrong port.
pub const FLIGHT_PORT_HEADER: &str = "x-alula-flight-sql";

/// The path, the content type and the text of each file in `page/` but for `index.html`.
const ASSETS: &[(&str, &str, &str)] = &include!(concat!(env!("OUT_DIR"), "/page_assets.rs"));

/// The other end of a connection.
#[derive(Clone, Copy, Debug)]
pub struct Peer {
    pub address: SocketAddr,
    pub is_encrypted: bool,
    /// It was signed by one of `--tls-client-ca`.
    pub has_certificate: bool,
}

impl Peer {
    pub fn plain(address: SocketAddr) -> Self {
        Self { address, is_encrypted: false, has_certificate: false }
    }
}

struct Site {
    engine: Arc<Engine>,
    authenticator: Arc<Authenticator>,
    sessions: Arc<Sessions>,
    downloads: download::Downloads,
    config: Config,
}

pub fn routes(
    engine: Arc<Engine>,
    authenticator: Arc<Authenticator>,
    sessions: Arc<Sessions>,
    config: &Config,
    flight_port: u16,
) -> Router {
    let site =
        Arc::new(Site { engine, authenticator, sessions, downloads: Default::default(), config: config.clone() });
    let api = Router::new()
        .route("/api/overview", get(api::overview))
        .route("/api/queries/{id}", get(api::query))
        .route("/api/queries/{id}/cancel", post(api::cancel))
        .route("/api/tables", get(api::tables))
        .route("/api/columns", post(api::columns))
        .route("/api/sql", post(preview::run))
        .route("/api/downloads", post(download::prepare))
        .route("/api/functions", get(api::functions))
        .route("/api/logout", post(api::log_out))
        .route_layer(from_fn(with_whole_body))
        .route_layer(from_fn_with_state(Arc::clone(&site), gate::admit_page))
        .route("/api/downloads/{ticket}", get(download::fetch));
    let sql = post(sql::run).route_layer(from_fn(with_whole_body));
    let api = api.route(SQL_ROUTE, sql.route_layer(from_fn_with_state(Arc::clone(&site), gate::admit_program)));
    let api = api.layer(DefaultBodyLimit::disable());
    let with_asset = |router: Router<_>, (path, kind, text): (&str, &'static str, &'static str)| {
        router.route(path, get(async move || ([(CONTENT_TYPE, kind)], text)))
    };
    let page = Router::new().route("/", get(async || Html(include_str!("page/index.html"))));
    let page = page.route_layer(from_fn_with_state(Arc::clone(&site), gate::mark_login));
    let page = ASSETS.iter().copied().fold(api.merge(page), with_asset);
    let page = page.route_layer(from_fn_with_state(Arc::clone(&site), gate::check_connection));
    let flight = format!("{}:{flight_port}", if config.tls.is_some() { "grpc+tls" } else { "grpc" });
    (if config.is_worker { Router::new() } else { page })
        .route("/healthz", get(async move || ([(FLIGHT_PORT_HEADER, flight)], "ok\n")))
        .route("/readyz", get(ready))
        .route("/metrics", get(async |State(site): State<Arc<Site>>| metrics::render(&site)))
        .with_state(site)
}

/// The start of a statement may be another statement, so a body is taken whole or not at all.
async fn with_whole_body(request: Request, next: Next) -> Response {
    let (head, body) = request.into_parts();
    let refusal = match timeout(BODY_PATIENCE, Limited::new(body, MAX_BODY_BYTES).collect()).await {
        Ok(Ok(whole)) => return next.run(Request::from_parts(head, whole.to_bytes().into())).await,
        Ok(Err(error)) if error.is::<LengthLimitError>() => (
            StatusCode::PAYLOAD_TOO_LARGE,
            format!("the body is too large; a statement may have {MAX_STATEMENT_BYTES} bytes\n"),
        ),
        Ok(Err(error)) => (StatusCode::BAD_REQUEST, format!("the body broke off: {error}\n")),
        Err(_) => {
            (StatusCode::REQUEST_TIMEOUT, format!("the body did not arrive within {} s\n", BODY_PATIENCE.as_secs()))
        }
    };
    refusal.into_response()
}

/// Tables open lazily, so a server is ready as soon as it listens.
async fn ready(State(site): State<Arc<Site>>) -> (StatusCode, &'static str) {
    if site.engine.is_ready() { (StatusCode::OK, "ok\n") } else { (StatusCode::SERVICE_UNAVAILABLE, "shutting down\n") }
}
