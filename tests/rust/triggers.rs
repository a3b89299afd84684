//! Every way of abandoning a query stops it, and says why.

use std::sync::Arc;
use std::time::Duration;

use arrow_flight::flight_service_client::FlightServiceClient;
use arrow_flight::sql::{ActionCancelQueryRequest, ActionCancelQueryResult, Any, ProstMessageExt};
use arrow_flight::{Action, CancelFlightInfoRequest, CancelFlightInfoResult, CancelStatus, FlightData, FlightInfo};
use datafusion::execution::memory_pool::MemoryPool;
use futures::StreamExt;
use prost::Message;
use rand::prelude::*;
use tokio::net::{TcpListener, TcpStream};
use tonic::transport::Channel;
use tonic::{Code, Request, Status, Streaming};

use super::server::{TestServer, descriptor, error_of, rows, until_released};
use crate::query::{Query, State};

/// Gives no row, ever.
const ENDLESS: &str = "SELECT sum(a.value + b.value) FROM range(20000) a, range(1000000000000) b";
/// So that a paused clock reaches the timer under test first.
const NO_PINGS: (&str, &str) = ("keep-alive", "100h");

async fn running(server: &TestServer, sql: &str) -> (FlightInfo, Arc<Query>, Streaming<FlightData>) {
    let (info, query) = server.submit(sql).await;
    let mut stream = server.fetch(&info).await.unwrap();
    stream.message().await.unwrap().expect("the schema");
    (info, query, stream)
}

async fn assert_stopped(query: &Query, reason: &str) {
    let error = query.ended().await.unwrap_err();
    assert!(error.message.contains(reason), "{error}");
    assert_eq!((query.state(), query.scope.live_tasks()), (State::Cancelled, 0));
    until_released(|| [query.memory.reserved(), query.spills.open_files()]).await;
}

async fn assert_told(stream: Streaming<FlightData>, code: Code, reason: &str) {
    let status = error_of(stream).await;
    assert!(status.code() == code && status.message().contains(reason), "{status}");
}

/// Cancels from a connection of its own, by either action.
async fn cancel(server: &TestServer, action: &str, info: &FlightInfo) -> Result<CancelStatus, Status> {
    let is_old = action == "CancelQuery";
    let body = match is_old {
        true => ActionCancelQueryRequest { info: info.encode_to_vec().into() }.as_any().encode_to_vec(),
        false => CancelFlightInfoRequest::new(info.clone()).encode_to_vec(),
    };
    let answer =
        server.flight().await.do_action(Action::new(action, body)).await?.into_inner().message().await?.unwrap();
    let status = match is_old {
        true => Any::decode(answer.body).unwrap().unpack::<ActionCancelQueryResult>().unwrap().unwrap().result,
        false => CancelFlightInfoResult::decode(answer.body).unwrap().status,
    };
    Ok(status.try_into().unwrap())
}

#[tokio::test]
async fn the_cancel_actions_work_at_any_time() {
    let server = TestServer::start(&[]).await;
    for action in ["CancelFlightInfo", "CancelQuery"] {
        let (info, query, stream) = running(&server, ENDLESS).await;
        let first = cancel(&server, action, &info).await.unwrap();
        assert!(matches!(first, CancelStatus::Cancelled | CancelStatus::Cancelling));
        assert_told(stream, Code::Cancelled, action).await;
        assert_stopped(&query, action).await;
        assert_eq!(cancel(&server, action, &info).await.unwrap(), CancelStatus::Cancelled);

        let (unfetched, query) = server.submit(ENDLESS).await;
        cancel(&server, action, &unfetched).await.unwrap();
        assert_stopped(&query, action).await;
        assert_eq!(server.fetch(&unfetched).await.unwrap_err().code(), Code::Cancelled);

        let (finished, query, stream) = running(&server, "SELECT 1").await;
        assert_eq!(stream.count().await, 1);
        assert_eq!(cancel(&server, action, &finished).await.unwrap(), CancelStatus::NotCancellable);
        assert_eq!(query.state(), State::Finished);

        let unknown = FlightInfo::new().with_app_metadata("no-such-query");
        assert_eq!(cancel(&server, action, &unknown).await.unwrap_err().code(), Code::NotFound);
    }
}

#[tokio::test]
async fn kill_query_is_recorded() {
    let server = TestServer::start(&[]).await;
    let (_, query, stream) = running(&server, ENDLESS).await;
    server.rows(&format!("KILL QUERY '{}'", query.id)).await.unwrap();
    let shown =
        server.rows(&format!("SELECT state, reason, tasks FROM system.queries WHERE id = '{}'", query.id)).await;
    assert_eq!(shown.unwrap(), ["cancelled the query was cancelled: KILL QUERY 0"]);
    assert_told(stream, Code::Cancelled, "KILL QUERY").await;
}

