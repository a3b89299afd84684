//! Start-up, listeners and shutdown.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use tonic::transport::server::TcpIncoming;

use crate::config::Config;
use crate::error::{Error, ErrorKind, Result};
use crate::lake::Lake;
use crate::query::Engine;

/// After its queries have stopped, a client has this long to read why.
const FAREWELL: Duration = Duration::from_secs(1);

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
    keep_alive: Duration,
}

impl Server {
    /// Checks the tables' definitions, and lists nothing. Must be called on the I/O runtime.
    pub async fn new(config: &Config, lake: Arc<Lake>) -> Result<Self> {
        let engine = Arc::new(Engine::start(config, lake)?);
        engine.catalog.load().await?;
        Ok(Self { engine, keep_alive: config.keep_alive })
    }

    /// Serves until `shutdown` is cancelled, and then cancels every query.
    pub async fn run(self, listeners: Listeners, shutdown: CancellationToken) -> Result<()> {
        let broken =
            |error: &dyn std::fmt::Display| ErrorKind::Unavailable.because(format!("the listener failed: {error}"));
        let flight = tonic::transport::Server::builder()
            // Only a ping finds a peer that vanished without closing its connection.
            .http2_keepalive_interval(Some(self.keep_alive))
            .http2_keepalive_timeout(Some(self.keep_alive))
            .initial_stream_window_size(4 << 20)
            .initial_connection_window_size(16 << 20)
            .add_routes(crate::flight::routes(Arc::clone(&self.engine))?)
            .serve_with_incoming_shutdown(
                TcpIncoming::from(listeners.flight).with_nodelay(Some(true)),
                shutdown.cancelled(),
            );
        let http = axum::serve(listeners.http, crate::http::routes(Arc::clone(&self.engine)))
            .with_graceful_shutdown(shutdown.clone().cancelled_owned());
        let serve = async {
            tokio::try_join!(async { flight.await.map_err(|error| broken(&error)) }, async {
                http.await.map_err(|error| broken(&error))
            })
        };
        let outlast_clients = async {
            shutdown.cancelled().await;
            self.engine.shut_down().await;
            tokio::time::sleep(FAREWELL).await;
        };
        let served = tokio::select! {
            served = serve => served.map(drop),
            () = outlast_clients => Ok(()),
        };
        self.engine.shut_down().await;
        served
    }
}
