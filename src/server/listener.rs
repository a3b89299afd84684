//! The HTTP port. With a certificate it takes both TLS and plain connections, so that probes need no certificate.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use axum::serve::Listener;
use futures::future::BoxFuture;
use futures::stream::{FuturesUnordered, StreamExt};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;
use tokio_util::either::Either;

use crate::protocol::http::Peer;

/// For a TLS handshake, and for the headers of each request.
pub(super) const HANDSHAKE_PATIENCE: Duration = Duration::from_secs(10);
/// The first byte of a TLS handshake. No HTTP request starts with it.
const HANDSHAKE_RECORD: u8 = 0x16;

type Connection = Either<TcpStream, Box<TlsStream<TcpStream>>>;

pub(super) struct HttpListener {
    socket: TcpListener,
    tls: Option<TlsAcceptor>,
    /// Side by side, so that a silent client delays nobody.
    handshakes: FuturesUnordered<BoxFuture<'static, Option<(Connection, Peer)>>>,
}

impl HttpListener {
    pub fn new(socket: TcpListener, tls: Option<TlsAcceptor>) -> Self {
        Self { socket, tls, handshakes: FuturesUnordered::new() }
    }

    pub async fn accept(&mut self) -> (Connection, Peer) {
        loop {
            tokio::select! {
                (stream, address) = Listener::accept(&mut self.socket) => {
                    let greeting = tokio::time::timeout(HANDSHAKE_PATIENCE, greet(stream, address, self.tls.clone()));
                    self.handshakes.push(Box::pin(async { greeting.await.ok()?.ok() }));
                }
                Some(done) = self.handshakes.next() => if let Some(done) = done {
                    return done;
                },
            }
        }
    }
}

async fn greet(stream: TcpStream, address: SocketAddr, tls: Option<TlsAcceptor>) -> io::Result<(Connection, Peer)> {
    stream.set_nodelay(true)?;
    let mut first = [0];
    stream.peek(&mut first).await?;
    let Some(tls) = tls.filter(|_| first == [HANDSHAKE_RECORD]) else {
        return Ok((Either::Left(stream), Peer::plain(address)));
    };
    let stream = tls.accept(stream).await?;
    let has_certificate = stream.get_ref().1.peer_certificates().is_some();
    Ok((Either::Right(Box::new(stream)), Peer { address, is_encrypted: true, has_certificate }))
}