#[tokio::test]
async fn the_query_timeout_passes() {
    let server = TestServer::start(&[("query-timeout", "1h"), NO_PINGS]).await;
    let (_, query, stream) = running(&server, ENDLESS).await;
    tokio::time::pause();
    tokio::time::advance(Duration::from_secs(3600)).await;
    tokio::time::resume();
    assert_told(stream, Code::DeadlineExceeded, "--query-timeout (1h)").await;
    assert_stopped(&query, "--query-timeout").await;
}

#[tokio::test]
async fn the_clients_deadline_holds_over_the_stream() {
    let server = TestServer::start(&[NO_PINGS]).await;
    let (info, query) = server.submit(ENDLESS).await;
    let mut request = Request::new(info.endpoint[0].ticket.clone().unwrap());
    request.set_timeout(Duration::from_secs(3600));
    let stream = server.flight().await.do_get(request).await.unwrap().into_inner();
    tokio::time::pause();
    tokio::time::advance(Duration::from_secs(3600)).await;
    tokio::time::resume();
    assert_told(stream, Code::DeadlineExceeded, "the client's deadline").await;
    assert_stopped(&query, "the client's deadline").await;
}

#[tokio::test]
async fn a_reader_that_stalls_or_never_comes_loses_its_query() {
    let server = TestServer::start(&[("idle-timeout", "3s")]).await;
    let (_, unfetched) = server.submit("SELECT 1").await;
    let (info, stalled) = server.submit("SELECT * FROM range(1000000000000)").await;
    let _unread = server.fetch(&info).await;
    assert_stopped(&unfetched, "nobody fetched it within --idle-timeout").await;
    assert_stopped(&stalled, "within --idle-timeout").await;
}

#[tokio::test]
async fn a_store_that_never_answers_cannot_hold_planning() {
    let server = TestServer::start(&[("idle-timeout", "50ms"), ("table", "t=s3://test/t/")]).await;
    server.store.set(|traffic| traffic.hold.push("LIST"));
    let status = server.flight().await.get_flight_info(descriptor("SELECT * FROM t")).await.unwrap_err();
    assert_eq!(status.code(), Code::DeadlineExceeded, "{status}");
    server.store.set(|traffic| assert_eq!(traffic.held, 0));
}

#[tokio::test]
async fn a_peer_that_goes_silent_loses_its_query() {
    let server = TestServer::start(&[]).await;
    let (info, query) = server.submit(ENDLESS).await;
    let relay = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let channel = Channel::from_shared(format!("http://{}", relay.local_addr().unwrap())).unwrap().connect_lazy();
    let mut fetching = tokio::spawn(async move {
        FlightServiceClient::new(channel).do_get(info.endpoint[0].ticket.clone().unwrap()).await
    });
    let (mut near, _) = relay.accept().await.unwrap();
    let mut far = TcpStream::connect(server.url.trim_start_matches("http://")).await.unwrap();
    let _stream = tokio::select! {
        stream = &mut fetching => stream.unwrap().unwrap(),
        _ = tokio::io::copy_bidirectional(&mut near, &mut far) => panic!("the connection closed"),
    };
    // Both sockets stay open, and nothing passes between them any more.
    tokio::time::pause();
    assert_stopped(&query, "went away").await;
}

#[tokio::test]
async fn shutdown_cancels_every_query() {
    let server = TestServer::start(&[]).await;
    let (_, query, stream) = running(&server, ENDLESS).await;
    server.shutdown.stop.cancel();
    assert_told(stream, Code::Cancelled, "shutting down").await;
    assert_stopped(&query, "shutting down").await;
}

#[tokio::test]
async fn requests_to_the_store_are_aborted_in_every_phase() {
    for (held, footer_is_cached) in [("LIST", false), ("GET", false), ("GET", true)] {
        let server = TestServer::start(&[("table", "t=s3://test/t/")]).await;
        server.store.put_numbers("t/a.parquet", 0..100, 10).await;
        if footer_is_cached {
            server.rows("DESCRIBE t").await.unwrap();
        }
        server.store.set(|traffic| traffic.hold.push(held));
        let stop = async {
            server.store.until(|traffic| traffic.held > 0).await;
            let query = server.engine.registry().queries().pop().unwrap();
            query.cancel("a test");
            assert_stopped(&query, "a test").await;
            server.store.set(|traffic| assert_eq!(traffic.held, 0));
        };
        tokio::join!(server.rows("SELECT sum(n) FROM t"), stop).0.unwrap_err();
    }
}

