//! The HTTP routes: health checks and metrics, which are open to all, and the web page with its API, which are not.
//!
//! `metrics` renders the metrics for Prometheus. `gate` authenticates the page's requests and keeps other sites out.
//! `api` answers the page's questions about queries and tables, and `preview` runs its SQL. The page's own files are in
//! `page/`.

mod api;
mod gate;
mod metrics;
mod preview;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::{DefaultBodyLimit, Request, State};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::middleware::{from_fn_with_state, map_request};
use axum::response::Html;
use axum::routing::{get, post};
use futures::StreamExt;

use crate::auth::Authenticator;
use crate::query::Engine;
use crate::session::Sessions;
use alula_core::config::Config;

/// The largest statement, with room for JSON's escapes.
const MAX_BODY_BYTES: usize = 4 << 20;
const BODY_PATIENCE: Duration = Duration::from_secs(30);

const ASSETS: [(&str, &str, &str); 6] = [
    ("/style.css", "text/css", include_str!("page/style.css")),
    ("/app.js", "text/javascript", include_str!("page/app.js")),
    ("/base.js", "text/javascript", include_str!("page/base.js")),
    ("/queries.js", "text/javascript", include_str!("page/queries.js")),
    ("/editor.js", "text/javascript", include_str!("page/editor.js")),
    ("/icon.svg", "image/svg+xml", include_str!("page/icon.svg")),
];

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
    config: Config,
}

pub fn routes(
    engine: Arc<Engine>,
    authenticator: Arc<Authenticator>,
    sessions: Arc<Sessions>,
    config: &Config,
) -> Router {
    let site = Arc::new(Site { engine, authenticator, sessions, config: config.clone() });
    let api = Router::new()
        .route("/api/overview", get(api::overview))
        .route("/api/queries/{id}", get(api::query))
        .route("/api/queries/{id}/cancel", post(api::cancel))
        .route("/api/tables", get(api::tables))
        .route("/api/columns", post(api::columns))
        .route("/api/sql", post(preview::run))
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .layer(map_request(async |request: Request| request.map(with_deadline)))
        .route_layer(from_fn_with_state(Arc::clone(&site), gate::admit));
    let with_asset = |router: Router<_>, (path, kind, text): (&str, &'static str, &'static str)| {
        router.route(path, get(async move || ([(CONTENT_TYPE, kind)], text)))
    };
    let page = Router::new().route("/", get(async || Html(include_str!("page/index.html"))));
    let page = page.route_layer(from_fn_with_state(Arc::clone(&site), gate::mark_login));
    let page = ASSETS.into_iter().fold(api.merge(page), with_asset);
    let page = page.route_layer(from_fn_with_state(Arc::clone(&site), gate::check_connection));
    (if config.is_worker { Router::new() } else { page })
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(ready))
        .route("/metrics", get(async |State(site): State<Arc<Site>>| metrics::render(&site)))
        .with_state(site)
}

/// A body that is not whole in time ends there, and so is no JSON.
fn with_deadline(body: Body) -> Body {
    Body::from_stream(body.into_data_stream().take_until(tokio::time::sleep(BODY_PATIENCE)))
}

/// Tables open lazily, so a server is ready as soon as it listens.
async fn ready(State(site): State<Arc<Site>>) -> (StatusCode, &'static str) {
    if site.engine.is_ready() { (StatusCode::OK, "ok\n") } else { (StatusCode::SERVICE_UNAVAILABLE, "shutting down\n") }
}
