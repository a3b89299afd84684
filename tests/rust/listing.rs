//! Listing is concurrent, bounded and streamed, and a table's schema never loses a column in silence.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use futures::TryStreamExt;

use super::server::TestServer;

#[tokio::test]
async fn paths_are_listed_at_once_under_one_bound() {
    let paths: Vec<_> = (0..100).map(|path| format!("s3://test/{path}/")).collect();
    let server = TestServer::start(&[("table", &format!("t={}", paths.join(",")))]).await;
    for path in 0..100 {
        server.store.put_numbers(&format!("{path}/a.parquet"), path..path + 1, 10).await;
    }
    server.store.set(|traffic| traffic.hold.push("LIST"));
    let release = async {
        server.store.until(|traffic| traffic.held >= 64).await;
        assert_eq!(server.store.take_count("LIST"), 64);
        server.store.set(|traffic| traffic.hold.clear());
    };
    assert_eq!(tokio::join!(server.rows("SELECT sum(n) FROM t"), release).0.unwrap(), ["4950"]);
}

#[tokio::test]
async fn rows_flow_before_the_listing_ends() {
    let server = TestServer::start(&[("table", "t=s3://test/quick/,s3://test/slow/")]).await;
    server.store.put_numbers("quick/a.parquet", 0..3, 10).await;
    server.store.put_numbers("slow/a.parquet", 0..4, 10).await;
    server.store.set(|traffic| traffic.hold.extend(["LIST slow", "END quick"]));
    assert_eq!(server.rows("SELECT n FROM t LIMIT 1").await.unwrap(), ["0"]);

    let (_, mut batches) = server.client().await.execute("SELECT n FROM t").await.unwrap().unwrap();
    assert_eq!(batches.try_next().await.unwrap().unwrap().num_rows(), 3);
    server.store.set(|traffic| traffic.hold.clear());
    assert_eq!(batches.try_next().await.unwrap().unwrap().num_rows(), 4);
    assert!(batches.try_next().await.unwrap().is_none());
}

#[tokio::test]
async fn a_listing_that_fails_late_fails_the_query() {
    let server = TestServer::start(&[("table", "t=s3://test/t/")]).await;
    for file in 0..100 {
        server.store.put_numbers(&format!("t/{file}.parquet"), 0..1, 10).await;
    }
    assert_eq!(server.rows("SELECT count(*) FROM t").await.unwrap(), ["100"]);
    server.store.set(|traffic| traffic.fail.push("END"));
    assert!(server.rows("SELECT count(*) FROM t").await.unwrap_err().message.contains("a planted failure"));
}

#[tokio::test]
async fn a_column_beyond_the_survey_is_reported_and_then_known() {
    let server = TestServer::start(&[("table", "t=s3://test/t/")]).await;
    for file in 0..100 {
        server.store.put_numbers(&format!("t/{file}.parquet"), 0..1, 10).await;
    }
    let column = |value| Arc::new(Int64Array::from(vec![value])) as ArrayRef;
    let wider = RecordBatch::try_from_iter([("n", column(1)), ("late", column(7))]).unwrap();
    server.store.put_parquet("t/last.parquet", &wider, 10).await;
    let sql = "SELECT * FROM t ORDER BY n DESC LIMIT 1";
    assert!(server.rows(sql).await.unwrap_err().message.contains("last.parquet has a column 'late'"));
    assert_eq!(server.rows(sql).await.unwrap(), ["1 7"]);
}

#[tokio::test]
async fn nothing_is_listed_until_a_query_names_the_table() {
    let server = TestServer::start(&[("table", "t=s3://test/t/")]).await;
    assert!(server.rows("SHOW TABLES").await.unwrap().contains(&"alula public t BASE TABLE".to_owned()));
    assert_eq!(server.store.take_count(""), 0);
}
