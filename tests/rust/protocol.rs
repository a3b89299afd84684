//! Single Flight calls, where a driver would hide what happens.

use arrow_flight::sql::{CommandPreparedStatementQuery, ProstMessageExt};
use arrow_flight::{Action, FlightDescriptor, Ticket};
use futures::StreamExt;
use prost::Message;
use rand::prelude::*;
use tonic::Code;

use super::server::{TestServer, descriptor, error_of};
use crate::query::State;

const ENDLESS: &str = "SELECT value FROM generate_series(1, 1000000000000000)";

#[tokio::test]
async fn a_panic_fails_its_query_alone() {
    let server = TestServer::start(&[("table", "t=s3://test/t/")]).await;
    server.store.put_numbers("t/a.parquet", 0..10, 10).await;
    // Or the file would come whole with its footer.
    server.rows("DESCRIBE t").await.unwrap();
    let (info, bystander) = server.submit(ENDLESS).await;
    let mut rows = server.fetch(&info).await.unwrap();

    let (info, query) = server.submit("SELECT sum(n) FROM t").await;
    server.store.set(|traffic| traffic.panic.push("GET"));
    let status = error_of(server.fetch(&info).await.unwrap()).await;
    assert_eq!((status.code(), query.state()), (Code::Internal, State::Failed), "{status}");

    server.store.set(|traffic| traffic.panic.clear());
    assert_eq!(server.rows("SELECT sum(n) FROM t").await.unwrap(), ["45"]);
    assert!(rows.message().await.unwrap().is_some());
    assert!(!bystander.state().is_final() && bystander.failure().is_none());
}

#[tokio::test]
async fn dropping_the_stream_cancels_the_query() {
    let server = TestServer::start(&[]).await;
    let (info, query) = server.submit(ENDLESS).await;
    assert_eq!(query.state(), State::Queued);
    server.fetch(&info).await.unwrap().message().await.unwrap();
    query.ended().await.unwrap_err();
    assert_eq!((query.state(), query.scope.live_tasks()), (State::Cancelled, 0));
}

#[tokio::test]
async fn dropping_the_call_that_plans_stops_the_listing() {
    let server = TestServer::start(&[("table", "t=s3://test/t/")]).await;
    server.store.set(|traffic| traffic.hold.push("LIST"));
    let mut flight = server.flight().await;
    tokio::select! {
        _ = flight.get_flight_info(descriptor("SELECT * FROM t")) => panic!("the listing is held"),
        () = server.store.until(|traffic| traffic.held == 1) => {}
    }
    let query = &server.engine.registry().queries()[0];
    query.ended().await.unwrap_err();
    server.store.until(|traffic| traffic.held == 0).await;
    assert_eq!(query.state(), State::Cancelled);
}

#[tokio::test]
async fn a_ticket_is_good_once() {
    let server = TestServer::start(&[]).await;
    let (info, _) = server.submit("SELECT 1").await;
    assert_eq!((info.total_records, server.fetch(&info).await.unwrap().count().await), (-1, 2));
    assert_eq!(server.fetch(&info).await.unwrap_err().code(), Code::NotFound);
}

#[tokio::test]
async fn a_silent_query_sends_empty_batches() {
    let server = TestServer::start(&[("table", "t=s3://test/t/")]).await;
    server.store.put_numbers("t/a.parquet", 0..10, 10).await;
    server.rows("DESCRIBE t").await.unwrap();
    let (info, _) = server.submit("SELECT n FROM t").await;
    server.store.set(|traffic| traffic.hold.push("GET"));
    let mut stream = server.fetch(&info).await.unwrap();
    stream.message().await.unwrap().expect("the schema");
    tokio::time::pause();
    let heartbeat = stream.message().await.unwrap().unwrap();
    let header = arrow::ipc::root_as_message(&heartbeat.data_header).unwrap();
    assert_eq!(header.header_as_record_batch().unwrap().length(), 0);
}

#[tokio::test]
async fn damaged_requests_get_errors() {
    let server = TestServer::start(&[]).await;
    let mut flight = server.flight().await;
    let mut random = StdRng::seed_from_u64(2);
    for _ in 0..100 {
        let noise: Vec<u8> = (0..random.random_range(1..40)).map(|_| random.random()).collect();
        let handle = CommandPreparedStatementQuery { prepared_statement_handle: noise.clone().into() };
        let codes = [
            flight.do_get(Ticket::new(noise.clone())).await.unwrap_err(),
            flight.get_flight_info(FlightDescriptor::new_cmd(noise.clone())).await.unwrap_err(),
            flight.get_flight_info(FlightDescriptor::new_cmd(handle.as_any().encode_to_vec())).await.unwrap_err(),
            flight.do_action(Action::new("CancelFlightInfo", noise)).await.unwrap_err(),
        ];
        assert_eq!(codes.map(|status| status.code()), [Code::InvalidArgument; 4]);
    }
}
