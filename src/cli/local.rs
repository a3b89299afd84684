//! `alula sql --local`: the engine runs in the command's own process, and reads and writes whatever its user can.

use std::sync::Arc;

use hyper_util::rt::TokioIo;
use tonic::transport::Endpoint;

use super::Doing;
use super::client::Client;
use crate::server::Server;
use alula_core::config::{Config, Given};
use alula_core::error::Result;
use alula_core::table::Lake;

const PIPE_BYTES: usize = 1 << 20;

/// The client and the engine talk through a pipe in memory. On a port, other users could read this one's files.
pub async fn start() -> Result<Client> {
    let working_dir = std::env::current_dir().doing("find the working folder")?;
    let given = Given { flags: Vec::new(), variables: Default::default(), working_dir };
    let config = Config { allows_all: true, ..Config::load(&given)? };
    // Without it, only a scan of very many files fails.
    let _ = rlimit::increase_nofile_limit(u64::MAX);
    let server = Server::new(&config, Arc::new(Lake::new(&config))).await?;
    let (ours, theirs) = tokio::io::duplex(PIPE_BYTES);
    tokio::spawn(server.serve_pipe(theirs));
    let mut pipe = Some(TokioIo::new(ours));
    let connect = tower::service_fn(move |_| std::future::ready(pipe.take().ok_or("the engine has stopped")));
    let channel = Endpoint::from_static("http://local").connect_with_connector(connect).await;
    Ok(Client::over(channel.doing("start the engine")?, None))
}