#[tokio::test]
async fn other_queries_get_their_turn_among_endless_ones() {
    let server = TestServer::start(&[]).await;
    let costly = "SELECT max(levenshtein(lpad('', value % 2 + 999, 'a'), lpad('', 999, 'b'))) FROM range(1000000000)";
    let mut endless = Vec::new();
    for sql in [ENDLESS, costly].repeat(3) {
        endless.push(running(&server, sql).await);
    }
    assert_eq!(server.rows("SELECT 1").await.unwrap(), ["1"]);
    assert!(endless.iter().all(|(_, query, _)| !query.state().is_final()));
}

#[tokio::test]
async fn real_queries_stop_at_random_checkpoints() {
    let server = TestServer::start(&[("table", "t=s3://test/t/"), ("memory-limit", "64MiB")]).await;
    for file in 0..4 {
        server.store.put_numbers(&format!("t/{file}.parquet"), file * 10_000..(file + 1) * 10_000, 4000).await;
    }
    let queries = [
        "SELECT a.n % 7, count(*) FROM t a JOIN t b ON a.n = b.n + 1 GROUP BY 1 ORDER BY 2",
        "SELECT count(*) FROM t a FULL JOIN t b ON a.n::TEXT = (b.n * 2)::TEXT",
        "SELECT max(r) FROM (SELECT cume_dist() OVER (PARTITION BY n % 3 ORDER BY n DESC) AS r FROM t)",
        "SELECT count(DISTINCT n % 999), count(DISTINCT n), (SELECT max(n) FROM t) FROM t",
        "SELECT count(*) FROM t WHERE regexp_like(n::TEXT, '7.*7') AND n NOT IN (SELECT n * 3 FROM t)",
    ];
    let mut random = StdRng::seed_from_u64(3);
    let mut stopped = 0;
    for sql in queries {
        let (_, whole, stream) = running(&server, sql).await;
        assert!(stream.all(|message| async move { message.is_ok() }).await);
        for _ in 0..12 {
            let (info, query) = server.submit(sql).await;
            let (target, left) =
                (Arc::downgrade(&query), whole.scope.tripwire.passed() - query.scope.tripwire.passed());
            query
                .scope
                .tripwire
                .after(random.random_range(1..left), move || target.upgrade().unwrap().cancel("chance"));
            // The first checkpoints may come before the fetch.
            let ended_cleanly = match server.fetch(&info).await {
                Ok(stream) => stream.all(|message| async move { message.is_ok() }).await,
                Err(_) => false,
            };
            // A run may pass fewer checkpoints than the first did, and end before the chosen one.
            assert_eq!(ended_cleanly, query.ended().await.is_ok());
            if !ended_cleanly {
                assert_stopped(&query, "chance").await;
                stopped += 1;
            }
        }
    }
    assert!(stopped >= 30, "{stopped}");
}

/// Folding its constants would take hours.
#[tokio::test]
async fn planning_stops() {
    let server = TestServer::start(&[]).await;
    let calls: Vec<_> =
        (0..2000).map(|n| format!("levenshtein(repeat('a', 2000), lpad('{n}', 2000)) AS c{n}")).collect();
    let (info, query) = server.submit(&format!("SELECT {}", calls.join(", "))).await;
    let target = Arc::downgrade(&query);
    query.scope.tripwire.after(100, move || target.upgrade().unwrap().cancel("planning"));
    assert_told(server.fetch(&info).await.unwrap(), Code::Cancelled, "planning").await;
    assert_stopped(&query, "planning").await;
}

#[tokio::test]
async fn a_session_keeps_its_options_and_closing_it_stops_its_queries() {
    let server = TestServer::start(&[]).await;
    let (mut one, mut other) = (server.client().await, server.client().await);
    rows(&mut one, "SET alula.join = 'sort_merge'").await.unwrap();
    assert_eq!(rows(&mut one, "SHOW alula.join").await.unwrap(), [["alula.join", "sort_merge"]]);
    assert_eq!(rows(&mut other, "SHOW alula.join").await.unwrap(), [["alula.join", "auto"]]);

    let response = server.flight().await.get_flight_info(descriptor(ENDLESS)).await.unwrap();
    let mut close = Request::new(Action::new("CloseSession", ""));
    close.metadata_mut().insert("authorization", response.metadata().get("authorization").unwrap().clone());
    server.flight().await.do_action(close).await.unwrap();
    assert_stopped(&server.engine.registry().queries().pop().unwrap(), "its session was closed").await;
}
