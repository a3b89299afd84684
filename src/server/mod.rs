//! The server process: start-up, listeners and shutdown.
//!
//! This file builds the engine and the services, serves the gRPC port, and shuts down gracefully. `tls` loads the
//! certificates. `listener` accepts the connections of the HTTP port, and `http` serves them. `cork` joins HTTP/2
//! frames into fewer writes.

mod cork;
mod http;
mod listener;
mod tls;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use tonic::service::Routes;
use tonic::transport::server::TcpIncoming;
use tonic_health::ServingStatus;

use crate::auth::Authenticator;
use crate::protocol::{flight, peer};
use crate::query::Engine;
use crate::session::Sessions;
use alula_core::config::Config;
use alula_core::error::{Error, ErrorKind, Result};
use alula_core::table::Lake;
use cork::Corked;
use listener::HttpListener;
use tls::Tls;

/// After its queries were cancelled, a client has this long to read why.
const FAREWELL: Duration = Duration::from_secs(1);

/// A call into a library that cannot be interrupted does not hold up the exit for longer.
const LAST_WAIT: Duration = Duration::from_millis(100);

/// The names under which the gRPC health service knows the server.
const HEALTH_NAMES: [&str; 2] = ["", "arrow.flight.protocol.FlightService"];

#[derive(Clone)]
pub struct Shutdown {
    /// Takes no new statements, and gives the others `--shutdown-grace`.
    pub drain: CancellationToken,
    /// Cancels them now. It implies the other.
    pub stop: CancellationToken,
}

impl Default for Shutdown {
    fn default() -> Self {
        let stop = CancellationToken::new();
        Self { drain: stop.child_token(), stop }
    }
}

pub struct Listeners {
    flight: TcpListener,
    http: TcpListener,
    pub flight_address: SocketAddr,
    pub http_address: SocketAddr,
}

impl Listeners {
    pub async fn bind(config: &Config) -> Result<Self> {
        let (flight, flight_address) = bind(config.listen, "--listen").await?;
        let (http, http_address) = bind(config.http, "--http").await?;
        Ok(Self { flight, http, flight_address, http_address })
    }
}

async fn bind(address: SocketAddr, flag: &str) -> Result<(TcpListener, SocketAddr)> {
    let refuse =
        |error| Error::invalid(format!("cannot listen on {address}: {error}; choose another address with {flag}"));
    let listener = TcpListener::bind(address).await.map_err(refuse)?;
    let bound = listener.local_addr().map_err(refuse)?;
    Ok((listener, bound))
}

pub struct Server {
    pub engine: Arc<Engine>,
    config: Config,
    tls: Option<Tls>,
}

impl Server {
    /// Checks the certificates and the tables' definitions, and lists nothing. Must be called on the I/O runtime.
    pub async fn new(config: &Config, lake: Arc<Lake>) -> Result<Self> {
        let tls = config.tls.as_ref().map(Tls::load).transpose()?;
        let engine = Arc::new(Engine::start(config, lake)?);
        engine.catalog.load().await?;
        Ok(Self { engine, config: config.clone(), tls })
    }

    fn grpc_routes(&self, authenticator: &Arc<Authenticator>, sessions: &Arc<Sessions>) -> Result<Routes> {
        let Self { engine, config, .. } = self;
        let own = match config.is_worker {
            true => Routes::default().into_axum_router().merge(peer::worker_routes(engine, config)),
            false => {
                flight::routes(Arc::clone(engine), Arc::clone(authenticator), Arc::clone(sessions))?.into_axum_router()
            }
        };
        let has_replicas = !config.is_worker && config.cluster_secret.is_some();
        Ok(if has_replicas { own.merge(peer::server_routes(engine)) } else { own }.into())
    }

    /// Serves Flight SQL to one client in this process, for as long as that runs.
    pub async fn serve_pipe(self, pipe: tokio::io::DuplexStream) -> Result<()> {
        let authenticator = Arc::new(Authenticator::new(&self.config));
        let sessions = Arc::new(Sessions::new(Arc::clone(&self.engine), &self.config));
        let only_connection = stream::iter([Ok::<_, std::io::Error>(pipe)]).chain(stream::pending());
        let flight = tonic::transport::Server::builder().add_routes(self.grpc_routes(&authenticator, &sessions)?);
        flight.serve_with_incoming(only_connection).await.map_err(|error| Error::internal(error.to_string()))
    }

    /// Serves until `shutdown`. Every query is cancelled when it returns.
    pub async fn run(self, listeners: Listeners, shutdown: Shutdown) -> Result<()> {
        let Self { engine, config, tls } = &self;
        let broken =
            |error: &dyn std::fmt::Display| ErrorKind::Unavailable.because(format!("the listener failed: {error}"));
        let authenticator = Arc::new(Authenticator::new(config));
        let sessions = Arc::new(Sessions::new(Arc::clone(engine), config));
        let closing = CancellationToken::new();
        let (health, health_service) = tonic_health::server::health_reporter();
        let report = async |status| {
            for name in HEALTH_NAMES {
                health.set_service_status(name, status).await;
            }
        };
        report(ServingStatus::Serving).await;

        let mut flight = tonic::transport::Server::builder();
        if let Some(tls) = tls {
            flight = flight.tls_config(tls.flight.clone()).map_err(|error| broken(&error))?;
        }
        engine.shared.replicas.advertise(config, listeners.flight_address).await;
        let flight = flight
            // A cancel resets many streams at once, and the connection also carries other queries.
            .http2_max_pending_accept_reset_streams(config.is_worker.then_some(usize::MAX))
            // Only a ping finds a peer that vanished without closing its connection.
            .http2_keepalive_interval(Some(config.keep_alive))
            .http2_keepalive_timeout(Some(config.keep_alive))
            .initial_stream_window_size(4 << 20)
            .initial_connection_window_size(16 << 20)
            .add_routes(self.grpc_routes(&authenticator, &sessions)?.add_service(health_service))
            .serve_with_incoming_shutdown(
                TcpIncoming::from(listeners.flight).with_nodelay(Some(true)).map_ok(Corked::new),
                closing.cancelled(),
            );
        let http = http::serve(
            HttpListener::new(listeners.http, tls.as_ref().map(|tls| tls.http.clone())),
            crate::protocol::http::routes(
                Arc::clone(engine),
                authenticator,
                sessions,
                config,
                listeners.flight_address.port(),
            ),
        );
        let wind_down = async {
            shutdown.drain.cancelled().await;
            let drained = engine.drain();
            report(ServingStatus::NotServing).await;
            let finish = async {
                drained.await;
                // The listener now waits for clients that have the end of a result yet to read.
                closing.cancel();
                std::future::pending::<()>().await
            };
            shutdown.stop.run_until_cancelled(tokio::time::timeout(config.shutdown_grace, finish)).await;
            let farewell = async {
                engine.shut_down().await;
                closing.cancel();
                std::future::pending::<()>().await
            };
            let _ = tokio::time::timeout(FAREWELL, farewell).await;
        };
        let served = tokio::select! {
            served = flight => served.map_err(|error| broken(&error)),
            never = http => match never {},
            () = wind_down => Ok(()),
        };
        let _ = tokio::time::timeout(LAST_WAIT, engine.shut_down()).await;
        served
    }
}
