//! What is answered from footers, and with how many requests.

use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, Int64Array, RecordBatch, StringArray};

use super::listing::table_of;
use super::server::TestServer;

#[tokio::test]
async fn a_count_takes_one_request_for_each_file_and_then_none() {
    let server = table_of((0..600).map(|file| format!("id={}/{file}.parquet", file % 2)), 1000).await;
    assert_eq!(server.rows("SELECT count(*), min(n), max(n) FROM t").await.unwrap(), ["600 0 599"]);
    assert_eq!(server.store.take_count("GET"), 600);
    let by_partition = "SELECT id, count(n), max(n) FROM t AS x WHERE x.id >= 0 GROUP BY id ORDER BY id";
    assert_eq!(server.rows(by_partition).await.unwrap(), ["0 300 598", "1 300 599"]);
    assert_eq!(server.rows("SELECT count(*), min(n) FROM t WHERE id = 7").await.unwrap(), ["0 NULL"]);
    assert_eq!(server.rows("SELECT count(DISTINCT id) FROM t").await.unwrap(), ["2"]);
    assert_eq!(server.store.take_count(""), 0);
}

#[tokio::test]
async fn a_small_file_comes_whole_with_its_footer() {
    let server = table_of((0..600).map(|file| format!("{file}.parquet")), 1000).await;
    let report = server.rows("EXPLAIN ANALYZE SELECT sum(n) FROM t").await.unwrap().concat();
    let gets = server.store.take_count("GET");
    assert_eq!(gets, 600);
    assert!(report.contains("list_requests=1,") && report.contains(&format!("get_requests={gets},")), "{report}");
}

#[tokio::test]
async fn statistics_that_are_not_exact_are_not_taken_for_values() {
    let server = TestServer::start(&[("table", "t=s3://test/t/")]).await;
    let long = |end| Some(format!("{}{end}", "z".repeat(100)));
    let columns: [(_, ArrayRef); 3] = [
        ("i", Arc::new(Int64Array::from(vec![None, None, Some(4), None, Some(-1), Some(2)]))),
        ("f", Arc::new(Float64Array::from(vec![1.0, f64::NAN, 2.0, 0.5, 3.0, 3.0]))),
        ("s", Arc::new(StringArray::from(vec![Some("b".into()), None, long('1'), long('2'), Some("a".into()), None]))),
    ];
    server.store.put_parquet("t/a.parquet", &RecordBatch::try_from_iter(columns).unwrap(), 2).await;
    server.store.put_numbers("t/b.parquet", 0..5, 2).await;
    server.rows("DESCRIBE t").await.unwrap();
    let cases = [
        ("count(*), count(i), min(i), max(i), count(n), count(s)", "11 3 -1 4 5 4".to_owned(), 0),
        ("min(s), max(s), count(i)", format!("a {} 3", long('2').unwrap()), 1),
        ("count(*), max(f)", "11 NaN".to_owned(), 3),
    ];
    for (calls, answer, downloads) in cases {
        server.store.take_count("");
        assert_eq!(server.rows(&format!("SELECT {calls} FROM t")).await.unwrap(), [answer]);
        assert_eq!(server.store.take_count("GET"), downloads, "{calls}");
    }
}
