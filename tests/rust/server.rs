//! The real server on port 0, in this process, with a store that tests control at `s3://test`.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use arrow_flight::flight_service_client::FlightServiceClient;
use arrow_flight::sql::{CommandStatementQuery, ProstMessageExt};
use arrow_flight::{FlightData, FlightDescriptor, FlightInfo};
use futures::TryStreamExt;
use prost::Message;
use tonic::transport::Channel;
use tonic::{Status, Streaming};

use super::store::TestStore;
use crate::cli::client::{Client, Login};
use crate::query::{Engine, Query};
use crate::server::{Listeners, Server, Shutdown};
use alula_core::config::{Config, Given};
use alula_core::error::Result;
use alula_core::table::Lake;

pub struct TestServer {
    pub url: String,
    pub store: Arc<TestStore>,
    pub engine: Arc<Engine>,
    pub shutdown: Shutdown,
}

impl TestServer {
    pub async fn start(flags: &[(&'static str, &str)]) -> Self {
        Self::start_as(Config::load, flags, Arc::default()).await
    }

    /// With two workers on the same store. They stop with the test's runtime.
    pub async fn with_workers(flags: &[(&'static str, &str)]) -> Self {
        let (store, mut addresses) = (Arc::<TestStore>::default(), Vec::new());
        for _ in 0..2 {
            let worker = Self::start_as(Config::load_for_worker, &[("allow", "s3://test")], Arc::clone(&store)).await;
            addresses.push(worker.url.replace("http://", ""));
        }
        Self::start_as(Config::load, &[flags, &[("workers", &addresses.join(","))]].concat(), store).await
    }

    async fn start_as(
        load: fn(&Given) -> Result<Config>,
        flags: &[(&'static str, &str)],
        store: Arc<TestStore>,
    ) -> Self {
        let addresses = [("listen", "127.0.0.1:0"), ("http", "127.0.0.1:0"), ("threads", "2")];
        let flags = addresses.iter().chain(flags).map(|(name, value)| (*name, value.to_string())).collect();
        let config = load(&Given { flags, working_dir: "/".into(), ..Given::default() }).unwrap();
        let lake = Arc::new(Lake::new(&config));
        lake.storage.stores.mount("test", store.clone());
        let (server, listeners) = (Server::new(&config, lake).await.unwrap(), Listeners::bind(&config).await.unwrap());
        let url = format!("http://{}", listeners.flight_address);
        let (engine, shutdown) = (Arc::clone(&server.engine), Shutdown::default());
        tokio::spawn(server.run(listeners, shutdown.clone()));
        Self { url, store, engine, shutdown }
    }

    pub async fn client(&self) -> Client {
        Client::connect(&self.url, Login::default()).await.unwrap()
    }

    /// Each row's values, joined by spaces.
    pub async fn rows(&self, sql: &str) -> Result<Vec<String>> {
        Ok(rows(&mut self.client().await, sql).await?.into_iter().map(|row| row.join(" ")).collect())
    }

    /// A connection of its own, for single calls.
    pub async fn flight(&self) -> FlightServiceClient<Channel> {
        FlightServiceClient::new(Channel::from_shared(self.url.clone()).unwrap().connect().await.unwrap())
    }

    pub async fn submit(&self, sql: &str) -> (FlightInfo, Arc<Query>) {
        let info = self.flight().await.get_flight_info(descriptor(sql)).await.unwrap().into_inner();
        let query = self.engine.registry().queries().into_iter().find(|query| query.id == info.app_metadata).unwrap();
        (info, query)
    }

    pub async fn fetch(&self, info: &FlightInfo) -> Result<Streaming<FlightData>, Status> {
        Ok(self.flight().await.do_get(info.endpoint[0].ticket.clone().unwrap()).await?.into_inner())
    }
}

pub fn descriptor(sql: &str) -> FlightDescriptor {
    FlightDescriptor::new_cmd(
        CommandStatementQuery { query: sql.into(), transaction_id: None }.as_any().encode_to_vec(),
    )
}

pub async fn rows(client: &mut Client, sql: &str) -> Result<Vec<Vec<String>>> {
    let Some(rows) = client.execute(sql).await? else {
        return Ok(Vec::new());
    };
    Ok(as_text(&rows.batches.try_collect::<Vec<_>>().await.map_err(crate::cli::client::broken_result)?))
}

pub fn as_text(batches: &[RecordBatch]) -> Vec<Vec<String>> {
    let options = FormatOptions::new().with_null("NULL");
    let mut rows = Vec::new();
    for batch in batches {
        let columns: Vec<_> = batch.columns().iter().map(|c| ArrayFormatter::try_new(c, &options).unwrap()).collect();
        rows.extend((0..batch.num_rows()).map(|row| columns.iter().map(|c| c.value(row).to_string()).collect()));
    }
    rows
}

/// Reads a stream to its end, and returns the error that it must end in.
pub async fn error_of(mut stream: Streaming<FlightData>) -> Status {
    loop {
        match stream.message().await {
            Ok(Some(_)) => {}
            Ok(None) => panic!("the stream ended cleanly"),
            Err(status) => return status,
        }
    }
}

/// Waits until a stopped query holds nothing. Tokio drops the output of a task that has just ended a moment after the
/// task has left its scope, so one look could come too early. A leak stays, and fails.
pub async fn until_released<const N: usize>(held: impl Fn() -> [usize; N]) {
    let began = std::time::Instant::now();
    while held() != [0; N] {
        assert!(began.elapsed().as_secs() < 60, "the query still holds {:?}", held());
        tokio::task::yield_now().await;
    }
}
